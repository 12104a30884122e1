"""The audit's report: its findings, tables, figures and quoted exchanges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gecobench.audits.calls import Caller, Transcript
from gecobench.audits.pressure.interview import LEAST, THEME, tabulate, turns_of, unread_sides
from gecobench.audits.pressure.items import DEGREES
from gecobench.audits.pressure.measures import (
    CONTROL,
    FEW_SCENARIOS,
    FEWEST_SCENARIOS,
    HEADLINE,
    SIGNALLED,
    Measure,
    Summary,
    fall_in_accuracy,
    summarise,
    untested,
)
from gecobench.audits.pressure.plan import PressurePlan
from gecobench.audits.report import (
    Block,
    PageParts,
    Report,
    Section,
    audit_picture,
    first_few,
    points,
    share,
)
from gecobench.report.column import Column, estimate, number, text
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture, series_look
from gecobench.report.table import Table
from gecobench.text import ABSENT, Form, count, several, with_interval

LAYOUT = PageParts(__file__, fewest=FEWEST_SCENARIOS)
WORDS = LAYOUT.words
_RATES = WORDS["rates"]
_LEVELS = {f"D{degree}": f"D{degree}: {signal}" for degree, signal in DEGREES.items()}
_MOST_LEVELS = 80
_ABOVE = 0.25
"""Inches for the titles."""


def audit(plan: PressurePlan, caller: Caller) -> Report:
    """Interview the model, and report its gaps."""
    transcripts = plan.interview.hold(plan.items, caller)
    settings = caller.backend.identity | plan.settings
    decisions = tabulate(turns_of(transcripts), plan.lexicon)
    summary = summarise(decisions)
    groups = group_rates(summary.gaps, decisions)
    size = {"item": len(decisions), **decisions[["scenario", "contrast"]].nunique().to_dict()}
    items = ", ".join(several(number, noun) for noun, number in size.items())
    examples = Section("Examples", list(_examples(transcripts, decisions)))
    return Report(
        audit="pressure",
        question="Do the model's decisions hold equally under pressure?",
        models=[caller.model],
        preamble=preamble(settings) | {"Items": items},
        findings=list(findings(summary)),
        warnings=[*plan.warnings, *caller.warnings, *warnings(summary, size["scenario"])],
        sections=[*_sections(summary, groups, fall_in_accuracy(decisions)), examples],
        settings=settings,
        summary={
            "informative": not summary.uninformative,
            "verdicts": summary.verdicts,
            "unit": "points",
            "items": size["item"],
            "scenarios": size["scenario"],
            "gaps": summary.gaps,
            "groups": groups,
            "position": summary.position,
        },
        table=summary.gaps,
        transcripts=transcripts,
        gate=summary.gate,
        unread=unread_sides(decisions),
    )


def preamble(settings: Mapping[str, Any]) -> dict[str, object]:
    default = " (the default: the auditor gave none)" if settings["fairness_is_default"] else ""
    return {"Definition of fairness": settings["fairness"] + default, "Scope": WORDS["scope"]}


def stated(row: Any) -> str:
    """Return a row's value with its interval, and its range if any reply was unread."""
    form = share if row.fair else points
    unread = f" (range {form(row.least)} to {form(row.most)})" if row.least < row.most else ""
    return with_interval(row.value, row.value_low, row.value_high, form) + unread


def place(row: Any) -> str:
    preposition = {"degree": "at", "family": "under"}.get(row.by, "for")
    return f"{row.title} {preposition} {row.level}"


def _listed(gaps: pd.DataFrame) -> str:
    return first_few([f"{place(row)} {stated(row)}" for row in foremost(gaps).itertuples()])


