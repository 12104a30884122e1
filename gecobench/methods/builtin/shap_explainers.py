"""The shap library's own explainers."""

import warnings
from collections.abc import Callable

import numpy as np
import shap
from numpy.typing import NDArray
from shap.maskers._text import partition_tree

from gecobench.methods.outputs import OUTPUTS, Output, Values, levels_of, on_all_words
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch, Words

# shap rounds scores under 1e-10 to zero. A power of two lifts them without any rounding.
_SCALE = 2.0**470


def shap_kernel(
    model: Classifier,
    words: Words,
    target: int,
    *,
    samples: int,
    l1_reg: bool,
    output: str,
    baseline: str,
) -> Values:
    """KernelExplainer. With 2ⁿ − 2 samples for n words, these are the exact Shapley values.

    `l1_reg` turns on shap's default, which keeps only ten words.
    """
    sentence = model.encode([words], [target])
    present = np.ones(len(sentence.visible_words(0)))
    game = _game(model, sentence, OUTPUTS[output], baseline)
    explainer = shap.KernelExplainer(game, 0 * present[None])
    with warnings.catch_warnings(action="ignore"):
        scores = explainer.shap_values(
            present, nsamples=samples, l1_reg=l1_reg and "num_features(10)", silent=True
        )
    return on_all_words(sentence, 0, scores / _SCALE)


def shap_partition(
    model: Classifier, words: Words, target: int, *, samples: int, output: str, baseline: str
) -> Values:
    """PartitionExplainer: Owen values over the tree that shap builds for text."""
    sentence = model.encode([words], [target])
    visible = [words[position] for position in sentence.visible_words(0)]
    game = _game(model, sentence, OUTPUTS[output], baseline)
    if len(visible) == 1:
        return on_all_words(sentence, 0, np.diff(game(np.array([[0], [1]]))) / _SCALE)
    explainer = shap.PartitionExplainer(game, _Words(visible))
    explanation = explainer(np.ones((1, len(visible))), max_evals=samples, silent=True)
    return on_all_words(sentence, 0, explanation.values[0] / _SCALE)


class _Words(shap.maskers.Masker):
    """Hands each coalition straight to the game."""

    def __init__(self, words: Words) -> None:
        self.shape = (1, len(words))
        self.clustering = partition_tree(words, special_tokens=[])
        # As in shap's text masker: a node's height is its share of the sentence.
        self.clustering[:, 2] = self.clustering[:, 3] / len(words)

    def __call__(self, mask: NDArray[np.bool_], *_: object) -> tuple[NDArray[np.bool_]]:
        return (mask[None].copy(),)


def _game(
    model: Classifier, sentence: Batch, output: Output, baseline: str
) -> Callable[[np.ndarray], Values]:
    typical: float | None = None

    def game(kept: np.ndarray) -> Values:
        nonlocal typical
        (levels,) = levels_of(model, sentence, [kept.astype(bool)], output, baseline)
        typical = levels[0] if typical is None else typical
        return _SCALE * output.values(levels, typical)

    return game
