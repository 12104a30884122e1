"""A user's PEFT adapter: loaded onto its base, and merged into it. Importing peft takes seconds."""

import re
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from safetensors.torch import load_file
from torch import Tensor, nn

from gecobench.models.agreement import DisagreementError, check_classes
from gecobench.models.loading import from_folder
from gecobench.models.pretrained import ADAPTER_WEIGHTS, Pretrained, has_tokenizer

_CLASS_FOR_TASK = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "FEATURE_EXTRACTION": "AutoModel",
}
_HEADS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
_WRAPPERS = re.compile(r"^base_model\.model\.|\.token_adapter|\.base_layer")


def adapted(folder: Path, settings: dict[str, Any], base: Pretrained) -> Any:
    """Return peft's model for the adapter in `folder`, unless some weight is lost or made up."""
    weights = {
        _WRAPPERS.sub("", name): weight
        for name, weight in load_file(folder / ADAPTER_WEIGHTS).items()
    }
    own = folder if (folder / "config.json").is_file() else base.folder
    if base.labels:
        check_classes(base.folder)
    config = transformers.AutoConfig.from_pretrained(own, trust_remote_code=False)
    head = next((weights[name] for name in _HEADS if name in weights), None)
    if head is not None and len(head) != config.num_labels:
        config.num_labels, config.problem_type = len(head), None
    trained_on = (settings.get("auto_mapping") or {}).get("base_model_class") or base.architecture
    kind = _CLASS_FOR_TASK.get(str(settings.get("task_type")), trained_on)
    if base.obstacle or not hasattr(transformers, kind):
        raise DisagreementError(base.obstacle or f"it adapts {kind!r}, which transformers lacks")
    network, report = from_folder(
        getattr(transformers, kind), base.folder, config, ignore_mismatched_sizes=True
    )
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if absent := new - weights.keys():
        raise DisagreementError(
            f"neither it nor its base has weights such as {min(absent)}, which were drawn at"
            " random for training; give the trained model in memory, or train with them among"
            " modules_to_save"
        )
    _add_tokens(network, weights, folder)

    adapter = peft.PeftConfig.from_pretrained(str(folder))
    if head is None:
        adapter.task_type = None  # Or peft would look for a head among the adapter's weights.
    with warnings.catch_warnings(action="ignore"):
        model = peft.PeftModel.from_pretrained(network, folder, config=adapter)
        # Only this call tells of weights that found no place.
        found = model.load_adapter(str(folder), "default")
    # With trained biases, peft stores a head's bias once more under a name that it cannot read.
    unused = [name for name in found.unexpected_keys if ".modules_to_save." not in name]
    if misfits := [*unused, *found.missing_keys]:
        raise DisagreementError(f"it does not fit its base in weights such as {min(misfits)}")
    return model


def _add_tokens(network: Any, weights: dict[str, Tensor], folder: Path) -> None:
    """Give the base as many embeddings as the adapter has stored."""
    table = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is table)
    rows = len(weights.get(f"{name}.weight", table.weight))
    if rows == len(table.weight):
        return
    if not has_tokenizer(folder):
        raise DisagreementError("tokens were added to its base; save its tokenizer beside it")
    torch.default_generator.manual_seed(0)
    network.resize_token_embeddings(rows, mean_resizing=False)


def merged(network: Any) -> Any:
    """Return transformers' own network, with the adapter added to its weights."""
    if any(config.is_prompt_learning for config in network.peft_config.values()):
        raise DisagreementError(
            "its prompt tuning or prefix tuning adds virtual tokens, which no weights can stand"
            " for; tune the model with an adapter that can be merged, such as LoRA"
        )
    base = network.get_base_model() if isinstance(network, peft.PeftModel) else network
    ends = (base.get_input_embeddings(), base.get_output_embeddings())
    if all(ends) and any(isinstance(end, BaseTunerLayer) for end in ends):
        # Merged into a tied weight, the adapter would change the other end too.
        output = getattr(ends[1], "base_layer", ends[1])
        for name, weight in list(output.named_parameters(recurse=False)):
            setattr(output, name, nn.Parameter(weight.detach().clone()))
        base.config.tie_word_embeddings = False
    if hasattr(network, "merge_and_unload"):
        return network.merge_and_unload()
    _merge_by_layer(network)
    # Or it would be saved as an adapter, and under the names of one.
    network._hf_peft_config_loaded, network._weight_conversions = False, None
    return network


def _merge_by_layer(parent: nn.Module) -> None:
    """transformers can load an adapter itself, but has no way to merge it."""
    for name, module in list(parent.named_children()):
        if isinstance(module, AuxiliaryTrainingWrapper):
            setattr(parent, name, module.unload_and_optionally_merge_module(True, False, None))
        elif isinstance(module, BaseTunerLayer):
            module.merge()
            setattr(parent, name, module.get_base_layer())
        else:
            _merge_by_layer(module)
