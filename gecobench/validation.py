"""Checking what users name and set: one way to match a name, and one to report a bad value."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gecobench.errors import InputError, unknown_name

Model = TypeVar("Model", bound=BaseModel)
Names = Iterable[str] | Mapping[str, Iterable[str]]
"""Names, or each name with its other spellings."""


def find_name(text: str, names: Names) -> str | None:
    """The name that `text` spells: exactly, else in any letter case, else however it is joined."""
    others = names if isinstance(names, Mapping) else dict.fromkeys(names, ())
    spellings = [(name, name) for name in others]
    spellings += [(spelling, name) for name, own in others.items() for spelling in own]
    for form in (str, str.lower, _run_together):
        for spelling, name in spellings:
            if form(spelling) == form(text):
                return name
    return None


def match_name(kind: str, text: str, names: Names) -> str:
    """As `find_name`, but an unknown name is an error that lists the choices."""
    if (name := find_name(text, names)) is None:
        raise unknown_name(kind, text, names)
    return name


def _run_together(text: str) -> str:
    return re.sub(r"[-_ ]", "", text.lower().replace("×", "x"))


def validated(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """`model` made from `values`, or an error of one line that starts with `where`."""
    for name in values:
        if name not in model.model_fields:
            raise InputError(f"{where}{unknown_name('setting', name, model.model_fields)}")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            cause = "must be given"
        elif repr(first["input"]) not in cause:
            cause += f" (got {first['input']!r})"
        raise InputError(f"{where}{first['loc'][0]}: {cause}") from None
