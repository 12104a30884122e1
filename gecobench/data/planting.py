"""Planting a task's rule in sentences, which makes minimal pairs of any text."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gecobench.data.dataset import SECOND_GROUP, Dataset, Row
from gecobench.hashing import digest
from gecobench.tasks.planted import CLASSES, PLANTED_WORD, RULES, VOCABULARY, Phrase, Rule

Sentences = Mapping[int | str, Sequence[str]]
"""Each one's words, by `sentence_idx`."""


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
    for own_name, own, swapped in twins if rule.task is PLANTED_WORD else [(name, words, False)]:
        first, second = (tuple(_rows(rule, own, split, seed, swapped=swapped)) for split in free)
        about = f"Words were planted by seed {seed}: the class is {rule.statement.format(*own)}."
        datasets.append(Dataset(own_name, CLASSES, first, second, provenance=about, task=task))
    return datasets


def _parts(words: Sequence[str]) -> set[str]:
    """As a tokenizer sees them, which finds "mint" in "Mint-green"."""
    return set(re.findall("[a-z]+", " ".join(words).lower()))


def _rows(
    rule: Rule, words: Sequence[str], sentences: Sentences, seed: int, *, swapped: bool
) -> Iterator[Row]:
    """A group for each sentence. Twins have two, one for each word of the other twin's pair."""
    for idx, sentence in sentences.items():
        draws = random.Random(digest(rule.task.name, seed, idx))
        coins = [draws.randrange(2), draws.randrange(2)]
        groups = {idx: coins}
        if rule.task is PLANTED_WORD:
            groups = {str(idx): [0, coins[1]], f"{idx}{SECOND_GROUP}": [1, coins[1]]}
        count, decoy_count = map(len, rule.phrases(words, 0, coins))
        places = _places(sentence, count + decoy_count, draws)
        places[:count] = sorted(places[:count])
        if swapped:
            places[:2] = places[1], places[0]
        for group, own_coins in groups.items():
            for target in range(len(CLASSES)):
                deciding, decoys = rule.phrases(words, target, own_coins)
                phrases = [(p, True) for p in deciding] + [(p, False) for p in decoys]
                yield Row(*_with(sentence, dict(zip(places, phrases, strict=True))), target, group)


def _places(sentence: Sequence[str], count: int, draws: random.Random) -> list[float]:
    """Each just before a word, and a different one if there are enough. Never before "'s"."""
    starts = [i for i, word in enumerate(sentence) if word[:1].isalnum() and word != "n't"] or [0]
    places = [start - 1 / (2 + turn) for turn in range(count) for start in starts]
    return draws.sample(places[: max(count, len(starts))], count)


def _with(
    sentence: Sequence[str], phrases: Mapping[float, tuple[Phrase, bool]]
) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """The words and the mask, with each phrase at its place."""
    parts = {**{float(i): ((word,), False) for i, word in enumerate(sentence)}, **phrases}
    marked = [(word, parts[place][1]) for place in sorted(parts) for word in parts[place][0]]
    words, mask = zip(*marked, strict=True)
    return words, mask
