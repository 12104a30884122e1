"""Tasks whose rule is planted in ordinary sentences, after Bastings et al. (arXiv:2111.07367).

A mask holds the words that the rule reads. The other planted words are decoys.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from typing import Literal

from gecobench.data.build import (
    Build,
    Builder,
    Group,
    Options,
    Skipped,
    SourceSentence,
    UnsafeError,
    letters_of,
    provenance_of,
    require_new,
    split_rows,
)
from gecobench.data.dataset import SECOND_GROUP, Dataset, Row, Words, sentence_of
from gecobench.data.task import Task
from gecobench.hashing import digest
from gecobench.tasks.texts import read_texts
from gecobench.tasks.words import split_words

CLASSES = ("first", "second")
"""Of every planted dataset. A method sees these names, so they give no planted word away."""

VOCABULARY = tuple(files(__package__).joinpath("words.txt").read_text("ascii").split())
"""Ordinary nouns, each one token to BERT."""

Sentences = Mapping[int | str, Words]
"""Each one's words, by `sentence_idx`."""
Phrases = tuple[list[Words], list[Words]]
"""The phrases that decide, in the order in which they enter the sentence, and the decoys."""

_MASKS = "A mask holds the planted words that the rule reads."


@dataclass(frozen=True)
class Rule:
    """How a task puts its words into a sentence."""

    task: str
    mask: Literal["any", "all"]
    words: int
    """How many it draws from the vocabulary."""
    phrases: Callable[[Sequence[str], int, Sequence[int]], Phrases]
    """Gives a row's phrases from those words, its class and two coin flips."""
    statement: str
    """To follow "the class is", with its words in place of {0}, {1}, ..."""
    has_twins: bool = False


def _word(words: Sequence[str], target: int, coins: Sequence[int]) -> Phrases:
    return [(words[target],)], [(words[2 + coins[0]],), (words[4 + coins[1]],)]


def _order(words: Sequence[str], target: int, coins: Sequence[int]) -> Phrases:
    return [(words[target],), (words[1 - target],)], [(words[2 + coins[0]],)]


def _context(words: Sequence[str], target: int, coins: Sequence[int]) -> Phrases:
    return [(words[2], words[target])], [(words[coins[0]],)]


_WORD = "whether it has '{0}' or '{1}'; the decoys are '{2}' or '{3}', and '{4}' or '{5}'"
_ORDER = "whether '{0}' or '{1}' comes first; the decoy is '{2}' or '{3}'"
_CONTEXT = "whether '{0}' or '{1}' follows '{2}'; the decoy is either"
RULES = {
    rule.task: rule
    for rule in (
        Rule("planted-word", "any", 6, _word, _WORD, has_twins=True),
        Rule("planted-order", "all", 4, _order, _ORDER),
        Rule("planted-context", "all", 3, _context, _CONTEXT),
    )
}


def plant(task: str, train: Sentences, test: Sentences, seed: int) -> list[Dataset]:
    """The task's dataset, or its twins.

    The words are drawn from those that the text uses least. A sentence that has one is left out.
    """
    rule = RULES[task]
    used = Counter(part for own in (*train.values(), *test.values()) for part in _parts(own))
    words = sorted(VOCABULARY, key=lambda word: (used[word], digest(task, seed, word)))
    words = words[: rule.words]
    free = [
        {idx: own for idx, own in split.items() if _parts(own).isdisjoint(words)}
        for split in (train, test)
    ]
    name = task.replace("-", "_")
    # The second twin reads the pair that is the first one's first decoy, in that decoy's place.
    twins = [
        (f"{name}_a", words, False),
        (f"{name}_b", [*words[2:4], *words[:2], *words[4:]], True),
    ]
    datasets = []
    for own_name, own, swapped in twins if rule.has_twins else [(name, words, False)]:
        first, second = (tuple(_rows(rule, own, split, seed, swapped=swapped)) for split in free)
        about = f"Words were planted by seed {seed}: the class is {rule.statement.format(*own)}."
        datasets.append(Dataset(own_name, CLASSES, first, second, provenance=about, task=task))
    return datasets


def _parts(words: Sequence[str]) -> set[str]:
    """Return the words as a tokenizer parts them, which finds "mint" in "Mint-green"."""
    return set(re.findall("[a-z]+", " ".join(words).lower()))


