"""Shortcuts to the same logits.

`PackedEncoder` leaves out needless work in BERT-like encoders, and `fast_linear_layers` picks the
faster of torch's two libraries for matrix products. `Classifier.fast_forward` takes both.
"""

import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from transformers.activations import ACT2FN, NewGELUActivation

Step = Callable[[Tensor], Tensor]

# oneDNN compiles a kernel for each new shape, which a smaller product would not repay.
_LEAST_MULTIPLICATIONS = 10_000_000
# It would also keep the last 1,024 of them, in up to 1 GB, though few shapes ever come back.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")


@dataclass(frozen=True)
class _Layer:
    query: Step
    key: nn.Linear
    value: nn.Linear
    attention_dropout: nn.Dropout
    mix: Step
    mix_dropout: Step
    mix_norm: Step
    widen: Step
    activation: Step
    narrow: Step
    narrow_dropout: Step
    narrow_norm: Step


def _bert_layer(layer: nn.Module) -> _Layer:
    attention = attrgetter("self.query", "self.key", "self.value", "self.dropout")
    output = attrgetter("output.dense", "output.dropout", "output.LayerNorm")
    intermediate = attrgetter("intermediate.dense", "intermediate.intermediate_act_fn")
    return _Layer(
        *attention(layer.attention), *output(layer.attention), *intermediate(layer), *output(layer)
    )


def _distilbert_layer(layer: Any) -> _Layer:
    attention = attrgetter("q_lin", "k_lin", "v_lin", "dropout", "out_lin")(layer.attention)
    feed_forward = attrgetter("lin1", "activation", "lin2", "dropout")(layer.ffn)
    mixing: list[Any] = [*attention, nn.Identity(), layer.sa_layer_norm]
    return _Layer(*mixing, *[*feed_forward, layer.output_layer_norm])


_FAMILIES = {
    "bert": _bert_layer,
    "roberta": _bert_layer,
    "xlm-roberta": _bert_layer,
    "distilbert": _distilbert_layer,
}


@dataclass(frozen=True)
class PackedEncoder:
    """Runs a BERT-like encoder's own weights when only one position's output is read.

    Linear layers see the real tokens alone, and the last layer computes only that position.
    """

    layers: tuple[_Layer, ...]
    heads: int

    @classmethod
    def of(cls, config: Any, layers: nn.ModuleList) -> "PackedEncoder | None":
        """Return the shortcut, or None for a family whose layers work in another way."""
        describe = _FAMILIES.get(config.model_type)
        if describe is None or getattr(config, "is_decoder", False):
            return None
        return cls(tuple(map(describe, layers)), config.num_attention_heads)

    def __call__(self, embeddings: Tensor, attention_mask: Tensor, positions: Tensor) -> Tensor:
        """Return the last layer's output at one position a sentence, as (sentences, 1, width)."""
        sentences, length, width = embeddings.shape
        real = attention_mask.flatten().nonzero()[:, 0]
        padded = len(real) < sentences * length
        visible = attention_mask.bool()[:, None, None] if padded else None

        def pack(grid: Tensor) -> Tensor:
            flat = grid.reshape(-1, width)
            return flat.index_select(0, real) if padded else flat

        def unpack(tokens: Tensor) -> Tensor:
            if padded:
                tokens = tokens.new_zeros(sentences * length, width).index_copy_(0, real, tokens)
            return tokens.view(sentences, length, width)

        def attend(layer: _Layer, hidden: Tensor) -> Tensor:
            inputs = (unpack(step(hidden)) for step in (layer.query, layer.key, layer.value))
            query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in inputs)
            dropout = layer.attention_dropout.p if layer.attention_dropout.training else 0.0
            attended = functional.scaled_dot_product_attention(query, key, value, visible, dropout)
            return attended.transpose(1, 2).flatten(2)

        *lower, top = self.layers
        hidden = pack(embeddings)
        for layer in lower:
            hidden = _finish(layer, hidden, pack(attend(layer, hidden)))
        grid = unpack(hidden)
        read = grid[torch.arange(sentences, device=grid.device), positions]
        return _finish(top, read, self._attend_from(top, read, grid, attention_mask))[:, None]

    def _attend_from(self, layer: _Layer, read: Tensor, grid: Tensor, mask: Tensor) -> Tensor:
        """Attend from one position, without any token's key or value.

        q · (K h) = (Kᵀ q) · h and Σ a (V h) = V (Σ a h), so K and V apply once a sentence.
        """
        query = layer.query(read).unflatten(1, (self.heads, -1))
        key, key_bias, value, value_bias = (
            weights.unflatten(0, (self.heads, -1))
            for linear in (layer.key, layer.value)
            for weights in (_matrix(linear), linear.bias)
        )
        scores = torch.einsum("shd,hdw->shw", query, key) @ grid.mT
        scores = (scores + (query * key_bias).sum(dim=2, keepdim=True)) / query.shape[2] ** 0.5
        shares = layer.attention_dropout(
            scores.masked_fill(mask[:, None] == 0, -torch.inf).softmax(2)
        )
        attended = torch.einsum("shw,hdw->shd", shares @ grid, value)
        return (attended + shares.sum(dim=2, keepdim=True) * value_bias).flatten(1)


def _matrix(linear: Any) -> Tensor:
    """Return a layer's weight together with its adapter, which lies apart while LoRA trains."""
    adapters = getattr(linear, "active_adapters", ())
    return sum((linear.get_delta_weight(name) for name in adapters), linear.weight)


def _finish(layer: _Layer, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = layer.mix_norm(hidden + layer.mix_dropout(layer.mix(attended)))
    update = layer.narrow(layer.activation(layer.widen(hidden)))
    return layer.narrow_norm(hidden + layer.narrow_dropout(update))


def fuse_activations(network: nn.Module) -> None:
    """Compute GPT-2's GELU in one step. Spelt out, it takes half of a backward pass's memory."""
    for module in network.modules():
        for name, child in module.named_children():
            if type(child) is NewGELUActivation:
                setattr(module, name, ACT2FN["gelu_pytorch_tanh"].eval())


@cache
def onednn_is_faster() -> bool:
    """Tell if this is an AMD processor with AVX-512, half of which Intel's MKL leaves idle."""
    # The hardware decides and not a timing, so that every run rounds in the same way.
    info = Path("/proc/cpuinfo")
    processor = info.read_text() if info.exists() else platform.processor()
    return (
        "AuthenticAMD" in processor
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkl.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def fast_linear_layers(device: torch.device) -> AbstractContextManager[object]:
    return _ThroughOneDnn() if device.type == "cpu" and onednn_is_faster() else nullcontext()


class _ThroughOneDnn(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and len(args) == 3 and func in (functional.linear, torch.addmm):
            # GPT-2 spells its linear layers as addmm(bias, x, weight).
            x, weight, bias = args if func is functional.linear else (args[1], args[2].T, args[0])
            is_large = x.numel() * len(weight) >= _LEAST_MULTIPLICATIONS
            if is_large and x.dtype == torch.float32 and (bias is None or bias.ndim == 1):
                return _Linear.apply(x, weight, bias)
        return func(*args, **kwargs or {})


class _Linear(torch.autograd.Function):
    """x Wᵀ + b."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x if weight.requires_grad else None, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (gradient,) = context.saved_tensors, gradients
        of_x, of_weight, of_bias = context.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _Linear.apply(gradient, weight.T, None) if of_x else None,
            _Linear.apply(rows.T, x.flatten(0, -2).T, None) if of_weight else None,
            rows.sum(dim=0) if of_bias else None,
        )
