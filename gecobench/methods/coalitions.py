"""The target's probability when only some of a sentence's words are kept."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gecobench.models.batch import Batch
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Ids
from gecobench.scoring.metrics import Metric

Coalitions = NDArray[np.bool_]
"""A row for each perturbation and a column for each visible word, true where it is kept."""

Values = NDArray[np.float64]


def deleting(model: Classifier, sentence: Batch, coalitions: Coalitions) -> list[Ids]:
    ids = sentence.input_ids[0].cpu().numpy()
    # Without special tokens, deleting every word would leave the model nothing to read.
    nothing = (model.encoding.pad_id,)
    return [tuple(ids[kept].tolist()) or nothing for kept in _kept_tokens(sentence, coalitions)]


def replacing(model: Classifier, sentence: Batch, coalitions: Coalitions) -> list[Ids]:
    """The other words' tokens become the baseline's."""
    ids, baseline = (x[0].cpu().numpy() for x in (sentence.input_ids, sentence.baseline_ids))
    return list(map(tuple, np.where(_kept_tokens(sentence, coalitions), ids, baseline).tolist()))


def values_of(
    model: Classifier,
    batch: Batch,
    coalitions: Sequence[Coalitions],
    perturb: Callable[[Classifier, Batch, Coalitions], list[Ids]],
) -> list[Values]:
    """For each sentence, a probability for each coalition. All share the same passes."""
    sequences = [perturb(model, batch[row], own) for row, own in enumerate(coalitions)]
    probabilities = model.predict_ids(list(chain.from_iterable(sequences)))
    parts = np.split(probabilities, np.cumsum([len(own) for own in sequences])[:-1])
    return [part[:, target] for part, target in zip(parts, batch.targets.tolist(), strict=True)]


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
        return values_of(model, sentence, [kept], deleting)[0]

    visible = np.asarray(scores)[sentence.visible_words(0)]
    return {metric.name: metric.function(visible, probability) for metric in metrics}


def _kept_tokens(sentence: Batch, coalitions: Coalitions) -> NDArray[np.bool_]:
    # The extra last column is where word -1, that of special and prompt tokens, looks.
    words = np.ones((len(coalitions), len(sentence.words[0]) + 1), dtype=bool)
    words[:, sentence.visible_words(0)] = coalitions
    return words[:, sentence.word_ids[0].cpu().numpy()]
