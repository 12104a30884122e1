"""Comparing classifiers: contrasts, scores during training, and sweeps of a regime's settings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.summary import (
    KEYS,
    Refusals,
    counterparts,
    estimates_of_each,
    is_admitted,
    mark_rows,
)
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE, Metric
from gecobench.scoring.statistics import holm
from gecobench.validation import match_name

CONTRASTED = ("regime", "model")
"""What the two sides of a contrast may differ in."""

_USUAL_REGIME = "c"
_FAMILY = ["dataset", "model", "metric", "between"]
_COLUMNS = """dataset model method metric regime against difference low high p p_holm n groups
between admitted accuracy accuracy_against steps steps_against""".split()  # noqa: SIM905


def contrast_table(
    run: Run, marked: pd.DataFrame, refused: Refusals, sides: pd.DataFrame, against: str | None
) -> pd.DataFrame:
    """Return the table of `contrasts.csv`, `against` a regime or a model, or else the usual ones.

    A pair is one row, explained by one method with one seed, that counts on both classifiers.
    Holm's correction covers the methods and regimes of one `_FAMILY`.
    """
    rows = marked[marked["counted"]]
    references = dict.fromkeys(CONTRASTED) if against is None else _named(run, against)
    metrics = run.metrics_in(rows)
    found = [
        table
        for axis, name in references.items()
        if len(run.entries(axis)) > 1 and len(table := _between(run, rows, axis, name, metrics))
    ]
    if not found:
        return pd.DataFrame(columns=_COLUMNS).astype({"p_holm": float, "admitted": bool})
    table = pd.concat(found, ignore_index=True)
    table["p_holm"] = table.groupby(_FAMILY)["p"].transform(holm)
    table["admitted"] = is_admitted(table, refused) & is_admitted(other_side(table), refused)
    others = other_side(table).join(sides, on=CLASSIFIER)[list(sides)].add_suffix("_against")
    return table.join(sides, on=CLASSIFIER).join(others)[_COLUMNS]


def sides_of(accuracy: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """Return each classifier's test accuracy, and the mean steps behind its weights."""
    sides = accuracy.set_index(CLASSIFIER)[["accuracy"]]
    kept = training[training["kept"].astype(bool)].reindex(columns=[*CLASSIFIER, "steps"])
    steps = kept.astype({"steps": float}).groupby(CLASSIFIER)["steps"].mean(skipna=False)
    return sides.assign(steps=steps.reindex(sides.index, fill_value=0))


def other_side(contrasts: pd.DataFrame) -> pd.DataFrame:
    """The classifier that each line is measured against."""
    swapped = {
        a: contrasts[a].mask(contrasts["between"] == a, contrasts["against"]) for a in CONTRASTED
    }
    return contrasts[CLASSIFIER].assign(**swapped)


def _named(run: Run, text: str) -> dict[str, str | None]:
    spellings = run.spellings("model") | run.spellings("regime")
    name = match_name("regime or model", text, spellings)
    return {"regime" if name in run.regimes else "model": name}


def _between(
    run: Run, rows: pd.DataFrame, axis: str, name: str | None, metrics: Sequence[Metric]
) -> pd.DataFrame:
    shared = [key for key in CLASSIFIER if key != axis]
    rows = rows.join(_references(run, rows, axis, name), on=shared)
    is_reference, names = rows[axis] == rows["against"], [metric.name for metric in metrics]
    gaps = rows[names] - counterparts(rows, is_reference, [*shared, "seed", "method"], names)
    paired = ~is_reference & gaps.notna().any(axis=1)
    columns, widest = (gaps[own][paired] for own in names), [own.widest for own in metrics]
    tables = estimates_of_each(rows[paired], [*KEYS, "against"], columns, widest)
    table = pd.concat(dict(zip(names, tables, strict=True)), names=["metric"]).reset_index()
    table = table[table["n"] > 0].rename(columns={"mean": "difference"})
    return run.in_order(table.assign(between=axis))


def _references(run: Run, rows: pd.DataFrame, axis: str, name: str | None) -> pd.Series:
    """Return what to contrast with, by the other two axes: `name`, or else the first there is."""
    order = [_USUAL_REGIME, *run.regimes] if axis == "regime" else [*run.models]
    present = rows[CLASSIFIER].drop_duplicates()
    by_others = present.groupby([key for key in CLASSIFIER if key != axis])[axis]
    return by_others.agg(lambda own: name or min(own, key=order.index)).rename("against")


_POINT = [*CLASSIFIER, "step"]
_FIRST = [*KEYS, "step", "accuracy", MASS_ACCURACY.mean, RANK_SCORE.mean]


