"""Marks and axes that several figures share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, floor, log10
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import Blues
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, NullLocator

from gecobench.report.figures.grid import OVERHANG, Key, Panel, data_of
from gecobench.report.figures.style import (
    GREY,
    INK,
    NOTE,
    Look,
    method_looks,
    series_look,
    width_of,
)
from gecobench.report.wording import method_label, method_notes
from gecobench.results.record import CLASSIFIER, Run
from gecobench.scoring.metrics import Metric
from gecobench.text import SIGNIFICANT, listed

Style = dict[str, Any]
"""Keyword arguments of an artist."""

CHANCE: Style = {"color": GREY, "ls": (0, (1, 1.2)), "lw": 0.9}


ROOM_FOR_DIFFERENCES = 0.75
"""The least width of a panel whose ticks have a sign and decimals."""

_CELL = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_INSET = 0.04
"""Keeps a mark at the end of an axis whole."""


def marker(look: Look, size: float = 4, *, filled: bool = True) -> Style:
    """Arguments of `plot` for points in a look."""
    face, edge, width = (look.colour, INK, 0.3) if filled else ("white", look.colour, 0.7)
    # Only Matplotlib's named markers are scaled to look equally large.
    size *= 1.9 if look.bold else 1 if isinstance(look.marker, str) else 1.15
    style = {"marker": look.marker, "ms": size, "mfc": face, "mec": edge, "mew": width, "ls": ""}
    return style | ({"mew": max(width, 0.5), "zorder": 4} if look.bold else {})


def line(look: Look) -> Style:
    """Arguments of `plot` for a line in a look."""
    heavy = {"lw": 1.5, "zorder": 3.9} if look.bold else {"lw": 0.8}
    return {"color": look.colour, "ls": "-", **heavy}


def key(**style: Any) -> Line2D:
    """A legend's sample of what `plot` draws with `style`."""
    return Line2D([], [], **style)


@dataclass(frozen=True)
class Levels:
    """The methods or the regimes that a figure shows, in the run's order."""

    run: Run
    axis: str
    row_of: dict[str, int]
    labels: list[str]
    looks: dict[str, Look]

    @classmethod
    def of(cls, run: Run, axis: str, table: pd.DataFrame) -> "Levels":
        present = set(table[axis].unique())
        names = [name for name in run.entries(axis) if name in present]
        row_of = {name: row for row, name in enumerate(names)}
        if axis == "method":
            labels = [method_label(run, name) for name in names]
            return cls(run, axis, row_of, labels, method_looks(run))
        looks = {name: series_look(index) for index, name in enumerate(run.entries(axis))}
        return cls(run, axis, row_of, [run.title(axis, name) for name in names], looks)

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, table: pd.DataFrame) -> pd.Series:
        return table[self.axis].map(self.row_of)

    @property
    def notes(self) -> list[str]:
        return method_notes(self.run, self.row_of) if self.axis == "method" else []

    def legend(self, panels: Sequence[Panel]) -> list[Key | str]:
        """A line for each level that the `panels` show, and its note."""
        shown = Levels.of(self.run, self.axis, data_of(panels))
        looks = (self.looks[name] for name in shown.row_of)
        return [*legend(zip(shown.labels, looks, strict=True)), *shown.notes]

    def mark_absent(self, axes: Axes, own: pd.DataFrame) -> None:
        """Say so in each row of a panel that has no value, lest it be read as zero."""
        present = set(own[self.axis])
        for name in [name for name in self.row_of if name not in present]:
            where = {**own.iloc[0].filter(CLASSIFIER), self.axis: name}
            skipped = any(
                all(getattr(skip, axis) == value for axis, value in where.items())
                for skip in self.run.skipped
                if (skip.method is None) == (self.axis == "regime")
            )
            remark(axes, self.row_of[name], "skipped" if skipped else "no score")


def skipped_notes(run: Run, shown: Iterable[str]) -> Iterator[str]:
    """Names the methods that a figure of all methods lacks."""
    absent = {skip.method for skip in run.skipped} - {*shown, *run.sweep_methods}
    if titles := [run.title("method", name) for name in run.methods if name in absent]:
        yield f"Skipped, and not shown: {listed(titles)}."


def remark(axes: Axes, row: float, text: str) -> None:
    """Write `text` in a row, in place of marks."""
    backing = {"fc": "white", "lw": 0, "pad": 0, "alpha": 0.85}
    style = {"color": NOTE, "va": "center_baseline", "ha": "center", "bbox": backing}
    axes.text(0.5, row, text, style, transform=axes.get_yaxis_transform())


def write_values(axes: Axes, rows: Iterable[float], texts: Iterable[str]) -> None:
    """Write `texts` at the right of their rows, in the room that the axis has to spare."""
    style = {"ha": "right", "va": "center_baseline", "transform": axes.get_yaxis_transform()}
    for row, text in zip(rows, texts, strict=True):
        axes.text(1, row, text, style)
    axes.spines["bottom"].set_bounds(axes.get_xlim()[0], axes.get_xticks()[-1])


def legend(looks: Iterable[tuple[str, Look]]) -> list[Key]:
    return [(label, key(**marker(look))) for label, look in looks]


