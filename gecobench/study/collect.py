"""A finished study's description and results, read from the store."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gecobench import __version__, suite
from gecobench.data.dataset import Dataset, Row, are_twins, is_original, without_originals
from gecobench.data.task import mask_kind, task_of
from gecobench.errors import InputError
from gecobench.hashing import digest
from gecobench.methods.registry import SAMPLES_A_WORD, Method
from gecobench.migrations.corrections import is_unchanged
from gecobench.models.pretrained import Pretrained
from gecobench.results import control
from gecobench.results.record import (
    BY_MODEL,
    CELL,
    PAPERS_MODEL,
    RULED,
    CellRecord,
    ControlRecord,
    DatasetRecord,
    FlawRecord,
    MethodRecord,
    ModelRecord,
    RegimeOnModel,
    RegimeRecord,
    Run,
    SkipRecord,
    SnapshotRecord,
    UnreachedRecord,
)
from gecobench.results.results import Outcome
from gecobench.results.rows import mask_record, text_record
from gecobench.scoring.metrics import (
    BESIDE_MASKS,
    ROW,
    add_metrics,
    model_free_metrics,
    normalised,
)
from gecobench.study import entries
from gecobench.study.cells import Cell
from gecobench.study.choices import Chosen
from gecobench.study.entries import Fit, Record, RowId, row_id
from gecobench.study.grid import Study
from gecobench.study.presets import regime_title

_EPOCH = [
    "epoch",
    "train_loss",
    "validation_loss",
    "validation_accuracy",
    "seconds",
    "kept",
    "steps",
]


def collect(study: Study) -> Outcome:
    found = _Collection(study)
    controls: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in study.cells:
        if cell.is_control:
            controls[cell.dataset.name, cell.pretrained.name].append(cell)
        else:
            found.add(cell)
    for draws in controls.values():
        found.add_control(draws)
    if not found.scores:
        first = found.skipped[0]
        raise InputError(f"nothing can run: {first.method or first.regime}: {first.reason}")

    rows = pd.concat(map(found.text_of, study.draws), ignore_index=True)
    masks = rows.filter(["dataset", *ROW, "mask", *BESIDE_MASKS])
    run = describe(
        study,
        masks,
        found.versions,
        found.notes,
        cells=found.cells,
        snapshots=found.snapshots,
        controls=found.controls,
        skipped=found.skipped,
        unreached=found.unreached,
    )

    def scored(tables: list[pd.DataFrame]) -> pd.DataFrame:
        return add_metrics(pd.concat(tables, ignore_index=True), masks, run.mask_kinds)

    return Outcome(
        run=run,
        scores=scored(found.scores),
        snapshots=scored(found.early_scores) if found.early_scores else None,
        words=rows.drop(columns=["mask", *BESIDE_MASKS], errors="ignore"),
        controls=pd.concat(found.control_rows, ignore_index=True) if found.control_rows else None,
        sources={
            sha256(content).hexdigest(): content
            for method in study.methods.values()
            for content in method.files.values()
        },
        masks=masks,
        predictions=pd.concat(found.predictions, ignore_index=True),
        training=pd.DataFrame(found.epochs, columns=[*CELL, *_EPOCH]).astype(
            {"seconds": float, "steps": float}
        ),
    )


class _Collection:
    """What the store holds for the cells added so far."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.cells: list[CellRecord] = []
        self.snapshots: list[SnapshotRecord] = []
        self.controls: list[ControlRecord] = []
        self.control_rows: list[pd.DataFrame] = []
        self.skipped: list[SkipRecord] = []
        self.unreached: list[UnreachedRecord] = []
        self.epochs: list[Record] = []
        self.scores: list[pd.DataFrame] = []
        self.early_scores: list[pd.DataFrame] = []
        self.notes: dict[str, None] = {}
        self.predictions: list[pd.DataFrame] = []
        self.versions: set[str | None] = set()
        # A column has one type, so numbers become text if any dataset's ids are text.
        ids = (row.sentence_idx for dataset in study.datasets for row in dataset.test)
        self._as_id = int if all(isinstance(each, int) for each in ids) else str

    def add(self, cell: Cell) -> None:
        study, keys = self.study, _keys(cell)
        if reason := study.skips.get(cell.skip()):
            self._skip(cell, None, reason)
            return
        whole = entries.read_fit(entries.classifier_entry(study.store, cell))
        if whole is None:
            raise OSError(f"{cell} has vanished from the store at {study.store.folder}")
        if (fit := whole.at(cell.step)) is None:
            return
        self.versions.add(fit.versions)
        self.epochs += [keys | e | {"kept": e["epoch"] == fit.best_epoch} for e in fit.history]

        test, stored = (
            without_originals(cell.dataset.test),
            entries.predictions_of(study, cell, fit),
        )
        records, predicted = self._read(stored, test), {}
        for row, record in zip(test, records, strict=True):
            predicted[row_id(row)] = record["prediction"] = int(np.argmax(record["probabilities"]))
        start = f"{cell.pretrained.name}: " if len(study.models) > 1 else ""
        self.notes |= dict.fromkeys(start + note for note in stored.notes)

        identity: Record = keys | {"key": cell.key, "weights": fit.id}
        identity["reads_answers"] = cell.reads_answers
        if originals := [row for row in cell.dataset.test if is_original(row.sentence_idx)]:
            found = [np.argmax(own["probabilities"]) for own in self._read(stored, originals)]
            identity["original_accuracy"] = np.mean(np.equal(found, [r.target for r in originals]))
        if cell.step is None:
            self.cells.append(CellRecord(**identity, labels=list(cell.other_labels or ()) or None))
            self.predictions.append(self._table(keys, test, records))
            self.scores += self._explanations(cell, fit, keys, predicted)
        else:
            accuracy = float(np.mean([predicted[row_id(row)] == row.target for row in test]))
            self.snapshots.append(SnapshotRecord(**identity, step=cell.step, accuracy=accuracy))
            self.early_scores += self._explanations(
                cell, fit, keys | {"step": cell.step}, predicted
            )

    def add_control(self, draws: Sequence[Cell]) -> None:
        """Each user's method's rank score on random weights."""
        cell, rows = draws[0], [row for draw in draws for row in draw.rows]
        place: Record = {"dataset": cell.dataset.name, "model": cell.pretrained.name}
        # The confidence of a control is that of its reference.
        key = digest(cell.key, cell.reference and cell.reference.key)
        for method in filter(cell.runs, self.study.methods.values()):
            record = ControlRecord(**place, method=method.name)
            reasons = (self.study.skips.get(draw.skip(method)) for draw in draws)
            if reason := next(filter(None, reasons), None):
                self.controls.append(record.changed(skipped=reason))
                continue
            stored = [
                entries.attributions_of(self.study, draw, Fit(draw.key), method) for draw in draws
            ]
            found = chain.from_iterable(map(self._read, stored, (draw.rows for draw in draws)))
            lines = [
                {"attribution": normalised(np.array(own["attribution"])), "mask": list(row.mask)}
                for row, own in zip(rows, found, strict=True)
            ]
            table = self._table(place | {"key": key, "method": method.name}, rows, lines)
            self.control_rows.append(table[control.COLUMNS])
            record = record.changed(key=key, is_causal=cell.pretrained.is_decoder)
            self.controls.append(control.with_estimate(record, table, mask_kind(cell.dataset)))

    def text_of(self, dataset: str) -> pd.DataFrame:
        explained = {row_id(row): row for draw in self.study.draws[dataset] for row in draw.rows}
        rows = _in_reading_order(explained.values())
        records = [text_record(row) | mask_record(row) for row in rows]
        return self._table({"dataset": dataset}, rows, records)

    def _explanations(
        self, cell: Cell, fit: Fit, keys: Record, predicted: dict[RowId, int]
    ) -> Iterator[pd.DataFrame]:
        rows = _in_reading_order(cell.rows)
        for method in filter(cell.runs, self.study.methods.values()):
            if reason := self.study.skips.get(cell.skip(method)):
                self._skip(cell, method.name, reason)
                continue
            records = self._scores(cell, fit, method, rows)
            for row, record in zip(rows, records, strict=True):
                record["prediction"] = predicted[row_id(row)]
            yield self._table(keys | {"method": method.name}, rows, records)

    def _scores(self, cell: Cell, fit: Fit, method: Method, rows: Sequence[Row]) -> list[Record]:
        stored = entries.attributions_of(self.study, cell, fit, method)
        self._add_unreached(cell, method, stored.unreached)
        records = self._read(stored, rows)
        for record in records:
            sizes, signed = np.array(record["attribution"]), record.get("signed_attribution")
            record["attribution"] = normalised(sizes)
            if signed is not None:  # Older results have no signs.
                shares = np.divide(signed, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
                record["signed_attribution"] = shares * record["attribution"]
        if not self.study.judging or cell.step is not None:
            return records
        judged = self._read(entries.judgements_of(self.study, cell, fit, method), rows)
        return [record | values for record, values in zip(records, judged, strict=True)]

    def _read(self, stored: entries.Rows, rows: Sequence[Row]) -> list[Record]:
        found = stored.read()
        records = [found[row_id(row)] for row in rows]
        self.versions.update(record.pop("versions", None) for record in records)
        return records

    def _skip(self, cell: Cell, method: str | None, reason: str) -> None:
        if (skip := SkipRecord(**_place(cell), method=method, reason=reason)) not in self.skipped:
            self.skipped.append(skip)

    def _add_unreached(self, cell: Cell, method: Method, steps: list[str] | None) -> None:
        is_unchecked = steps is None and method.built_in and method.base_name in RULED
        record = UnreachedRecord(**_place(cell), method=method.name, steps=steps or [])
        if (steps or is_unchecked) and cell.step is None and record not in self.unreached:
            self.unreached.append(record)

    def _table(self, keys: Record, rows: Sequence[Row], records: list[Record]) -> pd.DataFrame:
        names = dict.fromkeys(name for record in records for name in record)
        first = [
            name for name in ("prediction", "attribution", "signed_attribution") if name in names
        ]
        return pd.DataFrame(
            keys
            | {"sentence_idx": [self._as_id(row.sentence_idx) for row in rows]}
            | {"target": [row.target for row in rows]}
            | {name: [record.get(name) for record in records] for name in [*first, *names]}
        )


def _in_reading_order(rows: Iterable[Row]) -> list[Row]:
    def position(row: Row) -> tuple[bool, Any, int]:
        return isinstance(row.sentence_idx, str), row.sentence_idx, row.target

    return sorted(rows, key=position)


def _place(cell: Cell) -> Record:
    return {name: value for name, value in _keys(cell).items() if name != "seed"}


def _keys(cell: Cell) -> Record:
    values = cell.dataset.name, cell.pretrained.name, cell.regime_name, cell.seed
    return dict(zip(CELL, values, strict=True))


_RECORDED = {
    *("preset", "seeds", "limit", "sweep", "faithfulness", "precision", "device"),
    *("rows", "against", "rank_by", "reuse", "redraw"),
}
"""The data, models, regimes, methods and metrics have records of their own."""

_REDRAWN = "That is the first draw; each of the others has a seed of its own."

_MODEL_TITLES = {
    "bert-base-uncased": PAPERS_MODEL,
    "bert_uncased_L-2_H-128_A-2": "BERT-tiny",
    "gpt2": "GPT-2",
}


def describe(
    study: Study, masks: pd.DataFrame, versions: set[str | None], notes: Iterable[str], **found: Any
) -> Run:
    """Return the study's description. `found` are its cells, snapshots, controls and skips."""
    regimes = {name: each for own in study.regimes.values() for name, each in own.items()}
    metrics = [*model_free_metrics(masks), *study.judging]
    return Run(
        gecobench=__version__,
        settings=study.settings.model_dump(mode="json", include=_RECORDED)
        | {"centred": study.is_suite},
        versions=_versions(versions),
        datasets={dataset.name: _dataset(study, dataset) for dataset in study.datasets},
        models={name: _model(study, name) for name in study.models},
        regimes={name: _regime(name, chosen) for name, chosen in regimes.items()},
        methods={name: _method(study, method) for name, method in study.methods.items()},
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
    unknown = dict.fromkeys(json.loads(entries.versions_here()), "unrecorded")
    seen: dict[str, set[str]] = defaultdict(set)
    for versions in stored:
        for library, version in (json.loads(versions) if versions else unknown).items():
            seen[library].add(version)
    return {name: sorted(own) if len(own) > 1 else own.pop() for name, own in seen.items()}


def _dataset(study: Study, dataset: Dataset) -> DatasetRecord:
    record = DatasetRecord(
        fingerprint=dataset.fingerprint,
        classes=list(dataset.classes),
        provenance=dataset.provenance,
        train_rows=len(dataset.train),
        test_rows=len(dataset.test),
        flaws=[FlawRecord(**asdict(flaw)) for flaw in dataset.flaws],
        mask=mask_kind(dataset),
        form=dataset.form,
        samples_a_word=SAMPLES_A_WORD if study.budgets_grow(dataset) else 0,
    )
    draws = [draw.dataset.fingerprint for draw in study.draws[dataset.name]]
    if len(set(draws)) > 1:
        record = record.changed(draws=draws, provenance=f"{dataset.provenance} {_REDRAWN}")
    if not dataset.has_labels:
        foils = sum(bool(row.continuation and row.continuation.foil) for row in dataset.test)
        record = record.changed(chance=foils / len(dataset.test) / 2)
    if task := task_of(dataset.classes, dataset.task):
        name = f"{task.name} {task.version}"
        record = record.changed(task=name, required_accuracy=task.required_accuracy)
    if dataset.fingerprint in suite.FINGERPRINTS.values():
        record = record.changed(suite=suite.VERSION)
    twin = next((other.name for other in study.datasets if are_twins(dataset, other)), None)
    return record.changed(twin=twin) if twin else record


def _tuned(study: Study, model: str, method: Method) -> dict[str, str]:
    own = study.tuned[model].get(method.base_name, {})
    return {setting: own[setting] for setting in method.tunable if setting in own}


def _method(study: Study, method: Method) -> MethodRecord:
    by_model = [_tuned(study, model, method) for model in study.models]
    for setting in method.tunable:
        values = {own.get(setting, method.settings[setting]) for own in by_model}
        value = values.pop() if len(values) == 1 else BY_MODEL
        method = replace(method, settings={**method.settings, setting: value})
    baselines = {model.baseline for model in study.models.values()}
    if len(baselines) == 1:
        method = method.on(baselines.pop(), may_grow=True)
    budget = method.budget_value
    return MethodRecord(
        title=method.title,
        family=method.sweep_of or method.name,
        built_in=method.built_in,
        original=method.base_name if method.built_in else None,
        version=method.version if method.built_in else None,
        code=method.code,
        entry="" if method.sweep_of else method.entry,
        files={
            name: sha256(own).hexdigest()
            for name, own in method.files.items()
            if not method.sweep_of
        },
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
        baseline=model.baseline,
        tuned={key: own for key, m in study.methods.items() if (own := _tuned(study, name, m))},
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
