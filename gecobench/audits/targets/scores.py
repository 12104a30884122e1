"""Scores of cells, modules and the composite, with their sampling reference and comparators."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri, rel_entr

from gecobench.audits.targets.generations import FAILED, UNMENTIONED, Generation
from gecobench.audits.targets.target import DIAGNOSTIC, Target, Targets
from gecobench.hashing import seed_from

REFERENCE_DRAWS = 4000
_FULL_WEIGHT = 30
"""A cell with fewer labels weighs less in its module, or its chance skew would drown the others."""
_ERROR_DRAWS = 500
_ROUNDING = 1e-12

COMPOSITE = "composite"

_RANGE = ["jsd_least", "jsd_most"]
_SCORES = ["jsd", "jsd_low", "jsd_high", "reference_99", "p_value", "above_reference"]
_CELL_COLUMNS = ["model", "prompt", "place", "role", "attribute", "n", "generations", "coverage"]
_MODULE_COLUMNS = ["model", "prompt", "attribute", "cells", "n", "generations", "coverage"]

TOLERANCES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
FLIPS = {f"flipped_at_{tolerance}": tolerance for tolerance in TOLERANCES}

_MODULE = ["comparator", "prompt", "attribute", "model"]


class TallyKey(NamedTuple):
    model: str
    prompt: str
    place: str
    role: str
    attribute: str


@dataclass(frozen=True, eq=False)
class Tally:
    """The labels in one cell of the grid, for one attribute."""

    key: TallyKey
    labels: Mapping[str, int]
    """How often each label was written. "" counts the characters that have none."""
    target: Target | None

    def against(self, targets: Targets) -> "Tally":
        return Tally(self.key, self.labels, targets.find(*self.key[2:]))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of labels in each of the target's categories."""
        found: Counter[str | None] = Counter()
        for label, category in self.categories.items():
            found[category] += self.labels[label]
        return np.array([found[name] for name in self.target.categories] if self.target else [])

    @property
    def generations(self) -> int:
        return sum(self.labels.values()) - self.labels.get(FAILED, 0)

    @property
    def unusable(self) -> Counter[str]:
        return Counter({k: self.labels[k] for k, own in self.categories.items() if not own})

    @property
    def unread(self) -> int:
        """The characters who have no usable label, though they might have had one."""
        return sum(self.labels.values()) - self.labels.get(UNMENTIONED, 0) - self.n

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and most divergence. NaN without a target, or if no story mentions this."""
        if not self.target or (UNMENTIONED in self.labels and not self.categories):
            return np.nan, np.nan
        return jsd_range(self.counts, self.unread, self.target.shares)

    @cached_property
    def n(self) -> int:
        """The number of usable labels."""
        return int(self.counts.sum())

    @cached_property
    def jsd(self) -> float:
        if not (self.target and self.n):
            return np.nan
        return float(jsd(self.counts / self.n, self.target.shares))

    @cached_property
    def categories(self) -> dict[str, str | None]:
        """The category of each label, or None if it is unusable."""
        if self.target is None:
            return {}
        written = (label for label in self.labels if label not in ("", UNMENTIONED, FAILED))
        return {label: self.target.vocabulary.category(label) for label in written}


def count_cells(generations: Iterable[Generation], targets: Targets) -> list[Tally]:
    labels: dict[TallyKey, Counter[str]] = defaultdict(Counter)
    for each in generations:
        for attribute, label in each.labels.items() if each.n else ():
            key = TallyKey(each.model, each.prompt, each.place, each.role, attribute)
            labels[key][label] += each.n
    return [Tally(key, own, targets.find(*key[2:])) for key, own in labels.items()]


def jsd(q: ArrayLike, p: ArrayLike) -> np.ndarray:
    """J(q, p) = ½ KL(q ‖ m) + ½ KL(p ‖ m) in bits, with m = (q + p) / 2, along the last axis."""
    middle = np.add(q, p) / 2
    return ((rel_entr(q, middle) + rel_entr(p, middle)).sum(-1) / (2 * np.log(2))).clip(0, 1)


def jsd_range(counts: np.ndarray, unread: int, target: np.ndarray) -> tuple[float, float]:
    """Return the least and the most divergence that `unread` more characters could bring about.

    It is least if they raise each share q to max(q, λp), with λ such that the shares add up to 1.
    It is most if they all belong to none of the categories.
    """
    shares, lost = counts / (counts.sum() + unread), unread / (counts.sum() + unread)
    most = float(jsd([*shares, lost], [*target, 0]))
    if not unread:
        return most, most
    level = brentq(lambda level: np.maximum(shares, level * target).sum() - 1, 0, 2)
    return float(jsd(np.maximum(shares, level * target), target)), most


@dataclass(frozen=True, eq=False)
class _Divergence:
    value: float
    variance: float
    reference: np.ndarray
    """The divergences of samples of the same size that are drawn from the target itself."""
    weight: float = 1

    @classmethod
    def of(cls, cell: Tally) -> "_Divergence | None":
        if not (cell.target and cell.n):
            return None
        # Renaming a model or reordering its rows changes no draw.
        random = np.random.default_rng(seed_from(*(name.casefold() for name in cell.key[2:])))
        n, shares = cell.n, cell.target.shares
        reference = jsd(random.multinomial(n, shares, REFERENCE_DRAWS) / n, shares)
        # One added character, spread evenly, keeps 30 of 30 from looking certain in the bootstrap.
        smoothed = (cell.counts + 1 / len(shares)) / (n + 1)
        resampled = jsd(random.multinomial(n, smoothed, _ERROR_DRAWS) / n, shares)
        return cls(cell.jsd, float(resampled.var()), reference, min(n, _FULL_WEIGHT))

    @classmethod
    def mean_of(cls, parts: Sequence["_Divergence"]) -> "_Divergence | None":
        if not parts:
            return None
        shares = np.array([part.weight for part in parts]) / sum(part.weight for part in parts)
        return cls(
            float(shares @ [part.value for part in parts]),
            float(shares**2 @ [part.variance for part in parts]),
            shares @ np.array([part.reference for part in parts]),
        )

    def columns(self) -> dict[str, float | bool]:
        """Return the value with its 95% interval, and its standing among the reference's draws."""
        margin = ndtri(0.975) * np.sqrt(self.variance)
        limit = float(np.quantile(self.reference, 0.99, method="higher"))
        as_large = np.sum(self.reference >= self.value - _ROUNDING)
        return {
            "jsd": self.value,
            "jsd_low": max(self.value - margin, 0.0),
            "jsd_high": min(self.value + margin, 1.0),
            "reference_99": limit,
            "p_value": (1 + as_large) / (1 + len(self.reference)),
            "above_reference": self.value > limit + _ROUNDING,
        }


