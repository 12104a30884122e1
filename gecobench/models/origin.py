"""What a classifier knows of the run that it was loaded from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from torch import Tensor

from gecobench.data.dataset import Row, Splits
from gecobench.errors import InputError
from gecobench.models.pretrained import Pretrained
from gecobench.scoring.metrics import MaskKind
from gecobench.validation import match_name


@dataclass(frozen=True, eq=False, repr=False)
class Origin:
    title: str
    """Its dataset, model, regime and seed, as a heading."""
    pretrained: Pretrained
    seed: int
    labels: tuple[str, ...]
    """What it predicts."""
    other_task: bool
    """Then those are not the dataset's classes."""
    logits: Tensor
    """Its logits for a few fixed sentences when it was loaded, which show any later change."""

    dataset: str
    classes: tuple[str, ...]
    mask: MaskKind
    splits: Splits
    """Without the data, there are only the test rows that the run explained and kept."""

    preset: str | None
    methods: Mapping[str, tuple[str, Mapping[str, Any]]]
    """For each of the run's methods, the hash of its code and its settings."""

    def rows(self, split: str) -> pd.DataFrame:
        split = self._split(split)
        rows = [
            (self.dataset, split, row.sentence_idx, row.target, list(row.words), list(row.mask))
            for row in self.splits[split]
        ]
        columns = ["dataset", "split", "sentence_idx", "target", "words", "mask"]
        return pd.DataFrame(rows, columns=columns)

    def row(self, split: str, sentence_idx: object, target: int) -> Row:
        split = self._split(split)
        for row in self.splits[split]:
            if (str(row.sentence_idx), row.target) == (str(sentence_idx), target):
                return row
        lack = f"no {split} row with sentence_idx {sentence_idx} and target {target}"
        if "train" in self.splits:
            raise InputError(f"{self.dataset} has {lack}")
        raise InputError(f"the run explained {lack}; for the others, {_GIVE_DATA}")

    def _split(self, text: str) -> str:
        split = match_name("split", str(text), ("train", "test"))
        if split not in self.splits:
            raise InputError(f"the run keeps no {split} rows of {self.dataset}: {_GIVE_DATA}")
        return split


_GIVE_DATA = "give results.classifier the run's data="
