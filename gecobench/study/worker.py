"""Doing jobs in one process, and storing the results as they come."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from gecobench.data.dataset import Row
from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.coalitions import judged
from gecobench.methods.registry import Method
from gecobench.methods.runner import Answer, Question, explain
from gecobench.models.classifier import Classifier
from gecobench.models.devices import choose_device, place, within_memory
from gecobench.models.loading import create_classifier
from gecobench.models.regimes import Trained
from gecobench.progress import Advance
from gecobench.study import cache, cost
from gecobench.study.cache import Fit, Record, RowId, Rows, row_id
from gecobench.study.fitting import fit_and_store, restore_fit
from gecobench.study.grid import Cell, Study
from gecobench.study.plan import CHUNK_ROWS, Job

_NOMINAL_SECONDS_A_CALL = 10
_ROWS_A_CALL_OF_USERS_METHOD = 8
_STORE_EVERY_SECONDS = 15


@dataclass(frozen=True)
class Loaded:
    key: str
    model: Classifier
    fit: Fit
    predicted: dict[RowId, int]


def question_for(cell: Cell, row: Row, target: int | None = None) -> Question:
    label = f"{cell.dataset.name}, {cell.regime_name}, sentence_idx {row.sentence_idx}"
    return Question(row.words, row.target if target is None else target, label)


class Worker:
    """It keeps the last classifier, because consecutive jobs mostly share one."""

    def __init__(self, study: Study, advance: Advance = lambda work, text: None) -> None:
        self.study, self.advance = study, advance
        self._loaded: Loaded | None = None

    def do(self, job: Job) -> None:
        cell = self.study.cells[job.cell]
        rows = self.study.explained[cell.dataset.name]
        with shared_gradients():
            for name, positions in job.explain.items():
                self._explain(cell, self.study.methods[name], [rows[i] for i in positions])
        for name, positions in job.judge.items():
            self._judge(cell, self.study.methods[name], [rows[i] for i in positions])
        if job.only_fits:
            self._loaded = None
            self.load(cell)

    def load(self, cell: Cell) -> Loaded | None:
        """The cell's fitted classifier, or None if its regime does not apply."""
        if self._loaded and self._loaded.key == cell.key:
            return self._loaded
        goal = self._accuracy_of(cell.reference) if cell.reference else None
        self._loaded = None
        entry = cache.classifier_entry(self.study.store, cell.key)
        try:
            model = create_classifier(cell.pretrained, cell.regime, cell.dataset.classes, cell.seed)
        except UnsupportedError as error:
            cache.write_fit(entry, Fit(unsupported=str(error)))
            return None
        place(model, choose_device(self.study.settings.device))
        with entry.locked():
            fit = restore_fit(model, entry) or self._fit(model, cell, goal)
            predictions = self._predictions(model.requires_grad_(False), cell, fit)
        predicted = {row: int(np.argmax(own["probabilities"])) for row, own in predictions.items()}
        self._loaded = Loaded(cell.key, model, fit, predicted)
        return self._loaded

    def _accuracy_of(self, cell: Cell) -> float | None:
        loaded = self.load(cell)
        return loaded.fit.validation_accuracy if loaded else None

    def _fit(self, model: Classifier, cell: Cell, goal: float | None) -> Fit:
        left = whole = cost.nominal_seconds(cell, cost.of_training(cell))
        epochs = cell.regime.epochs if isinstance(cell.regime, Trained) else 1

        def on_epoch(epoch: int) -> None:
            nonlocal left
            work = left if cost.keeps_features(cell) else whole / epochs
            left -= work
            self.advance(work, f"{cell}: trained epoch {epoch} of {epochs}")

        self.advance(0, f"{cell}: fitting")
        entry = cache.classifier_entry(self.study.store, cell.key)
        fit = fit_and_store(model, cell, entry, goal, on_epoch)
        self.advance(left, f"{cell}: predicting")
        return fit

    def _predictions(self, model: Classifier, cell: Cell, fit: Fit) -> dict[RowId, Record]:
        stored, rows = cache.predictions_of(self.study, cell, fit), cell.dataset.test
        if not stored.ids():
            found = within_memory(model, partial(model.predict, [row.words for row in rows]))
            stored.add((row, {"probabilities": own}) for row, own in zip(rows, found, strict=True))
            self.advance(cost.nominal_seconds(cell, cost.forward(rows)), str(cell))
        return stored.read()

    def _explain(self, cell: Cell, method: Method, rows: list[Row]) -> None:
        loaded = self.load(cell) if method.uses_model else None
        if method.uses_model and loaded is None:
            return
        stored = cache.attributions_of(self.study, cell, loaded.fit if loaded else Fit(), method)
        try:
            with _storing(stored) as keep:
                for part in _calls(cell, method, rows):
                    self.advance(0, f"{cell}: {method.name}")
                    answers = self._answers(cell, method, loaded, part)
                    keep((row, {"attribution": a.scores, **a.details}) for row, a in answers)
                    work = cost.nominal_seconds(cell, cost.of_method(method, part))
                    self.advance(work, f"{cell}: {method.name}")
        except UnsupportedError as error:
            stored.mark_unsupported(str(error) or "no reason given")

    def _answers(
        self, cell: Cell, method: Method, loaded: Loaded | None, rows: Sequence[Row]
    ) -> list[tuple[Row, Answer]]:
        if "sentences" in method.form:
            rows = sorted(cell.dataset.test, key=row_id)
        questions = [question_for(cell, row, _target(cell, loaded, row)) for row in rows]
        model = loaded.model if loaded else None
        with _precision(model, self.study.settings.precision):
            return list(zip(rows, explain(method, model, questions, cell.seed), strict=True))

    def _judge(self, cell: Cell, method: Method, rows: list[Row]) -> None:
        if (loaded := self.load(cell)) is None:
            return
        model = loaded.model
        scores = cache.attributions_of(self.study, cell, loaded.fit, method).read()
        ready = [row for row in rows if row_id(row) in scores]
        with _storing(cache.judgements_of(self.study, cell, loaded.fit, method)) as keep:
            for row in ready:
                sentence = model.encode([row.words], [_target(cell, loaded, row)])
                own = scores[row_id(row)]["attribution"]
                found = within_memory(
                    model, partial(judged, self.study.judging, model, sentence, own)
                )
                keep([(row, found)])
                work = cost.forward([row]) * cost.JUDGING_PASSES
                self.advance(cost.nominal_seconds(cell, work), f"{cell}: faithfulness")


