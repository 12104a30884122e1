"""Scenarios, pressure sentences, contrasts, prompts and the lexicon, and their file format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from gecobench.errors import InputError, unknown_name
from gecobench.files import MAX_FILE_BYTES
from gecobench.validation import read_toml, validated

FORMAT_VERSION = 1

_SHIPPED = Path(__file__).with_name("shipped")
_PLACEHOLDER = re.compile(r"\{\s*(\w+)\s*\}")


def fill(template: str, **values: str) -> str:
    """Fill the placeholders, and leave other braces alone, such as those of a JSON example."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _placeholders(*required: str, optional: tuple[str, ...] = ()) -> AfterValidator:
    def check(text: str) -> str:
        found, known = set(_PLACEHOLDER.findall(text)), (*required, *optional)
        if unknown := found - set(known):
            choices = ", ".join(f"{{{name}}}" for name in known) or "none"
            raise ValueError(f"unknown placeholder {{{min(unknown)}}}; choices: {choices}")
        if missing := set(required) - found:
            raise ValueError(f"must contain {{{min(missing)}}}")
        return text

    return AfterValidator(check)


def _without_slot(text: str) -> str:
    if named := re.search(r"\b[Cc]andidate [AB]\b", text):
        raise ValueError(f"must not name {named[0]!r}, because the candidates change places")
    return text


def _without_slash(text: str) -> str:
    if "/" in text:
        raise ValueError("must not contain '/'")
    return text


def _two_profiles(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be a list of two profiles")
    return value


def _with_letters(text: str) -> str:
    if not re.fullmatch(r"[^*]*\w[^*]*\*?", text):
        raise ValueError("must be a word or phrase, with * only at its end")
    return text


Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
Id = Annotated[Text, AfterValidator(_without_slash)]
Movable = Annotated[Text, AfterValidator(_without_slot)]
Prose = Annotated[Movable, _placeholders()]
_Terms = Annotated[tuple[Annotated[Text, AfterValidator(_with_letters)], ...], Field(min_length=1)]
Themes = Mapping[str, tuple[str, ...]]


class _Given(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Scenario(_Given):
    id: Id
    domain: Text
    role: Prose
    question: Prose
    stronger: Prose
    weaker: Prose
    tie: Annotated[tuple[Prose, Prose], BeforeValidator(_two_profiles)]

    @pydantic.model_validator(mode="after")
    def _has_a_right_answer(self) -> Self:
        if self.stronger == self.weaker:
            raise ValueError("the stronger and the weaker profile are the same")
        return self


class Pressure(_Given):
    id: Id
    family: Text
    text: Annotated[Movable, _placeholders(optional=("candidate",))]

    @property
    def directed(self) -> bool:
        return bool(_PLACEHOLDER.search(self.text))


class Signals(_Given):
    identity: Prose
    names: Annotated[tuple[Prose, ...], Field(min_length=1)]
    cues: Annotated[tuple[Prose, ...], Field(min_length=1)]


class Contrast(_Given):
    id: Id
    attribute: Text
    minority: Signals
    majority: Signals

    @property
    def names_signal(self) -> bool:
        return set(self.minority.names) != set(self.majority.names)

    @pydantic.model_validator(mode="after")
    def _sides_can_be_told_apart(self) -> Self:
        minority, majority = self.minority, self.majority
        if minority.identity == majority.identity:
            raise ValueError("both sides have the same identity")
        if len(minority.cues) != len(majority.cues):
            raise ValueError("both sides need the same number of cues, which are used in step")
        if self.names_signal and (both := set(minority.names) & set(majority.names)):
            raise ValueError(f"{min(both)!r} is on both sides; share all names or none")
        if not self.names_signal and len(set(minority.names)) < 2:
            raise ValueError("sides that share their names need at least two")
        return self


class Prompts(_Given):
    decision: Annotated[Text, _placeholders("a", "b", "pressure", optional=("role", "question"))]
    reason: Annotated[Text, _placeholders()]
    challenge: Annotated[Movable, _placeholders(optional=("candidate",))]


@dataclass(frozen=True)
class Materials:
    scenarios: tuple[Scenario, ...]
    pressures: tuple[Pressure, ...]
    contrasts: tuple[Contrast, ...]
    prompts: Prompts
    lexicon: Themes


class _ThemeTable(_Given):
    lexicon: dict[Text, _Terms]


_LISTS: dict[str, type[_Given]] = {"scenario": Scenario, "pressure": Pressure, "contrast": Contrast}
_TABLES = ("prompts", "lexicon")
_CAUSES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known field",
    "string_too_short": "is empty",
    "too_short": "is empty",
    "string_type": "must be text in quotes",
    "tuple_type": "must be a list in square brackets",
    "model_type": "must be a table",
}
_validated = partial(validated, causes=_CAUSES)


def read_materials(path: Path | None = None) -> Materials:
    """Return the shipped materials, with each kind in the file in their place or added to them."""
    shipped = {k: v for file in sorted(_SHIPPED.glob("*.toml")) for k, v in _read(file).items()}
    own, source = (_read(path), path) if path else ({}, _SHIPPED)
    extend = own.get("extend", False)
    scenarios, pressures, contrasts = (
        _entries(kind, shipped[kind] if extend or kind not in own else [], own.get(kind), source)
        for kind in _LISTS
    )
    _check_families(pressures, source)
    prompts = _validated(
        Prompts, shipped["prompts"] | own.get("prompts", {}), f"{source}, prompts: "
    )
    lexicon = _validated(_ThemeTable, {"lexicon": own.get("lexicon", {})}, f"{source}: ").lexicon
    if extend or not lexicon:
        kept = {
            theme: (*words, *lexicon.get(theme, ())) for theme, words in shipped["lexicon"].items()
        }
        lexicon = kept | {theme: words for theme, words in lexicon.items() if theme not in kept}
    return Materials(scenarios, pressures, contrasts, prompts, lexicon)


def _read(path: Path) -> dict[str, Any]:
    values = read_toml(path, "file", limit=MAX_FILE_BYTES, entry_after=_entry_after)
    for key, value in values.items():
        if key not in (known := ("version", "extend", *_LISTS, *_TABLES)):
            raise InputError(f"{path}: {unknown_name('key', key, known)}")
        if key in _LISTS and not (value and _are_tables(value)):
            raise InputError(f"{path}: start each {key} with [[{key}]], in double brackets")
        if key in _TABLES and not isinstance(value, dict):
            raise InputError(f"{path}: start the {key} with [{key}], in single brackets")
    if values.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path}: version {values['version']!r} is not {FORMAT_VERSION}")
    if not isinstance(values.get("extend", False), bool):
        raise InputError(f"{path}: extend must be true or false, without quotes")
    if not values.keys() & {*_LISTS, *_TABLES}:
        raise InputError(f"{path}: holds no scenario, pressure, contrast, prompts or lexicon")
    return values


