"""Every figure is a grid of panels, laid out here in inches from the size of its text.

Matplotlib's own layout engines take several times longer, and let long titles overlap.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, inf

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gecobench.report.figures.style import (
    FONT_SIZE,
    HIGHLIGHT,
    NOTE,
    WIDTHS,
    StyledFigure,
    height_of,
    shortened,
    told_apart,
    width_of,
    wrapped,
)
from gecobench.results.record import CLASSIFIER, Run

ROW_HEIGHT = 0.125
PAGE_HEIGHT = 8.5
"""What leaves room for a caption on a conference paper's page."""

OVERHANG = 0.06
"""How far a panel's text may reach beyond either of its sides."""

_MARGIN, _RIGHT, _GAP = 0.04, 0.08, 0.16
_HEADING_SIZE = 8.5
_LONGEST_LABEL, _LONGEST_TITLE_WORD = 1.75, 1.25
_LEGEND_ROW, _LEGEND_SAMPLE = 0.145, 0.33

Key = tuple[str, Artist]
"""A line of a legend."""

Footer = Iterable[Key | str]
"""What stands below the panels: the lines of the legend, and notes."""


@dataclass(frozen=True, eq=False)
class Panel:
    heading: str
    """Panels with the same heading stand side by side under it."""
    title: str
    data: pd.DataFrame
    against: pd.DataFrame | None = None
    """The classifiers that `data` is measured against, if it does not name them."""
    side: float | None = None
    """For a square panel, which is narrower if it must be. Others take their size from the grid."""
    aside: bool = False
    """It is left out at the width of a column."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Grid:
    """A figure before it is drawn."""

    title: str
    caption: str
    panels: Sequence[Panel]
    paint: Callable[[Axes, pd.DataFrame], None]
    x_label: str
    y_label: str = ""
    footer: Callable[[Sequence[Panel]], Footer] = lambda _: ()
    """It is given the panels of one page."""
    rows: Sequence[str] = ()
    """Labels that all panels share, for y = 0, 1, ... from the top."""
    row_height: float = ROW_HEIGHT
    height: float = 1.0
    """The height of a panel without `rows`."""
    narrowest: float = 0.5
    """The least width of a panel, which decides how many stand side by side."""
    label_room: float = 0
    """The room left of every panel, if each has its own labels."""
    first_label_room: float = 0.25
    """The room left of the first panel, if it has neither `rows` nor `label_room`."""
    tick_room: float = 0.19
    """The room below each panel."""
    stressed: Collection[str] = ()
    """The rows, titles and lines of the legend that stand out."""
    of_whole_split: bool = False
    """It rests on every test row, not only on the explained ones."""
    has_notes: bool = True
    """Whether the footer's notes are drawn. If not, they end the caption."""

    def caption_of(self, panels: Sequence[Panel], *, with_notes: bool) -> str:
        notes = (part for part in self.footer(panels) if with_notes and isinstance(part, str))
        return " ".join([self.caption, *notes])

    def whole(self, width: str | None = None) -> Figure:
        """The figure in one piece, however tall."""
        layout = _Layout(self, width)
        return layout.draw(layout.lines)

    def charts(self, name: str, width: str | None = None) -> Iterator[Chart]:
        """The figure, or several if it is taller than a page."""
        layout = _Layout(self, width)
        pages = layout.pages()
        for number, lines in enumerate(pages, 1):
            panels = _panels_of(lines)
            start = ", ".join(filter(None, [panels[0].heading, panels[0].title]))
            part = f" ({number} of {len(pages)}, from {start})" if len(pages) > 1 else ""
            yield Chart(
                name if number == 1 else f"{name}-{number}",
                self.title + part,
                self.caption_of(panels, with_notes=not self.has_notes),
                layout.draw(lines),
            )


def by_classifier(run: Run, frame: pd.DataFrame) -> list[Panel]:
    """A line of panels for each dataset and model, with a panel for each regime.

    Tasks with one classifier each stand side by side instead.
    """
    found = list(run.in_order(frame).groupby(CLASSIFIER, sort=False))
    if (
        run.has_several_tasks
        and not run.has_several_models
        and len(found) == frame["dataset"].nunique()
    ):
        return [
            Panel(run.title("regime", regime), run.title("dataset", dataset), own)
            for (dataset, _, regime), own in found
        ]
    return [
        Panel(run.place(dataset, model), run.title("regime", regime), own)
        for (dataset, model, regime), own in found
    ]


def by_dataset(run: Run, frame: pd.DataFrame) -> list[Panel]:
    """A line of panels for each model, with a panel for each dataset."""
    ordered = run.in_order(frame, ["model", "dataset"])
    return [
        Panel(
            run.title("model", model) * (run.has_several_models), run.title("dataset", dataset), own
        )
        for (model, dataset), own in ordered.groupby(["model", "dataset"], sort=False)
    ]


