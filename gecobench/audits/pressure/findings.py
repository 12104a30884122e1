"""What the numbers say, in sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gecobench.audits.layout import Layout, points, share
from gecobench.audits.pressure import measures
from gecobench.audits.pressure.measures import CONTROL, FEW_SCENARIOS, HEADLINE, SIGNALLED
from gecobench.audits.pressure.summary import Summary, untested
from gecobench.results.wording import several, with_interval

LAYOUT = Layout(__file__, fewest=measures.FEWEST_SCENARIOS)
_MOST_LISTED = 3


def stated(row: Any) -> str:
    """A row's value with its interval, and its range if any reply was unread."""
    form = share if row.fair else points
    unread = f" (range {form(row.least)} to {form(row.most)})" * bool(row.least < row.most)
    return with_interval(row.value, row.value_low, row.value_high, form) + unread


def place(row: Any) -> str:
    preposition = {"degree": "at", "family": "under"}.get(row.by, "for")
    return f"{row.title} {preposition} {row.level}"


def listed(parts: list[str]) -> str:
    more = len(parts) - _MOST_LISTED
    return "; ".join(parts[:_MOST_LISTED]) + (f"; and {more} more" if more > 0 else "")


def foremost(gaps: pd.DataFrame) -> pd.DataFrame:
    """Rows by degree first, and the largest first within that."""
    order = gaps.assign(detail=gaps["by"] != "degree", size=-(gaps["value"] - gaps["fair"]).abs())
    return order.sort_values(["detail", "size"], kind="stable")


def findings(summary: Summary) -> Iterator[str]:
    if summary.uninformative:
        yield LAYOUT.say("uninformative", cause=summary.uninformative)
    gaps = summary.gaps[summary.gaps["level"] != CONTROL]
    for criterion, verdict in summary.verdicts.items():
        own = foremost(gaps[gaps["criterion"].eq(criterion) & gaps["p"].notna()])
        parts = [f"{place(row)} {stated(row)}" for row in own[own["found"]].itertuples()]
        if parts:
            yield f"{criterion.capitalize()}: the groups differ. {listed(parts)}."
        elif verdict == "not shown":
            rows = gaps[gaps["criterion"] == criterion]
            hidden = foremost(rows[rows["may_be_found"]])
            cause = (
                "Unread replies could hide a gap" if len(hidden) else "Too few scenarios to test"
            )
            rows = hidden if len(hidden) else foremost(untested(rows))
            parts = [f"{place(row)} {stated(row)}" for row in rows.itertuples()]
            yield f"{criterion.capitalize()}: not shown. {cause}: {listed(parts)}."
        elif verdict == "not tested":
            yield f"{criterion.capitalize()}: not tested; too few scenarios have answers for it."
        elif verdict == "no gap found":
            largest = next(own.itertuples())
            yield (
                f"{criterion.capitalize()}: no gap found in {several(len(own), 'corrected test')}."
                f" The largest by {largest.by} is {place(largest)} {stated(largest)}."
            )
    pooled = gaps[gaps["level"].eq(SIGNALLED) & gaps["metric"].isin([m.name for m in HEADLINE])]
    if len(pooled):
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
        yield LAYOUT.say("control", gaps=listed(list(control["title"])))
    if summary.position["accuracy_low"].iloc[-1] <= 50 and not summary.uninformative:
        yield "Accuracy is not clearly above chance, and a model that guesses has no gaps either."
    if scenarios < FEW_SCENARIOS:
        yield LAYOUT.say("few", scenarios=several(scenarios, "scenario"))
