"""The control: a user's method on the same architecture with random weights.

A method that finds the masks there too does not get them from what a classifier has learnt. The
control is as sure of each row's class as the classifier usually is, so that does not give it away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gecobench.hashing import digest
from gecobench.models.regimes import FineTuned, ZeroShot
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
    """Return a key that controls share, whatever their dataset and draw, if one model will do."""
    return digest(control.inputs | {"dataset": (control.classes, control.dataset.form), "draw": 0})


class RandomWeights:
    """Drawing takes seconds, so the controls of one model share the weights that they all have."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._shared: dict[tuple[str, Any], Any] = {}
        self._drawn: dict[tuple[str, Any], int] = {}
        self._sharing: list[Any] = []

    def share(self, control: Any) -> Any:
        """Return the control with these weights in place of its own."""
        for name, weight in control.named_parameters():
            if (name, weight.shape) not in self._shared:
                self._shared[name, weight.shape] = weight.new_empty(weight.shape)
            weight.data = self._shared[name, weight.shape]
        self._sharing += control.parameters()
        return control

    def draw(self, seed: int) -> None:
        """Give all weights the values of this draw."""
        from torch.autograd.graph import increment_version  # Planning a study needs no torch.

        from gecobench.models.weights import randomise

        stale = [key for key in self._shared if self._drawn.get(key) != seed]
        increment_version(self._sharing if stale else [])  # What was derived from them is old.
        for name, shape in stale:
            randomise(name, self._shared[name, shape], seed)
        self._drawn = dict.fromkeys(self._shared, seed)


def confidence_of(probabilities: Sequence[Sequence[float]]) -> float:
    """Return the lead that makes one of equal logits as likely as a typical prediction of these."""
    ordered = np.sort(probabilities, axis=1)
    others = ordered[:, :-1].mean(axis=1).clip(min=1e-30)
    return float(np.median(np.log(ordered[:, -1] / others)))
