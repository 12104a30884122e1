"""Everything that `--data` may name, turned into datasets.

That is a corpus's keyword, a file, a folder, or an object of the `datasets` library.
"""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gecobench.data.assembling import SPLIT_NAMES, UNSPLIT, assemble, has_answers, known_columns
from gecobench.data.dataset import Dataset
from gecobench.data.labels import label_columns
from gecobench.data.records import (
    SUFFIXES,
    Record,
    as_records,
    check_rows,
    find_columns,
    is_table,
    read_records,
)
from gecobench.data.task import CORPORA, TASKS, FileFormat
from gecobench.data.writing import DESCRIPTION, FORMAT_VERSION
from gecobench.errors import InputError
from gecobench.files import check_encoding, read_unicode, unpacked_name
from gecobench.validation import match_name

BUILT_IN_DATA = "gecobench:"
"""Before a keyword, this names the corpus even beside a user's folder of that name."""
SUITE = f"{BUILT_IN_DATA}suite"

_SPLIT_FILE = re.compile(rf"({'|'.join(SPLIT_NAMES)})(?:-\d+-of-(\d+)(?:-\w+)?)?")
_MAX_DESCRIPTION_BYTES = 10_000_000


def load_datasets(
    source: object,
    names: Iterable[str] = (),
    cache: str | Path | None = None,
    redraw: int = 0,
    *,
    encoding: str | None = None,
) -> list[Dataset]:
    """Return the datasets of `source`.

    Args:
        source: A keyword such as "starter", a dataset's folder or file, a folder of dataset
            folders, a `datasets.Dataset` or `datasets.DatasetDict`, or a dataset itself.
        names: The only datasets to return, in any letter case. By default, all.
        cache: The folder for downloads.
        redraw: Another seed for a corpus that is drawn at random.
        encoding: That of the files, if they are not Unicode.
    """
    check_encoding(encoding)
    if not isinstance(source, str | os.PathLike):
        dataset = _in_memory(source)
        _choose([dataset.name], names)
        return [dataset]
    _announce_namesake(source)
    if keyword := built_in(source):
        corpus = next(corpus for corpus in CORPORA if corpus.keyword == keyword)
        return corpus.load(_choose(corpus.names, names), cache, redraw)
    if source == "":
        raise InputError(f"no data given: name a folder, a file or one of {_keywords()}")
    return _on_disk(Path(source).expanduser(), names, encoding)


def built_in(source: object, folder: Path = Path()) -> str | None:
    """Return the keyword of the corpus that `source` names for someone in `folder`, if any.

    A folder of that name that holds datasets comes first.
    """
    if not isinstance(source, str):
        return None
    keyword, path = source.lower().removeprefix(BUILT_IN_DATA), folder / source
    if keyword not in built_in_data() or (path.is_dir() and _dataset_folders(path)):
        return None
    return keyword


def _announce_namesake(source: object) -> None:
    """Say which is read where `source` is both a keyword and a path, and how to name the other."""
    if not (
        isinstance(source, str) and source.lower() in built_in_data() and Path(source).exists()
    ):
        return
    if built_in(source):
        choice = f"the built-in {source} data; for the path of that name, write ./{source}"
    else:
        choice = f"the folder {source}; for the built-in data, write {BUILT_IN_DATA}{source}"
    logging.getLogger(__name__).warning("using %s", choice)


def built_in_data() -> dict[str, str]:
    """Return a line on each keyword of `--data`, with the names of its datasets."""
    return {
        corpus.keyword: f"{corpus.about}: {', '.join(corpus.names)}"
        if len(corpus.names) > 1
        else corpus.about
        for corpus in CORPORA
    }


def built_in_credits() -> tuple[str, ...]:
    """Return the sentences with which built-in data says where it comes from."""
    return tuple(dict.fromkeys(credit for corpus in CORPORA for credit in corpus.credits))


def _keywords() -> str:
    return ", ".join(corpus.keyword for corpus in CORPORA)


def _dataset_folders(path: Path) -> list[Path]:
    if _is_dataset(path):
        return [path]
    return [child for child in _list_folder(path) if child.is_dir() and _is_dataset(child)]


def _in_memory(source: object) -> Dataset:
    if isinstance(source, Dataset):
        for row in (*source.train, *source.test):
            if len(row.mask) != len(row.words) or row.target not in range(len(source.classes)):
                raise InputError(
                    f"{source.name}, sentence_idx {row.sentence_idx!r}: a row needs one mask value "
                    f"for each word, and a target from 0 to {len(source.classes) - 1}"
                )
        return source
    # Whoever holds one of that library's objects has imported it.
    library = sys.modules.get("datasets")
    if library and isinstance(source, library.Dataset | library.DatasetDict):
        place = f"datasets.{type(source).__name__}"
        return _from_library(source, name="dataset", source=place)
    raise InputError(
        f"cannot read data from a {type(source).__name__}: give a path, a datasets.Dataset, "
        f"a datasets.DatasetDict or one of {_keywords()}"
    )


