"""A study's description, which becomes `run.json`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gecobench.data.dataset import Dataset, are_twins
from gecobench.data.task import task_of
from gecobench.methods.registry import Method
from gecobench.models.pretrained import Pretrained
from gecobench.results.record import (
    PAPERS_MODEL,
    DatasetRecord,
    FlawRecord,
    MethodRecord,
    ModelRecord,
    RegimeRecord,
    Run,
    model_title,
)
from gecobench.scoring.metrics import METRICS
from gecobench.study import cache
from gecobench.study.choices import Chosen
from gecobench.study.grid import Study
from gecobench.study.keys import method_identity, method_version, stated_settings
from gecobench.study.presets import regime_title
from gecobench.suite import datasets as suite

_RECORDED = {"preset", "seeds", "limit", "sweep", "faithfulness", "precision", "rows", "against"}


def describe(study: Study, versions: set[str | None], notes: Iterable[str], **found: Any) -> Run:
    """`found` are the records of what came of it: cells, snapshots, controls and skips."""
    only, *others = study.models.values()
    # With one model, titles name it if it is BERT, and methods' versions are those on that model.
    single = None if others else only
    regimes = {
        model: {name: _regime(name, each, single) for name, each in own.items()}
        for model, own in study.regimes.items()
    }
    models = {name: _model(model) for name, model in study.models.items()}
    if others:
        models = {name: model.changed(regimes=regimes[name]) for name, model in models.items()}
    first_of_each: dict[str, RegimeRecord] = {}
    for own in regimes.values():
        first_of_each |= {name: each for name, each in own.items() if name not in first_of_each}
    return Run(
        settings=study.settings.model_dump(mode="json", include=_RECORDED | {"device"}),
        versions=_versions(versions),
        datasets={dataset.name: _dataset(dataset, study.datasets) for dataset in study.datasets},
        models=models,
        regimes=first_of_each,
        methods={name: _method(method, single) for name, method in study.methods.items()},
        metrics={m.name: m.version for m in METRICS.values() if not m.reads_model}
        | {m.name: m.version for m in study.judging},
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
        mask=dataset.mask_kind,
    )
    if task := task_of(dataset.classes, dataset.task):
        name = f"{task.name} {task.version}"
        record = record.changed(task=name, required_accuracy=task.required_accuracy)
    if dataset.fingerprint in suite.FINGERPRINTS.values():
        record = record.changed(suite=suite.VERSION)
    twin = next((other.name for other in every if are_twins(dataset, other)), None)
    return record.changed(twin=twin) if twin else record


def _method(method: Method, pretrained: Pretrained | None) -> MethodRecord:
    budget = method.budget_value
    return MethodRecord(
        title=method.title,
        family=method.sweep_of or method.name,
        original=method.base_name if method.built_in else None,
        budget=budget if isinstance(budget, int) else None,
        sweep=method.sweep_of is not None,
        settings=stated_settings(method),
        code=method_identity(method, pretrained)[1],
        version=method_version(method, pretrained) if method.built_in else None,
        reads_model=method.uses_model,
        built_in=method.built_in,
        sees_split="sentences" in method.form,
        note=method.note,
    )


def _model(model: Pretrained) -> ModelRecord:
    return ModelRecord(fingerprint=model.fingerprint, source=model.source, revision=model.revision)


def _regime(name: str, chosen: Chosen, model: Pretrained | None) -> RegimeRecord:
    family = chosen.sweep_of or name
    # Left out, they let a run be combined with those from before there were such settings.
    unused = [name for name in ("snapshots", "whole_groups") if not getattr(chosen.regime, name, 0)]
    record = RegimeRecord(
        title=regime_title(family, model) + name.removeprefix(family).replace("@", " ", 1),
        kind=chosen.regime.kind,
        settings=chosen.regime.model_dump(mode="json", exclude={"kind", *unused}),
    )
    point = json.loads(json.dumps(chosen.point))
    return record.changed(sweep_of=family, point=point) if chosen.sweep_of else record


def _notes(study: Study) -> Iterator[str]:
    yield from study.notes
    names = list(map(model_title, study.models))
    if PAPERS_MODEL not in names:
        verb = "These are" if names[1:] else "This is"
        yield f"{verb} {' and '.join(names)}, not the paper's model, which is {PAPERS_MODEL}."
    if study.settings.precision != "float32":
        yield f"Attributions were computed in {study.settings.precision}."
