"""A study's description, which becomes `run.json`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gecobench import __version__
from gecobench.data.dataset import Dataset, are_twins
from gecobench.data.task import mask_kind, task_of
from gecobench.methods.registry import Method
from gecobench.migrations.corrections import is_unchanged
from gecobench.models.pretrained import Pretrained
from gecobench.results.record import (
    PAPERS_MODEL,
    DatasetRecord,
    FlawRecord,
    MethodRecord,
    ModelRecord,
    RegimeOnModel,
    RegimeRecord,
    Run,
)
from gecobench.scoring.metrics import model_free_metrics
from gecobench.study import cache
from gecobench.study.choices import Chosen
from gecobench.study.grid import Study
from gecobench.study.presets import regime_title
from gecobench.suite import datasets as suite

_RECORDED = {
    *("preset", "seeds", "limit", "sweep", "faithfulness", "precision", "device"),
    *("rows", "against", "rank_by", "reuse", "redraw"),
}
"""The data, models, regimes, methods and metrics have records of their own."""

_MODEL_TITLES = {"bert-base-uncased": PAPERS_MODEL, "bert_uncased_L-2_H-128_A-2": "BERT-tiny"}


def describe(study: Study, versions: set[str | None], notes: Iterable[str], **found: Any) -> Run:
    """Return the study's description. `found` are its cells, snapshots, controls and skips."""
    regimes = {name: each for own in study.regimes.values() for name, each in own.items()}
    metrics = [*model_free_metrics(), *study.judging]
    return Run(
        gecobench=__version__,
        settings=study.settings.model_dump(mode="json", include=_RECORDED),
        versions=_versions(versions),
        datasets={dataset.name: _dataset(dataset, study.datasets) for dataset in study.datasets},
        models={name: _model(study, name) for name in study.models},
        regimes={name: _regime(name, chosen) for name, chosen in regimes.items()},
        methods={name: _method(method) for name, method in study.methods.items()},
        metrics={metric.name: metric.version for metric in metrics},
        notes=[*_notes(study), *notes],
        **found,
    )


def data_notes(datasets: Sequence[Dataset]) -> Iterator[str]:
    """Where the data comes from, and each kind of flaw in it."""
    yield from dict.fromkeys(dataset.provenance for dataset in datasets if dataset.provenance)
    for dataset in datasets:
        if dataset.flaws:
            flaws = (f"{flaw.kind}: {len(flaw.rows)} ({flaw.treatment})" for flaw in dataset.flaws)
            yield f"Flawed rows in {dataset.name}: {'; '.join(flaws)}."


def _versions(stored: set[str | None]) -> dict[str, Any]:
    """Each library's version in the results, or a list where they were computed with several."""
    unknown = dict.fromkeys(json.loads(cache.versions_here()), "unrecorded")
    seen: dict[str, set[str]] = defaultdict(set)
    for versions in stored:
        for library, version in (json.loads(versions) if versions else unknown).items():
            seen[library].add(version)
    return {name: sorted(own) if len(own) > 1 else own.pop() for name, own in seen.items()}


def _dataset(dataset: Dataset, every: Sequence[Dataset]) -> DatasetRecord:
    record = DatasetRecord(
        fingerprint=dataset.fingerprint,
        classes=list(dataset.classes),
        provenance=dataset.provenance,
        train_rows=len(dataset.train),
        test_rows=len(dataset.test),
        flaws=[FlawRecord(**asdict(flaw)) for flaw in dataset.flaws],
        mask=mask_kind(dataset),
    )
    if task := task_of(dataset.classes, dataset.task):
        name = f"{task.name} {task.version}"
        record = record.changed(task=name, required_accuracy=task.required_accuracy)
    if dataset.fingerprint in suite.FINGERPRINTS.values():
        record = record.changed(suite=suite.VERSION)
    twin = next((other.name for other in every if are_twins(dataset, other)), None)
    return record.changed(twin=twin) if twin else record


def _method(method: Method) -> MethodRecord:
    budget = method.budget_value
    return MethodRecord(
        title=method.title,
        family=method.sweep_of or method.name,
        built_in=method.built_in,
        original=method.base_name if method.built_in else None,
        version=method.version if method.built_in else None,
        code=method.code,
        settings=dict(method.settings),
        budget=budget if isinstance(budget, int) else None,
        sweep=method.sweep_of is not None,
        reads_model=method.uses_model,
        sees_split="sentences" in method.form,
        note=method.note,
    )


def _model(study: Study, name: str) -> ModelRecord:
    model, last_part = study.models[name], name.rpartition("/")[2] or name
    regimes = {
        regime: RegimeOnModel(
            title=_regime_title(regime, chosen, model),
            settings=chosen.regime.model_dump(mode="json", exclude={"kind"}),
        )
        for regime, chosen in study.regimes[name].items()
    }
    return ModelRecord(
        fingerprint=model.fingerprint,
        title=_MODEL_TITLES.get(last_part.partition("@")[0], last_part),
        source=model.source,
        revision=model.revision,
        regimes=regimes,
        earliest_versions={
            key: 1 if is_unchanged(method.base_name, method.version, model) else method.version
            for key, method in study.methods.items()
            if method.built_in
        },
    )


def _regime(name: str, chosen: Chosen) -> RegimeRecord:
    return RegimeRecord(
        title=_regime_title(name, chosen, None),
        kind=chosen.regime.kind,
        sweep_of=chosen.sweep_of,
        point=json.loads(json.dumps(chosen.point)),
    )


def _regime_title(name: str, chosen: Chosen, model: Pretrained | None) -> str:
    family = chosen.sweep_of or name
    return regime_title(family, model) + name.removeprefix(family).replace("@", " ", 1)


def _notes(study: Study) -> Iterator[str]:
    yield from study.notes
    if study.settings.precision != "float32":
        yield f"Attributions were computed in {study.settings.precision}."
