"""One sentence's attributions, as numbers, as text and as a heat map."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gecobench.data.dataset import Continuation
from gecobench.data.layout import layout_of
from gecobench.methods.runner import Answer
from gecobench.pages import template
from gecobench.scoring.metrics import (
    MASS_ACCURACY,
    PASSAGES,
    RANK_SCORE,
    MaskKind,
    add_metrics,
    model_free_metrics,
    normalised,
)
from gecobench.text import fixed, percent, printable

_STRONGEST = 0.6
"""The top word's opacity. Above it, the theme's own text colour is hard to read."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `explain` returns. docs/reference/your-method.md describes its members."""

    classifier: str
    words: tuple[str, ...]
    probabilities: pd.Series
    target: str
    """The class that is explained."""
    answers: Mapping[str, Answer]
    titles: Mapping[str, str]
    row: str | None
    """Which row of the data it is, if any."""
    mask: tuple[bool, ...] | None
    scored_as: MaskKind | None
    """None unless the mask is the right answer, as it is for a row's own class."""
    notes: tuple[str, ...]
    continuation: Continuation | None = None
    """For a next word: the answer, the foil and the question."""

    @property
    def prediction(self) -> str:
        return str(self.probabilities.idxmax())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each word's share of a method's attribution, as a run's `attribution`: never negative."""
        return self._by_word({name: normalised(own.scores) for name, own in self.answers.items()})

    @cached_property
    def signed(self) -> pd.DataFrame:
        """On the same scale, with signs, as a run's `signed_attribution`."""
        kept = {
            name: np.divide(a.signed, a.scores, out=np.zeros(len(a.scores)), where=a.scores > 0)
            for name, a in self.answers.items()
        }
        return self._by_word(kept) * self.scores.to_numpy()

    @cached_property
    def metrics(self) -> pd.DataFrame | None:
        """Each method's scores against the mask, if there is a right answer."""
        if self.scored_as is None:
            return None
        keys = {"dataset": "", "sentence_idx": 0, "target": 0}
        rows = [keys | {"method": m, "attribution": own.scores} for m, own in self.answers.items()]
        masks = pd.DataFrame(
            [keys | {"mask": self.mask, PASSAGES: layout_of(self.words).passages or None}]
        )
        found = add_metrics(pd.DataFrame(rows), masks, {"": self.scored_as})
        return found.set_index("method")[[metric.name for metric in model_free_metrics(masks)]]

    def _by_word(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=pd.Index(map(str, self.words), name="word"))

    def _heading(self) -> str:
        start = f"{self.classifier}, {self.row}" if self.row else self.classifier
        if self.continuation is None:
            predicted = f"{self.prediction} ({percent(self.probabilities.max())})"
            return f"{start}: predicts {predicted}. Explained: {self.target}."
        answer, foil = self.continuation.answer.strip(" "), self.continuation.foil.strip(" ")
        probability = self.probabilities[self.target]
        share = percent(probability) if probability >= 0.001 else f"{probability:.1e}"
        if foil:
            return f"{start}: why {answer!r}, and not {foil!r}? Of the two, it gets {share}."
        return f"{start}: why {answer!r}? Its probability is {share}."

    def _against_mask(self, method: str) -> str:
        if self.metrics is None:
            return ""
        own = self.metrics.loc[method]
        return ", ".join(f"{m.title} {fixed(own[m.name])}" for m in (RANK_SCORE, MASS_ACCURACY))

    def _heat(self, method: str) -> Iterator[dict[str, object]]:
        shares, signed = self.scores[method], self.signed[method]
        strengths = _STRONGEST * shares / (shares.max() or 1)
        mask = self.mask or (False,) * len(self.words)
        starts = layout_of(self.words).line_starts
        values = zip(self.words, shares, strengths, signed < 0, mask, strict=True)
        for at, own in enumerate(values):
            names = ("text", "share", "strength", "is_negative", "is_masked")
            yield {"starts_line": at in starts, **dict(zip(names, own, strict=True))}

    def __repr__(self) -> str:
        table = self.scores.rename(index=printable, columns=printable)
        if self.mask:
            table.insert(
                0, "mask", ["*" if masked else "" for masked in self.mask], allow_duplicates=True
            )
        scored = [f"{name}: {line}" for name in self.answers if (line := self._against_mask(name))]
        below = map(printable, [*scored, *self.notes])
        return "\n".join([printable(self._heading()), table.to_string(float_format=fixed), *below])

    def _repr_html_(self) -> str:
        lines = [
            {"title": self.titles[name], "scored": self._against_mask(name), "words": heat}
            for name, heat in zip(self.answers, map(self._heat, self.answers), strict=True)
        ]
        return template(__package__, "explanation.html", printable=printable).render(
            heading=self._heading(),
            question=self.continuation.question if self.continuation else "",
            lines=lines,
            has_mask=bool(self.mask),
            notes=self.notes,
        )
