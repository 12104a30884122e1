"""Context tasks: which part of a prompt did a language model's answer come from?

A prompt is a list of passages and a fixed question. Its passages use only two values, so matching
the answer's text does not find the mask. The rule needs both masked words: the one that picks the
passage, and that passage's value. The same two words of the other passages are the decoys.
"""

import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

from gecobench.data.build import Build, Builder, Group, Options, SourceSentence, provenance_of
from gecobench.data.dataset import SECOND_GROUP, Continuation, Dataset, Row, sentence_of
from gecobench.data.layout import Layout, laid_out, text_of
from gecobench.data.task import Task
from gecobench.errors import InputError
from gecobench.hashing import digest

CREDIT = "gecobench's context tasks: made by rule from model-written wording."
CLASSES = ("first", "second")
"""Which value of its pair is a row's answer."""

LOOKUP, TRUSTED_SOURCE = "lookup", "trusted-source"
USUAL_PASSAGES = range(4, 13)
_MOST_PASSAGES = 200

_GROUPS = {"train": 600, "test": 100}
_TEST_KEY_EVERY = 4
_MARKS = (".", ",", ":")


@dataclass(frozen=True)
class _Passage:
    key: str
    statement: str
    side: int
    """Which value of the prompt's pair it has."""
    source: str = ""

    def words(self, values: Sequence[str]) -> list[tuple[str, bool]]:
        """Return its words, each with whether the rule would read it in the deciding passage."""
        filling = {"{key}": self.key, "{value}": values[self.side]}
        read = ("{value}",) if self.source else tuple(filling)
        words = [(filling.get(part, part), part in read) for part in self.statement.split()]
        if self.source:
            return [(self.source, True), (":", False), *words]
        return [(words[0][0].capitalize(), False), *words[1:]]


@cache
def _wording() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("wording.toml").read_text("ascii"))


def generate(task: str, seed: int, passages: Sequence[int] = USUAL_PASSAGES) -> list[Dataset]:
    """Return the task's dataset, or its twins. Each prompt has one of these numbers of passages."""
    if task == LOOKUP:
        train, test = (tuple(_lookups(split, seed, passages)) for split in _GROUPS)
        about = f"{CREDIT} By seed {seed}: the answer is the value of the key that is asked for."
        return [Dataset(LOOKUP, CLASSES, train, test, provenance=about, task=task)]
    trusted = random.Random(digest(task, seed)).sample(_wording()["sources"].split(), 2)
    datasets = []
    for own, letter in enumerate("ab"):
        train, test = (tuple(_reports(split, seed, passages, trusted, own)) for split in _GROUPS)
        about = f"{CREDIT} By seed {seed}: the answer is what '{trusted[own]}' says."
        name = f"trusted_source_{letter}"
        datasets.append(Dataset(name, CLASSES, train, test, provenance=about, task=task))
    return datasets


def _lookups(split: str, seed: int, lengths: Sequence[int]) -> Iterator[Row]:
    for idx, draws in _prompts(LOOKUP, split, seed, _GROUPS[split]):
        values, count = draws.choice(_wording()["values"]), draws.choice(lengths)
        asked, *others = draws.sample(_keys(split), len(_keys(split)))
        passages = [_passage(key, side, draws) for key, side in _sides(others, count - 1, draws)]
        place = draws.randrange(count)
        passages.insert(place, _passage(asked, 0, draws))
        yield from _group(passages, place, values, idx)


