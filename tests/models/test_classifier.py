from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from gecobench.errors import InputError, UnsupportedError
from gecobench.models.devices import choose_device, within_memory
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import ZeroShot
from tests.tiny import FAMILIES, KINDS, LONG, SHORT, classifier, toy_rows


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_from_embeddings_equal_the_librarys_from_ids(tiny_model, family):
    model = classifier(tiny_model(family))
    batch = model.encode([SHORT, LONG])
    expected = torch.cat([model.network(batch[row].input_ids).logits for row in (0, 1)])
    for path in (model, model.fast_forward):
        found = path(model.embed(batch.input_ids), batch.attention_mask)
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["fine-tuned", "zero-shot"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_shortcut_has_the_same_gradient(tiny_model, family, kind):
    model = classifier(tiny_model(family), KINDS[kind])
    # A new network's biases are all zero, which would hide a forgotten one.
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.normal_(std=0.3, generator=torch.Generator().manual_seed(len(name)))
    batch = model.encode([SHORT, LONG])
    inputs = model.embed(batch.input_ids).requires_grad_()
    plain, fast = (
        torch.autograd.grad(path(inputs, batch.attention_mask)[:, 1].sum(), inputs)
        for path in (model, model.fast_forward)
    )
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_zero_shot_logits_are_the_language_models_for_the_label_words(tiny_model, family):
    folder, causal = tiny_model(family), family == "gpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    text = f"she reads said that{'' if causal else ' ' + tokenizer.mask_token}"
    ids = tokenizer(text, return_tensors="pt").input_ids
    labels = [
        tokenizer(f" {word}", add_special_tokens=False).input_ids[0] for word in ("she", "he")
    ]
    expected = auto.from_pretrained(folder)(ids).logits[0, -1 if causal else -2, labels]

    model = classifier(folder, ZeroShot(prompt="{sentence} said that {mask}"), classes=2)
    found = model.predict([["she", "reads"], LONG])[0]
    np.testing.assert_allclose(found, expected.softmax(0).detach(), atol=1e-5)


def test_calibration_centres_each_label_word(tiny_model):
    model = classifier(tiny_model(), ZeroShot())
    sentences = [row.words for row in toy_rows(range(10), 3)]
    model.calibrate(sentences)
    logits = model.logits_of_ids([model.encoding.ids(words) for words in sentences])
    np.testing.assert_allclose(logits.mean(0), 0, atol=1e-5)


def test_the_prompt_is_neither_perturbed_nor_scored(tiny_model):
    model = classifier(tiny_model(), ZeroShot(prompt="paper"), classes=2)
    batch = model.encode([["she", "reads"]])
    tokens = model.encoding.tokenizer.convert_ids_to_tokens(batch.baseline_ids[0])
    assert " ".join(tokens) == "[CLS] female or male : [MASK] . [PAD] [PAD] [SEP]"
    assert batch.word_ids[0].tolist() == [-1] * 7 + [0, 1, -1]


def test_zero_shot_needs_words_for_other_classes(tiny_model):
    with pytest.raises(UnsupportedError, match="spam, ham"):
        create_classifier(find_pretrained(str(tiny_model())), ZeroShot(), ["spam", "ham"], 0)


def test_a_causal_model_pools_by_the_mask_even_on_its_baseline(tiny_model):
    model = classifier(tiny_model("gpt2"))
    batch = model.encode([SHORT, LONG])
    batch = replace(batch, baseline_ids=model.encoding.baseline_ids(batch, "padding"))
    assert (batch.baseline_ids == model.encoding.tokenizer.eos_token_id).all()
    hidden = model.network.transformer(batch[0].baseline_ids).last_hidden_state[0, -1]
    found = model(model.embed(batch.baseline_ids), batch.attention_mask)[0]
    torch.testing.assert_close(found, model.network.score(hidden))


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_text_that_spells_a_special_token_is_an_ordinary_word(tiny_model, family):
    model = classifier(tiny_model(family))
    batch = model.encode([["[MASK]", "[SEP]", "<mask>", "</s>", "[PAD]"]])
    own = batch.input_ids[batch.word_ids >= 0].tolist()
    assert not set(own) & set(model.encoding.tokenizer.all_special_ids)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_word_scores_survive_the_trip_through_tokens(tiny_model, family):
    model = classifier(tiny_model(family))

    @given(st.lists(st.text("she Z'.🤗\t", max_size=5), min_size=1, max_size=6))
    def check(words):
        batch = model.encode([words, SHORT])
        scores = np.arange(1.0, len(words) + 1)
        found = batch.collect(batch.spread([scores, np.ones(5)]))[0]
        np.testing.assert_allclose(found, scores * [bool(word.strip()) for word in words])

    check()


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_do_not_depend_on_company_or_budget(tiny_model, kind):
    model = classifier(tiny_model(), KINDS[kind])
    sentences = [LONG, SHORT, [], SHORT, LONG[:9]]
    together = model.predict(sentences)
    assert model.passes >= 4
    model.token_budget = 1
    np.testing.assert_allclose(together, [model.predict([s])[0] for s in sentences], atol=1e-6)


def test_the_budget_halves_until_the_work_fits(tiny_model):
    model = classifier(tiny_model())

    def work():
        if model.token_budget > 100:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return model.token_budget

    assert within_memory(model, work) == 64


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_an_accelerator(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device("auto").type == expected


def test_pickled_weights_are_refused(tiny_model, tmp_path):
    (tmp_path / "config.json").write_bytes((tiny_model() / "config.json").read_bytes())
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        find_pretrained(str(tmp_path))
