"""A classifier's internals, and generic attention, against transformers' eager attention."""

import numpy as np
import pytest
import torch

from gecobench import UnsupportedError
from tests.architectures import SENTENCES, load, save
from tests.test_docs import ROOT, blocks
from tests.tiny import KINDS, LONG, SHORT, Planted, answers, classifier


def assert_equals_eager(model, short, long):
    batch = model.encode([long, short], [0, 1])
    hooks, passes = [len(own._forward_hooks) for own in model.modules()], model.passes
    inside = model.internals(model.embed(batch.input_ids), batch.attention_mask)
    assert model.passes == passes + 2
    assert [len(own._forward_hooks) for own in model.modules()] == hooks
    # The last state is left out, as transformers reports it after a final norm.
    found = (*inside.attentions, *inside.hidden_states[:-1])
    gradients = torch.autograd.grad(inside.logits[1, 1], [*found, inside.hidden_states[-1]])
    assert gradients[-1][1].any()
    generic = answers("generic-attention", model, [long, short], [0, 1])[1]
    assert generic.details["passes"] == 1
    assert model.network.config._attn_implementation == "sdpa"

    one = batch[1]
    read, size = model.pooling(one.attention_mask), one.input_ids.shape[1]
    model.network.requires_grad_().set_attn_implementation("eager")
    eager = model.network(one.input_ids, output_attentions=True, output_hidden_states=True)
    logits = model.read(eager.logits, one.attention_mask)
    torch.testing.assert_close(inside.logits[1], logits[0], atol=1e-4, rtol=1e-4)
    expected = (*eager.attentions, *eager.hidden_states[:-1])
    slopes = torch.autograd.grad(logits[0, 1], expected)
    for own, other in zip((*found, *gradients[:-1]), (*expected, *slopes), strict=True):
        unpadded = own[1, :, :size, :size] if own.ndim == 4 else own[1, :size]
        torch.testing.assert_close(unpadded, other[0], atol=1e-4, rtol=1e-3)

    relevance = torch.eye(size)
    for attention, slope in zip(eager.attentions, slopes, strict=False):
        relevance = relevance + (slope * attention)[0].clamp(min=0).mean(0) @ relevance
    (words,) = one.collect(read @ (relevance - torch.eye(size)))
    np.testing.assert_allclose(generic.scores, words, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("kind", ["fine-tuned", "zero-shot"])
@pytest.mark.parametrize("family", ["bert", "gpt2", "modernbert"])
def test_a_padded_batch_equals_eager_attention(tiny_model, family, kind):
    assert_equals_eager(classifier(tiny_model(family), KINDS[kind]), SHORT, LONG)


@pytest.mark.parametrize(
    ("family", "changes"),
    [("albert", {}), ("llama", {"num_attention_heads": 4, "num_key_value_heads": 2})],
)
def test_shared_layers_and_shared_keys(tmp_path, family, changes):
    save(family, tmp_path, **changes)
    short, *_, long = sorted(SENTENCES, key=len)
    model = load(tmp_path)
    alone = answers("generic-attention", model, [short])[0].scores
    np.testing.assert_allclose(
        answers("generic-attention", model, [long, short])[1].scores, alone, 1e-3
    )
    assert_equals_eager(model, short, long)


def test_the_one_layer_model_equals_its_formula(tiny_model):
    model = classifier(tiny_model(), KINDS["one-layer"])
    batch = model.encode([SHORT])
    x = model.embed(batch.input_ids)
    attention = (model.query(x) @ model.key(x).mT / 4).softmax(-1).requires_grad_()
    attended = attention @ model.value(x)
    (slope,) = torch.autograd.grad(model.head(attended)[0, 0, 2], attention)

    inside = model.internals(x, batch.attention_mask)
    torch.testing.assert_close(inside.attentions, (attention[:, None],))
    torch.testing.assert_close(inside.hidden_states, (x, attended))
    torch.testing.assert_close(inside.logits, model(x, batch.attention_mask))
    found = answers("generic-attention", model, [LONG, SHORT], [0, 2])[1].scores
    expected = batch.collect((slope * attention).clamp(min=0)[:, 0])[0]
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert not x.requires_grad


def test_the_docs_example_is_the_built_in_method(tiny_model):
    (example,) = (
        own
        for own in blocks(ROOT / "docs/reference/your-method.md", "python")
        if "def chefer" in own
    )
    exec(example.partition("methods =")[0], names := {})
    model = classifier(tiny_model("modernbert"))
    own, built_in = (
        answers(method, model, [LONG, SHORT], [0, 2])[1].scores
        for method in (names["chefer"], "generic-attention")
    )
    np.testing.assert_allclose(own, built_in, atol=1e-6)


def test_a_model_whose_attention_cannot_be_read_is_unsupported(tiny_model):
    eager, swayed = classifier(tiny_model()), classifier(tiny_model())
    eager.network.set_attn_implementation("eager")
    swayed.pads = False
    batch = eager.encode([SHORT, LONG])
    reasons = {eager: "dot-product", Planted(eager.encoding, [0]): "dot-product", swayed: "padding"}
    for model, reason in reasons.items():
        with pytest.raises(UnsupportedError, match=reason):
            model.internals(model.embed(batch.input_ids), batch.attention_mask)
