"""Aligning the variants of a sentence, which may differ in length, to find where they differ."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gecobench.builder.texts import Words, is_punctuation
from gecobench.data.spellings import appearance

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
    word = word.strip()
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
    """In each sentence, the words that some shortest edit into the other one touches.

    An edit replaces, inserts and deletes words. Taking all the shortest ones, and not one of them,
    leaves nothing to chance where a word repeats or moves.
    """
    ids = {word: number for number, word in enumerate((*first, *second))}
    differ = np.not_equal.outer([ids[word] for word in first], [ids[word] for word in second])
    before, after = _distances(differ), _distances(differ[::-1, ::-1])[::-1, ::-1]
    rest = before[-1, -1] - 1
    replaced = differ & (before[:-1, :-1] + after[1:, 1:] == rest)
    deleted = before[:-1] + after[1:] == rest
    inserted = before[:, :-1] + after[:, 1:] == rest
    return [replaced.any(1) | deleted.any(1), replaced.any(0) | inserted.any(0)]


def _distances(differ: np.ndarray) -> np.ndarray:
    """Levenshtein's distance between the first i words of one sentence and j of the other."""
    steps = np.arange(differ.shape[1] + 1, dtype=np.int32)
    table = np.tile(steps, (len(differ) + 1, 1))
    for i, costs in enumerate(differ, 1):
        table[i, 0] = i
        table[i, 1:] = np.minimum(table[i - 1, :-1] + costs, table[i - 1, 1:] + 1)
        # A run of insertions costs one for each step along the row.
        table[i] = np.minimum.accumulate(table[i] - steps) + steps
    return table
