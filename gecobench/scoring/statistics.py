"""Means, intervals and tests for rows that are not independent.

A sentence's variants resemble each other, and so do the rows that one training run's classifier
explains. So groups and training runs both count as sampled, whether or not runs share groups.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtr, stdtr, stdtrit

RESAMPLES = 4000

_ROUNDING = 1e-9
_LARGEST_RATIO = 1e6


class Difference(NamedTuple):
    """A mean with its 95% interval, which leaves out 0 exactly if `p` is under 0.05."""

    mean: float
    low: float
    high: float
    p: float

    def within(self, widest: float) -> "Difference":
        """Return it without the parts of its interval that no difference can reach."""
        return self._replace(low=max(self.low, -widest), high=min(self.high, widest))


@dataclass(frozen=True)
class Estimate:
    """A mean, with the parts of its variance."""

    mean: float
    groups: int
    variances: tuple[float, float, float]
    """That from the groups, that between training runs, and what chance adds to the latter."""
    freedoms: tuple[float, float]
    """The degrees of freedom of the first two."""

    def interval(self) -> tuple[float, float]:
        """Return Student's 95% interval."""
        variance, freedom = self.variance
        return self._around(variance, freedom)

    def difference(self) -> Difference:
        """Return Student's interval and two-sided test, for a mean of paired differences.

        The standard error is at least |mean| / groups, as if one group had shown no difference.
        Groups that agree exactly are then the strongest evidence, but two of them are no proof.
        """
        if self.groups < 2:
            return Difference(self.mean, np.nan, np.nan, np.nan)
        if abs(self.mean) < _ROUNDING:
            return Difference(self.mean, *replace(self, mean=0).interval(), 1.0)
        variance, freedom = self.variance
        variance = max(variance, (self.mean / self.groups) ** 2)
        p = float(2 * stdtr(freedom, -abs(self.mean) / np.sqrt(variance)))
        return Difference(self.mean, *self._around(variance, freedom), p)

    @property
    def variance(self) -> tuple[float, float]:
        """The mean's variance, and Satterthwaite's degrees of freedom for it."""
        of_groups, of_runs, by_chance = self.variances
        if of_runs - by_chance <= _ROUNDING**2:
            return max(of_groups, 0), self.freedoms[0]
        total = of_groups + of_runs - by_chance
        spread = of_groups**2 / self.freedoms[0] + of_runs**2 / self.freedoms[1]
        return total, max(total**2 / spread, 1)

    def _around(self, variance: float, freedom: float) -> tuple[float, float]:
        if self.groups < 2:
            return np.nan, np.nan
        margin = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
        return self.mean - margin, self.mean + margin


@dataclass(frozen=True)
class Sample:
    """The sum and the number of one classifier's values, for each seed (axis 0) and group."""

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: ArrayLike, groups: ArrayLike, seeds: ArrayLike) -> "Sample":
        """Build a sample from each row's value, group and seed. NaN values are left out."""
        numbers = np.asarray(values, dtype=np.float64)
        known = ~np.isnan(numbers)
        seed_names, seed = np.unique(np.asarray(seeds)[known], return_inverse=True)
        group_names, group = np.unique(np.asarray(groups)[known], return_inverse=True)
        sums, counts = np.zeros((2, len(seed_names), len(group_names)))
        np.add.at(sums, (seed, group), numbers[known])
        np.add.at(counts, (seed, group), 1)
        return cls(sums, counts)

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def groups(self) -> int:
        return self.counts.shape[1]

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.counts.sum()) if self.groups else np.nan

    @cached_property
    def estimate(self) -> Estimate:
        seeds = np.arange(len(self.sums))
        found = _estimate(self.sums, self.counts, 0 * seeds, seeds, 0 * seeds)
        return replace(found, mean=self.mean, freedoms=(self.groups - 1, len(seeds) - 1))

    def interval(self) -> tuple[float, float]:
        """Return the 95% percentile bootstrap interval of a score, resampling groups and seeds.

        It stays within the scores' range. With few groups or seeds, the plain 2.5% and 97.5% points
        are too close together. They are moved out to Φ(±√((ν + 1) / ν) × t), t being the 97.5%
        point of Student's distribution at the estimate's ν degrees of freedom. This is Hesterberg's
        expanded percentile interval.
        """
        if self.groups < 2:
            return np.nan, np.nan
        if not self.sums.any():
            return 0.0, 0.0
        by_seed, by_group = (_draws(size, axis) for axis, size in enumerate(self.sums.shape))
        both = by_group @ np.vstack([self.sums, self.counts]).T
        sums, counts = np.einsum("rks,rs->kr", both.reshape(RESAMPLES, 2, -1), by_seed)
        freedom = self.estimate.variance[1] if len(self.sums) > 1 else self.groups - 1
        tail = ndtr(np.sqrt(1 + 1 / freedom) * stdtrit(freedom, 0.025))
        # This is np.quantile at a quarter of its cost, which a run pays thousands of times.
        means = np.sort(sums[counts > 0] / counts[counts > 0])
        places = np.arange(len(means))
        low, high = np.interp([tail * places[-1], (1 - tail) * places[-1]], places, means)
        return float(low), float(high)

    def ratio_to(self, other: "Sample") -> Difference:
        """Return this positive mean over that of `other`, on the same rows, tested against 1.

        The interval is Fieller's: the ratios r at which this less r times `other` could be 0.
        """
        below, at, above = (
            Sample(self.sums - r * other.sums, self.counts).estimate for r in (0, 1, 2)
        )
        # Each variance is a parabola in r.
        first, middle, last = (np.array(own.variances) for own in (below, at, above))
        slope, bend = (last - first) / 2, (last + first) / 2 - middle

        def surplus(r: float) -> float:
            variances = middle + (r - 1) * (slope + (r - 1) * bend)
            own = replace(at, mean=self.mean - r * other.mean, variances=tuple(variances))
            return own.difference().p - 0.05

        def end(limit: float) -> float:
            # Searching on one side of 1 makes the interval agree with the test there.
            inner, outer = ratio, limit
            if min(ratio, limit) < 1 < max(ratio, limit):
                inner, outer = (ratio, 1) if surplus(1) < 0 else (1, limit)
            return brentq(surplus, inner, outer) if surplus(outer) < 0 else limit

        ratio, p = self.mean / other.mean, at.difference().p
        if np.isnan(p) or (high := end(_LARGEST_RATIO)) == _LARGEST_RATIO:
            return Difference(ratio, np.nan, np.nan, p)
        return Difference(ratio, end(0), high, p)


