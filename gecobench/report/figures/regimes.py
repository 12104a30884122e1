"""Figures of fine-tuning itself: contrasts, correctness during training, and sweeps."""

from collections.abc import Iterator, Sequence
from math import log10

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Footer, Grid, Key, Panel, by_classifier, data_of
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import INK, Look, series_look, told_apart, width_of
from gecobench.results.contrasts import other_side
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Results
from gecobench.results.sweeps import CURVE, sweep_curves
from gecobench.results.wording import (
    CURVES_ROWS,
    SIGNIFICANT,
    contrast_label,
    counted_rows,
    method_label,
    place,
)
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE, Metric

METRICS = {"": MASS_ACCURACY, "-rank-score": RANK_SCORE}
"""Each by the ending of its figures' names."""

_ACCURACY: marks.Style = {"color": INK, "ls": (0, (3, 1.2)), "lw": 1, "marker": ".", "ms": 2.5}
_ACCURACY_KEY = "Test accuracy"
_LONGEST_LEVEL_LABELS = 1.4
"""The inches of values that fit side by side below a sweep's panel."""


def between_regimes(results: Results) -> Iterator[Grid]:
    yield from _forest(results, "regime", "contrasts")


def between_models(results: Results) -> Iterator[Grid]:
    yield from _forest(results, "model", "contrasts-models")


def _forest(results: Results, between: str, name: str) -> Iterator[Grid]:
    run, table = results.description, results.contrasts()
    looks = {metric.name: series_look(i) for i, metric in enumerate(METRICS.values())}
    shown = (table["between"] == between) & table["metric"].isin(list(looks))
    # A single group has no interval, and would look like the most exact point of all.
    table = table[shown & run.model_based(table) & table["low"].notna()]
    if table.empty:
        return
    methods, reach = Levels.of(run, "method", table), table[["low", "high"]].abs().max().max()

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, pd.Series([-reach - 1e-12, reach]))
        marks.stripe(axes, len(methods))
        for index, (metric, look) in enumerate(looks.items()):
            some = own[own["metric"] == metric]
            y = methods.rows(some) + marks.stacked(index, len(looks))
            marks.forest(axes, y, some, ["low", "high"], look)
        methods.mark_absent(axes, own)

    sides = table.groupby([*CLASSIFIER, "against"], sort=False)
    yield Grid(
        name,
        f"Contrasts between {between}s",
        f"Each method's mean difference between two {between}s, on the pairs of "
        f"{counted_rows(run.rows)} that both have. Methods that ignore the model are left out.",
        [
            Panel(
                place(run, *of), contrast_label(run, regime, between, other), own, other_side(own)
            )
            for (*of, regime, other), own in sides
        ],
        paint,
        x_label="Difference",
        rows=methods.labels,
        row_height=0.16,
        narrowest=marks.ROOM_FOR_DIFFERENCES,
        footer=lambda _: [
            *marks.legend((m.heading, looks[m.name]) for m in METRICS.values()),
            f"Lines are 95% intervals. Filled: p < {SIGNIFICANT}, Holm-corrected over the regimes "
            "and methods of that dataset, model and metric.",
            *methods.notes,
        ],
    )


def trajectory(results: Results) -> Iterator[Grid]:
    run, table = results.description, results.trajectory
    table = table[~table["method"].isin(run.sweep_methods)]
    for ending, metric in METRICS.items() if len(table) else ():
        yield _against_steps(run, table, metric, f"trajectory{ending}")


def _against_steps(run: Run, table: pd.DataFrame, metric: Metric, name: str) -> Grid:
    methods, last = Levels.of(run, "method", table), max(table["step"].max(), 10)
    ticks = [0, *(10**power for power in range(int(log10(last)) + 1))]

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        marks.x_axis(axes, 0, last, ticks)
        _score_axis(axes, table, metric)
        for method, some in own.groupby("method", sort=False):
            _curve(axes, some["step"], some, metric, methods.looks[method])
        steps = own.drop_duplicates("step").sort_values("step")
        axes.plot(steps["step"], steps["accuracy"], **_ACCURACY)

    return Grid(
        name,
        f"{metric.heading} during training",
        f"Mean {metric.title} at each snapshot, with its 95% interval, on {CURVES_ROWS}. Accuracy "
        "is on the whole test split.",
        by_classifier(run, table),
        paint,
        x_label="Training step (log scale)",
        y_label=f"{metric.heading}, accuracy",
        height=_height(methods),
        narrowest=1.5,
        footer=lambda shown: [_accuracy_key(), *_of_snapshots(shown), *methods.legend(shown)],
    )


def against_accuracy(results: Results) -> Iterator[Grid]:
    run, table = results.description, results.trajectory
    table = table[run.model_based(table)]
    for ending, metric in METRICS.items() if len(table) else ():
        yield _against_accuracy(run, table, metric, f"trajectory-accuracy{ending}")


