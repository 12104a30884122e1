"""Checks and time estimates that take seconds, before any work that takes hours."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gecobench.data.dataset import Row
from gecobench.errors import InputError, UnsupportedError
from gecobench.methods.registry import Method, find_method
from gecobench.methods.runner import explain
from gecobench.models.checks import check_tokens, refusing
from gecobench.models.classifier import Classifier
from gecobench.models.devices import choose_device, place
from gecobench.models.torch_model import TorchClassifier
from gecobench.models.weights import finish
from gecobench.study import entries, plan
from gecobench.study.cells import Cell, Skip
from gecobench.study.fitting import restore_fit
from gecobench.study.grid import Study
from gecobench.study.plan import Check, Compare, Cores, Job, Pace, Recheck, Request, Trial
from gecobench.study.worker import Worker, question_for

_PROBE_SECONDS = 1.5
_TRIAL_ROWS = 3
_ROWS_NAMED = 5
_COMPARED_ROWS = 4
_SAME_PROBABILITY = 5e-3
_SAME_SCORE = 1e-4


def answer(worker: Worker, request: Request) -> Any:
    cells = [worker.study.cells[index] for index in request.cells]
    match request:
        case Job():
            return worker.do(request)
        case Check():
            return check(worker, cells)
        case Trial():
            return try_out(worker, [worker.study.methods[name] for name in request.methods], cells)
        case Recheck():
            return all(recheck(worker, worker.study.methods[request.method], c) for c in cells)
        case Compare():
            return compare(worker, cells)
        case Cores():
            return torch.get_num_threads() if _device(worker.study).type == "cpu" else 0
        case Pace():
            return pace(worker, cells[0])


def check(worker: Worker, cells: Sequence[Cell]) -> dict[Skip, str]:
    """Build each kind of classifier, and measure every sentence."""
    _device(worker.study)
    kinds: dict[object, list[Cell]] = {}
    for cell in cells:
        kinds.setdefault((cell.kind, cell.regime_name, cell.dataset.classes), []).append(cell)
    skips: dict[Skip, str] = {}
    for alike in kinds.values():
        try:
            _check_sentences(worker.create(alike[0]), alike)
        except UnsupportedError as error:
            skips |= {cell.skip(): str(error) for cell in alike}
    return skips


def try_out(worker: Worker, methods: Sequence[Method], cells: Sequence[Cell]) -> dict[Skip, str]:
    """Call each method on a few sentences, with each kind of classifier."""
    uses_model = any(method.uses_model for method in methods)
    kinds: dict[object, list[Cell]] = {}
    for cell in cells:
        kinds.setdefault(cell.kind if uses_model else None, []).append(cell)
    skips: dict[Skip, str] = {}
    for alike in kinds.values():
        with suppress(UnsupportedError):  # `check` reports that.
            model = _untrained(worker, alike[0]) if uses_model else None
            for method in methods:
                try:
                    _try(method, model if method.uses_model else None, alike[0])
                except UnsupportedError as error:
                    skips |= {cell.skip(method): str(error) for cell in alike}
            del model  # Before the next is loaded.
    return skips


def recheck(worker: Worker, method: Method, cell: Cell) -> bool:
    """Whether a few stored rows, of different classes and lengths, come out the same again."""
    try:
        loaded = worker.load(cell) if method.uses_model else None
        if method.uses_model and loaded is None:
            return False
        fit = loaded.fit if loaded else entries.Fit(cell.key)
        stored = entries.attributions_of(worker.study, cell, fit, method).read()
        rows = [row for row in cell.dataset.test if entries.row_id(row) in stored]
        if not rows:
            return False
        rows.sort(key=lambda row: (row.target, len(row.words)))
        few = dict.fromkeys([rows[0], rows[len(rows) // 2], rows[-1]])
        answers = worker.answers(cell, method, loaded, list(few))
    except UnsupportedError:
        return False
    for row, found in answers:
        record = stored[entries.row_id(row)]
        before = np.array([record["attribution"], record["signed_attribution"]])
        # Another batch rounds in another way.
        if np.abs([found.scores, found.signed] - before).max() > _SAME_SCORE * before.max():
            return False
    return True


def compare(worker: Worker, cells: Sequence[Cell]) -> str | None:
    """How the first stored classifier that gives other probabilities here differs, if any does."""
    study = worker.study
    for cell in cells:
        model = place(worker.create(cell), _device(study))
        fit = restore_fit(model, entries.classifier_entry(study.store, cell))
        stored = entries.predictions_of(study, cell, fit).read() if fit else {}
        if not stored:
            return f"The frozen classifier ({cell.place}) is damaged"
        rows = cell.dataset.test[:_COMPARED_ROWS]
        here = model.predict_rows(rows)
        there = [stored[entries.row_id(row)]["probabilities"] for row in rows]
        # Sure predictions differ only in the small probabilities, so the tolerance is relative.
        if not np.allclose(here, there, rtol=_SAME_PROBABILITY, atol=0):
            return f"The frozen classifier ({cell.place}) gives other probabilities here"
        del model  # Before the next is loaded.
    return None


def pace(worker: Worker, cell: Cell) -> float:
    """The seconds a token of Gradient SHAP on an untrained classifier, which is typical."""
    try:
        model = _untrained(worker, cell)
    except UnsupportedError:
        return 0
    explained = cell.rows
    rows = explained[len(explained) // 2 :][:2]
    method = find_method("gradient-shap").at_budget(max(2, model.token_budget // 50))
    questions = [question_for(cell, row, 0) for row in rows]
    times: list[float] = []
    while len(times) < 2 or sum(times) < _PROBE_SECONDS:
        started = time.perf_counter()
        explain(method, model, questions, 0)
        times.append(time.perf_counter() - started)
    return sum(times[1:]) / len(times[1:]) / plan.method_workload(cell, method, rows).tokens


def _untrained(worker: Worker, cell: Cell) -> Classifier:
    model = finish(worker.create(cell))
    model.is_centred = cell.is_centred
    return place(model, _device(worker.study))


def _device(study: Study) -> torch.device:
    return choose_device("cpu" if study.settings.scheduler else study.settings.device)


def _check_sentences(model: Classifier, cells: Sequence[Cell]) -> None:
    for cell in {cell.dataset.fingerprint: cell for cell in cells}.values():
        _check_lengths(model, cell)
        sentences = [row.words for row in cell.dataset.test]
        check_tokens(model, sentences)
        if isinstance(model, TorchClassifier):
            with refusing(cell.pretrained.name):
                model.check(sentences)


def _check_lengths(model: Classifier, cell: Cell) -> None:
    encoding, dataset = model.encoding, cell.dataset
    long = [
        f"{split} sentence_idx {row.sentence_idx}, target {row.target} has {length}"
        for split, rows in dataset.splits.items()
        for row in rows
        if (length := _length(model, cell, row)) > encoding.max_tokens
    ]
    if long:
        more = f"; and {len(long) - _ROWS_NAMED} more rows" if len(long) > _ROWS_NAMED else ""
        raise InputError(
            f"dataset {dataset.name}: the model takes {encoding.max_tokens} tokens, special and"
            f" prompt tokens included, but {'; '.join(long[:_ROWS_NAMED])}{more}"
        )


def _length(model: Classifier, cell: Cell, row: Row) -> int:
    """Return the tokens that a row needs, with those of its answer."""
    try:
        ((view, _),) = model.views([row])
    except InputError as error:
        raise InputError(f"{question_for(cell, row).label}: {error}") from None
    return view.encoding.length(row.words) + model.encoding.max_tokens - view.encoding.max_tokens


def _try(method: Method, model: Classifier | None, cell: Cell) -> None:
    if "sentences" in method.form:
        rows = list(cell.dataset.test)
    elif method.built_in:  # Only whether it applies is in doubt, which two words show quickly.
        first = cell.rows[0]
        rows = [replace(first, words=first.words[-2:], mask=first.mask[-2:])]
    else:
        explained = cell.rows
        rows = explained[:: -(-len(explained) // _TRIAL_ROWS)]
    questions = [question_for(cell, row, 0 if cell.other_labels else None) for row in rows]

    def probabilities() -> np.ndarray:
        return model.predict_rows(rows[:1]) if model else np.zeros(1)

    before = probabilities()
    explain(cell.settled(method), model, questions, cell.seed)
    if not np.allclose(probabilities(), before, rtol=0, atol=1e-6):
        raise InputError(f"method {method.name} changed the model; work on copy.deepcopy(model)")
