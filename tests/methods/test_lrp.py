import numpy as np
import pytest
import torch

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.attention import attnlrp, cp_lrp
from tests.tiny import FAMILIES, KINDS, LONG, SHORT, Planted, classifier


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_cp_lrp_sums_to_the_logit_without_biases(tiny_model, family, kind):
    model = classifier(tiny_model(family), KINDS[kind])
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.zero_()
    batch = model.encode([SHORT, LONG], [2, 0])
    logits = model(model.embed(batch.input_ids), batch.attention_mask)[[0, 1], [2, 0]]
    torch.testing.assert_close(cp_lrp(model, batch).sum(dim=(1, 2)), logits, atol=1e-4, rtol=1e-4)


def test_attnlrp_equals_its_rules_written_out(tiny_model):
    model = classifier(tiny_model(), KINDS["one-layer"])
    batch = model.encode([SHORT], [1])
    x = model.embed(batch.input_ids)[0]
    q, k, v = (y.requires_grad_() for y in (model.query(x[:1]), model.key(x), model.value(x)))
    z = model.head[0]((q @ k.T / 4).softmax(-1) @ v)
    logit = model.head[2](z * (z.tanh() / z).detach())[0, 1]
    dq, dk, dv = torch.autograd.grad(logit, (q, k, v))
    gradient = dk @ model.key.weight / 4 + dv @ model.value.weight / 2
    gradient[:1] += dq @ model.query.weight / 4
    np.testing.assert_allclose(attnlrp(model, batch)[0].detach(), x * gradient, atol=1e-6)


def test_a_model_without_attention_is_unsupported(tiny_model):
    model = Planted(classifier(tiny_model()).encoding, [0])
    with pytest.raises(UnsupportedError, match="attention"):
        attnlrp(model, model.encode([SHORT]))