def _against_accuracy(run: Run, table: pd.DataFrame, metric: Metric, name: str) -> Grid:
    regimes, keys = Levels.of(run, "regime", table), ["dataset", "model", "method"]
    lowest = min(int(table["accuracy"].min() * 10) / 10, 0.8)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.x_axis(axes, lowest, 1, [lowest, round((lowest + 1) / 2, 2), 1])
        _score_axis(axes, table, metric)
        for regime, some in own.groupby("regime", sort=False):
            _curve(axes, some["accuracy"], some, metric, regimes.looks[regime])

    panels = run.in_order(table, keys).groupby(keys, sort=False)
    return Grid(
        name,
        f"{metric.heading} against accuracy",
        f"A line joins a regime's snapshots in the order of training. Mean {metric.title} is on "
        f"{CURVES_ROWS}, with its 95% interval. Lines that lie apart at one accuracy differ in "
        "more than how well the task is learnt.",
        [Panel(place(run, *of), method_label(run, method), own) for (*of, method), own in panels],
        paint,
        x_label=_ACCURACY_KEY,
        y_label=metric.heading,
        height=1.1,
        narrowest=1.1,
        footer=lambda shown: [
            *regimes.legend(shown),
            *_of_snapshots(shown),
            *Levels.of(run, "method", data_of(shown)).notes,
        ],
    )


def _accuracy_key() -> Key:
    return _ACCURACY_KEY, marks.key(**_ACCURACY)


def _of_snapshots(panels: Sequence[Panel]) -> Iterator[str]:
    yield f"Scored on {CURVES_ROWS}."
    if data_of(panels)["seeds_finished"].any():
        yield "Hollow: some seeds had stopped before that step, and enter as they ended."


def sweeps(results: Results) -> Iterator[Grid]:
    run = results.description
    table = sweep_curves(run, results.summary)
    for ending, metric in METRICS.items() if len(table) else ():
        yield _along_sweeps(run, table, metric, f"sweeps{ending}")


def _along_sweeps(run: Run, table: pd.DataFrame, metric: Metric, name: str) -> Grid:
    methods, curves = Levels.of(run, "method", table), table.groupby(CURVE, sort=False)
    values = table["value"].unique().tolist()
    labels = dict(zip(values, told_apart(values, 1.1), strict=True))
    longest, most = max(map(width_of, labels.values())), curves["regime"].nunique().max()
    upright = (longest + 0.05) * most > _LONGEST_LEVEL_LABELS

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        points = own.drop_duplicates("regime")
        x = {regime: index for index, regime in enumerate(points["regime"])}
        axes.set_xticks(range(len(x)), points["value"].map(labels), rotation=90 * upright)
        axes.set_xlim(-0.5, len(x) - 0.5)
        _score_axis(axes, table, metric)
        for method, some in own.groupby("method", sort=False):
            _curve(axes, some["regime"].map(x), some, metric, methods.looks[method])
        axes.plot(range(len(x)), points["accuracy"], **_ACCURACY)

    panels = []
    for (dataset, model, sweep, held), own in curves:
        title = f"{sweep} by {own['setting'].iloc[0]}" + (f", at {held}" if held else "")
        panels.append(Panel(place(run, dataset, model), title, own))

    def footer(shown: Sequence[Panel]) -> Footer:
        yield _accuracy_key()
        if not data_of(shown)["admitted"].all():
            yield "Hollow: a point that is not admitted."
        yield from methods.legend(shown)

    return Grid(
        name,
        f"{metric.heading} along sweeps",
        f"Mean {metric.title} at each point of a sweep, on its {counted_rows(run.rows)}, with its "
        "95% interval. Accuracy is on the whole test split.",
        panels,
        paint,
        x_label="The setting's values, evenly spaced",
        y_label=f"{metric.heading}, accuracy",
        height=_height(methods),
        narrowest=max(_LONGEST_LEVEL_LABELS, 0.11 * most),
        tick_room=longest + 0.1 if upright else Grid.tick_room,
        footer=footer,
    )


def _height(curves: Levels) -> float:
    return 1.9 if len(curves) > 10 else 1.2


def _score_axis(axes: Axes, table: pd.DataFrame, metric: Metric) -> None:
    """From 0 to 1, or from lower down if a score is below chance."""
    marks.unit_y(axes)
    axes.set_ylim(bottom=min(table[metric.estimate].fillna(0).min().min(), 0) - 0.05)


def _curve(axes: Axes, x: pd.Series, points: pd.DataFrame, metric: Metric, look: Look) -> None:
    """A point is hollow if some of its seeds had finished or, in a sweep, if it is not admitted."""
    y = points[metric.mean]
    axes.vlines(x, points[metric.low], points[metric.high], color=look.colour, lw=0.5)
    axes.plot(x, y, **marks.line(look))
    solid = points["seeds_finished"] == 0 if "step" in points else points["admitted"]
    for filled in solid.unique():
        axes.plot(x[solid == filled], y[solid == filled], **marks.marker(look, 3, filled=filled))
