"""A user's own metric: a function of one sentence's scores and mask."""

import inspect
import reprlib
from collections.abc import Callable
from functools import partial
from math import isinf
from pathlib import Path
from typing import Any

import numpy as np

from gecobench.errors import InputError
from gecobench.scoring.metrics import Metric, SentenceError
from gecobench.users_code import FileFunction, describe, name_of, unwrapped

SentenceMetric = Callable[[np.ndarray, np.ndarray], Any]
"""From the words' absolute scores, which sum to 1, and their boolean mask, to a number. NaN leaves
the sentence out. Higher is better, unless the function has `higher_is_better = False`."""


def names_a_file(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


def users_metric(wanted: str | SentenceMetric) -> Metric:
    """The metric of a function, or of "FILE.py:FUNCTION"."""
    function, name = _in_file(wanted) if isinstance(wanted, str) else (wanted, name_of(wanted))
    if not callable(function):
        raise InputError(f"a metric is a name or a function, not {reprlib.repr(function)}")
    if name == "<lambda>":
        raise InputError("a metric needs a name for the tables: define it with def, not lambda")
    try:
        inspect.signature(function).bind("scores", "mask")
    except (TypeError, ValueError):
        raise InputError(f"metric {name} must take (scores, mask)") from None
    higher = bool(getattr(unwrapped(function), "higher_is_better", True))
    return Metric(name, name, name, partial(_each, function, name), 1, higher_is_better=higher)


def _in_file(text: str) -> tuple[Any, str]:
    if text.endswith(".py"):
        raise InputError(f"name the function in the file too, as in {text}:my_metric")
    file, _, name = text.rpartition(":")
    return FileFunction(Path(file), name), name


def _each(function: SentenceMetric, name: str, scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    values = np.empty(len(scores))
    # Copies, since the function may change what it is given.
    for row, sentence in enumerate(zip(scores.copy(), masks.copy(), strict=True)):
        try:
            value = function(*sentence)
        except (Exception, SystemExit) as error:
            raise SentenceError(row, f"metric {name} failed: {describe(error)}") from error
        if (number := _number(value)) is None or isinf(number):
            shown = " ".join(reprlib.repr(value).split())
            raise SentenceError(row, f"metric {name} must return one finite number, not {shown}")
        values[row] = number
    return values


def _number(value: Any) -> float | None:
    if isinstance(value, str | bytes | complex) or getattr(value, "ndim", 0) > 0:
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
