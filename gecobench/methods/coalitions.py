"""The target's probability when only some of a sentence's words are kept."""

from collections.abc import Callable, Sequence
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from gecobench.methods.builtin.points import log_odds
from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Ids
from gecobench.scoring.metrics import Metric

Coalitions = NDArray[np.bool_]
"""A row for each perturbation and a column for each visible word, true where it is kept."""

Values = NDArray[np.float64]
Perturb = Callable[[Classifier, Batch, Coalitions], list[Ids]]


def deleting(model: Classifier, sentence: Batch, coalitions: Coalitions) -> list[Ids]:
    words = [sentence.words[0][position] for position in sentence.visible_words(0)]
    return [model.encoding.ids(list(compress(words, kept))) for kept in coalitions.tolist()]


def replacing(model: Classifier, sentence: Batch, coalitions: Coalitions) -> list[Ids]:
    """The other words' tokens become the baseline's."""
    ids, baseline = (x[0].cpu().numpy() for x in (sentence.input_ids, sentence.baseline_ids))
    return list(map(tuple, np.where(_kept_tokens(sentence, coalitions), ids, baseline).tolist()))


def odds_of(
    model: Classifier, batch: Batch, coalitions: Sequence[Coalitions], perturb: Perturb
) -> list[Values]:
    """For each sentence, the target's log-odds for each coalition. All share the same passes."""
    sequences = [perturb(model, batch[row], own) for row, own in enumerate(coalitions)]
    logits = model.logits_of_ids(list(chain.from_iterable(sequences))).double()
    return [
        log_odds(own, target.expand(len(own))).numpy()
        for own, target in zip(
            logits.split([len(own) for own in sequences]), batch.targets.cpu(), strict=True
        )
    ]


def values_of(
    model: Classifier, batch: Batch, coalitions: Sequence[Coalitions], perturb: Perturb
) -> list[Values]:
    """The same as probabilities, up to a constant for each sentence."""
    return [as_values(odds, odds[0]) for odds in odds_of(model, batch, coalitions, perturb)]


def as_values(odds: Values, typical: float) -> Values:
    """p, or p − 1 if the `typical` log-odds are positive, so differences survive where p ≈ 1."""
    return -expit(-odds) if typical > 0 else expit(odds)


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
        return expit(odds_of(model, sentence, [kept], deleting)[0])

    visible = np.asarray(scores)[sentence.visible_words(0)]
    return {metric.name: metric.function(visible, probability) for metric in metrics}


def _kept_tokens(sentence: Batch, coalitions: Coalitions) -> NDArray[np.bool_]:
    # The extra last column is where word -1, that of special and prompt tokens, looks.
    words = np.ones((len(coalitions), len(sentence.words[0]) + 1), dtype=bool)
    words[:, sentence.visible_words(0)] = coalitions
    return words[:, sentence.word_ids[0].cpu().numpy()]
