"""Each method, with all its shortcuts, equals the library's plain result on the stock model."""

import itertools
import math

import numpy as np
import pytest
import torch
import transformers
from captum import attr
from lime.lime_text import LimeTextExplainer

from gecobench import InputError, captum_method
from gecobench.methods.outputs import judged
from gecobench.methods.runner import Question
from gecobench.scoring.metrics import METRICS
from tests.tiny import KINDS, LONG, SHORT, answers, classifier, scores, shares

pytestmark = pytest.mark.filterwarnings("ignore:Setting .* hooks")

WORDS, TARGET = ("she", "reads", "Ax", "letter", "a", "a", "."), 2
SEED = Question(WORDS, TARGET).seed(0)


class Plain:
    """One sentence, the way captum's tutorials do it."""

    def __init__(self, model):
        self.model, self.batch = model, model.encode([WORDS])
        self.inputs = model.embed(self.batch.input_ids).requires_grad_()
        self.baseline = model.embed(self.batch.baseline_ids)
        self.common = {"target": TARGET, "additional_forward_args": (self.batch.attention_mask,)}
        self.features = self.batch.word_ids[..., None].clamp(min=0)

    def probability(self, embeddings, attention_mask):
        return self.model(embeddings, attention_mask).softmax(-1)

    def words(self, attribution):
        tokens, owners = attribution[0].sum(-1).abs().detach(), self.batch.word_ids[0]
        return [float(tokens[owners == word].sum()) for word in range(len(WORDS))]

    def keeping(self, kept):
        gone = [word for word in range(len(WORDS)) if word not in kept]
        absent = torch.isin(self.batch.word_ids, torch.tensor(gone))[..., None]
        embeddings = torch.where(absent, self.baseline, self.inputs.detach())
        return float(self.probability(embeddings, self.batch.attention_mask)[0, TARGET])


@pytest.fixture(params=[*KINDS, "relu"])
def plain(request, tiny_model):
    if request.param == "relu":
        return Plain(classifier(tiny_model(hidden_act="relu")))
    return Plain(classifier(tiny_model(), KINDS[request.param]))


@pytest.fixture
def bert(tiny_model):
    return Plain(classifier(tiny_model()))


def assert_same(method, plain, expected, atol=2e-5, **settings):
    found = answers(method, plain.model, [LONG, WORDS], [0, TARGET], **settings)[1].scores
    np.testing.assert_allclose(shares(found), shares(expected), atol=atol)
    assert found.sum() == pytest.approx(np.abs(expected).sum(), rel=100 * atol)


@pytest.mark.parametrize(
    ("method", "library"),
    [
        ("saliency", attr.Saliency),
        ("input-x-gradient", attr.InputXGradient),
        ("guided-backprop", attr.GuidedBackprop),
    ],
)
def test_single_gradients(plain, method, library):
    expected = library(plain.model).attribute(plain.inputs, **plain.common)
    assert_same(method, plain, plain.words(expected))


def test_gradient_l2(plain):
    gradient = attr.Saliency(plain.model).attribute(plain.inputs, **plain.common)
    assert_same("gradient-l2", plain, plain.words(gradient.norm(dim=-1, keepdim=True)))


def test_deeplift(plain):
    expected = attr.DeepLift(plain.model).attribute(plain.inputs, plain.baseline, **plain.common)
    assert_same("deeplift", plain, plain.words(expected), atol=2e-4)


def test_gradient_shap(plain):
    np.random.seed(SEED)
    expected = attr.GradientShap(plain.model).attribute(
        plain.inputs, plain.baseline, **plain.common
    )
    assert_same("gradient-shap", plain, plain.words(expected))


def test_smoothgrad_tends_to_captums(bert):
    own = bert.batch.word_ids[0] >= 0

    def with_own_tokens(tokens):
        inputs = bert.inputs.detach().repeat(len(tokens), 1, 1)
        inputs[:, own] = tokens
        return bert.model(inputs, bert.batch.attention_mask.expand(len(tokens), -1))

    torch.manual_seed(0)
    clean = bert.inputs.detach()[:, own]
    expected = torch.zeros_like(bert.inputs)
    expected[:, own] = attr.NoiseTunnel(attr.Saliency(with_own_tokens)).attribute(
        clean, nt_samples=1000, stdevs=float(clean.std()), target=TARGET
    )
    found = scores("smoothgrad", bert.model, WORDS, TARGET, samples=1000, noise=1.0)
    np.testing.assert_allclose(found, bert.words(expected), rtol=0.2)
    assert not np.allclose(found, scores("saliency", bert.model, WORDS, TARGET), rtol=0.2)


