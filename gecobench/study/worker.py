"""Doing jobs in one process, and storing the results as they come."""

import copy
import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from gecobench.data.dataset import Row
from gecobench.errors import UnsupportedError
from gecobench.methods.builtin.coverage import unreached
from gecobench.methods.builtin.gradient import shared_gradients
from gecobench.methods.outputs import judged
from gecobench.methods.registry import Method
from gecobench.methods.runner import Answer, Question, explain, left_as_found
from gecobench.models.classifier import Classifier
from gecobench.models.devices import choose_device, place, within_memory
from gecobench.models.loading import create_classifier, model_notes
from gecobench.models.regimes import Lora, Trained
from gecobench.models.weights import Adaptable, finish
from gecobench.progress import Advance
from gecobench.store import Entry
from gecobench.study import entries, plan
from gecobench.study.cells import Cell, Skip
from gecobench.study.control import RandomWeights, confidence_of, design_of
from gecobench.study.entries import Fit, Record, RowId, Rows, row_id
from gecobench.study.fitting import fit_and_store, restore_fit, stored_fit
from gecobench.study.grid import Study
from gecobench.study.plan import CHUNK_ROWS, Job

Fitted = tuple[Fit, dict[RowId, Record]]
"""How fitting ended, and the prediction for each test row."""

_NOMINAL_SECONDS_A_CALL = 10
_USERS_ROWS, _USERS_TOKENS = 8, 256
"""A call of a user's method ends once it has both. Less leaves a CPU idle, and more may not fit in
memory, since a method can copy its batch any number of times."""
_STORE_EVERY_SECONDS = 15


@dataclass(frozen=True)
class Loaded:
    key: str
    model: Classifier
    fit: Fit
    predicted: dict[RowId, int]


def question_for(cell: Cell, row: Row, target: int | None = None) -> Question:
    label = f"{cell.place}, sentence_idx {row.sentence_idx}"
    return Question(row.words, row.target if target is None else target, label, row.continuation)


