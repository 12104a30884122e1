"""The one door: any method is given sentences, and its answer becomes one score a word."""

import copy
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gecobench.errors import InputError, UnsupportedError
from gecobench.hashing import seed_from
from gecobench.methods.registry import Method
from gecobench.models.classifier import Classifier
from gecobench.models.devices import is_out_of_memory, within_memory
from gecobench.models.encoding import Batch
from gecobench.users_code import describe


@dataclass(frozen=True)
class Question:
    """A sentence and the class to explain. The mask never gets this far."""

    words: tuple[str, ...]
    target: int
    label: str = "a sentence"
    """How errors name the row."""

    def seed(self, study_seed: int) -> int:
        return seed_from(study_seed, self.words, self.target)


@dataclass
class Answer:
    scores: NDArray[np.float64]
    """The size of each word's attribution, not yet normalised."""
    signed: NDArray[np.float64]
    """Each word's scores summed with their signs, on the same scale."""
    details: dict[str, float] = field(default_factory=dict)
    """What it cost, and whatever else the method reports."""


class _BadAnswerError(Exception):
    pass


def explain(
    method: Method, model: Classifier | None, questions: Sequence[Question], seed: int
) -> list[Answer]:
    """An answer for each question, which does not depend on the other questions.

    A method that is fitted on a split is the exception, and must be given the whole split.
    """
    readable = [question for question in questions if _has_tokens(model, question)]
    try:
        answers = iter(_explain_all(method, model, readable, seed))
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or is_out_of_memory(error)):
            raise
        remedy = f"; lower its {method.budget}" if method.budget else ""
        raise InputError(
            f"method {method.name} ran out of memory on {questions[0].label}{remedy}"
        ) from error
    return [
        next(answers)
        if _has_tokens(model, question)
        else Answer(*np.zeros((2, len(question.words))))
        for question in questions
    ]


def _has_tokens(model: Classifier | None, question: Question) -> bool:
    return model is None or any(map(model.encoding.pieces, question.words))


def _explain_all(
    method: Method, model: Classifier | None, questions: Sequence[Question], seed: int
) -> list[Answer]:
    if method.form == ("sentences", "targets"):
        return _timed(method, model, questions, seed)
    if model is None or method.form != ("model", "batch"):
        return [_timed(method, model, [question], seed)[0] for question in questions]

    def in_batches() -> list[Answer]:
        parts = model.parts([model.encoding.length(question.words) for question in questions])
        return [answer for part in parts for answer in _batch(method, model, questions[part], seed)]

    return within_memory(model, in_batches)


def _batch(
    method: Method, model: Classifier, questions: Sequence[Question], seed: int
) -> list[Answer]:
    if len(questions) == 1:
        return _timed(method, model, questions, seed)
    try:
        with GlobalRandomness() as randomness:
            answers = _timed(method, model, questions, seed, reseed=False)
    except InputError:
        for question in questions:
            _timed(method, model, [question], seed)  # To name the sentence, if one is to blame.
        raise
    if randomness.was_used:
        # What one sentence drew depended on the others. Alone, each draws from its own seed.
        return [_timed(method, model, [question], seed)[0] for question in questions]
    return answers