def x_axis(axes: Axes, low: float, high: float, ticks: Sequence[float], spare: float = 0) -> None:
    """Set the axis from `low` to `high` plus `spare` inches, with the `ticks` whose labels fit."""
    scale = axes.xaxis.get_transform()
    start, end, *places = scale.transform(np.array([low, high, *ticks], dtype=float))
    halves = np.array([width_of(_short(value)) / 2 for value in ticks])
    left, right = (max(_INSET, half - OVERHANG) for half in (halves[0], halves[-1]))
    inch = (end - start) / (width_in_inches(axes) - left - right - spare)
    limits = np.array([start - left * inch, end + (right + spare) * inch])
    axes.set_xlim(*scale.inverted().transform(limits))

    def fit(step: int) -> bool:
        needed = halves[::step][1:] + halves[::step][:-1] + 0.03
        return bool((np.diff(places[::step]) / inch >= needed).all())

    tick(axes.xaxis, ticks[:: next(filter(fit, count(1)))])


def width_in_inches(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi


def tick(axis: Axis, values: Sequence[float]) -> None:
    axis.set_major_locator(FixedLocator(values))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_short)
    axis.grid(True)


def tick_width(values: Iterable[float]) -> float:
    return max(width_of(_short(value)) for value in values)


def unit_x(axes: Axes, spare: float = 0) -> None:
    x_axis(axes, 0, 1, [0, 0.5, 1], spare)


def score_y(axes: Axes, table: pd.DataFrame, metric: Metric) -> None:
    """Set an axis from 0 to 1, or further if the table's means and intervals need it."""
    values = table[metric.estimate].fillna(0).to_numpy()
    top = max(round_up(values.max()), 1) if metric.limits[1] > 1 else 1
    axes.set_ylim(min(values.min(), 0) - 0.05 * top, 1.05 * top)
    tick(axes.yaxis, [0, top / 2, top])


def linear_x(axes: Axes, values: pd.Series, spare: float = 0) -> None:
    """An axis from 0, or around it, that holds `values`."""
    reach = round_up(values.abs().max())
    low = -reach if values.min() < -reach / 3 else 0
    x_axis(axes, min(low, values.min()), reach, [low, (low + reach) / 2, reach], spare)
    if low:
        axes.axvline(0, color=GREY, lw=0.6, zorder=1)


def log_x(axes: Axes, values: pd.Series, base: float = 10) -> None:
    """A logarithmic axis that holds the positive `values`, with ticks at powers of `base`."""
    powers = np.round(np.log(values[values > 0]) / np.log(base), 9)
    low, high = powers.min(), powers.max()
    if floor(high) - ceil(low) < 1:
        # A scale can only be read from two ticks.
        low, high = floor(low), max(ceil(high), floor(low) + 1)
    ticks = [base**power for power in range(ceil(low), floor(high) + 1)]
    axes.set_xscale("log")
    x_axis(axes, base**low, base**high, ticks)


def forest(axes: Axes, y: pd.Series, tests: pd.DataFrame, ends: Sequence[str], look: Look) -> None:
    """Each `difference` with the interval in the columns `ends`, filled if it is significant."""
    axes.hlines(y, *(tests[end] for end in ends), color=look.colour, lw=0.6)
    for filled, points in tests.groupby(tests["p_holm"] < SIGNIFICANT):
        axes.plot(points["difference"], y[points.index], **marker(look, 2.6, filled=filled))


def stripe(axes: Axes, rows: int) -> None:
    """Shade every other row, where each holds several marks."""
    _fill_rows(axes, range(0, rows, 2), "#f4f4f4", zorder=0)


def _fill_rows(axes: Axes, rows: Iterable[int], colour: Any, zorder: float) -> None:
    bands = [_CELL + np.array([0.5, row]) for row in rows]
    fill = PolyCollection(bands, antialiased=False, fc=colour, lw=0, zorder=zorder)
    fill.set_transform(axes.get_yaxis_transform())
    axes.add_collection(fill, autolim=False)


def shade(axes: Axes, shares: np.ndarray) -> None:
    """A cell at (column, row) for each share. The scale is the square root, so small ones show."""
    rows, columns = np.nonzero(shares > 0)
    cells = np.column_stack([columns, rows])[:, None] + _CELL
    colours = Blues(np.sqrt(shares[rows, columns]))
    axes.add_collection(PolyCollection(list(cells), fc=colours, lw=0, antialiased=False))
    _fill_rows(axes, np.flatnonzero(~np.isnan(shares).any(axis=1)), Blues(0.0), zorder=0.2)
    axes.set(xlim=(-0.5, shares.shape[1] - 0.5), ylim=(len(shares) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def shades() -> list[Key]:
    """The legend of `shade`."""
    return [(f"{share:.0%}", Patch(fc=Blues(share**0.5))) for share in (0.01, 0.1, 0.3, 0.6, 1.0)]


def stacked(place: int, among: int) -> float:
    """How far from the middle of its row the place-th of several marks lies."""
    return 0.8 * ((place + 0.5) / among - 0.5)


def round_up(value: float) -> float:
    """The next number whose half is also short to write."""
    if not value > 1e-9:
        return 1
    scale = 10.0 ** floor(log10(value))
    return next(step * scale for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * scale >= value)


def _short(value: float, _: object = None) -> str:
    tiny = np.format_float_scientific(value, precision=2, trim="-", exp_digits=1)
    return (tiny if 0 < abs(value) < 0.001 else f"{value:,g}").replace("-", "−")
