"""The page: one file that needs no network.

The sentence explorer's data is packed so that a million attributions fit. The rows of a dataset
stand in one order. A block holds one method's results on one trained model for all of them: two
bytes a row for MA in units of 0.0001, then a byte a word for its score as a share of the
sentence's largest. The page decodes a block only when it is shown, and equal blocks, such as those
of the model-free methods, are stored once.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from gecobench.pages import asset, base64, template
from gecobench.report.findings import findings, notes
from gecobench.report.saving import Picture
from gecobench.report.table import Table, text
from gecobench.results.bias import sentences
from gecobench.results.results import Results
from gecobench.results.run import CELL
from gecobench.results.verdict import verdict
from gecobench.results.wording import (
    NOT_ADMITTED,
    admission_notes,
    method_label,
    method_notes,
    several,
)
from gecobench.scoring.metrics import MASS_ACCURACY, ROW

_SCRIPTS = ("tables.js", "explorer.js")
_OPENED = ("mass-accuracy", "contrasts-models", "trajectory", "sweeps")

_NOT_EXPLAINED, _NO_MASK = 0xFFFF, 0xFFFE


def render_page(
    results: Results, tables: Sequence[Table], pictures: Sequence[Picture], *, complete: bool
) -> str:
    run = results.description
    script = "\n".join(asset(__name__, name) for name in _SCRIPTS)
    return template(__name__, "page.html", setting=_setting, several=several).render(
        run=results.run,
        models=", ".join(run.title("model", name) for name in run.models),
        opened=_OPENED,
        seeds=len({cell.seed for cell in run.cells}),
        attributions=len(results.scores),
        verdict=verdict(run, results.overall),
        findings=findings(results, complete=complete),
        notes=notes(results),
        footnotes=[*admission_notes(run, results.not_admitted), *method_notes(run, run.methods)],
        tables=[_with_remarks(results, t) if t.name == "ranking" else t for t in tables],
        pictures=pictures,
        complete=complete,
        explorer=_explorer(results),
        style=asset(__name__, "page.css"),
        script=script,
        script_hash=base64(sha256(script.encode()).digest()),
    )


def _with_remarks(results: Results, ranking: Table) -> Table:
    """A page has room for a method's note beside it."""
    columns = [*ranking.columns, text("Note", ranking.data["note"])]
    notes = method_notes(results.description, ranking.data["method"])
    return replace(ranking, columns=columns, notes=notes)


def _setting(value: object) -> str:
    if value in (None, "", {}, []):
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass
class Explorer:
    datasets: list[dict[str, Any]] = field(default_factory=list)
    blocks: dict[str, int] = field(default_factory=dict)
    """Each block in base64, and its number."""

    def store(self, *arrays: np.ndarray) -> int:
        block = base64(b"".join(array.tobytes() for array in arrays))
        return self.blocks.setdefault(block, len(self.blocks))


def _explorer(results: Results) -> Explorer:
    """Without the table of words, the explorer is empty."""
    explorer, run = Explorer(), results.description
    for dataset, rows in sentences(results).groupby("dataset", sort=False):
        scores = results.scores[results.scores["dataset"] == dataset]
        scores = scores.merge(rows[ROW].assign(place=np.arange(len(rows))), on=ROW)
        scores = scores.rename(columns={MASS_ACCURACY.name: "mass"})
        lengths = rows["words"].map(len).to_numpy()
        cells = run.in_order(scores).groupby(CELL, sort=False)
        described = {
            "name": dataset,
            "classes": run.datasets[dataset].classes,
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
    run, (dataset, model, regime, seed) = results.description, key
    predictions = np.zeros(len(lengths), "<u2")
    predictions[scores["place"].to_numpy()] = scores["prediction"].to_numpy()
    methods = scores[["method", "place", "mass", "attribution"]].groupby("method", sort=False)
    return {
        "model": run.title("model", model),
        "regime": run.title("regime", regime) + NOT_ADMITTED * (key[:3] in results.not_admitted),
        "seed": str(seed),
        "labels": run.other_task_labels.get((dataset, model, regime)),
        "predictions": explorer.store(predictions),
        "methods": [
            [method_label(run, method), explorer.store(*_block(own, lengths))]
            for method, own in methods
        ],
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
