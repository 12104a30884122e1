"""The sentence explorer's data."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gecobench.data.dataset import Row
from gecobench.data.layout import layout_of
from gecobench.pages import base64
from gecobench.report.wording import (
    NOT_ADMITTED,
    method_label,
)
from gecobench.results.bias import sentences
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.results.rows import row_of
from gecobench.scoring.metrics import MASS_ACCURACY, ROW, Metric

_NOT_EXPLAINED, _NO_MASK = 0xFFFF, 0xFFFE
_OF_A_ROW = np.dtype([("mass", "<u2"), ("score", "<f4")])
_ON_THE_MASK = replace(MASS_ACCURACY, title="mass on the mask", higher_is_better=False)
"""For a classifier of another task, to which the masked words should not matter."""


@dataclass
class Explorer:
    """The sentence explorer's data, packed so that a million attributions fit in the page.

    The rows of a dataset stand in one order. A block holds one method's results on one trained
    model for all of them: six bytes a row, for MA in units of 0.0001 and the ranking's metric, then
    a byte a word for its score as a share of the sentence's largest. The page decodes a block only
    when it is shown, and equal blocks, such as those of the model-free methods, are stored once.
    """

    titles: dict[str, dict[str, str]]
    """For each axis, how its entries are written. The methods that matter most come first."""
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    cells: list[dict[str, Any]] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Each block in base64, and its number."""

    def store(self, *arrays: np.ndarray) -> int:
        block = base64(b"".join(array.tobytes() for array in arrays))
        return self.blocks.setdefault(block, len(self.blocks))


def pack(results: Outcome) -> Explorer:
    """Return the explorer's data, which has no cells if the words were left out."""
    explorer, run = Explorer(_titles(results)), results.description
    for dataset, rows in sentences(results).groupby("dataset", sort=False):
        scores = results.scores[results.scores["dataset"] == dataset]
        scores = scores.merge(rows[ROW].assign(place=np.arange(len(rows))), on=ROW)
        lengths = rows["words"].map(len).to_numpy()
        cells = run.in_order(scores).groupby(CELL, sort=False)
        explorer.cells += [_cell(results, explorer, key, own, lengths) for key, own in cells]
        explorer.datasets[dataset] = {
            "classes": run.datasets[dataset].classes,
            "ids": rows["sentence_idx"].astype(str).tolist(),
            "targets": rows["target"].tolist(),
            "words": [list(words) for words in rows["words"]],
            "masks": ["".join("01"[int(bit)] for bit in mask) for mask in rows["mask"]],
            "extras": [_extras(row_of(own)) for own in rows.to_dict("records")],
        }
    return explorer


def _extras(row: Row) -> dict[str, object] | int:
    """Return what a row has beside its words, or 0, which takes little room."""
    if row.is_plain:
        return 0
    asked = asdict(row.continuation) if row.continuation else {}
    return {"lines": layout_of(row.words).line_starts, **asked}


def _titles(results: Outcome) -> dict[str, dict[str, str]]:
    run = results.description
    by_rank = dict.fromkeys([*results.ranking()["method"], *results.summary["method"]])
    users_first = sorted(by_rank, key=lambda name: run.methods[name].built_in)
    titles = {axis: {n: run.title(axis, n) for n in run.entries(axis)} for axis in CLASSIFIER}
    return titles | {"method": {name: method_label(run, name) for name in users_first}}


def _cell(
    results: Outcome, explorer: Explorer, key: tuple, scores: pd.DataFrame, lengths: np.ndarray
) -> dict[str, Any]:
    predictions = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    predictions[scores["place"].to_numpy()] = scores["prediction"].to_numpy()
    labels = results.description.other_task_labels.get(key[:3])
    metric = _ON_THE_MASK if labels else results.description.rank_by
    tested = results.predictions.loc[results.predictions["dataset"] == key[0], "sentence_idx"]
    methods = scores.groupby("method", sort=False)
    return dict(zip(CELL, map(str, key), strict=True)) | {
        "mark": NOT_ADMITTED if key[:3] in results.not_admitted else "",
        "labels": labels,
        "metric": {
            "title": metric.title,
            "sign": metric.sign,
            "is_mass": metric.name == MASS_ACCURACY.name,
        },
        "tested": tested.nunique(),
        "predictions": explorer.store(predictions),
        "methods": {name: explorer.store(*_block(own, metric, lengths)) for name, own in methods},
    }


def _block(
    scores: pd.DataFrame, metric: Metric, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places = scores["place"].to_numpy()
    rows = np.full(len(lengths), np.array((_NOT_EXPLAINED, np.nan), _OF_A_ROW))
    mass = np.round(scores[MASS_ACCURACY.name].to_numpy() * 10_000)
    rows["mass"][places] = np.nan_to_num(mass, nan=_NO_MASK)
    rows["score"][places] = scores[metric.name].to_numpy()
    is_explained = rows["mass"] != _NOT_EXPLAINED

    values = np.abs(np.concatenate(scores["attribution"].to_numpy()[places.argsort()]))
    sizes = lengths[is_explained]
    largest = np.maximum.reduceat(values, sizes.cumsum() - sizes).repeat(sizes)
    heat = np.zeros(lengths.sum(), np.uint8)
    heat[is_explained.repeat(lengths)] = np.round(255 * values / np.where(largest > 0, largest, 1))
    return rows, heat
