"""Finding a pretrained model's files, here or on the Hub, and describing it without torch."""

import json
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import huggingface_hub as hub
from huggingface_hub import errors
from safetensors import SafetensorError, safe_open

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
    "tekken.json",
)
_MERGES = ("merges.txt", "bpe.codes")
_CHAT = "chat_template.jinja"
_INDEX = "model.safetensors.index.json"
ADAPTER = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_FILES = (
    "config.json",
    "model.safetensors",
    "model-*.safetensors",
    _INDEX,
    *_TOKENIZER_SETTINGS,
    *_MERGES,
    "tokenizer.*.json",
    "config.*.json",
    *_TOKENIZER_FILES,
)
"""With the weight files that the configuration or the index names, all that is read."""

_ADAPTER_WEIGHT = re.compile(r"\.(lora_[AB]|lora_embedding_[AB]|ia3_l|base_layer|adapters)(\.|$)")
_HEAD_WEIGHT = re.compile(r"(classifier|classifier\.out_proj|score|logits_proj)\.weight")
_OTHER_HEADS = re.compile(r"TokenClassification|MultipleChoice|QuestionAnswering|DoubleHeads")
_ENCODERS = re.compile(
    r"bert|electra|layoutlm|^(big_bird|canine|data2vec-text|ernie|esm\w*|fnet|funnel|gte|jina\w*|lilt"
    r"|longformer|luke|markuplm|mpnet|mra|nystromformer|perceiver|roformer|tapas|xlm|xlnet|xmod|yoso)$"
)
"""Families whose tokens see both ways. transformers' own list of them would import torch."""


Head = Literal["softmax", "sigmoid", "multi-label", "regression"]
"""How transformers reads a classifier's outputs. A sigmoid has one, and stands for two labels."""


@dataclass(frozen=True)
class Pretrained:
    """What a model's files say about it."""

    name: str
    folder: Path
    fingerprint: str
    """A hash of the weights, the configuration and the tokenizer."""
    labels: tuple[str, ...] | None
    """What it predicts, if it is a fine-tuned classifier."""
    family: str
    width: int
    layers: int
    architecture: str = ""
    """The class from which it was saved."""
    head: Head | None = None
    obstacle: str | None = None
    """Why its network cannot serve as a classifier, if its files show that."""
    is_decoder: bool = False
    chat_template: str = ""
    """A hash of that file, which is no part of the fingerprint, as few classifiers read it."""
    source: str = ""
    """Its folder, or its id on the Hub."""
    revision: str = ""
    """The commit that a Hub id resolved to. A local folder has none."""
    pickled: bytes = field(default=b"", repr=False, compare=False)
    """A TorchModel has no files. This is its code and weights, on their way to a child process."""

    @property
    def is_small(self) -> bool:
        """Whether it is like BERT-tiny, which needs other learning rates than BERT-base."""
        return self.width <= 256

    @property
    def baseline(self) -> str:
        """What stands for an absent word by default. A decoder's padding would end the text."""
        return "mean" if self.is_decoder else "padding"

    def reordering(self, classes: Sequence[str]) -> list[int]:
        """Return each class's output, if it has these very classes in another order."""
        labels, names = [own.lower() for own in self.labels or ()], [own.lower() for own in classes]
        is_shuffled = self.head == "softmax" and labels != names and sorted(labels) == sorted(names)
        return [labels.index(name) for name in names] if is_shuffled else []

    def output_order(
        self, regime: AsIs, classes: Sequence[str], *, is_pair: bool = False
    ) -> list[int] | None:
        """Return the output for each class, or None if it was trained on another task."""
        if self.obstacle:
            raise InputError(f"model {self.name} is not supported: {self.obstacle}")
        if self.labels is None:
            raise InputError(
                f"{self.name} is not a fine-tuned classifier of sentences, so as-is cannot run:"
                f" the architectures in its config.json are {self.architecture or 'not stated'}"
            )
        if self.head in ("multi-label", "regression"):
            raise InputError(
                f"{self.name} has a {self.head} head, whose outputs are not the probabilities of"
                " rival classes, so as-is cannot run; a regime such as cef trains it anew"
            )
        if regime.task == "other":
            return None
        labels, names = [label.lower() for label in self.labels], [c.lower() for c in classes]
        if self.head == "sigmoid" and len(names) == 2 and labels[1] in names:
            return [int(name == labels[1]) for name in names]
        if all(name in labels for name in names):
            return [labels.index(name) for name in names]
        unnamed = all(re.fullmatch(r"label_\d+", label) for label in labels)
        is_of_pairs = any(label.startswith("entail") for label in labels)
        if regime.task == "auto" and is_of_pairs and not is_pair:
            raise InputError(
                f"{self.name} judges entailment between two sentences, and would be given one at a"
                ' time; give a sentence_pair, choose a regime that trains, or set task = "other"'
                " under [regime.as-is]"
            )
        if regime.task == "auto" and not unnamed:
            return None
        if len(labels) != len(classes):
            raise InputError(
                f"{self.name} has {len(labels)} labels for the classes {', '.join(classes)};"
                ' choose other datasets, or set task = "other" under [regime.as-is]'
            )
        return list(range(len(classes)))


