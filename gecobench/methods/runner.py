"""Calling any method, built in or a user's, and turning its answer into one score a word."""

import copy
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from gecobench.data.dataset import Continuation
from gecobench.data.layout import UnplacedError
from gecobench.errors import InputError, UnsupportedError
from gecobench.hashing import seed_from
from gecobench.methods.registry import Method
from gecobench.models.classifier import HOOK_TABLES, Classifier, SeveralTokensError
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
    continuation: Continuation | None = None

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
    """Return an answer for each question, which does not depend on the other questions.

    A method that is fitted on a split is the exception, and must be given the whole split.
    """
    readable = [question for question in questions if _has_tokens(model, question)]
    found: dict[int, Answer] = {}
    try:
        for view, own in model.views(readable) if model else [(None, range(len(readable)))]:
            alike = [readable[at] for at in own]
            found.update(zip(own, _explain_all(method, view, alike, seed), strict=True))
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or is_out_of_memory(error)):
            raise
        remedy = f"; lower its {method.budget}" if method.budget else ""
        raise InputError(
            f"method {method.name} ran out of memory on {questions[0].label}{remedy}"
        ) from error
    answers = (found[at] for at in range(len(readable)))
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
    # Importing a built-in method must neither take its time nor draw its random numbers.
    timed = partial(_timed, method.function, method, model, seed)

    def answer(part: Sequence[Question]) -> list[Answer]:
        with _seeded(part[0].seed(seed) if len(part) == 1 else seed):
            return timed(part)

    def one_by_one(part: Sequence[Question]) -> list[Answer]:
        return [answer([question])[0] for question in part]

    def together(part: Sequence[Question]) -> list[Answer]:
        budgets = {method.budget_for(len(question.words)) for question in part}
        if len(part) == 1 or len(budgets) > 1:
            return one_by_one(part)
        try:
            with _seeded(seed) as has_drawn:
                answers = timed(part)
                is_random = has_drawn()
        except UnplacedError:
            return one_by_one(part)
        except InputError:
            one_by_one(part)  # To name the sentence, if one is to blame.
            raise
        # What one sentence drew depended on the others. Alone, each draws from its own seed.
        return one_by_one(part) if is_random else answers

    if method.form == ("sentences", "targets"):
        return answer(questions)
    if model is None or method.form != ("model", "batch"):
        return one_by_one(questions)
    lengths = [model.encoding.length(question.words) for question in questions]
    return within_memory(
        model, lambda: [own for part in model.parts(lengths) for own in together(questions[part])]
    )


def _timed(
    function: Any, method: Method, model: Any, seed: int, questions: Sequence[Question]
) -> list[Answer]:
    passes = model.passes if model else 0
    try:
        with left_as_found(model):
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
    passes = model.passes - passes if model else 0
    for answer in answers:
        costs = {"seconds": seconds / len(answers), "passes": passes / len(answers)}
        answer.details = costs | answer.details
    return answers


def _call(
    function: Any, method: Method, model: Any, questions: Sequence[Question], seed: int
) -> list[Answer]:
    sentences = [list(question.words) for question in questions]
    targets = [question.target for question in questions]
    settings = copy.deepcopy(dict(method.settings))
    if method.grows:
        settings["samples"] = method.budget_for(len(sentences[0]))
    model = model and model.knowing([question.words for question in questions])
    details: dict[str, Sequence[float]] = {}
    sizes = None  # Where a word's tokens differ in sign, its size exceeds their sum's.
    match method.form:
        case ("model", "batch"):
            seeds = [question.seed(seed) for question in questions]
            batch = model.encode([question.words for question in questions], targets, seeds)
            on_batch = partial(_on_batch, partial(function, **settings), method)
            try:
                tokens, details = on_batch(model, batch)
            except SeveralTokensError:
                tokens = _token_by_token(on_batch, model, batch)
            sizes = batch.collect(tokens)
            negative = batch.collect(tokens.clamp(max=0))
            word_scores = [size - 2 * part for size, part in zip(sizes, negative, strict=True)]
        case ("sentences", "targets"):
            word_scores = list(function(sentences, targets, **settings))
            if len(word_scores) != len(questions):
                raise _BadAnswerError(f"it scored {len(word_scores)} sentences")
        case ("words", "target"):
            word_scores = [function(sentences[0], targets[0], **settings)]
        case (first, *_):
            given = model.predict if first == "predict" else model
            word_scores = [function(given, sentences[0], targets[0], **settings)]
    answers = []
    for row, question in enumerate(questions):
        signed = _checked(word_scores[row], question)
        size = _checked(sizes[row], question) if sizes else np.abs(signed)
        answers.append(Answer(size, signed, {name: float(v[row]) for name, v in details.items()}))
    return answers


def _on_batch(
    function: Any, method: Method, model: Classifier, batch: Batch
) -> tuple[torch.Tensor, dict[str, Sequence[float]]]:
    """Return the tokens' scores, and what a built-in method reports beside them."""
    result, details = function(model, copy.deepcopy(batch)), {}
    if method.built_in and isinstance(result, tuple):
        result, details = result
    return _token_scores(result, batch), details


def _token_by_token(on_batch: Any, model: Classifier, batch: Batch) -> torch.Tensor:
    """Return the sum of a method's scores for each token of the answer and the foil."""
    total = torch.zeros(batch.input_ids.shape, dtype=torch.float64)
    for view in model.token_by_token():
        longer = view.encode(batch.words, batch.targets.tolist(), batch.seeds)
        total += on_batch(view, longer)[0][:, : total.shape[1]]
    return total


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
    return scores * [bool(word.strip()) for word in question.words]  # A blank word scores 0.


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


@contextmanager
def left_as_found(model: nn.Module | None) -> Iterator[None]:
    """Undo the hooks, training mode and gradients that the block leaves on a model."""
    modules = list(model.modules()) if model else []
    hooks = [(vars(m)[name], dict(vars(m)[name])) for m in modules for name in HOOK_TABLES]
    weights = [(w, w.requires_grad, w._version) for w in model.parameters()] if model else []
    try:
        with torch.enable_grad():
            yield
    finally:
        for table, before in hooks:
            table.clear()
            table.update(before)
        for module in modules:
            if module.training:
                module.training = False
        for weight, requires_grad, _ in weights:
            weight.requires_grad, weight.grad = requires_grad, None
    if any(weight._version != version for weight, _, version in weights):
        raise RuntimeError("it changed the model's weights; work on copy.deepcopy(model)")


@contextmanager
def _seeded(seed: int) -> Iterator[Callable[[], bool]]:
    """Seed Python's, NumPy's and torch's global generators for the block, and then put them back.

    It yields a function that tells whether anything has drawn from them.
    """
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    python, numpy = random.getstate(), np.random.get_state()

    def states() -> object:
        _, keys, *position = cast(Any, np.random.get_state())
        of_torch = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]
        return random.getstate(), keys.tobytes(), position, [x.numpy().tobytes() for x in of_torch]

    with torch.random.fork_rng(gpus, device_type="cuda"):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        fresh = states()
        try:
            yield lambda: states() != fresh
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
