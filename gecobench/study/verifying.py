"""Checking that a run folder's numbers follow from its attributions. None of its code runs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from gecobench import suite
from gecobench.results.control import with_estimate
from gecobench.results.folder import as_csv, source_path
from gecobench.results.privacy import faithful
from gecobench.results.record import CELL, Run
from gecobench.results.results import Outcome
from gecobench.results.rows import mask_record
from gecobench.results.texts import built_in_source, find_data, rows_of
from gecobench.scoring.metrics import ROW, add_metrics, model_free_metrics, normalised
from gecobench.store import KEY, layer_folder
from gecobench.text import listed, several

KEYS = [*CELL, "method", *ROW]
"""The columns that identify an attribution."""


@dataclass(frozen=True)
class Check:
    outcome: Literal["checked", "not checked", "failed"]
    text: str


def checks(
    results: Outcome, folder: Path, data: object, encoding: str | None, cache: str | Path | None
) -> Iterator[Check]:
    """Yield what holds, what fails and what cannot be told, for the results of `folder`."""
    yield from _sources(results, folder)
    yield from _scores(results)
    yield _predictions(results)
    yield from _controls(results)
    yield from _summaries(results, folder)
    yield _masks(results, data, encoding, cache)
    yield from _rivals(results)


def compared(lines: pd.DataFrame, agree: object, subject: str, against: str) -> Check:
    """Return the check that all `lines` agree with something. A failure names the first."""
    faulty = lines[~np.asarray(agree, dtype=bool)]
    if faulty.empty:
        return Check("checked", f"{subject}: all {len(lines):,} agree with {against}.")
    first = ", ".join(f"{key} {value}" for key, value in faulty.iloc[0].filter(KEYS).items())
    share = f"{len(faulty):,} of {len(lines):,}"
    return Check("failed", f"{subject}: {share} differ from {against}, first at {first}.")


def alike(ours: object, theirs: object) -> bool:
    """Whether two attributions are the same, but for publishing and another processor."""
    first, second = np.asarray(ours, float), np.asarray(theirs, float)
    return first.shape == second.shape and np.allclose(first, second, rtol=0.02, atol=1e-4)


def _sources(results: Outcome, folder: Path) -> Iterator[Check]:
    for name in results.description.users_methods:
        files = results.description.methods[name].files
        changed = [
            source_path(name, file)
            for file, checksum in files.items()
            if not _holds(folder / source_path(name, file), results.sources.get(checksum))
        ]
        if changed:
            yield Check("failed", f"The source {listed(changed)} is missing, or not the run's.")
        elif files:
            yield Check("checked", f"The source of {name} has the hashes that the run recorded.")
        else:
            yield Check("not checked", f"The source of {name}, which the folder does not have.")


def _holds(path: Path, content: bytes | None) -> bool:
    return path.is_file() and path.read_bytes() == content


def _scores(results: Outcome) -> Iterator[Check]:
    run, metrics = results.description, model_free_metrics(results.masks)
    for subject, stored in {"Scores": results.scores, "Snapshots": results.snapshots}.items():
        if stored is not None:
            anew = add_metrics(stored, results.masks, run.mask_kinds, metrics)
            agree = faithful(stored, anew, metrics)
            yield compared(stored, agree, subject, "those of their attributions")
    if others := [own.title for own in run.metrics_in(results.scores) if own not in metrics]:
        yield Check("not checked", f"The values of {listed(others)}, which need a model or code.")


def _predictions(results: Outcome) -> Check:
    tested = results.predictions
    likeliest = tested[[*CELL, *ROW]].assign(likeliest=tested["probabilities"].map(np.argmax))
    lines = pd.concat([tested, results.scores]).filter([*KEYS, "prediction"])
    lines = lines.merge(likeliest, how="left").fillna({"method": "none"})
    agree = lines["prediction"] == lines["likeliest"]
    return compared(lines, agree, "Predicted classes", "the stored probabilities")


def _controls(results: Outcome) -> Iterator[Check]:
    run, table = results.description, results.controls
    stated = [record for record in run.controls if record.score is not None]
    stored = {} if table is None else dict(list(table.groupby(["key", "method"])))
    for key, method in stored.keys() - {(own.key, own.method) for own in run.controls}:
        yield Check("failed", f"The control {key} of {method} has attributions and no record.")
    records, agree = [own for own in stated if own.key], []
    for record in records:
        rows = stored.get((record.key, record.method))
        kind = run.datasets[record.dataset].mask
        anew = None if rows is None else with_estimate(record, rows, kind)
        both = [pd.DataFrame([own.model_dump()]) for own in (record, anew) if own]
        agree.append(len(both) == 2 and not _differing(*both))
    if records:
        lines = pd.DataFrame(own.model_dump() for own in records)
        yield compared(lines, agree, "Controls", "those of their attributions")
    if len(records) < len(stated):
        yield Check("not checked", "Controls whose attributions the run did not keep.")


def _summaries(results: Outcome, folder: Path) -> Iterator[Check]:
    files = {
        "summary.csv": results.summary,
        "ranking.csv": results.ranking(),
        "contrasts.csv": results.contrasts(),
    }
    if results.snapshots is not None:
        files["trajectory.csv"] = results.trajectory
    faults = []
    for name, table in files.items():
        try:
            saved = pd.read_csv(folder / name)
        except (OSError, ValueError):
            faults.append(f"{name} is missing or unreadable")
            continue
        if columns := _differing(saved, pd.read_csv(StringIO(as_csv(table)))):
            faults.append(f"{name} differs from what the scores give, in {listed(columns[:3])}")
    if not faults:
        yield Check("checked", f"Every mean, interval, test and rank in {listed(files)}.")
        return
    others = "A report with other choices, or another version, also writes other tables."
    yield Check("failed", f"{'; '.join(faults)}. {others}")


def _differing(saved: pd.DataFrame, anew: pd.DataFrame) -> list[str]:
    if len(saved) != len(anew):
        return ["its number of lines"]

    def is_same(a: pd.Series, b: pd.Series) -> bool:
        if a.dtype.kind in "fi" and b.dtype.kind in "fi":
            return np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True)
        return a.equals(b)

    columns = dict.fromkeys([*anew, *saved])
    return [c for c in columns if not (c in saved and c in anew and is_same(saved[c], anew[c]))]


def _masks(results: Outcome, data: object, encoding: str | None, cache: str | Path | None) -> Check:
    run = results.description
    if (source := built_in_source(run) if data is None else data) is None:
        return Check("not checked", "The masks, since the data was not given with --data.")
    rows = rows_of(results, find_data(run, source, encoding, cache))
    agree = [
        row and all(np.array_equal(line.get(name), own) for name, own in mask_record(row).items())
        for row, line in zip(rows, results.masks.to_dict("records"), strict=True)
    ]
    return compared(results.masks, agree, "Masks", "the data")


def _rivals(results: Outcome) -> Iterator[Check]:
    """Compare the built-in methods' attributions with those that the package ships."""
    run = results.description
    shipped = dict(_shipped(run))
    places = results.scores[KEYS].astype({"sentence_idx": str}).itertuples(index=False, name=None)
    theirs = list(map(shipped.get, places))
    lines = results.scores.assign(theirs=theirs).dropna(subset="theirs")
    if len(lines):
        agree = list(map(alike, lines["attribution"], lines["theirs"]))
        yield compared(lines, agree, "The rivals' attributions", "the package's")
    if left := len(results.scores) - len(lines):
        text = f"That the methods give the other {several(left, 'attribution')}"
        yield Check("not checked", f"{text}: files alone show consistency, never honesty.")


def _shipped(run: Run) -> Iterator[tuple[tuple[object, ...], np.ndarray]]:
    if not run.is_centred:
        return
    cells = {cell.weights: cell for cell in run.cells}
    folders = [layer_folder(own.layer) for own in suite.REFERENCES if own.layer]
    for path in (file for folder in folders for file in folder.glob(f"attributions/*/*.{KEY}")):
        (inputs,) = json.loads(path.read_bytes())
        cell, name = cells.get(inputs.get("weights")), inputs["method"]
        if not (cell and (method := run.methods.get(name)) and method.version == inputs["version"]):
            continue
        settings = method.settings | run.models[cell.model].tuned.get(name, {})
        is_same = all(settings.get(key, own) == own for key, own in inputs["settings"].items())
        if is_same and run.settings.get("precision") == inputs["precision"]:
            rows = pq.ParquetFile(next(path.parent.glob("*.rows.parquet"))).read()
            for idx, target, scores in rows.select([*ROW, "attribution"]).to_pandas().to_numpy():
                yield (*cell.classifier, cell.seed, name, idx, target), normalised(scores)
