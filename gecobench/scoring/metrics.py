"""The metrics. An entry in METRICS is all it takes to be scored, summarised and reported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gecobench.errors import InputError

ROW = ["sentence_idx", "target"]
"""The columns that identify a row within a dataset's split."""

Probability = Callable[[np.ndarray], np.ndarray]
"""From booleans of shape (perturbations, words), true where a word is kept, to the target's
probability for each perturbation with the other words deleted."""

Function = Callable[[np.ndarray, Any], Any]

_PERCENTAGES = (1, 5, 10, 20, 50)


@dataclass(frozen=True)
class Metric:
    name: str
    """Its column in scores.parquet."""
    title: str
    """What it is called within a sentence."""
    heading: str
    """What it is called above a column."""
    function: Function
    """(scores, mask), both of shape (sentences, words), to a value for each sentence. With
    `reads_model`: (one sentence's scores of visible words, a `Probability`) to a float.
    No score is negative, and no mask empty."""
    version: int
    """Must be raised by any change that alters a value."""
    higher_is_better: bool = True
    reads_model: bool = False
    """It measures faithfulness, so only a study can compute it, and only on request."""
    interval: bool = True
    """Summaries give its median and its mean's interval, beside the mean."""
    mean_column: str = ""
    """Its mean's column in summaries, if that is not `name`."""

    @property
    def mean(self) -> str:
        return self.mean_column or self.name

    @property
    def median(self) -> str:
        return f"{self.name}_median"

    @property
    def low(self) -> str:
        return f"{self.name}_low"

    @property
    def high(self) -> str:
        return f"{self.name}_high"

    @property
    def estimate(self) -> list[str]:
        """The columns of its mean and of that mean's interval."""
        return [self.mean, self.low, self.high]


METRICS: dict[str, Metric] = {}


def _metric(name: str, title: str, heading: str, **fields: Any) -> Callable[[Function], Function]:
    """Enters a function in METRICS, so that its version stands beside its code."""

    def enter(function: Function) -> Function:
        METRICS[name] = Metric(name, title, heading, function, **fields)
        return function

    return enter


_faithfulness = partial(_metric, reads_model=True, interval=False)


