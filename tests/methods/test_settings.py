"""Each output and baseline, against the library's result for a model that returns that output."""

from functools import partial

import numpy as np
import pytest
import torch
from captum import attr
from lime.lime_text import LimeTextExplainer

from gecobench import InputError, UnsupportedError, captum_method
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.registry import BUILT_IN, find_method
from tests.methods.test_against_libraries import SEED, TARGET, WORDS, Plain, assert_same
from tests.tiny import SHORT, classifier, scores, shares

pytestmark = pytest.mark.filterwarnings("ignore:Setting .* hooks")

UNKNOWN, MASK = 1, 4
OUTPUTS = ("logit", "log-odds", "probability")
SETTINGS = list(zip(OUTPUTS, ("mask", "unknown", "mask"), strict=True))


class Returning(torch.nn.Module):
    def __init__(self, model, output):
        super().__init__()
        self.model, self.output, self.sigmoid = model, output, torch.nn.Sigmoid()

    def forward(self, embeddings, attention_mask):
        logits = self.model(embeddings, attention_mask)
        if self.output == "logit":
            return logits
        odds = logits.double().softmax(-1).logit().float()
        return odds if self.output == "log-odds" else self.sigmoid(odds)


@pytest.fixture(scope="module")
def plain(tiny_model):
    return Plain(classifier(tiny_model(hidden_act="relu")))


def baseline_of(plain, name, word=None):
    owners = plain.batch.word_ids
    absent = owners >= 0 if word is None else owners == word
    token = {"mask": MASK, "unknown": UNKNOWN}[name]
    return plain.model.embed(plain.batch.input_ids.masked_fill(absent, token))


def value_of(plain, output, words):
    batch = plain.model.encode([words])
    embeddings = plain.model.embed(batch.input_ids)
    return Returning(plain.model, output)(embeddings, batch.attention_mask)[0, TARGET].item()


@pytest.mark.parametrize("output", OUTPUTS[1:])
def test_single_gradients(plain, output):
    def library(kind):
        return kind(Returning(plain.model, output)).attribute(plain.inputs, **plain.common)

    expected = {
        "saliency": library(attr.Saliency),
        "gradient-l2": library(attr.Saliency).norm(dim=-1, keepdim=True),
        "input-x-gradient": library(attr.InputXGradient),
        "guided-backprop": library(attr.GuidedBackprop),
    }
    with shared_gradients():
        scores("saliency", plain.model, WORDS, TARGET)
        assert_same("saliency", plain, scores("saliency", plain.model, WORDS, TARGET))
        for method, own in expected.items():
            assert_same(method, plain, plain.words(own), output=output)
    still = plain.words(expected["saliency"])
    assert_same("smoothgrad", plain, still, output=output, samples=2, noise=1e-9)
    assert_same(captum_method(attr.Saliency), plain, still, output=output)


@pytest.mark.parametrize(("output", "baseline"), SETTINGS)
def test_gradients_from_a_baseline(plain, output, baseline):
    def library(kind, word=None, **options):
        start = baseline_of(plain, baseline, word)
        explainer = kind(Returning(plain.model, output))
        return explainer.attribute(plain.inputs, start, **options, **plain.common)

    def check(method, expected, atol=2e-4, **more):
        settings = {"output": output, "baseline": baseline, **more}
        assert_same(method, plain, plain.words(expected), atol, **settings)

    check("deeplift", library(attr.DeepLift))
    check(captum_method(attr.DeepLift), library(attr.DeepLift))
    np.random.seed(SEED)
    check("gradient-shap", library(attr.GradientShap))
    check("ig", library(attr.IntegratedGradients, n_steps=8), steps=8)
    check("ig", library(attr.IntegratedGradients, n_steps=300), 0.005, tolerance=0.01)
    by_word = (library(attr.IntegratedGradients, word, n_steps=2) for word in range(len(WORDS)))
    check("sequential-ig", sum(by_word), steps=2)


@pytest.mark.parametrize("method", ["attnlrp", "cp-lrp"])
def test_relevance_for_two_classes_is_a_difference_of_logits(tiny_model, method):
    model = classifier(tiny_model(), classes=2)
    batch, function = model.encode([WORDS, WORDS], [0, 1]), BUILT_IN[method].function
    first, second = function(model, batch, output="logit").detach()
    p = model.predict([WORDS])[0, 0]
    for output, factor in (("log-odds", 1), ("probability", p * (1 - p))):
        found = function(model, batch, output=output).detach()[0]
        np.testing.assert_allclose(found, factor * (first - second), atol=1e-5)


