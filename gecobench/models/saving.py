"""A network in memory, or a PEFT adapter on its base, saved as an ordinary model's folder."""

import copy
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from gecobench.errors import InputError
from gecobench.models.agreement import SENTENCES, DisagreementError, failing_as, refusing
from gecobench.models.loading import quiet_transformers
from gecobench.models.pretrained import (
    ADAPTER,
    ADAPTER_WEIGHTS,
    Pretrained,
    find_pretrained,
    has_tokenizer,
    read_json,
)
from gecobench.users_code import patches_by

_CLASS_FOR_TASK = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "FEATURE_EXTRACTION": "AutoModel",
}
_HEADS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_PEFT_PREFIX = "base_model.model."
_SAFELY = {"use_safetensors": True, "trust_remote_code": False, "dtype": torch.float32}


def save_objects(network: Any, tokenizer: Any, shelf: Path) -> Pretrained:
    """Keep a copy in a folder of `shelf`, provided that it behaves as the objects do."""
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
        _check_code(network, tokenizer)
        return _save(copy.deepcopy(network).cpu(), copy.deepcopy(tokenizer), name, shelf)


def save_adapted(folder: Path, name: str, shelf: Path) -> Pretrained:
    """Merge the adapter in `folder` into the base that its configuration names."""
    settings = read_json(folder / ADAPTER)
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(
            f"adapter {name} has no {ADAPTER_WEIGHTS} (pickled weights are never loaded)"
        )
    if not (base_name := settings.get("base_model_name_or_path")):
        raise InputError(f"adapter {name}: its {ADAPTER} has no base_model_name_or_path")
    try:
        base = find_pretrained(str(base_name), settings.get("revision"))
        with failing_as("peft cannot load it"), quiet_transformers(), torch.random.fork_rng([]):
            own = folder if has_tokenizer(folder) else base.folder
            tokenizer = transformers.AutoTokenizer.from_pretrained(own, trust_remote_code=False)
            return _save(_adapted(folder, settings, base), tokenizer, name, shelf)
    except (DisagreementError, InputError) as error:
        raise InputError(f"adapter {name} cannot be used: {error}") from error


def _adapted(folder: Path, settings: dict[str, Any], base: Pretrained) -> Any:
    import peft

    stored = load_file(folder / ADAPTER_WEIGHTS)
    weights = {name.removeprefix(_PEFT_PREFIX): weight for name, weight in stored.items()}
    own = folder if (folder / "config.json").is_file() else base.folder
    config = transformers.AutoConfig.from_pretrained(own, trust_remote_code=False)
    head = next((weights[name] for name in _HEADS if name in weights), None)
    if head is not None and len(head) != config.num_labels:
        config.num_labels, config.problem_type = len(head), None
    trained_on = (settings.get("auto_mapping") or {}).get("base_model_class") or base.architecture
    kind = _CLASS_FOR_TASK.get(str(settings.get("task_type")), trained_on)
    if base.obstacle or not hasattr(transformers, kind):
        raise DisagreementError(base.obstacle or f"it adapts {kind!r}, which transformers lacks")
    network, report = getattr(transformers, kind).from_pretrained(
        base.folder,
        config=config,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        **_SAFELY,
    )
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if absent := new - weights.keys():
        raise DisagreementError(f"neither it nor its base has weights such as {min(absent)}")

    adapter = peft.PeftConfig.from_pretrained(str(folder))
    if head is None:
        adapter.task_type = None  # Or peft would look for a head among the adapter's weights.
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.PeftModel.from_pretrained(network, folder, config=adapter)
        # Only this call tells of weights that found no place.
        found = adapted.load_adapter(str(folder), "default")
    if misfits := [*found.unexpected_keys, *found.missing_keys]:
        raise DisagreementError(f"it does not fit its base in weights such as {min(misfits)}")
    return adapted


def _check_code(network: nn.Module, tokenizer: Any) -> None:
    """Only weights and settings are saved, and a few sentences need not show what code does."""
    parts = {"the tokenizer": tokenizer} | {
        name or "the network": module for name, module in network.named_modules()
    }
    for name, part in parts.items():
        hooks = (getattr(part, kind, {}).values() for kind in _HOOKS)
        replaced = (own for key, own in vars(part).items() if callable(getattr(type(part), key, 0)))
        for code in (type(part), *(hook for own in hooks for hook in own), *replaced):
            home = getattr(code, "__module__", None) or ""
            is_library = home.partition(".")[0] in ("torch", "transformers", "peft")
            if not is_library or code is vars(part).get("forward"):
                raise DisagreementError(
                    f"{name} has a class, a hook or a method of your own, which its saved form"
                    " would lack; remove that, or use gecobench.TorchModel"
                )
    if patches := patches_by(None):
        raise DisagreementError(f"{min(patches)} is patched here, but not where models run")


def _save(network: Any, tokenizer: Any, name: str, shelf: Path) -> Pretrained:
    """Under the hash of its files, so that changed weights are another model."""
    shelf.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", shelf) as scratch, quiet_transformers():
        if hasattr(network, "peft_type"):
            expected = _outputs(network, tokenizer)
            with failing_as("its adapter cannot be merged into the weights"):
                network = network.merge_and_unload()
            network.save_pretrained(scratch)
        else:
            network.save_pretrained(scratch)
            expected = _outputs(network, tokenizer)
        tokenizer.save_pretrained(scratch)
        saved = find_pretrained(scratch)
        if saved.obstacle:
            raise DisagreementError(saved.obstacle)
        _check_saved(network, scratch, expected)
        folder = shelf / saved.fingerprint
        folder.mkdir(exist_ok=True)
        for file in list(Path(scratch).iterdir()):
            file.chmod(shelf.stat().st_mode & 0o666)  # safetensors' are private.
            file.replace(folder / file.name)
    return replace(saved, name=name, folder=folder.absolute(), source=str(folder.absolute()))


def _check_saved(network: Any, folder: str, expected: list[Tensor]) -> None:
    with torch.random.fork_rng([]):
        saved = type(network).from_pretrained(folder, **_SAFELY)
    own, theirs = ({(n, type(m)) for n, m in each.named_modules()} for each in (network, saved))
    if different := {name for name, _ in own ^ theirs}:
        raise DisagreementError(f"its configuration does not describe its {min(different)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    for found, wanted in zip(_outputs(saved, tokenizer), expected, strict=True):
        allowed = 1e-3 * (wanted.abs().max() + 0.01)
        if found.shape != wanted.shape or not (found - wanted).abs().max() <= allowed:
            raise DisagreementError("saved and loaded again, it gives other outputs")


@torch.no_grad()
def _outputs(network: Any, tokenizer: Any) -> list[Tensor]:
    network.float().eval()
    texts = (" ".join(words).capitalize() for words in SENTENCES)
    return [network(input_ids=tokenizer(text, return_tensors="pt").input_ids)[0] for text in texts]
