"""What must hold for every method."""

import numpy as np
import pytest
import torch

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.registry import BUILT_IN
from gecobench.models.one_layer import OneLayerClassifier
from tests.tiny import FAMILIES, KINDS, LONG, SHORT, Planted, answers, classifier, scores, shares

METHODS = [name for name, own in BUILT_IN.items() if own.uses_model and name != "alti-logit"]
"""Those that apply to any transformer."""
NEED_ATTENTION = ("attention-rollout", "generic-attention", "attnlrp", "cp-lrp", "gim")
DELETING = ("lime", "context-cite")
SMALL_BUDGETS = {
    "sequential-ig": {"steps": 2},
    "shap-kernel": {"samples": 80},
    "shap-partition": {"samples": 20},
}


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *zip(FAMILIES, ["zero-shot", *["fine-tuned"] * 4], strict=True),
        *[("roberta", "zero-shot"), ("gpt2", "zero-shot"), ("bert", "one-layer")],
    ],
)
def test_a_short_sentence_scores_the_same_beside_a_long_one(tiny_model, family, kind):
    model = classifier(tiny_model(family), KINDS[kind])
    for method in METHODS:
        if (method, family) == ("guided-backprop", "gpt2") and kind != "one-layer":
            with pytest.raises(UnsupportedError, match="rounding error"):
                scores(method, model, SHORT)
            continue
        settings = SMALL_BUDGETS.get(method, {})
        alone = scores(method, model, SHORT, 1, **settings)
        together = answers(method, model, [LONG, SHORT], [2, 1], **settings)[1].scores
        np.testing.assert_allclose(shares(together), shares(alone), atol=5e-4, err_msg=method)


@pytest.fixture(scope="module")
def encoding(tiny_model):
    return classifier(tiny_model()).encoding


def reading_she(encoding):
    """A real attention layer that attends to "she", which is evidence for class 0."""
    model = OneLayerClassifier(encoding, width=2, classes=2).requires_grad_(False).eval()
    for weight in model.parameters():
        weight.copy_(torch.eye(2) if weight.shape == (2, 2) else torch.zeros_like(weight))
    model.embeddings.weight[:, 1] = 0.01
    model.embeddings.weight[encoding.single_token("she"), 0] = 1
    model.query.bias[0] = 3
    return model


@pytest.mark.parametrize("method", METHODS)
def test_the_word_that_an_attention_layer_reads_ranks_first(encoding, method):
    words = ["the", "rain", "falls", "while", "she", "reads", "a", "letter"]
    assert scores(method, reading_she(encoding), words).argmax() == 4


@pytest.mark.parametrize("method", [m for m in METHODS if m not in (*NEED_ATTENTION, *DELETING)])
def test_a_repeated_word_has_a_score_for_each_position(encoding, method):
    words = ["she", "said", "she", "reads", "that", "she", "never", "loved", "him", "."]
    found = shares(scores(method, Planted(encoding, [0]), words))
    assert found[0] > 0.9


def test_lime_has_a_score_for_each_position(encoding):
    class ReadsOpening(Planted):
        def _logits(self, embeddings, attention_mask):
            she = self.table[encoding.single_token("she")]
            opens = (embeddings[:, 1] == she).all(dim=-1).float()
            return torch.stack([4 * opens, 2 + 0 * opens], dim=1)

    found = scores(
        "lime",
        ReadsOpening(encoding, [0]),
        ["she", "said", "she", "reads", "that", "she", "never", "loved", "him", "."],
    )
    assert found.argmax() == 0
    assert len({found[0], found[2], found[5]}) == 3


@pytest.mark.parametrize("method", [m for m in METHODS if m not in (*NEED_ATTENTION, *DELETING)])
def test_the_target_class_is_explained(encoding, method):
    model, words = Planted(encoding, [0, 2, 4]), ["she", "a", "he", "a", "they", "a"]
    model.table[encoding.single_token("they")] = 1.5
    model.table[[encoding.single_token(word) for word in ("she", "he")]] = 0.5
    assert scores(method, model, words, target=2).argmax() == 4


def test_lime_explains_the_target_class(encoding):
    class Counts(Planted):
        def _logits(self, embeddings, attention_mask):
            pronouns = self.table[[encoding.single_token(word) for word in ("she", "he", "they")]]
            return 2.0 * (embeddings[:, :, None] == pronouns).all(dim=-1).sum(dim=1)

    words = ["she", "a", "he", "a", "they", "a"]
    found = [scores("lime", Counts(encoding, [0]), words, target).argmax() for target in range(3)]
    assert found == [0, 2, 4]


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("method", [*METHODS, "random", "pattern"])
def test_odd_words_do_not_shift_the_scores(tiny_model, family, method):
    model = classifier(tiny_model(family))
    words = ["Brocklehurst", "don't", "🤗", " ", "...", "she"]
    settings = SMALL_BUDGETS.get(method, {})
    found, lone, blank, _ = answers(
        method, model, [words, ["she"], [" "], SHORT], [0, 0, 0, 1], **settings
    )
    assert (found.scores > 0).tolist() == [True, True, True, False, True, True]
    assert (lone.scores.shape, blank.scores.tolist()) == ((1,), [0])
    if BUILT_IN[method].uses_model and not BUILT_IN[method].seeded:
        without_blank = scores(method, model, [word for word in words if word != " "], **settings)
        np.testing.assert_allclose(
            shares(np.delete(found.scores, 3)), shares(without_blank), atol=1e-4
        )


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("integrated-gradients", {"steps": 2000}),
        ("integrated-gradients", {"tolerance": 1e-6}),
        ("gradient-shap", {"samples": 200}),
        ("smoothgrad", {"samples": 200}),
        ("lime", {"samples": 200}),
        ("sequential-ig", {}),
    ],
)
def test_no_pass_exceeds_the_token_budget(tiny_model, method, settings):
    model = classifier(tiny_model(), KINDS["one-layer"])
    model.token_budget, sizes = 256, []
    model.key.register_forward_pre_hook(lambda _, args: sizes.append(args[0][..., 0].numel()))
    answers(method, model, [SHORT, LONG], **settings)
    assert 128 < max(sizes) <= 256


def test_one_backward_pass_is_shared_and_charged_to_all(tiny_model):
    model, calls = classifier(tiny_model()), []
    model.network.classifier.register_forward_hook(lambda *_: calls.append(1))
    methods = ["saliency", "input-x-gradient", "guided-backprop", "gradient-l2"]
    with shared_gradients():
        shared = [answers(method, model, [LONG, SHORT])[1] for method in methods]
        other_class = scores("saliency", model, SHORT, 1)
    assert len(calls) == 2
    assert [answer.details["passes"] for answer in shared] == [1] * 4
    for method, answer in zip(methods, shared, strict=True):
        np.testing.assert_allclose(answer.scores, scores(method, model, SHORT), rtol=1e-3)
    np.testing.assert_allclose(other_class, scores("saliency", model, SHORT, 1))
