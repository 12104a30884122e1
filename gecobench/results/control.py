"""A control's score, from a method's attributions on random weights."""

from functools import cache

import numpy as np
import pandas as pd

from gecobench.results.record import ControlRecord
from gecobench.results.summary import group_numbers
from gecobench.scoring.metrics import RANK_SCORE, ROW, MaskKind, add_metrics
from gecobench.scoring.statistics import Sample

COLUMNS = ["key", "dataset", "model", "method", *ROW, "attribution", "mask"]
"""Those of a run's table `controls`. With the method, the key names a line's `ControlRecord`."""


def with_estimate(record: ControlRecord, rows: pd.DataFrame, kind: MaskKind) -> ControlRecord:
    """Return the record with the mean rank score of its lines of that table, and the interval.

    Even with random weights, a causal model favours the ends of a text, where masks often lie. So
    there, chance is what the method gets for places alone, unless it only ever marks fixed places.
    If places find every mask, nothing can be told, and the score has no interval.
    """
    masks = rows[["dataset", *ROW, "mask"]]
    scores = add_metrics(rows.drop(columns="mask"), masks, {record.dataset: kind}, [RANK_SCORE])
    values, groups = scores[RANK_SCORE.name].to_numpy(), group_numbers(scores["sentence_idx"])
    is_telling = True
    if record.is_causal and groups.nunique() > 1 and not _marks_fixed_places(rows["attribution"]):
        chance = _by_place(rows, groups.to_numpy(), kind)
        if is_telling := chance < 1:
            values = (values - chance) / (1 - chance)
    sample = Sample.of(values, groups, np.zeros(len(scores)))
    interval = sample.interval() if is_telling else (np.nan, np.nan)
    score, low, high = (None if np.isnan(x) else x for x in (sample.mean, *interval))
    is_constant = bool(np.mean([np.ptp(own) == 0 for own in scores["attribution"]]) > 0.5)
    record = record.changed(is_constant=is_constant)
    return record.changed(n=sample.n, groups=sample.groups, score=score, low=low, high=high)


def _marks_fixed_places(attributions: pd.Series) -> bool:
    """Whether some rows have one length, and all such rows have the very same scores."""
    distinct = set(map(tuple, attributions))
    return len(distinct) == len(set(map(len, distinct))) < len(attributions)


def _by_place(rows: pd.DataFrame, groups: np.ndarray, kind: MaskKind) -> float:
    """Return the mean rank score of the attributions against the other sentences' masks."""

    @cache
    def all_with(words: int) -> np.ndarray:
        return np.array([_resized(np.abs(own), words) for own in rows["attribution"]])

    rank_score, found = RANK_SCORE.function_for(kind), []
    for group, mask in zip(groups, rows["mask"], strict=True):
        if any(mask):
            others = all_with(len(mask))[groups != group]
            found.append(rank_score(others, np.full(others.shape, mask, dtype=bool)).mean())
    return pd.Series(found, dtype=float).mean()


def _resized(scores: np.ndarray, words: int) -> np.ndarray:
    """Keep both ends, and cut the middle out or repeat its score."""
    middle = (len(scores) - 1) // 2
    start, end = (np.arange(half).clip(max=middle) for half in (words - words // 2, words // 2))
    return np.concatenate([scores[start], scores[::-1][end][::-1]])