@dataclass(frozen=True)
class Place:
    """Where a model's or an adapter's files are. The fields are those of `Pretrained`."""

    name: str
    folder: Path
    source: str
    revision: str = ""


def locate(model: str, revision: str | None = None, also: Sequence[str] = ()) -> Place:
    """Find a folder, or download `ID` or `ID@REVISION` from the Hub, with the files `also`."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return Place(folder.resolve().name, folder.absolute(), str(folder.absolute()))
    repo, at, typed = model.partition("@")
    if at and not typed:
        raise InputError(f"model {model!r} is not a folder, and has no revision after its @")
    try:
        folder = _download(repo, typed or revision, also)
    except InputError:
        raise
    except errors.RevisionNotFoundError as error:
        raise InputError(f"model {repo} has no revision {typed or revision!r}") from error
    except errors.GatedRepoError as error:
        raise InputError(
            f"model {model!r} is gated: ask for access on its Hugging Face page, and log in with"
            " `hf auth login`"
        ) from error
    except Exception as error:  # The HTTP client's errors share no narrower class with the Hub's.
        raise InputError(
            f"model {model!r} is not a folder and could not be downloaded: {one_line(error)}"
        ) from error
    return Place(model, folder, repo, revision=folder.name)


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _TOKENIZER_FILES)


def find_pretrained(where: str | Place) -> Pretrained:
    """Describe a whole model, in a local folder or on the Hub."""
    place = locate(where) if isinstance(where, str) else where
    model, folder = place.source, place.folder
    if (folder / ADAPTER).is_file():
        raise _adapter(model, ADAPTER)
    if lacking := _lacking(folder):
        raise InputError(f"model {model} has no {lacking}")
    config, weight_files = read_json(folder / "config.json"), _weight_files(folder)
    dtypes = weight_formats(folder)
    if adapted := next(filter(_ADAPTER_WEIGHT.search, dtypes), None):
        raise _adapter(model, adapted)
    names = {path.name for glob in _FILES for path in folder.glob(glob)}.union(weight_files)
    architectures = [str(name) for name in config.get("architectures") or []]
    is_classifier = any(name.endswith("ForSequenceClassification") for name in architectures) or (
        any(map(_HEAD_WEIGHT.fullmatch, dtypes))
        and not any(map(_OTHER_HEADS.search, architectures))
    )
    head, labels = _head(config, model) if is_classifier else (None, None)
    return Pretrained(
        place.name,
        folder,
        digest({name: file_sha256(folder / name) for name in names}),
        labels,
        family=config.get("model_type", ""),
        width=_first(config, "hidden_size", "dim", "n_embd", "d_model") or 768,
        layers=_first(config, "num_hidden_layers", "n_layers", "n_layer") or 12,
        architecture=", ".join(architectures),
        head=head,
        obstacle=_obstacle(config, dtypes),
        is_decoder=is_decoder(config),
        chat_template=file_sha256(folder / _CHAT) if (folder / _CHAT).is_file() else "",
        source=place.source,
        revision=place.revision,
    )


def is_decoder(config: dict[str, Any]) -> bool:
    """Tell from its configuration if a model reads from left to right."""
    if config.get("use_bidirectional_attention") or config.get("is_causal") is False:
        return False
    family = str(config.get("model_type"))
    is_masked = str(config.get("architectures")).endswith("ForMaskedLM']")
    is_encoder = (is_masked or _ENCODERS.search(family)) and "decoder" not in family
    return bool(config.get("is_decoder") or not is_encoder)


def read_json(path: Path) -> dict[str, Any]:
    """Read one of a model's files of settings. A missing one is empty."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a JSON object")
    return content


def one_line(error: BaseException) -> str:
    """Return a library's message on one line, since its remedy often comes after the first."""
    return textwrap.shorten(str(error), 600, placeholder=" …")


def _first(config: dict[str, Any], *names: str) -> int | None:
    return next((config[name] for name in names if isinstance(config.get(name), int)), None)


def _adapter(model: str, evidence: str) -> InputError:
    return InputError(
        f"model {model} holds an adapter ({evidence}), which would be ignored; merge it with"
        " peft's merge_and_unload(), and save the result and the tokenizer in a new folder"
    )


def _download(repo: str, revision: str | None, also: Sequence[str]) -> Path:
    """Return a revision's folder in the Hub's cache, as it is there if the Hub fails."""
    wanted, failure = {*_FILES, _CHAT, ADAPTER, ADAPTER_WEIGHTS, *also}, None
    try:
        revision = hub.resolve_revision(repo, revision=revision).resolved
        folder = _fetch(repo, revision, wanted)
        # The configuration may name an index, and that the files of weights.
        while not wanted.issuperset(weights := _weight_files(folder)):
            wanted.update(weights)
            folder = _fetch(repo, revision, wanted)
    except (InputError, errors.RevisionNotFoundError):
        raise
    except Exception as error:  # Such as a rate limit, or a proxy that is down.
        failure, cached = error, partial(hub.snapshot_download, local_files_only=True)
        try:
            folder = Path(cached(repo, revision=revision, allow_patterns=[]))
        except errors.LocalEntryNotFoundError:
            raise error from None
    for name in sorted(_required(repo, folder, also)):
        if hub.try_to_load_from_cache(repo, name, revision=folder.name) is None:
            raise FileNotFoundError(f"the cache lacks {name}. {failure}")
    return folder


