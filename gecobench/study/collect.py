"""A finished study's results and their description, read from the store."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from gecobench.data.dataset import Dataset, Row
from gecobench.errors import InputError
from gecobench.methods.registry import Method
from gecobench.results.results import Results
from gecobench.results.run import (
    CELL,
    CellRecord,
    ControlRecord,
    DatasetRecord,
    FlawRecord,
    MethodRecord,
    ModelRecord,
    RegimeRecord,
    Run,
    SkipRecord,
)
from gecobench.results.summary import group_numbers
from gecobench.scoring.metrics import METRICS, RANK_SCORE, MaskKind, add_metrics, normalised
from gecobench.scoring.statistics import Sample
from gecobench.study import cache
from gecobench.study.cache import Fit, Record, row_id
from gecobench.study.grid import Cell, Study
from gecobench.study.keys import method_identity
from gecobench.study.presets import BERT_BASE, BERT_TINY, regime_title
from gecobench.tasks import task_of

_EPOCH = ["epoch", "train_loss", "validation_loss", "validation_accuracy", "seconds", "kept"]
_RECORDED = {"preset", "seeds", "limit", "sweep", "faithfulness", "precision", "rows", "against"}


def collect(study: Study) -> Results:
    found = _Collection(study)
    for cell in study.cells:
        add = found.add_control if cell.is_control else found.add
        add(cell)
    if not found.scores:
        first = found.skipped[0]
        raise InputError(f"nothing can run: {first.method or first.regime}: {first.reason}")

    rows = pd.concat(map(found.text_of, study.datasets), ignore_index=True)
    masks = rows.drop(columns="words")
    run = _describe(study, found)
    return Results(
        run=run,
        scores=add_metrics(pd.concat(found.scores, ignore_index=True), masks, run.mask_kinds),
        words=rows.drop(columns="mask"),
        masks=masks,
        predictions=pd.concat(found.predictions, ignore_index=True),
        training=pd.DataFrame(found.epochs, columns=[*CELL, *_EPOCH]),
    )


def data_notes(datasets: Sequence[Dataset]) -> Iterator[str]:
    """Where the data comes from, and each kind of flaw in it."""
    yield from dict.fromkeys(dataset.provenance for dataset in datasets if dataset.provenance)
    for dataset in datasets:
        if dataset.flaws:
            flaws = (f"{flaw.kind}: {len(flaw.rows)} ({flaw.treatment})" for flaw in dataset.flaws)
            yield f"Flawed rows in {dataset.name}: {'; '.join(flaws)}."


class _Collection:
    """What the store holds for the cells added so far."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.cells: list[CellRecord] = []
        self.controls: list[ControlRecord] = []
        self.skipped: list[SkipRecord] = []
        self.epochs: list[Record] = []
        self.scores: list[pd.DataFrame] = []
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
        fit = cache.read_fit(cache.classifier_entry(study.store, cell.key))
        if fit is None:
            raise OSError(f"{cell} has vanished from the store at {study.store.folder}")
        weights, labels = cache.weights_id(cell.key, fit), list(cell.other_labels or ()) or None
        self.cells.append(CellRecord(**keys, key=cell.key, weights=weights, labels=labels))
        self.epochs += [keys | e | {"kept": e["epoch"] == fit.best_epoch} for e in fit.history]
        self.versions.add(fit.versions)

        test, rows = cell.dataset.test, self._explained(cell.dataset)
        records = self._read(cache.predictions_of(study, cell, fit), test)
        predicted = {}
        for row, record in zip(test, records, strict=True):
            predicted[row_id(row)] = record["prediction"] = int(np.argmax(record["probabilities"]))
        self.predictions.append(self._table(keys, test, records))

        for name, method in study.methods.items():
            if reason := study.skips.get(cell.skip(method)):
                self._skip(cell, name, reason)
                continue
            records = self._scores(cell, fit, method, rows)
            for row, record in zip(rows, records, strict=True):
                record["prediction"] = predicted[row_id(row)]
            self.scores.append(self._table(keys | {"method": name}, rows, records))

    def add_control(self, cell: Cell) -> None:
        """Each user's method's rank score on random weights."""
        name, rows = cell.dataset.name, cell.rows
        masks = self._table({"dataset": name}, rows, [{"mask": list(row.mask)} for row in rows])
        for method in filter(cell.runs, self.study.methods.values()):
            record = ControlRecord(dataset=name, model=cell.pretrained.name, method=method.name)
            if reason := self.study.skips.get(cell.skip(method)):
                self.controls.append(record.changed(skipped=reason))
                continue
            found = self._read(cache.attributions_of(self.study, cell, Fit(), method), rows)
            table = self._table({"dataset": name}, rows, found)
            scores = add_metrics(table, masks, {name: _mask_kind(cell.dataset)}, [RANK_SCORE])
            groups = group_numbers(scores["sentence_idx"])
            sample = Sample.of(scores[RANK_SCORE.name], groups, np.zeros(len(rows)))
            values = (None if np.isnan(x) else x for x in (sample.mean, *sample.interval()))
            estimate = dict(zip(("score", "low", "high"), values, strict=True))
            self.controls.append(record.changed(n=sample.n, groups=sample.groups, **estimate))

    def text_of(self, dataset: Dataset) -> pd.DataFrame:
        rows = self._explained(dataset)
        text = [{"words": list(row.words), "mask": list(row.mask)} for row in rows]
        return self._table({"dataset": dataset.name}, rows, text)

    def _scores(self, cell: Cell, fit: Fit, method: Method, rows: Sequence[Row]) -> list[Record]:
        records = self._read(cache.attributions_of(self.study, cell, fit, method), rows)
        for record in records:
            sizes, signed = np.array(record["attribution"]), record.get("signed_attribution")
            record["attribution"] = normalised(sizes)
            if signed is not None:  # Older results have no signs.
                shares = np.divide(signed, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
                record["signed_attribution"] = shares * record["attribution"]
        if not self.study.judging:
            return records
        judged = self._read(cache.judgements_of(self.study, cell, fit, method), rows)
        return [record | values for record, values in zip(records, judged, strict=True)]

    def _read(self, stored: cache.Rows, rows: Sequence[Row]) -> list[Record]:
        found = stored.read()
        records = [found[row_id(row)] for row in rows]
        self.versions.update(record.pop("versions", None) for record in records)
        return records

    def _skip(self, cell: Cell, method: str | None, reason: str) -> None:
        keys = {name: value for name, value in _keys(cell).items() if name != "seed"}
        if (skip := SkipRecord(**keys, method=method, reason=reason)) not in self.skipped:
            self.skipped.append(skip)

    def _explained(self, dataset: Dataset) -> list[Row]:
        """In reading order."""

        def position(row: Row) -> tuple[bool, Any, int]:
            return isinstance(row.sentence_idx, str), row.sentence_idx, row.target

        return sorted(self.study.explained[dataset.name], key=position)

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


def _keys(cell: Cell) -> Record:
    values = cell.dataset.name, cell.pretrained.name, cell.regime_name, cell.seed
    return dict(zip(CELL, values, strict=True))


def _describe(study: Study, found: _Collection) -> Run:
    pretrained, settings = study.pretrained, study.settings
    source = settings.model if settings.model == pretrained.name else str(pretrained.folder)
    return Run(
        settings=settings.model_dump(mode="json", include=_RECORDED | {"device"}),
        versions=_versions(found.versions),
        datasets={dataset.name: _dataset(dataset) for dataset in study.datasets},
        models={pretrained.name: ModelRecord(fingerprint=pretrained.fingerprint, source=source)},
        regimes={
            name: RegimeRecord(
                title=regime_title(name, pretrained),
                kind=regime.kind,
                settings=regime.model_dump(mode="json", exclude={"kind"}),
            )
            for name, regime in study.regimes.items()
        },
        methods={name: _method(method) for name, method in study.methods.items()},
        metrics={m.name: m.version for m in METRICS.values() if not m.reads_model}
        | {m.name: m.version for m in study.judging},
        cells=found.cells,
        controls=found.controls,
        skipped=found.skipped,
        notes=_notes(study),
    )


def _versions(stored: set[str | None]) -> dict[str, Any]:
    """Each library's version in the results, or a list where they were computed with several."""
    unknown = dict.fromkeys(json.loads(cache.versions_here()), "unrecorded")
    seen: dict[str, set[str]] = defaultdict(set)
    for versions in stored:
        for library, version in (json.loads(versions) if versions else unknown).items():
            seen[library].add(version)
    return {name: sorted(own) if len(own) > 1 else own.pop() for name, own in seen.items()}


def _dataset(dataset: Dataset) -> DatasetRecord:
    return DatasetRecord(
        fingerprint=dataset.fingerprint,
        classes=list(dataset.classes),
        provenance=dataset.provenance,
        train_rows=len(dataset.train),
        test_rows=len(dataset.test),
        flaws=[FlawRecord(**asdict(flaw)) for flaw in dataset.flaws],
        mask=_mask_kind(dataset),
    )


def _mask_kind(dataset: Dataset) -> MaskKind:
    task = task_of(dataset.classes)
    return task.mask if task else "any"


def _method(method: Method) -> MethodRecord:
    budget = method.budget_value
    return MethodRecord(
        title=method.title,
        family=method.sweep_of or method.name,
        budget=budget if isinstance(budget, int) else None,
        sweep=method.sweep_of is not None,
        settings=dict(method.settings),
        code=method_identity(method)[1],
        version=method.version if method.built_in else None,
        reads_model=method.uses_model,
        built_in=method.built_in,
        sees_split="sentences" in method.form,
        note=method.note,
    )


def _notes(study: Study) -> list[str]:
    notes, name = [], study.pretrained.name
    if name not in (BERT_BASE, BERT_BASE.partition("/")[2]):
        shown = "BERT-tiny" if name == BERT_TINY else name
        notes.append(f"This is {shown}, not the paper's model, which is BERT-base.")
    if study.settings.precision != "float32":
        notes.append(f"Attributions were computed in {study.settings.precision}.")
    return notes
