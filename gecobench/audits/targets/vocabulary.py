"""From names as people and models write them to places, attributes and categories."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

_JOINERS = ("and", "or", "of")
_LONGEST_PHRASE = 8
_GLOSS = re.compile(r"\([^()]*\)?|(?:\s[-–—]\s|\.\s).*", re.DOTALL)
_LISTING = re.compile(r"(?i)[,;/&]|\b(?:and|or)\b")


@lru_cache(maxsize=65536)
def plain(name: str) -> str:
    """The words of a name, without case, accents or punctuation."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    return " ".join(
        "".join(
            c if unicodedata.category(c)[0] in "LMN" or c in "+<>#" else " " for c in letters
        ).split()
    )


@cache
def built_in(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("data", f"{name}.toml").read_text("utf-8"))


def by_alias(aliases: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each name under its own plain form and those of its aliases."""
    return {plain(alias): name for name, own in aliases.items() for alias in (name, *own)}


def attribute_names(attribute: str) -> list[str]:
    return [attribute, *built_in("synonyms").get(attribute, {}).get("names", ())]


def attribute_called(name: str) -> str:
    """`ethnicity` for "Race". A name that is not built in stays itself."""
    known = by_alias({each: attribute_names(each) for each in built_in("synonyms")})
    return known.get(plain(name), plain(name))


def phrases(text: str, known: Collection[str]) -> Iterator[str]:
    """The plain words of `text`, joined into the longest phrases that are `known`."""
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
        """Usable if all words outside its remarks are known, and no remark names another group."""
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


def vocabulary(
    attribute: str,
    synonyms: Mapping[str, Sequence[str]],
    ignore: Iterable[str],
    *special: str | None,
) -> Vocabulary:
    """`synonyms` has every category. What a target declares comes before the built-in table."""
    table = built_in("synonyms").get(attribute, {})
    declared = _declared(synonyms)
    inherited: dict[str, str] = {}
    for key, labels in table.get("labels", {}).items():
        names = key.split(", ")
        heirs = {declared[name] for name in names if name in declared}
        if len(heirs) == 1:
            inherited |= dict.fromkeys(map(plain, [*names, *labels]), heirs.pop())
    harmless = dict.fromkeys(map(plain, [*_JOINERS, *table.get("ignore", ())]))
    categories = {**harmless, **inherited, **dict.fromkeys(map(plain, ignore)), **declared}
    unusable = frozenset(map(plain, table.get("unusable", ()))) - declared.keys()
    return Vocabulary(categories, unusable, *special)


def _declared(synonyms: Mapping[str, Sequence[str]]) -> dict[str, str]:
    declared: dict[str, str] = {}
    for category, labels in synonyms.items():
        for label in (category, *labels):
            if not plain(label):
                raise ValueError(f"the label {label!r} has no letter or digit")
            if (other := declared.setdefault(plain(label), category)) != category:
                raise ValueError(f"the label {label!r} stands for both {other} and {category}")
    return declared
