"""A study with every name resolved: its cells, its methods and the rows that it explains."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from gecobench.data.dataset import Dataset, Row, hold_out, sample_groups
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import AsIs, FineTuned, Regime, Trained
from gecobench.scoring.metrics import METRICS, Metric
from gecobench.store import Store
from gecobench.study.choices import (
    Chosen,
    choose_methods,
    choose_models,
    choose_regimes,
    choose_rival,
)
from gecobench.study.keys import classifier_key
from gecobench.study.settings import Settings

Skip = tuple[str, str | None]

CONTROL_VERSION = 1
"""Raise it with any change to how a control's weights are drawn."""
_CONTROL_GROUPS = 20
_CONTROL_DRAWS = 4
_RESOLVED = ("data", "model", "methods", "method", "metrics", "rank_by")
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
    step: int | None = None
    """For a snapshot, how many steps of training it has had."""
    among_models: bool = False
    """The study has several, so messages name the model."""

    @cached_property
    def key(self) -> str:
        return self.training_key if self.step is None else digest(self.training_key, self.step)

    @cached_property
    def training_key(self) -> str:
        """A snapshot shares it with the finished classifier."""
        reference = self.reference.key if self.reference else None
        key = classifier_key(self.dataset, self.pretrained, self.regime, self.seed, reference)
        return digest("control", CONTROL_VERSION, key, self.seed) if self.is_control else key

    @cached_property
    def snapshots(self) -> list[int]:
        """The steps of its training that are kept. They are the same for every seed."""
        if not (isinstance(self.regime, Trained) and self.regime.snapshots):
            return []
        training, _ = hold_out(self.dataset.train, self.regime.validation_share, 0)
        return self.regime.snapshot_steps(len(training))

    @property
    def kind(self) -> tuple[str, str]:
        """Classifiers of one kind have the same architecture."""
        return self.pretrained.name, self.regime.kind

    @property
    def users_model(self) -> str | None:
        """Its model's name, if that is the user's code, which shares no process with another."""
        return self.pretrained.name if self.pretrained.pickled else None

    def runs_users_code(self, method: Method | None = None) -> bool:
        """Whether its predictions, or a method's scores on it, depend on a user's code."""
        if method is None:
            return self.users_model is not None
        return not method.built_in or (method.uses_model and self.users_model is not None)

    def runs(self, method: Method) -> bool:
        if self.is_control:
            return method.needs_control
        return self.step is None or method.sweep_of is None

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
            return self.training_key, None
        return self.key if method.uses_model else self.dataset.fingerprint, method.name

    def __str__(self) -> str:
        step = "" if self.step is None else f", step {self.step}"
        return f"{self.place}, seed {self.seed}{step}"

    @property
    def place(self) -> str:
        model = [self.pretrained.name] if self.among_models else []
        return ", ".join([self.dataset.name, *model, self.regime_name])


