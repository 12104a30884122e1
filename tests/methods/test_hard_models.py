"""The built-in methods on models that are very sure, pool otherwise, or escape their rules."""

from functools import partial

import numpy as np
import pytest
import torch
from captum import attr
from torch import nn

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.attention import attnlrp, cp_lrp
from gecobench.methods.builtin.coverage import method_note, unreached
from gecobench.methods.builtin.gradient import deeplift
from gecobench.methods.captum_adapter import captum_method
from gecobench.methods.outputs import perturbed
from gecobench.methods.registry import BUILT_IN, find_method
from gecobench.models.one_layer import OneLayerClassifier
from tests.architectures import SENTENCES, load, save
from tests.tiny import answers, byte_pairs, scores, shares

WORDS = SENTENCES[-1]


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    def model(family, **changes):
        save(family, folder := tmp_path_factory.mktemp(family), **changes)
        return load(folder)

    return model


@pytest.mark.parametrize(
    "method",
    [
        *("occlusion", "lime", "kernel-shap", "shap-kernel", "shap-partition"),
        *("integrated-gradients", "sequential-ig"),
    ],
)
def test_shares_do_not_change_when_a_probability_rounds_to_0_or_1(model_of, method):
    """Far from ½, more log-odds multiply all differences in probability by the same factor."""
    model, found = model_of("bert"), []
    for odds, target in ((14, 0), (50, 0), (250, 0), (50, 1), (250, 1)):
        model.network.classifier.bias.copy_(torch.tensor([odds, 0]))
        found.append(shares(scores(method, model, WORDS, target)))
    # A method that samples takes its seed from the target too.
    np.testing.assert_allclose(found[1:3], [found[0]] * 2, atol=2e-3, equal_nan=False)
    np.testing.assert_allclose(found[3], found[4], atol=2e-3, equal_nan=False)


def test_lime_deletes_words_as_a_user_of_the_tokenizer_would(model_of):
    model = model_of("roberta", tokenizer=byte_pairs("roberta"))
    (ids,) = perturbed(model, model.encode([WORDS]), np.array([[0, 1, 1, 0]], bool), "deletion")
    assert list(ids) == model.encoding.tokenizer("never loved").input_ids


@pytest.mark.parametrize(
    ("family", "changes", "read"),
    [
        ("eurobert", {"classifier_pooling": "late"}, slice(None)),
        ("eurobert", {"classifier_pooling": "bos"}, [0]),
        ("bert", {"is_decoder": True}, [0]),
        ("llama", {"pad_token_id": 2}, [-2]),
    ],
)
def test_rollout_starts_from_the_positions_that_the_head_reads(model_of, family, changes, read):
    model = model_of(family, **changes)
    found = answers("attention-rollout", model, [SENTENCES[0], WORDS])[1]
    batch = model.encode([WORDS])
    model.network.set_attn_implementation("eager")
    flow = identity = torch.eye(len(WORDS) + 2)
    for layer in model.network(batch.input_ids, output_attentions=True).attentions:
        flow = (layer[0].mean(0) + identity) / 2 @ flow
    np.testing.assert_allclose(found.scores, flow[read].mean(0)[1:-1], atol=1e-6)
    assert found.details["passes"] == 1


def test_rollout_needs_one_attention_matrix_a_layer(model_of):
    with pytest.raises(UnsupportedError, match="4 attention matrices in 2 layers"):
        scores("attention-rollout", model_of("diffllama"), WORDS)


def test_a_network_that_padding_sways_is_explained_without_any(model_of):
    model = model_of("mobilebert")
    for method in ("deeplift", "attention-rollout", "gradient-shap"):
        together = answers(method, model, SENTENCES)[-1].scores
        np.testing.assert_allclose(together, scores(method, model, WORDS), rtol=1e-4)


