import pytest
import torch

from gecobench.models import shortcuts
from tests.tiny import FAMILIES, LONG, SHORT, classifier


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("family", FAMILIES)
def test_onednn_gives_the_stock_logits_and_gradients(tiny_model, family, monkeypatch):
    monkeypatch.setattr(shortcuts, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(shortcuts, "_LEAST_MULTIPLICATIONS", 0)
    model = classifier(tiny_model(family), frozen=False)
    batch = model.encode([SHORT, LONG])

    def through(path):
        logits = path(model.embed(batch.input_ids), batch.attention_mask)
        return logits, torch.autograd.grad(logits[:, 0].sum(), list(model.parameters()))

    expected = through(model)
    with torch.profiler.profile() as profile:
        found = through(model.fast_forward)
    assert any(event.name == "mkldnn::_linear_pointwise" for event in profile.events())
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)
