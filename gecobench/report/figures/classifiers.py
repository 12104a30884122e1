"""How well each regime classifies, and how it learnt."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Grid, by_classifier, by_dataset
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import INK, SMALL, series_look, shortened, width_of
from gecobench.results.results import Results
from gecobench.results.run import CELL
from gecobench.results.wording import percent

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
_MOST_NUMBERED_CLASSES = 4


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
        for regime, mean in means.items():
            axes.text(
                1.38, regimes.row_of[regime], percent(mean), size=SMALL, ha="right", va="center"
            )
        marks.unit_x(axes)
        axes.set_xlim(0, 1.38)
        axes.spines["bottom"].set_bounds(0, 1)

    yield Grid(
        "accuracy",
        "Accuracy",
        "Accuracy on the whole test split: the mean over seeds, and each seed.",
        by_dataset(run, seeds),
        paint,
        x_label="Test accuracy",
        rows=regimes.labels,
        most_columns=4,
        legend=[("One seed", marks.key(**_SEED)), ("Chance", marks.key(**marks.CHANCE))],
    )


def training(results: Results) -> Iterator[Grid]:
    epochs = results.training
    if epochs.empty:
        return
    losses = epochs[["train_loss", "validation_loss"]].replace(np.inf, np.nan)
    top = marks.round_up(losses.max().max())

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        for _, curve in own.sort_values("epoch").groupby("seed"):
            axes.plot(curve["epoch"], curve["train_loss"], **_TRAIN)
            axes.plot(curve["epoch"], curve["validation_loss"], **_VALIDATION)
        kept = own[own["kept"].astype(bool)]
        axes.plot(kept["epoch"], kept["validation_loss"], **_KEPT)
        axes.set_ylim(-0.04 * top, 1.04 * top)
        marks.tick(axes.yaxis, [0, top / 2, top])
        axes.set_xlim(0, 1.05 * own["epoch"].max() + 0.2)
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))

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
        legend=[(label, marks.key(**style)) for label, style in samples.items()],
    )


def confusion(results: Results) -> Iterator[Grid]:
    run, rows = results.description, _own_task(results)
    labels = {
        name: [shortened(label, 0.7, SMALL) for label in dataset.classes]
        for name, dataset in run.datasets.items()
    }
    longest = max(width_of(label, SMALL) for own in labels.values() for label in own)
    most = max(map(len, labels.values()))

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        classes = labels[own["dataset"].iloc[0]]
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (own["target"], own["prediction"]), 1)
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1)
        for (y, x), share in np.ndenumerate(shares if most <= _MOST_NUMBERED_CLASSES else []):
            style = {"color": "white" if share > 0.6 else INK, "size": SMALL}
            axes.text(x + 0.5, y + 0.5, f"{100 * share:.0f}", style, ha="center", va="center")
        middles = np.arange(len(classes)) + 0.5
        axes.set_xticks(middles, classes, rotation=90)
        axes.set_yticks(middles, classes)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    yield Grid(
        "confusion",
        "Confusion matrices",
        "The percentage of each true class's test rows that get each prediction, over all seeds.",
        by_classifier(run, rows),
        paint,
        x_label="Predicted class",
        y_label="True class",
        height=max(0.65, 0.11 * most),
        most_columns=max(1, min(6, 48 // most)),
        first_label_room=longest + 0.08,
        tick_room=longest + 0.08,
    )


def _own_task(results: Results) -> pd.DataFrame:
    return results.predictions[~results.description.on_other_task(results.predictions)]
