"""Two texts reach a classifier as its tokenizer gives them, under every perturbation."""

import json

import numpy as np
import pytest
import torch
import transformers

import gecobench
from gecobench import InputError
from tests.causal import save_prompts
from tests.tiny import toy_rows


def records():
    for row in toy_rows(range(20)):
        other = ["the", "old", "letter"][: 1 + row.sentence_idx % 3]
        yield {
            "sentence": other,
            "sentence_pair": row.words,
            "mask": [0] * len(other) + list(map(int, row.mask)),
            "label": ["entailment", "neutral"][row.target],
            "sentence_idx": row.sentence_idx,
        }


@pytest.fixture
def pairs(tmp_path):
    return save_prompts(tmp_path / "pairs.jsonl", records())


@pytest.fixture(params=["bert", "roberta"])
def judge(request, tiny_model, tmp_path):
    """A finished classifier's folder, the network, and its tokenizer."""
    source, labels = tiny_model(request.param), {0: "entailment", 1: "neutral"}
    config = transformers.AutoConfig.from_pretrained(source, id2label=labels)
    torch.manual_seed(0)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for own in (network, tokenizer):
        own.save_pretrained(tmp_path / "judge")
    return tmp_path / "judge", network.requires_grad_(False), tokenizer


def probabilities(network, tokenizer, first, second):
    inputs = tokenizer([" ".join(first)], [" ".join(second)], return_tensors="pt")
    return network(**inputs).logits[0].double().softmax(0).numpy()


def deleting(predict, words, target):
    shorter = [words[:at] + words[at + 1 :] for at in range(len(words))]
    return predict([words])[0, target] - predict(shorter)[:, target]


def retyping(predict, words, target):
    return predict([["unheard"]])[0, target] * np.ones(len(words))


def test_deletion_and_replacement_keep_the_separator_and_the_types(run, pairs, judge):
    folder, network, tokenizer = judge
    variants = {"deletion": {"from": "occlusion", "baseline": "deletion"}}
    methods = ["occlusion", "deletion", deleting, retyping]
    results = run(data=pairs, model=folder, regimes=None, methods=methods, method=variants)
    assert "either of the two texts" in results.run["skipped"][0]["reason"]
    for row in results.scores.merge(results.words).itertuples():
        first, second = row.words[: row.second_text_from], row.words[row.second_text_from :]
        whole = probabilities(network, tokenizer, first, second)[row.target]
        inputs = tokenizer([" ".join(first)], [" ".join(second)], return_tensors="pt")
        falls = []
        for at in range(len(row.words)):
            if row.method == "occlusion":
                owners = zip(inputs.sequence_ids(), inputs.word_ids(), strict=True)
                is_word = torch.tensor(
                    [[w is not None and s * len(first) + w == at for s, w in owners]]
                )
                ids = inputs["input_ids"].masked_fill(is_word, tokenizer.pad_token_id)
                others = {name: own for name, own in inputs.items() if name != "input_ids"}
                logits = network(inputs_embeds=network.get_input_embeddings()(ids), **others).logits
                falls.append(whole - logits[0].double().softmax(0)[row.target].item())
            else:
                kept = [
                    [w for i, w in enumerate(own, start) if i != at]
                    for own, start in ((first, 0), (second, len(first)))
                ]
                falls.append(whole - probabilities(network, tokenizer, *kept)[row.target])
        np.testing.assert_allclose(row.signed_attribution, falls / np.abs(falls).sum(), atol=2e-3)


def test_two_typed_texts(judge):
    folder, network, tokenizer = judge
    found = gecobench.explain(folder, "She reads.", sentence_pair="he never walks", methods="gim")
    expected = probabilities(network, tokenizer, ["She reads."], ["he never walks"])
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-5)


def test_a_classifier_is_trained_on_pairs_and_exported(run, pairs, tmp_path):
    results = run(
        data=pairs, regimes=["cefaf", "ola", "zs"], methods="saliency", out=tmp_path / "run"
    )
    assert "the rows have two" in results.run["skipped"][0]["reason"]
    (folder,) = gecobench.export(tmp_path / "run", tmp_path / "models", regimes="cefaf")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    stored = results.predictions.query("regime == 'cefaf'").set_index(["sentence_idx", "target"])
    for row in map(json.loads, (folder / "rows.jsonl").read_text().splitlines()):
        texts = row["sentence"], row["sentence_pair"]
        assert row["token_type_ids"] == tokenizer(*map(" ".join, texts))["token_type_ids"]
        expected = probabilities(network.requires_grad_(False), tokenizer, *texts)
        found = stored["probabilities"][row["sentence_idx"], row["target"]]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    model = results.classifier(regime="cefaf")
    with pytest.raises(InputError, match="takes two texts"):
        model.explain("he walks")
    assert len(model.explain("he walks", sentence_pair="she reads").words) == 4