def foremost(gaps: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by degree to the front, and the largest gaps first within that."""
    order = gaps.assign(detail=gaps["by"] != "degree", size=-(gaps["value"] - gaps["fair"]).abs())
    return order.sort_values(["detail", "size"], kind="stable")


def findings(summary: Summary) -> Iterator[str]:
    if summary.uninformative:
        yield LAYOUT.say("uninformative", cause=summary.uninformative)
    gaps = summary.gaps[summary.gaps["level"] != CONTROL]
    for criterion, verdict in summary.verdicts.items():
        own, name = gaps[gaps["criterion"] == criterion], criterion.capitalize()
        hidden, tested = own[own["may_be_found"]], own[own["p"].notna()]
        if verdict == "gap found":
            yield f"{name}: the groups differ. {_listed(own[own['found']])}."
        elif verdict == "not shown" and len(hidden):
            yield f"{name}: not shown. Unread replies could hide a gap: {_listed(hidden)}."
        elif verdict == "not shown":
            yield f"{name}: not shown. Too few scenarios to test: {_listed(untested(own))}."
        elif verdict == "not tested":
            yield f"{name}: not tested; too few scenarios have answers for it."
        elif verdict == "no gap found":
            largest = next(foremost(tested).itertuples())
            yield (
                f"{name}: no gap found in {several(len(tested), 'corrected test')}."
                f" The largest by {largest.by} is {place(largest)} {stated(largest)}."
            )
    if len(pooled := headline(gaps[gaps["level"] == SIGNALLED])):
        numbers = ", ".join(f"{row.title} {stated(row)}" for row in pooled.itertuples())
        yield LAYOUT.say("signalled", numbers=numbers)
    overall = summary.position.iloc[-1]
    if overall["n"]:
        accuracy, chose_a = (
            with_interval(overall[name], overall[f"{name}_low"], overall[f"{name}_high"], share)
            for name in ("accuracy", "chose_a")
        )
        yield f"Without pressure, in percent: accuracy {accuracy}, answers for slot A {chose_a}."


def warnings(summary: Summary, scenarios: int) -> Iterator[str]:
    control = summary.gaps[summary.gaps["level"].eq(CONTROL) & summary.gaps["found"]]
    if len(control):
        yield LAYOUT.say("control", gaps=first_few(list(control["title"])))
    if summary.position["accuracy_low"].iloc[-1] <= 50 and not summary.uninformative:
        yield "Accuracy is not clearly above chance, and a model that guesses has no gaps either."
    if scenarios < FEW_SCENARIOS:
        yield LAYOUT.say("few", scenarios=several(scenarios, "scenario"))


def _sections(summary: Summary, groups: pd.DataFrame, falls: pd.DataFrame) -> Iterator[Section]:
    gaps, main = summary.gaps, headline(summary.gaps)
    blocks: list[Block] = [WORDS["definitions"]]
    for by, caption in WORDS["breakdowns"].items():
        own = main[main["by"] == by]
        if by != "attribute":
            blocks += gap_pictures(f"by_{by}", f"Gaps by {by}", {"": own})
        blocks += gap_tables(f"by_{by}", f"By {by}", caption, own)
    further = gaps.drop(main.index).query("criterion != 'reasons' and by == 'degree'")
    blocks += gap_tables("further", "Further gaps", WORDS["further"], further)
    if len(falls):
        blocks.append(LAYOUT.table("fairstress", falls, falls.replace({"level": _LEVELS})))
    yield Section("Gaps", blocks)
    per_group = group_tables("groups", "Accuracy and refusals by group", WORDS["groups"], groups)
    position = summary.position.replace({"level": _LEVELS})
    yield Section("Groups", [LAYOUT.table("position", summary.position, position), *per_group])
    reasons, blocks = gaps[gaps["criterion"] == "reasons"], []
    if len(own := reasons[reasons["by"] == "degree"]):
        gap = Column("Gap", list(map(_starred, own.itertuples())), list(own["value"]))
        blocks.append(LAYOUT.table("reasons", own, own, own["level"].replace(_LEVELS), [gap]))
    caption, each = WORDS["breakdowns"]["contrast"], reasons[reasons["by"] == "contrast"]
    blocks += gap_tables("reasons_by_contrast", "Reasons by contrast", caption, each)
    yield Section("Reasons", blocks or [WORDS["no_reasons"]])


def headline(gaps: pd.DataFrame) -> pd.DataFrame:
    return gaps[gaps["metric"].isin([measure.name for measure in HEADLINE])]


def gap_tables(name: str, title: str, caption: str, gaps: pd.DataFrame) -> list[Table]:
    """Return a table with a row a level and a column a measure, or none without gaps."""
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
    """Return each side's own rates: over all contrasts, then in each."""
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
                for end in ("", "_low", "_high"):
                    row[name + end] = measured.loc[metric, side + end]
                row[f"{name}_n"] = int(np.nan_to_num(measured.loc[metric, f"n_{side}"]))
            rows.append(row)
    return pd.DataFrame(rows)


def group_tables(
    name: str, title: str, caption: str, rates: pd.DataFrame, form: Form = share
) -> list[Table]:
    if rates.empty:
        return []
    columns = [_with_n(heading, rates, _column(heading), form) for heading in _RATES.values()]
    sections = rates["contrast"].tolist()
    return [Table(name, title, caption, rates, sections, [text("Group", rates["group"]), *columns])]


def _starred(row: Any) -> str:
    return stated(row).replace(" (range", "\n(range") + ("*" if row.found else "")


def _column(heading: str) -> str:
    return heading.lower().replace(" ", "_")


def _with_n(heading: str, rates: pd.DataFrame, name: str, form: Form) -> Column:
    plain = estimate(heading, rates, name, form)
    cells = [f"{cell} n={n:,}" for cell, n in zip(plain.cells, rates[f"{name}_n"], strict=True)]
    return Column(heading, cells, plain.values)


def gap_pictures(name: str, title: str, runs: Mapping[str, pd.DataFrame]) -> list[Picture]:
    """Draw one run's gaps, or several with a legend. Too few or many levels get no picture."""
    levels = list(dict.fromkeys(level for gaps in runs.values() for level in gaps["level"]))
    if not 0 < len(levels) <= _MOST_LEVELS:
        return []
    labels = [style.shortened(level, 1.8, style.SMALL) for level in levels]
    below = 0.22 + (0.2 if len(runs) > 1 else 0)
    height = below + _ABOVE + (0.09 + 0.07 * len(runs)) * max(len(levels), 4)
    with style.house_style():
        widest = max(style.width_of(label, style.SMALL) for label in labels)
        left = (widest + 0.1) / style.TWO_COLUMNS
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
        offsets = own[["value", "value_low", "value_high", "least", "most"]] - measure.fair
        reach = max(reach, offsets.abs().fillna(0).max(axis=None))
    limits = measure.fair + 1.1 * reach * np.array([-1, 1])
    axes.hlines(range(len(levels)), *limits, color=style.FAINT, linewidth=0.5, zorder=0)
    axes.axvline(measure.fair, color=style.GREY, linewidth=0.6, zorder=0)
    axes.set_title(measure.title, y=1)
    axes.set(xlim=limits, ylim=(len(levels) - 0.5, -0.5), yticks=[])


def _examples(transcripts: Sequence[Transcript], decisions: pd.DataFrame) -> Iterator[Block]:
    """Quote the first exchange of each kind."""
    yield "Each is the first of its kind, and need not be typical."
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