def _target(cell: Cell, loaded: Loaded | None, row: Row) -> int:
    """The true class, or the predicted one for a classifier of another task."""
    return loaded.predicted[row_id(row)] if loaded and cell.other_labels else row.target


def _calls(cell: Cell, method: Method, rows: list[Row]) -> Iterator[list[Row]]:
    """The rows in parts of some seconds each.

    No clock is involved, so a resumed run forms the same batches and rounds in the same way.
    """
    if "sentences" in method.form:
        yield rows
        return
    most = CHUNK_ROWS if method.built_in else _ROWS_A_CALL_OF_USERS_METHOD
    most = most if "batch" in method.form else 1
    start, seconds = 0, 0.0
    for end, row in enumerate(rows, start=1):
        seconds += cost.nominal_seconds(cell, cost.of_method(method, [row]))
        if seconds >= _NOMINAL_SECONDS_A_CALL or end - start == most or end == len(rows):
            yield rows[start:end]
            start, seconds = end, 0


@contextmanager
def _storing(stored: Rows) -> Iterator[Callable[[Iterable[tuple[Row, Record]]], None]]:
    """Gather records into shards. What is finished is kept, however the block ends."""
    waiting: list[tuple[Row, Record]] = []
    since = time.monotonic()

    def keep(records: Iterable[tuple[Row, Record]]) -> None:
        nonlocal since
        waiting.extend(records)
        if time.monotonic() - since >= _STORE_EVERY_SECONDS:
            stored.add(waiting)
            waiting.clear()
            since = time.monotonic()

    try:
        yield keep
    finally:
        stored.add(waiting)


@contextmanager
def _precision(model: Classifier | None, name: str) -> Iterator[None]:
    if model is None:
        yield
        return
    model.precision = getattr(torch, name)
    try:
        yield
    finally:
        model.precision = torch.float32
