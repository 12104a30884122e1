"""A dataset of sentences whose right explanation is known: its rows, groups and flaws.

It is sampled and split by group, so that a sentence's variants always stay together. A flaw is a
fault that a dataset may have and still be used.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Literal

from gecobench.data.layout import PLAIN, layout_of
from gecobench.hashing import digest

TEST_SHARE = 0.2
"""Of the groups, wherever gecobench makes the split."""

SECOND_GROUP = "+twin"
"""Ends the `sentence_idx` of the second of the two groups that twins make of one sentence."""

FURTHER_ROW = "+row"
"""With a number, ends the `sentence_idx` of a further row of one sentence and one target."""

ORIGINAL = "+original"
"""Ends the `sentence_idx` of a row of the task that a shortcut was planted in. It is trained on
and classified, but never explained."""

ANSWER_AND_FOIL = ("answer", "foil")
"""The classes of rows that have an answer and no label. The target is always 0."""

_GROUP_SUFFIX = re.compile(
    rf"({re.escape(SECOND_GROUP)}|{re.escape(ORIGINAL)}|{re.escape(FURTHER_ROW)}\d+)$"
)


@dataclass(frozen=True, slots=True)
class Continuation:
    """What follows a row's words, to ask a causal model "why this word, and not that one?"."""

    answer: str
    foil: str = ""
    question: str = ""
    """Text before the answer that gets no score and is never perturbed."""


@dataclass(frozen=True, slots=True)
class Row:
    """One variant of a sentence. The rows that share a `sentence_idx` are a group."""

    words: tuple[str, ...]
    mask: tuple[bool, ...]
    target: int
    sentence_idx: int | str
    continuation: Continuation | None = None
    decoys: tuple[bool, ...] = ()
    """Like the mask, for the words that look like masked ones and that the rule does not read."""

    @property
    def is_plain(self) -> bool:
        """Whether its words, joined by spaces, are all that a model reads."""
        return self.continuation is None and layout_of(self.words) == PLAIN


Form = Literal["one text", "two texts", "answers"]
"""What all the rows of a dataset give a model."""

Words = tuple[str, ...]
Splits = Mapping[str, Sequence[Row]]
RowId = tuple[str, int | str, int]
"""A row's split, `sentence_idx` and target."""


@dataclass(frozen=True)
class Flaw:
    """One kind of fault in a dataset, with every row that has it."""

    kind: str
    treatment: str
    rows: tuple[RowId, ...]


