"""The sentence explorer's data, packed so that a million attributions fit in the page.

The rows of a dataset stand in one order. A block holds one method's results on one trained model
for all of them: two bytes a row for MA in units of 0.0001, then a byte a word for its score as a
share of the sentence's largest. The page decodes a block only when it is shown, and equal blocks,
such as those of the model-free methods, are stored once.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gecobench.pages import base64
from gecobench.results.bias import sentences
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.wording import NOT_ADMITTED, method_label
from gecobench.scoring.metrics import MASS_ACCURACY, ROW

_NOT_EXPLAINED, _NO_MASK = 0xFFFF, 0xFFFE


@dataclass
class Explorer:
    titles: dict[str, dict[str, str]]
    """For each axis, how its entries are written. The methods that matter most come first."""
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    cells: list[dict[str, Any]] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Each block in base64, and its number."""

    def store(self, *arrays: np.ndarray) -> int:
        block = base64(b"".join(array.tobytes() for array in arrays))
        return self.blocks.setdefault(block, len(self.blocks))


def pack(results: Results) -> Explorer:
    """Without the table of words, the explorer has no cells."""
    explorer, run = Explorer(_titles(results)), results.description
    for dataset, rows in sentences(results).groupby("dataset", sort=False):
        scores = results.scores[results.scores["dataset"] == dataset]
        scores = scores.merge(rows[ROW].assign(place=np.arange(len(rows))), on=ROW)
        scores = scores.rename(columns={MASS_ACCURACY.name: "mass"})
        lengths = rows["words"].map(len).to_numpy()
        cells = run.in_order(scores).groupby(CELL, sort=False)
        explorer.cells += [_cell(results, explorer, key, own, lengths) for key, own in cells]
        explorer.datasets[dataset] = {
            "classes": run.datasets[dataset].classes,
            "ids": rows["sentence_idx"].astype(str).tolist(),
            "targets": rows["target"].tolist(),
            "words": [list(words) for words in rows["words"]],
            "masks": ["".join("01"[int(bit)] for bit in mask) for mask in rows["mask"]],
        }
    return explorer


def _titles(results: Results) -> dict[str, dict[str, str]]:
    run = results.description
    by_rank = dict.fromkeys([*results.ranking()["method"], *results.summary["method"]])
    users_first = sorted(by_rank, key=lambda name: run.methods[name].built_in)
    titles = {axis: {n: run.title(axis, n) for n in run.entries(axis)} for axis in CLASSIFIER}
    return titles | {"method": {name: method_label(run, name) for name in users_first}}


def _cell(
    results: Results, explorer: Explorer, key: tuple, scores: pd.DataFrame, lengths: np.ndarray
) -> dict[str, Any]:
    predictions = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    predictions[scores["place"].to_numpy()] = scores["prediction"].to_numpy()
    methods = scores[["method", "place", "mass", "attribution"]].groupby("method", sort=False)
    return dict(zip(CELL, map(str, key), strict=True)) | {
        "mark": NOT_ADMITTED * (key[:3] in results.not_admitted),
        "labels": results.description.other_task_labels.get(key[:3]),
        "predictions": explorer.store(predictions),
        "methods": {method: explorer.store(*_block(own, lengths)) for method, own in methods},
    }


def _block(scores: pd.DataFrame, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = scores["place"].to_numpy()
    ma = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    ma[places] = np.nan_to_num(np.round(scores["mass"].to_numpy() * 10_000), nan=_NO_MASK)

    values = np.abs(np.concatenate(scores["attribution"].to_numpy()[places.argsort()]))
    sizes = lengths[ma != _NOT_EXPLAINED]
    largest = np.maximum.reduceat(values, sizes.cumsum() - sizes).repeat(sizes)
    heat = np.zeros(lengths.sum(), np.uint8)
    heat[(ma != _NOT_EXPLAINED).repeat(lengths)] = np.round(
        255 * values / np.where(largest > 0, largest, 1)
    )
    return ma, heat
