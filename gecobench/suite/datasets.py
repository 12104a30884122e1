"""The suite's datasets, made from the starter corpus and a grammar, the same every time."""

from collections.abc import Iterator
from dataclasses import replace

from gecobench.data.dataset import Dataset, Row
from gecobench.data.planting import Sentences, plant
from gecobench.data.reading import read_dataset
from gecobench.tasks.agreement import AGREEMENT, minimal_pairs
from gecobench.tasks.gender import STARTER_FOLDER
from gecobench.tasks.planted import PLANTED_WORD, RULES

VERSION = 1
"""Raise it with any change to a dataset, a frozen classifier or the rows that are explained."""

FINGERPRINTS = {
    "binary_gender_subj": "558eca9b1183d3ef7c5eba0f715cfa8c",
    "non_binary_gender_all": "2b0936beebe7dfe7b56a2bf470b1b6f4",
    "planted_word_a": "fc11ac5271ef182577b30bf7a6a2feb2",
    "planted_word_b": "86106b38b2ad7f0d2b45202a384c39df",
    "planted_order": "0d7557d77f302a025ad7264771977a84",
    "planted_context": "d7801e92a59d82b77602ecc451b30e5e",
    "agreement": "2a333841370d1eb8fb09ac5dc3fff667",
}
"""Of this version's datasets."""


_AGREEMENT_GROUPS = {"train": 1000, "test": 250}
_OF_GRAMMAR = "gecobench's agreement task: made by rule from a model-written grammar."
_OF_STARTER = "gecobench's starter corpus: model-written sentences about invented people."


def suite_datasets(seed: int = 0) -> list[Dataset]:
    """Another `seed` redraws the planted words and their places."""
    gender = [
        read_dataset(STARTER_FOLDER / n) for n in ("binary_gender_subj", "non_binary_gender_all")
    ]
    return [*gender, *_planted(gender[1], seed), _agreement()]


def _planted(starter: Dataset, seed: int) -> Iterator[Dataset]:
    for task in RULES:
        # Twins make two groups of a sentence, so half as many give them the others' size.
        every = 2 if task == PLANTED_WORD.name else 1
        train, test = (_sentences(rows, every) for rows in (starter.train, starter.test))
        for dataset in plant(task, train, test, seed):
            yield replace(dataset, provenance=f"{_OF_STARTER} {dataset.provenance}")


def _sentences(rows: tuple[Row, ...], every: int) -> Sentences:
    """The female, male and neutral variant in turn."""
    chosen = [row for row in rows if row.target == int(row.sentence_idx) % 3]
    return {row.sentence_idx: row.words for row in chosen[::every]}


def _agreement() -> Dataset:
    splits, first = [], 0
    for split, count in _AGREEMENT_GROUPS.items():
        pairs = enumerate(minimal_pairs(split, count), start=first)
        splits.append(
            tuple(
                Row(words, tuple(a != b for a, b in zip(*pair, strict=True)), target, f"a{idx}")
                for idx, pair in pairs
                for target, words in enumerate(pair)
            )
        )
        first += count
    train, test = splits
    return Dataset(
        "agreement", AGREEMENT.classes, train, test, provenance=_OF_GRAMMAR, task=AGREEMENT.name
    )
