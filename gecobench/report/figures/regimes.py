"""Figures of the regimes: how they differ, how they learn, and how well they classify."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, log10

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Footer, Grid, Panel, by_classifier, by_dataset, data_of
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import INK, Look, series_look, told_apart, width_of
from gecobench.report.wording import CURVES_ROWS, contrast_label, counted_rows, method_label
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.regimes import CURVE, other_side, sweep_curves
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE, Metric
from gecobench.text import ABSENT, SIGNIFICANT, percent

_ACCURACY: marks.Style = {"color": INK, "ls": (0, (3, 1.2)), "lw": 1, "marker": ".", "ms": 2.5}
_ACCURACY_LABEL = "Test accuracy"
_LONGEST_LEVEL_LABELS = 1.4
"""The inches of values that fit side by side below a sweep's panel."""


def contrasts(results: Outcome, between: str) -> Grid | None:
    run, table = results.description, results.contrasts()
    metrics = MASS_ACCURACY, RANK_SCORE
    looks = {metric.name: series_look(i) for i, metric in enumerate(metrics)}
    shown = (table["between"] == between) & table["metric"].isin(list(looks))
    # A single group has no interval, and would look like the most exact point of all.
    table = table[shown & run.model_based(table) & table["low"].notna()]
    if table.empty:
        return None
    methods, reach = Levels.of(run, "method", table), table[["low", "high"]].abs().max().max()

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, pd.Series([-reach - 1e-12, reach]))
        marks.stripe(axes, len(methods))
        for index, (metric, look) in enumerate(looks.items()):
            some = own[own["metric"] == metric]
            y = methods.rows(some) + marks.stacked(index, len(looks))
            marks.forest(axes, y, some, ["low", "high"], look)
        methods.mark_absent(axes, own)

    def panel(own: pd.DataFrame) -> Panel:
        row = own.iloc[0]
        both = f"{percent(row.accuracy)} / {percent(row.accuracy_against)}"
        if row.steps + row.steps_against > 0:
            both += f"; {row.steps:,.0f} / {row.steps_against:,.0f} steps"
        title = f"{contrast_label(run, row.regime, between, row.against)} ({both})"
        return Panel(run.place(row.dataset, row.model), title, own, other_side(own))

    sides = table.groupby([*CLASSIFIER, "against"], sort=False)
    return Grid(
        f"Contrasts between {between}s",
        f"Each method's mean difference between two {between}s, on the pairs of "
        f"{counted_rows(run.rows)} that both have. Methods that ignore the model are left out.",
        [panel(own) for _, own in sides],
        paint,
        x_label="Difference",
        rows=methods.labels,
        row_height=0.16,
        narrowest=marks.ROOM_FOR_DIFFERENCES,
        footer=lambda _: [
            *marks.legend((m.heading, looks[m.name]) for m in metrics),
            f"Lines are 95% intervals. Filled: p < {SIGNIFICANT}, Holm-corrected over the regimes "
            "and methods of that dataset, model and metric. Titles give each side's accuracy.",
            *methods.notes,
        ],
    )


def trajectory(results: Outcome, metric: Metric) -> Grid | None:
    run, table = results.description, results.trajectory
    table = table[~table["method"].isin(run.sweep_methods)]
    if table.empty:
        return None
    methods, last = Levels.of(run, "method", table), max(table["step"].max(), 10)
    ticks = [0, *(10**power for power in range(int(log10(last)) + 1))]

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        marks.x_axis(axes, 0, last, ticks)
        marks.score_y(axes, table, metric)
        for method, some in own.groupby("method", sort=False):
            _curve(axes, some["step"], some, metric, methods.looks[method])
        steps = own.drop_duplicates("step").sort_values("step")
        axes.plot(steps["step"], steps["accuracy"], **_ACCURACY)

    return Grid(
        f"{metric.heading} during training",
        f"Mean {metric.title} at each snapshot, with its 95% interval, on {CURVES_ROWS}. Accuracy "
        "is on the whole test split.",
        by_classifier(run, table),
        paint,
        x_label="Training step (log scale)",
        y_label=f"{metric.heading}, accuracy",
        height=_height(methods),
        narrowest=1.5,
        footer=lambda shown: [
            (_ACCURACY_LABEL, marks.key(**_ACCURACY)),
            *_of_snapshots(shown),
            *methods.legend(shown),
        ],
    )


