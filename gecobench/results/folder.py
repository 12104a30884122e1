"""The run folder: saving it and opening it.

`run.json` is written last and holds each table's SHA-256, so a folder with tables from two writes
never reads as valid. The files of a report are recorded, so that none outlives its results while a
user's own files in `figures/` are safe.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.migrations.runs import upgraded
from gecobench.output import Output, locked, report_files, staging
from gecobench.results.external import with_added
from gecobench.results.record import CLASSIFIER, FORMAT_VERSION, Run
from gecobench.results.rescoring import outdated, without_outdated
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import model_free_metrics
from gecobench.validation import is_too_deep

TABLES = ("scores", "words", "masks", "predictions", "training", "snapshots", "controls")
_OF_A_PUBLISHED_RUN = ("methods.tex", "references.bib")
_RUN = Output("a run", mark="run.json")
_TRAJECTORY = "trajectory.csv"
_LONGEST_DESCRIPTION = 100_000_000
_REPORT_RECORD = ".report.json"


class _BrokenDescriptionError(InputError):
    def __init__(self, folder: Path, cause: str) -> None:
        remedy = (
            "run the study into this folder again, which keeps any added attributions"
            if _has_our_tables(folder)
            else "run the study into a new or empty folder"
        )
        super().__init__(f"{folder / 'run.json'}: {cause}; {remedy}")


def check_writable(out: str | Path) -> None:
    """Refuse a place where a run could not be saved, or would overwrite someone's files."""
    if _RUN.check(folder := Path(out)):
        try:
            read_description(folder)
        except _BrokenDescriptionError:
            if not _has_our_tables(folder):
                raise


def write_run(results: Outcome, out: str | Path, more: Mapping[str, str] = {}) -> Outcome:
    """Save `results` and `more` files, and return them with any attributions that were added."""
    if results.source:
        raise InputError(f"{out}: a selection is not saved as a run, which would lose the rest")
    folder, anew = Path(out), [*source_files(results), *more]
    with locked(folder), _RUN.writing(folder, ours := _our_files(folder, anew)) as files:
        results = with_added(_with_one_id_type(results), folder)
        checksums = {}
        for name, frame in results.tables.items():
            table = pa.Table.from_pandas(frame, preserve_index=False)
            _write_table(table, path := files.path(f"{name}.parquet"))
            checksums[f"{name}.parquet"] = file_sha256(path)
        run = results.description.changed(tables=checksums)
        results = replace(results, run=run)
        text, old = json.dumps(results.run, indent=2) + "\n", folder / "run.json"
        files.add("summary.csv", as_csv(results.summary))
        for name, frame in _comparisons(results).items():
            files.add(name, as_csv(frame))
        if results.snapshots is not None:
            files.add(_TRAJECTORY, as_csv(results.trajectory))
        further: dict[str, str | bytes] = {**source_files(results), **more, "run.json": text}
        for name, content in further.items():
            files.add(name, content)
        # A published run's report may have been given the sentences.
        is_same = not more and old.exists() and old.read_bytes() == text.encode()
        report = {*last_report(folder)[0], _REPORT_RECORD} if is_same else set()
        files.remove(name for name in ours if name not in report)
    return results


def _write_table(table: pa.Table, path: Path) -> None:
    # With their bytes apart, rounded attributions take half the room.
    split = [f"{name}.list.element" for name in table.column_names if "attribution" in name]
    texts = [own.name for own in table.schema if not pa.types.is_nested(own.type)]
    layout = {"use_dictionary": [*texts, "words.list.element"], "use_byte_stream_split": split}
    pq.write_table(table, path, compression="zstd", **layout)


def source_path(method: str, file: str) -> str:
    """Return the place of a method's source file in a run folder, which it cannot lead out of."""
    return "/".join(["source", *map(as_file_name, [method, *file.split("/")])])


