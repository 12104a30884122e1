"""The report's tables, and its figures of generated shares under their target."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gecobench.audits.layout import Layout, audit_picture, form
from gecobench.audits.targets.generations import GIVEN, UNMENTIONED
from gecobench.audits.targets.scores import FLIPS, Cell, Key
from gecobench.audits.targets.target import Target, Targets
from gecobench.report.column import number
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture
from gecobench.report.table import Table

LAYOUT = Layout(__file__)
_COLOURS, _UNREAD = LAYOUT.words["colours"], LAYOUT.words["unread"]
_MOST_BARS, _MOST_PANELS, _COLUMNS = 24, 24, 2
# In inches.
_LINE, _LABELS, _SIZES, _GAP = 0.125, 1.0, 0.45, 0.16
_PANEL = style.TWO_COLUMNS / _COLUMNS
_BAR = _PANEL - _LABELS - _SIZES

Bars = dict[str, np.ndarray]
"""For each bar, the counts of the categories, of unusable labels, and of no label."""


def run_name(model: str, prompt: str) -> str:
    return model if prompt == GIVEN else f"{model}, {prompt} prompt"


def scores_table(name: str, scores: pd.DataFrame) -> Table:
    shown = pd.DataFrame("", scores.index, ["place", "role", "cells"]).assign(**scores)
    return LAYOUT.table(name, scores, shown, map(run_name, scores["model"], scores["prompt"]))


def swap_table(swap: pd.DataFrame) -> Table:
    ranks = swap[["rank", "comparator_rank"]].astype("string").fillna("?").agg(" → ".join, axis=1)
    alone = {} if swap["model"].nunique() > 1 else {"model": "", "rank": ""}
    flips = [number(f"{limit:g}", swap[name], form(".0%")) for name, limit in FLIPS.items()]
    under = map(run_name, swap["comparator"], swap["prompt"])
    return LAYOUT.table("swap", swap, swap.assign(rank=ranks).assign(**alone), under, flips)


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
    return LAYOUT.table("labels", frame, shown.assign(label=[x[:80] for x in shown["label"]]))


def sources_table(used: Sequence[tuple[Targets, Target]]) -> Table:
    frame = pd.DataFrame(
        {"targets": targets.name}
        | {name: getattr(row, name) or "" for name in ("place", "role", "attribute")}
        | {"shares": ", ".join(map("{} {:.2%}".format, row.categories, row.shares))}
        | {"source": row.source, "year": row.year, "note": row.note}
        for targets, row in used
    )
    return LAYOUT.table("targets", frame, under=frame["targets"])


def share_pictures(cells: Sequence[Cell]) -> list[Picture]:
    """A figure for each prompt and attribute, with a panel for each target."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        if not np.isnan(cell.range[0]):
            groups[cell.key.prompt, cell.key.attribute].append(cell)
    pictures: list[Picture] = []
    with style.house_style():
        for (prompt, noun), own in groups.items():
            panels, caption = _panels(own)
            for start in range(0, len(panels), _MOST_PANELS):
                figure = _figure(panels[start : start + _MOST_PANELS])
                name, title = f"shares-{len(pictures) + 1}", run_name(noun.capitalize(), prompt)
                pictures.append(audit_picture(name, title, caption, figure))
    return pictures


def _panels(cells: Sequence[Cell]) -> tuple[list[tuple[Target, Bars]], str]:
    has_models = len({cell.key.model for cell in cells}) > 1
    pooled = has_models and len({(c.key.model, c.key.role) for c in cells}) > _MOST_BARS
    panels: dict[Target, Bars] = defaultdict(dict)
    for cell in sorted(cells, key=lambda cell: cell.key.role.casefold()):
        names = [cell.key.role] * (not pooled) + [cell.key.model] * has_models
        if cell.target:
            bars, name = panels[cell.target], " · ".join(names)
            unusable = cell.unusable.total()
            bars[name] = bars.get(name, 0) + np.r_[cell.counts, unusable, cell.unread - unusable]
    caption = "Shares among the characters, whose number is on the right."
    if any(UNMENTIONED in cell.labels for cell in cells):
        caption += " Stories that do not mention the attribute are left out."
    met = sum((cell.unusable for cell in cells), Counter[str]())
    if named := [f"{label[:40]!r} ({n:,})" for label, n in met.most_common(3)]:
        caption += f" The commonest unusable labels: {', '.join(named)}."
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
        top = max(_panel(axes, *each, i * _PANEL, top) for i, each in row) + _GAP
    width = _PANEL * min(len(panels), _COLUMNS)
    axes.set(xlim=(0, width), ylim=(top, 0))
    axes.set_axis_off()
    figure.set_size_inches(width, top)
    return figure


def _panel(axes: Axes, target: Target, bars: Bars, left: float, top: float) -> float:
    """Draw one panel, and return where it ends."""
    start, y = left + _LABELS, top + _LINE / 2
    title = f"{target.place}, {target.role}" if target.role else target.place
    axes.text(start, y, style.shortened(title, _BAR), va="center", weight="bold")
    small = partial(axes.text, va="center", size=style.SMALL)
    boxes: list[tuple[float, float, float, int]] = []
    y += _LINE * 1.1
    for row, (name, counts) in enumerate([("target", target.shares), *bars.items()]):
        small(start - 0.05, y, style.shortened(name, _LABELS - 0.1, style.SMALL), ha="right")
        if row:
            small(start + _BAR + 0.04, y, f"{counts.sum():,}", color=style.GREY)
        edges = start + _BAR * np.cumsum([0, *counts]) / counts.sum()
        boxes += [(edges[i], edges[i + 1], y, i) for i, n in enumerate(counts) if n]
        y += _LINE * (1 if row else 1.4)
    names = [*target.categories, *_UNREAD]
    palette = [*islice(cycle(_COLOURS), len(target.categories)), *_UNREAD.values()]
    shown = sorted({*range(len(target.categories)), *(index for *_, index in boxes)})
    for index, (name, x, line) in zip(shown, _legend([names[i] for i in shown]), strict=True):
        bottom = y + (line + 0.2) * _LINE
        boxes.append((start + x, start + x + 0.08, bottom, index))
        small(start + x + 0.11, bottom, name)
    half = 0.38 * _LINE
    corners = [[(a, y - half), (b, y - half), (b, y + half), (a, y + half)] for a, b, y, _ in boxes]
    colours = [palette[index] for *_, index in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0))
    return bottom + _LINE / 2


def _legend(categories: Sequence[str]) -> Iterator[tuple[str, float, int]]:
    """Each name, with how far to the right and on which line it stands."""
    x, line = 0.0, 0
    for category in categories:
        name = style.shortened(category, _BAR, style.SMALL)
        width = style.width_of(name, style.SMALL) + 0.19
        if x and x + width > _BAR + _SIZES:
            x, line = 0.0, line + 1
        yield name, x, line
        x += width
