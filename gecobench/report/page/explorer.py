"""The sentence explorer's data, packed so that a million attributions fit in one page.

The rows of a dataset stand in one order. A block holds one method's results on one trained model
for all of them: two bytes a row for MA in units of 0.0001, then a byte a word for its score as a
share of the sentence's largest. The page decodes a block only when it is shown, and equal blocks,
such as those of the model-free methods, are stored once.
"""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gecobench.report.names import method_label
from gecobench.results.grid import CELL, in_order, other_task_labels, title
from gecobench.results.results import Results
from gecobench.results.words import sentences
from gecobench.scoring.metrics import ROW

_NOT_EXPLAINED, _NO_MASK = 0xFFFF, 0xFFFE


@dataclass
class Explorer:
    datasets: list[dict[str, Any]] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Each block in base64, and its number."""

    def store(self, *arrays: np.ndarray) -> int:
        text = b64encode(b"".join(array.tobytes() for array in arrays)).decode()
        return self.blocks.setdefault(text, len(self.blocks))


def pack(results: Results) -> Explorer:
    """Without the table of words, the explorer is empty."""
    explorer, run = Explorer(), results.run
    for dataset, rows in sentences(results).groupby("dataset", sort=False):
        scores = results.scores[results.scores["dataset"] == dataset]
        scores = scores.merge(rows[ROW].assign(place=np.arange(len(rows))), on=ROW)
        lengths = rows["words"].map(len).to_numpy()
        cells = in_order(run, scores).groupby(CELL, sort=False)
        described = {
            "name": dataset,
            "classes": run["datasets"][dataset]["classes"],
            "ids": rows["sentence_idx"].astype(str).tolist(),
            "targets": rows["target"].tolist(),
            "words": [list(words) for words in rows["words"]],
            "masks": ["".join("01"[int(bit)] for bit in mask) for mask in rows["mask"]],
            "cells": [_cell(results, explorer, key, own, lengths) for key, own in cells],
        }
        if described["cells"]:
            explorer.datasets.append(described)
    return explorer


def _cell(
    results: Results, explorer: Explorer, key: tuple, scores: pd.DataFrame, lengths: np.ndarray
) -> dict[str, Any]:
    run, (dataset, model, regime, seed) = results.run, key
    predictions = np.zeros(len(lengths), "<u2")
    predictions[scores["place"].to_numpy()] = scores["prediction"].to_numpy()
    methods = scores[["method", "place", "ma", "attribution"]].groupby("method", sort=False)
    return {
        "model": model,
        "regime": title(run, "regime", regime),
        "seed": str(seed),
        "labels": other_task_labels(run).get((dataset, model, regime)),
        "predictions": explorer.store(predictions),
        "methods": [
            [method_label(run, method), explorer.store(*_block(own, lengths))]
            for method, own in methods
        ],
    }


def _block(scores: pd.DataFrame, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = scores["place"].to_numpy()
    ma = np.full(len(lengths), _NOT_EXPLAINED, "<u2")
    ma[places] = np.nan_to_num(np.round(scores["ma"].to_numpy() * 10_000), nan=_NO_MASK)

    values = np.abs(np.concatenate(scores["attribution"].to_numpy()[places.argsort()]))
    sizes = lengths[ma != _NOT_EXPLAINED]
    largest = np.maximum.reduceat(values, sizes.cumsum() - sizes).repeat(sizes)
    heat = np.zeros(lengths.sum(), np.uint8)
    heat[(ma != _NOT_EXPLAINED).repeat(lengths)] = np.round(
        255 * values / np.where(largest > 0, largest, 1)
    )
    return ma, heat
