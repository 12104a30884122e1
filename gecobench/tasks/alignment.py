"""Aligning the variants of a sentence, which may differ in length, to find where they differ."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gecobench.data.values import appearance, visible
from gecobench.tasks.texts import Words, is_punctuation

Mask = tuple[bool, ...]

_ARTICLES = {"a", "an"}


def compared(variants: Sequence[Words]) -> list[Words]:
    """The variants as they are compared: without the differences that say nothing of a class.

    Those are a word's first capital, which an insertion at the start takes away, the form of
    characters that look the same, and a final full stop where another variant has no mark at all.
    """
    plain = [tuple(map(_spelling, words)) for words in variants]
    if all(is_punctuation(words[-1]) for words in plain):
        return plain
    return [words[:-1] if words[-1] == "." else words for words in plain]


def masks_of(variants: Sequence[Words]) -> list[Mask]:
    """For each variant, the words in which it differs from any other."""
    plain = compared(variants)
    masks = [np.zeros(len(words), dtype=bool) for words in variants]
    for first, second in combinations(range(len(plain)), 2):
        pair = plain[first], plain[second]
        for index, changed in zip((first, second), _differences(*pair), strict=True):
            masks[index][: len(changed)] |= changed
    return [tuple(mask.tolist()) for mask in masks]


def _spelling(word: str) -> str:
    word = visible(word)
    return appearance(word[:1].lower() + word[1:])


def _differences(first: Words, second: Words) -> list[np.ndarray]:
    """As `edited`, but in "a car" and "an old car" the first variant only lacks a word."""
    masks = edited(first, second)
    only_article = [
        set(np.array(words, dtype=object)[mask]) <= _ARTICLES
        for words, mask in zip((first, second), masks, strict=True)
    ]
    if all(only_article):
        return masks
    return [mask & (not alone) for mask, alone in zip(masks, only_article, strict=True)]


def edited(first: Sequence[str], second: Sequence[str]) -> list[np.ndarray]:
    """In each sentence, the words that some best edit into the other one touches.

    An edit replaces, inserts and deletes words. The best keep the most words, and then take the
    fewest steps. Using all of them leaves nothing to chance where a word repeats or moves.
    """
    ids = {word: number for number, word in enumerate((*first, *second))}
    differ = np.not_equal.outer([ids[word] for word in first], [ids[word] for word in second])
    # A replacement is cheaper than two gaps, but all such savings are not worth one kept word.
    gap = len(first) + 1
    costs = differ * (2 * gap - 1)
    before, after = _distances(costs, gap), _distances(costs[::-1, ::-1], gap)[::-1, ::-1]
    best = before[-1, -1]
    replaced = differ & (before[:-1, :-1] + costs + after[1:, 1:] == best)
    deleted = before[:-1] + gap + after[1:] == best
    inserted = before[:, :-1] + gap + after[:, 1:] == best
    return [replaced.any(1) | deleted.any(1), replaced.any(0) | inserted.any(0)]


def _distances(costs: np.ndarray, gap: int) -> np.ndarray:
    """The least cost of editing the first i words of one sentence into the first j of the other."""
    gaps = gap * np.arange(costs.shape[1] + 1)
    table = np.tile(gaps, (len(costs) + 1, 1))
    for i, row in enumerate(costs, 1):
        table[i, 0] = gap * i
        table[i, 1:] = np.minimum(table[i - 1, :-1] + row, table[i - 1, 1:] + gap)
        # Then any run of insertions along the row.
        table[i] = np.minimum.accumulate(table[i] - gaps) + gaps
    return table
