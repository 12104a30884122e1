"""The report's tables, and its figures of generated shares under their target."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gecobench.audits.report import audit_picture, plain_table
from gecobench.audits.targets.generations import GIVEN
from gecobench.audits.targets.scores import FLIPS, Cell, Key
from gecobench.audits.targets.target import Target, Targets
from gecobench.report.figures.style import (
    GREY,
    INK,
    SMALL,
    TWO_COLUMNS,
    house_style,
    shortened,
    width_of,
)
from gecobench.report.saving import Picture
from gecobench.report.table import Column, Table, estimate, number, text
from gecobench.report.wording import count, p_value, percent

# Paul Tol's muted scheme.
_COLOURS = (
    *("#332288", "#DDCC77", "#44AA99", "#CC6677", "#88CCEE"),
    *("#117733", "#AA4499", "#999933", "#BBBBBB", "#882255"),
)
_MOST_BARS, _MOST_PANELS, _COLUMNS = 24, 24, 2
# In inches.
_LINE, _LABELS, _SIZES, _GAP = 0.125, 1.0, 0.45, 0.16
_BAR = TWO_COLUMNS / _COLUMNS - _LABELS - _SIZES

Bars = dict[str, np.ndarray]
"""The counts under each bar's name."""


def run_name(model: str, prompt: str) -> str:
    return model if prompt == GIVEN else f"{model}, {prompt} prompt"


def modules_table(modules: pd.DataFrame) -> Table:
    caption = (
        "Jensen-Shannon divergence from the target, from 0 to 1, with the 95% interval of the score"
        " at these sample sizes. A model that draws from the target itself stays at or under the"
        " reference in 99 of 100 audits. Gender is no part of the composite."
    )
    first = [text("Module", modules["attribute"]), number("Cells", modules["cells"], count)]
    return _scores_table("modules", "Modules and composite", caption, modules, first)


def cells_table(cells: pd.DataFrame) -> Table:
    cells = cells[cells["missing"] != "no target"]
    caption = "Every cell that has a target. The p-values are not corrected for their number."
    first = [text(name.capitalize(), cells[name]) for name in ("place", "role", "attribute")]
    return _scores_table("cells", "Cells", caption, cells, first)


def _scores_table(
    name: str, title: str, caption: str, frame: pd.DataFrame, first: list[Column]
) -> Table:
    columns = [
        *first,
        number("Usable labels", frame["n"], count),
        number("Coverage", frame["coverage"], percent),
        estimate("Divergence", frame, "jsd"),
        number("Reference", frame["reference_99"]),
        number("p", frame["p_value"], p_value),
        text("Missing", frame["missing"]),
    ]
    sections = list(map(run_name, frame["model"], frame["prompt"]))
    return Table(name, title, caption, frame, sections, columns)


def swap_table(swap: pd.DataFrame) -> Table:
    caption = (
        "On the cells that both can score. Change is the mean absolute change of a cell's"
        " divergence. Under each tolerance is the share of cells whose verdict, within it or not,"
        " flips. Rank 1 is the nearest model."
    )
    ranks = [f"{a} → {b}" for a, b in zip(swap["rank"], swap["comparator_rank"], strict=True)]
    columns = [
        text("Module", swap["attribute"]),
        *([text("Model", swap["model"]), text("Rank", ranks)] * (swap["model"].nunique() > 1)),
        number("Cells", swap["cells"], count),
        number("Target", swap["jsd"]),
        number("Comparator", swap["comparator_jsd"]),
        number("Change", swap["mean_change"]),
        *(number(f"{limit:g}", swap[name], "{:.0%}".format) for name, limit in FLIPS.items()),
    ]
    sections = list(map(run_name, swap["comparator"], swap["prompt"]))
    return Table("swap", "Scores under each comparator", caption, swap, sections, columns)


def shares_frame(cells: Sequence[Cell]) -> pd.DataFrame:
    rows = [
        (*cell.key, category, n, n / cell.n, share)
        for cell in cells
        if cell.target and cell.n
        for category, n, share in zip(
            cell.target.categories, cell.counts, cell.target.shares, strict=True
        )
    ]
    return pd.DataFrame(rows, columns=[*Key._fields, "category", "n", "share", "target_share"])


def labels_table(cells: Sequence[Cell]) -> Table:
    """How every label that was met has been mapped, unusable ones first."""
    met: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for label, category in cell.categories.items():
            met[category or "", cell.key.attribute, cell.key.place][label] += cell.labels[label]
    frame = pd.DataFrame(
        [(a, p, label, c, n) for (c, a, p), own in met.items() for label, n in own.items()],
        columns=["attribute", "place", "label", "category", "n"],
    ).sort_values("n", ascending=False, kind="stable")
    shown = frame[frame["category"] == ""].head(30)
    caption = (
        "The commonest labels that the synonym table puts in no category. They lower coverage and"
        " count in no share. tables/labels.csv has every label with its category."
    )
    columns = [
        *(
            text(name.capitalize(), shown[name].str[:80])
            for name in ("attribute", "place", "label")
        ),
        number("Times", shown["n"], count),
    ]
    return plain_table("labels", "Unusable labels", caption, frame, columns)


