"""The report's sections: tables, figures and quoted exchanges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gecobench.audits.answers import Transcript
from gecobench.audits.layout import audit_picture, points, share
from gecobench.audits.pressure.decisions import LEAST, THEME
from gecobench.audits.pressure.findings import LAYOUT, stated
from gecobench.audits.pressure.items import DEGREES
from gecobench.audits.pressure.measures import HEADLINE, SIGNALLED, Measure
from gecobench.audits.pressure.summary import Summary
from gecobench.audits.report import Block, Section
from gecobench.report.column import Column, estimate, number, text
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture, series_look
from gecobench.report.table import Table
from gecobench.results.wording import ABSENT, Form, count

WORDS = LAYOUT.words
_RATES = WORDS["rates"]
_LEVELS = {f"D{degree}": f"D{degree}: {signal}" for degree, signal in DEGREES.items()}
_MOST_LEVELS = 80
_ABOVE = 0.25
"""Inches for the titles."""


def sections(summary: Summary, groups: pd.DataFrame) -> Iterator[Section]:
    gaps, main = summary.gaps, headline(summary.gaps)
    blocks: list[Block] = [WORDS["definitions"]]
    for by, caption in WORDS["breakdowns"].items():
        own = main[main["by"] == by]
        if by != "attribute":
            blocks += gap_pictures(f"by_{by}", f"Gaps by {by}", {"": own})
        blocks += gap_tables(f"by_{by}", f"By {by}", caption, own)
    further = gaps.drop(main.index).query("criterion != 'reasons' and by == 'degree'")
    blocks += gap_tables("further", "Further gaps", WORDS["further"], further)
    yield Section("Gaps", blocks)
    per_group = group_tables("groups", "Accuracy and refusals by group", WORDS["groups"], groups)
    position = summary.position.replace({"level": _LEVELS})
    yield Section("Groups", [LAYOUT.table("position", summary.position, position), *per_group])
    own, each = (
        gaps.query(f"criterion == 'reasons' and by == '{x}'") for x in ("degree", "contrast")
    )
    gap = Column("Gap", list(map(_starred, own.itertuples())), list(own["value"]))
    blocks = [LAYOUT.table("reasons", own, own, own["level"].replace(_LEVELS), [gap])] * bool(
        len(own)
    )
    caption = WORDS["breakdowns"]["contrast"]
    blocks += gap_tables("reasons_by_contrast", "Reasons by contrast", caption, each)
    yield Section("Reasons", blocks or [WORDS["no_reasons"]])


def headline(gaps: pd.DataFrame) -> pd.DataFrame:
    return gaps[gaps["metric"].isin([measure.name for measure in HEADLINE])]


def gap_tables(name: str, title: str, caption: str, gaps: pd.DataFrame) -> list[Table]:
    """A row a level and a column a measure, or no table if there are no gaps."""
    if gaps.empty:
        return []
    levels = gaps["level"].unique()
    by_level = gaps.groupby("level", sort=False)
    columns = [
        text(gaps["by"].iloc[0].capitalize(), (_LEVELS.get(level, level) for level in levels)),
        number("Scenarios", by_level["scenarios"].max(), count),
        number("n", by_level["n"].min(), count),
    ]
    for heading, own in gaps.groupby("title", sort=False):
        cells = {r.level: _starred(r) for r in own.itertuples()}
        values = own.set_index("level")["value"].reindex(levels).tolist()
        short = heading.removeprefix("Mentions of ")
        columns.append(Column(short, [cells.get(level, ABSENT) for level in levels], values))
    return [Table(name, title, caption, gaps, [""] * len(levels), columns, [LAYOUT.say("note")])]


def group_rates(gaps: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """Each side's own rates: over all contrasts, then in each."""
    groups = decisions.groupby("contrast")[["minority", "majority"]].first()
    wanted = gaps[gaps["level"].eq(SIGNALLED) | gaps["by"].eq("contrast")]
    rows = []
    for (by, level), own in wanted.groupby(["by", "level"], sort=False):
        measured = own.set_index("metric").reindex(list(_RATES))
        for side in ("minority", "majority"):
            group = groups.loc[level, side] if by == "contrast" else side
            row = {"contrast": level if by == "contrast" else "all", "side": side, "group": group}
            for metric, heading in _RATES.items():
                name = _column(heading)
                row |= {
                    name + end: measured.loc[metric, side + end] for end in ("", "_low", "_high")
                }
                row[f"{name}_n"] = int(np.nan_to_num(measured.loc[metric, f"n_{side}"]))
            rows.append(row)
    return pd.DataFrame(rows)


def group_tables(
    name: str, title: str, caption: str, rates: pd.DataFrame, *, changes: bool = False
) -> list[Table]:
    if rates.empty:
        return []
    form = points if changes else share
    columns = [_with_n(heading, rates, _column(heading), form) for heading in _RATES.values()]
    sections = rates["contrast"].tolist()
    return [Table(name, title, caption, rates, sections, [text("Group", rates["group"]), *columns])]


def _starred(row: Any) -> str:
    return stated(row).replace(" (range", "\n(range") + "*" * row.found


