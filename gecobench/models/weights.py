"""A classifier's weights: their roles in any family, LoRA's adapters, and what fitting changes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.models.classifier import Classifier, hooked
from gecobench.models.regimes import LAYER_RANGE, Lora
from gecobench.models.shortcuts import fuse_activations
from gecobench.models.transformer import TransformerClassifier

Weights = dict[str, nn.Parameter]

ROWS = ":rows"
"""Marks the row numbers that go with a table of which only some rows are held."""

_ATTENTION = re.compile("attn|attention", re.IGNORECASE)
_FUSED = re.compile("c_attn|wqkv|qkv(_proj)?|query_key_value", re.IGNORECASE)
_PROJECTIONS = {
    "query": re.compile("(q|query)(_lin|_proj)?"),
    "key": re.compile("(k|key)(_lin|_proj)?"),
    "value": re.compile("(v|value)(_lin|_proj)?"),
    "attention-output": re.compile("dense|c_proj|Wo|(o|out)(_lin|_proj)?"),
}


def weights_in(model: TransformerClassifier, roles: Iterable[str]) -> Weights:
    chosen = {weight for role in roles for weight in _role(model, role)}
    return {name: weight for name, weight in model.named_parameters() if weight in chosen}


def reinitialise(weights: Weights, seed: int, std: float | None = None) -> None:
    """Draw matrices from Xavier-uniform, or from a normal with `std`; reset biases and norms.

    NumPy's RandomState gives the same numbers in every version, so that weights which
    training leaves alone can be drawn again instead of stored.
    """

    def draw(name: str, weight: Tensor) -> None:
        if weight.ndim < 2:
            _reset(name, weight)
            return
        random = np.random.RandomState(seed_from(seed, name))
        bound = (6 / sum(weight.shape[:2])) ** 0.5
        shape = tuple(weight.shape)
        values = random.normal(0, std, shape) if std else random.uniform(-bound, bound, shape)
        weight.copy_(torch.from_numpy(values))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(draw, weights, (weight.detach() for weight in weights.values())))


def randomise(name: str, weight: Tensor, seed: int) -> None:
    """Draw a control's weight. No stored fit rests on it, so torch's faster generator will do."""
    if weight.ndim < 2:
        _reset(name, weight)
        return
    generator = torch.Generator().manual_seed(seed_from(seed, name))
    values = torch.empty(weight.shape, dtype=torch.float32, device="cpu")
    weight.copy_(values.normal_(0, 0.02, generator=generator))


def _reset(name: str, bias_or_norm: Tensor) -> None:
    bias_or_norm.fill_(0 if name.endswith("bias") or ".bias_" in name else 1)


def _role(model: TransformerClassifier, role: str) -> set[nn.Parameter]:
    everything, base = set(model.parameters()), set(model.network.base_model.parameters())
    match role:
        case "all":
            return everything
        case "head":
            return everything - base
        case "pooler":
            return base - _role(model, "layers") - _role(model, "embeddings")
        case "layers":
            return set(model.layers.parameters())
        case "embeddings":
            return {p for module in _embedding_block(model) for p in module.parameters()}
        case "embedding-tables":
            tables = [m for m in _embedding_block(model) if isinstance(m, nn.Embedding)]
            return {p for table in tables for p in table.parameters()}
    return {p for layer in _layer_range(model.layers, role) for p in layer.parameters()}


def _embedding_block(model: TransformerClassifier) -> list[nn.Module]:
    """Return the modules that finish their work before the first layer starts."""
    finished: list[nn.Module] = []
    with hooked(model.network.modules(), lambda m, *_: finished.append(m)), torch.no_grad():
        model.embed(model.encode([["a"]]).input_ids)
    return finished


def _layer_range(layers: nn.ModuleList, role: str) -> list[nn.Module]:
    found = LAYER_RANGE.fullmatch(role)
    assert found, "roles are validated with the regime"
    index, start, stop = (None if text is None else int(text) for text in found.groups())
    chosen = list(layers)[slice(start, stop) if index is None else slice(index, index + 1 or None)]
    if not chosen or any(abs(end or 0) > len(layers) for end in (index, start, stop)):
        raise InputError(f"the role {role} does not fit a model with {len(layers)} layers")
    return chosen


def trainable(model: Classifier) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def copy_of(model: Classifier) -> dict[str, Tensor]:
    return {name: weight.detach().cpu().clone() for name, weight in trainable(model).items()}


@torch.no_grad()
def restore(model: Classifier, weights: Mapping[str, Tensor]) -> None:
    for name, weight in trainable(model).items():
        values = weights[name].to(weight.device)
        if name + ROWS in weights:
            weight[weights[name + ROWS].to(weight.device)] = values
        else:
            weight.copy_(values)


@contextmanager
def only_rows(table: nn.Embedding, rows: Tensor) -> Iterator[None]:
    """Shrink an embedding table to `rows` inside the block. Other ids then read row 0.

    Without weight decay, Adam never moves a row that gets no gradient, so training the
    small table gives the same result as training the whole one.
    """
    whole, padding_idx = table.weight, table.padding_idx
    rows = rows.to(whole.device)
    position = rows.new_zeros(len(whole)).index_copy(0, rows, torch.arange(len(rows)).to(rows))
    table.weight = nn.Parameter(whole.detach()[rows])
    table.padding_idx = None if padding_idx is None else int(position[padding_idx])
    look_up = table.forward
    vars(table)["forward"] = lambda ids: look_up(position[ids])
    try:
        yield
    finally:
        vars(table)["forward"] = look_up
        table.weight, table.padding_idx = whole, padding_idx


def add_adapters(model: TransformerClassifier, regime: Lora, seed: int) -> None:
    """Add LoRA's adapters (Hu et al., arXiv:2106.09685), which alone take gradients afterwards."""
    import peft  # It takes seconds to import.

    targets = _targets(model, regime)
    config = peft.LoraConfig(
        r=regime.rank,
        lora_alpha=regime.alpha,
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
    )
    peft.inject_adapter_in_model(config, model.network).eval()
    for name, weight in model.named_parameters():
        if ".lora_A." in name:  # With the variance of peft's own draw.
            reinitialise({name: weight}, seed, std=(3 * weight.shape[1]) ** -0.5)
    model.find_shortcut()


