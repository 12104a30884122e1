"""The metrics. An entry in METRICS is all it takes to be scored, summarised and reported."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Literal

import numpy as np
import pandas as pd

from gecobench.errors import InputError

ROW = ["sentence_idx", "target"]
"""The columns that identify a row within a dataset's split."""

PASSAGES, DECOYS = BESIDE_MASKS = ("passage", "decoys")
"""Columns that some datasets' masks come with: each word's passage, and whether it is a decoy."""

Probability = Callable[[np.ndarray], np.ndarray]
"""From booleans of shape (perturbations, words), true where a word is kept, to the target's
probability for each perturbation with the other words deleted."""

Function = Callable[[np.ndarray, Any], Any]

MaskKind = Literal["any", "all"]
"""Whether any one masked word gives the class away, or the rule needs all of them."""

_PERCENTAGES = (1, 5, 10, 20, 50)
_MOST_TURNS = 32
"""Of a larger tie, only so many evenly spaced turns are taken."""


@dataclass(frozen=True)
class Metric:
    """A measure of one attribution, with its names in tables."""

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
    for_all: Function | None = None
    """Takes the place of `function` on a dataset whose rule needs every masked word."""
    needs: str = ""
    """A column of BESIDE_MASKS. Its function then gets passages, or the masked words and decoys."""
    limits: tuple[float, float] = (-inf, inf)
    """No value lies outside these."""
    mean_column: str = ""
    """Its mean's column in summaries, if that is not `name`."""

    def function_for(self, kind: MaskKind) -> Function:
        return self.for_all if kind == "all" and self.for_all else self.function

    @property
    def sign(self) -> int:
        """The factor that makes a better value the higher one."""
        return 1 if self.higher_is_better else -1

    @property
    def widest(self) -> float:
        """The largest difference between two values."""
        return self.limits[1] - self.limits[0]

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


class SentenceError(Exception):
    """A metric's function has failed on one of the sentences that it was given."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


METRICS: dict[str, Metric] = {}


def _metric(name: str, title: str, heading: str, **fields: Any) -> Callable[[Function], Function]:
    """Enter a function in METRICS, so that its version stands beside its code."""

    def enter(function: Function) -> Function:
        METRICS[name] = Metric(name, title, heading, function, **fields)
        return function

    return enter


_share = partial(_metric, limits=(0, 1))
_faithfulness = partial(_metric, reads_model=True, limits=(-1, 1))


@_share("ma", "Mass Accuracy", "MA", version=1, mean_column="ma_mean")
def mass_accuracy(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Σ score × mask / Σ score, or 0 for an all-zero attribution."""
    shares = normalised(scores)
    return _divide((shares * mask).sum(1), shares.sum(1), otherwise=0)