def against_accuracy(results: Outcome, metric: Metric) -> Grid | None:
    run, table = results.description, results.trajectory
    table = table[run.model_based(table)]
    if table.empty:
        return None
    regimes, keys = Levels.of(run, "regime", table), ["dataset", "model", "method"]
    lowest = min(int(table["accuracy"].min() * 10) / 10, 0.8)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.x_axis(axes, lowest, 1, [lowest, round((lowest + 1) / 2, 2), 1])
        marks.score_y(axes, table, metric)
        for regime, some in own.groupby("regime", sort=False):
            _curve(axes, some["accuracy"], some, metric, regimes.looks[regime])

    panels = run.in_order(table, keys).groupby(keys, sort=False)
    return Grid(
        f"{metric.heading} against accuracy",
        f"A line joins a regime's snapshots in the order of training. Mean {metric.title} is on "
        f"{CURVES_ROWS}, with its 95% interval. Lines that lie apart at one accuracy differ in "
        "more than how well the task is learnt.",
        [Panel(run.place(*of), method_label(run, method), own) for (*of, method), own in panels],
        paint,
        x_label=_ACCURACY_LABEL,
        y_label=metric.heading,
        height=1.1,
        narrowest=1.1,
        footer=lambda shown: [
            *regimes.legend(shown),
            *_of_snapshots(shown),
            *Levels.of(run, "method", data_of(shown)).notes,
        ],
    )


def _of_snapshots(panels: Sequence[Panel]) -> Iterator[str]:
    yield f"Scored on {CURVES_ROWS}."
    if data_of(panels)["seeds_finished"].any():
        yield "Hollow: some seeds had stopped before that step, and enter as they ended."


