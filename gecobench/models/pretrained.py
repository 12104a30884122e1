"""A pretrained model's files, and what they say about it, without loading torch."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gecobench.errors import InputError
from gecobench.hashing import digest, file_sha256
from gecobench.models.regimes import AsIs

_TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spm.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
)
_FILES = (
    "config.json",
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    *_TOKENIZER_FILES,
)


@dataclass(frozen=True)
class Pretrained:
    name: str
    folder: Path
    fingerprint: str
    """A hash of the weights, the configuration and the tokenizer."""
    labels: tuple[str, ...] | None
    """What it predicts, if it is a fine-tuned classifier."""
    family: str
    width: int
    layers: int

    @property
    def is_small(self) -> bool:
        """Like BERT-tiny, which needs other learning rates than BERT-base."""
        return self.width <= 256

    def output_order(self, regime: AsIs, classes: Sequence[str]) -> list[int] | None:
        """The classifier's output for each class, or None if it was trained on another task."""
        if self.labels is None:
            raise InputError(f"{self.name} is not a fine-tuned classifier, so as-is cannot run")
        if regime.task == "other":
            return None
        labels = [label.lower() for label in self.labels]
        if all(name.lower() in labels for name in classes):
            return [labels.index(name.lower()) for name in classes]
        unnamed = all(re.fullmatch(r"label_\d+", label) for label in labels)
        if regime.task == "auto" and not unnamed:
            return None
        if len(labels) != len(classes):
            raise InputError(
                f"{self.name} has {len(labels)} labels for the classes {', '.join(classes)};"
                ' choose other datasets, or set task = "other" under [regime.as-is]'
            )
        return list(range(len(classes)))


def find_pretrained(model: str) -> Pretrained:
    """A local folder, or a Hugging Face model, which is downloaded once."""
    folder = Path(model).expanduser()
    name = folder.resolve().name
    if not folder.is_dir():
        folder, name = _download(model), model
    if lacking := _lacking(folder):
        raise InputError(f"model {model} has no {lacking}")
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"config.json of model {model} is not valid JSON: {error}") from error
    files = {path.name: file_sha256(path) for glob in _FILES for path in folder.glob(glob)}
    return Pretrained(
        name,
        folder.absolute(),
        digest(files),
        _labels(config),
        family=config.get("model_type", ""),
        width=_first(config, "hidden_size", "dim", "n_embd", "d_model") or 768,
        layers=_first(config, "num_hidden_layers", "n_layers", "n_layer") or 12,
    )


def _first(config: dict[str, Any], *names: str) -> int | None:
    return next((config[name] for name in names if isinstance(config.get(name), int)), None)


def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(offline: bool) -> Path:
        return Path(snapshot_download(model, allow_patterns=list(_FILES), local_files_only=offline))

    # A cached copy comes first: it needs no network, and a study's weights stay the same.
    try:
        if not _lacking(cached := fetch(offline=True)):
            return cached
    except (OSError, ValueError):
        pass
    try:
        return fetch(offline=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model {model!r} is not a folder and could not be downloaded: {cause}"
        ) from error


def _lacking(folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        return "config.json"
    if not any(folder.glob("model*.safetensors")):
        return "safetensors weights (pickled weights are never loaded)"
    if not any((folder / name).is_file() for name in _TOKENIZER_FILES):
        return "tokenizer files; save the tokenizer into the same folder"
    return None


def _labels(config: dict[str, Any]) -> tuple[str, ...] | None:
    architectures = config.get("architectures") or []
    if not any(name.endswith("ForSequenceClassification") for name in architectures):
        return None
    # transformers leaves its default, two unnamed labels, out of the file.
    names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    return tuple(str(names[index]) for index in sorted(names, key=int))
