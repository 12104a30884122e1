"""The run folder: saving it, opening it, and publishing a copy.

`run.json` is written last and holds each table's SHA-256, so a folder with tables from two writes
never reads as valid. The files of a report are recorded, so that none outlives its results while a
user's own files in `figures/` are safe.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from gecobench.data.dataset import Dataset, sentence_of
from gecobench.data.sources import built_in_credits
from gecobench.errors import InputError
from gecobench.hashing import digest, file_sha256
from gecobench.migrations.runs import upgraded
from gecobench.output import Output, locked, report_files, staging
from gecobench.results.external import with_added
from gecobench.results.record import CLASSIFIER, FORMAT_VERSION, Run
from gecobench.results.rescoring import outdated, without_outdated
from gecobench.results.results import Outcome
from gecobench.results.rows import text_record
from gecobench.scoring.metrics import ROW, model_free_metrics
from gecobench.validation import is_too_deep

TABLES = ("scores", "words", "masks", "predictions", "training", "snapshots")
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


def write_run(results: Outcome, out: str | Path) -> Outcome:
    """Save `results`, and return them with any attributions that were added to the folder."""
    if results.source:
        raise InputError(f"{out}: a selection is not saved as a run, which would lose the rest")
    folder = Path(out)
    with locked(folder), _RUN.writing(folder, _our_files(folder)) as files:
        results = with_added(_with_one_id_type(results), folder)
        checksums = {}
        for name, frame in results.tables.items():
            table = pa.Table.from_pandas(frame, preserve_index=False)
            pq.write_table(table, path := files.path(f"{name}.parquet"), compression="zstd")
            checksums[f"{name}.parquet"] = file_sha256(path)
        run = results.description.changed(tables=checksums)
        results = replace(results, run=run)
        text, old = json.dumps(results.run, indent=2) + "\n", folder / "run.json"
        files.add("summary.csv", as_csv(results.summary))
        for name, frame in _comparisons(results).items():
            files.add(name, as_csv(frame))
        if results.snapshots is not None:
            files.add(_TRAJECTORY, as_csv(results.trajectory))
        files.add("run.json", text)
        files.remove(["words.parquet", "snapshots.parquet", _TRAJECTORY])
        if not old.exists() or old.read_bytes() != text.encode():
            files.remove([*last_report(folder)[0], _REPORT_RECORD])
    return results


def _our_files(folder: Path) -> list[str]:
    """The files that the folder's run and its report have on record."""
    try:
        tables = list(read_description(folder).tables)
    except InputError:  # The folder is new, or its run was damaged or interrupted.
        tables = [f"{name}.parquet" for name in TABLES]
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
    present = {"words": has_words, "snapshots": "snapshots.parquet" in run.tables}
    tables: dict[str, Any] = {
        name: _read_table(folder, name, run) if present.get(name, True) else None for name in TABLES
    }
    _check_described(folder, run, tables["scores"])
    for name in ("scores", "snapshots"):
        if tables[name] is not None:
            tables[name] = tables[name].drop(columns=outdated(run), errors="ignore")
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


def publish(run_folder: str | Path, out: str | Path) -> Outcome:
    """Save the run in `out`, without its sentences and without any path.

    Attributions are rounded to four decimals, which makes them far smaller. Scores are not.

    Args:
        run_folder: The run, which stays as it is.
        out: A new or empty folder, or one with a published run.
    """
    results = load_results(run_folder)
    if Path(out).resolve() == Path(run_folder).resolve():
        raise InputError(f"{out}: is the run itself, which would lose its text; choose another")
    check_writable(out)
    folder = Path(out)
    if (folder / "run.json").exists() and not read_description(folder).is_published:
        raise InputError(f"{out}: holds another run, which would be lost; choose another")
    if any(folder.glob("added/*")):
        raise InputError(f"{out}: has added attributions, which would be orphaned; choose another")
    with staging(folder, _our_files(folder)) as files:
        # A report that was given the data shows the sentences.
        files.remove([*last_report(folder)[0], _REPORT_RECORD])
    return write_run(published(results), out)


def with_text(results: Outcome, datasets: Sequence[Dataset], source: str) -> Outcome:
    """`results` with the words of `datasets`, which are known by content, whatever their names."""
    by_content = {dataset.fingerprint: dataset for dataset in datasets}
    words = {}
    for name, described in results.description.datasets.items():
        if described.fingerprint not in by_content:
            same_name = any(dataset.name == name for dataset in datasets)
            cause = "differs from the one that the run used" if same_name else "is not there"
            raise InputError(f"{source}: the dataset {name} {cause}")
        for row in by_content[described.fingerprint].test:
            for idx in (row.sentence_idx, public_id(row.sentence_idx)):
                words[name, str(idx), row.target] = text_record(row)
    rows = results.masks[["dataset", *ROW]]
    found = [words[name, str(idx), target] for name, idx, target in rows.itertuples(index=False)]
    return replace(results, words=rows.join(pd.DataFrame(found, index=rows.index)))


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