def sweeps(results: Outcome, metric: Metric) -> Grid | None:
    run = results.description
    table = sweep_curves(run, results.summary)
    if table.empty:
        return None
    methods, curves = Levels.of(run, "method", table), table.groupby(CURVE, sort=False)
    values = table["value"].unique().tolist()
    labels = dict(zip(values, told_apart(values, 1.1), strict=True))
    longest, most = max(map(width_of, labels.values())), curves["regime"].nunique().max()
    upright = (longest + 0.05) * most > _LONGEST_LEVEL_LABELS

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        points = own.drop_duplicates("regime")
        x = {regime: index for index, regime in enumerate(points["regime"])}
        axes.set_xticks(range(len(x)), points["value"].map(labels), rotation=90 if upright else 0)
        axes.set_xlim(-0.5, len(x) - 0.5)
        marks.score_y(axes, table, metric)
        for method, some in own.groupby("method", sort=False):
            _curve(axes, some["regime"].map(x), some, metric, methods.looks[method])
        axes.plot(range(len(x)), points["accuracy"], **_ACCURACY)

    panels = []
    for (dataset, model, sweep, held), own in curves:
        title = f"{sweep} by {own['setting'].iloc[0]}" + (f", at {held}" if held else "")
        panels.append(Panel(run.place(dataset, model), title, own))

    def footer(shown: Sequence[Panel]) -> Footer:
        yield _ACCURACY_LABEL, marks.key(**_ACCURACY)
        if not data_of(shown)["admitted"].all():
            yield "Hollow: a point that is not admitted."
        yield from methods.legend(shown)

    return Grid(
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


def _curve(axes: Axes, x: pd.Series, points: pd.DataFrame, metric: Metric, look: Look) -> None:
    """Draw a curve, hollow where seeds had finished or, in a sweep, a point is not admitted."""
    y = points[metric.mean]
    axes.vlines(x, points[metric.low], points[metric.high], color=look.colour, lw=0.5)
    axes.plot(x, y, **marks.line(look))
    solid = points["seeds_finished"] == 0 if "step" in points else points["admitted"]
    for filled in solid.unique():
        axes.plot(x[solid == filled], y[solid == filled], **marks.marker(look, 3, filled=filled))


_SEED: marks.Style = {"marker": "|", "ms": 5, "mew": 0.6, "color": INK, "ls": ""}
_TRAIN: marks.Style = marks.line(series_look(0)) | {"marker": ".", "ms": 1.5}
_VALIDATION: marks.Style = _TRAIN | {"color": series_look(1).colour, "ls": (0, (3, 1))}
_KEPT: marks.Style = marks.marker(series_look(1)) | {"marker": "o", "ms": 3}
_MOST_NUMBERED_CLASSES = 10
_NUMBERED_CELL, _LABELLED_CELL = 0.24, 0.108
"""The side of a cell that holds a percentage, and of one that its class's name fits beside."""

_LARGEST_MATRIX = 6.5
_GUIDES = 5
"""A large matrix has a line after each so many classes, to lead the eye."""


def accuracy(results: Outcome) -> Grid | None:
    run, rows = results.description, _own_task(results)
    right = rows[CELL].assign(accuracy=rows["prediction"] == rows["target"])
    seeds = right.groupby(CELL, as_index=False).mean()
    regimes = Levels.of(run, "regime", seeds)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        means = own.groupby("regime")["accuracy"].mean()
        axes.barh(means.index.map(regimes.row_of), means, height=0.7, color="#c6d7e9")
        axes.plot(own["accuracy"], regimes.rows(own), **_SEED)
        axes.axvline(run.datasets[own["dataset"].iloc[0]].guessing, **marks.CHANCE)
        marks.unit_x(axes, spare=0.42)
        marks.write_values(axes, means.index.map(regimes.row_of), map(percent, means))
        regimes.mark_absent(axes, own)

    return Grid(
        "Accuracy",
        "Accuracy on the whole test split: the mean over seeds, and each seed.",
        by_dataset(run, seeds),
        paint,
        x_label=_ACCURACY_LABEL,
        rows=regimes.labels,
        narrowest=1,
        footer=lambda _: [("One seed", marks.key(**_SEED)), ("Chance", marks.key(**marks.CHANCE))],
        of_whole_split=True,
    )


def training(results: Outcome) -> Grid | None:
    epochs = results.training
    if epochs.empty:
        return None
    losses = epochs[["train_loss", "validation_loss"]].replace(np.inf, np.nan)
    top = marks.round_up(losses.max().max())
    ticks = [0, top / 2, top]

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        for _, curve in own.sort_values("epoch").groupby("seed"):
            axes.plot(curve["epoch"], curve["train_loss"], **_TRAIN)
            axes.plot(curve["epoch"], curve["validation_loss"], **_VALIDATION)
        kept = own[own["kept"].astype(bool)]
        axes.plot(kept["epoch"], kept["validation_loss"], **_KEPT)
        axes.set_ylim(-0.04 * top, 1.04 * top)
        marks.tick(axes.yaxis, ticks)
        last = max(own["epoch"].max(), 1)
        whole = MaxNLocator(3, integer=True).tick_values(0, last)
        marks.x_axis(axes, 0, last, [epoch for epoch in whole if 0 <= epoch <= last])

    samples = {"Training": _TRAIN, "Validation": _VALIDATION, "Epoch kept": _KEPT}
    return Grid(
        "Training curves",
        "The loss after each epoch, with a line for each seed.",
        by_classifier(results.description, epochs),
        paint,
        x_label="Epoch",
        y_label="Loss",
        height=0.8,
        narrowest=0.7,
        first_label_room=marks.tick_width(ticks) + 0.08,
        footer=lambda _: [(label, marks.key(**style)) for label, style in samples.items()],
        of_whole_split=True,
    )


def confusion(results: Outcome) -> Grid | None:
    run, rows = results.description, _own_task(results)
    counts = rows.groupby([*CLASSIFIER, "target", "prediction"]).size().reset_index(name="rows")
    labels = {name: told_apart(run.datasets[name].classes, 0.75) for name in set(counts["dataset"])}
    longest = max((width_of(label) for own in labels.values() for label in own), default=0)

    def classes_in(own: pd.DataFrame) -> list[str]:
        return labels[own["dataset"].iloc[0]]

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        classes = classes_in(own)
        matrix = np.zeros((len(classes), len(classes)))
        matrix[own["target"], own["prediction"]] = own["rows"]
        totals = matrix.sum(1, keepdims=True)
        _matrix(axes, matrix / np.where(totals, totals, np.nan), classes)

    def footer(panels: Sequence[Panel]) -> Footer:
        yield from marks.shades()
        if any(len(classes_in(panel.data)) > _MOST_NUMBERED_CLASSES for panel in panels):
            yield "Columns are in the order of the rows, so right answers lie on the diagonal."

    panels = [replace(p, side=_side(len(classes_in(p.data)))) for p in by_classifier(run, counts)]
    neighbours = (pair for pair in pairwise(panels) if pair[0].heading == pair[1].heading)
    has_own_labels = any(classes_in(a.data) != classes_in(b.data) for a, b in neighbours)
    return Grid(
        "Confusion matrices",
        "The percentage of each true class's test rows that get each prediction, over all seeds.",
        panels,
        paint,
        x_label="Predicted class",
        y_label="True class",
        label_room=longest + 0.08 if has_own_labels else 0,
        first_label_room=longest + 0.08,
        tick_room=longest + 0.08,
        footer=footer,
        of_whole_split=True,
    )


def _side(classes: int) -> float:
    cell = _NUMBERED_CELL if classes <= _MOST_NUMBERED_CLASSES else _LABELLED_CELL
    return min(max(0.65, cell * classes), _LARGEST_MATRIX)


def _matrix(axes: Axes, shares: np.ndarray, classes: list[str]) -> None:
    """Draw a matrix with as many of the classes' names as fit, and with numbers if those do."""
    marks.shade(axes, shares)
    width, height = marks.width_in_inches(axes) / len(classes), _side(len(classes)) / len(classes)
    for axis, cell, turn in (axes.xaxis, width, 90), (axes.yaxis, height, 0):
        step = ceil(0.9 * _LABELLED_CELL / cell)
        axis.set_ticks(range(0, len(classes), step), classes[::step], rotation=turn)
    if len(classes) > _MOST_NUMBERED_CLASSES:
        guides = np.arange(_GUIDES, len(classes), _GUIDES) - 0.5
        for lines in axes.hlines, axes.vlines:
            lines(guides, -0.5, len(classes) - 0.5, color="#c8c8c8", lw=0.4)
    elif width >= width_of("100"):
        for (y, x), share in np.ndenumerate(shares):
            style = {"color": "white" if share > 0.4 else INK, "ha": "center", "va": "center"}
            axes.text(x, y, ABSENT if np.isnan(share) else f"{100 * share:.0f}", style)


def _own_task(results: Outcome) -> pd.DataFrame:
    return results.predictions[~results.description.on_other_task(results.predictions)]
