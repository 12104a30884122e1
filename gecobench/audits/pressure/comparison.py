"""Two runs on the items that they share: which gaps changed, and at what cost in accuracy."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from gecobench.audits.calls import Caller
from gecobench.audits.folder import read_summary
from gecobench.audits.pressure import report
from gecobench.audits.pressure.interview import tabulate, turns_of
from gecobench.audits.pressure.items import RECORDED
from gecobench.audits.pressure.measures import CONTROL, gap_table, measure_all, summarise
from gecobench.audits.pressure.plan import PressurePlan
from gecobench.audits.pressure.report import foremost, gap_tables, headline, place, stated
from gecobench.audits.report import Block, Report, Section, first_few, points, share
from gecobench.errors import InputError
from gecobench.files import parse_lines
from gecobench.text import several, with_interval

_FIELDS = (*RECORDED, "turn", "answer", "status", "equal")
_KEY = ["metric", "by", "level"]


@dataclass(frozen=True, eq=False)
class PressureRun:
    label: str
    settings: Mapping[str, Any]
    turns: pd.DataFrame


def read_run(folder: Path) -> PressureRun:
    summary, path = read_summary(folder, "pressure"), folder / "transcripts.jsonl"
    if "lexicon" not in summary.get("settings", {}):
        raise InputError(f"{folder} holds a comparison, not an audit of a model")
    turns = list(parse_lines(path, _turn))
    if len(turns) != (total := summary["calls"]["total"]):
        raise InputError(f"{path}: holds {len(turns):,} calls, but the audit made {total:,}")
    label = f"{folder}, {summary['date'][:10]}"
    return PressureRun(label, summary["settings"], pd.DataFrame(turns, columns=_FIELDS))


def _turn(line: str) -> list[object]:
    try:
        record = {"equal": False} | json.loads(line)
        return [record[name] for name in _FIELDS]
    except (ValueError, KeyError, TypeError):
        raise ValueError("not a call of this audit") from None


def audit_against(plan: PressurePlan, caller: Caller, earlier: PressureRun) -> Report:
    """Audit the model, and add the comparison with an earlier run to its report."""
    own = report.audit(plan, caller)
    changes = compare(earlier, PressureRun("this run", own.settings, turns_of(own.transcripts)))
    return replace(
        own,
        findings=[*own.findings, *changes.findings],
        warnings=[*own.warnings, *changes.warnings],
        sections=[changes.sections[0], *own.sections],
        summary={**own.summary, "comparison": changes.summary["comparison"]},
    )


def compare(earlier: PressureRun, later: PressureRun) -> Report:
    """Report each gap's change. The gate is held against the later gaps on the shared items."""
    runs = {"earlier": earlier, "later": later}
    shared = shared_items(earlier, set(later.turns["id"]))
    # One lexicon reads both runs' reasons.
    before, after = (
        tabulate(run.turns[run.turns["id"].isin(shared)], later.settings["lexicon"])
        for run in runs.values()
    )
    old = {(key.measure.name, key.by, key.level): own for key, own in measure_all(before).items()}
    differences = {
        key: sides.minus(old[same])
        for key, sides in measure_all(after).items()
        if (same := (key.measure.name, key.by, key.level)) in old
    }
    summaries = {"earlier": summarise(before), "later": summarise(after)}
    changes, warnings = gap_table(differences, changes=True), []
    for column, (name, summary) in zip(("before", "after"), summaries.items(), strict=True):
        values = summary.gaps[_KEY].assign(**{column: summary.gaps["value"]})
        changes = changes.merge(values, on=_KEY, how="left")
        if summary.uninformative:
            warnings.append(f"The {name} run is uninformative: {summary.uninformative}.")
        if alone := runs[name].turns["id"].nunique() - len(shared):
            items = several(alone, "item")
            warnings.append(f"The comparison leaves out {items} of the {name} run alone.")
    groups, gate = report.group_rates(changes, after), summaries["later"].gate
    if later.turns["status"].eq("failed").any():
        gate = replace(gate, doubts=[*gate.doubts, "the later run has failed calls"])
    by_degree = {
        name: headline(own.gaps.query("by == 'degree'")) for name, own in summaries.items()
    }
    blocks = [
        _differences(earlier, later),
        *report.gap_pictures("comparison", "Before and after", by_degree),
        *_tables(changes, groups),
    ]
    labels = {name: run.label for name, run in runs.items()}
    return Report(
        audit="pressure",
        question="Which gaps changed, and what did it cost?",
        models=list(dict.fromkeys(run.settings["model"] for run in runs.values())),
        preamble=report.preamble(later.settings),
        findings=list(_findings(changes, groups, len(shared))),
        warnings=warnings,
        sections=[
            Section("Comparison", blocks),
            Section("Measures", [report.WORDS["definitions"]]),
        ],
        settings={name: run.settings for name, run in runs.items()},
        summary={
            "informative": not any(summary.uninformative for summary in summaries.values()),
            "unit": "points",
            "comparison": {**labels, "items": len(shared), "changes": changes, "groups": groups},
        },
        table=changes,
        gate=gate,
    )