def as_file_name(name: str) -> str:
    """Return a name from a run's description in a form that leads out of no folder."""
    return quote(name, safe=" +").replace("..", "%2E%2E")


def source_files(results: Outcome) -> dict[str, bytes]:
    """Return the source of the user's methods, by each file's place in a run folder."""
    places = _source_places(results.description)
    return {name: results.sources[own] for name, own in places.items() if own in results.sources}


def _source_places(run: Run) -> dict[str, str]:
    return {
        source_path(name, file): checksum
        for name, method in run.methods.items()
        for file, checksum in method.files.items()
    }


def _our_files(folder: Path, anew: Collection[str] = ()) -> list[str]:
    """The files that the folder's run and its report have on record.

    Citations, and a damaged run's sources, are on none. They count only if they are written `anew`.
    """
    try:
        run = read_description(folder)
        # The record may be someone else's, so it is not trusted to name other files.
        tables = [f"{name}.parquet" for name in TABLES if f"{name}.parquet" in run.tables]
        tables += _source_places(run)
        if run.is_published:
            tables += [name for name in _OF_A_PUBLISHED_RUN if name in anew]
    except InputError:  # The folder is new, or its run was damaged or interrupted.
        tables = [f"{name}.parquet" for name in TABLES]
        tables += anew
    if "snapshots.parquet" in tables:
        tables.append(_TRAJECTORY)
    report = [_REPORT_RECORD, "ranking.csv", "contrasts.csv", *last_report(folder)[0]]
    return ["run.json", "summary.csv", *tables, *report]


def load_results(path: str | Path) -> Outcome:
    """Open a run folder. `words` is None if that table was left out, as publishing does.

    Args:
        path: A folder that `run`, `publish` or `combine` wrote, with this or an earlier release.
    """
    folder = Path(path)
    run = read_description(folder)
    has_words = "words.parquet" in run.tables and (folder / "words.parquet").exists()
    present = {name: f"{name}.parquet" in run.tables for name in ("snapshots", "controls")}
    present["words"] = has_words
    tables: dict[str, Any] = {
        name: _read_table(folder, name, run) if present.get(name, True) else None for name in TABLES
    }
    _check_described(folder, run, tables["scores"])
    for name in ("scores", "snapshots"):
        if tables[name] is not None:
            tables[name] = tables[name].drop(columns=outdated(run), errors="ignore")
    paths = (folder / name for name in _source_places(run))
    sources = (path.read_bytes() for path in paths if path.is_file())
    tables["sources"] = {sha256(content).hexdigest(): content for content in sources}
    # A run that is older than a metric, or than its definition, gets it now.
    return Outcome(without_outdated(run), **tables).using(
        metrics=model_free_metrics(tables["masks"])
    )