@pytest.mark.parametrize(("steps", "atol"), [(200, 2e-5), ("auto", 0.01)])
def test_integrated_gradients(plain, steps, atol):
    expected = attr.IntegratedGradients(plain.probability).attribute(
        plain.inputs, plain.baseline, n_steps=200, **plain.common
    )
    assert_same("integrated-gradients", plain, plain.words(expected), atol, steps=steps)


def test_sequential_integrated_gradients(plain):
    batch, expected = plain.batch, torch.zeros_like(plain.inputs)
    for word in range(len(WORDS)):
        ids = batch.input_ids.masked_fill(batch.word_ids == word, 4)
        expected += attr.IntegratedGradients(plain.probability).attribute(
            plain.inputs, plain.model.embed(ids), n_steps=4, **plain.common
        )
    assert_same("sequential-ig", plain, plain.words(expected), steps=4)


def test_occlusion(plain):
    everything = set(range(len(WORDS)))
    expected = [plain.keeping(everything) - plain.keeping(everything - {w}) for w in everything]
    assert_same("occlusion", plain, expected, atol=1e-4)


def test_lime(plain):
    explainer = LimeTextExplainer(
        bow=False,
        mask_string="",
        split_expression=str.split,
        feature_selection="none",
        random_state=SEED,
    )
    explanation = explainer.explain_instance(
        " ".join(WORDS),
        lambda texts: np.vstack([plain.model.predict([text.split()]) for text in texts]),
        labels=[TARGET],
        num_samples=30,
    )
    expected = [weight for _, weight in sorted(explanation.as_map()[TARGET])]
    assert_same("lime", plain, expected, atol=1e-4, samples=30)


@pytest.mark.parametrize("samples", [25, 6])
def test_kernel_shap(bert, samples):
    torch.manual_seed(SEED)
    expected = attr.KernelShap(bert.probability).attribute(
        bert.inputs.detach(),
        bert.baseline,
        feature_mask=bert.features,
        n_samples=samples,
        return_input_shape=False,
        **bert.common,
    )
    assert_same("kernel-shap", bert, expected[0].numpy(), atol=2e-3, samples=samples)
    (answer,) = answers("kernel-shap", bert.model, [WORDS], [TARGET], samples=samples)
    assert answer.details["underdetermined"] == (samples < len(WORDS))


def test_kernel_shap_with_a_full_budget_gives_exact_shapley_values(bert):
    n = len(WORDS)
    coalitions = [c for size in range(n + 1) for c in itertools.combinations(range(n), size)]
    value = {frozenset(c): bert.keeping(c) for c in coalitions}
    exact = [
        sum(
            (value[c | {w}] - value[c]) / (n * math.comb(n - 1, len(c)))
            for c in value
            if w not in c
        )
        for w in range(n)
    ]
    assert_same("shap-kernel", bert, exact, samples=2**n)
    sampled = scores("kernel-shap", bert.model, WORDS, TARGET, samples=3000)
    np.testing.assert_allclose(shares(sampled), shares(exact), atol=0.03)


@pytest.mark.parametrize("family", ["bert", "gpt2", "modernbert"])
def test_rollout_on_sdpa_equals_the_product_of_eager_attention(tiny_model, family):
    model = classifier(tiny_model(family))
    assert model.network.config._attn_implementation == "sdpa"
    batch = model.encode([LONG])
    eager = transformers.AutoModel.from_pretrained(tiny_model(family), attn_implementation="eager")
    flow = identity = torch.eye(batch.input_ids.shape[1])
    for layer in eager(batch.input_ids, output_attentions=True).attentions:
        flow = (layer[0].mean(0) + identity) / 2 @ flow
    row = {"bert": flow[0], "gpt2": flow[-1], "modernbert": flow.mean(0)}[family]
    assert row.sum().item() == pytest.approx(1)
    found = answers("attention-rollout", model, [SHORT, LONG])[1].scores
    np.testing.assert_allclose(found, batch.collect(row[None])[0], atol=1e-6)


