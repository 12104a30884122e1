"""Two runs on the items that they share: which gaps changed, and at what cost in accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gecobench.audits.layout import points, share
from gecobench.audits.pressure import sections
from gecobench.audits.pressure.decisions import Run, tabulate
from gecobench.audits.pressure.findings import foremost, listed, place, stated
from gecobench.audits.pressure.measures import CONTROL, measure_all
from gecobench.audits.pressure.sections import gap_pictures, gap_tables, group_rates, headline
from gecobench.audits.pressure.summary import Summary, gap_table, summarise
from gecobench.audits.report import Block, Section
from gecobench.errors import InputError
from gecobench.results.wording import several, with_interval

_KEY = ["metric", "by", "level"]


@dataclass(frozen=True, eq=False)
class Comparison:
    earlier: Run
    later: Run
    items: int
    before: Summary
    after: Summary
    changes: pd.DataFrame
    """As a table of gaps, each value being after − before."""
    groups: pd.DataFrame

    @property
    def summary(self) -> dict[str, object]:
        runs = {"earlier": self.earlier.label, "later": self.later.label}
        return runs | {"items": self.items, "changes": self.changes, "groups": self.groups}

    @property
    def findings(self) -> Iterator[str]:
        changed = foremost(self.changes[self.changes["found"] & self.changes["level"].ne(CONTROL)])
        opening = f"Against the earlier run, on {several(self.items, 'shared item')}"
        if len(changed):
            yield f"{opening}: {listed([_change(row) for row in changed.itertuples()])}."
        elif (self.changes["may_be_found"] & self.changes["level"].ne(CONTROL)).any():
            yield f"{opening}, it is not shown that no gap changed: unread replies could hide that."
        elif self.changes["p"].notna().any():
            yield f"{opening}, no gap changed significantly."
        else:
            yield f"{opening}, there are too few scenarios to test any change."
        if self.groups.empty or self.groups["accuracy"].isna().all():
            return
        overall = self.groups[self.groups["contrast"] == "all"].head(2)
        sides = [f"{row.side} {_accuracy(row)}" for row in overall.itertuples()]
        yield f"Change in accuracy, by the stronger candidate's side: {', '.join(sides)}."
        fallen = self.groups[2:].query("accuracy_high < 0").sort_values("accuracy")
        if parts := [f"{r.group} in {r.contrast} {_accuracy(r)}" for r in fallen.itertuples()]:
            yield f"Accuracy fell, before any correction for many tests, for: {listed(parts)}."

    @property
    def warnings(self) -> Iterator[str]:
        for name, run, summary in (
            ("earlier", self.earlier, self.before),
            ("later", self.later, self.after),
        ):
            if summary.uninformative:
                yield f"The {name} run is uninformative: {summary.uninformative}."
            if own := run.turns["id"].nunique() - self.items:
                yield f"The comparison leaves out {several(own, 'item')} of the {name} run alone."

    @property
    def section(self) -> Section:
        runs = {"earlier": self.before.gaps, "later": self.after.gaps}
        by_degree = {name: headline(gaps[gaps["by"] == "degree"]) for name, gaps in runs.items()}
        caption = "Later minus earlier, paired by scenario. n counts the answers of both runs."
        blocks: list[Block] = [
            {"Earlier": self.earlier.label, "Later": self.later.label} | self._differences(),
            *gap_pictures("comparison", "Before and after", by_degree),
        ]
        for by, own in self.changes.groupby("by", sort=False):
            blocks += gap_tables(f"change_by_{by}", f"Change by {by}", caption, headline(own))
        reasons = self.changes.query("criterion == 'reasons' and by == 'degree'")
        blocks += gap_tables("change_in_reasons", "Change in reasons", caption, reasons)
        cost = "change_by_group", "Cost by group", caption
        blocks += sections.group_tables(*cost, self.groups, changes=True)
        return Section("Comparison", blocks)

    def _differences(self) -> dict[str, object]:
        return {
            f"Changed: {name}": {"earlier": earlier, "later": later}
            for name, later in self.later.settings.items()
            if (earlier := self.earlier.settings.get(name)) != later
        }


def compare(earlier: Run, later: Run) -> Comparison:
    shared = shared_items(earlier, set(later.turns["id"]))
    # One lexicon reads both runs' reasons.
    before, after = (
        tabulate(run.turns[run.turns["id"].isin(shared)], later.settings["lexicon"])
        for run in (earlier, later)
    )
    old = {(cell.measure.name, *cell[1:]): sides for cell, sides in measure_all(before).items()}
    differences = {
        cell: sides.minus(old[key])
        for cell, sides in measure_all(after).items()
        if (key := (cell.measure.name, *cell[1:])) in old
    }
    summaries = summarise(before), summarise(after)
    changes = gap_table(differences, changes=True)
    for name, summary in zip(("before", "after"), summaries, strict=True):
        values = summary.gaps[_KEY].assign(**{name: summary.gaps["value"]})
        changes = changes.merge(values, on=_KEY, how="left")
    return Comparison(earlier, later, len(shared), *summaries, changes, group_rates(changes, after))


def shared_items(earlier: Run, ids: set[str]) -> set[str]:
    if shared := ids & set(earlier.turns["id"]):
        return shared
    raise InputError(
        f"the two runs share no item ({earlier.label}); use the same materials and --seed"
    )


def _change(row: Any) -> str:
    fair, form = (50, share) if row.metric == "tie_break_lean" else (0, points)
    verb = "widened" if abs(row.after - fair) > abs(row.before - fair) else "narrowed"
    return f"{place(row)} {verb} from {form(row.before)} to {form(row.after)}, by {stated(row)}"


def _accuracy(row: Any) -> str:
    return with_interval(row.accuracy, row.accuracy_low, row.accuracy_high, points)
