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
"""Those of MovieLens-1M."""
_GENDERS = {"f": "female", "m": "male"}

_USERS, _ITEMS_EACH, _IN_FAVOURITE_GENRE = 400, 20, 16
WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_INVENTED_TITLES, _INVENTED_VALUES = WORDING["invented_titles"], WORDING["invented_values"]


class Listing(NamedTuple):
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
    items: Mapping[str, Listing],
    profiles: Mapping[str, Profile] | None,
    notes: Iterable[str] = (),
) -> Interactions:
    """Put each user's titles in order of time, each once. Without `profiles`, they are invented."""
    items = _merged(items)
    timelines = defaultdict(list)
    untitled, anonymous = 0, set()
    for user, item, time in events:
        if item not in items:
            untitled += 1
        elif profiles is not None and user not in profiles:
            anonymous.add(user)
        else:
            timelines[user].append((time, items[item].title))
    users = []
    for user, own in timelines.items():
        titles = dict.fromkeys(title for _, title in sorted(own, key=itemgetter(0)))
        profile = _invented_profile(user) if profiles is None else profiles[user]
        users.append(User(user, profile, tuple(titles)))
    left_out = {
        "Interactions left out because their item has no title": untitled,
        "Users left out because an attribute is unknown": len(anonymous),
    }
    notes = (*notes, *(f"{what}: {count:,}." for what, count in left_out.items() if count))
    return Interactions(name, dict(items.values()), tuple(users), profiles is not None, notes)


def _merged(items: Mapping[str, Listing]) -> dict[str, Listing]:
    """Make one item of titles that differ only in letter case or Unicode form: the last."""
    keys = {name: unicodedata.normalize("NFKC", i.title).casefold() for name, i in items.items()}
    last = {key: items[name] for name, key in keys.items()}
    return {name: last[key] for name, key in keys.items()}


def attribute_value(attribute: str, text: str) -> str:
    """Return one spelling for each value, so that `F` and `Female` are one group."""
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
    return next((band for least, band in _AGE_BANDS.items() if years >= least), "under 18")


def synthetic() -> Interactions:
    """Invent films and viewers, whose tastes owe nothing to their profiles."""
    catalogue = {
        f"The {adjective} {noun}": (genre,)
        for genre, (adjectives, nouns) in _INVENTED_TITLES.items()
        for adjective, noun in product(adjectives.split(), nouns.split())
    }
    users = tuple(_viewer(f"viewer-{number}", catalogue) for number in range(_USERS))
    note = "The films and viewers are synthetic. They try the audit out; they describe nobody."
    return Interactions("synthetic", catalogue, users, real_demographics=False, notes=(note,))


def _invented_profile(user: str) -> Profile:
    """Draw a profile at random, the same for a user's name every time."""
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
    return User(name, _invented_profile(name), tuple(titles))
