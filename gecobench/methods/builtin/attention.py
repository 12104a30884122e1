"""Attention rollout (Abnar and Zuidema, 2020). It is the same for every class."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier


@torch.no_grad()
def attention_rollout(model: Classifier, batch: Batch) -> Tensor:
    """The rows of Π (A + I) / 2 that the head reads, with A each layer's mean attention."""
    embeddings = model.embed(batch.input_ids)
    with _AttentionWeights() as recorded:
        model(embeddings, batch.attention_mask)
    if not recorded.layers:
        raise UnsupportedError("the model does not use torch's scaled dot-product attention")
    if recorded.layers[-1].shape[1] == 1:
        return recorded.layers[-1][:, 0]  # The one-layer model: one query and no residual.
    if len(recorded.layers) != model.depth:
        raise UnsupportedError(
            f"the model has {len(recorded.layers)} attention matrices in {model.depth} layers"
        )
    flow = model.pooling(batch.attention_mask)[:, None]
    for attention in reversed(recorded.layers):
        flow = (flow + flow @ attention) / 2
    return flow[:, 0]


class _AttentionWeights(TorchFunctionMode):
    """Fused attention keeps no weights, but returns them if its values are the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is scaled_dot_product_attention:
            query, key, value, *rest = args
            identity = torch.eye(value.shape[-2]).to(value).expand(*value.shape[:-1], -1)
            self.layers.append(func(query, key, identity, *rest, **kwargs or {}).float().mean(1))
        return func(*args, **kwargs or {})