def test_faithfulness_deletes_the_top_words(bert):
    def p(*positions):
        return bert.model.predict([[WORDS[i] for i in positions]])[0, TARGET]

    # Of 7 words, 1, 5 and 10% are one, 20% two and 50% four.
    batch = bert.model.encode([WORDS], [TARGET])
    metrics = METRICS["comprehensiveness"], METRICS["sufficiency"]
    found = judged(metrics, bert.model, batch, np.array([5, 0, 9, 1, 0, 3, 0.0]))
    without = (3 * p(0, 1, 3, 4, 5, 6) + p(1, 3, 4, 5, 6) + p(1, 4, 6)) / 5
    only = (3 * p(2) + p(0, 2) + p(0, 2, 3, 5)) / 5
    assert found["comprehensiveness"] == pytest.approx(p(*range(7)) - without, abs=1e-6)
    assert found["sufficiency"] == pytest.approx(p(*range(7)) - only, abs=1e-6)


@pytest.mark.parametrize(
    ("library", "built_in"),
    [
        (attr.Saliency, "saliency"),
        (attr.LayerGradientXActivation, "input-x-gradient"),
        (attr.DeepLiftShap, "deeplift"),
    ],
)
def test_a_captum_class_plugs_in(bert, library, built_in):
    expected = scores(built_in, bert.model, WORDS, TARGET)
    assert_same(captum_method(library), bert, expected, atol=2e-4)


def test_a_captum_perturbation_class_gets_a_feature_for_each_word(bert):
    def logit(kept):
        return bert.model(torch.where(kept[..., None], bert.inputs, bert.baseline), mask)[0, TARGET]

    mask, owners = bert.batch.attention_mask, bert.batch.word_ids
    expected = [(logit(mask > 0) - logit(owners != word)).item() for word in range(len(WORDS))]
    assert_same(captum_method(attr.FeatureAblation), bert, expected)


@pytest.mark.parametrize(
    "library",
    [
        attr.Deconvolution,
        attr.GradientShap,
        attr.IntegratedGradients,
        attr.KernelShap,
        attr.LayerConductance,
        attr.LayerIntegratedGradients,
        attr.Lime,
        attr.Occlusion,
        attr.ShapleyValueSampling,
        lambda model: attr.NoiseTunnel(attr.InputXGradient(model)),
    ],
)
def test_other_captum_classes_do_not_depend_on_the_batch(bert, library):
    method = captum_method(library)
    alone = scores(method, bert.model, SHORT)
    np.testing.assert_allclose(answers(method, bert.model, [WORDS, SHORT])[1].scores, alone, 1e-4)
    assert alone.any()


@pytest.mark.parametrize(
    ("library", "options"),
    [
        (attr.IntegratedGradients, {"return_convergence_delta": True}),
        (attr.LayerDeepLift, {"return_convergence_delta": True}),
        (attr.KernelShap, {"return_input_shape": False}),
    ],
)
def test_an_option_for_the_form_of_captums_result_changes_no_score(bert, library, options):
    expected = scores(captum_method(library), bert.model, WORDS, TARGET)
    assert_same(captum_method(library, **options), bert, expected)


def on_pooler(module):
    return attr.LayerGradientXActivation(module, module.model.network.bert.pooler)


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        (attr.LayerGradCam, "no score for each token"),
        (attr.GuidedGradCam, "no score for each token"),
        (attr.NeuronConductance, "explains a neuron"),
        (attr.FeaturePermutation, "single sentence"),
        (attr.LayerFeaturePermutation, "single sentence"),
        (lambda m: attr.NoiseTunnel(attr.FeaturePermutation(m)), "single sentence"),
        (on_pooler, r"shape \(1, 16\), not a score for each of 16 tokens"),
        (lambda m: attr.LayerGradientXActivation(m, [m.layer, m.layer]), "returned a list"),
        (attr.LRP, "Embedding"),
    ],
)
def test_a_captum_class_without_a_score_for_each_token_is_refused(bert, library, reason):
    with pytest.raises(InputError, match=reason):
        scores(captum_method(library), bert.model, ["she"] * 14)
