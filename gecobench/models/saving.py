"""A network in memory, or a PEFT adapter on its base, saved as an ordinary model's folder."""

import copy
import re
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import load_file
from torch import Tensor, nn

from gecobench.errors import InputError
from gecobench.models.checks import (
    SENTENCES,
    UnusableModelError,
    check_classes,
    failing_as,
    is_close,
    refusing,
)
from gecobench.models.classifier import HOOK_TABLES
from gecobench.models.loading import from_folder, new_weights, quiet_transformers
from gecobench.models.pretrained import (
    ADAPTER,
    ADAPTER_WEIGHTS,
    Place,
    Pretrained,
    find_pretrained,
    has_tokenizer,
    locate,
    read_json,
)
from gecobench.models.weights import merge_layers
from gecobench.users_code import patches_by

_CLASS_FOR_TASK = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "FEATURE_EXTRACTION": "AutoModel",
}
_HEADS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_WRAPPERS = re.compile(r"^base_model\.model\.|\.token_adapter|\.base_layer")


def save_objects(network: Any, tokenizer: Any, shelf: Path) -> Pretrained:
    """Keep a copy in a folder of `shelf`, provided that it behaves as the objects do."""
    while hasattr(network, "_orig_mod") or isinstance(network, _PARALLEL):
        network = network.module if isinstance(network, _PARALLEL) else network._orig_mod
    if not (
        isinstance(getattr(network, "config", None), transformers.PreTrainedConfig)
        and isinstance(tokenizer, transformers.PreTrainedTokenizerBase)
    ):
        raise InputError(
            "model: a pair must be a Hugging Face network and then its tokenizer; give any other"
            " torch module to gecobench.TorchModel"
        )
    name = f"{Path(network.name_or_path).name or network.config.model_type}-in-memory"
    with refusing(name), failing_as("it cannot be copied and saved"):
        network = _plain_copy(network)
        _check_code(network, tokenizer)
        return _save(network, copy.deepcopy(tokenizer), name, shelf)


def own_tokenizer(name: str) -> Any:
    """Return the tokenizer of the id or folder from which a network was loaded."""
    try:
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise InputError(f"model {name} has no tokenizer: give (network, tokenizer)") from error


def save_adapted(place: Place, shelf: Path) -> Pretrained:
    """Merge the adapter at `place` into the base that its configuration names."""
    folder, name = place.folder, place.name
    settings = read_json(folder / ADAPTER)
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(
            f"adapter {name} has no {ADAPTER_WEIGHTS} (pickled weights are never loaded)"
        )
    if not (base_name := settings.get("base_model_name_or_path")):
        raise InputError(f"adapter {name}: its {ADAPTER} has no base_model_name_or_path")
    try:
        base = find_pretrained(locate(str(base_name), settings.get("revision")))
        with failing_as("peft cannot load it"), quiet_transformers(), torch.random.fork_rng([]):
            own = folder if has_tokenizer(folder) else base.folder
            tokenizer = transformers.AutoTokenizer.from_pretrained(own, trust_remote_code=False)
            saved = _save(_adapted(folder, settings, base), tokenizer, name, shelf)
    except (UnusableModelError, InputError) as error:
        raise InputError(f"adapter {name} cannot be used: {error}") from error
    return replace(saved, revision=place.revision)


def _adapted(folder: Path, settings: dict[str, Any], base: Pretrained) -> Any:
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
        raise UnusableModelError(base.obstacle or f"it adapts {kind!r}, which transformers lacks")
    network, report = from_folder(
        getattr(transformers, kind), base.folder, config, ignore_mismatched_sizes=True
    )
    if absent := new_weights(report) - weights.keys():
        raise UnusableModelError(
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
        raise UnusableModelError(f"it does not fit its base in weights such as {min(misfits)}")
    return model


def _add_tokens(network: Any, weights: dict[str, Tensor], folder: Path) -> None:
    """Give the base as many embeddings as the adapter has stored."""
    table = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is table)
    rows = len(weights.get(f"{name}.weight", table.weight))
    if rows == len(table.weight):
        return
    if not has_tokenizer(folder):
        raise UnusableModelError("tokens were added to its base; save its tokenizer beside it")
    torch.default_generator.manual_seed(0)
    network.resize_token_embeddings(rows, mean_resizing=False)


