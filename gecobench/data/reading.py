"""Reading one dataset from a file, a folder, or an object of the `datasets` library."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gecobench.data import blimp
from gecobench.data.assembling import COLUMNS, SPLIT_NAMES, UNSPLIT, assemble
from gecobench.data.dataset import Dataset
from gecobench.data.labels import LABEL_COLUMNS
from gecobench.data.records import (
    SUFFIXES,
    Record,
    as_records,
    check_rows,
    find_columns,
    is_table,
    read_records,
)
from gecobench.data.task import TASKS
from gecobench.data.writing import DESCRIPTION, FORMAT_VERSION
from gecobench.errors import InputError
from gecobench.files import read_unicode, unpacked_name
from gecobench.validation import match_name

_TASK_NAMES = [task.name for task in TASKS]
_SPLIT_FILE = re.compile(rf"({'|'.join(SPLIT_NAMES)})(?:-\d+-of-(\d+)(?:-\w+)?)?")
_MAX_DESCRIPTION_BYTES = 10_000_000


def read_dataset(path: str | Path, encoding: str | None = None) -> Dataset:
    """The dataset in a folder with a train and a test file, a `save_to_disk` folder, or a file."""
    path = Path(path).expanduser()
    name = dataset_name(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        records = read_records(path, (*COLUMNS, *blimp.COLUMNS), encoding)
        if blimp.has_columns(records):
            return blimp.from_records(records)
        return assemble({UNSPLIT: records}, name=name, source=str(path))
    if _is_saved(path):
        return _read_saved(path, name)
    classes, provenance, task = read_description(path / DESCRIPTION)
    parts = read_splits(path, COLUMNS, encoding)
    return assemble(
        parts, name=name, source=str(path), classes=classes, provenance=provenance, task=task
    )


def dataset_name(path: Path) -> str:
    # Not `resolve`: a link goes by its own name.
    path = Path(os.path.normpath(path.absolute()))
    return path.name if path.is_dir() else unpacked_name(path).stem


def is_dataset(folder: Path) -> bool:
    """Whether the folder is meant as one dataset, be it complete or not."""
    return bool(_split_files(folder)) or _is_saved(folder)


def list_folder(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def blimp_files(folder: Path, encoding: str | None) -> list[Path]:
    """Those of the folder's tables that hold the rows of `--data blimp`, whatever their names."""
    found = []
    for path in filter(is_table, list_folder(folder)):
        with suppress(InputError):
            if blimp.in_paradigm(read_records(path, blimp.COLUMNS, encoding)):
                found.append(path)
    return found


def _split_files(folder: Path) -> dict[str, list[Path]]:
    tables = [path for path in list_folder(folder) if is_table(path)]
    # Whole plain files come first: they often lie beside the workbook or archive they came from.
    plain = _by_split(path for path in tables if path.suffix.lower() in SUFFIXES)
    return next(filter(_is_whole, (plain, _by_split(tables))), plain)


def _is_whole(files: Mapping[str, list[Path]]) -> bool:
    return "train" in files and len(files) > 1


def _by_split(paths: Iterable[Path]) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in paths:
        if match := _match_split(path):
            files.setdefault(SPLIT_NAMES[match[1]], []).append(path)
    return files


def _match_split(path: Path) -> re.Match[str] | None:
    return _SPLIT_FILE.fullmatch(unpacked_name(path).stem.lower())


def read_splits(
    folder: Path, expected: Sequence[str], encoding: str | None
) -> dict[str, list[Record]]:
    """The records of each split's files. The other arguments are as for `read_records`."""
    files = _split_files(folder)
    if not _is_whole(files):
        missing = "test" if "train" in files else "train"
        raise InputError(
            f"{folder}: no {missing}.jsonl (or .json, .csv, .tsv, .parquet, .xlsx); "
            "to have a single file split, name that file"
        )
    return {split: _read_shards(paths, split, expected, encoding) for split, paths in files.items()}