def _on_disk(path: Path, names: Iterable[str], encoding: str | None) -> list[Dataset]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder (the built-in data are {_keywords()})")
    if path.is_dir() and (folders := _dataset_folders(path)):
        by_name = {dataset_name(folder): folder for folder in folders}
        return [read_dataset(by_name[name], encoding) for name in _choose(by_name, names)]
    dataset = read_dataset(_published_file(path, encoding) if path.is_dir() else path, encoding)
    _choose([dataset.name], names)
    return [dataset]


def _choose(known: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `known` names that `names` spell, or all for none. Any other is refused."""
    known = list(known)
    names = [names] if isinstance(names, str) else names
    chosen = [match_name("dataset", name, known) for name in names]
    return list(dict.fromkeys(chosen)) or known


def read_dataset(path: Path, encoding: str | None = None) -> Dataset:
    """The dataset in a folder with a train and a test file, a `save_to_disk` folder, or a file."""
    name = dataset_name(path)
    if not path.is_dir():
        foreign = [column for each in _formats() for column in each.columns]
        records = read_records(path, (*known_columns(), *foreign), encoding)
        if published := _format_of(records):
            return published.read(records)
        return assemble({UNSPLIT: records}, name=name, source=str(path))
    if _is_saved(path):
        return _read_saved(path, name)
    classes, provenance, task = read_description(path / DESCRIPTION)
    parts = read_splits(path, known_columns(), encoding)
    return assemble(
        parts, name=name, source=str(path), classes=classes, provenance=provenance, task=task
    )


def dataset_name(path: Path) -> str:
    # Not `resolve`: a link goes by its own name.
    path = Path(os.path.normpath(path.absolute()))
    return path.name if path.is_dir() else unpacked_name(path).stem


def _is_dataset(folder: Path) -> bool:
    """Whether the folder is meant as one dataset, be it complete or not."""
    return bool(_split_files(folder)) or _is_saved(folder)


def _list_folder(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


def _formats() -> list[FileFormat]:
    return [each for task in TASKS for each in task.formats]


def _format_of(records: Sequence[Record]) -> FileFormat | None:
    """Return the published format whose columns the records have, if any."""
    for each in _formats():
        if len(find_columns(records[:1], each.columns)) == len(each.columns):
            return each
    return None


def _published_file(folder: Path, encoding: str | None) -> Path:
    """Return the folder's one table in a published format, whatever its name."""
    for each in _formats():
        found = []
        for path in filter(is_table, _list_folder(folder)):
            with suppress(InputError):
                records = read_records(path, each.columns, encoding)
                if _format_of(records) is each and each.is_wanted(records):
                    found.append(path)
        if found[1:]:
            raise InputError(
                f"{folder}: {found[0].name} and {found[1].name} are {each.name}; name one"
            )
        if found:
            return found[0]
    raise InputError(
        f"{folder}: no dataset here; expected train.jsonl and test.jsonl (or .json, .csv, .tsv, "
        ".parquet, .xlsx) in this folder or in the folders it holds, or else name a single file"
    )


def _split_files(folder: Path) -> dict[str, list[Path]]:
    tables = [path for path in _list_folder(folder) if is_table(path)]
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
    parts = {split: _read_shards(own, split, expected, encoding) for split, own in files.items()}
    is_of_prompts = "train" not in parts and any(map(has_answers, parts.values()))
    if not (_is_whole(files) or is_of_prompts):
        missing = "test" if "train" in files else "train"
        raise InputError(
            f"{folder}: no {missing}.jsonl (or .json, .csv, .tsv, .parquet, .xlsx); "
            "to have a single file split, name that file"
        )
    return parts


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
        raise InputError(f'{path}: expected an object with "format_version": 1')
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
    known = [task.name for task in TASKS]
    try:
        task = content.get("task") and match_name("task", str(content["task"]), known)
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
    return _from_library(data, name=name, source=str(folder))


def _from_library(data: Any, *, name: str, source: str) -> Dataset:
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
    label = next(iter(find_columns([kinds], label_columns())), "")
    for column, kind in kinds.fields.items():
        if column != label and hasattr(kind, "int2str"):
            names = dict(enumerate(kind.names))
            for record in records:
                record.fields[column] = names.get(record.fields[column])
    return tuple(getattr(kinds.fields.get(label), "names", ()))