@_metric("ma", "Mass Accuracy", "MA", version=1, mean_column="ma_mean")
def mass_accuracy(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Σ score × mask / Σ score, or 0 for an all-zero attribution."""
    shares = normalised(scores)
    return _divide((shares * mask).sum(1), shares.sum(1), otherwise=0)


@_metric("roc_auc", "ROC-AUC", "ROC-AUC", version=1, interval=False)
def roc_auc(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """P(a masked word outscores an unmasked one), a tie counting ½. NaN if all are masked."""
    hits, above, through = _ranked(scores, mask)
    words, k = hits.shape[1], hits.sum(1)
    rank_from_bottom = words - (above + through - 1) / 2
    wins = (rank_from_bottom * hits).sum(1) - k * (k + 1) / 2
    return _divide(wins, k * (words - k), otherwise=np.nan)


@_metric("average_precision", "average precision", "AP", version=1, interval=False)
def average_precision(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean, over masked words, of the masked share of the words that score at least as high."""
    hits, _, through = _ranked(scores, mask)
    precision = np.take_along_axis(hits.cumsum(1), through - 1, axis=1) / through
    return (precision * hits).sum(1) / hits.sum(1)


@_metric("precision_at_k", "precision at k", "P@k", version=1, interval=False)
def precision_at_k(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The masked share of the k top words, k the mask's size, averaged over all orders of ties."""
    hits, above, through = _ranked(scores, mask)
    k = hits.sum(1)
    chance_in_top = np.clip((k[:, None] - above) / (through - above), 0, 1)
    return (chance_in_top * hits).sum(1) / k


@_faithfulness("comprehensiveness", "comprehensiveness", "Comprehensiveness", version=1)
def comprehensiveness(scores: np.ndarray, probability: Probability) -> float:
    """The mean of p(sentence) − p(without its top words), after DeYoung et al. (2020)."""
    return _mean_drop(probability, ~_top_words(scores))


@_faithfulness("sufficiency", "sufficiency", "Sufficiency", version=1, higher_is_better=False)
def sufficiency(scores: np.ndarray, probability: Probability) -> float:
    """The mean of p(sentence) − p(only its top words), after DeYoung et al. (2020)."""
    return _mean_drop(probability, _top_words(scores))


MASS_ACCURACY = METRICS["ma"]
"""The paper's metric, by which methods are ranked unless another is asked for."""


def metrics_in(table: pd.DataFrame, *, reads_model: bool | None = None) -> list[Metric]:
    """The metrics, of either kind or of one, that a table of scores or of their means has."""
    present = [metric for metric in METRICS.values() if {metric.name, metric.mean} & set(table)]
    return [metric for metric in present if reads_model in (None, metric.reads_model)]


def add_metrics(attributions: pd.DataFrame, masks: pd.DataFrame) -> pd.DataFrame:
    """`attributions` with a column for each metric that reads no model, and `all_zero`.

    The frames are joined on dataset, `sentence_idx` and target. Scores count by their absolute
    value. A row with an empty mask has no right answer, and gets NaN.
    """
    keys = ["dataset", *ROW]
    joined = attributions[keys].merge(masks, on=keys, how="left", validate="many_to_one")
    _refuse(attributions, joined["mask"].isna().to_numpy(), "the row has no mask")
    scores, truth = attributions["attribution"].to_numpy(), joined["mask"].to_numpy()
    lengths = _lengths(scores)
    _refuse(attributions, lengths != _lengths(truth), "there is not one score for each word")

    metrics = [metric for metric in METRICS.values() if not metric.reads_model]
    values = {metric.name: np.full(len(attributions), np.nan) for metric in metrics}
    all_zero = np.zeros(len(attributions), dtype=bool)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        block = np.abs(np.array(scores[rows].tolist(), dtype=np.float64))
        mask = np.array(truth[rows].tolist(), dtype=bool)
        faulty = ~np.isfinite(block.max(1))
        _refuse(attributions.iloc[rows], faulty, "a score is NaN or infinite")
        all_zero[rows] = ~block.any(1)
        scored = mask.any(1)
        for metric in metrics:
            values[metric.name][rows[scored]] = metric.function(block[scored], mask[scored])
    return attributions.assign(**values, all_zero=all_zero)


def has_mask(scores: pd.DataFrame) -> pd.Series:
    """Which rows `add_metrics` could score. Mass Accuracy is defined on all of them."""
    return scores[MASS_ACCURACY.name].notna()


def normalised(scores: np.ndarray) -> np.ndarray:
    """|score| / Σ |score| along the last axis. An all-zero attribution stays zero."""
    size = np.abs(scores)
    # Scaling by the largest first keeps the sum of huge scores finite.
    size = _divide(size, size.max(-1, keepdims=True), otherwise=0)
    return _divide(size, size.sum(-1, keepdims=True), otherwise=0)


def _ranked(scores: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the words from the top down: if masked, how many score higher, how many no lower."""
    order = np.argsort(-scores, axis=1, kind="stable")
    words = scores.shape[1]
    position = np.arange(words)
    starts = np.diff(np.take_along_axis(scores, order, axis=1), axis=1, prepend=np.inf) != 0
    ends = np.roll(starts, -1, axis=1)
    above = np.maximum.accumulate(np.where(starts, position, 0), axis=1)
    through = np.minimum.accumulate(np.where(ends, position + 1, words)[:, ::-1], axis=1)[:, ::-1]
    return np.take_along_axis(mask, order, axis=1), above, through


def _top_words(scores: np.ndarray) -> np.ndarray:
    """The top 1, 5, 10, 20 and 50% of the words, rounded up. Of tied words the earlier is first."""
    rank = np.argsort(-scores, kind="stable").argsort()
    return 100 * rank < len(scores) * np.array(_PERCENTAGES)[:, None]


def _mean_drop(probability: Probability, kept: np.ndarray) -> float:
    values = probability(np.vstack([np.ones(kept.shape[1], dtype=bool), kept]))
    return float((values[0] - values[1:]).mean())


def _divide(top: np.ndarray, bottom: np.ndarray, *, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom != 0)


def _lengths(lists: np.ndarray) -> np.ndarray:
    return np.fromiter(map(len, lists), dtype=np.int64, count=len(lists))


def _refuse(attributions: pd.DataFrame, faulty: np.ndarray, cause: str) -> None:
    if faulty.any():
        row = attributions.iloc[int(faulty.argmax())]
        named = [key for key in ("dataset", "regime", "method", *ROW) if key in row]
        raise InputError(f"{', '.join(f'{key} {row[key]}' for key in named)}: {cause}")