@_share("roc_auc", "ROC-AUC", "ROC-AUC", version=1)
def roc_auc(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """P(a masked word outscores an unmasked one), a tie counting ½. NaN if all are masked."""
    hits, above, through = _ranked(scores, mask)
    words, k = hits.shape[1], hits.sum(1)
    rank_from_bottom = words - (above + through - 1) / 2
    wins = (rank_from_bottom * hits).sum(1) - k * (k + 1) / 2
    return _divide(wins, k * (words - k), otherwise=np.nan)


@_share("average_precision", "average precision", "AP", version=1)
def average_precision(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean, over masked words, of the masked share of the words that score at least as high."""
    hits, _, through = _ranked(scores, mask)
    precision = np.take_along_axis(hits.cumsum(1), through - 1, axis=1) / through
    return (precision * hits).sum(1) / hits.sum(1)


@_share("precision_at_k", "precision at k", "P@k", version=1)
def precision_at_k(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The masked share of the k top words, k the mask's size, averaged over all orders of ties."""
    hits, above, through = _ranked(scores, mask)
    k = hits.sum(1)
    chance_in_top = np.clip((k[:, None] - above) / (through - above), 0, 1)
    return (chance_in_top * hits).sum(1) / k


def rank_score_of_all(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The rank score where the rule needs every masked word: v is the average precision."""
    return _over_chance(_expected_precision, scores, mask)


@_metric(
    "rank_score", "rank score", "Rank score", version=1, for_all=rank_score_of_all, limits=(-inf, 1)
)
def rank_score(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(v − c) / (1 − c): 0 is chance and 1 a perfect order. NaN if all words are masked.

    v is the reciprocal rank of the best masked word, averaged over all orders of ties, and c is its
    expectation over all orders of the words. For a table of attributions, with sentences of any
    length, call `add_metrics(attributions, masks, kinds, [RANK_SCORE])`.
    """
    return _over_chance(_expected_reciprocal_rank, scores, mask)


@_metric(
    "effective_words",
    "effective words",
    "Words",
    version=1,
    higher_is_better=False,
    limits=(1, inf),
)
def effective_words(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(Σ score)² / Σ score²: k if k words share the mass equally, and all words if it is zero."""
    squares = (normalised(scores) ** 2).sum(1)
    return _divide(np.ones(len(scores)), squares, otherwise=scores.shape[1])


@_share("passage_accuracy", "passage accuracy", "Passage", version=1, needs=PASSAGES)
def passage_accuracy(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """1 if the top passage holds a masked word, averaged over ties. NaN if all of them do."""
    is_top = np.isclose(scores, scores.max(1, keepdims=True), rtol=1e-9, atol=0)
    return np.where(mask.all(1), np.nan, (is_top & mask).sum(1) / is_top.sum(1))


@_share("decoy_auc", "decoy AUC", "Decoy AUC", version=1, needs=DECOYS)
def decoy_auc(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """P(a masked word outscores a decoy), a tie counting ½. A list of planted words gets ½."""
    return roc_auc(scores, mask)


@_faithfulness("comprehensiveness", "comprehensiveness", "Comprehensiveness", version=2)
def comprehensiveness(scores: np.ndarray, probability: Probability) -> float:
    """The mean of p(sentence) − p(without its top words), after DeYoung et al. (2020)."""
    return _mean_drop(probability, [~own for own in _top_words(scores)])


@_faithfulness("sufficiency", "sufficiency", "Sufficiency", version=2, higher_is_better=False)
def sufficiency(scores: np.ndarray, probability: Probability) -> float:
    """The mean of p(sentence) − p(only its top words), after DeYoung et al. (2020)."""
    return _mean_drop(probability, _top_words(scores))


MASS_ACCURACY = METRICS["ma"]
"""The paper's metric."""

RANK_SCORE = METRICS["rank_score"]
"""The metric by which methods are ranked, unless another is asked for."""

DECOY_AUC = METRICS["decoy_auc"]

EFFECTIVE_WORDS = METRICS["effective_words"]
"""It measures sharpness, not correctness."""


def model_free_metrics(masks: pd.DataFrame | None = None) -> list[Metric]:
    """Return the metrics that need no model, and no column that `masks` lack."""
    present = [] if masks is None else list(masks.columns[masks.notna().any()])
    return [own for own in METRICS.values() if not own.reads_model and own.needs in ("", *present)]


def add_metrics(
    attributions: pd.DataFrame,
    masks: pd.DataFrame,
    kinds: Mapping[str, MaskKind] = {},
    metrics: Iterable[Metric] | None = None,
) -> pd.DataFrame:
    """Return `attributions` with a column for each metric, and `all_zero`.

    The frames hold `attribution` and `mask`, and are joined on dataset, `sentence_idx` and target.
    `kinds` has each dataset's kind of mask, which is "any" otherwise. `metrics` are by default all
    that read no model. Scores count by their absolute value. A row with an empty mask has no right
    answer, and gets NaN.
    """
    keys = ["dataset", *ROW]
    numbered = masks[keys].assign(number=np.arange(len(masks)))
    numbers = attributions[keys].merge(numbered, how="left", validate="many_to_one")["number"]
    _refuse(attributions, numbers.isna().to_numpy(), "the row has no mask")
    scores = attributions["attribution"].to_numpy()
    truth = masks["mask"].to_numpy()[numbers.to_numpy(int)]
    lengths = _lengths(scores)
    _refuse(attributions, lengths != _lengths(truth), "there is not one score for each word")

    metrics = model_free_metrics(masks) if metrics is None else list(metrics)
    values = {metric.name: np.full(len(attributions), np.nan) for metric in metrics}
    all_zero = np.zeros(len(attributions), dtype=bool)
    needs_all = attributions["dataset"].isin([name for name in kinds if kinds[name] == "all"])
    alike = pd.DataFrame({"length": lengths, "all": needs_all.to_numpy()})
    for (_, of_all), rows in alike.groupby(["length", "all"]).indices.items():
        block = np.abs(np.array(scores[rows].tolist(), dtype=np.float64))
        mask = np.array(truth[rows].tolist(), dtype=bool)
        if (faulty := ~np.isfinite(block.max(1))).any():
            raise _fault(attributions, rows[faulty.argmax()], "a score is NaN or infinite")
        all_zero[rows] = ~block.any(1)
        rows, block, mask = (part[mask.any(1)] for part in (rows, block, mask))
        for metric in (own for own in metrics if not own.needs):
            function = metric.function_for("all" if of_all else "any")
            try:
                values[metric.name][rows] = function(block, mask)
            except SentenceError as error:
                raise _fault(attributions, rows[error.row], str(error)) from error.__cause__
    for metric in (own for own in metrics if own.needs):
        if metric.needs not in masks:
            raise InputError(f"{metric.name} needs rows with a column {metric.needs}")
        beside = masks[metric.needs].to_numpy()[numbers.to_numpy(int)]
        values[metric.name] = np.array(list(map(partial(_with, metric), scores, truth, beside)))
    return attributions.assign(**values, all_zero=all_zero)


def _with(metric: Metric, scores: np.ndarray, mask: np.ndarray, beside: Any) -> float:
    """Return a row's value, given its cell of the column that the metric needs."""
    if not np.ndim(beside):
        return np.nan
    is_masked, own = np.asarray(mask, dtype=bool), np.asarray(beside)
    if metric.needs == PASSAGES:
        members = np.unique(own[own >= 0])[:, None] == own  # A negative number is no passage.
    else:
        members = np.flatnonzero(is_masked | own)[:, None] == np.arange(len(own))
    is_right = (members & is_masked).any(1)
    if not is_right.any():
        return np.nan
    return float(metric.function((members @ np.abs(scores))[None], is_right[None])[0])


def has_mask(scores: pd.DataFrame) -> pd.Series:
    """Tell which rows `add_metrics` could score. Mass Accuracy is defined on all of them."""
    return scores[MASS_ACCURACY.name].notna()


def normalised(scores: np.ndarray) -> np.ndarray:
    """|score| / Σ |score| along the last axis. An all-zero attribution stays zero."""
    size = np.abs(scores)
    # Scaling by the largest first keeps the sum of huge scores finite.
    size = _divide(size, size.max(-1, keepdims=True), otherwise=0)
    return _divide(size, size.sum(-1, keepdims=True), otherwise=0)


def signed_shares(scores: np.ndarray) -> np.ndarray:
    """score / Σ |score| along the last axis."""
    return np.sign(scores) * normalised(scores)


def _ranked(scores: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rank the words, and return for each: if masked, how many score higher, how many no lower."""
    order = np.argsort(-scores, axis=1, kind="stable")
    words = scores.shape[1]
    position = np.arange(words)
    starts = np.diff(np.take_along_axis(scores, order, axis=1), axis=1, prepend=np.inf) != 0
    ends = np.roll(starts, -1, axis=1)
    above = np.maximum.accumulate(np.where(starts, position, 0), axis=1)
    through = np.minimum.accumulate(np.where(ends, position + 1, words)[:, ::-1], axis=1)[:, ::-1]
    return np.take_along_axis(mask, order, axis=1), above, through


def _over_chance(
    expected: Callable[..., np.ndarray], scores: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    hits, above, through = _ranked(scores, mask)
    before = np.pad(hits.cumsum(1), ((0, 0), (1, 0)))
    hits_above, hits_through = (np.take_along_axis(before, at, axis=1) for at in (above, through))
    value = expected(above, through, hits_above, hits_through - hits_above)
    # A random order is one tie of all the words, so equal scores give exactly 0.
    words = scores.shape[1]
    sizes, size = np.unique(before[:, -1], return_inverse=True)
    none = np.zeros((len(sizes), words), dtype=int)
    chance = expected(none, none + words, none, none + sizes[:, None])[size]
    return _divide(value - chance, 1 - chance, otherwise=np.nan)


def _expected_reciprocal_rank(
    above: np.ndarray, through: np.ndarray, _hits_above: np.ndarray, tied_hits: np.ndarray
) -> np.ndarray:
    """Average over all orders of ties. A tie takes the places from `above` up to `through`."""
    place = np.arange(above.shape[1])
    hit_unless_earlier = np.minimum(tied_hits / (through - place), 1)
    none_yet = np.cumprod(1 - hit_unless_earlier, axis=1)
    return (-np.diff(none_yet, axis=1, prepend=1) / (place + 1)).sum(1)


def _expected_precision(
    above: np.ndarray, through: np.ndarray, hits_above: np.ndarray, tied_hits: np.ndarray
) -> np.ndarray:
    """Σ P(the place has a masked word) × E(the precision there, if it has) / masked words."""
    place, tied = np.arange(above.shape[1]), through - above
    earlier_in_tie = (place - above) * (tied_hits - 1) / np.maximum(tied - 1, 1)
    precision = (hits_above + earlier_in_tie + 1) / (place + 1)
    return (tied_hits / tied * precision).sum(1) / (hits_above + tied_hits)[:, -1]


def _top_words(scores: np.ndarray) -> list[np.ndarray]:
    """Return the top 1, 5, 10, 20 and 50% of the words, rounded up, in all ways to break a tie.

    The ways are the turns of one fixed shuffle of the tied words, so each word is in equally many.
    """
    found = []
    for count in -(-len(scores) * np.array(_PERCENTAGES) // 100):
        least = np.sort(scores)[-count]
        tied = np.random.RandomState(0).permutation(np.flatnonzero(scores == least))
        room = count - (scores > least).sum()
        turns = np.arange(len(tied) if room < len(tied) else 1)
        turns = turns[:: -(-len(turns) // _MOST_TURNS)]
        top = np.tile(scores > least, (len(turns), 1))
        np.put_along_axis(top, tied[(turns[:, None] + np.arange(room)) % len(tied)], True, axis=1)
        found.append(top)
    return found


def _mean_drop(probability: Probability, kept: list[np.ndarray]) -> float:
    whole, *values = probability(np.vstack([np.ones(kept[0].shape[1], dtype=bool), *kept]))
    ends = np.cumsum([len(own) for own in kept])[:-1]
    return float(whole - np.mean([own.mean() for own in np.split(np.array(values), ends)]))


def _divide(top: np.ndarray, bottom: np.ndarray, *, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom != 0)


def _lengths(lists: np.ndarray) -> np.ndarray:
    return np.fromiter(map(len, lists), dtype=np.int64, count=len(lists))


def _refuse(attributions: pd.DataFrame, faulty: np.ndarray, cause: str) -> None:
    if faulty.any():
        raise _fault(attributions, int(faulty.argmax()), cause)


def _fault(attributions: pd.DataFrame, position: int, cause: str) -> InputError:
    row = attributions.iloc[position]
    named = [key for key in ("dataset", "regime", "method", *ROW) if key in row]
    return InputError(f"{', '.join(f'{key} {row[key]}' for key in named)}: {cause}")
