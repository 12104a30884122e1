"""A study with every name resolved: its cells, its methods and the rows that it explains."""

import time
from dataclasses import dataclass, field
from functools import cached_property

from gecobench.data.dataset import Dataset, Row, sample_groups
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained, find_pretrained
from gecobench.models.regimes import AsIs, FineTuned, Regime, Trained
from gecobench.scoring.metrics import METRICS, Metric
from gecobench.store import Store
from gecobench.study.choices import choose_methods, choose_regimes, choose_rival
from gecobench.study.keys import classifier_key
from gecobench.study.settings import Settings

Skip = tuple[str, str | None]

CONTROL_VERSION = 1
"""Raise it with any change to how a control's weights are drawn."""
_CONTROL_GROUPS = 20
_RESOLVED = ("data", "methods", "method", "metrics", "rank_by")
"""Settings that may hold users' objects, which must not travel with a study."""
_ANY_FINE_TUNING = FineTuned(train=("head",), learning_rate=1, epochs=1)


@dataclass(frozen=True, eq=False)
class Cell:
    """One classifier."""

    dataset: Dataset
    pretrained: Pretrained
    regime_name: str
    regime: Regime
    seed: int
    rows: list[Row]
    """The test rows that it explains, short sentences first."""
    reference: "Cell | None" = None
    """The classifier whose accuracy it is trained up to."""
    is_control: bool = False
    """Its weights are random. A method that finds the masks here does not need the model."""

    @cached_property
    def key(self) -> str:
        reference = self.reference.key if self.reference else None
        key = classifier_key(self.dataset, self.pretrained, self.regime, self.seed, reference)
        return digest("control", CONTROL_VERSION, key) if self.is_control else key

    def runs(self, method: Method) -> bool:
        return method.needs_control or not self.is_control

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
        resolved = settings.model_copy(update={"against": against} | dict.fromkeys(_RESOLVED))
        return cls(resolved, datasets, pretrained, regimes, methods, store, began)

    @property
    def judging(self) -> list[Metric]:
        """The metrics that need the model, if the study asks for them."""
        return [m for m in METRICS.values() if m.reads_model and self.settings.faithfulness]

    @cached_property
    def cells(self) -> list[Cell]:
        """The grid's classifiers, and then a control for each dataset if a method needs one."""
        cells = [
            self._cell(dataset, name, seed)
            for dataset in self.datasets
            for name in self.regimes
            for seed in range(self.settings.seeds)
        ]
        if any(method.needs_control for method in self.methods.values()):
            for dataset in self.datasets:
                own = [cell for cell in cells if cell.dataset is dataset and not cell.other_labels]
                cells += [_control(own)] if own else []
        return cells

    def _cell(self, dataset: Dataset, name: str, seed: int) -> Cell:
        regime = self.regimes[name]
        other = regime.as_accurate_as if isinstance(regime, Trained) else None
        reference = self._cell(dataset, other, seed) if other else None
        return Cell(
            dataset, self.pretrained, name, regime, seed, self.explained[dataset.name], reference
        )

    @cached_property
    def explained(self) -> dict[str, list[Row]]:
        """Each dataset's sample of test rows, short sentences first."""
        limit = None if self.settings.limit == "all" else self.settings.limit
        return {dataset.name: _sample(dataset, limit) for dataset in self.datasets}


def _sample(dataset: Dataset, limit: int | None) -> list[Row]:
    return sorted(sample_groups(dataset.test, limit), key=lambda row: len(row.words))


def _control(cells: list[Cell]) -> Cell:
    """The architecture of the most ordinary of a dataset's classifiers."""
    kinds = ["fine-tuned", "as-is", "one-layer", "zero-shot"]
    like = min(cells, key=lambda cell: kinds.index(cell.regime.kind))
    regime = _ANY_FINE_TUNING if isinstance(like.regime, FineTuned) else like.regime
    rows = _sample(like.dataset, _CONTROL_GROUPS)
    return Cell(like.dataset, like.pretrained, "random weights", regime, 0, rows, is_control=True)


def _check_size(dataset: Dataset, regimes: dict[str, Regime]) -> None:
    if not dataset.test:
        raise InputError(f"dataset {dataset.name} has no test rows")
    trains = any(isinstance(regime, Trained) for regime in regimes.values())
    if trains and len({row.sentence_idx for row in dataset.train}) < 2:
        raise InputError(
            f"dataset {dataset.name} needs at least two training groups: one is held out"
        )
