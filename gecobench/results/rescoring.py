"""Scoring a finished run by further metrics, from its stored attributions."""

from collections.abc import Iterable, Sequence

import pandas as pd

from gecobench.errors import InputError
from gecobench.results.record import MetricRecord, Run
from gecobench.results.summary import is_own_column
from gecobench.scoring.metrics import METRICS, RANK_SCORE, Metric, add_metrics
from gecobench.scoring.users_metric import SentenceMetric, names_a_file, users_metric
from gecobench.validation import match_name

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
    return [
        name for name, own in METRICS.items() if run.metrics.get(name, own.version) != own.version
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
