"""Means, intervals and tests for rows that are not independent.

A sentence's variants resemble each other, and so do the rows that one seed's model explains. Every
seed sees the same groups, so the two are crossed, and both count as sampled.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtr, stdtrit

RESAMPLES = 4000


@dataclass(frozen=True)
class Sample:
    """The sum and the number of values for each seed (axis 0) and group (axis 1)."""

    sums: np.ndarray
    counts: np.ndarray
    """Or their total weight, in a sample `of_means`."""
    effective_groups: float | None = None
    """If some groups weigh far more than others, how many equal ones would say as much."""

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

    def over(self, other: "Sample") -> "Sample":
        """Return a sample for this mean divided by that of `other`, which has the same rows."""
        return Sample(self.sums, other.sums)

    def minus(self, other: "Sample") -> "Sample":
        """Return the paired differences from `other`, which has the same rows."""
        return Sample(self.sums - other.sums, self.counts)

    @classmethod
    def of_means(
        cls,
        values: ArrayLike,
        groups: np.ndarray,
        seeds: np.ndarray,
        cells: np.ndarray,
        sets: np.ndarray,
    ) -> "Sample":
        """Build a sample for the mean over sets of the mean over a set's cells of a cell's mean.

        All but `values` are numbers from 0. Cells may share groups and seeds. A row enters with its
        weight in that mean and its distance from its own cell's mean, so that the spread between
        cells, which are fixed, is not taken for noise.
        """
        numbers = np.asarray(values, dtype=np.float64)
        known = ~np.isnan(numbers)
        if not known.any():
            return cls(*np.zeros((2, 0, 0)))
        numbers = numbers[known]
        group, seed, cell, part = (
            _renumbered(each[known]) for each in (groups, seeds, cells, sets)
        )
        shape, size = (seed.max() + 1, group.max() + 1), np.bincount(cell)
        cells_in_set = _distinct(cell, within=part)
        weights = 1 / (size[cell] * cells_in_set[part] * len(cells_in_set))
        residuals = numbers - (np.bincount(cell, numbers) / size)[cell]
        # A cell's mean takes one degree of freedom from its own groups, not from all of them.
        own = _distinct(group, within=cell).clip(min=2)
        residuals *= np.sqrt((1 - 1 / max(shape[1], 2)) / (1 - 1 / own))[cell]

        place = np.ravel_multi_index((seed, group), shape)
        sums, counts = (
            np.bincount(place, each, shape[0] * shape[1]).reshape(shape)
            for each in (weights * (weights @ numbers + residuals), weights)
        )
        squares = counts.sum(0) ** 2
        return cls(sums, counts, max(squares.sum() ** 2 / (squares**2).sum(), 2))

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def groups(self) -> int:
        return self.counts.shape[1]

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.counts.sum()) if self.groups else np.nan

    def interval(self) -> tuple[float, float]:
        """The mean's 95% percentile bootstrap interval, resampling both groups and seeds.

        With few of either, the plain 2.5% and 97.5% points are too close together. They are moved
        out to Φ(±√((ν + 1) / ν) × t), t being the 97.5% point of Student's distribution at the ν
        degrees of freedom of `p_value`. This is Hesterberg's expanded percentile interval.
        """
        if self.groups < 2:
            return np.nan, np.nan
        if not self.sums.any():
            return 0.0, 0.0
        by_seed, by_group = (_draws(size, axis) for axis, size in enumerate(self.sums.shape))
        both = by_group @ np.vstack([self.sums, self.counts]).T
        sums, counts = np.einsum("rks,rs->kr", both.reshape(RESAMPLES, 2, -1), by_seed)
        _, freedom = self._variance_of_mean
        tail = ndtr(np.sqrt(1 + 1 / freedom) * stdtrit(freedom, 0.025))
        # This is np.quantile at a quarter of its cost, which a run pays thousands of times.
        means = np.sort(sums[counts > 0] / counts[counts > 0])
        places = np.arange(len(means))
        low, high = np.interp([tail * places[-1], (1 - tail) * places[-1]], places, means)
        return float(low), float(high)

    def p_value(self) -> float:
        """A two-sided t-test that the mean is zero. Given paired differences, it is a paired test.

        With one seed, the variance is clustered by group. With S seeds and G groups it is
        (MS_group + max(MS_seed − MS_rest, 0)) / (S G), from the two-way analysis of variance of the
        residuals, with Satterthwaite's degrees of freedom.
        """
        if self.groups < 2:
            return np.nan
        variance, freedom = self._variance_of_mean
        # Differences of 1e-17 are rounding, however consistent they are.
        if abs(self.mean) < 1e-9:
            return 1.0
        if variance == 0:
            # Every group agrees exactly, which leaves the sign test.
            return 2.0 ** (1 - self.groups)
        return float(2 * stdtr(freedom, -abs(self.mean) / np.sqrt(variance)))

    @cached_property
    def _variance_of_mean(self) -> tuple[float, float]:
        """The variance, and its degrees of freedom."""
        seeds, groups = self.sums.shape
        residuals = (self.sums - self.mean * self.counts) / self.counts.mean()
        residuals[np.abs(residuals) < 1e-12] = 0
        of_seed, of_group = residuals.mean(1, keepdims=True), residuals.mean(0, keepdims=True)
        of_groups = (self.effective_groups or groups) - 1
        ms_group = seeds * (of_group**2).sum() / (groups - 1)
        if seeds > 1:
            ms_seed = groups * (of_seed**2).sum() / (seeds - 1)
            ms_rest = ((residuals - of_seed - of_group) ** 2).sum() / (seeds - 1) / (groups - 1)
            if ms_seed > ms_rest:
                total = ms_group + ms_seed - ms_rest
                spread = ms_group**2 / of_groups + ms_seed**2 / (seeds - 1)
                return total / residuals.size, max(total**2 / spread, 1)
        return ms_group / residuals.size, of_groups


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


def _distinct(numbers: np.ndarray, *, within: np.ndarray) -> np.ndarray:
    """Count the different numbers that stand beside each value of `within`."""
    seen = np.zeros((within.max() + 1, numbers.max() + 1), dtype=bool)
    seen[within, numbers] = True
    return seen.sum(1)


@lru_cache(maxsize=16)
def _draws(size: int, axis: int) -> np.ndarray:
    """Count how often each resample draws each of `size` items. It is the same on every call."""
    generator = np.random.default_rng([size, axis])
    return generator.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(np.float64)
