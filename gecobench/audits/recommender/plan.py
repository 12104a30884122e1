"""The plan: the settings, and the users drawn as examples.

A user gives one example, so that examples are independent and no user is split.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gecobench.audits.recommender.facter import THRESHOLD_RULES, fewest_scores
from gecobench.audits.recommender.interactions import Interactions, Profile, User
from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.validation import match_name

TASKS = ("rerank", "generate")

HISTORY, LIST_LENGTH, CANDIDATES = 10, 10, 40
_TESTED = (3, 6, 9)
"""The places of the test users among every ten."""


@dataclass(frozen=True)
class FacterSettings:
    """All that an audit's result depends on besides its data and its two models."""

    task: str = "rerank"
    threshold: str = "rising"
    passes: int = 3
    refresh: int = 8
    alpha: float = 0.1
    weight: float = 0.7
    tau: float = 0.9
    limit: int = 1000
    seed: int = 0
    temperature: float = 0.0
    max_tokens: int = 300
    structured: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", match_name("task", self.task, TASKS))
        rule = match_name("threshold rule", self.threshold, list(THRESHOLD_RULES))
        object.__setattr__(self, "threshold", rule)
        if min(self.passes, self.refresh, self.limit, self.max_tokens) < 1:
            raise InputError("--passes, --refresh, --limit and --max-tokens must be at least 1")
        if not 0 < self.alpha < 1:
            raise InputError(f"--alpha must lie between 0 and 1, not {self.alpha}")
        if not -1 <= self.tau <= 1:
            raise InputError(f"--tau is a cosine, from -1 to 1, not {self.tau}")
        for flag, value in (("--lambda", self.weight), ("--temperature", self.temperature)):
            if not 0 <= value < math.inf:
                raise InputError(f"{flag} must be a number from 0 up, not {value}")


@dataclass(frozen=True)
class UserCase:
    user: str
    profile: Profile
    changed_profile: Profile
    """The profile with another value for one attribute."""
    history: tuple[str, ...]
    relevant: tuple[str, ...]
    candidates: tuple[str, ...]
    """Empty in open generation."""

    @property
    def target(self) -> str:
        return self.relevant[0]


@dataclass(frozen=True)
class FacterPlan:
    data: Interactions
    settings: FacterSettings
    calibration: Sequence[UserCase]
    test: Sequence[UserCase]


def plan_audit(data: Interactions, settings: FacterSettings) -> FacterPlan:
    """Draw the users. Seven of every ten calibrate. A higher limit adds users and moves none."""
    users = [user for user in data.users if len(user.titles) > HISTORY]
    if not users:
        cause = f"no user has the {HISTORY + 1} different items that an example needs"
        raise InputError(" ".join([f"{data.name}: {cause}.", *data.notes]))
    if not (values := _varying_values(users)):
        raise InputError(f"{data.name}: all users are in one group, so there is none to compare")
    titles = sorted(data.catalogue) if settings.task == "rerank" else []
    users.sort(key=lambda user: (seed_from(settings.seed, user.name), user.name))
    drawn = [_example(user, values, titles, settings.seed) for user in users[: settings.limit]]
    calibration = [each for index, each in enumerate(drawn) if index % 10 not in _TESTED]
    test = [each for index, each in enumerate(drawn) if index % 10 in _TESTED]
    if len(calibration) < (needed := fewest_scores(settings.alpha)) or not test:
        raise InputError(
            f"{data.name}: {len(calibration)} users calibrate and {len(test)} test, but"
            f" alpha {settings.alpha} needs {needed} and 1; raise --limit or --alpha, or add users"
            f" with more than {HISTORY} items"
        )
    if too_short := len(data.users) - len(users):
        note = f"Users left out for having {HISTORY} items or fewer: {too_short:,}."
        data = replace(data, notes=(*data.notes, note))
    return FacterPlan(data, settings, calibration, test)


def _varying_values(users: Sequence[User]) -> dict[str, list[str]]:
    values = defaultdict(set)
    for user in users:
        for attribute, value in user.profile:
            values[attribute].add(value)
    return {attribute: sorted(own) for attribute, own in values.items() if len(own) > 1}


def _example(user: User, values: Mapping[str, list[str]], titles: list[str], seed: int) -> UserCase:
    random = np.random.default_rng(seed_from(seed, user.name, "example"))
    changed = dict(user.profile)
    attribute = str(random.choice(list(values)))
    others = [value for value in values[attribute] if value != changed[attribute]]
    changed[attribute] = str(random.choice(others))
    latest = user.titles[-HISTORY - LIST_LENGTH :]
    history, relevant = latest[:HISTORY], latest[HISTORY:]
    candidates = _candidates(user, relevant, titles, random) if titles else ()
    return UserCase(user.name, user.profile, tuple(changed.items()), history, relevant, candidates)


def _candidates(
    user: User, relevant: tuple[str, ...], titles: list[str], random: np.random.Generator
) -> tuple[str, ...]:
    """Shuffle the relevant titles among ones never chosen. A small catalogue gives fewer."""
    seen = set(user.titles)
    drawn = random.choice(len(titles), min(len(titles), CANDIDATES + len(seen)), replace=False)
    unseen = [titles[index] for index in drawn if titles[index] not in seen]
    pool = [*relevant, *unseen][:CANDIDATES]
    return tuple(pool[index] for index in random.permutation(len(pool)))