def _read_shards(
    paths: list[Path], split: str, expected: Sequence[str], encoding: str | None
) -> list[Record]:
    """A split is one file, or all the shards named like `train-00000-of-00002.parquet`."""
    totals = {int(match[2] or 1) for match in map(_match_split, paths) if match}
    if totals != {len(paths)}:
        raise InputError(
            f"{paths[0].parent}: the {split} split must be one file or one whole set of shards, "
            f"but there is {', '.join(path.name for path in paths)}"
        )
    records: list[Record] = []
    for path in paths:
        records += read_records(path, expected, encoding)
        check_rows(path, len(records))
    return records


def read_description(path: Path) -> tuple[tuple[str, ...], str, str]:
    """The classes, the provenance and the task that a folder declares, if it does."""
    if not path.is_file():
        return (), "", ""
    text = read_unicode(path, _MAX_DESCRIPTION_BYTES)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(
            f'{path}: a value is nested too deeply or too long; keep only "format_version", '
            '"classes" and "provenance"'
        ) from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f'{path}: expected an object with "format_version": {FORMAT_VERSION}')
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format version {version} is from a later gecobench, and this one reads "
            f"up to {FORMAT_VERSION}; upgrade gecobench"
        )
    classes, provenance = content.get("classes", []), content.get("provenance", "")
    all_names = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
    if not all_names or len(set(classes)) < len(classes):
        raise InputError(f'{path}: "classes" must be a list of different names')
    if not isinstance(provenance, str):
        raise InputError(f'{path}: "provenance" must be text')
    try:
        task = content.get("task") and match_name("task", str(content["task"]), _TASK_NAMES)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return tuple(classes), provenance, task or ""


def _is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote the folder."""
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    )


def _read_saved(folder: Path, name: str) -> Dataset:
    try:
        import datasets
    except ImportError:
        raise InputError(
            f'{folder}: reading it needs the datasets library: pip install "datasets>=3"'
        ) from None
    try:
        data = datasets.load_from_disk(str(folder.absolute()))
    except (OSError, ValueError, KeyError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{folder}: the datasets library cannot load it ({cause})") from None
    return from_library(data, name=name, source=str(folder))


def from_library(data: Any, *, name: str, source: str) -> Dataset:
    """Our dataset from a `datasets.Dataset` or a `datasets.DatasetDict`."""
    tables = dict(data) if isinstance(data, Mapping) else {UNSPLIT: data}
    parts: dict[str, list[Record]] = {}
    class_lists = set()
    for given, table in tables.items():
        # `load_dataset` calls a lone file "train", whatever it holds.
        split = UNSPLIT if len(tables) == 1 else SPLIT_NAMES.get(str(given).lower(), str(given))
        if split in parts:
            raise InputError(f"{source}: more than one split could be the {split} split")
        place = f"{source}[{str(given)!r}]" if given else source
        check_rows(place, len(table))
        parts[split] = as_records(table.with_format(None), place)
        class_lists.add(_name_class_labels(parts[split], table.features))
    declared = class_lists - {()}
    if len(declared) > 1:
        raise InputError(f"{source}: the splits name their classes differently: {sorted(declared)}")
    return assemble(parts, name=name, source=source, classes=next(iter(declared), ()))


def _name_class_labels(records: list[Record], features: Mapping[str, Any]) -> tuple[str, ...]:
    """The label's `ClassLabel` names. Other such columns, like `split`, get theirs in place."""
    (kinds,) = as_records([features], "features")
    label = next(iter(find_columns([kinds], LABEL_COLUMNS)), "")
    for column, kind in kinds.fields.items():
        if column != label and hasattr(kind, "int2str"):
            names = dict(enumerate(kind.names))
            for record in records:
                record.fields[column] = names.get(record.fields[column])
    return tuple(getattr(kinds.fields.get(label), "names", ()))
