"""How well each regime classifies, and how it learnt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Footer, Grid, Panel, by_classifier, by_dataset
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import INK, series_look, told_apart, width_of
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.wording import ABSENT, percent

_SEED: marks.Style = {"marker": "|", "ms": 5, "mew": 0.6, "color": INK, "ls": ""}
_TRAIN: marks.Style = {
    "color": series_look(0).colour,
    "ls": "-",
    "lw": 0.8,
    "marker": ".",
    "ms": 1.5,
}
_VALIDATION: marks.Style = _TRAIN | {"color": series_look(1).colour, "ls": (0, (3, 1))}
_KEPT: marks.Style = marks.marker(series_look(1)) | {"marker": "o", "ms": 3}
_MOST_NUMBERED_CLASSES = 10
_NUMBERED_CELL, _LABELLED_CELL = 0.24, 0.108
"""The side of a cell that holds a percentage, and of one that its class's name fits beside."""

_LARGEST_MATRIX = 6.5
_GUIDES = 5
"""A large matrix has a line after each so many classes, to lead the eye."""


def accuracy(results: Results) -> Iterator[Grid]:
    run, rows = results.description, _own_task(results)
    right = rows[CELL].assign(accuracy=rows["prediction"] == rows["target"])
    seeds = right.groupby(CELL, as_index=False).mean()
    regimes = Levels.of(run, "regime", seeds)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        means = own.groupby("regime")["accuracy"].mean()
        axes.barh(means.index.map(regimes.row_of), means, height=0.7, color="#c6d7e9")
        axes.plot(own["accuracy"], regimes.rows(own), **_SEED)
        axes.axvline(1 / len(run.datasets[own["dataset"].iloc[0]].classes), **marks.CHANCE)
        marks.unit_x(axes, spare=0.42)
        marks.write_values(axes, means.index.map(regimes.row_of), map(percent, means))
        regimes.mark_absent(axes, own)

    yield Grid(
        "accuracy",
        "Accuracy",
        "Accuracy on the whole test split: the mean over seeds, and each seed.",
        by_dataset(run, seeds),
        paint,
        x_label="Test accuracy",
        rows=regimes.labels,
        narrowest=1,
        footer=lambda _: [("One seed", marks.key(**_SEED)), ("Chance", marks.key(**marks.CHANCE))],
        of_whole_split=True,
    )


def training(results: Results) -> Iterator[Grid]:
    epochs = results.training
    if epochs.empty:
        return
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
    yield Grid(
        "training",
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


def confusion(results: Results) -> Iterator[Grid]:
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
    yield Grid(
        "confusion",
        "Confusion matrices",
        "The percentage of each true class's test rows that get each prediction, over all seeds.",
        panels,
        paint,
        x_label="Predicted class",
        y_label="True class",
        label_room=(longest + 0.08) * has_own_labels,
        first_label_room=longest + 0.08,
        tick_room=longest + 0.08,
        footer=footer,
        of_whole_split=True,
    )


def _side(classes: int) -> float:
    cell = _NUMBERED_CELL if classes <= _MOST_NUMBERED_CLASSES else _LABELLED_CELL
    return min(max(0.65, cell * classes), _LARGEST_MATRIX)


def _matrix(axes: Axes, shares: np.ndarray, classes: list[str]) -> None:
    """With as many of the classes' names as fit, and with numbers if those do."""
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


def _own_task(results: Results) -> pd.DataFrame:
    return results.predictions[~results.description.on_other_task(results.predictions)]