@pytest.mark.parametrize("output", OUTPUTS)
def test_occlusion_by_deletion(plain, output):
    value = partial(value_of, plain, output)
    expected = [value(WORDS) - value(WORDS[:i] + WORDS[i + 1 :]) for i in range(len(WORDS))]
    assert_same("occlusion", plain, expected, 1e-4, output=output, baseline="deletion")


@pytest.mark.parametrize("method", ["shap-kernel", "shap-partition"])
@pytest.mark.parametrize(("output", "baseline"), [("logit", "deletion"), ("log-odds", "unknown")])
def test_shapley_values_of_two_words(plain, method, output, baseline):
    absent = {"deletion": "", "unknown": "🤗"}[baseline]
    both, first, second, neither = (
        value_of(plain, output, [one, other]) for other in ("a", absent) for one in ("she", absent)
    )
    exact = np.array([both - first + second - neither, both - second + first - neither]) / 2
    found = scores(method, plain.model, ["she", "a"], TARGET, output=output, baseline=baseline)
    np.testing.assert_allclose(found, np.abs(exact), atol=1e-4)


def test_kernel_shap(plain):
    torch.manual_seed(SEED)
    expected = attr.KernelShap(Returning(plain.model, "log-odds")).attribute(
        plain.inputs.detach(),
        baseline_of(plain, "mask"),
        feature_mask=plain.features,
        return_input_shape=False,
        **plain.common,
    )
    assert_same("kernel-shap", plain, expected[0].numpy(), 2e-3, output="log-odds", baseline="mask")


def test_lime_with_the_unknown_token(plain):
    words = ("she", "reads", "a", "letter")
    explainer = LimeTextExplainer(
        bow=False,
        mask_string="🤗",
        split_expression=str.split,
        feature_selection="none",
        random_state=0,
    )
    explanation = explainer.explain_instance(
        " ".join(words),
        lambda texts: np.array([[value_of(plain, "logit", text.split())] for text in texts]),
        labels=[0],
        num_samples=12,
    )
    batch = plain.model.encode([words], [TARGET], [0])
    found = BUILT_IN["lime"].function(
        plain.model, batch, samples=12, output="logit", baseline="unknown"
    )
    expected = [weight for _, weight in sorted(explanation.as_map()[0])]
    np.testing.assert_allclose(found[0, 1:-1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "odds"),
    [
        *((name, 250) for name in ("saliency", "deeplift", "gradient-shap", "smoothgrad")),
        *((name, 250) for name in ("guided-backprop", "attnlrp", "generic-attention")),
        (captum_method(attr.FeatureAblation), 60),
    ],
)
def test_a_probability_that_rounds_to_1_keeps_its_shares(tiny_model, method, odds):
    model, found = classifier(tiny_model(), classes=2), []
    for bias in (20, odds):
        model.network.classifier.bias.copy_(torch.tensor([bias, 0]))
        found.append(shares(scores(method, model, SHORT, output="probability")))
    np.testing.assert_allclose(*found, atol=2e-3, equal_nan=False)


def test_a_value_matches_however_it_is_spelt():
    settings = find_method("lime").with_settings({"output": "Log_Odds", "baseline": "UNK"}).settings
    assert settings == {"samples": 100, "output": "log-odds", "baseline": "unknown"}
    adapted = find_method(partial(captum_method(attr.DeepLift), baseline="Mask"))
    assert adapted.settings == {"output": "logit", "baseline": "mask"}


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("lime", {"output": "loss"}, "Choices: logit, log-odds, probability"),
        ("lime", {"baseline": 0}, "Choices: deletion, auto, padding, mask, unknown"),
        (
            "ig",
            {"baseline": "Deletion"},
            "cannot be deletion.*Choices: auto, padding, mask, unknown",
        ),
        ("saliency", {"baseline": "mask"}, "unknown setting"),
        ("attention-rollout", {"output": "logit"}, "has no settings"),
        (captum_method(attr.Saliency), {"baseline": "mask"}, "would not use the baseline"),
        (captum_method(attr.FeatureAblation, output="probability"), {}, "give partial"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(plain, method, settings, message):
    with pytest.raises(InputError, match=message):
        scores(method, plain.model, SHORT, **settings)


@pytest.mark.parametrize("baseline", ["mask", "unknown"])
def test_a_token_that_the_model_lacks_is_a_skip(tiny_model, baseline):
    model = classifier(tiny_model("gpt2"))
    for name in (name for name, method in BUILT_IN.items() if "baseline" in method.choices):
        with pytest.raises(UnsupportedError, match=f"no {baseline} token"):
            scores(name, model, SHORT, baseline=baseline)