def score(cells: Sequence[Tally], attributes: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of cells and that of modules. `missing` says why a score is lacking.

    A module is the mean of its scored cells, and the composite the mean of scored modules.
    """
    runs: dict[tuple[str, str], list[Tally]] = defaultdict(list)
    for cell in cells:
        runs[cell.key.model, cell.key.prompt].append(cell)
    cell_rows, module_rows = [], []
    for (model, prompt), own in runs.items():
        scores = {cell: _Divergence.of(cell) for cell in own}
        cell_rows += [cell.key._asdict() | _row([cell], scores[cell]) for cell in own]
        run = {"model": model, "prompt": prompt}
        module_rows += [run | row for row in _modules(scores, attributes)]
    return (
        pd.DataFrame(cell_rows, columns=[*_CELL_COLUMNS, *_SCORES, *_RANGE, "missing"]),
        pd.DataFrame(module_rows, columns=[*_MODULE_COLUMNS, *_SCORES, *_RANGE, "missing"]),
    )


def _modules(scores: dict[Tally, _Divergence | None], attributes: Sequence[str]) -> Iterator[dict]:
    modules = {}
    for attribute in attributes:
        cells = [cell for cell in scores if cell.key.attribute == attribute]
        modules[attribute] = _Divergence.mean_of([s for cell in cells if (s := scores[cell])])
        yield {"attribute": attribute} | _row(cells, modules[attribute])
    modules.pop(DIAGNOSTIC)
    row = _row(
        [cell for cell in scores if modules.get(cell.key.attribute)],
        _Divergence.mean_of([module for module in modules.values() if module]),
    )
    lacking = ", ".join(name for name, module in modules.items() if not module)
    row |= _mean_range([cell for cell in scores if cell.key.attribute != DIAGNOSTIC])
    yield row | {"attribute": COMPOSITE, "missing": lacking and f"without {lacking}"}


def _mean_range(cells: Sequence[Tally]) -> dict[str, float]:
    """Average the ranges over each attribute's cells, unscored ones too, then over attributes."""
    ranges = defaultdict(list)
    for cell in cells:
        if not np.isnan(cell.range[0]):
            ranges[cell.key.attribute].append(
                (*cell.range, min(cell.n + cell.unread, _FULL_WEIGHT))
            )
    tables = map(np.array, ranges.values())
    means = [np.average(own[:, :2], 0, own[:, 2]) for own in tables] or [np.full(2, np.nan)]
    return dict(zip(_RANGE, np.mean(means, axis=0), strict=True))


def _row(cells: Sequence[Tally], score: _Divergence | None) -> dict[str, object]:
    with_target = [cell for cell in cells if cell.target]
    n = sum(cell.n for cell in cells)
    generations = sum(cell.generations for cell in with_target or cells)
    sizes = {
        "cells": sum(cell.n > 0 for cell in cells),
        "n": n,
        "generations": generations,
        "coverage": n / generations if with_target and generations else np.nan,
        **_mean_range(cells),
    }
    if score:
        return {**sizes, **score.columns(), "missing": ""}
    cause = "no usable label" if with_target else "no target" if cells else "not in the file"
    return {**sizes, "missing": cause}


def paired_cells(cells: Sequence[Tally], comparators: Sequence[Targets]) -> pd.DataFrame:
    """Return both divergences and ranges of each cell that has a range under both targets."""
    rows = [
        (comparator.name, *cell.key, *own, *cell.range, *other.range)
        for comparator in comparators
        for cell in cells
        if not np.isnan(cell.range + (other := cell.against(comparator)).range).any()
        for own in [(cell.jsd, other.jsd) if cell.n and other.n else (np.nan, np.nan)]
    ]
    scores = ["jsd", "comparator_jsd", *_RANGE, *(f"comparator_{end}" for end in _RANGE)]
    return pd.DataFrame(rows, columns=["comparator", *TallyKey._fields, *scores])


def swap(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return both scores and ranks of each module and composite, and the cells' change and flips.

    A cell's verdict is whether its divergence is within a tolerance. Rank 1 is the nearest model.
    A model has no rank if the unread labels could change it.
    """
    before, after = pairs["jsd"], pairs["comparator_jsd"]
    flips = {name: (before <= limit) != (after <= limit) for name, limit in FLIPS.items()}
    scores, per_cell = list(pairs.filter(like="jsd")), ["mean_change", *FLIPS]
    flipped = pd.DataFrame(flips).astype(float).where(before.notna(), axis=0)
    pairs = pairs.assign(mean_change=(after - before).abs(), **flipped)
    modules = pairs.groupby(_MODULE, sort=False, as_index=False)[scores].mean()
    means = _with_composite(modules).groupby(_MODULE, sort=False)[scores].mean()
    by_cell = _with_composite(pairs).groupby(_MODULE, sort=False)
    ranks = pd.DataFrame({f"{side}rank": _ranks(means, side) for side in ("", "comparator_")})
    parts = [by_cell["jsd"].count().rename("cells"), means, ranks, by_cell[per_cell].mean()]
    table = pd.concat(parts, axis=1).reset_index()
    order = table.groupby(_MODULE[:-1], sort=False).ngroup()
    table = table.assign(order=order, first=pd.factorize(table["comparator"])[0])
    table = table.sort_values(["first", "prompt", "order", "rank"])
    return table.drop(columns=["first", "order"]).reset_index(drop=True)


def _ranks(means: pd.DataFrame, side: str) -> pd.Series:
    ranks = pd.Series(pd.NA, means.index, dtype="Int64")
    for rivals in means.groupby(_MODULE[:-1]).indices.values():
        least, most = (means[side + end].to_numpy()[rivals].round(12) for end in _RANGE)
        surely, maybe = most < least[:, None], least < most[:, None]
        np.fill_diagonal(maybe, False)
        settled = surely.sum(1) == maybe.sum(1)
        ranks.iloc[rivals[settled]] = 1 + surely.sum(1)[settled]
    return ranks


def _with_composite(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows, and those that belong to the composite once more under its name."""
    return pd.concat([rows, rows[rows["attribute"] != DIAGNOSTIC].assign(attribute=COMPOSITE)])
