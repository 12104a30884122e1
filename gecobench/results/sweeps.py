"""Sweeps of regimes: the scores of regimes that differ only in some settings, as curves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from gecobench.results.record import Run
from gecobench.results.summary import KEYS
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE

CURVE = ["dataset", "model", "sweep", "held"]
"""With the method, the columns that identify a curve."""

Point = Mapping[str, Any]


def sweep_curves(run: Run, summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's lines for the points of sweeps, in the order of their curves.

    A curve runs along the `setting` that has the most values, and `value` is that one's. There is
    a curve for each choice of the other settings, which `held` gives.
    """
    columns = ["model", "regime", "sweep", "held", "setting", "value"]
    points = pd.DataFrame(list(_points(run)), columns=columns)
    scored = summary[~summary["method"].isin(run.sweep_methods)]
    values = ["n", "accuracy", *MASS_ACCURACY.estimate, *RANK_SCORE.estimate, "admitted"]
    table = points.reset_index().merge(scored.filter([*KEYS, *values]), on=["model", "regime"])
    table = run.in_order(table, ["method"]).sort_values("index", kind="stable")
    order = [*CURVE, "setting", "value", "regime", "method"]
    return run.in_order(table.filter([*order, *values]), ["dataset"])


def _points(run: Run) -> Iterator[tuple[str, ...]]:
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