def _merged(network: Any) -> Any:
    """Return transformers' own network, with the adapter added to its weights."""
    if any(config.is_prompt_learning for config in network.peft_config.values()):
        raise UnusableModelError(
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
    merge_layers(network)  # transformers can load an adapter itself, but cannot merge it.
    # Or it would be saved as an adapter, and under the names of one.
    network._hf_peft_config_loaded, network._weight_conversions = False, None
    return network


def _plain_copy(network: Any) -> Any:
    """Return a copy on the CPU, without kernels, compilation or mixed precision."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, transformers.PreTrainedModel):
            module.use_kernels = False
            if module.config._attn_implementation not in ("eager", "sdpa"):
                module.set_attn_implementation("eager")
    for module in network.modules():
        if "forward" in vars(module) and _is_wrapped(module.forward, type(module).forward):
            del module.forward
    return network.cpu()


def _is_wrapped(forward: Any, own: Any) -> bool:
    """Tell if `forward` is the function `own`, apart from wrappers of torch and accelerate."""
    function = getattr(forward, "__func__", forward)
    if function is own:
        return True
    is_wrapper = _library_of(function) in ("torch", "accelerate")
    return is_wrapper and _is_wrapped(getattr(function, "__wrapped__", None), own)


def _library_of(code: Any) -> str:
    """Return the package that defines it. A wrapper's `__module__` is that of what it wraps."""
    if isinstance(code, partial):
        return _library_of(code.func)
    kind = code if isinstance(code, type) else type(code)
    return getattr(code, "__globals__", {}).get("__name__", kind.__module__).partition(".")[0]


def _check_code(network: nn.Module, tokenizer: Any) -> None:
    """Refuse code of the user's, which is not saved, and which a few sentences need not show."""
    parts = {"the tokenizer": tokenizer} | {
        name or "the network": module for name, module in network.named_modules()
    }
    for name, part in parts.items():
        hooks = (getattr(part, kind, {}).values() for kind in HOOK_TABLES)
        replaced = (own for key, own in vars(part).items() if callable(getattr(type(part), key, 0)))
        for code in (type(part), *(hook for own in hooks for hook in own), *replaced):
            is_library = _library_of(code) in ("torch", "transformers", "peft")
            if not is_library or code is vars(part).get("forward"):
                raise UnusableModelError(
                    f"{name} has a class, a hook or a method of your own, which its saved form"
                    " would lack; remove that, or use gecobench.TorchModel"
                )
    if patches := patches_by(None):
        raise UnusableModelError(f"{min(patches)} is patched here, but not where models run")


def _save(network: Any, tokenizer: Any, name: str, shelf: Path) -> Pretrained:
    """Save a model under the hash of its files, so that changed weights are another model."""
    shelf.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", shelf) as scratch, quiet_transformers():
        vars(network.config).pop("auto_map", None)  # Its class is known to be transformers' own.
        if getattr(network, "peft_config", None):
            expected = _outputs(network, tokenizer)
            with failing_as("its adapter cannot be merged into the weights"):
                network = _merged(network)
            network.save_pretrained(scratch)
        else:
            network.save_pretrained(scratch)
            expected = _outputs(network, tokenizer)
        tokenizer.save_pretrained(scratch)
        saved = find_pretrained(scratch)
        if saved.obstacle:
            raise UnusableModelError(saved.obstacle)
        _check_saved(network, Path(scratch), expected)
        folder = shelf / (saved.fingerprint + saved.chat_template[:8])
        folder.mkdir(exist_ok=True)
        for file in list(Path(scratch).iterdir()):
            file.chmod(shelf.stat().st_mode & 0o666)  # safetensors' are private.
            file.replace(folder / file.name)
    return replace(saved, name=name, folder=folder.absolute(), source=str(folder.absolute()))


def _check_saved(network: Any, folder: Path, expected: list[Tensor]) -> None:
    with torch.random.fork_rng([]):
        saved, _ = from_folder(type(network), folder)
    own, theirs = ({(n, type(m)) for n, m in each.named_modules()} for each in (network, saved))
    if different := {name for name, _ in own ^ theirs}:
        raise UnusableModelError(f"its configuration does not describe its {min(different)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not all(map(is_close, _outputs(saved, tokenizer), expected)):
        raise UnusableModelError("saved and loaded again, it gives other outputs")


@torch.no_grad()
def _outputs(network: Any, tokenizer: Any) -> list[Tensor]:
    network.float().eval()
    texts = (" ".join(words).capitalize() for words in SENTENCES)
    return [network(input_ids=tokenizer(text, return_tensors="pt").input_ids)[0] for text in texts]