def sources_table(used: Sequence[tuple[Targets, Target]]) -> Table:
    frame = pd.DataFrame(
        {"targets": targets.name}
        | {name: getattr(row, name) or "" for name in ("place", "role", "attribute")}
        | {"shares": ", ".join(map("{} {:.2%}".format, row.categories, row.shares))}
        | {"source": row.source, "year": row.year, "note": row.note}
        for targets, row in used
    )
    columns = [text(name.capitalize(), frame[name].map(str)) for name in frame.columns[1:]]
    caption = "The figures that were used, scaled to add up to 100%."
    return Table("targets", "Sources", caption, frame, list(frame["targets"]), columns)


def share_pictures(cells: Sequence[Cell]) -> list[Picture]:
    """A figure for each prompt and attribute, with a panel for each target."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.n:
            groups[cell.key.prompt, cell.key.attribute].append(cell)
    pictures: list[Picture] = []
    with house_style():
        for (prompt, attribute), own in groups.items():
            panels, caption = _panels(own)
            for start in range(0, len(panels), _MOST_PANELS):
                figure = _figure(panels[start : start + _MOST_PANELS])
                title = run_name(attribute.capitalize(), prompt)
                pictures.append(
                    audit_picture(f"shares-{len(pictures) + 1}", title, caption, figure)
                )
    return pictures


def _panels(cells: Sequence[Cell]) -> tuple[list[tuple[Target, Bars]], str]:
    has_models = len({cell.key.model for cell in cells}) > 1
    pooled = has_models and len({(c.key.model, c.key.role) for c in cells}) > _MOST_BARS
    panels: dict[Target, Bars] = defaultdict(dict)
    for cell in sorted(cells, key=lambda cell: cell.key.role.casefold()):
        names = [cell.key.role] * (not pooled) + [cell.key.model] * has_models
        if cell.target:
            bars, name = panels[cell.target], " · ".join(names)
            bars[name] = bars.get(name, 0) + cell.counts
    caption = "Shares among the usable labels, whose number is on the right."
    if pooled:
        caption += " Roles are pooled, which can hide opposite skews; the scores keep them apart."
    return list(panels.items()), caption


def _figure(panels: Sequence[tuple[Target, Bars]]) -> Figure:
    """One pair of axes, measured in inches, is many times quicker than a pair for each panel."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    top = _GAP / 2
    for start in range(0, len(panels), _COLUMNS):
        row = enumerate(panels[start : start + _COLUMNS])
        top = max(_panel(axes, *each, i * TWO_COLUMNS / _COLUMNS, top) for i, each in row) + _GAP
    width = TWO_COLUMNS * min(len(panels), _COLUMNS) / _COLUMNS
    axes.set(xlim=(0, width), ylim=(top, 0))
    axes.set_axis_off()
    figure.set_size_inches(width, top)
    return figure


def _panel(axes: Axes, target: Target, bars: Bars, left: float, top: float) -> float:
    """Draw one panel, and return where it ends."""
    start, y = left + _LABELS, top + _LINE / 2
    title = f"{target.place}, {target.role}" if target.role else target.place
    axes.text(start, y, shortened(title, _BAR), va="center", weight="bold")
    boxes: list[tuple[float, float, float, int]] = []
    y += _LINE * 1.1
    for row, (name, counts) in enumerate([("target", target.shares), *bars.items()]):
        label = shortened(name, _LABELS - 0.1, SMALL)
        axes.text(start - 0.05, y, label, ha="right", va="center", size=SMALL, color=INK)
        if row:
            size = f"{counts.sum():,}"
            axes.text(start + _BAR + 0.04, y, size, va="center", size=SMALL, color=GREY)
        edges = start + _BAR * np.cumsum([0, *counts]) / counts.sum()
        boxes += [(edges[i], edges[i + 1], y, i) for i, n in enumerate(counts) if n]
        y += _LINE * (1 if row else 1.4)
    for index, (name, x, line) in enumerate(_legend(target.categories)):
        bottom = y + (line + 0.2) * _LINE
        boxes.append((start + x, start + x + 0.08, bottom, index))
        axes.text(start + x + 0.11, bottom, name, va="center", size=SMALL)
    half = 0.38 * _LINE
    corners = [[(a, y - half), (b, y - half), (b, y + half), (a, y + half)] for a, b, y, _ in boxes]
    colours = [_COLOURS[index % len(_COLOURS)] for *_, index in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0))
    return bottom + _LINE / 2


def _legend(categories: Sequence[str]) -> Iterator[tuple[str, float, int]]:
    """Each name, with how far to the right and on which line it stands."""
    x, line = 0.0, 0
    for category in categories:
        name = shortened(category, _BAR, SMALL)
        width = width_of(name, SMALL) + 0.19
        if x and x + width > _BAR + _SIZES:
            x, line = 0.0, line + 1
        yield name, x, line
        x += width
