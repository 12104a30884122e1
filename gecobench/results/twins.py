"""The twin test: does a method find the word that a classifier reads, and not its twin's?

Twins have the same sentences, but their labels follow different words. On a sentence to which both
give the same class, a method that sees only the sentence and the class must answer both alike. It
then puts the right word first for exactly one of the two, and gets one half.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gecobench.data.dataset import is_shared
from gecobench.results.record import Run
from gecobench.scoring.metrics import ROW
from gecobench.scoring.statistics import Sample

BLIND = 0.5
_CLEARLY_SEEING = 0.75
"""Midway to a perfect share. It passes even on too few sentences for the interval to show it."""


@dataclass(frozen=True)
class TwinTest:
    share: float
    """How often a classifier's own word outranks its twin's. A tie counts half."""
    low: float
    high: float

    @property
    def fails(self) -> bool:
        return not (self.low > BLIND or self.share >= _CLEARLY_SEEING)


def twin_tests(
    run: Run, marked: pd.DataFrame, scores: pd.DataFrame, masks: pd.DataFrame
) -> dict[str, TwinTest]:
    """By method, on the rows that count for both twins. `marked` is indexed as `scores` is."""
    twin_of = {name: own.twin for name, own in run.datasets.items() if own.twin}
    if not twin_of:
        return {}
    rows = marked[marked["counted"] & marked["admitted"] & marked["dataset"].isin(twin_of)]
    rows = rows.loc[list(map(is_shared, rows["sentence_idx"], rows["target"]))]
    masks = masks[masks["dataset"].isin(twin_of)]
    word = {(d, i, t): np.argmax(mask) for d, i, t, mask in masks[["dataset", *ROW, "mask"]].values}

    def win(attribution: np.ndarray, dataset: str, idx: str, target: int) -> float:
        keys = [(name, idx, target) for name in (dataset, twin_of[dataset])]
        if keys[1] not in word:
            return np.nan
        own, other = (abs(attribution[word[key]]) for key in keys)
        return (1 + np.sign(own - other)) / 2

    attributions = scores["attribution"].to_numpy()[rows.index]
    wins = list(map(win, attributions, *(rows[name] for name in ("dataset", *ROW))))
    pair = rows["dataset"].map(lambda name: min(name, twin_of[name]))
    keys = ["method", "pair", "model", "regime", "seed", "group", *ROW]
    both = (
        rows.assign(win=np.array(wins, float), pair=pair)
        .groupby(keys)["win"]
        .agg(["mean", "count"])
    )
    found = {}
    for method, own in both[both["count"] == 2].reset_index().groupby("method"):
        sample = Sample.of(own["mean"], own["group"], own["seed"])
        found[str(method)] = TwinTest(sample.mean, *sample.interval())
    return found
