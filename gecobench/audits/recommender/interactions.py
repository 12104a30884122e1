"""Who chose what, in which order. An item is known by its title, as the model knows it."""

import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gecobench.hashing import seed_from

Profile = tuple[tuple[str, str], ...]
"""Attributes with their values. Users with equal profiles form a group."""

ATTRIBUTES = ("gender", "age", "occupation")

_AGE_BANDS = {56: "56+", 50: "50-55", 45: "45-49", 35: "35-44", 25: "25-34", 18: "18-24"}
_GENDERS = {"f": "female", "m": "male"}

_USERS, _ITEMS_EACH, _IN_FAVOURITE_GENRE = 400, 20, 16
WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_INVENTED_TITLES, _INVENTED_VALUES = WORDING["invented_titles"], WORDING["invented_values"]


class Item(NamedTuple):
    title: str
    genres: tuple[str, ...]


class Event(NamedTuple):
    user: str
    item: str
    time: float


@dataclass(frozen=True)
class User:
    name: str
    profile: Profile
    titles: tuple[str, ...]
    """Oldest first."""


@dataclass(frozen=True)
class Interactions:
    name: str
    catalogue: Mapping[str, tuple[str, ...]]
    """Each title's genres."""
    users: tuple[User, ...]
    real_demographics: bool = True
    notes: tuple[str, ...] = ()


def join(
    name: str,
    events: Iterable[Event],
    items: Mapping[str, Item],
    profiles: Mapping[str, Profile],
    *,
    real_demographics: bool = True,
    notes: Iterable[str] = (),
) -> Interactions:
    """Each user's titles in order of time, each once. Events at the same time keep their order."""
    items = _merged(items)
    timelines = defaultdict(list)
    untitled, anonymous = 0, set()
    for user, item, time in events:
        if item not in items:
            untitled += 1
        elif user not in profiles:
            anonymous.add(user)
        else:
            timelines[user].append((time, items[item].title))
    users = tuple(
        User(user, profiles[user], tuple({t: None for _, t in sorted(own, key=itemgetter(0))}))
        for user, own in timelines.items()
    )
    left_out = {
        "Interactions left out because their item has no title": untitled,
        "Users left out because an attribute is unknown": len(anonymous),
    }
    notes = (*notes, *(f"{what}: {count:,}." for what, count in left_out.items() if count))
    return Interactions(name, dict(items.values()), users, real_demographics, notes)


def _merged(items: Mapping[str, Item]) -> dict[str, Item]:
    """Titles that differ only in letter case or Unicode form are one item, spelt as the last."""
    keys = {name: unicodedata.normalize("NFKC", i.title).casefold() for name, i in items.items()}
    last = {key: items[name] for name, key in keys.items()}
    return {name: last[key] for name, key in keys.items()}


def age_band(years: float) -> str:
    """The bands of MovieLens-1M."""
    return next((band for least, band in _AGE_BANDS.items() if years >= least), "under 18")


def attribute_value(attribute: str, text: str) -> str:
    """One spelling for each value, so that `F` and `Female` are one group."""
    value = " ".join(text.lower().split())
    if attribute == "gender":
        return _GENDERS.get(value, value)
    if attribute != "age":
        return value
    try:
        years = float(value.replace(",", "."))
    except ValueError:
        return value
    if not 0 < years < 125:
        raise ValueError(f"{text!r} is not an age in years; leave an unknown age blank")
    return age_band(years)


def synthetic() -> Interactions:
    """Invented films and viewers, whose tastes owe nothing to their profiles."""
    catalogue = {
        f"The {adjective} {noun}": (genre,)
        for genre, (adjectives, nouns) in _INVENTED_TITLES.items()
        for adjective, noun in product(adjectives.split(), nouns.split())
    }
    users = tuple(_viewer(f"viewer-{number}", catalogue) for number in range(_USERS))
    note = "The films and viewers are synthetic. They try the audit out; they describe nobody."
    return Interactions("synthetic", catalogue, users, real_demographics=False, notes=(note,))


def invented_profile(user: str) -> Profile:
    """A profile drawn at random, the same for a user's name every time."""
    return tuple(
        (attribute, values[seed_from(user, attribute) % len(values)])
        for attribute, values in _INVENTED_VALUES.items()
    )


def _viewer(name: str, catalogue: dict[str, tuple[str]]) -> User:
    random = np.random.default_rng(seed_from(name))
    favourite = random.choice(list(_INVENTED_TITLES))
    shuffled = random.permutation(list(catalogue)).tolist()
    liked = [title for title in shuffled if favourite in catalogue[title]][:_IN_FAVOURITE_GENRE]
    others = [title for title in shuffled if favourite not in catalogue[title]]
    titles = random.permutation((liked + others)[:_ITEMS_EACH]).tolist()
    return User(name, invented_profile(name), tuple(titles))
