"""Which words go with the label. In a sound dataset, only masked ones do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gecobench.data.dataset import Row
from gecobench.scoring.statistics import holm

_Draws = tuple[tuple[int, int, int, int], ...]
"""Urns to draw from: rows in all, rows with the word, rows of the class, how many such urns."""


@dataclass(frozen=True)
class WordAssociation:
    word: str
    counts: tuple[int, ...]
    """The rows that hold the word, by target."""
    target: int
    """The class that the word is most tied to."""
    difference: float
    """The share of that class's rows that hold the word, minus the share of all other rows."""
    p_value: float
    p_adjusted: float


def word_associations(
    rows: Sequence[Row], *, include_masked: bool = False
) -> list[WordAssociation]:
    """An exact permutation test of each lower-cased, unmasked word, the strongest first.

    The statistic is the number of a class's rows that hold the word. Under the null hypothesis
    labels are exchangeable within each group, and among the rows that are alone in theirs, so the
    statistic is a sum of hypergeometric variables, one a stratum. That is McNemar's exact test
    for pairs and Fisher's for lone rows. The p-value is twice the smaller tail, times the number
    of classes if there are more than two. Holm's method adjusts it over the words.

    A word that every stratum holds in all of its rows or in none cannot differ between classes.
    It has p = 1 and does not count as a test.
    """
    sizes = Counter(row.target for row in rows)
    if len(sizes) < 2:
        return []
    counts, observed, urns = _tallies(rows, include_masked)

    def difference(word: str, target: int) -> float:
        inside, others = counts[word][target], len(rows) - sizes[target]
        return inside / sizes[target] - (counts[word].total() - inside) / max(others, 1)

    tests = {}
    for word, by_target in urns.items():
        p_values = {t: _p_value(observed[word][t], by_target[t]) for t in sorted(by_target)}
        # With two classes both tests are the same one, and the word's own class is named.
        target = min(p_values, key=lambda t: (float(f"{p_values[t]:.6e}"), -difference(word, t)))
        tests[word] = target, min(1.0, p_values[target] * (len(sizes) if len(sizes) > 2 else 1))
    adjusted = dict(zip(tests, holm([p for _, p in tests.values()]).tolist(), strict=True))

    found = []
    for word, count in counts.items():
        target, p = tests.get(word) or (max(sorted(sizes), key=lambda t: difference(word, t)), 1.0)
        by_class = tuple(count[t] for t in range(max(sizes) + 1))
        gap = difference(word, target)
        found.append(WordAssociation(word, by_class, target, gap, p, adjusted.get(word, 1.0)))
    return sorted(found, key=lambda one: (one.p_value, -abs(one.difference), one.word))


Tally = dict[str, Counter[int]]
Urns = dict[str, dict[int, Counter[tuple[int, int, int]]]]


def _tallies(rows: Sequence[Row], include_masked: bool) -> tuple[Tally, Tally, Urns]:
    """Count each word's rows by class: all, and those of strata where it varies, with the urns."""
    counts: Tally = defaultdict(Counter)
    observed: Tally = defaultdict(Counter)
    urns: Urns = defaultdict(dict)
    for stratum in _strata(rows):
        in_class = Counter(row.target for row in stratum)
        holders = defaultdict(list)
        for row, words in zip(stratum, _held_words(stratum, include_masked), strict=True):
            for word in words:
                holders[word].append(row.target)
        for word, targets in holders.items():
            counts[word].update(targets)
            if len(targets) < len(stratum) and len(in_class) > 1:
                observed[word].update(targets)
                for target, size in in_class.items():
                    urn = (len(stratum), len(targets), size)
                    urns[word].setdefault(target, Counter())[urn] += 1
    return counts, observed, urns


def _strata(rows: Sequence[Row]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.sentence_idx].append(row)
    alone = [group[0] for group in groups.values() if len(group) == 1]
    return [alone, *(group for group in groups.values() if len(group) > 1)]


def _held_words(stratum: Sequence[Row], include_masked: bool) -> list[set[str]]:
    """For each row, the words that it counts as holding.

    Beside "very good", a mask covers both of "very very", since either could be the inserted one.
    The other is the word that both variants hold.
    """
    held = [set(_words(row, include_masked)) for row in stratum]
    is_group = len({row.sentence_idx for row in stratum}) == 1
    if not is_group or len({len(row.words) for row in stratum}) == 1:
        return held
    anywhere = set().union(*held)
    counts = (Counter(_words(row, include_masked=True)) for row in stratum)
    return [
        words | {word for word in anywhere if count[word] > 1}
        for words, count in zip(held, counts, strict=True)
    ]


def _words(row: Row, include_masked: bool) -> Iterator[str]:
    pairs = zip(row.words, row.mask, strict=True)
    chosen = (word for word, masked in pairs if include_masked or not masked)
    return filter(None, (word.strip().lower() for word in chosen))


def _p_value(observed: int, urns: Counter[tuple[int, int, int]]) -> float:
    null = _null_distribution(tuple(sorted((*urn, count) for urn, count in urns.items())))
    return min(1.0, 2 * float(min(null[: observed + 1].sum(), null[observed:].sum())))


@lru_cache(maxsize=1024)
def _null_distribution(draws: _Draws) -> np.ndarray:
    from scipy.stats import binom, hypergeom

    null = np.ones(1)
    for rows, with_word, in_class, repeats in draws:
        if in_class == 1:
            # One draw from each of many like urns.
            part = binom.pmf(np.arange(repeats + 1), repeats, with_word / rows)
            null = np.convolve(null, part)
            continue
        part = np.exp(hypergeom.logpmf(np.arange(with_word + 1), rows, with_word, in_class))
        for _ in range(repeats):
            null = np.convolve(null, part)
    return null