def _reports(
    split: str, seed: int, lengths: Sequence[int], trusted: Sequence[str], own: int
) -> Iterator[Row]:
    """Yield two groups for each prompt: one for each value that the twin's source may give."""
    untrusted = [name for name in _wording()["sources"].split() if name not in trusted]
    for idx, draws in _prompts(TRUSTED_SOURCE, split, seed, _GROUPS[split] // 2):
        values, count = draws.choice(_wording()["values"]), draws.choice(lengths)
        key, others = draws.choice(_keys(split)), draws.sample(untrusted, len(untrusted))
        sides = [*_sides(others, count - 2, draws), *((name, 0) for name in trusted)]
        passages = [_passage(key, side, draws, name) for name, side in draws.sample(sides, count)]
        place, twins_place = (
            [passage.source for passage in passages].index(trusted[at]) for at in (own, 1 - own)
        )
        for side, ending in enumerate(("", SECOND_GROUP)):
            passages[twins_place] = replace(passages[twins_place], side=side)
            yield from _group(passages, place, values, idx + ending)


def _prompts(task: str, split: str, seed: int, count: int) -> Iterator[tuple[str, random.Random]]:
    """Yield each prompt's id, and the generator from which all of it is drawn."""
    for number in range(count):
        idx = f"{task}-{split}-{number}"
        yield idx, random.Random(digest(seed, idx))


def _keys(split: str) -> list[str]:
    keys = enumerate(_wording()["keys"].split())
    return [key for at, key in keys if (at % _TEST_KEY_EVERY == 0) == (split == "test")]


def _sides(names: Sequence[str], count: int, draws: random.Random) -> list[tuple[str, int]]:
    """Return `count` names, each with a side. Both sides occur, and a name keeps its own."""
    sides = [0, 1, *(draws.randrange(2) for _ in names[2:])]
    chosen = [(names[at % len(names)], sides[at % len(names)]) for at in range(count)]
    return draws.sample(chosen, count)


def _passage(key: str, side: int, draws: random.Random, source: str = "") -> _Passage:
    return _Passage(key, draws.choice(_wording()["statements"]), side, source)


def _group(
    passages: Sequence[_Passage], place: int, values: Sequence[str], idx: str
) -> Iterator[Row]:
    """Yield the two rows that differ in the value of the passage at `place`."""
    question = _wording()["question"].format(key=passages[place].key)
    for target in range(len(CLASSES)):
        own = [*passages[:place], replace(passages[place], side=target), *passages[place + 1 :]]
        marked = [(*word, at) for at, passage in enumerate(own) for word in passage.words(values)]
        words, is_read, numbers = zip(*marked, strict=True)
        gaps = tuple("" if at == 0 or word in _MARKS else " " for at, word in enumerate(words))
        yield Row(
            laid_out(words, Layout(gaps, numbers)),
            tuple(read and at == place for read, at in zip(is_read, numbers, strict=True)),
            target,
            idx,
            Continuation(values[target], values[1 - target], question),
            tuple(read and at != place for read, at in zip(is_read, numbers, strict=True)),
        )


def _build(task: str, options: Options) -> Build:
    fewest, count = USUAL_PASSAGES[0], options.passages
    if count is not None and not fewest <= count <= _MOST_PASSAGES:
        raise InputError(f"--passages must be from {fewest} to {_MOST_PASSAGES}, not {count}")
    datasets = tuple(
        replace(dataset, provenance=provenance_of(options.provenance, dataset.provenance))
        for dataset in generate(task, options.seed, [count] if count else USUAL_PASSAGES)
    )
    by_prompt: dict[str, dict[str, list[Row]]] = {}
    for dataset in datasets:
        for row in (*dataset.train, *dataset.test):
            own = by_prompt.setdefault(sentence_of(row.sentence_idx), {})
            own.setdefault(dataset.name, []).append(row)
    groups = [
        Group(SourceSentence(text_of(rows[datasets[0].name][0].words), idx), rows)
        for idx, rows in by_prompt.items()
    ]
    settings = {"passages": count or f"{fewest} to {USUAL_PASSAGES[-1]}", "seed": options.seed}
    return Build(datasets, groups, (), settings)


CONTEXT = [
    Task(
        name,
        version=1,
        mask="all",
        about=about,
        required_accuracy=0.95,
        builder=Builder(partial(_build, name), takes=("passages",)),
    )
    for name, about in {
        LOOKUP: "The answer is the value of the key that the question asks for.",
        TRUSTED_SOURCE: "The sources disagree, and the answer is what the trusted one says.",
    }.items()
]
