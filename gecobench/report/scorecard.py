"""The summary of one file of attributions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from gecobench.errors import InputError
from gecobench.report.numbers import fixed, several, with_interval
from gecobench.report.terminal import bullet
from gecobench.results.external import Attributions, Key, keys_of, missing_rows
from gecobench.results.results import Results
from gecobench.results.rows import group_numbers
from gecobench.scoring.metrics import ROW, add_metrics
from gecobench.scoring.statistics import Sample

_NOTES = {
    "n_missing": "Missing from the file: {}.",
    "n_misclassified": "Misclassified: {}.",
    "n_empty_mask": "Not scored, as the mask is empty: {}.",
    "n_left_out": "Not scored, as the dataset leaves the group out: {}.",
    "n_all_zero": "All zero, and scored 0: {}.",
}


@dataclass(frozen=True, eq=False)
class Scorecard:
    """One file's scores. docs/external-attributions.md describes the fields."""

    dataset: str
    rows: str
    n: int
    groups: int
    ma_mean: float
    ma_median: float
    ma_low: float
    ma_high: float
    roc_auc: float
    average_precision: float
    precision_at_k: float
    masked_share: float
    n_all_zero: int
    n_empty_mask: int
    n_misclassified: int
    n_missing: int
    n_left_out: int
    notes: list[str]
    scores: pd.DataFrame
    """Each row's metrics."""
    results: Results | None
    """The run that the file was added to."""

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"format_version": 1} | {
            name: None if isinstance(value, float) and isnan(value) else value
            for name, value in values.items()
            if name not in ("scores", "results")
        }

    def __repr__(self) -> str:
        which = "all rows" if self.rows == "all" else "correctly classified rows"
        figures = {
            "Mass Accuracy, mean": with_interval(self.ma_mean, self.ma_low, self.ma_high),
            "Mass Accuracy, median": fixed(self.ma_median),
            "a random method's mean": fixed(self.masked_share),
            "ROC-AUC": fixed(self.roc_auc),
            "average precision": fixed(self.average_precision),
            "precision at k": fixed(self.precision_at_k),
        }
        size = f"{several(self.n, 'row')} in {several(self.groups, 'group')}"
        lines = [f"  {name:<24}{value}" for name, value in figures.items()]
        return "\n".join([f"{self.dataset}, {which}: {size}", *lines, *map(bullet, self.notes)])


def scorecard(
    given: Attributions,
    table: pd.DataFrame,
    wanted: Sequence[Key],
    *,
    rows: str | None,
    partial: bool,
) -> Scorecard:
    """The scores of `table`, which is all or part of `given`, and should hold the rows `wanted`."""
    present = set(keys_of(table))
    missing = [key for key in wanted if key not in present]
    if missing and not partial:
        raise missing_rows(given.source, missing, len(wanted))
    predicted = "prediction" in table
    if rows == "correct" and not predicted:
        raise InputError(f"{given.source}: --rows correct needs a column 'prediction'")
    rows = rows or ("correct" if predicted else "all")

    masks = pd.DataFrame(
        [(row.sentence_idx, row.target, row.mask) for row in given.dataset.test],
        columns=[*ROW, "mask"],
    ).assign(dataset=given.dataset.name)
    scores = add_metrics(table.assign(dataset=given.dataset.name), masks)
    scored = scores[scores["ma"].notna()]
    wrong = scored.get("prediction", scored["target"]) != scored["target"]
    counted = scored if rows == "all" else scored[~wrong]
    if counted.empty:
        which = "" if scored.empty else " correctly classified"
        raise InputError(f"{given.source}: there is no{which} row to score")

    counts = {
        "n_missing": len(missing),
        "n_misclassified": int(wrong.sum()),
        "n_empty_mask": len(scores) - len(scored),
        "n_left_out": given.left_out,
        "n_all_zero": int(counted["all_zero"].sum()),
    }
    notes = [_NOTES[name].format(several(n, "row")) for name, n in counts.items() if n]
    if not predicted:
        notes.insert(0, "The file has no predictions, so all rows count, misclassified or not.")
    ma = Sample.of(counted["ma"], group_numbers(counted["sentence_idx"]), np.zeros(len(counted)))
    low, high = ma.interval()
    return Scorecard(
        dataset=given.dataset.name,
        rows=rows,
        n=ma.n,
        groups=ma.groups,
        ma_mean=ma.mean,
        ma_median=float(counted["ma"].median()),
        ma_low=low,
        ma_high=high,
        roc_auc=float(counted["roc_auc"].mean()),
        average_precision=float(counted["average_precision"].mean()),
        precision_at_k=float(counted["precision_at_k"].mean()),
        masked_share=float(counted[ROW].merge(masks)["mask"].map(np.mean).mean()),
        notes=notes,
        scores=scores,
        results=None,
        **counts,
    )
