"""The number that a method explains, for a whole sentence or with only some of its words kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, exprel
from torch import Tensor

from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch, Ids
from gecobench.scoring.metrics import Metric

Values = NDArray[np.float64]
Coalitions = NDArray[np.bool_]
"""A row for each perturbation and a column for each visible word, true where it is kept."""


def logit(logits: Tensor, targets: Tensor) -> Tensor:
    return logits.gather(1, targets[:, None])[:, 0]


def log_odds(logits: Tensor, targets: Tensor) -> Tensor:
    """ln(p / (1 − p)), which keeps its precision where the probability p rounds to 1."""
    others = logits.scatter(1, targets[:, None], -torch.inf)
    return logit(logits, targets) - others.logsumexp(dim=1)


@dataclass(frozen=True)
class Output:
    """A level, or its sigmoid. Methods differentiate the level, and apply the sigmoid after.

    In the model's own precision, a sure probability would be constant and its gradient 0.
    """

    level: Callable[[Tensor, Tensor], Tensor]
    """One number a sentence, from its logits and its target."""
    is_sigmoid: bool = False

    def values(self, levels: Values, typical: float) -> Values:
        """Return the output up to a constant: p − 1 if the `typical` level is positive."""
        # Differences between probabilities near 1 would round away.
        if not self.is_sigmoid:
            return levels
        return -expit(-levels) if typical > 0 else expit(levels)

    def slope(self, levels: Tensor) -> Tensor:
        """d output / d level, which for a probability is p (1 − p)."""
        levels = levels.detach().cpu().double()
        if not self.is_sigmoid:
            return torch.ones_like(levels)
        return levels.sigmoid() * (-levels).sigmoid()

    def secant(self, first: Values, second: Values) -> Values:
        """Δ output / Δ level, in a form that stays exact where both probabilities are near 1."""
        if not self.is_sigmoid:
            return np.ones_like(first)
        low, high = np.minimum(first, second), np.maximum(first, second)
        return expit(high) * expit(-low) * exprel(low - high)

    def chained(self, scores: Tensor, levels: Tensor) -> Tensor:
        """Return the output's scores, from scores that are proportional to the level's gradient."""
        if not self.is_sigmoid:
            return scores
        return scores.cpu() * self.slope(levels).reshape(-1, *[1] * (scores.ndim - 1))


OUTPUTS = {
    "logit": Output(logit),
    "log-odds": Output(log_odds),
    "probability": Output(log_odds, is_sigmoid=True),
}


def perturbed(
    model: Classifier, sentence: Batch, coalitions: Coalitions, baseline: str
) -> list[Ids]:
    """Return each coalition's ids, with the other words deleted or replaced by the baseline."""
    words, visible = sentence.words[0], sentence.visible_words(0)
    # The extra last column is where word -1, that of special and prompt tokens, looks.
    is_kept = np.ones((len(coalitions), len(words) + 1), dtype=bool)
    is_kept[:, visible] = coalitions
    if baseline == "deletion":
        return [model.encoding.ids(list(compress(words, kept))) for kept in is_kept]
    absent = model.encoding.baseline_ids(sentence, baseline)
    ids, others, owners = (
        x[0].cpu().numpy() for x in (sentence.input_ids, absent, sentence.word_ids)
    )
    return list(map(tuple, np.where(is_kept[:, owners], ids, others).tolist()))


def levels_of(
    model: Classifier, batch: Batch, coalitions: Sequence[Coalitions], output: Output, baseline: str
) -> list[Values]:
    """Return the output's level for each sentence's coalitions, which all share the passes."""
    sequences = [perturbed(model, batch[row], own, baseline) for row, own in enumerate(coalitions)]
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
    """Return the output itself, up to a constant for each sentence."""
    levels = levels_of(model, batch, coalitions, output, baseline)
    return [output.values(own, own[0]) for own in levels]


def on_all_words(batch: Batch, row: int, scores: Values) -> Values:
    """Return the scores of the visible words, with zeros for the blank ones between them."""
    full = np.zeros(len(batch.words[row]))
    full[batch.visible_words(row)] = scores
    return full


def judged(
    metrics: Sequence[Metric], model: Classifier, sentence: Batch, scores: Values
) -> dict[str, float]:
    """Compute the metrics that watch the probability as words are deleted by their `scores`."""

    def probability(kept: Coalitions) -> Values:
        return expit(levels_of(model, sentence, [kept], OUTPUTS["log-odds"], "deletion")[0])

    visible = np.asarray(scores)[sentence.visible_words(0)]
    return {metric.name: metric.function(visible, probability) for metric in metrics}