class Adaptable:
    """Gives a model the weights of one LoRA fit after another, so that it is loaded only once."""

    def __init__(self, model: Classifier, regime: Lora) -> None:
        """Remember the pretrained matrices. The model's adapters must not be merged yet."""
        self.model, self._scale = model, regime.alpha / regime.rank
        self._pretrained = {
            name: (layer.base_layer, layer.base_layer.weight.detach().clone())
            for name, layer in dict[str, Any](model.named_modules()).items()
            if hasattr(layer, "base_layer")
        }

    @torch.no_grad()
    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Put a fit's head and merged adapters into the finished model."""
        for name, (layer, matrix) in self._pretrained.items():
            a, b = (weights[f"{name}.lora_{own}.default.weight"].to(matrix) for own in "AB")
            change = b @ a * self._scale
            layer.weight.copy_(matrix + (change.T if isinstance(layer, Conv1D) else change))
        for name, weight in self.model.named_parameters():
            if name in weights:
                weight.copy_(weights[name])


def finish(model: Classifier) -> Classifier:
    """Return the model ready to be explained: frozen, with no adapter and fused activations."""
    merge_adapters(model)
    if isinstance(model, TransformerClassifier):
        fuse_activations(model.network)  # Before fitting, it would round the weights otherwise.
    return model.requires_grad_(False)


def merge_adapters(model: Classifier) -> None:
    """Add any adapters to the weights, so that methods meet the family's ordinary modules."""
    if not (isinstance(model, TransformerClassifier) and "peft_config" in vars(model.network)):
        return
    merge_layers(model.network)
    del model.network.peft_config
    model.find_shortcut()


def merge_layers(parent: Any) -> None:
    """Replace each of peft's layers with a plain one that computes the same."""
    for name, module in list(parent.named_children()):
        if hasattr(module, "unload_and_optionally_merge_module"):
            setattr(parent, name, module.unload_and_optionally_merge_module(True, False, None))
        elif hasattr(module, "base_layer"):
            module.merge()
            setattr(parent, name, module.get_base_layer())
        else:
            merge_layers(module)


def _targets(model: TransformerClassifier, regime: Lora) -> dict[str, nn.Module]:
    linear = {m for m in model.layers.modules() if isinstance(m, nn.Linear | Conv1D)}
    found = {name: module for name, module in model.network.named_modules() if module in linear}
    for role in regime.targets:
        if not any(role in _roles(name) for name in found):
            raise InputError(
                f"LoRA finds no linear layer for the target {role} in a model of the family"
                f" {model.network.config.model_type}"
            )
    return {name: module for name, module in found.items() if _roles(name) & set(regime.targets)}


def _roles(name: str) -> set[str]:
    """Return what a linear layer computes, by the names that the families give it."""
    parent, _, own = name.rpartition(".")
    if not _ATTENTION.search(parent):
        return {"feed-forward"}
    if _FUSED.fullmatch(own):
        return {"query", "key", "value"}
    return {role for role, names in _PROJECTIONS.items() if names.fullmatch(own)}
