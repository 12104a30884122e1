"""The run folder.

`run.json` is written last and holds each table's SHA-256, so a folder with tables from two writes
never reads as valid. All new files are staged before any old one is touched, so a full disk leaves
the previous run whole.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from gecobench.errors import InputError
from gecobench.files import scratch_file
from gecobench.hashing import file_sha256
from gecobench.results import derived
from gecobench.results.added import with_added
from gecobench.results.csv import as_csv
from gecobench.results.grid import Run
from gecobench.results.results import Results

FORMAT_VERSION = 1

TABLES = ("scores", "words", "masks", "predictions", "training")
_UNFINISHED = ".unfinished"
"""Present while a write is under way, so that a killed one is known as ours."""


def check_writable(out: str | Path) -> None:
    """Refuse a place where a run could not be saved, or would overwrite someone's files."""
    folder = Path(out)
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{folder}: cannot hold a run, because {nearest} is not a folder")
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        raise InputError(f"{folder}: no permission to write in {nearest}")
    if nearest != folder:
        return
    if (folder / "run.json").exists():
        read_description(folder)
    elif (folder / _UNFINISHED).exists():
        return
    elif any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder}: holds other files and no run; choose a new or empty folder")


def write_run(results: Results, out: str | Path) -> Results:
    """Save `results`, and return them with any attributions that were added to the folder."""
    folder = Path(out)
    with locked(folder), ExitStack() as stack:
        (folder / _UNFINISHED).touch()
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        results = with_added(_with_one_id_type(results), folder)
        staged = {}

        def stage(name: str) -> Path:
            staged[name] = stack.enter_context(scratch_file(folder))
            return staged[name]

        for name in TABLES:
            if (table := getattr(results, name)) is not None:
                _write_table(table, stage(f"{name}.parquet"))
        checksums = {name: file_sha256(path) for name, path in staged.items()}
        run = {"format_version": FORMAT_VERSION} | results.run | {"tables": checksums}
        results = replace(results, run=run)
        stage("summary.csv").write_text(as_csv(results.summary), encoding="utf-8", newline="")
        stage("run.json").write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")
        _publish(folder, staged)
        (folder / _UNFINISHED).unlink()
    return results


def read_run(path: str | Path) -> Results:
    """The results in a run folder. `words` is None if that table was left out."""
    folder = Path(path)
    run = read_description(folder)
    has_words = "words.parquet" in run["tables"] and (folder / "words.parquet").exists()
    tables = {name: _read_table(folder, name, run) for name in TABLES if name != "words"}
    return Results(run, words=_read_table(folder, "words", run) if has_words else None, **tables)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of `folder`. A process may nest this."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.resolve() / ".lock", is_singleton=True):
        yield


def _with_one_id_type(results: Results) -> Results:
    """A Parquet column has one type, so if any dataset's `sentence_idx` is text, all become so."""
    tables = {name: getattr(results, name) for name in TABLES if name != "training"}
    if pd.api.types.is_integer_dtype(results.masks["sentence_idx"]):
        return results
    as_text = {"sentence_idx": str}
    return replace(results, **{n: t.astype(as_text) for n, t in tables.items() if t is not None})


def _publish(folder: Path, staged: dict[str, Path]) -> None:
    description = folder / "run.json"
    if not description.exists() or description.read_bytes() != staged["run.json"].read_bytes():
        derived.remove(folder)
    description.unlink(missing_ok=True)
    if "words.parquet" not in staged:
        (folder / "words.parquet").unlink(missing_ok=True)
    for name, path in staged.items():
        path.replace(folder / name)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), path, compression="zstd")


def _read_table(folder: Path, name: str, run: Run) -> pd.DataFrame:
    path = folder / f"{name}.parquet"
    if not path.is_file():
        raise InputError(f"{path}: missing; run the study into this folder again")
    if file_sha256(path) != run["tables"].get(path.name):
        raise InputError(f"{path}: damaged, or not from this run; run the study again")
    return pq.ParquetFile(path).read().to_pandas()


def read_description(folder: Path) -> Run:
    path = folder / "run.json"
    if not path.is_file():
        if (folder / _UNFINISHED).exists():
            raise InputError(f"{folder}: saving this run was interrupted; run the study again")
        cause = "it has no run.json" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder}: not a run folder: {cause}")
    try:
        run = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    version = run.get("format_version") if isinstance(run, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, which needs a newer gecobench")
    sections = ("settings", "datasets", "models", "regimes", "methods", "cells", "tables")
    if version != FORMAT_VERSION or not all(section in run for section in sections):
        raise InputError(f"{path}: not the description of a gecobench run")
    return run