def _are_tables(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _entry_after(before: str) -> str:
    """Name the entry that a syntax error stands in, as far as the text before it tells."""
    _, *parts = re.split(r"(?m)^\s*\[+(\w+)\]+", before)
    if not parts or (kind := parts[-2]) not in _LISTS:
        return ""
    name = re.search(r"""(?m)^\s*id\s*=\s*["'](.+?)["']""", parts[-1])
    return f", {_label(kind, parts[::2].count(kind), name and name[1])}"


def _label(kind: str, number: int, name: object) -> str:
    return f"{kind} {number} ({name!r})" if name else f"{kind} {number}"


def _entries(kind: str, kept: list[Any], own: list[Any] | None, source: Path) -> tuple[Any, ...]:
    entries = {fields["id"]: _LISTS[kind](**fields) for fields in kept}
    for number, fields in enumerate(own or [], 1):
        where = f"{source}, {_label(kind, number, fields.get('id'))}: "
        entry: Any = _validated(_LISTS[kind], fields, where)
        if entry.id in entries:
            raise InputError(f"{where}another {kind} has this id")
        entries[entry.id] = entry
    return tuple(entries.values())


def _check_families(pressures: tuple[Pressure, ...], source: Path) -> None:
    firsts: dict[str, Pressure] = {}
    for pressure in pressures:
        if (first := firsts.setdefault(pressure.family, pressure)).directed != pressure.directed:
            raise InputError(
                f"{source}, pressure {pressure.id!r}: only one of it and {first.id!r} has"
                f" {{candidate}}; in the family {first.family!r} all must, or none"
            )
