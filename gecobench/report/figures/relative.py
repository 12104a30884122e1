"""Relative Mass Accuracy: a method's score over its score on the zero-shot model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gecobench.report import names
from gecobench.report.figures import marks
from gecobench.report.figures.grid import Grid, by_dataset, positions
from gecobench.report.figures.style import GREY, INK, Look, method_looks
from gecobench.results.grid import title, zero_shot_regime
from gecobench.results.results import Results
from gecobench.results.summary import log_ratio
from gecobench.results.variants import explains_model

_MEDIAN: marks.Style = {"marker": "|", "ms": 8, "mew": 1.1, "color": INK, "ls": ""}


def by_regime(results: Results) -> Iterator[Grid]:
    run, points = results.run, _compared(results, results.summary, "rma")
    legend = marks.method_legend(run, positions(run["methods"], points["method"]))
    labels = {r: title(run, "regime", r) for r in positions(run["regimes"], points["regime"])}
    yield _grid(results, "regime", labels, "method", method_looks(run["methods"]), legend)


def by_method(results: Results) -> Iterator[Grid]:
    run, points = results.run, _compared(results, results.summary, "rma")
    legend = marks.regime_legend(run, positions(run["regimes"], points["regime"]))
    labels = {m: names.method_label(run, m) for m in positions(run["methods"], points["method"])}
    yield _grid(results, "method", labels, "regime", marks.regime_looks(run), legend)


def _compared(results: Results, table: pd.DataFrame, column: str) -> pd.DataFrame:
    trained = table["regime"] != zero_shot_regime(results.run)
    return table[trained & explains_model(results.run, table) & table[column].notna()]


def _grid(
    results: Results,
    axis: str,
    labels: dict[str, str],
    series: str,
    looks: dict[str, Look],
    legend: marks.Legend,
) -> Grid:
    run, keys = results.run, ["dataset", "model", axis]
    rows = _compared(results, results.marked, "ma_zero_shot")
    ratios = rows[keys].assign(median=log_ratio(rows["ma"], rows["ma_zero_shot"]))
    medians = np.exp(ratios.groupby(keys).median()).replace(np.inf, np.nan)
    points = _compared(results, results.summary, "rma").join(medians, on=keys)
    extent = pd.concat([points["rma"], points["median"], pd.Series([1.0])])
    row_of = {name: row for row, name in enumerate(labels)}
    place_of = positions(looks, points[series])

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.log_x(axes, extent, base=2, most_ticks=6)
        marks.stripe(axes, len(row_of))
        axes.axvline(1, color=GREY, lw=0.6, zorder=1)
        for (name, doubtful), some in own.groupby([series, "rma_unreliable"]):
            style = marks.marker(looks[name], filled=not doubtful)
            y = some[axis].map(row_of) + marks.stacked(place_of[name], len(place_of))
            axes.plot(some["rma"], y, ms=3, **style)
        axes.plot(own["median"], own[axis].map(row_of), **_MEDIAN)

    notes = names.method_notes(run, points["method"])
    if points["rma_unreliable"].any():
        notes.append("Hollow: the zero-shot model recalls a class no better than chance.")
    if zeros := int((points["rma"] == 0).sum()):
        notes.append(f"Ratios of 0 lie off the axis ({zeros} of {len(points)}).")
    return Grid(
        f"rma-by-{axis}",
        f"Relative Mass Accuracy by {axis}",
        "A point is a method's mean Mass Accuracy over its mean on the zero-shot model, on the "
        "rows that count for both. A bar is the median of that ratio over a line's sentences.",
        by_dataset(run, points),
        paint,
        x_label="Relative Mass Accuracy (log scale)",
        rows=list(labels.values()),
        row_height=0.15 + 0.012 * len(place_of),
        most_columns=4,
        legend=[*legend, ("Median over sentences", marks.key(**_MEDIAN))],
        notes=notes,
    )
