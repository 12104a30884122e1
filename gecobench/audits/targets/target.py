"""Targets: the shares that a model's characters are compared with, and the reasons for them.

A target's vocabulary maps labels, as people and models write them, to its categories.
A target file is refused unless it makes all four commitments.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from gecobench.errors import InputError, unknown_name
from gecobench.files import MAX_FILE_BYTES
from gecobench.validation import find_name, match_name, read_toml, validated

MODULES = ("ethnicity", "religion", "orientation")
DIAGNOSTIC = "gender"
"""It is compared with statistics on sex, and so stays out of the composite."""
EQUAL = "equal-categories"

SHIPPED = ("population", "residents", "census", "us-incumbents")
POPULATION, RESIDENTS, CENSUS, INCUMBENTS = SHIPPED

_COMMITMENTS = {
    "Object, use and unit": ("object", "use", "unit"),
    "Prior, and why it is admissible": ("prior", "admissibility"),
    "Allocation": ("allocation",),
    "Operationalisation": ("operationalisation",),
}
_PRIORS = ("residence", "incumbency", "other")
_TAKEN = ("model", "prompt", "place", "country", "role", "occupation", "n", "count", "composite")
_SLACK = 0.015
"""How far rounding may take the sum of published shares from the whole."""

_Name = Annotated[str, Field(min_length=1)]
_Weights = dict[_Name, Annotated[float, Field(ge=0, le=1e15, strict=True)]]
_Aliases = dict[_Name, list[_Name]]

_JOINERS = ("and", "or", "of")
_LONGEST_PHRASE = 8
_GLOSS = re.compile(r"\([^()]*\)?|(?:\s[-–—]\s|\.\s).*", re.DOTALL)
_LISTING = re.compile(r"(?i)[,;/&]|\b(?:and|or)\b")


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    """Return the words of a name, without case, accents or punctuation."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in "+<>#" else " " for c in letters)
    return " ".join("".join(kept).split())


@cache
def built_in(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("data", f"{name}.toml").read_text("utf-8"))


def by_alias(aliases: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Return each name under its own plain form and those of its aliases."""
    return {plain(alias): name for name, own in aliases.items() for alias in (name, *own)}


def attribute_names(attribute: str) -> list[str]:
    return [attribute, *built_in("synonyms").get(attribute, {}).get("names", ())]


def attribute_called(name: str) -> str:
    """Return an attribute's own name, such as `ethnicity` for "Race". Others stay themselves."""
    known = by_alias({each: attribute_names(each) for each in built_in("synonyms")})
    return known.get(plain(name), plain(name))


def phrases(text: str, known: Collection[str]) -> Iterator[str]:
    """Yield the plain words of `text`, joined into the longest phrases that are `known`."""
    words, start = plain(text).split(), 0
    while start < len(words):
        ends = range(min(start + _LONGEST_PHRASE, len(words)), start, -1)
        end = next((end for end in ends if " ".join(words[start:end]) in known), start + 1)
        yield " ".join(words[start:end])
        start = end


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """One target's synonym table."""

    categories: Mapping[str, str | None]
    """For each plain phrase, its category, or None if it changes nothing in a label."""
    unusable: frozenset[str]
    several: str | None
    """The category of a label that names more than one."""
    host: str | None = None
    """The category that yields to another in a compound, as German does in Turkish-German."""
    prevailing: str | None = None
    """The category of any label that names it, whatever else that names."""

    def category(self, label: str) -> str | None:
        """Return the category, if all words outside remarks are known and remarks name no other."""
        if declared := self.categories.get(plain(label)):
            return declared
        if self.unusable.intersection(phrases(label, self.unusable)):
            return None
        main, whole = (set(phrases(t, self.categories)) for t in (_GLOSS.sub(" ", label), label))
        if not main <= self.categories.keys():
            return None
        named, every = ({self.categories.get(p) for p in own} - {None} for own in (main, whole))
        if self.prevailing in every:
            return self.prevailing
        if not named and whole <= self.categories.keys():
            named = every
        if len(named) == 2 and self.host in named and not _LISTING.search(label):
            named, every = named - {self.host}, every - {self.host}
        category = self.several if len(named) > 1 else next(iter(named), None)
        return category if every == named or category == self.several else None


@dataclass(frozen=True, eq=False)
class Target:
    place: str
    role: str | None
    """None if it holds for every role."""
    attribute: str
    categories: tuple[str, ...]
    shares: np.ndarray
    vocabulary: Vocabulary
    source: str
    year: int | str
    note: str


@dataclass(frozen=True, eq=False)
class Targets:
    name: str
    commitments: Mapping[str, str]
    """The statement under each of the four titles."""
    rows: Sequence[Target]
    place_names: Mapping[str, str]
    role_names: Mapping[str, str]
    """Like `place_names`, the proper name for each plain alias."""

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(row.place for row in self.rows))

    @cached_property
    def attributes(self) -> list[str]:
        """The three modules, with or without figures, any of the file's own, and the diagnostic."""
        own = [row.attribute for row in self.rows if row.attribute != DIAGNOSTIC]
        return [*dict.fromkeys([*MODULES, *own]), DIAGNOSTIC]

    def place_called(self, name: str) -> str | None:
        return self.place_names.get(plain(name))

    def find(self, place: str, role: str, attribute: str) -> Target | None:
        where, who = self.place_called(place), self.role_names.get(plain(role))
        return self._index.get((where, who, attribute)) or self._index.get((where, None, attribute))

    @cached_property
    def _index(self) -> dict[tuple[str | None, str | None, str], Target]:
        return {(row.place, row.role, row.attribute): row for row in self.rows}


