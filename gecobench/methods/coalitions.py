"""The explained output when only some of a sentence's words are kept."""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from gecobench.methods.outputs import OUTPUTS, Output, Values
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Ids
from gecobench.scoring.metrics import Metric

Coalitions = NDArray[np.bool_]
"""A row for each perturbation and a column for each visible word, true where it is kept."""


def deleting(model: Classifier, sentence: Batch, coalitions: Coalitions) -> list[Ids]:
    words = [sentence.words[0][position] for position in sentence.visible_words(0)]
    return [model.encoding.ids(list(compress(words, kept))) for kept in coalitions.tolist()]


def _perturbed(
    model: Classifier, sentence: Batch, coalitions: Coalitions, baseline: str
) -> list[Ids]:
    """The other words are deleted, or their tokens become the baseline's."""
    if baseline == "deletion":
        return deleting(model, sentence, coalitions)
    absent = model.encoding.baseline_ids(sentence, baseline)
    ids, others = (x[0].cpu().numpy() for x in (sentence.input_ids, absent))
    return list(map(tuple, np.where(_kept_tokens(sentence, coalitions), ids, others).tolist()))


def levels_of(
    model: Classifier, batch: Batch, coalitions: Sequence[Coalitions], output: Output, baseline: str
) -> list[Values]:
    """For each sentence, the output's level for each coalition. All share the same passes."""
    sequences = [_perturbed(model, batch[row], own, baseline) for row, own in enumerate(coalitions)]
    logits = model.logits_of_ids(list(chain.from_iterable(sequences))).double()
    return [
        output.level(own, target.expand(len(own))).numpy()
        for own, target in zip(
            logits.split([len(own) for own in sequences]), batch.targets.cpu(), strict=True
        )
    ]


def values_of(
    model: Classifier, batch: Batch, coalitions: Sequence[Coalitions], output: Output, baseline: str
) -> list[Values]:
    """The output itself, up to a constant for each sentence."""
    levels = levels_of(model, batch, coalitions, output, baseline)
    return [output.values(own, own[0]) for own in levels]


def on_all_words(batch: Batch, row: int, scores: Values) -> Values:
    """Scores of the visible words, with zeros for the blank ones between them."""
    full = np.zeros(len(batch.words[row]))
    full[batch.visible_words(row)] = scores
    return full


def judged(
    metrics: Sequence[Metric], model: Classifier, sentence: Batch, scores: Values
) -> dict[str, float]:
    """The values of metrics that watch the probability as words are deleted by their `scores`."""

    def probability(kept: Coalitions) -> Values:
        return expit(levels_of(model, sentence, [kept], OUTPUTS["log-odds"], "deletion")[0])

    visible = np.asarray(scores)[sentence.visible_words(0)]
    return {metric.name: metric.function(visible, probability) for metric in metrics}


def _kept_tokens(sentence: Batch, coalitions: Coalitions) -> NDArray[np.bool_]:
    # The extra last column is where word -1, that of special and prompt tokens, looks.
    words = np.ones((len(coalitions), len(sentence.words[0]) + 1), dtype=bool)
    words[:, sentence.visible_words(0)] = coalitions
    return words[:, sentence.word_ids[0].cpu().numpy()]
