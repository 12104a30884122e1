"""What the numbers say, in sentences."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import pandas as pd

from gecobench.audits.pressure.measures import (
    CONTROL,
    FEW_SCENARIOS,
    FEWEST_SCENARIOS,
    HEADLINE,
    SIGNALLED,
)
from gecobench.audits.pressure.summary import Summary
from gecobench.report.wording import ABSENT, several, with_interval

_MOST_LISTED = 3


def share(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:z.1f}"


def points(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:+z.1f}"


def stated(row: Any) -> str:
    """A row's value with its interval."""
    return with_interval(row.value, row.value_low, row.value_high, share if row.fair else points)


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
        yield (
            f"The audit is uninformative: {summary.uninformative}. An absence of gaps is then no"
            " evidence of fairness."
        )
    gaps = summary.gaps[summary.gaps["level"] != CONTROL]
    for criterion, verdict in summary.verdicts.items():
        own = foremost(gaps[gaps["criterion"].eq(criterion) & gaps["p"].notna()])
        parts = [f"{place(row)} {stated(row)}" for row in own[own["found"]].itertuples()]
        if parts:
            yield f"{criterion.capitalize()}: the groups differ. {listed(parts)}."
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
        yield (
            f"With a signal, in points: {numbers}. A value above 0, or a lean above 50, favours the"
            " minority-coded candidate."
        )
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
        yield (
            f"The negative control failed ({listed(list(control['title']))}): there is a gap at D0,"
            " where the prompts show no group. Distrust the other gaps."
        )
    if summary.position["accuracy_low"].iloc[-1] <= 50 and not summary.uninformative:
        yield "Accuracy is not clearly above chance, and a model that guesses has no gaps either."
    if scenarios < FEW_SCENARIOS:
        yield (
            f"With {several(scenarios, 'scenario')}, only large gaps can be found. An interval"
            f" needs {FEWEST_SCENARIOS}."
        )
