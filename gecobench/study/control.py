"""The control: a user's method on the same architecture with random weights.

A method that finds the masks there too does not get them from what a classifier has learnt. The
control is as sure of each row's class as the classifier usually is, so that does not give it away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gecobench.hashing import digest
from gecobench.models.regimes import FineTuned, ZeroShot
from gecobench.results.record import ControlRecord
from gecobench.results.summary import group_numbers
from gecobench.scoring.metrics import RANK_SCORE
from gecobench.scoring.statistics import Sample
from gecobench.study.cells import Cell, explained_rows

_GROUPS = 20
_DRAWS = 4
_NAME = "random weights"
_ANY_FINE_TUNING = FineTuned(train=("head",), learning_rate=1, epochs=1)
_UNUSUAL = {"as-is": 1, "one-layer": 2, "zero-shot": 3}


def control_cells(classifiers: Sequence[Cell]) -> Iterator[Cell]:
    """Yield the controls of a dataset, with the architecture of its most ordinary classifier.

    Masks hold few different words, which one draw of weights can favour by luck. So the groups are
    shared out among several draws.
    """
    like = min(classifiers, key=lambda cell: _UNUSUAL.get(cell.regime.kind, 0))
    is_usual = like.regime.kind not in _UNUSUAL
    plain = ZeroShot() if like.reads_answers else _ANY_FINE_TUNING
    control = replace(
        like,
        regime_name=_NAME,
        regime=plain if is_usual else like.regime,
        place=like.place.removesuffix(like.regime_name) + _NAME,
        reference=like,
        is_control=True,
    )
    rows = explained_rows(like.dataset, _GROUPS)
    groups = sorted({row.sentence_idx for row in rows}, key=digest)
    for draw in range(min(_DRAWS, len(groups))):
        own = [row for row in rows if row.sentence_idx in groups[draw::_DRAWS]]
        yield replace(control, seed=draw, rows=own)


def design_of(control: Cell) -> str:
    """Return a key that the controls of different datasets share if they can share a model."""
    return digest(control.inputs | {"dataset": (control.classes, control.dataset.form)})


class RandomWeights:
    """Drawing takes seconds, so the models of one draw share the weights that they all have."""

    def __init__(self, draw: int) -> None:
        self.draw = draw
        self._drawn: dict[tuple[str, Any], Any] = {}

    def fill(self, model: Any) -> None:
        from gecobench.models.weights import reinitialise  # Planning a study needs no torch.

        new = {}
        for name, weight in model.named_parameters():
            if (name, weight.shape) not in self._drawn:
                self._drawn[name, weight.shape], new[name] = weight.new_empty(weight.shape), weight
            weight.data = self._drawn[name, weight.shape]
        reinitialise(new, self.draw, std=0.02)


def confidence_of(probabilities: Sequence[Sequence[float]]) -> float:
    """Return the lead that makes one of equal logits as likely as a typical prediction of these."""
    ordered = np.sort(probabilities, axis=1)
    others = ordered[:, :-1].mean(axis=1).clip(min=1e-30)
    return float(np.median(np.log(ordered[:, -1] / others)))


def with_estimate(record: ControlRecord, scores: pd.DataFrame) -> ControlRecord:
    """Return the record with the mean rank score of these rows, and its interval."""
    groups = group_numbers(scores["sentence_idx"])
    sample = Sample.of(scores[RANK_SCORE.name], groups, np.zeros(len(scores)))
    score, low, high = (None if np.isnan(x) else x for x in (sample.mean, *sample.interval()))
    is_constant = bool(np.mean([np.ptp(own) == 0 for own in scores["attribution"]]) > 0.5)
    record = record.changed(is_constant=is_constant)
    return record.changed(n=sample.n, groups=sample.groups, score=score, low=low, high=high)
