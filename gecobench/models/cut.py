"""The input of a network's first layer, where embeddings are read and put back in.

A network's own `inputs_embeds` would add the positions and normalise for a second time.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gecobench.models.classifier import PassCounter

_PROBE_TOKENS = 5


class _ReachedLayers(Exception):  # noqa: N818 (a signal, not an error)
    pass


class Cut:
    """What differs between families is measured here, on a few tokens."""

    def __init__(self, network: Any, counter: PassCounter) -> None:
        self._network = network
        stacks = [m for m in network.base_model.modules() if isinstance(m, nn.ModuleList)]
        self.layers = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))
        """The stack of transformer layers: the network's largest list of modules."""
        self._first = self.layers[0]
        config = network.config.get_text_config()
        not_padding = 3 if getattr(config, "pad_token_id", None) == 2 else 2
        ids = torch.full((1, _PROBE_TOKENS), not_padding)
        with _Lookups() as lookups, _tracing(list(network.modules())) as shifts:
            hidden = self._layer_input(input_ids=ids)
        self.first_position = lookups.first_row(getattr(config, "max_position_embeddings", 0))
        """The row at which its table of positions starts. RoBERTa and its kin skip two."""
        self._sentence_axis = int(len(hidden) != 1)  # XLNet puts the tokens first.
        self._embedding_block = list(_gradients(hidden, shifts))
        # ALBERT calls its one layer many times.
        stated = getattr(config, "num_hidden_layers", 0)
        self.depth = max(stated, len(self.layers))
        share = 1 / (self.depth // len(self.layers))
        vars(self._first)["_call_impl"] = _Counted(self._first, counter, self._sentence_axis, share)

    def read(self, input_ids: Tensor, **others: Tensor) -> Tensor:
        """As (sentences, tokens, width), without any padding that the network adds itself."""
        length = input_ids.shape[1]
        if self.first_position:
            positions = torch.arange(length, device=input_ids.device) + self.first_position
            others["position_ids"] = positions.expand_as(input_ids)
        # Given ids, RoBERTa would renumber the positions around a baseline's padding tokens.
        words = self._network.get_input_embeddings()(input_ids)
        return self._turned(self._layer_input(inputs_embeds=words, **others))[:, :length]

    @contextmanager
    def entered_with(self, embeddings: Tensor) -> Iterator[None]:
        """The network's next pass goes on from `embeddings`, whatever ids it is given."""

        def swap(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
            hook.remove()
            padding = self._turned(_hidden_states(args, kwargs))[:, embeddings.shape[1] :]
            padded = torch.cat([embeddings, padding], dim=1) if padding.numel() else embeddings
            if args:
                return (self._turned(padded), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": self._turned(padded)}

        hook = self._first.register_forward_pre_hook(swap, with_kwargs=True, prepend=True)
        # What the embedding block makes of those ids is thrown away, so no hook should see it.
        with hook, _without_hooks(self._embedding_block):
            yield

    def positions_read(self, run: Callable[[], Tensor]) -> list[int]:
        """The positions of the last layer that sway `run()`, the logits of one sentence."""
        with _tracing([self.layers[-1]]) as shifts:
            logit = run()[:, 0]
        gradients = _gradients(logit, shifts).values()
        sizes = sum(self._turned(gradient)[0].abs().sum(dim=1) for gradient in gradients)
        return torch.as_tensor(sizes).nonzero().flatten().tolist()

    def _layer_input(self, **inputs: Tensor) -> Tensor:
        captured = []

        def capture(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            captured.append(_hidden_states(args, kwargs))
            raise _ReachedLayers

        hook = self._first.register_forward_pre_hook(capture, with_kwargs=True, prepend=True)
        with hook, suppress(_ReachedLayers):
            self._network.base_model(**inputs)
        if not captured:
            raise LookupError("it has no single stack of layers that it calls in turn")
        return captured[0]

    def _turned(self, hidden: Tensor) -> Tensor:
        return hidden.transpose(0, 1) if self._sentence_axis else hidden


def _hidden_states(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    return args[0] if args else kwargs["hidden_states"]


@dataclass(frozen=True)
class _Counted:
    """A layer's call, counted. As a hook it would be lost to methods that clear all hooks."""

    layer: nn.Module
    counter: PassCounter
    sentence_axis: int
    share: float

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        output = nn.Module._call_impl(self.layer, *args, **kwargs)
        self.counter.total += self.share * _hidden_states(args, kwargs).shape[self.sentence_axis]
        return output


@contextmanager
def _without_hooks(modules: list[nn.Module]) -> Iterator[None]:
    for module in modules:
        vars(module)["_call_impl"] = module.forward
    try:
        yield
    finally:
        for module in modules:
            del module._call_impl


@contextmanager
def _tracing(modules: list[nn.Module]) -> Iterator[dict[nn.Module, Tensor]]:
    """Add a zero to each module's output. Its gradient tells what depends on that output."""
    shifts: dict[nn.Module, Tensor] = {}

    def shift(module: nn.Module, _: object, output: Any) -> Any:
        first, *rest = output if isinstance(output, tuple | list) else [output]
        if not (isinstance(first, Tensor) and first.is_floating_point()):
            return output
        shifts[module] = torch.zeros_like(first, requires_grad=True)
        shifted = first + shifts[module]
        return shifted if first is output else (shifted, *rest)

    with ExitStack() as hooks, torch.enable_grad():
        for module in modules:
            hooks.enter_context(module.register_forward_hook(shift))
        yield shifts


def _gradients(result: Tensor, shifts: dict[nn.Module, Tensor]) -> dict[nn.Module, Tensor]:
    """Only of the modules on which `result` depends."""
    ones = torch.ones_like(result)
    found = torch.autograd.grad(result, list(shifts.values()), ones, allow_unused=True)
    return {module: own for module, own in zip(shifts, found, strict=True) if own is not None}


class _Lookups(TorchFunctionMode):
    """Records each table's size, with the first few rows that are read from it."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[tuple[int, list[int]]] = []

    def first_row(self, size: int) -> int:
        """Of the table of that size whose rows are read one after the other, if there is one."""
        firsts = (
            rows[0]
            for own, rows in self._found
            if own == size and rows == list(range(rows[0], rows[0] + _PROBE_TOKENS))
        )
        return next(firsts, 0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.embedding:
            self._found.append((len(args[1]), args[0].flatten()[:_PROBE_TOKENS].tolist()))
        return func(*args, **kwargs or {})
