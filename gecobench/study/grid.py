"""A study with every name resolved: its cells, its methods and the rows that it explains."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from gecobench import suite
from gecobench.data.dataset import Dataset, Row, sentence_of, shared_out
from gecobench.data.sources import built_in, load_datasets
from gecobench.data.task import seed_of
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained
from gecobench.models.regimes import Regime, Trained, ZeroShot
from gecobench.scoring.metrics import METRICS, Metric
from gecobench.store import Store
from gecobench.study.cells import Cell, Skip, explained_rows
from gecobench.study.choices import (
    Chosen,
    choose_methods,
    choose_models,
    choose_regimes,
    choose_rival,
)
from gecobench.study.control import control_cells
from gecobench.study.presets import LONGEST_SENTENCE, PRESETS
from gecobench.study.settings import Settings

_RESOLVED = ("data", "model", "methods", "method", "metrics", "rank_by")
"""Settings that may hold users' objects, which must not travel with a study."""


@dataclass(frozen=True, eq=False)
class Draw:
    """A dataset as one seed has it."""

    dataset: Dataset
    rows: list[Row]
    """The test rows that it explains, short sentences first."""


@dataclass(frozen=True)
class Sampling:
    """How many of each cell's rows a study explains, if it only checks another."""

    rows: int
    seed: int

    def of(self, cell: Cell) -> Cell:
        drawn = sorted(cell.rows, key=lambda row: digest(self.seed, row.words))
        return replace(cell, rows=[row for row in cell.rows if row in drawn[: self.rows]])


@dataclass(frozen=True, eq=False)
class Study:
    settings: Settings
    draws: dict[str, list[Draw]]
    """For each dataset, one for each seed."""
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
    sampling: Sampling | None = None

    @classmethod
    def of(
        cls,
        settings: Settings,
        methods: dict[str, Method] | None = None,
        regimes: dict[tuple[str, str], dict[str, Chosen]] | None = None,
    ) -> "Study":
        """Resolve the settings, but for any `methods` and `regimes` that a saved run states.

        The quickest checks come first, and downloading the model last.
        """
        began, methods = time.time(), methods or choose_methods(settings)
        against = choose_rival(settings, methods)
        store = Store.open(settings.cache)
        datasets = load_datasets(
            settings.data,
            settings.datasets,
            settings.cache,
            settings.redraw,
            encoding=settings.encoding,
        )
        models = choose_models(settings, store)
        chosen = regimes or {
            (name, dataset.name): choose_regimes(settings, model, dataset)
            for name, model in models.items()
            for dataset in datasets
        }
        for dataset, name in product(datasets, models):
            _check_size(dataset, [each.regime for each in chosen[name, dataset.name].values()])
        resolved = settings.model_copy(update={"against": against} | dict.fromkeys(_RESOLVED))
        trained = {
            dataset
            for (_, dataset), own in chosen.items()
            if any(isinstance(each.regime, Trained) for each in own.values())
        }
        draws = _draws(settings, datasets, trained)
        return cls(resolved, draws, models, chosen, methods, store, began)

    @property
    def datasets(self) -> list[Dataset]:
        """Each as the first seed has it."""
        return [own[0].dataset for own in self.draws.values()]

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
        places = product(self.models, self.draws)
        cells = [cell for place in places for cell in self._cells_of(*place)]
        if self.sampling is None:
            return cells
        return [self.sampling.of(cell) for cell in cells if cell.step is None]

    def _cells_of(self, model: str, dataset: str) -> Iterator[Cell]:
        """Each classifier with its snapshots, and then the controls if a method needs one."""
        names, seeds = self.chosen[model, dataset], range(len(self.draws[dataset]))
        cells = [self._cell(model, dataset, name, seed) for name in names for seed in seeds]
        for cell in cells:
            yield cell
            yield from (replace(cell, step=step) for step in cell.snapshots)
        own_task = [cell for cell in cells if not cell.other_labels]
        if own_task and any(method.needs_control for method in self.methods.values()):
            yield from control_cells(own_task)

    def _cell(self, model: str, dataset: str, name: str, seed: int) -> Cell:
        regime, draw = self.regimes[model][name].regime, self.draws[dataset][seed]
        if isinstance(regime, ZeroShot):
            regime = regime.for_classes(draw.dataset.classes)
        other = regime.as_accurate_as if isinstance(regime, Trained) else None
        place = ", ".join([dataset, model, name] if len(self.models) > 1 else [dataset, name])
        return Cell(
            draw.dataset,
            self.models[model],
            name,
            regime,
            seed,
            draw.rows,
            place,
            reference=self._cell(model, dataset, other, seed) if other else None,
            budgets_grow=self.budgets_grow(self.draws[dataset][0].dataset),
            tuned=self.tuned[model],
            is_centred=self.is_suite,
        )

    @property
    def is_suite(self) -> bool:
        return PRESETS[self.settings.preset].is_suite

    @cached_property
    def tuned(self) -> dict[str, suite.Tuned]:
        """The settings that the suite has chosen for each model."""
        return {
            name: suite.tuned_for(model.fingerprint) if self.is_suite else {}
            for name, model in self.models.items()
        }

    def budgets_grow(self, dataset: Dataset) -> bool:
        """Sentences keep the usual budgets, and so does all data under the paper's own presets."""
        longest = max(len(row.words) for row in dataset.test)
        is_long = dataset.form == "answers" or longest > LONGEST_SENTENCE
        return is_long and not PRESETS[self.settings.preset].keeps_budgets


def _draws(settings: Settings, datasets: list[Dataset], trained: set[str]) -> dict[str, list[Draw]]:
    """Return each seed's data and rows. Outside the suite, all seeds have the same.

    In the suite they share the sentences out, and what is not `trained` has one classifier. A study
    with fewer seeds than its preset leaves the other shares out, so that its rows are still frozen.
    """
    preset, limit = PRESETS[settings.preset], None if settings.limit == "all" else settings.limit

    def sample(dataset: Dataset) -> list[Row]:
        # The suite's prompts are four times as long as its sentences.
        is_halved = limit and dataset.needs_prompts and built_in(settings.data) in suite.KEYWORDS
        return explained_rows(dataset, -(-limit // 2) if limit and is_halved else limit)

    first = {own.name: Draw(own, sample(own)) for own in datasets}
    if not preset.is_suite:
        return {name: [draw] * settings.seeds for name, draw in first.items()}
    shares = {
        name: shared_out(first[name].dataset.test, max(settings.seeds, preset.seeds))
        for name in trained
    }
    draws = {name: [] if name in trained else [draw] for name, draw in first.items()}
    for seed in range(settings.seeds):
        if seed and built_in(settings.data) in suite.KEYWORDS:
            redraw = seed_of(seed, settings.redraw)
            datasets = load_datasets(settings.data, first, settings.cache, redraw)
        for dataset in (own for own in datasets if own.name in trained):
            share, rows = shares[dataset.name][seed], sample(dataset)
            if rows := [row for row in rows if sentence_of(row.sentence_idx) in share]:
                draws[dataset.name].append(Draw(dataset, rows))
    return draws


def _check_size(dataset: Dataset, regimes: list[Regime]) -> None:
    if not dataset.test:
        raise InputError(f"dataset {dataset.name} has no test rows")
    trains = any(isinstance(regime, Trained) for regime in regimes)
    if trains and len({row.sentence_idx for row in dataset.train}) < 2:
        raise InputError(
            f"dataset {dataset.name} needs at least two training groups: one is held out"
        )