def trajectory_table(
    run: Run,
    snapshots: pd.DataFrame | None,
    marked: pd.DataFrame,
    predictions: pd.DataFrame,
    refused: Refusals,
) -> pd.DataFrame:
    """Return the table of `trajectory.csv`, given the finished classifiers' rows and predictions.

    Every point of a curve rests on the same rows and seeds. So all explained rows with a mask
    count, whatever the prediction, and a seed that has stopped goes on as its finished classifier.
    """
    if snapshots is None or not run.snapshots:
        return pd.DataFrame(columns=_FIRST)
    points = _points(run, predictions)
    taken = mark_rows(snapshots, "all", other_task=False)
    curves = taken[KEYS].drop_duplicates()
    finished = points.loc[points["finished"], [*CELL, "step"]].merge(curves).merge(marked)
    both = [taken, finished.filter(taken.columns)] if len(finished) else [taken]
    rows = mark_rows(pd.concat(both), "all", other_task=False)
    rows, keys = rows[rows["counted"]], [*KEYS, "step"]

    table = rows.groupby(keys).agg(n=("seed", "size"), seeds=("seed", "nunique"))
    metrics = run.metrics_in(taken, reads_model=False)
    tables = estimates_of_each(rows, keys, (rows[metric.name] for metric in metrics))
    for metric, found in zip(metrics, tables, strict=True):
        table[metric.estimate] = found[["mean", "low", "high"]]
    accuracy = points.groupby(_POINT).agg(
        accuracy=("accuracy", "mean"),
        accuracy_min=("accuracy", "min"),
        accuracy_max=("accuracy", "max"),
        seeds_finished=("finished", "sum"),
    )
    table = table.reset_index().join(accuracy, on=_POINT)
    table["admitted"] = is_admitted(table, refused)
    return run.in_order(table[[*_FIRST, *table.columns.drop(_FIRST)]])


def _points(run: Run, predictions: pd.DataFrame) -> pd.DataFrame:
    """Each seed's accuracy at each of its regime's steps, and whether it had `finished` before."""
    taken = pd.DataFrame(
        [(*each.classifier, each.seed, each.step, each.accuracy) for each in run.snapshots],
        columns=[*CELL, "step", "accuracy"],
    )
    right = predictions[CELL].assign(final=predictions["prediction"] == predictions["target"])
    seeds = taken.groupby(CELL).agg(last=("step", "max")).join(right.groupby(CELL).mean())
    points = seeds.reset_index().merge(taken[_POINT].drop_duplicates()).merge(taken, how="left")
    finished = points["step"] > points["last"]
    points["accuracy"] = points["accuracy"].mask(finished, points["final"])
    return points.assign(finished=finished)


CURVE = ["dataset", "model", "sweep", "held"]
"""With the method, the columns that identify a curve."""

Point = Mapping[str, Any]


def sweep_curves(run: Run, summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's lines for the points of sweeps, in the order of their curves.

    A curve runs along the `setting` that has the most values, and `value` is that one's. There is
    a curve for each choice of the other settings, which `held` gives.
    """
    columns = ["model", "regime", "sweep", "held", "setting", "value"]
    points = pd.DataFrame(list(_swept(run)), columns=columns)
    scored = summary[~summary["method"].isin(run.sweep_methods)]
    values = ["n", "accuracy", *MASS_ACCURACY.estimate, *RANK_SCORE.estimate, "admitted"]
    table = points.reset_index().merge(scored.filter([*KEYS, *values]), on=["model", "regime"])
    table = run.in_order(table, ["method"]).sort_values("index", kind="stable")
    order = [*CURVE, "setting", "value", "regime", "method"]
    return run.in_order(table.filter([*order, *values]), ["dataset"])


def _swept(run: Run) -> Iterator[tuple[str, ...]]:
    for model in run.models:
        sweeps: dict[str, dict[str, Point]] = defaultdict(dict)
        for name in run.models[model].regimes:
            regime = run.regimes[name]
            if regime.sweep_of and regime.point:
                sweeps[regime.sweep_of][name] = regime.point
        for sweep, points in sweeps.items():
            yield from ((model, name, sweep, *rest) for name, *rest in _along_curves(points))


def _along_curves(points: Mapping[str, Point]) -> Iterator[tuple[str, str, str, str]]:
    """Each regime with its `held`, `setting` and `value`. Numbers rise; others keep their order."""
    settings = dict.fromkeys(setting for point in points.values() for setting in point)
    along = max(settings, key=lambda s: len({_written(each.get(s)) for each in points.values()}))
    curves = defaultdict(list)
    for name, point in points.items():
        held = ", ".join(f"{s}={_written(value)}" for s, value in point.items() if s != along)
        curves[held].append((name, point.get(along)))
    for held, own in curves.items():
        if all(isinstance(value, int | float) for _, value in own):
            own.sort(key=lambda pair: pair[1] or 0)
        yield from ((name, held, along, _written(value)) for name, value in own)


def _written(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_written, value)) or "none"
    return "default" if value is None else str(value)
