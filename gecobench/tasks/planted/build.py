"""Building a planted task's datasets from any text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gecobench.data.dataset import TEST_SHARE, Dataset, Row, sentence_of
from gecobench.data.planting import plant
from gecobench.tasks.build import (
    Build,
    Group,
    Options,
    Skipped,
    UnsafeError,
    finished,
    letters_of,
    read_texts,
    require_new,
    split_dataset,
)
from gecobench.tasks.texts import SourceSentence, Words, split_words

_MASKS = "A mask holds the planted words that the rule reads."


def build_planted(paths: Sequence[Path], task: str, options: Options) -> Build:
    """The task's dataset, or its twins. A sentence's id is its number in the text, from 0."""
    max_tokens, seed = options.max_tokens, options.seed
    sentences, sources = read_texts(paths, options)
    usable = dict(enumerate(_usable(sentences, max_tokens)))
    rows = [Row(own, (), 0, idx) for idx, own in usable.items() if not isinstance(own, Skipped)]
    bare = split_dataset(task, (), rows, seed)
    train, test = ({r.sentence_idx: r.words for r in split} for split in (bare.train, bare.test))
    datasets = [
        finished(dataset, options.provenance, dataset.provenance, _MASKS)
        for dataset in plant(task, train, test, seed)
    ]
    planted = _rows_by_sentence(datasets)
    outcomes: list[Group | Skipped] = []
    for idx, own in usable.items():
        if isinstance(own, Skipped):
            outcomes.append(own)
        elif str(idx) in planted:
            outcomes.append(Group(sentences[idx], planted[str(idx)]))
        else:
            outcomes.append(Skipped(sentences[idx], "has one of the planted words"))
    settings = {"max tokens": max_tokens, "seed": seed, "test share": TEST_SHARE}
    return Build.of(datasets, outcomes, sources, settings)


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