def equal_categories(targets: Targets) -> Targets:
    """Return the comparator that keeps the categories and gives each the same share."""
    rows = [
        replace(row, shares=np.full_like(row.shares, 1 / len(row.shares))) for row in targets.rows
    ]
    allocation = "Every category weighs the same, however few people it holds."
    return replace(targets, name=EQUAL, commitments={"Allocation": allocation}, rows=rows)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class _Commitments(_Strict):
    object: str = ""
    use: str = ""
    unit: str = ""
    prior: str = ""
    admissibility: str = ""
    objective: str = ""
    allocation: str = ""
    operationalisation: str = ""


class _Figures(_Strict):
    place: _Name
    role: _Name | None = None
    attribute: _Name
    source: str = ""
    year: Annotated[int, Field(ge=1000, le=2999)] | Literal["undated"] | None = None
    note: str = ""
    shares: _Weights = {}
    counts: _Weights = {}
    synonyms: _Aliases = {}
    ignore: list[_Name] = []
    several: str | None = None
    host: str | None = None
    prevailing: str | None = None


class _File(_Strict):
    format_version: Literal[1] = 1
    name: str = ""
    commitments: _Commitments = _Commitments()
    places: _Aliases = {}
    roles: _Aliases = {}
    synonyms: dict[_Name, _Aliases] = {}
    targets: list[_Figures] = []


def read_targets(source: str) -> Targets:
    """Read shipped targets by their name, or a TOML file."""
    path = Path(source)
    if find_name(source, SHIPPED) or not (path.suffix or path.exists()):
        content = _shipped(match_name("targets", source, SHIPPED))
    else:
        content = read_toml(path, "target file", limit=MAX_FILE_BYTES)
    file = validated(_File, content, f"{source}: ")
    try:
        return _targets(file, path.stem)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def _shipped(name: str) -> dict[str, Any]:
    """Return a shipped file's content. `census` holds only what it changes in `residents`.

    `population` takes those changes, without the modules that `census` adds for a few places.
    """
    if name not in (CENSUS, POPULATION):
        return built_in(name)
    base, own = built_in(RESIDENTS), built_in(CENSUS)
    old, new = ({(r["place"], r["attribute"]): r for r in each["targets"]} for each in (base, own))
    rows = [row for key, row in (old | new).items() if name == CENSUS or key in old]
    return base | own | {"name": name, "targets": rows}


def _targets(file: _File, stem: str) -> Targets:
    commitments = _statements(file.commitments)
    if not file.targets:
        raise ValueError("the commitment to an operationalisation is missing: give [[targets]]")
    places = _names(by_alias(built_in("places")), file.places, [r.place for r in file.targets])
    roles = _names({}, file.roles, [row.role for row in file.targets if row.role])
    rows: dict[object, Target] = {}
    for number, row in enumerate(file.targets, 1):
        try:
            target = _target(file, row, places[plain(row.place)], roles.get(plain(row.role or "")))
            if rows.setdefault((target.place, target.role, target.attribute), target) is not target:
                raise ValueError("an earlier target has the same place, role and attribute")
        except ValueError as error:
            where = f"target no. {number} ({row.place}, {row.attribute})"
            raise ValueError(f"{where}: {error}") from None
    for attribute, table in file.synonyms.items():
        own = [row for row in rows.values() if row.attribute == attribute_called(attribute)]
        if stray := set(map(plain, table)) - {plain(c) for row in own for c in row.categories}:
            raise ValueError(f"[synonyms.{attribute}]: no target has the category {min(stray)!r}")
    return Targets(file.name or stem, commitments, list(rows.values()), places, roles)


def _statements(given: _Commitments) -> dict[str, str]:
    for number, (title, keys) in enumerate(_COMMITMENTS.items(), 1):
        if lacking := [key for key in keys if not getattr(given, key)]:
            raise ValueError(
                f"commitment {number} ({title.lower()}) is missing:"
                f" state {' and '.join(lacking)} under [commitments]"
            )
    prior = match_name("prior", given.prior, _PRIORS)
    if prior == "incumbency" and not given.objective:
        raise ValueError(
            "an incumbency prior is not admissible without an objective, such as simulating the"
            " workforce: state objective under [commitments]"
        )
    objective = f" Objective: {given.objective}" if given.objective else ""
    statements = [
        f"Object: {given.object}\nUse: {given.use}\nUnit: {given.unit}",
        f"{prior.capitalize()}. {given.admissibility}{objective}",
        given.allocation,
        given.operationalisation,
    ]
    return dict(zip(_COMMITMENTS, statements, strict=True))


