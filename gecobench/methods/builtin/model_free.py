"""The benchmark's floor and its upper bound. Neither looks at a model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

from gecobench.errors import UnsupportedError


def uniform_random(words: Sequence[str], target: int) -> NDArray[np.float64]:
    """Draw scores from the global generator, which is seeded for each sentence."""
    return np.random.uniform(size=len(words))


def pattern_variant(
    sentences: Sequence[Sequence[str]], targets: Sequence[int]
) -> list[NDArray[np.float64]]:
    """The covariance between a lower-cased word's tf-idf and [label = the sentence's class].

    One class stands against the rest, because an integer label would cancel the middle class.
    """
    if len(set(targets)) < 2:
        raise UnsupportedError("it compares classes, and all the rows have one")
    vectoriser = TfidfVectorizer(analyzer=_lower_cased)
    tf_idf = vectoriser.fit_transform(sentences)
    is_class = np.equal.outer(targets, range(max(targets) + 1))
    covariance = tf_idf.T @ (is_class - is_class.mean(axis=0)) / len(sentences)
    return [
        covariance[[vectoriser.vocabulary_[word] for word in _lower_cased(words)], target]
        for words, target in zip(sentences, targets, strict=True)
    ]


def _lower_cased(words: Sequence[str]) -> list[str]:
    return [word.lower() for word in words]
