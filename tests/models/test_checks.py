"""A model gives transformers' own answer, or is refused with the real reason."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from tokenizers import Tokenizer, models

from gecobench.errors import InputError, UnsupportedError
from gecobench.migrations.corrections import was_misread
from gecobench.models.checks import check_tokens
from gecobench.models.loading import create_classifier, model_notes
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs
from tests.architectures import SENTENCES, gap, load, marker_tokenizer, save, word_tokenizer
from tests.tiny import KINDS, WORDS, byte_pairs, classifier, toy_rows


@pytest.mark.parametrize(
    ("family", "head"),
    [
        *((family, "softmax") for family in ("albert", "convbert", "longformer", "opt", "xlnet")),
        ("bert", "one logit"),
        ("mobilebert", "masked word"),
        ("longformer", "masked word"),
        ("gemma", "next word"),
        ("xlnet", "new head"),
        ("mobilebert", "fine-tuned"),
        ("llama", "fine-tuned"),
    ],
)
def test_a_family_and_head_match_transformers(tmp_path, family, head):
    network = save(family, tmp_path, head)
    assert gap(load(tmp_path, head), network, head) < 1e-5


@pytest.mark.parametrize(
    ("family", "head", "pads"),
    [("bert", "new head", True), ("gemma", "next word", True), ("convbert", "new head", False)],
)
def test_a_second_load_is_spared_the_check_unless_padding_sways_the_model(
    tmp_path, family, head, pads
):
    save(family, tmp_path, head)
    passes = []
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: passes.append(None)):
        first, checked = load(tmp_path, head), len(passes)
        second = load(tmp_path, head)
    assert first.pads == second.pads == pads
    assert (len(passes) - checked < checked) == pads
    assert second.predict(SENTENCES) == pytest.approx(first.predict(SENTENCES), abs=1e-7)


@pytest.mark.parametrize(
    ("family", "head", "changes", "reason"),
    [
        ("bert", "multi-label", {}, "multi-label head"),
        ("bert", "regression", {}, "regression head"),
        ("bert", "token labels", {}, "BertForTokenClassification"),
        ("bert", "multiple choice", {}, "BertForMultipleChoice"),
        ("bert", "new head", {"quantization_config": {"quant_method": "x"}}, "quantised"),
        ("bart", "softmax", {}, "encoder-decoder"),
        ("funnel", "softmax", {}, "no single stack of layers"),
        ("xmod", "softmax", {"default_language": None}, "transformers itself .* language"),
        ("xlnet", "next word", {}, "neither a mask token nor the next word"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, family, head, changes, reason):
    save(family, tmp_path, head, **changes)
    with pytest.raises(UnsupportedError if head == "next word" else InputError, match=reason):
        load(tmp_path, head)


def typed_tokenizer(frame):
    return word_tokenizer(frame, model_input_names=["input_ids", "token_type_ids"])


def padding_without_embedding():
    return word_tokenizer(pad_token="<new>")


@pytest.mark.parametrize(
    ("family", "tokenizer", "changes"),
    [
        ("mistral", marker_tokenizer, {}),
        ("roberta", lambda: byte_pairs("roberta"), {}),
        ("gpt2", lambda: byte_pairs("gpt2"), {}),
        ("bert", lambda: typed_tokenizer("<s>:0 $A:1 </s>:0"), {}),
        ("xlnet", lambda: typed_tokenizer("$A:0 </s>:0 <s>:2"), {}),
        ("gpt2", lambda: typed_tokenizer("$A"), {}),
        ("llama", lambda: word_tokenizer(pad_token="</s>", padding_side="left"), {}),
        ("llama", word_tokenizer, {"pad_token_id": 2}),
        ("llama", lambda: word_tokenizer(pad_token=None), {}),
        ("gpt2", padding_without_embedding, {"vocab_size": len(WORDS) + 5}),
    ],
)
def test_a_finished_classifier_gets_what_its_tokenizer_gives(tmp_path, family, tokenizer, changes):
    network = save(family, tmp_path, tokenizer=tokenizer(), **changes)
    assert gap(load(tmp_path), network) < 1e-5


def test_a_space_marker_is_not_doubled_in_training(tmp_path):
    save("mistral", tmp_path, tokenizer=marker_tokenizer())
    encoding = load(tmp_path, "new head").encoding
    assert list(encoding.ids(["she", "reads"])) == encoding.tokenizer("she reads").input_ids


def test_a_standalone_tokenizer_gives_plain_text_the_tokens_of_training(tiny_model, tmp_path):
    encoding = classifier(tiny_model("roberta")).encoding
    encoding.standalone_tokenizer().save_pretrained(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert saved("she reads").input_ids == list(encoding.ids(["she", "reads"]))
    assert saved("<mask>").input_ids == list(encoding.ids(["<mask>"]))
    assert saved("she").input_ids != encoding.tokenizer("she").input_ids


def test_a_token_across_words_is_refused_or_noted(tmp_path):
    tokenizer = word_tokenizer()
    tokenizer.add_tokens(["never loved"])
    save("bert", tmp_path, tokenizer=tokenizer)
    with pytest.raises(InputError, match="'they never loved him' for a sentence"):
        check_tokens(load(tmp_path), SENTENCES)
    check_tokens(trained := load(tmp_path, "new head"), SENTENCES)
    (note,) = model_notes(trained, SENTENCES)
    assert "one by one" in note
    assert "loved" not in note


def test_a_tokenizer_that_joins_ordinary_words_is_refused_on_loading(tmp_path):
    core = Tokenizer(models.BPE({"?": 0, "a": 1, " ": 2, "a ": 3}, [("a", " ")], unk_token="?"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="?")
    save("bert", tmp_path, tokenizer=tokenizer)
    with pytest.raises(InputError, match=r"the tokenizer gives .* for a sentence"):
        load(tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta", "llama"])
def test_a_finished_classifier_reads_special_tokens_in_the_text(tmp_path, family):
    tokenizer = word_tokenizer()
    tokenizer.add_tokens(["<who>"], special_tokens=True)
    network = save(family, tmp_path, tokenizer=tokenizer)
    model, marked = load(tmp_path), [("<who>", "she", "reads"), ("he</s>", "<mask>")]
    check_tokens(model, marked)
    assert gap(model, network, sentences=marked) < 1e-5
    with pytest.raises(InputError, match="holds <pad>, which the model takes for padding"):
        check_tokens(model, [("she", "<pad>", "reads")])

    pretrained, rows = find_pretrained(str(tmp_path)), tuple(toy_rows([0]))
    assert not was_misread(pretrained, rows)
    assert was_misread(pretrained, (replace(rows[0], words=marked[0]),))


def test_a_token_without_an_embedding_is_named(tmp_path):
    tokenizer = word_tokenizer()
    tokenizer.add_tokens(["zebra"])
    save("bert", tmp_path, tokenizer=tokenizer, vocab_size=len(tokenizer) - 1)
    with pytest.raises(InputError, match="'zebra' has no embedding"):
        load(tmp_path).predict([["zebra"]])


@pytest.mark.parametrize("family", ["camembert", "mpnet", "longformer", "bert", "gpt2"])
def test_the_longest_sentence_is_the_networks_own(tmp_path, family):
    network = save(family, tmp_path)
    model = load(tmp_path)
    longest = ["she"] * (model.encoding.max_tokens - 2)
    assert model.encoding.max_tokens == (64 if family in ("bert", "gpt2") else 62)
    assert gap(model, network, sentences=[longest]) < 1e-5


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"architectures": ["Mine"]}),
        ("config.json", {"architectures": ["MineForSequenceClassification"]}),
        ("config.json", {"auto_map": {"AutoModelForSequenceClassification": "Mine.Bert"}}),
        ("tokenizer_config.json", {"tokenizer_class": "MineTokenizer"}),
    ],
)
def test_a_classifier_from_other_code_is_refused_even_if_stored(tmp_path, file, changes):
    save("bert", tmp_path)
    (tmp_path / file).write_text(json.dumps(json.loads((tmp_path / file).read_text()) | changes))
    with pytest.raises(InputError, match="saved from Mine"):
        load(tmp_path)
    assert was_misread(find_pretrained(str(tmp_path)), ())


def test_a_classifier_with_weights_to_spare_is_refused_even_if_stored(tmp_path):
    network = save("bert", tmp_path)
    network.gate = torch.nn.Linear(2, 2)
    network.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no use for its weight gate\.bias"):
        load(tmp_path)
    assert was_misread(find_pretrained(str(tmp_path)), ())


def test_a_judge_of_sentence_pairs_is_not_given_single_ones_unasked(tmp_path):
    save("bert", tmp_path, id2label={0: "ENTAILMENT", 1: "CONTRADICTION"})
    with pytest.raises(InputError, match="between two sentences"):
        load(tmp_path)
    assert find_pretrained(str(tmp_path)).output_order(AsIs(task="other"), "ab") is None


def test_one_logit_stands_for_the_class_that_it_names(tmp_path):
    save("bert", tmp_path, "one logit", id2label={0: "Female"})
    pretrained = find_pretrained(str(tmp_path))
    expected = transformers.pipeline("text-classification", str(tmp_path))("she reads")[0]["score"]
    for regime, column in ((AsIs(), 0), (AsIs(task="other"), 1)):
        model = create_classifier(pretrained, regime, ["female", "male"], 0)
        assert model.predict([["she", "reads"]])[0, column] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_settings_of_torch_do_not_reach_the_classifier(tiny_model, kind):
    usual = classifier(tiny_model(), KINDS[kind], frozen=False)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            other = classifier(tiny_model(), KINDS[kind], frozen=False)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(other.state_dict(), usual.state_dict(), atol=0, rtol=0)
    for found, expected in zip(other.parameters(), usual.parameters(), strict=True):
        assert (found.requires_grad, found.is_inference()) == (expected.requires_grad, False)


@pytest.mark.parametrize("family", ["bert", "albert", "opt", "xlnet"])
def test_every_way_through_the_network_counts_once(tmp_path, family):
    save(family, tmp_path)
    model = load(tmp_path)
    batch = model.encode(SENTENCES)
    embeddings, mask, twin = (
        model.embed(batch.input_ids),
        batch.attention_mask,
        copy.deepcopy(model),
    )
    assert model.passes == 0
    ways = [
        *(lambda own=own: own(embeddings, mask) for own in (model, model.fast_forward, twin)),
        *(
            lambda own=own: own(batch.input_ids, attention_mask=mask)
            for own in (model.network, model.network.base_model, twin.network)
        ),
    ]
    for count, way in enumerate(ways, start=1):
        way()
        assert model.passes == 3 * count
    np.testing.assert_allclose(twin.predict(SENTENCES), model.predict(SENTENCES))
    for weight in twin.layers[0].parameters():
        weight.zero_()
    assert not np.allclose(twin.predict(SENTENCES), model.predict(SENTENCES))


@pytest.mark.parametrize(
    ("family", "layer"),
    [
        ("bert", "bert.embeddings"),
        ("bert", "bert.embeddings.word_embeddings"),
        ("gpt2", "transformer.wte"),
        ("llama", "model.embed_tokens"),
    ],
)
def test_hooks_on_the_embedding_block_work_as_on_the_plain_network(tmp_path, family, layer):
    network = save(family, tmp_path)
    model = load(tmp_path)
    batch = model.encode(SENTENCES[-1:])
    found, expected = (
        LayerIntegratedGradients(logits, own.get_submodule(layer)).attribute(
            batch.input_ids, model.encoding.baseline_ids(batch, "padding"), 1, n_steps=3
        )
        for logits, own in (
            (lambda ids: model(model.embed(ids), torch.ones_like(ids)), model.network),
            (lambda ids: network(ids, attention_mask=torch.ones_like(ids)).logits, network),
        )
    )
    assert expected.any()
    torch.testing.assert_close(found, expected)