@pytest.mark.parametrize(("method", "into_gate"), [(cp_lrp, 0), (attnlrp, 0.5)])
def test_only_attnlrp_sends_relevance_through_a_gate(model_of, method, into_gate):
    model = model_of("llama")
    mlp, outputs, gradients = model.layers[0].mlp, {}, {}

    def watch(module, _, output):
        outputs[module] = output.detach()
        output.register_hook(lambda gradient: gradients.update({module: gradient}))

    for module in (mlp.gate_proj, mlp.up_proj, mlp):
        module.register_forward_hook(watch)
    method(model, model.encode([WORDS]))
    gate, up, whole = (
        float((outputs[m] * gradients.get(m, 0)).sum()) for m in (mlp.gate_proj, mlp.up_proj, mlp)
    )
    assert (gate / whole, up / whole) == pytest.approx((into_gate, 1 - into_gate), abs=1e-4)


@pytest.mark.parametrize(
    ("family", "changes", "missed"),
    [
        ("bert", {}, {"guided-backprop": ["gelu", "tanh"], "deeplift": ["gelu"]}),
        ("bert", {"hidden_act": "relu"}, {"guided-backprop": [], "deeplift": []}),
        ("roberta", {"hidden_act": "relu"}, {"guided-backprop": [], "deeplift": ["tanh"]}),
        ("distilbert", {}, {"guided-backprop": ["gelu", "relu"], "deeplift": ["gelu", "relu"]}),
        ("llama", {}, {"attnlrp": [], "cp-lrp": [], "saliency": None}),
        ("gpt2", {}, {"deeplift": ["pow", "tanh"], "attnlrp": [], "cp-lrp": []}),
    ],
)
def test_what_a_rule_misses_is_read_from_the_model(model_of, family, changes, missed):
    model = model_of(family, **changes)
    assert {name: unreached(BUILT_IN[name], model, WORDS) for name in missed} == missed
    assert model.passes == 0


def test_the_lrp_rules_miss_a_router(model_of):
    assert "softmax" in method_note("attnlrp", model_of("mixtral"))


class OwnReLU(nn.ReLU):
    """DeepLift looks its rules up by the exact class."""


@pytest.mark.parametrize(
    ("activation", "missed"),
    [
        (nn.ReLU(), []),
        (nn.ELU(), []),
        (OwnReLU(), ["relu"]),
        (torch.relu, ["relu"]),
        (lambda x: x.clone().relu_(), ["relu"]),
        (lambda x: x.clamp(min=0), ["clamp"]),
        (lambda x: x * (x > 0), ["gt"]),
        (nn.SiLU(), ["silu"]),
        (nn.GRUCell(64, 64), ["gru_cell"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_deeplift_is_complete_exactly_where_nothing_is_missed(model_of, activation, missed):
    class Bag(OneLayerClassifier):
        def _logits(self, embeddings, attention_mask):
            return self.head[2](self.activation(self.value(embeddings.sum(dim=1))))

    torch.manual_seed(0)
    model = Bag(model_of("bert").encoding, 64, 2)
    model.activation = activation
    model.requires_grad_(False)
    assert unreached(BUILT_IN["deeplift"], model, WORDS) == missed
    batch = model.encode([WORDS])
    ends = model(model.embed(torch.cat([batch.input_ids, batch.baseline_ids])), None)[:, 0]
    total = deeplift(model, batch, output="logit", baseline="padding").sum()
    assert torch.isclose(total.float(), ends[0] - ends[1], atol=1e-4) == (not missed)


@pytest.mark.parametrize(
    ("function", "missed"),
    [
        (partial(captum_method(attr.LayerDeepLiftShap), output="log-odds"), ["gelu"]),
        (captum_method(lambda module: attr.NoiseTunnel(attr.DeepLift(module))), ["gelu"]),
        (captum_method(attr.Deconvolution), ["gelu", "tanh"]),
        (captum_method(attr.Saliency), None),
    ],
)
def test_captums_own_classes_are_checked_too(model_of, function, missed):
    assert unreached(find_method(function, "mine"), model_of("bert"), WORDS) == missed
