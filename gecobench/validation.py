"""What users name and set: matching a name, reading a TOML file, and reporting a bad value."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gecobench.errors import InputError, unknown_name
from gecobench.files import read_unicode

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")
Names = Iterable[str] | Mapping[str, Iterable[str]]
"""Names, or each name with its other spellings."""

_CAUSES = {"missing": "must be given", "extra_forbidden": "unknown key"}
_DEEPEST = 32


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


def read_toml(
    path: Path,
    what: str,
    *,
    limit: int = 1_000_000,
    entry_after: Callable[[str], str] = lambda _: "",
) -> dict[str, Any]:
    """The values in a user's file of at most `limit` bytes. `what` is such as "study file".

    Given the text up to a syntax error, `entry_after` may name its entry, to follow the path.
    """
    text = read_unicode(path, limit)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        before = "\n".join(text.split("\n")[: int(line[1]) if line else None])
        raise InputError(f"{path}{entry_after(before)}: not a TOML {what}: {error}") from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path}: not a TOML {what}: a value is nested too deeply or too long"
        ) from None


def is_too_deep(values: dict[str, Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(_DEEPEST + 1):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        level = [one for part in parts for one in part if isinstance(one, dict | list)]
    return bool(level)


def validated(
    model: type[Model], values: Mapping[str, Any], where: str, *, causes: Mapping[str, str] = {}
) -> Model:
    """`model` made from `values`, or an error of one line that starts with `where`.

    `causes` has a file format's own words for some of pydantic's types of error.
    """
    from pydantic import ValidationError  # It is slow to import, and matching names needs none.

    for name in values:
        if name not in model.model_fields:
            raise InputError(f"{where}{unknown_name('setting', name, model.model_fields)}")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the better clue.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        if first["loc"] and (meant := _meant(model, values, name := str(first["loc"][0]))):
            raise InputError(
                f"{where}{name}: cannot be {values[name]!r}. Did you mean the setting {meant!r}?"
            ) from None
        cause, given = first["msg"].removeprefix("Value error, "), first["input"]
        place = _place(first["loc"], values, missing=first["type"] == "missing")
        if worded := {**_CAUSES, **causes}.get(first["type"]):
            cause = worded
        elif not isinstance(given, Mapping) and repr(given) not in cause:
            cause += f" (got {given!r})"
        raise InputError(f"{where}{place}: {cause}" if place else f"{where}{cause}") from None


def _meant(model: type[BaseModel], values: Mapping[str, Any], name: str) -> str | None:
    """The plural or the singular of a setting, if that exists and would take its value."""
    from pydantic import ValidationError

    other = name.removesuffix("s") if name.endswith("s") else f"{name}s"
    if other not in model.model_fields or name not in values:
        return None
    try:
        model.model_validate({**values, other: values[name]})
    except ValidationError as error:
        return None if any(each["loc"][:1] == (other,) for each in error.errors()) else other
    return other


def _place(steps: Sequence[int | str], value: Any, *, missing: bool) -> str:
    """The way to a bad value, without the steps that only name pydantic's own types."""
    names = []
    for number, step in enumerate(steps, 1):
        keys = range(len(value)) if isinstance(value, list | tuple) else ()
        if step in (value if isinstance(value, Mapping) else keys):
            value = value[step]
        elif not (missing and number == len(steps)):
            continue
        names.append(f"no. {step + 1}" if isinstance(step, int) else step)
    return " ".join(names)
