"""A shortcut through BERT-like encoders, when only one position's output is read.

It uses the network's own weights and skips two kinds of work: padding, by running every
linear layer on the real tokens alone, and the last layer's other positions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[Tensor], Tensor]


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
    layers: tuple[_Layer, ...]
    heads: int

    @classmethod
    def of(cls, config: Any, layers: nn.ModuleList) -> "PackedEncoder | None":
        """None for a family whose layers work in another way."""
        describe = _FAMILIES.get(config.model_type)
        if describe is None or getattr(config, "is_decoder", False):
            return None
        return cls(tuple(map(describe, layers)), config.num_attention_heads)

    def __call__(self, embeddings: Tensor, attention_mask: Tensor, positions: Tensor) -> Tensor:
        """The last layer's output at one position a sentence, as (sentences, 1, width)."""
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
        """Attention from one position, without any token's key or value.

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
    """While LoRA trains, a layer's `weight` leaves its adapter out."""
    adapters = getattr(linear, "active_adapters", ())
    return sum((linear.get_delta_weight(name) for name in adapters), linear.weight)


def _finish(layer: _Layer, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = layer.mix_norm(hidden + layer.mix_dropout(layer.mix(attended)))
    update = layer.narrow(layer.activation(layer.widen(hidden)))
    return layer.narrow_norm(hidden + layer.narrow_dropout(update))