_DECIMALS = 4
_AXES = (*CLASSIFIER, "method")
_SETTINGS = {
    *("preset", "seeds", "limit", "sweep", "faithfulness", "precision", "device"),
    *("rows", "against", "rank_by", "reuse", "redraw", "centred"),
}
_ONE_WORD = re.compile(r"[\w+#-]*|[\d.]+", re.ASCII)
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)
_PATH = re.compile(r"^[~.]*/|/.*/|\\|\.py:")
_NO_REASON = "the reason was not published"
_FEWER_NOTES = "Publishing left out notes that may quote the data."
_OWN_NOTE = re.compile(
    r"The .*, and are not the leaderboard's\.|Attributions were computed in \w+\."
    r"|Left out [\w ]+, whose definition has changed: .*|[^:]* has version \d+ on .* corrects\."
)


def published(results: Outcome) -> Outcome:
    """Return `results` with rounded attributions, and only what is known to be safe in public."""
    stand_ins = sorted(_private_names(results.description), key=len, reverse=True)

    def renamed(text: str) -> str:
        # A name is also part of titles, notes and the keys of a combined run's settings.
        for name in stand_ins:
            text = text.replace(json.dumps(name)[1:-1], withheld(name))
        return text

    def public(table: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for axis in table.columns.intersection(_AXES):
            names = {name: json.loads(renamed(json.dumps(name))) for name in table[axis].unique()}
            columns[axis] = table[axis].map(names)
        if "sentence_idx" in table:
            columns["sentence_idx"] = table["sentence_idx"].map(public_id)
        for name in table.columns.intersection(["attribution", "signed_attribution"]):
            columns[name] = table[name].map(np.round, na_action="ignore", decimals=_DECIMALS)
        return table.assign(**columns)

    tables = {name: public(table) for name, table in results.tables.items() if name != "words"}
    run = json.loads(renamed(json.dumps(_described(results.description).to_json())))
    return replace(results, run=run, words=None, **tables)


def withheld(value: Any) -> Any:
    """A number or a single word as it is, and a hash in place of anything else."""
    is_word = isinstance(value, str) and _ONE_WORD.fullmatch(value)
    if is_word or isinstance(value, int | float | None):
        return value
    return f"withheld-{digest(value)[:12]}"


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: withheld(value) for name, value in settings.items()}


def public_id(sentence_idx: int | str) -> int | str:
    """Return an id as it is published: it may be a file's name, or the sentence itself."""
    if not isinstance(sentence_idx, str):
        return sentence_idx
    sentence = sentence_of(sentence_idx)
    return withheld(sentence) + sentence_idx.removeprefix(sentence)


def _private_names(run: Run) -> Iterator[str]:
    """The names that are paths, and the prompts, which a sweep puts into its regimes' names."""
    yield from (name for axis in _AXES for name in run.entries(axis) if _PATH.search(name))
    for name, model in run.models.items():
        if "/" in name and model.source.endswith(f"/{name.rstrip('/')}"):
            yield name
        for regime in model.regimes.values():
            if "{sentence}" in (prompt := regime.settings.get("prompt", "")):
                yield prompt


def _described(run: Run) -> Run:
    run = Run.model_validate(_declared(run))
    datasets = {}
    for name, dataset in run.datasets.items():
        flaws = [
            flaw.changed(rows=[(split, public_id(idx), target) for split, idx, target in flaw.rows])
            for flaw in dataset.flaws
        ]
        credit = " ".join(text for text in built_in_credits() if text in dataset.provenance)
        datasets[name] = dataset.changed(provenance=credit, flaws=flaws)
    models, private = {}, set(_private_names(run))
    for name, model in run.models.items():
        source = model.source if _HUB_ID.fullmatch(model.source) else ""
        models[name] = model.changed(source=source, title=name if name in private else model.title)
    notes = [note if _OWN_NOTE.fullmatch(note) else _FEWER_NOTES for note in run.notes]
    return run.changed(
        settings={name: value for name, value in run.settings.items() if name in _SETTINGS},
        datasets=datasets,
        models=models,
        methods={
            n: m.changed(settings=public_settings(m.settings)) for n, m in run.methods.items()
        },
        controls=[each.changed(skipped=each.skipped and _NO_REASON) for each in run.controls],
        skipped=[each.changed(reason=_NO_REASON) for each in run.skipped],
        notes=list(dict.fromkeys(notes)),
        added_notes=[],
    )


def _declared(value: Any) -> Any:
    """Return a record without the fields of a later release, which could hold anything."""
    if isinstance(value, BaseModel):
        value = {name: own for name, own in value if name in type(value).model_fields}
    if isinstance(value, dict):
        return {name: _declared(own) for name, own in value.items()}
    return list(map(_declared, value)) if isinstance(value, list) else value