def _fetch(repo: str, commit: str, patterns: set[str]) -> Path:
    download = partial(hub.snapshot_download, repo, revision=commit, allow_patterns=[*patterns])
    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        # Only with the list of a commit's files can the cache tell that it has them all.
        hub.get_cached_repo_tree(repo, revision=commit)
        return Path(download(local_files_only=True))
    # Without the Hub this fails at once, where a download would keep trying.
    hub.repo_info(repo, revision=commit, timeout=10)
    return Path(download())


def _required(repo: str, folder: Path, also: Sequence[str]) -> set[str]:
    """Return the commit's files that transformers reads, since `from_pretrained` caches no more."""
    usual = {"config.json", "tokenizer_config.json", *_weight_files(folder)}
    try:
        listed = {file.path for file in hub.get_cached_repo_tree(repo, revision=folder.name)}
    except errors.CachedRepoTreeNotFoundError:
        return {ADAPTER_WEIGHTS} if (folder / ADAPTER).is_file() else usual
    read = {*usual, *_TOKENIZER_SETTINGS, "tokenizer.json", _INDEX, ADAPTER, ADAPTER_WEIGHTS, *also}
    if not (folder / "tokenizer.json").is_file():
        read.update(_TOKENIZER_FILES, _MERGES)
    return read & listed


def _weight_files(folder: Path) -> list[str]:
    """Return the files of weights that transformers reads, their index included."""
    is_sharded = (folder / _INDEX).is_file() and not (folder / "model.safetensors").is_file()
    usual = _INDEX if is_sharded else "model.safetensors"
    first = str(read_json(folder / "config.json").get("transformers_weights") or usual)
    index = read_json(folder / first).get("weight_map") if first.endswith(".json") else None
    return [first, *sorted(set(map(str, index.values())) if isinstance(index, dict) else ())]


def _lacking(folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        # peft saves a named adapter one level down, and Trainer its checkpoints.
        inside = [*folder.glob("*/config.json"), *folder.glob(f"*/{ADAPTER}")]
        if not inside:
            return "config.json"
        return (
            f"config.json; give the model or adapter in a subfolder, such as {min(inside).parent}"
        )
    weights = [name for name in _weight_files(folder) if not name.endswith(".json")]
    if not weights or not all(name.endswith(".safetensors") for name in weights):
        return "safetensors weights under a standard name (pickled weights are never loaded)"
    if absent := next((name for name in weights if not (folder / name).is_file()), None):
        return f"{absent}, for its safetensors weights (pickled weights are never loaded)"
    if not has_tokenizer(folder):
        return "tokenizer files; save the tokenizer into the same folder"
    return None


def weight_formats(folder: Path) -> dict[str, str]:
    """Return each weight's number format, from the files' headers."""
    dtypes: dict[str, str] = {}
    for path in (folder / name for name in _weight_files(folder) if name.endswith(".safetensors")):
        try:
            with safe_open(path, "numpy") as file:
                dtypes |= {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
        except (SafetensorError, OSError) as error:
            raise InputError(f"{path} could not be loaded: {one_line(error)}") from error
    return dtypes


def _obstacle(config: dict[str, Any], dtypes: dict[str, str]) -> str | None:
    formats = {dtype for name, dtype in dtypes.items() if name.endswith("weight")}
    if config.get("quantization_config") or formats - {"F64", "F32", "F16", "BF16"}:
        return "its weights are quantised; give the model that they came from"
    return "it is an encoder-decoder" if config.get("is_encoder_decoder") else None


def _head(config: dict[str, Any], model: str) -> tuple[Head, tuple[str, ...]]:
    # transformers leaves its default, two unnamed labels, out of the file.
    unnamed = {str(index): f"LABEL_{index}" for index in range(_first(config, "num_labels") or 2)}
    names = config.get("id2label") or unnamed
    if not isinstance(names, dict) or not all(map(str.isdecimal, names)):
        raise InputError(f"id2label in config.json of model {model} must map numbers to names")
    labels = tuple(str(names[index]) for index in sorted(names, key=int))
    problem = config.get("problem_type")
    if problem == "regression":
        return "regression", labels
    if len(labels) == 1:
        is_unnamed = labels[0].upper() == "LABEL_0"
        return "sigmoid", ("LABEL_0", "LABEL_1") if is_unnamed else (f"not {labels[0]}", labels[0])
    return "multi-label" if problem == "multi_label_classification" else "softmax", labels