@dataclass(frozen=True, eq=False)
class Study:
    settings: Settings
    datasets: tuple[Dataset, ...]
    models: dict[str, Pretrained]
    chosen: dict[tuple[str, str], dict[str, Chosen]]
    """The regimes of each model and dataset, since defaults follow the model and the task."""
    methods: dict[str, Method]
    store: Store
    began: float
    """When its methods were read."""
    skips: dict[Skip, str] = field(default_factory=dict)
    """What has turned out not to apply, and why. A cause can pass, so none is ever stored."""
    notes: tuple[str, ...] = ()
    """What a reader of its results should know."""
    own_store: Store | None = None
    """For the results of a user's code, which no other study takes unchecked."""

    @classmethod
    def of(cls, settings: Settings) -> "Study":
        """The quickest checks come first, and downloading the model last."""
        began, methods = time.time(), choose_methods(settings)
        against = choose_rival(settings.against, methods)
        store = Store.open(settings.cache)
        datasets = load_datasets(
            settings.data,
            settings.datasets,
            settings.cache,
            settings.redraw,
            encoding=settings.encoding,
        )
        models = choose_models(settings, store)
        chosen = {
            (name, dataset.name): choose_regimes(settings, model, dataset.task)
            for name, model in models.items()
            for dataset in datasets
        }
        for dataset, name in product(datasets, models):
            _check_size(dataset, [each.regime for each in chosen[name, dataset.name].values()])
        resolved = settings.model_copy(update={"against": against} | dict.fromkeys(_RESOLVED))
        return cls(resolved, tuple(datasets), models, chosen, methods, store, began)

    @cached_property
    def regimes(self) -> dict[str, dict[str, Chosen]]:
        """Each model's, on whichever dataset."""
        found: dict[str, dict[str, Chosen]] = {model: {} for model in self.models}
        for (model, _), own in self.chosen.items():
            found[model] |= own
        return found

    def store_for(self, cell: Cell, method: Method | None = None) -> Store:
        """Return the store of a classifier's predictions, or of a method's results on it."""
        if not cell.runs_users_code(method):
            return self.store
        assert self.own_store
        return self.own_store

    def by_process(self, cells: Iterable[int]) -> list[list[int]]:
        """Part cells into those that can share a process: each TorchModel's stand apart."""
        parts: dict[str | None, list[int]] = {}
        for index in cells:
            parts.setdefault(self.cells[index].users_model, []).append(index)
        return list(parts.values())

    @property
    def judging(self) -> list[Metric]:
        """The metrics that need the model, if the study asks for them."""
        return [m for m in METRICS.values() if m.reads_model and self.settings.faithfulness]

    @cached_property
    def cells(self) -> list[Cell]:
        """One model after the other, so that only one need be in memory."""
        places = [(model, dataset) for model in self.models for dataset in self.datasets]
        return [cell for place in places for cell in self._cells_of(*place)]

    def _cells_of(self, model: str, dataset: Dataset) -> Iterator[Cell]:
        """Each classifier with its snapshots, and then the controls if a method needs one."""
        names, seeds = self.chosen[model, dataset.name], range(self.settings.seeds)
        cells = [self._cell(model, dataset, name, seed) for name in names for seed in seeds]
        for cell in cells:
            yield cell
            yield from (replace(cell, step=step) for step in cell.snapshots)
        own_task = [cell for cell in cells if not cell.other_labels]
        if own_task and any(method.needs_control for method in self.methods.values()):
            yield from _controls(own_task)

    def _cell(self, model: str, dataset: Dataset, name: str, seed: int) -> Cell:
        regime, rows = self.regimes[model][name].regime, self.explained[dataset.name]
        other = regime.as_accurate_as if isinstance(regime, Trained) else None
        reference = self._cell(model, dataset, other, seed) if other else None
        cell = Cell(dataset, self.models[model], name, regime, seed, rows, reference)
        return replace(cell, among_models=len(self.models) > 1)

    @cached_property
    def explained(self) -> dict[str, list[Row]]:
        """Each dataset's sample of test rows, short sentences first."""
        limit = None if self.settings.limit == "all" else self.settings.limit
        return {dataset.name: _sample(dataset, limit) for dataset in self.datasets}


def _sample(dataset: Dataset, limit: int | None) -> list[Row]:
    return sorted(sample_groups(dataset.test, limit), key=lambda row: len(row.words))


def _controls(cells: list[Cell]) -> Iterator[Cell]:
    """The architecture of the most ordinary of a dataset's classifiers, with random weights.

    Masks hold few different words, which one draw of weights can favour by luck. So the groups are
    shared out among several draws.
    """
    unusual = {"as-is": 1, "one-layer": 2, "zero-shot": 3}
    like = min(cells, key=lambda cell: unusual.get(cell.regime.kind, 0))
    regime = like.regime if like.regime.kind in unusual else _ANY_FINE_TUNING
    control = replace(
        like, regime_name="random weights", regime=regime, reference=None, is_control=True
    )
    rows = _sample(like.dataset, _CONTROL_GROUPS)
    groups = sorted({row.sentence_idx for row in rows}, key=digest)
    for draw in range(min(_CONTROL_DRAWS, len(groups))):
        own = [row for row in rows if row.sentence_idx in groups[draw::_CONTROL_DRAWS]]
        yield replace(control, seed=draw, rows=own)


def _check_size(dataset: Dataset, regimes: list[Regime]) -> None:
    if not dataset.test:
        raise InputError(f"dataset {dataset.name} has no test rows")
    trains = any(isinstance(regime, Trained) for regime in regimes)
    if trains and len({row.sentence_idx for row in dataset.train}) < 2:
        raise InputError(
            f"dataset {dataset.name} needs at least two training groups: one is held out"
        )