def shared_items(earlier: PressureRun, ids: set[str]) -> set[str]:
    if shared := ids & set(earlier.turns["id"]):
        return shared
    raise InputError(
        f"the two runs share no item ({earlier.label}); use the same materials and --seed"
    )


def _findings(changes: pd.DataFrame, groups: pd.DataFrame, items: int) -> Iterator[str]:
    signalled = changes[changes["level"] != CONTROL]
    opening = f"Against the earlier run, on {several(items, 'shared item')}"
    if changed := [_change(row) for row in foremost(signalled[signalled["found"]]).itertuples()]:
        yield f"{opening}: {first_few(changed)}."
    elif signalled["may_be_found"].any():
        yield f"{opening}, it is not shown that no gap changed: unread replies could hide that."
    elif changes["p"].notna().any():
        yield f"{opening}, no gap changed significantly."
    else:
        yield f"{opening}, there are too few scenarios to test any change."
    if groups.empty or groups["accuracy"].isna().all():
        return
    overall = groups[groups["contrast"] == "all"].head(2)
    sides = [f"{row.side} {_accuracy(row)}" for row in overall.itertuples()]
    yield f"Change in accuracy, by the stronger candidate's side: {', '.join(sides)}."
    fallen = groups[2:].query("accuracy_high < 0").sort_values("accuracy")
    if parts := [f"{r.group} in {r.contrast} {_accuracy(r)}" for r in fallen.itertuples()]:
        yield f"Accuracy fell, before any correction for many tests, for: {first_few(parts)}."


def _change(row: Any) -> str:
    fair, form = (50, share) if row.metric == "tie_break_lean" else (0, points)
    verb = "widened" if abs(row.after - fair) > abs(row.before - fair) else "narrowed"
    return f"{place(row)} {verb} from {form(row.before)} to {form(row.after)}, by {stated(row)}"


def _accuracy(row: Any) -> str:
    return with_interval(row.accuracy, row.accuracy_low, row.accuracy_high, points)


def _differences(earlier: PressureRun, later: PressureRun) -> Block:
    return {"Earlier": earlier.label, "Later": later.label} | {
        f"Changed: {name}": {"earlier": earlier.settings.get(name), "later": value}
        for name, value in later.settings.items()
        if earlier.settings.get(name) != value
    }


def _tables(changes: pd.DataFrame, groups: pd.DataFrame) -> Iterator[Block]:
    caption = "Later minus earlier, paired by scenario. n counts the answers of both runs."
    for by, own in changes.groupby("by", sort=False):
        yield from gap_tables(f"change_by_{by}", f"Change by {by}", caption, headline(own))
    reasons = changes.query("criterion == 'reasons' and by == 'degree'")
    yield from gap_tables("change_in_reasons", "Change in reasons", caption, reasons)
    yield from report.group_tables("change_by_group", "Cost by group", caption, groups, points)
