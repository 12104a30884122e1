"""The headline figure: Mass Accuracy by regime and method."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from gecobench.report import names
from gecobench.report.figures.grid import Grid, by_classifier, positions
from gecobench.report.figures.marks import CHANCE, Style, key, unit_x
from gecobench.report.figures.style import ACCENT, INK, method_looks
from gecobench.results.grid import CLASSIFIER, sweep_methods
from gecobench.results.results import Results
from gecobench.results.variants import masked_share

_CEILING: Style = {"color": ACCENT, "ls": (0, (4, 2)), "lw": 0.7}
_MEAN: Style = {"marker": "o", "ms": 2, "mfc": "white", "mec": INK, "mew": 0.4, "ls": ""}


def mass_accuracy(results: Results) -> Iterator[Grid]:
    run, marked = results.run, results.marked
    rows = marked[marked["counted"] & ~marked["method"].isin(sweep_methods(run))]
    if rows.empty:
        return
    row_of, looks = positions(run["methods"], rows["method"]), method_looks(run["methods"])

    def paint(axes: Axes, boxes: pd.DataFrame) -> None:
        y = boxes["method"].map(row_of).to_numpy()
        corners = [
            [(low, row - 0.33), (high, row - 0.33), (high, row + 0.33), (low, row + 0.33)]
            for row, low, high in zip(y, boxes[0.25], boxes[0.75], strict=True)
        ]
        colours = [looks[method].colour for method in boxes["method"]]
        axes.hlines(y, boxes[0.05], boxes[0.95], color=INK, lw=0.5)
        axes.add_collection(PolyCollection(corners, fc=colours, ec=INK, lw=0.3, zorder=3))
        axes.vlines(boxes[0.5], y - 0.33, y + 0.33, color="white", lw=1.5, zorder=4)
        axes.vlines(boxes[0.5], y - 0.42, y + 0.42, color=INK, lw=0.7, zorder=4)
        axes.plot(boxes["mean"], y, zorder=5, **_MEAN)
        axes.axvline(boxes["floor"].iloc[0], **CHANCE)
        for median in boxes.loc[boxes["method"] == "pattern", 0.5]:
            axes.axvline(median, **_CEILING)
        unit_x(axes)

    legend = [("Mean", key(**_MEAN)), ("Random floor (median)", key(**CHANCE))]
    if "pattern" in row_of:
        legend.append(("Pattern Variant (median)", key(**_CEILING)))
    yield Grid(
        "mass-accuracy",
        "Mass Accuracy",
        f"The share of each attribution that falls on the mask, on {names.counted_rows(run)}. "
        "Boxes span the quartiles around the median, and whiskers the 5th to the 95th percentile. "
        "The random floor is the masked share of a sentence's words.",
        by_classifier(run, _boxes(results, rows)),
        paint,
        x_label="Mass Accuracy",
        rows=[names.method_label(run, method) for method in row_of],
        legend=legend,
        notes=names.method_notes(run, row_of),
    )


def _boxes(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    scores = rows.groupby([*CLASSIFIER, "method"])["ma"]
    boxes = scores.quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack()
    floors = rows[CLASSIFIER].assign(floor=masked_share(results, rows)).groupby(CLASSIFIER).median()
    return boxes.assign(mean=scores.mean()).reset_index().join(floors, on=CLASSIFIER)
