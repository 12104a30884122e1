"""A control's score, from a method's attributions on random weights."""

import numpy as np
import pandas as pd

from gecobench.results.record import ControlRecord
from gecobench.results.summary import group_numbers
from gecobench.scoring.metrics import RANK_SCORE, ROW, MaskKind, add_metrics
from gecobench.scoring.statistics import Sample

COLUMNS = ["key", "dataset", "model", "method", *ROW, "attribution", "mask"]
"""Those of a run's table `controls`. With the method, the key names a line's `ControlRecord`."""


def with_estimate(record: ControlRecord, rows: pd.DataFrame, kind: MaskKind) -> ControlRecord:
    """Return the record with the mean rank score of its lines of that table, and the interval."""
    masks = rows[["dataset", *ROW, "mask"]]
    scores = add_metrics(rows.drop(columns="mask"), masks, {record.dataset: kind}, [RANK_SCORE])
    groups = group_numbers(scores["sentence_idx"])
    sample = Sample.of(scores[RANK_SCORE.name], groups, np.zeros(len(scores)))
    score, low, high = (None if np.isnan(x) else x for x in (sample.mean, *sample.interval()))
    is_constant = bool(np.mean([np.ptp(own) == 0 for own in scores["attribution"]]) > 0.5)
    record = record.changed(is_constant=is_constant)
    return record.changed(n=sample.n, groups=sample.groups, score=score, low=low, high=high)
