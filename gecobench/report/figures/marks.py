"""Marks and axes that several figures share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from gecobench.report.figures.style import GREY, INK, Look, method_looks, series_look
from gecobench.results.run import Run
from gecobench.results.wording import SIGNIFICANT, method_label, method_notes

Legend = list[tuple[str, Artist]]
Style = dict[str, Any]
"""Keyword arguments of an artist."""

CHANCE: Style = {"color": GREY, "ls": (0, (1, 1.2)), "lw": 0.9}


def marker(look: Look, *, filled: bool = True) -> Style:
    """Arguments of `plot` for points in a look."""
    face, edge, width = (look.colour, INK, 0.3) if filled else ("white", look.colour, 0.7)
    return {"marker": look.marker, "mfc": face, "mec": edge, "mew": width, "ls": ""}


def key(**style: Any) -> Line2D:
    """A legend's sample of what `plot` draws with `style`."""
    return Line2D([], [], **style)


@dataclass(frozen=True)
class Levels:
    """The methods or the regimes that a figure shows, in the run's order."""

    axis: str
    row_of: dict[str, int]
    labels: list[str]
    looks: dict[str, Look]
    notes: list[str]

    @classmethod
    def of(cls, run: Run, axis: str, table: pd.DataFrame) -> "Levels":
        present = set(table[axis].unique())
        names = [name for name in run.entries(axis) if name in present]
        row_of = {name: row for row, name in enumerate(names)}
        if axis == "method":
            labels = [method_label(run, name) for name in names]
            return cls(axis, row_of, labels, method_looks(run.methods), method_notes(run, names))
        looks = {name: series_look(index) for index, name in enumerate(run.entries(axis))}
        return cls(axis, row_of, [run.title(axis, name) for name in names], looks, [])

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, table: pd.DataFrame) -> pd.Series:
        return table[self.axis].map(self.row_of)

    @property
    def legend(self) -> Legend:
        return legend(zip(self.labels, (self.looks[name] for name in self.row_of), strict=True))


def legend(looks: Iterable[tuple[str, Look]]) -> Legend:
    return [(label, key(**marker(look))) for label, look in looks]


def tick(axis: Axis, values: Sequence[float]) -> None:
    axis.set_major_locator(FixedLocator(values))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: _short(value))
    axis.grid(True)


def unit_x(axes: Axes) -> None:
    axes.set_xlim(-0.03, 1.03)
    tick(axes.xaxis, [0, 0.5, 1])


def unit_y(axes: Axes) -> None:
    axes.set_ylim(-0.04, 1.04)
    tick(axes.yaxis, [0, 0.5, 1])


def linear_x(axes: Axes, values: pd.Series) -> None:
    """An axis from 0, or around it, that holds `values`."""
    reach = round_up(values.abs().max())
    low = -reach if values.min() < -reach / 3 else 0
    axes.set_xlim(min(low, values.min()) - 0.06 * reach, 1.06 * reach)
    tick(axes.xaxis, [low, (low + reach) / 2, reach])
    if low:
        axes.axvline(0, color=GREY, lw=0.6, zorder=1)


def log_x(axes: Axes, values: pd.Series, base: float = 10, most_ticks: int = 3) -> None:
    """A logarithmic axis that holds the positive `values`, with ticks at powers of `base`."""
    powers = np.round(np.log(values[values > 0]) / np.log(base), 9)
    low, high = powers.min(), powers.max()
    if floor(high) - ceil(low) < 1:
        # A scale can only be read from two ticks.
        low, high = floor(low), max(ceil(high), floor(low) + 1)
    ticks = range(ceil(low), floor(high) + 1)
    step = ceil(len(ticks) / most_ticks)
    margin = 0.12 * (high - low)
    axes.set_xscale("log")
    axes.set_xlim(base ** (low - margin), base ** (high + margin))
    tick(axes.xaxis, [base**power for power in ticks if power % step == 0])


def forest(axes: Axes, y: pd.Series, tests: pd.DataFrame, ends: Sequence[str], look: Look) -> None:
    """Each `difference` with the interval in the columns `ends`, filled if it is significant."""
    axes.hlines(y, *(tests[end] for end in ends), color=look.colour, lw=0.6)
    for filled, points in tests.groupby(tests["p_holm"] < SIGNIFICANT):
        axes.plot(points["difference"], y[points.index], ms=2.6, **marker(look, filled=filled))


def stripe(axes: Axes, rows: int) -> None:
    """Shade every other row, where each holds several marks."""
    axes.barh(
        range(0, rows, 2), 1, 1, color="#f4f4f4", zorder=0, transform=axes.get_yaxis_transform()
    )


def stacked(place: int, among: int) -> float:
    """How far from the middle of its row the place-th of several marks lies."""
    return 0.8 * ((place + 0.5) / among - 0.5)


def round_up(value: float) -> float:
    """The next number whose half is also short to write."""
    if not value > 1e-9:
        return 1
    scale = 10.0 ** floor(log10(value))
    return next(step * scale for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * scale >= value)


def _short(value: float) -> str:
    text = f"{value:.0e}".replace("e-0", "e-") if 0 < abs(value) < 0.001 else f"{value:,g}"
    return text.replace("-", "−")