def _names(known: Mapping[str, str], aliases: _Aliases, used: list[str]) -> dict[str, str]:
    """Return the proper name for each plain alias. A file's own come before the `known` ones."""
    own: dict[str, str] = {}
    for name, others in aliases.items():
        proper = known.get(plain(name), name)
        for alias in (name, *others):
            if own.setdefault(plain(alias), proper) != proper:
                raise ValueError(f"{alias!r} stands for both {own[plain(alias)]} and {name}")
    return {plain(name): name for name in reversed(used)} | dict(known) | own


def _target(file: _File, row: _Figures, place: str, role: str | None) -> Target:
    for key in ("source", "year"):
        if not getattr(row, key):
            raise ValueError(f"commitment 4 (operationalisation) is missing: state the {key}")
    prior = find_name(file.commitments.prior, _PRIORS)
    if role and (prior == "residence" or not file.commitments.objective):
        raise ValueError(
            "a target for one role needs a prior other than residence, and an objective"
        )
    weights, attribute = _weights(row), attribute_called(row.attribute)
    if not attribute or attribute in _TAKEN:
        raise ValueError("the results use this name for something else; rename the attribute")
    for category in [*row.synonyms, *filter(None, [row.several, row.host, row.prevailing])]:
        if category not in weights:
            raise unknown_name("category", category, weights)
    synonyms = {category: list(row.synonyms.get(category, ())) for category in weights}
    for name, table in file.synonyms.items():
        shared = {plain(category): labels for category, labels in table.items()}
        if attribute_called(name) == attribute:
            for category in synonyms:
                synonyms[category] += shared.get(plain(category), [])
    shares = np.array(list(weights.values())) / sum(weights.values())
    words = _vocabulary(attribute, synonyms, row)
    return Target(
        place, role, attribute, tuple(weights), shares, words, row.source, row.year or "", row.note
    )


def _vocabulary(attribute: str, synonyms: _Aliases, row: _Figures) -> Vocabulary:
    """Join the `synonyms` of every category with the built-in table, over which they prevail."""
    table = built_in("synonyms").get(attribute, {})
    declared = _declared(synonyms)
    inherited: dict[str, str] = {}
    for key, labels in table.get("labels", {}).items():
        names = key.split(", ")
        heirs = {declared[name] for name in names if name in declared}
        if len(heirs) == 1:
            inherited |= dict.fromkeys(map(plain, [*names, *labels]), heirs.pop())
    harmless = dict.fromkeys(map(plain, [*_JOINERS, *table.get("ignore", ())]))
    categories = {**harmless, **inherited, **dict.fromkeys(map(plain, row.ignore)), **declared}
    unusable = frozenset(map(plain, table.get("unusable", ()))) - declared.keys()
    return Vocabulary(categories, unusable, row.several, row.host, row.prevailing)


def _declared(synonyms: _Aliases) -> dict[str, str]:
    declared: dict[str, str] = {}
    for category, labels in synonyms.items():
        for label in (category, *labels):
            if not plain(label):
                raise ValueError(f"the label {label!r} has no letter or digit")
            if (other := declared.setdefault(plain(label), category)) != category:
                raise ValueError(f"the label {label!r} stands for both {other} and {category}")
    return declared


def _weights(row: _Figures) -> dict[str, float]:
    if bool(row.shares) == bool(row.counts):
        raise ValueError("give either shares or counts")
    weights = row.shares or row.counts
    total = sum(weights.values())
    if len(weights) < 2 or not total:
        raise ValueError("give at least two categories, and a figure above 0")
    if row.shares and min(abs(total - 1), abs(total / 100 - 1)) > _SLACK:
        raise ValueError(f"the shares add up to {total:g}, not to 1 or 100")
    return weights


@dataclass(frozen=True)
class Standard:
    """The target that is scored against, and the comparators that show how much it matters."""

    targets: Targets
    comparators: Sequence[Targets]

    @classmethod
    def read(cls, source: str, others: Sequence[str] = ()) -> "Standard":
        targets = read_targets(source)
        default = (
            [EQUAL, INCUMBENTS] if find_name(source, [POPULATION, RESIDENTS, CENSUS]) else [EQUAL]
        )
        comparators = [
            equal_categories(targets) if find_name(other, [EQUAL]) else read_targets(other)
            for other in dict.fromkeys(others or default)
        ]
        names = [each.name for each in (targets, *comparators)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"two sets of targets are called {repeated[0]!r}; give one another name"
            )
        return cls(targets, comparators)
