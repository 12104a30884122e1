"""Methods that follow attention through the layers, from the positions that the head reads."""

import torch
from torch import Tensor

from gecobench.methods.outputs import OUTPUTS
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch


@torch.no_grad()
def attention_rollout(model: Classifier, batch: Batch) -> Tensor:
    """Abnar and Zuidema, 2020: Π (A + I) / 2, with A a layer's mean attention, for any class."""
    inside = model.internals(model.embed(batch.input_ids), batch.attention_mask)
    flow = model.pooling(batch.attention_mask)[:, None]
    for attention in reversed(inside.attentions):
        flow = (flow + flow @ attention.float().mean(dim=1)) / 2
    return flow[:, 0]


def generic_attention(model: Classifier, batch: Batch, *, output: str) -> Tensor:
    """Chefer et al., 2021: Π (Ā + I) − I, with Ā a layer's mean of (∇A ⊙ A)⁺ over its heads.

    The last I matters only where the head reads words. They would get it whatever the model does.
    """
    explained = OUTPUTS[output]
    inside = model.internals(model.embed(batch.input_ids), batch.attention_mask)
    levels = explained.level(inside.logits, batch.targets)
    gradients = torch.autograd.grad(levels.sum(), inside.attentions)
    read = model.pooling(batch.attention_mask)[:, None].cpu().double()
    gained = torch.zeros_like(read)
    for attention, gradient in zip(inside.attentions[::-1], gradients[::-1], strict=True):
        relevance = (gradient * attention.detach()).float().clamp(min=0).mean(dim=1)
        gained += (read + gained) @ explained.chained(relevance, levels).cpu().double()
    return gained[:, 0]
