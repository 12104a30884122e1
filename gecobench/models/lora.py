"""Low-rank adapters (Hu et al., arXiv:2106.09685), put into a classifier by peft and merged again.

peft takes seconds to import, so only `add_adapters` imports it.
"""

import re

from torch import nn
from transformers.pytorch_utils import Conv1D

from gecobench.errors import InputError
from gecobench.models.classifier import Classifier
from gecobench.models.regimes import Lora
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.weights import reinitialise

_ATTENTION = re.compile("attn|attention", re.IGNORECASE)
_FUSED = re.compile("c_attn|wqkv|qkv(_proj)?|query_key_value", re.IGNORECASE)
_PROJECTIONS = {
    "query": re.compile("(q|query)(_lin|_proj)?"),
    "key": re.compile("(k|key)(_lin|_proj)?"),
    "value": re.compile("(v|value)(_lin|_proj)?"),
    "attention-output": re.compile("dense|c_proj|Wo|(o|out)(_lin|_proj)?"),
}


def add_adapters(model: TransformerClassifier, regime: Lora, seed: int) -> None:
    """Only the adapters take gradients afterwards. At first they change nothing."""
    import peft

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


def merge_adapters(model: Classifier) -> None:
    """Add any adapters to the weights, so that methods meet the family's ordinary modules."""
    if not (isinstance(model, TransformerClassifier) and "peft_config" in vars(model.network)):
        return
    for name, module in list(model.network.named_modules()):
        if hasattr(module, "base_layer"):
            module.merge()
            model.network.set_submodule(name, module.base_layer)
    del model.network.peft_config
    model.find_shortcut()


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
    """What a linear layer computes, by the names that the families give it."""
    parent, _, own = name.rpartition(".")
    if not _ATTENTION.search(parent):
        return {"feed-forward"}
    if _FUSED.fullmatch(own):
        return {"query", "key", "value"}
    return {role for role, names in _PROJECTIONS.items() if names.fullmatch(own)}
