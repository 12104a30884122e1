"""Admission: a classifier counts in rankings and findings only if it has learnt its task.

The mask is the right explanation only of a classifier that uses it. One seed that fails keeps its
classifier out, since every table pools the seeds.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from gecobench.results.record import CLASSIFIER, DatasetRecord, Run
from gecobench.results.wording import SIGNIFICANT, listed

Refusals = Mapping[tuple[str, ...], str]
"""For each classifier that is not admitted, why: to follow "it"."""

_FEWEST_GROUPS = 2


def refusals(run: Run, predictions: pd.DataFrame, rows: pd.DataFrame) -> Refusals:
    """`rows` are marked. A classifier of another task is never scored, and is not judged."""
    groups = rows[rows["counted"]].groupby(CLASSIFIER)["group"].nunique()
    own_task = run.in_order(predictions[~run.on_other_task(predictions)])
    found = {}
    for classifier, own in own_task.groupby(CLASSIFIER, sort=False):
        dataset = run.datasets[classifier[0]]
        faults = {seed: _fault(dataset, tested) for seed, tested in own.groupby("seed")}
        if fault := next(filter(None, faults.values()), None):
            seeds = [str(seed) for seed in faults if faults[seed] == fault]
            which = f" with seed{'s' * (len(seeds) > 1)} {listed(seeds)}"
            found[classifier] = fault + which * (len(seeds) < len(faults))
        elif groups.get(classifier, 0) < _FEWEST_GROUPS:
            found[classifier] = f"has rows to score in fewer than {_FEWEST_GROUPS} groups"
    return found


def is_admitted(frame: pd.DataFrame, refused: Refusals) -> pd.Series:
    """Which rows belong to none of the `refused` classifiers."""
    admitted = pd.Series(True, index=frame.index)
    if refused:
        admitted[pd.MultiIndex.from_frame(frame[CLASSIFIER]).isin(list(refused))] = False
    return admitted


def refused_in(frame: pd.DataFrame, refused: Refusals) -> Refusals:
    """Those of the `refused` classifiers that have rows in `frame`."""
    if not refused or not set(CLASSIFIER) <= set(frame):
        return {}
    present = set(frame[CLASSIFIER].drop_duplicates().itertuples(index=False, name=None))
    return {classifier: why for classifier, why in refused.items() if classifier in present}


def _fault(dataset: DatasetRecord, predictions: pd.DataFrame) -> str | None:
    right = predictions["prediction"] == predictions["target"]
    chance = 1 / len(dataset.classes)
    if not np.isfinite(np.concatenate(predictions["probabilities"].tolist()).astype(float)).all():
        return "has diverged"
    if right.groupby(predictions["target"]).mean().min() <= chance + 1e-12:
        return "recalls a class no better than chance"
    # Guessing beats chance in both of two classes up to a quarter of the time.
    if not right.all() and bdtrc(right.sum() - 1, len(right), chance) >= SIGNIFICANT:
        return "is not shown to be more accurate than chance"
    if right.mean() < dataset.required_accuracy:
        return f"is under the task's {dataset.required_accuracy:.0%} accuracy"
    return None