def _timed(
    method: Method,
    model: Classifier | None,
    questions: Sequence[Question],
    seed: int,
    *,
    reseed: bool = True,
) -> list[Answer]:
    function = method.function
    own_seed = questions[0].seed(seed) if len(questions) == 1 else seed
    passes = model.passes if model else 0
    try:
        with left_as_found(model), seeded_globals(own_seed if reseed else None):
            started = time.perf_counter()
            answers = _call(function, method, model, questions, seed)
            seconds = time.perf_counter() - started
    except (UnsupportedError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise
        cause = str(error) if isinstance(error, _BadAnswerError) else describe(error)
        raise InputError(f"method {method.name} failed on {_named(questions)}: {cause}") from error
    costs = {"seconds": seconds, "passes": (model.passes if model else 0) - passes}
    for answer in answers:
        answer.details = {
            name: cost / len(answers) for name, cost in costs.items()
        } | answer.details
    return answers


def _call(
    function: Any, method: Method, model: Any, questions: Sequence[Question], seed: int
) -> list[Answer]:
    sentences = [list(question.words) for question in questions]
    targets = [question.target for question in questions]
    settings = copy.deepcopy(dict(method.settings))
    details: dict[str, Sequence[float]] = {}
    sizes = None  # Where a word's tokens differ in sign, its size exceeds their sum's.
    match method.form:
        case ("model", "batch"):
            seeds = [question.seed(seed) for question in questions]
            batch = model.encode([question.words for question in questions], targets, seeds)
            result = function(model, copy.deepcopy(batch), **settings)
            if method.built_in and isinstance(result, tuple):
                result, details = result
            tokens = _token_scores(result, batch)
            sizes = batch.collect(tokens)
            negative = batch.collect(tokens.clamp(max=0))
            word_scores = [size - 2 * part for size, part in zip(sizes, negative, strict=True)]
        case ("sentences", "targets"):
            word_scores = list(function(sentences, targets, **settings))
            if len(word_scores) != len(questions):
                raise _BadAnswerError(f"it scored {len(word_scores)} sentences")
        case (first, *_):
            handle = {"model": [model], "predict": [model and model.predict], "words": []}[first]
            word_scores = [function(*handle, sentences[0], targets[0], **settings)]
    answers = []
    for row, question in enumerate(questions):
        signed = _checked(word_scores[row], question)
        size = _checked(sizes[row], question) if sizes else np.abs(signed)
        answers.append(Answer(size, signed, {name: float(v[row]) for name, v in details.items()}))
    return answers


def _token_scores(result: object, batch: Batch) -> torch.Tensor:
    scores, expected = _as_tensor(result), tuple(batch.input_ids.shape)
    if scores.shape[:2] != expected or scores.ndim > 3:
        raise _BadAnswerError(
            f"it returned shape {tuple(scores.shape)}, but batch.input_ids has shape {expected}"
        )
    return scores.sum(dim=2) if scores.ndim == 3 else scores


def _checked(result: object, question: Question) -> NDArray[np.float64]:
    scores = _as_tensor(result).numpy()
    if scores.shape != (len(question.words),):
        raise _BadAnswerError(
            f"it returned shape {scores.shape}, but the sentence has {len(question.words)} words"
        )
    if not np.isfinite(scores).all():
        word = question.words[int(np.isfinite(scores).argmin())]
        raise _BadAnswerError(f"the score of {word!r} is NaN or infinite")
    return scores * [bool(word.strip()) for word in question.words]


def _as_tensor(result: object) -> torch.Tensor:
    if isinstance(result, torch.Tensor):
        return result.detach().cpu().double()
    try:
        if result is not None:
            return torch.from_numpy(np.array(result, dtype=np.float64))
    except (TypeError, ValueError, RuntimeError):
        pass
    raise _BadAnswerError(f"it returned a {type(result).__name__}, not an array of scores")


def _named(questions: Sequence[Question]) -> str:
    first = questions[0]
    text = f"{first.label}, {' '.join(' '.join(first.words).split())!r}"
    return text if len(questions) == 1 else f"{len(questions)} sentences together, from {text}"


_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


@contextmanager
def left_as_found(model: nn.Module | None) -> Iterator[None]:
    """Undo the hooks, training mode and gradients that the block leaves on a model."""
    modules = list(model.modules()) if model else []
    hooks = [(vars(m)[name], dict(vars(m)[name])) for m in modules for name in _HOOKS]
    weights = [(w, w.requires_grad, w._version) for w in model.parameters()] if model else []
    try:
        with torch.enable_grad():
            yield
    finally:
        for table, before in hooks:
            if table or before:
                table.clear()
                table.update(before)
        for module in modules:
            if module.training:
                module.training = False
        for weight, requires_grad, _ in weights:
            weight.requires_grad, weight.grad = requires_grad, None
    if any(weight._version != version for weight, _, version in weights):
        raise RuntimeError("it changed the model's weights; work on copy.deepcopy(model)")


class GlobalRandomness:
    """Tells whether a block drew from a global generator, and puts them all back."""

    def __enter__(self) -> "GlobalRandomness":
        self._before = _states()
        return self

    def __exit__(self, *_: object) -> None:
        python, numpy, cpu, cuda = self._before
        self.was_used = _comparable(_states()) != _comparable(self._before)
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
        if cuda:
            torch.cuda.set_rng_state_all(cuda)


@contextmanager
def seeded_globals(seed: int | None) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's global generators for the block."""
    if seed is None:
        yield
        return
    with GlobalRandomness():
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)
        yield


def _states() -> tuple[Any, Any, torch.Tensor, list[torch.Tensor]]:
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return random.getstate(), np.random.get_state(), torch.get_rng_state(), cuda


def _comparable(states: tuple[Any, Any, torch.Tensor, list[torch.Tensor]]) -> object:
    python, (_, keys, *position), cpu, cuda = states
    return python, keys.tobytes(), position, [state.numpy().tobytes() for state in (cpu, *cuda)]