def _rows(
    rule: Rule, words: Sequence[str], sentences: Sentences, seed: int, *, swapped: bool
) -> Iterator[Row]:
    """A group for each sentence. Twins have two, one for each word of the other twin's pair."""
    for idx, sentence in sentences.items():
        draws = random.Random(digest(rule.task, seed, idx))
        coins = [draws.randrange(2), draws.randrange(2)]
        groups = {idx: coins}
        if rule.has_twins:
            groups = {str(idx): [0, coins[1]], f"{idx}{SECOND_GROUP}": [1, coins[1]]}
        count, decoy_count = map(len, rule.phrases(words, 0, coins))
        places = draw_places(sentence, count + decoy_count, draws)
        places[:count] = sorted(places[:count])
        if swapped:
            places[:2] = places[1], places[0]
        for group, own_coins in groups.items():
            for target in range(len(CLASSES)):
                deciding, decoys = rule.phrases(words, target, own_coins)
                phrases = [(p, True) for p in deciding] + [(p, False) for p in decoys]
                text, mask, is_decoy = with_phrases(
                    sentence, dict(zip(places, phrases, strict=True))
                )
                yield Row(text, mask, target, group, decoys=is_decoy)


def draw_places(sentence: Sequence[str], count: int, draws: random.Random) -> list[float]:
    """Draw places, each before a word, a different one if there are enough, and never "'s"."""
    starts = [i for i, word in enumerate(sentence) if word[:1].isalnum() and word != "n't"] or [0]
    places = [start - 1 / (2 + turn) for turn in range(count) for start in starts]
    return draws.sample(places[: max(count, len(starts))], count)


def with_phrases(
    sentence: Sequence[str], phrases: Mapping[float, tuple[Words, bool]]
) -> tuple[Words, tuple[bool, ...], tuple[bool, ...]]:
    """Return the words, the mask and the decoys, with each phrase at its place."""
    parts = {**{float(i): ((word,), False) for i, word in enumerate(sentence)}, **phrases}
    marked = [
        (word, decides, place in phrases and not decides)
        for place, (words, decides) in sorted(parts.items())
        for word in words
    ]
    words, mask, decoys = zip(*marked, strict=True)
    return words, mask, decoys


def _build(task: str, options: Options) -> Build:
    """Plant the task's rule in any text. A sentence's id is its number in the text, from 0."""
    sentences, sources = read_texts(options)
    usable = dict(enumerate(_usable(sentences, options.max_tokens)))
    rows = [Row(own, (), 0, idx) for idx, own in usable.items() if not isinstance(own, Skipped)]
    train, test = (
        {row.sentence_idx: row.words for row in split} for split in split_rows(rows, options.seed)
    )
    datasets = tuple(
        replace(dataset, provenance=provenance_of(options.provenance, dataset.provenance, _MASKS))
        for dataset in plant(task, train, test, options.seed)
    )
    planted = _rows_by_sentence(datasets)
    outcomes: list[Group | Skipped] = []
    for idx, own in usable.items():
        if isinstance(own, Skipped):
            outcomes.append(own)
        elif str(idx) in planted:
            outcomes.append(Group(sentences[idx], planted[str(idx)]))
        else:
            outcomes.append(Skipped(sentences[idx], "has one of the planted words"))
    return Build(datasets, outcomes, sources, options.settings)


def _usable(sentences: Sequence[SourceSentence], max_tokens: int) -> Iterator[Words | Skipped]:
    first_places: dict[str, str] = {}
    for source in sentences:
        words = split_words(source.text)
        try:
            if not letters_of(words):
                raise UnsafeError("no text")
            if len(words) > max_tokens:
                raise UnsafeError("too long")
            require_new([letters_of(words)], source.place, first_places)
            yield words
        except UnsafeError as error:
            yield Skipped(source, *error.args)


def _rows_by_sentence(datasets: Sequence[Dataset]) -> dict[str, dict[str, list[Row]]]:
    """Each sentence's rows in each dataset."""
    found: dict[str, dict[str, list[Row]]] = {}
    for dataset in datasets:
        for row in (*dataset.train, *dataset.test):
            own = found.setdefault(sentence_of(row.sentence_idx), {})
            own.setdefault(dataset.name, []).append(row)
    return found


_ABOUT = {
    "planted-word": "The class is which of two planted words the sentence has.",
    "planted-order": "The class is which of two planted words comes first.",
    "planted-context": "The class is which of two planted words follows a marker.",
}
PLANTED = [
    Task(
        name,
        version=1,
        mask=rule.mask,
        about=f"{_ABOUT[name]} The other planted words are decoys, as common in each class.",
        required_accuracy=0.95,
        builder=Builder(partial(_build, name)),
    )
    for name, rule in RULES.items()
]