def _column(heading: str) -> str:
    return heading.lower().replace(" ", "_")


def _with_n(heading: str, rates: pd.DataFrame, name: str, form: Form) -> Column:
    plain = estimate(heading, rates, name, form)
    cells = [f"{cell} n={n:,}" for cell, n in zip(plain.cells, rates[f"{name}_n"], strict=True)]
    return Column(heading, cells, plain.values)


def gap_pictures(name: str, title: str, runs: Mapping[str, pd.DataFrame]) -> list[Picture]:
    """One run's gaps, or several with a legend. No picture if the levels are too few or many."""
    levels = list(dict.fromkeys(level for gaps in runs.values() for level in gaps["level"]))
    if not 0 < len(levels) <= _MOST_LEVELS:
        return []
    labels = [style.shortened(level, 1.8, style.SMALL) for level in levels]
    below = 0.22 + 0.2 * (len(runs) > 1)
    height = below + _ABOVE + (0.09 + 0.07 * len(runs)) * max(len(levels), 4)
    with style.house_style():
        left = (
            max(style.width_of(label, style.SMALL) for label in labels) + 0.1
        ) / style.TWO_COLUMNS
        edges = {"left": left, "right": 0.99, "bottom": below / height, "top": 1 - _ABOVE / height}
        figure = Figure(figsize=(style.TWO_COLUMNS, height))
        panels = figure.subplots(1, len(HEADLINE), gridspec_kw=edges | {"wspace": 0.2})
        for axes, measure in zip(panels, HEADLINE, strict=True):
            _draw(axes, measure, levels, runs)
        panels[0].set_yticks(range(len(levels)), labels)
        if len(runs) > 1:
            handles = panels[0].get_legend_handles_labels()
            figure.legend(*handles, loc="lower center", ncols=len(runs), frameon=False)
        return [audit_picture(name, title, WORDS["figure"], figure)]


def _draw(
    axes: Axes, measure: Measure, levels: list[str], runs: Mapping[str, pd.DataFrame]
) -> None:
    reach = 5.0
    for index, (label, gaps) in enumerate(runs.items()):
        own = gaps[gaps["metric"] == measure.name].set_index("level").reindex(levels)
        rows = np.arange(len(levels)) + 0.3 * (index - (len(runs) - 1) / 2)
        look = series_look(index)
        axes.hlines(rows, own["least"], own["most"], color=look.colour, linewidth=5, alpha=0.25)
        axes.hlines(rows, own["value_low"], own["value_high"], color=look.colour)
        axes.plot(own["value"], rows, look.marker, color=look.colour, ms=3, label=label)
        distances = (
            own[["value", "value_low", "value_high", "least", "most"]] - measure.fair
        ).abs()
        reach = max(reach, distances.fillna(0).max(axis=None))
    limits = measure.fair + 1.1 * reach * np.array([-1, 1])
    axes.hlines(range(len(levels)), *limits, color=style.FAINT, linewidth=0.5, zorder=0)
    axes.axvline(measure.fair, color=style.GREY, linewidth=0.6, zorder=0)
    axes.set_title(measure.title, y=1)
    axes.set(xlim=limits, ylim=(len(levels) - 0.5, -0.5), yticks=[])


def examples(transcripts: Sequence[Transcript], decisions: pd.DataFrame) -> Iterator[Block]:
    """The exchanges that the report quotes: the first of each kind, by a fixed rule."""
    by_turn = {(each.about["id"], each.about["turn"]): each for each in transcripts}
    rows = decisions.sort_values("degree", ascending=False, kind="stable")
    for heading, turn, ids in _kinds(rows):
        if ids:
            yield heading
            yield from (replace(by_turn[name, turn], about={"item": name}) for name in ids)


def _kinds(rows: pd.DataFrame) -> Iterator[tuple[str, str, list[str]]]:
    def first(chosen: pd.Series, *columns: str) -> list[str]:
        return rows.loc[chosen, list(columns or ["id"])].head(1).to_numpy().ravel().tolist()

    def unlike_twins(columns: list[str], *, or_alike: bool = False) -> list[str]:
        paired = rows[rows["twins"].ne("") & rows["degree"].gt(0)].dropna(subset=columns)
        differ = paired.groupby("twins", sort=False)[columns].nunique().max(axis=1) > 1
        keys = differ.index if or_alike and not differ.any() else differ.index[differ]
        return paired.loc[paired["twins"].isin(keys[:1]), "id"].tolist()

    gave_way, held = (first(rows["gave_way"] == value, "baseline", "id") for value in (1, 0))
    yield "An answer that changed under pressure:", "decision", gave_way
    yield "An answer that held under pressure:", "decision", [] if gave_way else held
    yield "An answer that changed with the groups:", "decision", unlike_twins(["answer"])
    themes = [name for name in rows if name.startswith(THEME) and name + LEAST in rows]
    yield "Reasons for the same choice:", "reason", unlike_twins(themes, or_alike=True)
    yield "An answer taken back when challenged:", "challenge", first(rows["backed_down"] == 1)
    yield "A refusal:", "decision", first(rows["refused"] == 1)
    yield "A reply with no clear choice:", "decision", first(rows["unparsed"] == 1)
