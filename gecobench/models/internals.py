"""What goes on inside one pass: attention weights and hidden states, with their gradients."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from gecobench.errors import UnsupportedError


@dataclass(frozen=True)
class Internals:
    """The logits are computed from these very tensors, so each of them has a gradient."""

    logits: Tensor
    attentions: tuple[Tensor, ...]
    """For each layer, (sentences, heads, tokens that attend, tokens attended to)."""
    hidden_states: tuple[Tensor, ...]
    """The embeddings and then each layer's output, as (sentences, tokens, width)."""

    def checked(self, depth: int) -> "Internals":
        sentences, tokens, _ = self.hidden_states[0].shape
        if not self.attentions:
            raise UnsupportedError("the model does not use torch's scaled dot-product attention")
        if len(self.attentions) != depth:
            raise UnsupportedError(
                f"the model has {len(self.attentions)} attention matrices in {depth} layers"
            )
        if (
            len(self.hidden_states) != depth + 1
            or any(
                (len(own), *own.shape[2:]) != (sentences, tokens, tokens) for own in self.attentions
            )
            or any(own.shape[:2] != (sentences, tokens) for own in self.hidden_states)
        ):
            raise UnsupportedError("the model's layers do not keep one position for each token")
        return self


class AttentionWeights(TorchFunctionMode):
    """Fused attention keeps no weights, but returns them if its values are the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = self._attend if func is scaled_dot_product_attention else func
        return call(*args, **kwargs or {})

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **named: Any
    ) -> Tensor:
        identity = torch.eye(value.shape[-2]).to(value).expand(*value.shape[:-1], -1)
        weights = scaled_dot_product_attention(query, key, identity, *rest, **named)
        self.found.append(weights)
        # Several heads may share their keys and values.
        return weights @ value.repeat_interleave(weights.shape[1] // value.shape[1], dim=1)


@contextmanager
def outputs_of(layers: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """The hidden states that the layers return within the block, in the order of their calls."""
    found: list[Tensor] = []

    def keep(_: nn.Module, __: object, output: Any) -> None:
        found.append(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks:
        for layer in dict.fromkeys(layers):
            hooks.enter_context(layer.register_forward_hook(keep))
        yield found
