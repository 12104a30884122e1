"""The number that a method explains: the target's logit, its log-odds or its probability."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, exprel
from torch import Tensor

Values = NDArray[np.float64]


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
        """Up to a constant: p − 1 if the `typical` level is positive, so differences survive."""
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
        """The output's scores, from scores that are proportional to the level's gradient."""
        if not self.is_sigmoid:
            return scores
        return scores.cpu() * self.slope(levels).reshape(-1, *[1] * (scores.ndim - 1))


OUTPUTS = {
    "logit": Output(logit),
    "log-odds": Output(log_odds),
    "probability": Output(log_odds, is_sigmoid=True),
}