def read_description(folder: Path) -> Run:
    path = folder / "run.json"
    if not path.is_file():
        if _RUN.was_interrupted(folder):
            raise InputError(f"{folder}: saving this run was interrupted; run the study again")
        cause = "it has no run.json" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder}: not a run folder: {cause}")
    if path.stat().st_size > _LONGEST_DESCRIPTION:
        raise _BrokenDescriptionError(folder, f"is over {_LONGEST_DESCRIPTION // 10**6} MB")
    try:
        run = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    except (ValueError, RecursionError) as error:
        cause = "cannot be read, as it is cut short, damaged or nested too deeply"
        raise _BrokenDescriptionError(folder, cause) from error
    version = run.get("format_version") if isinstance(run, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, which needs a newer gecobench")
    if version in (1, FORMAT_VERSION) and "tables" in run and not is_too_deep(run):
        # The upgrade raises the others if the description lacks a part, or has a wrong type.
        with suppress(ValidationError, LookupError, TypeError, AttributeError):
            return Run.model_validate(upgraded(run) if version == 1 else run)
    raise _BrokenDescriptionError(folder, "not the description of a gecobench run")


def _has_our_tables(folder: Path) -> bool:
    """Return whether a run.json that cannot be read is a run's, and not another program's."""
    return all((folder / f"{name}.parquet").is_file() for name in ("scores", "masks"))


def _check_described(folder: Path, run: Run, scores: pd.DataFrame) -> None:
    for axis in (*CLASSIFIER, "method"):
        if unknown := set(scores[axis].unique()) - set(run.entries(axis)):
            raise _BrokenDescriptionError(folder, f"lacks the {axis} {min(unknown)!r}")
    for model in run.models.values():
        if unknown := model.regimes.keys() - run.regimes.keys():
            raise _BrokenDescriptionError(folder, f"lacks the regime {min(unknown)!r}")
    for name in ("rows", "against", "rank_by"):
        if not isinstance(run.settings.get(name), str if name == "rows" else str | None):
            raise _BrokenDescriptionError(folder, f"its setting {name} is not a name")


def last_report(folder: Path) -> tuple[list[str], bool]:
    """The files that are left of the folder's report, and whether that was a complete one."""
    try:
        record = json.loads((folder / _REPORT_RECORD).read_bytes())
        return report_files(folder, record["files"]), bool(record.get("complete"))
    except (OSError, ValueError, KeyError, TypeError):
        return [], False


def replace_report(
    folder: Path, results: Outcome, contents: Mapping[str, str | bytes], *, complete: bool
) -> None:
    """Put these files, the ranking and the contrasts in the place of the last report's."""
    if outdated(read_description(folder)):
        # Otherwise the report would stand beside a summary by the old definition.
        write_run(load_results(folder), folder)
    with staging(folder, _our_files(folder)) as files:
        files.remove(last_report(folder)[0])
        record = {"format_version": 1, "complete": complete, "files": sorted(contents)}
        # The record goes first, so that a killed write leaves no file unrecorded.
        for name, content in {_REPORT_RECORD: json.dumps(record, indent=2), **contents}.items():
            files.add(name, content)
        for name, frame in _comparisons(results).items():
            files.add(name, as_csv(frame))


def _comparisons(results: Outcome) -> dict[str, pd.DataFrame]:
    """The files that follow a report's choices."""
    return {"ranking.csv": results.ranking(), "contrasts.csv": results.contrasts()}


def check_publishable(run_folder: Path, out: Path) -> None:
    """Refuse a place where publishing would lose something."""
    if out.resolve() == run_folder.resolve():
        raise InputError(f"{out}: is the run itself, which would lose its text; choose another")
    check_writable(out)
    if (out / "run.json").exists() and not read_description(out).is_published:
        raise InputError(f"{out}: holds another run, which would be lost; choose another")
    if any(out.glob("added/*")):
        raise InputError(f"{out}: has added attributions, which would be orphaned; choose another")


def as_csv(frame: pd.DataFrame) -> str:
    """`frame` as CSV, with an apostrophe before any text that would be taken for a formula."""
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{column: frame[column].map(_inert) for column in text})
    return safe.to_csv(index=False, lineterminator="\n")


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and len(value) > 1 and value[0] in "=+-@\t\r"
    return f"'{value}" if is_formula else value


def _with_one_id_type(results: Outcome) -> Outcome:
    """Make every `sentence_idx` text if any is, as a Parquet column has one type."""
    tables = {name: table for name, table in results.tables.items() if name != "training"}
    if pd.api.types.is_integer_dtype(results.masks["sentence_idx"]):
        return results
    as_text: dict[str, Any] = {name: t.astype({"sentence_idx": str}) for name, t in tables.items()}
    return replace(results, **as_text)


def _read_table(folder: Path, name: str, run: Run) -> pd.DataFrame:
    path = folder / f"{name}.parquet"
    if not path.is_file():
        raise InputError(f"{path}: missing; run the study into this folder again")
    if file_sha256(path) != run.tables.get(path.name):
        raise InputError(f"{path}: damaged, or not from this run; run the study again")
    return pq.ParquetFile(path).read().to_pandas()
