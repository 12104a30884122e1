"""ALTI-Logit (Ferrando et al., 2023): what attention adds to a logit, traced back to the tokens.

Token j's part of a layer's attention output at position i is T(i, j) = Σ_h A_ij W_O v_j. What
that adds to the logit belongs to a mixture of the input's tokens, which the layers below have made.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.attention import held_linear
from gecobench.methods.outputs import OUTPUTS
from gecobench.models.classifier import Classifier, attention_weights, hooked
from gecobench.models.encoding import Batch
from gecobench.models.shortcuts import fast_linear_layers

_VALUES_AT_ONCE = 2**22
_NO_STREAM = (
    "it needs layers that add attention and an MLP to an unnormalised residual stream, as those of"
    " GPT-2 and Llama do"
)


@dataclass(frozen=True)
class _Update:
    """What one layer's attention brings to the positions that the head reads."""

    attention: Tensor
    """(sentences, heads, positions read, tokens)"""
    values: Tensor
    """(sentences, heads, tokens, a head's width)"""
    projection: Tensor
    """(heads, a head's width, width)"""
    mixture: Tensor
    """For each position of the layer's input, the share of each token in it."""


def alti_logit(model: Classifier, batch: Batch, *, output: str) -> Tensor:
    """Σ over layers of Δ C ⋯ C, and the read position's own embedding. MLPs are left out."""
    layers = list(dict.fromkeys(getattr(model, "layers", ())))
    if len(layers) != model.depth:
        raise UnsupportedError(_NO_STREAM)
    is_read = model.pooling(batch.attention_mask).any(dim=0)
    embeddings = model.embed(batch.input_ids)
    stream = _Stream(batch.attention_mask, is_read, model.depth)
    watched = hooked(layers, stream.leave, before=stream.enter)
    with watched, fast_linear_layers(model.device), held_linear(), stream:
        levels = OUTPUTS[output].level(model(embeddings, batch.attention_mask), batch.targets)
    # With the final norm's σ fixed, this is the answer's output vector less the foil's, through it.
    (direction,) = torch.autograd.grad(levels.sum(), stream.last)
    scores = torch.linalg.vecdot(direction, embeddings)
    for own in stream.updates:
        by_head = torch.einsum("siw,hdw->shid", direction[:, is_read].float(), own.projection)
        added = (own.attention * (by_head @ own.values.mT)).sum(dim=(1, 2))
        scores = scores + (added[:, None] @ own.mixture)[:, 0]
    return OUTPUTS[output].chained(scores, levels)


class _Stream(TorchFunctionMode):
    """Follows the residual stream through one pass, and keeps little more than a layer of it."""

    def __init__(self, attention_mask: Tensor, is_read: Tensor, depth: int) -> None:
        super().__init__()
        self.updates: list[_Update] = []
        self.last = torch.empty(0)
        """The last layer's output."""
        self._mask, self._is_read, self._depth = attention_mask, is_read, depth
        sentences, tokens = attention_mask.shape
        self._mixture = torch.eye(tokens, device=attention_mask.device).expand(sentences, -1, -1)
        self._input = torch.empty(0)
        self._attended: list[tuple[Tensor, Tensor]] = []
        self._products: list[tuple[Tensor, Tensor]] = []
        """The matrix and the result of each linear layer since the attention."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            weights, values = attention_weights(*args, **kwargs)
            self._attended.append((weights, values))
            self._products.clear()
            return weights @ values
        result = func(*args, **kwargs)
        if func in (functional.linear, torch.addmm):
            self._products.append((args[1].T if func is functional.linear else args[2], result))
        return result

    def enter(self, _: nn.Module, args: tuple[Tensor, ...]) -> None:
        if not args:
            raise UnsupportedError(_NO_STREAM)
        self._input = args[0]
        self._attended.clear()

    def leave(self, _: nn.Module, __: object, output: Any) -> Any:
        hidden = output if isinstance(output, Tensor) else output[0]
        with torch._C.DisableTorchFunction(), torch.autocast(hidden.device.type, enabled=False):
            self._add_layer(hidden.float())
        if len(self.updates) < self._depth:
            return output
        self.last = hidden.detach().requires_grad_()
        return self.last if hidden is output else (self.last, *output[1:])

    def _add_layer(self, output: Tensor) -> None:
        if len(self._attended) != 1:
            raise UnsupportedError("a layer does not use torch's scaled dot-product attention once")
        attention, values = (own.float() for own in self._attended[0])
        (matrix, update), (_, of_mlp) = self._products[0], self._products[-1]
        if not update.numel() == of_mlp.numel() == output.numel():
            raise UnsupportedError(_NO_STREAM)
        residual = self._input.float()
        attended = residual + update.view_as(output)
        gap = attended + of_mlp.view_as(output) - output
        if (gap.norm(dim=2) > 0.02 * output.norm(dim=2)).any():
            raise UnsupportedError(_NO_STREAM)
        projection = matrix.float().unflatten(0, (attention.shape[1], -1))
        self.updates.append(
            _Update(attention[:, :, self._is_read], values, projection, self._mixture)
        )
        if len(self.updates) < self._depth:
            shares = _contributions(attention, values @ projection, residual, attended)
            shares = shares * self._mask[:, None]
            self._mixture = functional.normalize(shares, p=1, dim=2, eps=1e-30) @ self._mixture


def _contributions(
    attention: Tensor, projected: Tensor, residual: Tensor, output: Tensor
) -> Tensor:
    """Return max(0, ‖y_i‖₁ − ‖y_i − T(i, j)‖₁), with the residual in T(i, i)."""
    sentences, tokens, width = output.shape
    step, columns = max(1, _VALUES_AT_ONCE // (sentences * tokens * width)), []
    for start in range(0, tokens, step):
        own = slice(start, start + step)
        parts = torch.einsum("shij,shjw->sjiw", attention[..., own], projected[:, :, own])
        places = torch.arange(parts.shape[1], device=parts.device)
        parts[:, places, start + places] += residual[:, own]
        # A difference of the two sums would lose a small part in their rounding.
        gains = output.abs()[:, None] - parts.sub_(output[:, None]).abs_()
        columns.append(gains.sum(dim=3))
    return torch.cat(columns, dim=1).mT.clamp(min=0)