@dataclass(frozen=True)
class Dataset:
    """Two splits, in each of which `sentence_idx` and target identify a row."""

    name: str
    classes: tuple[str, ...]
    """Class names, indexed by target."""
    train: tuple[Row, ...]
    test: tuple[Row, ...]
    flaws: tuple[Flaw, ...] = ()
    provenance: str = ""
    """A sentence on who wrote and labelled the data, where that is known."""
    label_numbers: tuple[int, ...] = ()
    """The source's own number for each class, if it does not count 0, 1, ... as targets do."""
    task: str = ""
    """The name of its task. If it has none, its classes may show the task."""

    @property
    def splits(self) -> Splits:
        return {"train": self.train, "test": self.test}

    @property
    def form(self) -> Form:
        first = self.test[0]
        if first.continuation:
            return "answers"
        return "two texts" if layout_of(first.words).second else "one text"

    @property
    def has_labels(self) -> bool:
        return self.classes != ANSWER_AND_FOIL

    @cached_property
    def needs_prompts(self) -> bool:
        """Whether only a language model can do it, as a classifier gets no answer or question."""
        asked = (row.continuation.question for row in self.test if row.continuation)
        return not self.has_labels or any(asked)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that results depend on, whatever the file format and the order of rows."""
        return digest(self.classes, [sorted(map(_content, own)) for own in self.splits.values()])


def _content(row: Row) -> tuple[object, ...]:
    content = str(row.sentence_idx), row.target, row.words, row.mask
    if row.is_plain:
        return content
    return *content, astuple(layout_of(row.words)), row.continuation and astuple(row.continuation)


def sentence_of(sentence_idx: int | str) -> str:
    """What the groups of one sentence share. They are sampled and resampled together."""
    return _GROUP_SUFFIX.sub("", str(sentence_idx))


def is_original(sentence_idx: int | str) -> bool:
    return str(sentence_idx).endswith(ORIGINAL)


def without_originals(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not is_original(row.sentence_idx)]


def numbered_apart(ids: Iterable[int | str]) -> list[int | str]:
    """Return ids that tell rows apart, and still show which were the same."""
    seen: Counter[int | str] = Counter()
    apart: list[int | str] = []
    for idx in ids:
        seen[idx] += 1
        apart.append(idx if seen[idx] == 1 else f"{idx}{FURTHER_ROW}{seen[idx]}")
    return apart if len(seen) == len(apart) else list(map(str, apart))


def text_key(words: Words) -> str:
    """Return the words without case and spaces. Rows with one key must not be in both splits."""
    return "".join("".join(words).casefold().split())


def sample_groups(rows: Sequence[Row], limit: int | None) -> list[Row]:
    """The rows of `limit` random groups. A larger limit keeps the groups of a smaller one."""
    return [row for group in _shuffled_groups(rows, "sample")[:limit] for row in group]


def shared_out(rows: Sequence[Row], count: int) -> list[set[str]]:
    """Return the ids of `count` shares of the sentences. A smaller sample has a part of each."""
    ids = (sentence_of(group[0].sentence_idx) for group in _shuffled_groups(rows, "sample"))
    sentences = list(dict.fromkeys(ids))
    return [set(sentences[share::count]) for share in range(count)]


def hold_out(rows: Sequence[Row], share: float, seed: int) -> tuple[list[Row], list[Row]]:
    """The rows that remain, and those of a random `share` of the groups (at least one)."""
    groups = _shuffled_groups(rows, seed)
    count = max(1, min(round(share * len(groups)), len(groups) - 1))
    kept, held = groups[count:], groups[:count]
    return [row for group in kept for row in group], [row for group in held for row in group]


def _shuffled_groups(rows: Sequence[Row], salt: int | str) -> list[list[Row]]:
    # Sorting by hash, unlike a shuffle, does not depend on the order in which rows were read.
    groups: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.target):
        groups.setdefault(str(row.sentence_idx), []).append(row)
    order = sorted(groups, key=lambda name: (digest(salt, sentence_of(name)), name))
    return [groups[name] for name in order]


def rows_text(rows: Sequence[RowId]) -> str:
    """Count rows in words, as in "3 rows (1 in test)"."""
    in_test = sum(split == "test" for split, _, _ in rows)
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return f"{count} ({in_test:,} in test)" if in_test else count


def flaw_where(
    splits: Splits, kind: str, treatment: str, has_it: Callable[[Row], bool]
) -> tuple[Flaw, ...]:
    """The flaw of the rows for which `has_it` holds, or nothing if there are none."""
    rows = tuple(
        (split, row.sentence_idx, row.target)
        for split in splits
        for row in splits[split]
        if has_it(row)
    )
    return (Flaw(kind, treatment, rows),) if rows else ()


def drop_misaligned(splits: Splits) -> tuple[Splits, tuple[Flaw, ...]]:
    """Leave out each group with a mask that does not fit: no one can tell which words it means."""
    kept = {}
    for split, rows in splits.items():
        broken = {row.sentence_idx for row in rows if len(row.mask) != len(row.words)}
        kept[split] = [row for row in rows if row.sentence_idx not in broken]
    longer, shorter = "mask longer than the sentence", "mask shorter than the sentence"
    return kept, (
        *flaw_where(splits, longer, "group left out", lambda row: len(row.mask) > len(row.words)),
        *flaw_where(splits, shorter, "group left out", lambda row: len(row.mask) < len(row.words)),
    )


def find_flaws(splits: Splits, class_count: int) -> tuple[Flaw, ...]:
    """The flaws of rows that stay in the dataset."""
    targets_of = defaultdict(set)
    for rows in splits.values():
        for row in rows:
            targets_of[row.words].add(row.target)
    tested = {row.target for row in splits["test"]}
    return (
        *flaw_where(splits, "empty mask", "not scored", lambda row: not any(row.mask)),
        *flaw_where(
            splits,
            "whitespace-only word",
            "the word scores 0; later words do not shift",
            lambda row: not all(map(str.strip, row.words)),
        ),
        *flaw_where(
            splits,
            "text also has another label",
            "kept",
            lambda row: len(targets_of[row.words]) > 1,
        ),
        *flaw_where(
            splits,
            "class missing from the test split",
            "trained on, never tested",
            lambda row: row.target not in tested,
        ),
        *_incomplete_groups(splits, class_count),
    )


def _incomplete_groups(splits: Splits, class_count: int) -> tuple[Flaw, ...]:
    """Where groups are meant to be whole, one that is not has lost a row or has a mistyped id."""
    sizes = Counter((split, row.sentence_idx) for split in splits for row in splits[split])
    rows = tuple(
        (split, row.sentence_idx, row.target)
        for split in splits
        for row in splits[split]
        if sizes[split, row.sentence_idx] < class_count
    )
    most_are_whole = 2 * sum(size == class_count for size in sizes.values()) > len(sizes)
    return (Flaw("group lacks a class", "kept", rows),) if rows and most_are_whole else ()


def is_shared(sentence_idx: int | str, target: int) -> bool:
    """Whether both twins have the same sentence, and so the same class, under these two."""
    return str(sentence_idx).endswith(SECOND_GROUP) == bool(target)


def are_twins(first: Dataset, second: Dataset) -> bool:
    """Whether their shared test rows have the same words, and another one masked."""
    has_second_groups = any(str(row.sentence_idx).endswith(SECOND_GROUP) for row in first.test)
    if not (has_second_groups and first.task == second.task):
        return False
    ours, theirs = (
        {
            (str(r.sentence_idx), r.target): r
            for r in own.test
            if is_shared(r.sentence_idx, r.target)
        }
        for own in (first, second)
    )
    pairs = [(ours[key], theirs[key]) for key in ours.keys() & theirs.keys()]
    return bool(pairs) and all(a.words == b.words and a.mask != b.mask for a, b in pairs)
