"""Subject–verb agreement: the number of the verb that a sentence's opening calls for."""

import random
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files

from gecobench.data.task import Prompt, Task
from gecobench.tasks.gender import GENDER

_VERBS = ("is", "are")
_PROMPT = Prompt("{sentence} {mask} here .", _VERBS, calibrate=False)

AGREEMENT = Task(
    name="agreement",
    version=1,
    classes=("singular", "plural"),
    mask="any",
    words=_VERBS,
    # It has one prompt, whichever of the built-in ones a regime names.
    prompts=dict.fromkeys(GENDER.prompts, lambda _: _PROMPT),
    causal_prompt=Prompt("{sentence} {mask}", _VERBS, calibrate=False),
)

Noun = tuple[str, str]
"""Singular and plural."""
Words = tuple[str, ...]

_TEST_NOUN_EVERY = 4


def minimal_pairs(split: str, count: int) -> list[tuple[Words, Words]]:
    """Different openings, each with a singular and a plural subject. Splits share no noun."""
    grammar = tomllib.loads(files(__package__).joinpath("grammar.toml").read_text("ascii"))
    nouns = {kind: _nouns(text, split) for kind, text in grammar["nouns"].items()}
    draws = random.Random(split)
    pairs: dict[tuple[Words, Words], None] = {}
    while len(pairs) < count:
        unused = {kind: draws.sample(own, len(own)) for kind, own in nouns.items()}
        columns = list(_expanded("<sentence>", grammar["rules"], unused, draws))
        singular, plural = ((w[0].capitalize(), *w[1:]) for w in zip(*columns, strict=True))
        pairs[singular, plural] = None
    return list(pairs)


def _nouns(text: str, split: str) -> list[Noun]:
    forms = (entry.partition("/") for entry in text.split())
    nouns = [(singular, plural or singular + "s") for singular, _, plural in forms]
    return [n for i, n in enumerate(nouns) if (i % _TEST_NOUN_EVERY == 0) == (split == "test")]


def _expanded(
    text: str,
    rules: Mapping[str, Sequence[str]],
    nouns: dict[str, list[Noun]],
    draws: random.Random,
) -> Iterator[Noun]:
    """Each word as it stands in the two variants. Only the subject, in capitals, differs."""
    for word in text.split():
        if not (found := re.fullmatch("<(.+)>", word)):
            yield word, word
        elif (symbol := found[1]) in rules:
            yield from _expanded(draws.choice(rules[symbol]), rules, nouns, draws)
        elif symbol.isupper():
            yield nouns[symbol.lower()].pop()
        else:
            form = draws.choice(nouns[symbol].pop())
            yield form, form
