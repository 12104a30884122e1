"""Everything that `--data` may name, turned into datasets."""

import logging
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gecobench.data import blimp, geco
from gecobench.data.dataset import Dataset
from gecobench.data.reading import (
    blimp_files,
    dataset_name,
    from_library,
    is_dataset,
    list_folder,
    read_dataset,
)
from gecobench.errors import InputError
from gecobench.files import check_encoding
from gecobench.suite.datasets import FINGERPRINTS, suite_datasets
from gecobench.tasks.gender import STARTER_FOLDER
from gecobench.validation import match_name

KEYWORDS = ("starter", "suite", "geco", "blimp")
SUITE = "gecobench:suite"
"""The suite's data, even beside a user's folder that is called suite."""
_NEWER = ("suite", "blimp")
"""Programs could mean a folder by these before they were keywords, and they still do."""
_BUILT_IN = ", ".join(KEYWORDS)
STARTER_PROVENANCE = "gecobench's starter corpus: model-written sentences, model-labelled masks."


def load_datasets(
    source: object,
    names: Iterable[str] = (),
    cache: str | Path | None = None,
    redraw: int = 0,
    *,
    encoding: str | None = None,
) -> list[Dataset]:
    """The datasets of `source`, or only those in `names`, whose letter case does not matter.

    `source` is one of `KEYWORDS`, a dataset's folder or file, a folder of dataset folders, a
    `datasets.Dataset` or `datasets.DatasetDict`, or a `Dataset`. `cache` is where downloads go.
    `redraw` is the seed of the suite's planted words. `encoding` is that of the user's files.
    """
    check_encoding(encoding)
    if not isinstance(source, str | os.PathLike):
        dataset = _in_memory(source)
        return [dataset for _ in _choose([dataset.name], names)]
    keyword = built_in(source)
    if keyword and Path(source).exists():
        logging.getLogger(__name__).warning(
            "using the built-in %s data; for the folder of that name, write ./%s", keyword, source
        )
    if keyword == "geco":
        return [read_dataset(geco.fetch(name, cache)) for name in _choose(geco.SHA256, names)]
    if keyword == "blimp":
        return [read_dataset(blimp.fetch(cache)) for _ in _choose([blimp.NAME], names)]
    if keyword == "starter":
        return [_as_starter(dataset) for dataset in _on_disk(STARTER_FOLDER, names)]
    if keyword == "suite":
        suite = {dataset.name: dataset for dataset in suite_datasets(redraw)}
        return [suite[name] for name in _choose(suite, names)]
    if source == "":
        raise InputError(f"no data given: name a folder, a file or one of {_BUILT_IN}")
    return _on_disk(Path(source).expanduser(), names, encoding)


def built_in(source: object, folder: Path = Path()) -> str | None:
    """The keyword that `source` is, if any, for someone in `folder`."""
    if not isinstance(source, str):
        return None
    if source == SUITE:
        return "suite"
    keyword, path = source.lower(), folder / source
    is_own = keyword in _NEWER and path.is_dir() and _dataset_folders(path)
    return keyword if keyword in KEYWORDS and not is_own else None


def _dataset_folders(path: Path) -> list[Path]:
    if is_dataset(path):
        return [path]
    return [child for child in list_folder(path) if child.is_dir() and is_dataset(child)]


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
        return from_library(source, name="dataset", source=place)
    raise InputError(
        f"cannot read data from a {type(source).__name__}: give a path, a datasets.Dataset, "
        f"a datasets.DatasetDict or one of {_BUILT_IN}"
    )


def _on_disk(path: Path, names: Iterable[str], encoding: str | None = None) -> list[Dataset]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder (the built-in data are {_BUILT_IN})")
    if not path.is_dir():
        dataset = read_dataset(path, encoding)
        return [dataset for _ in _choose([dataset.name], names)]
    paths = _dataset_folders(path)
    if not paths and (files := blimp_files(path, encoding)):
        if files[1:]:
            raise InputError(f"{path}: {files[0].name} and {files[1].name} are BLiMP; name one")
        return _on_disk(files[0], names, encoding)
    if not paths:
        raise InputError(
            f"{path}: no dataset here; expected train.jsonl and test.jsonl (or .json, .csv, .tsv, "
            ".parquet, .xlsx) in this folder or in the folders it holds, or else name a single file"
        )
    by_name = {dataset_name(path): path for path in paths}
    return [read_dataset(by_name[name], encoding) for name in _choose(by_name, names)]


def _choose(known: Iterable[str], names: Iterable[str]) -> list[str]:
    known = list(known)
    names = [names] if isinstance(names, str) else names
    chosen = [match_name("dataset", name, known) for name in names]
    return list(dict.fromkeys(chosen)) or known


def _as_starter(dataset: Dataset) -> Dataset:
    if "model-written" in dataset.provenance:
        return dataset
    return replace(dataset, provenance=f"{STARTER_PROVENANCE} {dataset.provenance}".strip())


def built_in_credits() -> tuple[str, ...]:
    """Return the sentences with which built-in data says where it comes from."""
    return (
        geco.CREDIT,
        blimp.CREDIT,
        STARTER_PROVENANCE,
        "gecobench's starter corpus: model-written sentences about invented people.",
        "Variants and masks are model-labelled, by gecobench's builder.",
        "gecobench's agreement task: made by rule from a model-written grammar.",
    )


def built_in_data() -> dict[str, str]:
    """Return a line on each keyword of `--data`, with the names of its datasets."""
    gender = ", ".join(geco.SHA256)
    return {
        "starter": f"model-written sentences that come with gecobench: {gender}",
        "geco": f"the paper's data, downloaded once: {gender}",
        "suite": f"gender, planted rules and agreement: {', '.join(FINGERPRINTS)}",
        "blimp": "outside rows for the agreement task, downloaded once",
    }
