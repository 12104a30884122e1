"""Scoring a finished run by further metrics, built in or a user's, from its attributions."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import isinf
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gecobench.errors import InputError
from gecobench.migrations.runs import keeps_values
from gecobench.results.record import MetricRecord, Run
from gecobench.results.summary import is_own_column
from gecobench.scoring.metrics import METRICS, RANK_SCORE, Metric, SentenceError, add_metrics
from gecobench.users_code import FileFunction, describe, name_of, unwrapped
from gecobench.validation import match_name

SentenceMetric = Callable[[np.ndarray, np.ndarray], Any]
"""From the words' absolute scores, which sum to 1, and their boolean mask, to a number. NaN leaves
the sentence out. Higher is better, unless the function has `higher_is_better = False`."""

Wanted = str | SentenceMetric
"""A metric's name, a user's function, or "FILE.py:FUNCTION"."""

_OLD_CONTROL = "not since the rank score's definition changed"


def find_metric(wanted: Wanted | Metric, known: Iterable[Metric] = METRICS.values()) -> Metric:
    """One of the `known` metrics, or a user's. It needs no run, so a study can check it first."""
    if isinstance(wanted, Metric):
        return wanted
    by_name = {metric.name: metric for metric in known}
    if isinstance(wanted, str) and not names_a_file(wanted):
        spellings = {name: [each.title, each.heading, each.mean] for name, each in by_name.items()}
        return by_name[match_name("metric", wanted, spellings)]
    metric = users_metric(wanted)
    if is_own_column(metric.name):
        raise InputError(f"the tables need the name {metric.name}: give your metric another")
    return metric


def rescored(
    run: Run, scores: pd.DataFrame, masks: pd.DataFrame, metrics: Sequence[Metric]
) -> tuple[Run, pd.DataFrame]:
    """The description and the scores with `metrics`. A user's function is always called anew."""
    if not (new := _new(run, scores, metrics)):
        return run, scores
    for metric in new:
        if metric.reads_model:
            raise InputError(f"{metric.name} needs the model: run the study with --faithfulness")
    scores = add_metrics(scores, masks, run.mask_kinds, new)
    users = [each for each in new if each.name not in METRICS]
    for metric in users:
        if len(scores) and scores[metric.name].isna().all():
            raise InputError(f"metric {metric.name} returned NaN for every sentence")
    if versions := {each.name: each.version for each in new if each not in users}:
        run = run.changed(metrics=run.metrics | versions)
    if run.is_published:
        run = run.changed(from_rounded=sorted({*run.from_rounded, *(each.name for each in new)}))
    if records := {m.name: MetricRecord(higher_is_better=m.higher_is_better) for m in users}:
        run = run.changed(users_metrics=run.users_metrics | records)
    return run, scores


def rescored_snapshots(
    run: Run, snapshots: pd.DataFrame | None, masks: pd.DataFrame, metrics: Sequence[Metric]
) -> pd.DataFrame | None:
    """The snapshots with those of `metrics` that their attributions are enough for."""
    if snapshots is None:
        return None
    new = [each for each in _new(run, snapshots, metrics) if not each.reads_model]
    return add_metrics(snapshots, masks, run.mask_kinds, new) if new else snapshots


def outdated(run: Run) -> list[str]:
    """The metrics that the run may have computed by another definition than today's."""
    versions = {name: run.metrics.get(name, own.version) for name, own in METRICS.items()}
    return [
        name
        for name, version in versions.items()
        if version != METRICS[name].version and not keeps_values(name, version)
    ]


def without_outdated(run: Run) -> Run:
    """The description once those metrics' values are gone, with a note on any that is lost."""
    for metric in (METRICS[name] for name in outdated(run)):
        run = run.changed(metrics=run.metrics | {metric.name: metric.version})
        if metric.reads_model:
            note = f"Left out {metric.title}, whose definition has changed: run the study again."
            run = run.changed(notes=[*run.notes, note])
        if metric.name == RANK_SCORE.name:
            gone = dict.fromkeys(("score", "low", "high")) | {"skipped": _OLD_CONTROL}
            run = run.changed(controls=[each.changed(**gone) for each in run.controls])
    return run


def _new(run: Run, scores: pd.DataFrame, metrics: Iterable[Metric]) -> list[Metric]:
    known = run.known_metrics
    return [each for each in metrics if each.name not in scores or each != known.get(each.name)]


def names_a_file(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


def users_metric(wanted: str | SentenceMetric) -> Metric:
    """The metric of a function, or of "FILE.py:FUNCTION"."""
    function, name = _in_file(wanted) if isinstance(wanted, str) else (wanted, name_of(wanted))
    if not callable(function):
        raise InputError(f"a metric is a name or a function, not {reprlib.repr(function)}")
    if name == "<lambda>":
        raise InputError("a metric needs a name for the tables: define it with def, not lambda")
    try:
        inspect.signature(function).bind("scores", "mask")
    except (TypeError, ValueError):
        raise InputError(f"metric {name} must take (scores, mask)") from None
    higher = bool(getattr(unwrapped(function), "higher_is_better", True))
    return Metric(name, name, name, partial(_each, function, name), 1, higher_is_better=higher)


def _in_file(text: str) -> tuple[Any, str]:
    if text.endswith(".py"):
        raise InputError(f"name the function in the file too, as in {text}:my_metric")
    file, _, name = text.rpartition(":")
    return FileFunction(Path(file), name), name


def _each(function: SentenceMetric, name: str, scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    values = np.empty(len(scores))
    # Copies, since the function may change what it is given.
    for row, sentence in enumerate(zip(scores.copy(), masks.copy(), strict=True)):
        try:
            value = function(*sentence)
        except (Exception, SystemExit) as error:
            raise SentenceError(row, f"metric {name} failed: {describe(error)}") from error
        if (number := _number(value)) is None or isinf(number):
            shown = " ".join(reprlib.repr(value).split())
            raise SentenceError(row, f"metric {name} must return one finite number, not {shown}")
        values[row] = number
    return values


def _number(value: Any) -> float | None:
    if isinstance(value, str | bytes | complex) or getattr(value, "ndim", 0) > 0:
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