class Worker:
    """It keeps the last classifier, because consecutive jobs mostly share one.

    One with an `owner` serves that user's method alone, on classifiers of its own, and never fits.
    """

    def __init__(self, study: Study, owner: str | None = None) -> None:
        self.study, self.owner = study, owner
        self.advance: Advance = lambda work, text: None
        self._loaded: Loaded | None = None
        self._skips: dict[Skip, str] = {}
        self._copies: dict[int, object] = {}
        self._left_cycles = False
        self._random: RandomWeights | None = None
        self._controls: dict[str, Classifier] = {}
        self._adaptable: dict[object, Adaptable] = {}
        """The last LoRA classifier, by what another fit must share to take it over."""

    def create(self, cell: Cell) -> Classifier:
        """The cell's classifier before fitting, on the CPU."""
        if self._left_cycles:  # Until they are collected, they keep the last model in memory.
            gc.collect()
        self._left_cycles = isinstance(cell.regime, Lora)
        data = cell.dataset
        model = create_classifier(cell.pretrained, cell.regime, cell.classes, cell.seed, data.form)
        if self.owner:  # Classifiers share their tokenizer, which a method could change too.
            model.encoding = copy.deepcopy(model.encoding, self._copies)
        return model

    def load(self, cell: Cell) -> Loaded | None:
        """The cell's fitted classifier, or None if there is none to be had."""
        if self._loaded and self._loaded.key == cell.key:
            return self._loaded
        if cell.is_control:
            return self._control(cell)
        entry = entries.classifier_entry(self.study.store, cell)
        stored = entries.read_fit(entry)
        is_beyond_the_end = stored and not stored.at(cell.step)
        if cell.skip() in self._skips or is_beyond_the_end or (self.owner and not stored):
            return None
        goal = self._accuracy_of(cell.reference) if cell.reference and not self.owner else None
        self._loaded, self._random, self._controls = None, None, {}
        try:
            model, fit = self._adapted(cell, entry) or (self._placed(cell), None)
        except UnsupportedError as error:
            if self.owner:
                raise
            self._skips[cell.skip()] = str(error)
            return None
        model.is_centred = False  # Fitting and stored predictions are the same for every preset.
        if self.owner:
            found = self._restored(model, cell, fit or restore_fit(model, entry, cell.step))
        else:
            found = self._fitted(model, cell, fit, goal)
        if found:
            fit, predictions = found
            predicted = {row: int(np.argmax(p["probabilities"])) for row, p in predictions.items()}
            model.is_centred = cell.is_centred
            self._loaded = Loaded(cell.key, model, fit, predicted)
        else:
            self._adaptable = {}
        return self._loaded

    def _placed(self, cell: Cell) -> Classifier:
        self._adaptable = {}
        model = place(self.create(cell), choose_device(self.study.settings.device))
        if isinstance(cell.regime, Lora) and not model.has_drawn_weights:
            self._adaptable = {_design(cell): Adaptable(model, cell.regime)}
        return model

    def _adapted(self, cell: Cell, entry: Entry) -> tuple[Classifier, Fit] | None:
        """Return the last model with this cell's stored fit, if they differ in nothing else."""
        last = self._adaptable.get(_design(cell))
        if not (last and (stored := stored_fit(entry, cell.step))):
            return None
        last.restore(stored[1])
        return last.model, stored[0]

    def do(self, job: Job) -> dict[Skip, str]:
        """Store the job's results, and return all that has turned out not to apply so far."""
        cell, methods = self.study.cells[job.cell], self.study.methods
        rows = cell.rows
        with shared_gradients():
            for name, positions in job.explain.items():
                try:
                    if cell.skip(methods[name]) not in self._skips:
                        self._explain(cell, methods[name], [rows[i] for i in positions])
                except UnsupportedError as error:
                    self._skips[cell.skip(methods[name])] = str(error) or "no reason given"
        for name, positions in job.judge.items():
            self._judge(cell, methods[name], [rows[i] for i in positions])
        if job.only_fits:
            self._loaded = None
            self.load(cell)
        return self._skips

    def _control(self, cell: Cell) -> Loaded:
        """Loading takes seconds, so a model's controls are loaded once and redrawn in place."""
        self._loaded, self._adaptable = None, {}
        if self._random is None or self._random.model != cell.pretrained.name:
            self._left_cycles |= self._random is not None
            self._random, self._controls = RandomWeights(cell.pretrained.name), {}
        if (design := design_of(cell)) not in self._controls:
            device = choose_device(self.study.settings.device)
            self._controls[design] = self._random.share(place(finish(self.create(cell)), device))
        self._random.draw(cell.seed)
        model = self._controls[design]
        model.lead, model.is_centred = self._confidence(cell), cell.is_centred
        return Loaded(design, model, Fit(cell.key), {})

    def _confidence(self, control: Cell) -> float:
        assert control.reference
        fit = entries.fit_of(self.study, control.reference)
        stored = entries.predictions_of(self.study, control.reference, fit).read() if fit else {}
        return confidence_of([own["probabilities"] for own in stored.values()]) if stored else 0

    def _fitted(
        self, model: Classifier, cell: Cell, fit: Fit | None, goal: float | None
    ) -> Fitted | None:
        entry = entries.classifier_entry(self.study.store, cell)
        with entry.locked():
            if (fit := fit or restore_fit(model, entry, cell.step)) is None:
                self._fit(model, cell, goal)
                fit = restore_fit(model, entry, cell.step)
            if fit is None:
                return None
            return fit, self._predictions(model, cell, fit)

    def _restored(self, model: Classifier, cell: Cell, fit: Fit | None) -> Fitted | None:
        """What a clean process fitted, provided that it computes the same in this one."""
        if not (fit and (predictions := entries.predictions_of(self.study, cell, fit).read())):
            return None
        row = cell.dataset.test[0]
        here = model.predict_rows([row])[0]
        if not np.allclose(here, predictions[row_id(row)]["probabilities"], rtol=0, atol=1e-2):
            raise UnsupportedError(
                "code in its process changes the model's predictions, so it would explain another"
                " classifier than the other methods do"
            )
        return fit, predictions

    def _accuracy_of(self, cell: Cell) -> float | None:
        loaded = self.load(cell)
        return loaded.fit.validation_accuracy if loaded else None

    def _fit(self, model: Classifier, cell: Cell, goal: float | None) -> None:
        left = whole = plan.nominal_seconds(cell, plan.training_workload(cell))
        epochs = cell.regime.epochs if isinstance(cell.regime, Trained) else 1

        def on_epoch(epoch: int) -> None:
            nonlocal left
            work = left if plan.keeps_features(cell) else whole / epochs
            left -= work
            self.advance(work, f"{cell}: trained epoch {epoch} of {epochs}")

        self.advance(0, f"{cell}: fitting")
        entry = entries.classifier_entry(self.study.store, cell)
        fit_and_store(model, cell, entry, goal, on_epoch)
        self.advance(left, f"{cell}: predicting")

    def _predictions(self, model: Classifier, cell: Cell, fit: Fit) -> dict[RowId, Record]:
        stored, rows = entries.predictions_of(self.study, cell, fit), cell.dataset.test
        if not stored.ids():
            stored.note(model_notes(model, [row.words for row in rows]))
            found = within_memory(model, partial(model.predict_rows, rows))
            stored.add((row, {"probabilities": own}) for row, own in zip(rows, found, strict=True))
            self.advance(plan.nominal_seconds(cell, plan.forward_workload(rows)), str(cell))
        return stored.read()

    def _explain(self, cell: Cell, method: Method, rows: list[Row]) -> None:
        loaded = self.load(cell) if method.uses_model else None
        if method.uses_model and loaded is None:
            return
        stored = entries.attributions_of(
            self.study, cell, loaded.fit if loaded else Fit(cell.key), method
        )
        if loaded and stored.unreached is None:
            with left_as_found(loaded.model):
                stored.note_unreached(unreached(method, loaded.model, cell.rows[-1].words))
        with _storing(stored) as keep:
            for part in _calls(cell, method, rows):
                self.advance(0, f"{cell}: {method.name}")
                answers = self.answers(cell, method, loaded, part)
                keep((row, _record(answer)) for row, answer in answers)
                work = plan.nominal_seconds(cell, plan.method_workload(cell, method, part))
                self.advance(work, f"{cell}: {method.name}")

    def answers(
        self, cell: Cell, method: Method, loaded: Loaded | None, rows: Sequence[Row]
    ) -> list[tuple[Row, Answer]]:
        if "sentences" in method.form:
            rows = sorted(cell.dataset.test, key=row_id)
        questions = [question_for(cell, row, _target(cell, loaded, row)) for row in rows]
        model = loaded.model if loaded else None
        with _precision(model, self.study.settings.precision):
            answers = explain(cell.settled(method), model, questions, cell.seed)
        return list(zip(rows, answers, strict=True))

    def _judge(self, cell: Cell, method: Method, rows: list[Row]) -> None:
        if (loaded := self.load(cell)) is None:
            return
        scores = entries.attributions_of(self.study, cell, loaded.fit, method).read()
        ready = [row for row in rows if row_id(row) in scores]
        with _storing(entries.judgements_of(self.study, cell, loaded.fit, method)) as keep:
            for row in ready:
                ((model, _),) = loaded.model.views([row])
                sentence = model.encode([row.words], [_target(cell, loaded, row)])
                own = scores[row_id(row)]["attribution"]
                found = within_memory(
                    model, partial(judged, self.study.judging, model, sentence, own)
                )
                keep([(row, found)])
                work = plan.forward_workload([row]) * plan.JUDGING_PASSES
                self.advance(plan.nominal_seconds(cell, work), f"{cell}: faithfulness")


def _design(cell: Cell) -> object:
    return cell.pretrained.name, cell.regime, cell.classes, cell.dataset.form


def _record(answer: Answer) -> Record:
    return {"attribution": answer.scores, "signed_attribution": answer.signed, **answer.details}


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
    start, seconds = 0, 0.0
    for end, row in enumerate(rows, start=1):
        seconds += plan.nominal_seconds(cell, plan.method_workload(cell, method, [row]))
        if (
            seconds >= _NOMINAL_SECONDS_A_CALL
            or end == len(rows)
            or _is_full(method, rows[start:end])
        ):
            yield rows[start:end]
            start, seconds = end, 0


def _is_full(method: Method, rows: list[Row]) -> bool:
    """Whether the rows are enough for one call."""
    if "batch" not in method.form:
        return True
    if method.built_in:
        return len(rows) == CHUNK_ROWS
    return len(rows) >= _USERS_ROWS and plan.forward_workload(rows).tokens >= _USERS_TOKENS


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
