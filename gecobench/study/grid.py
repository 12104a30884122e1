"""A study with every name resolved: its cells, its methods and the rows that it explains."""

import time
from dataclasses import dataclass, field
from functools import cached_property

from gecobench.data.dataset import Dataset, Row, sample_groups
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained, find_pretrained
from gecobench.models.regimes import AsIs, Regime, Trained
from gecobench.scoring.metrics import METRICS, Metric
from gecobench.store import Store
from gecobench.study.keys import classifier_key
from gecobench.study.settings import Settings, choose_methods, choose_regimes, choose_rival

Skip = tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class Cell:
    """One classifier."""

    dataset: Dataset
    pretrained: Pretrained
    regime_name: str
    regime: Regime
    seed: int
    reference: "Cell | None" = None
    """The classifier whose accuracy it is trained up to."""

    @cached_property
    def key(self) -> str:
        reference = self.reference.key if self.reference else None
        return classifier_key(self.dataset, self.pretrained, self.regime, self.seed, reference)

    @cached_property
    def other_labels(self) -> tuple[str, ...] | None:
        """What it predicts, if it was trained on another task."""
        if not isinstance(self.regime, AsIs):
            return None
        same_task = self.pretrained.output_order(self.regime, self.dataset.classes) is not None
        return None if same_task else self.pretrained.labels

    def skip(self, method: Method | None = None) -> Skip:
        """What a reason to skip this classifier, or a method on it, is kept under."""
        if method is None:
            return self.key, None
        return self.key if method.uses_model else self.dataset.fingerprint, method.name

    def __str__(self) -> str:
        return f"{self.dataset.name}, {self.regime_name}, seed {self.seed}"


@dataclass(frozen=True, eq=False)
class Study:
    settings: Settings
    datasets: tuple[Dataset, ...]
    pretrained: Pretrained
    regimes: dict[str, Regime]
    methods: dict[str, Method]
    store: Store
    began: float
    """When its methods were read."""
    skips: dict[Skip, str] = field(default_factory=dict)
    """What has turned out not to apply, and why. A cause can pass, so none is ever stored."""

    @classmethod
    def of(cls, settings: Settings) -> "Study":
        """The quickest checks come first, and downloading the model last."""
        began, methods = time.time(), choose_methods(settings)
        against = choose_rival(settings.against, methods)
        store = Store.open(settings.cache)
        datasets = tuple(load_datasets(settings.data, settings.datasets, settings.cache))
        pretrained = find_pretrained(settings.model)
        regimes = choose_regimes(settings, pretrained)
        for dataset in datasets:
            _check_size(dataset, regimes)
        resolved = settings.model_copy(update={"against": against, "data": None, "methods": ()})
        return cls(resolved, datasets, pretrained, regimes, methods, store, began)

    @property
    def judging(self) -> list[Metric]:
        """The metrics that need the model, if the study asks for them."""
        return [m for m in METRICS.values() if m.reads_model and self.settings.faithfulness]

    @cached_property
    def cells(self) -> list[Cell]:
        return [
            self._cell(dataset, name, seed)
            for dataset in self.datasets
            for name in self.regimes
            for seed in range(self.settings.seeds)
        ]

    def _cell(self, dataset: Dataset, name: str, seed: int) -> Cell:
        regime = self.regimes[name]
        other = regime.as_accurate_as if isinstance(regime, Trained) else None
        reference = self._cell(dataset, other, seed) if other else None
        return Cell(dataset, self.pretrained, name, regime, seed, reference)

    @cached_property
    def explained(self) -> dict[str, list[Row]]:
        """Each dataset's sample of test rows, short sentences first."""
        limit = None if self.settings.limit == "all" else self.settings.limit
        return {
            dataset.name: sorted(sample_groups(dataset.test, limit), key=lambda row: len(row.words))
            for dataset in self.datasets
        }


def _check_size(dataset: Dataset, regimes: dict[str, Regime]) -> None:
    if not dataset.test:
        raise InputError(f"dataset {dataset.name} has no test rows")
    trains = any(isinstance(regime, Trained) for regime in regimes.values())
    if trains and len({row.sentence_idx for row in dataset.train}) < 2:
        raise InputError(
            f"dataset {dataset.name} needs at least two training groups: one is held out"
        )