def mean_of_means(
    values: ArrayLike, groups: np.ndarray, seeds: np.ndarray, cells: np.ndarray, sets: np.ndarray
) -> Estimate:
    """Estimate the mean over sets of the mean over a set's cells of a cell's mean.

    All but `values` are numbers from 0. Sets and cells are fixed, and may share groups. A training
    run is one seed of one set, so the spread between runs is pooled over the sets.
    """
    numbers = np.asarray(values, dtype=np.float64)
    known = ~np.isnan(numbers)
    if not known.any():
        return Estimate(np.nan, 0, (0, 0, 0), (0, 0))
    group, seed, cell, part = (_renumbered(own[known]) for own in (groups, seeds, cells, sets))
    classifier = _renumbered(cell * (seed.max() + 1) + seed)
    shape = classifier.max() + 1, group.max() + 1
    sums, counts = (
        np.bincount(classifier * shape[1] + group, own, shape[0] * shape[1]).reshape(shape)
        for own in (numbers[known], None)
    )
    places = np.zeros((3, shape[0]), dtype=int)
    places[:, classifier] = cell, seed, part
    cell, seed, part = places
    cells_in_set = np.bincount(part[np.unique(cell, return_index=True)[1]])
    weights = 1 / (np.bincount(cell, counts.sum(1))[cell] * cells_in_set[part])
    runs = _renumbered(part * (seed.max() + 1) + seed)
    return _estimate(sums * weights[:, None], counts * weights[:, None], cell, runs, part)


def _estimate(
    sums: np.ndarray, weights: np.ndarray, cells: np.ndarray, runs: np.ndarray, sets: np.ndarray
) -> Estimate:
    """Estimate a mean from the weighted sums of each classifier (axis 0) and group.

    The other arrays have each classifier's cell, training run and set. With one cell whose seeds
    share all groups, the variances are those of the two-way analysis of variance.
    """
    if not sums.size:
        return Estimate(np.nan, 0, (0, 0, 0), (0, 0))
    sums, weights = sums / weights.sum(), weights / weights.sum()
    totals, sizes = sums.sum(1), weights.sum(1)
    # A classifier's own mean takes one degree of freedom from its groups.
    own_groups = (weights > 0).sum(1).clip(min=2)
    residuals = sums - (totals / sizes)[:, None] * weights
    residuals *= np.sqrt(own_groups / (own_groups - 1))[:, None]

    # This matrix gives each run's distance from the means of its cells.
    is_peer = cells[:, None] == cells
    seeds = is_peer.sum(1)
    from_mean = np.eye(len(cells)) - (sizes / (is_peer @ sizes))[:, None] * is_peer
    is_of_run = np.arange(runs.max() + 1)[:, None] == runs
    distances = (is_of_run * np.sqrt(seeds / (seeds - 1).clip(min=1))) @ from_mean
    parts = residuals.sum(0), distances @ totals, distances @ residuals
    of_groups, of_runs, by_chance = (float((own**2).sum()) for own in parts)

    runs_in_set = np.bincount(sets[np.unique(runs, return_index=True)[1]])
    pooled = np.bincount(sets, sizes * (seeds > 1)) ** 2 / runs_in_set
    freedoms = max(_effective(weights.sum(0) ** 2, 1), 2) - 1, _effective(pooled, runs_in_set - 1)
    return Estimate(float(totals.sum()), sums.shape[1], (of_groups, of_runs, by_chance), freedoms)


def _effective(variances: np.ndarray, freedoms: ArrayLike) -> float:
    """Return Satterthwaite's degrees of freedom for a sum of variances."""
    spread = (variances**2 / np.maximum(freedoms, 1)).sum()
    return float(variances.sum() ** 2 / spread) if spread else 0.0


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction: the i-th smallest of m becomes max over j ≤ i of (m − j + 1) × p_j.

    NaN marks a test that was not made, and does not count toward m.
    """
    raw = np.asarray(p_values, dtype=np.float64)
    tests = int((~np.isnan(raw)).sum())
    order = np.argsort(raw)[:tests]
    corrected = np.full(raw.shape, np.nan)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(tests, 0, -1)).clip(max=1)
    return corrected


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    """Close the gaps that unused numbers leave."""
    return (np.bincount(numbers) > 0).cumsum()[numbers] - 1


@lru_cache(maxsize=16)
def _draws(size: int, axis: int) -> np.ndarray:
    """Count how often each resample draws each of `size` items. It is the same on every call."""
    generator = np.random.default_rng([size, axis])
    return generator.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(np.float64)
