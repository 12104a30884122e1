"""Every figure is a grid of panels, laid out here in inches from the size of its text.

Matplotlib's own layout engines take several times longer, and let long titles overlap.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from math import ceil

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gecobench.report.figures.style import (
    FONT_SIZE,
    GREY,
    ONE_COLUMN,
    SMALL,
    TWO_COLUMNS,
    height_of,
    shortened,
    width_of,
    wrapped,
)
from gecobench.results.run import CLASSIFIER, Run
from gecobench.results.wording import place
from gecobench.validation import match_name

ROW_HEIGHT = 0.125
_WIDTHS = {"column": ONE_COLUMN, "page": TWO_COLUMNS}
_PAGE_HEIGHT = 9.2
_MARGIN, _RIGHT, _LEGEND_ROW = 0.05, 0.14, 0.14


@dataclass(frozen=True, eq=False)
class Panel:
    heading: str
    """Panels with the same heading stand side by side under it."""
    title: str
    data: pd.DataFrame
    against: pd.DataFrame | None = None
    """The classifiers that `data` is measured against, if it does not name them."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Grid:
    """A figure before it is drawn."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    paint: Callable[[Axes, pd.DataFrame], None]
    x_label: str
    y_label: str = ""
    rows: Sequence[str] = ()
    """Labels that all panels share, for y = 0, 1, ... from the top."""
    row_height: float = ROW_HEIGHT
    height: float = 1.0
    """The height of a panel without `rows`."""
    most_columns: int = 6
    label_room: float = 0
    """The room left of every panel, if each has its own labels."""
    first_label_room: float = 0.3
    """The room left of the first panel, if it has neither `rows` nor `label_room`."""
    tick_room: float = 0.17
    """The room below each panel."""
    legend: Sequence[tuple[str, Artist]] = field(default_factory=list)
    notes: Sequence[str] = ()

    def whole(self, width: str | None = None) -> Figure:
        """The figure in one piece, however tall."""
        layout = _Layout(self, width)
        return layout.draw([line for page in layout.pages() for line in page])

    def charts(self, width: str | None = None) -> Iterator[Chart]:
        """The figure, or several if it is taller than a page."""
        if not self.panels:
            return
        layout = _Layout(self, width)
        pages = layout.pages()
        for number, lines in enumerate(pages, 1):
            name = self.name if number == 1 else f"{self.name}-{number}"
            heading = self.title + (f" ({number} of {len(pages)})" if len(pages) > 1 else "")
            yield Chart(name, heading, self.caption, layout.draw(lines))


def by_classifier(run: Run, frame: pd.DataFrame) -> list[Panel]:
    """A line of panels for each dataset and model, with a panel for each regime."""
    return [
        Panel(place(run, dataset, model), run.title("regime", regime), own)
        for (dataset, model, regime), own in run.in_order(frame).groupby(CLASSIFIER, sort=False)
    ]


def by_dataset(run: Run, frame: pd.DataFrame) -> list[Panel]:
    """A line of panels for each model, with a panel for each dataset."""
    ordered = run.in_order(frame, ["model", "dataset"])
    return [
        Panel("" if run.is_of_papers_model else run.title("model", model), dataset, own)
        for (model, dataset), own in ordered.groupby(["model", "dataset"], sort=False)
    ]


@dataclass(frozen=True)
class _Line:
    heading: str
    panels: Sequence[Panel]
    titles: Sequence[str]

    @property
    def above(self) -> float:
        return 0.19 * bool(self.heading) + max(map(height_of, self.titles)) + 0.07


class _Layout:
    def __init__(self, grid: Grid, width: str | None) -> None:
        self.grid = grid
        self.bands = [list(band) for _, band in groupby(grid.panels, lambda panel: panel.heading)]
        longest = max(map(len, self.bands))
        width = width and match_name("width", width, list(_WIDTHS))
        most = 1 if width == "column" else grid.most_columns
        self.columns = ceil(longest / ceil(longest / most))
        self.width = _WIDTHS[width or ("column" if self.columns == 1 else "page")]
        self.labels = [shortened(label, min(1.9, self.width * 0.45)) for label in grid.rows]
        ticks = max(map(width_of, self.labels)) + 0.08 if self.labels else grid.first_label_room
        self.left = _MARGIN + 0.16 * bool(grid.y_label) + (grid.label_room or ticks)
        self.gap = 0.2 + grid.label_room
        self.panel_width = (self.width - self.left - _RIGHT + self.gap) / self.columns - self.gap
        self.panel_height = grid.row_height * len(grid.rows) or grid.height
        self.text_width = self.width - 2 * _MARGIN
        self.x_label = wrapped(grid.x_label, self.width - self.left - _RIGHT)
        self.notes = "\n".join(wrapped(note, self.text_width, SMALL) for note in grid.notes)
        self.keys = [shortened(label, 2.6) for label, _ in grid.legend]

    def pages(self) -> list[list[_Line]]:
        """The lines of panels, spread evenly over as few pages as will hold them."""
        lines = [
            self._line(band[start : start + self.columns])
            for band in self.bands
            for start in range(0, len(band), self.columns)
        ]
        most = max(1, int((_PAGE_HEIGHT - self._footer) / max(map(self._height, lines))))
        each = ceil(len(lines) / ceil(len(lines) / most))
        return [lines[start : start + each] for start in range(0, len(lines), each)]

    def draw(self, lines: list[_Line]) -> Figure:
        top = _MARGIN + sum(map(self._height, lines)) + self._footer
        figure = Figure(figsize=(self.width, top))
        top -= _MARGIN
        for line in lines:
            heading = shortened(line.heading, self.text_width / 1.2)
            _write(figure, _MARGIN, top - 0.07, heading, weight="bold")
            for column in range(len(line.panels)):
                self._panel(figure, line, column, top - line.above)
            top -= self._height(line)
        _write(figure, (self.left + self.width - _RIGHT) / 2, top, self.x_label, ha="center")
        if self.keys:
            self._legend(figure, top - height_of(self.x_label) - 0.06)
        _write(figure, _MARGIN, _MARGIN, self.notes, va="bottom", size=SMALL, color=GREY)
        return figure

    def _line(self, panels: list[Panel]) -> _Line:
        titles = [wrapped(p.title, self.panel_width + 0.14, most_lines=2) for p in panels]
        return _Line(panels[0].heading, panels, titles)

    def _height(self, line: _Line) -> float:
        return line.above + self.panel_height + self.grid.tick_room

    @cached_property
    def _legend_columns(self) -> int:
        return max(1, int(self.text_width / (max(map(width_of, self.keys), default=0) + 0.4)))

    @cached_property
    def _footer(self) -> float:
        legend = ceil(len(self.keys) / self._legend_columns) * _LEGEND_ROW
        parts = [height_of(self.x_label), legend, height_of(self.notes, SMALL)]
        return sum(part + 0.06 for part in parts if part) + _MARGIN

    def _panel(self, figure: Figure, line: _Line, column: int, top: float) -> None:
        left, bottom = self.left + column * (self.panel_width + self.gap), top - self.panel_height
        across, up = figure.get_size_inches()
        size = (self.panel_width / across, self.panel_height / up)
        axes = figure.add_axes((left / across, bottom / up, *size))
        middle = left + self.panel_width / 2
        _write(figure, middle, top + 0.03, line.titles[column], ha="center", va="bottom")
        self.grid.paint(axes, line.panels[column].data)
        if self.labels:
            shown = self.labels if column == 0 else []
            axes.set_yticks(range(len(shown)), shown, size=FONT_SIZE)
            axes.set_ylim(len(self.labels) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0)
        elif column and not self.grid.label_room:
            axes.tick_params(labelleft=False)
        if column == 0:
            label = shortened(self.grid.y_label, self.panel_height + self.grid.tick_room + 0.1)
            _write(figure, _MARGIN, (top + bottom) / 2, label, rotation=90, va="center")

    def _legend(self, figure: Figure, top: float) -> None:
        figure.legend(
            [handle for _, handle in self.grid.legend],
            self.keys,
            loc="upper center",
            bbox_to_anchor=(self.width / 2, top),
            bbox_transform=figure.dpi_scale_trans,
            ncols=self._legend_columns,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            labelspacing=0.3,
            handlelength=1.6,
            handletextpad=0.5,
            columnspacing=1.5,
        )


def _write(figure: Figure, x: float, y: float, text: str, **style: object) -> None:
    if text:
        figure.text(x, y, text, {"va": "top", **style}, transform=figure.dpi_scale_trans)