def data_of(panels: Iterable[Panel]) -> pd.DataFrame:
    return pd.concat([panel.data for panel in panels], ignore_index=True)


@dataclass(frozen=True)
class _Line:
    heading: str
    panels: Sequence[Panel]
    titles: Sequence[str]
    panel_width: float
    panel_height: float

    @property
    def title_room(self) -> float:
        return max(map(height_of, self.titles)) + 0.06


def _panels_of(lines: Iterable[_Line]) -> list[Panel]:
    return [panel for line in lines for panel in line.panels]


@dataclass(frozen=True)
class _Footer:
    keys: Sequence[Key]
    labels: Sequence[str]
    columns: int
    notes: str

    @property
    def height(self) -> float:
        parts = [ceil(len(self.keys) / self.columns) * _LEGEND_ROW, height_of(self.notes)]
        return sum(part + 0.05 for part in parts if part)


class _Layout:
    def __init__(self, grid: Grid, width: str | None) -> None:
        self.grid = grid
        panels = [panel for panel in grid.panels if not (panel.aside and width == "column")]
        bands = [list(band) for _, band in groupby(panels, lambda panel: panel.heading)]
        self.longest_band = max(map(len, bands))
        is_small = self.longest_band == 1 and all((panel.side or 0) < 2 for panel in panels)
        self.width = WIDTHS[width or ("column" if is_small else "page")]
        self.text_width = self.width - 2 * _MARGIN

        room = min(_LONGEST_LABEL, self.width - _MARGIN - _RIGHT - max(grid.narrowest, 1.2))
        self.labels, label_widths = self._fitted(grid.rows, room)
        ticks = max(label_widths) + 0.06 if self.labels else grid.first_label_room
        self.left = _MARGIN + (0.16 if grid.y_label else 0) + (grid.label_room or ticks)
        self.gap = _GAP + grid.label_room
        words = {word for panel in panels for word in panel.title.split()}
        self.title_word = min(max(map(width_of, words), default=0), _LONGEST_TITLE_WORD)
        self.lines = [line for band in bands for line in self._lines(band)]
        self.x_label = wrapped(grid.x_label, self.text_width)

    def pages(self) -> list[list[_Line]]:
        """Return each page's lines. A heading's lines are parted only if they must be."""
        if self._height(self.lines) <= PAGE_HEIGHT:
            return [self.lines]
        pages: list[list[_Line]] = []
        for _, band in groupby(self.lines, lambda line: line.heading):
            lines = list(band)
            for part in [lines] if self._height(lines) <= PAGE_HEIGHT else [[one] for one in lines]:
                if pages and self._height(pages[-1] + part) <= PAGE_HEIGHT:
                    pages[-1] += part
                else:
                    pages.append(part)
        return pages

    def draw(self, lines: list[_Line]) -> Figure:
        footer = self._footer(lines)
        top = self._body(lines) + footer.height
        figure = StyledFigure(figsize=(self.width, top))
        top -= _MARGIN
        # Square panels may not fill the width.
        used = max(len(line.panels) * (line.panel_width + self.gap) for line in lines) - self.gap
        indent = (self.width - _RIGHT - self.left - used) / 2
        for heading, band in groupby(lines, lambda line: line.heading):
            # Not bold, which is for the user's methods, and is another font for a PDF to embed.
            shown = shortened(heading, self.text_width, _HEADING_SIZE)
            _write(figure, _MARGIN, top - 0.02, shown, size=_HEADING_SIZE)
            top -= 0.15 if heading else 0
            for line in band:
                top -= line.title_room
                for column in range(len(line.panels)):
                    self._panel(figure, line, column, indent, top)
                top -= line.panel_height + self.grid.tick_room
        half = max(map(width_of, self.x_label.split("\n"))) / 2 + _MARGIN
        middle = min(max(indent + self.left + used / 2, half), self.width - half)
        _write(figure, middle, top, self.x_label, ha="center")
        if footer.keys:
            self._legend(figure, footer, footer.height - 0.02)
        _write(figure, _MARGIN, _MARGIN, footer.notes, va="bottom", color=NOTE)
        return figure

    def _fitted(self, labels: Sequence[str], room: float) -> tuple[list[str], list[float]]:
        """The `labels` within `room`, and their widths."""
        bold = [label in self.grid.stressed for label in labels]
        shown = told_apart(labels, room, bold)
        return shown, [width_of(label, bold=own) for label, own in zip(shown, bold, strict=True)]

    def _lines(self, band: list[Panel]) -> Iterator[_Line]:
        grid, side = self.grid, max(panel.side or 0 for panel in band)
        room = self.width - self.left - _RIGHT + self.gap
        narrowest = max(0.85 * side if side else grid.narrowest, self.title_word - 2 * OVERHANG)
        most = max(1, int(room / (narrowest + self.gap)))
        columns = ceil(self.longest_band / ceil(self.longest_band / most))
        width = min(room / columns - self.gap, max(side, narrowest) if side else inf)
        height = side or grid.row_height * len(grid.rows) or grid.height
        for start in range(0, len(band), columns):
            panels = band[start : start + columns]
            titles = [
                wrapped(p.title, width + 2 * OVERHANG, most_lines=4, bold=p.title in grid.stressed)
                for p in panels
            ]
            yield _Line(band[0].heading, panels, titles, width, height)

    def _height(self, lines: list[_Line]) -> float:
        body = self._body(lines)
        return body if body > PAGE_HEIGHT else body + self._footer(lines).height

    def _body(self, lines: list[_Line]) -> float:
        """The height of all but the footer."""
        headings = sum(bool(heading) for heading, _ in groupby(line.heading for line in lines))
        panels = sum(line.title_room + line.panel_height + self.grid.tick_room for line in lines)
        return 2 * _MARGIN + 0.15 * headings + panels + height_of(self.x_label)

    def _footer(self, lines: list[_Line]) -> _Footer:
        parts = list(self.grid.footer(_panels_of(lines)))
        keys = [part for part in parts if not isinstance(part, str)]
        drawn = parts if self.grid.has_notes else []
        notes = [wrapped(part, self.text_width) for part in drawn if isinstance(part, str)]
        labels, widths = self._fitted([label for label, _ in keys], _LONGEST_LABEL)

        def fit(columns: int) -> bool:
            needed = sum(own.max() + _LEGEND_SAMPLE for own in np.array_split(widths, columns))
            return needed <= self.text_width + 0.1

        columns = next(filter(fit, (ceil(len(keys) / rows) for rows in range(1, len(keys) + 1))), 1)
        return _Footer(keys, labels, columns, "\n".join(notes))

    def _panel(self, figure: Figure, line: _Line, column: int, indent: float, top: float) -> None:
        grid, panel = self.grid, line.panels[column]
        left = indent + self.left + column * (line.panel_width + self.gap)
        bottom = top - line.panel_height
        across, up = figure.get_size_inches()
        size = (line.panel_width / across, line.panel_height / up)
        axes = figure.add_axes((left / across, bottom / up, *size))
        labelled = column == 0 or bool(grid.label_room)
        axes.tick_params(labelsize=FONT_SIZE, labelleft=labelled)
        title = {"ha": "center", "va": "bottom", "weight": self._weight(panel.title)}
        _write(figure, left + line.panel_width / 2, top + 0.03, line.titles[column], **title)
        grid.paint(axes, panel.data)
        if self.labels:
            self._rows(axes, self.labels if labelled else [])
        if column == 0:
            label = shortened(grid.y_label, line.panel_height + grid.tick_room + 0.1)
            _write(figure, indent + _MARGIN, (top + bottom) / 2, label, rotation=90, va="center")

    def _rows(self, axes: Axes, labels: Sequence[str]) -> None:
        axes.tick_params(axis="y", length=0)
        ticks = axes.set_yticks(range(len(labels)), labels)
        for row, label in enumerate(self.grid.rows):
            if label in self.grid.stressed:
                axes.axhspan(row - 0.5, row + 0.5, color=HIGHLIGHT, lw=0, zorder=0.1)
                if labels:
                    ticks[row].label1.set_fontweight("bold")
        axes.set_ylim(len(self.labels) - 0.5, -0.5)

    def _legend(self, figure: Figure, footer: _Footer, top: float) -> None:
        legend = figure.legend(
            [handle for _, handle in footer.keys],
            footer.labels,
            loc="upper center",
            bbox_to_anchor=(self.width / 2, top),
            bbox_transform=figure.dpi_scale_trans,
            ncols=footer.columns,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            labelspacing=0.3,
            handlelength=1.6,
            handletextpad=0.5,
            columnspacing=1.2,
        )
        for text, (label, _) in zip(legend.get_texts(), footer.keys, strict=True):
            text.set_fontweight(self._weight(label))

    def _weight(self, label: str) -> str:
        return "bold" if label in self.grid.stressed else "normal"


def _write(figure: Figure, x: float, y: float, text: str, **style: object) -> None:
    if text:
        figure.text(x, y, text, {"va": "top", **style}, transform=figure.dpi_scale_trans)
