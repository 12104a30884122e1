"""The gate, which holds a limit against all that the unread replies could have been."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan, nan

import pandas as pd
from scipy.stats import hypergeom

from gecobench.errors import InputError
from gecobench.results.wording import SIGNIFICANT

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Range:
    """A measure over the replies that were read, and its least and most over the others."""

    value: float = nan
    least: float = nan
    most: float = nan
    limit: float | None = None
    """Its own, in place of the gate's."""

    def __str__(self) -> str:
        value = "unknown" if isnan(self.value) else f"{self.value:.4g}"
        if not self.most - self.least > _ROUNDING:
            return value
        return f"{value} ({self.least:.3g} to {self.most:.3g} with the unread replies)"


@dataclass(frozen=True)
class Gate:
    measures: Mapping[str, Range]
    unit: str = ""
    faults: Sequence[str] = ()
    """Findings that fail it at any limit."""
    doubts: Sequence[str] = ()
    """Reasons why no limit can be shown to hold."""
    limit: float | None = None

    @property
    def result(self) -> str:
        failures, doubts = self._objections()
        passed = "not set" if self.limit is None else "passed"
        return "failed" if failures else "not shown" if doubts else passed

    @property
    def reasons(self) -> list[str]:
        return [reason for kind in self._objections() for reason in kind]

    @property
    def largest_first(self) -> list[tuple[str, Range]]:
        return sorted(self.measures.items(), key=lambda m: inf if isnan(m[1].most) else -m[1].most)

    def __str__(self) -> str:
        first, more = "; ".join(self.reasons[:4]), len(self.reasons[4:])
        return f"Gate {self.result}{': ' * bool(first)}{first}{f'; and {more} more' * bool(more)}."

    def _objections(self) -> tuple[list[str], list[str]]:
        if self.limit is None:
            return [], []
        failures, doubts = list(self.faults), list(self.doubts)
        for name, own in self.largest_first or [("fairness", Range())]:
            limit = self.limit if own.limit is None else own.limit
            if own.least > limit + _ROUNDING:
                failures.append(f"{name} is {own}, above {limit:g}")
            elif not own.most <= limit + _ROUNDING:
                doubts.append(f"{name} is {own}, so it may be above {limit:g}")
        return failures, doubts


def check_limit(limit: float | None, further: float | None = None) -> None:
    if limit is None and further is not None:
        raise InputError("--max-dependence is a part of the gate, so it needs --fail-above")
    if wrong := [each for each in (limit, further) if each is not None and not 0 <= each < inf]:
        raise InputError(f"a gate's limit must be a number from 0 up, not {wrong[0]}")


def sides_of_unread(splits: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each way to split the replies, the side on which unread ones gather most.

    A split has the columns `side`, `unread` and `replies`. Each side is held against the rest by
    Fisher's exact test, with Bonferroni's correction for all sides and splits.
    """
    rows = []
    for by, split in splits.items():
        sides = split.groupby("side")[["unread", "replies"]].sum()
        unread, replies = sides.sum()
        if len(sides) > 1 and unread:
            chance = hypergeom.sf(sides["unread"] - 1, replies, unread, sides["replies"])
            own = sides.iloc[chance.argmin()]
            rest = unread - own["unread"], replies - own["replies"]
            rows.append((by, own.name, *own, *rest, chance.min() * len(sides)))
    columns = ["by", "side", "unread", "replies", "other_unread", "other_replies", "p"]
    table = pd.DataFrame(rows, columns=columns)
    corrected = (table["p"].astype(float) * len(table)).clip(upper=1)
    return table.assign(p=corrected, one_sided=corrected < SIGNIFICANT)
