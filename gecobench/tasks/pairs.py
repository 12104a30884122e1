"""A user's own minimal pairs, masked where they differ.

A table has a row for each variant, with its label and a pair id, or two columns of variants.

Beside "I do not like it", the variant "I like it" has no word that gives its class away. The empty
mask that such an insertion leaves is no flaw.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, compress, count
from pathlib import Path
from typing import TYPE_CHECKING

from gecobench.data.assembling import (
    GROUP_COLUMNS,
    SPLIT_COLUMNS,
    UNSPLIT,
    Placed,
    Table,
    read_table,
    refuse_unusable,
)
from gecobench.data.build import (
    OF_TEXT,
    Build,
    Builder,
    Group,
    Options,
    Review,
    Skipped,
    SourceSentence,
    UnsafeError,
    provenance_of,
    require_distinct,
    require_new,
    split_rows,
)
from gecobench.data.dataset import (
    Dataset,
    Flaw,
    Row,
    RowId,
    Splits,
    Words,
    find_flaws,
    rows_text,
    text_key,
)
from gecobench.data.records import Record, find_columns, require_column
from gecobench.data.sources import dataset_name
from gecobench.data.task import Finding, Task
from gecobench.data.values import appearance, visible
from gecobench.errors import InputError
from gecobench.tasks.labelled import (
    Labelled,
    dataset_paths,
    joined,
    read_labelled,
    require_labels,
    words_in,
)
from gecobench.tasks.texts import unused_labels
from gecobench.tasks.words import is_punctuation

if TYPE_CHECKING:
    import numpy as np

Mask = tuple[bool, ...]

_MOST_TOKENS, _MOST_VARIANTS = 2_000, 20
"""An alignment takes time and memory by the product of two lengths."""
_MOST_MASKED = 2 / 3
_NOT_MINIMAL = "not a minimal pair"
_ARTICLES = {"a", "an"}

_SIDE_BY_SIDE = (("sentence_good", "sentence_bad"), ("sent_more", "sent_less"))
"""The columns of BLiMP and its relatives, and those of CrowS-Pairs."""
_PAIR_COLUMNS = ("pair_id", "pair", "pair_idx", "pair_index", "pair_number", "pair_no")
# Beside a pair's id, the others may well number the rows.
_ID_COLUMNS = tuple(dict.fromkeys((*_PAIR_COLUMNS, *GROUP_COLUMNS, "item_id", "item", "id")))

_MASKS = "gecobench masked the words in which a sentence's variants differ."
_LACKING = "A variant that only lacks inserted words has no mask, and is not scored."


def _build(options: Options) -> Build:
    """Build a dataset from each table, or folder of a train and a test table."""
    if options.max_tokens > _MOST_TOKENS:
        raise InputError(f"--max-tokens is at most {_MOST_TOKENS:,} for pairs")
    return joined([_build_one(path, options) for path in dataset_paths(options)])


def _build_one(path: Path, options: Options) -> Build:
    name, max_tokens, seed = dataset_name(path), options.max_tokens, options.seed
    given = read_labelled(path, options, _SIDE_BY_SIDE, _ID_COLUMNS)
    if given.columns[1:]:
        remark = unused_labels(given.records, path, "a variant's class is the name of its column")
        sources, given = given.sources(f"minimal pairs{remark}"), _one_variant_a_row(given)
    else:
        sources = given.sources("minimal pairs")
    table, declared = _table(given, path), given.provenance
    words = [words_in(entry.record, given.columns[0]) for entry in table.entries]
    outcomes = list(_outcomes(name, table, words, max_tokens))
    _refuse_mostly_unrelated([outcome for _, outcome in outcomes], path)
    splits: dict[str, list[Row]] = {entry.split: [] for entry in table.entries}
    for split, outcome in outcomes:
        splits[split] += outcome.rows[name] if isinstance(outcome, Group) else ()

    if UNSPLIT in splits:
        (train, test), settings = split_rows(splits[UNSPLIT], seed), options.settings
    elif seed:
        raise InputError(f"{path}: has its own splits, so there is nothing for --seed to decide")
    else:
        train, test = tuple(splits["train"]), tuple(splits["test"])
        settings = {"max tokens": max_tokens}
    dataset = Dataset(name, table.labels.classes, train, test, task=PAIRS.name)
    if train and test:  # If not, saving says why there are too few.
        refuse_unusable(dataset.splits, dataset.classes, str(path), " that could be kept")
    lacking = _LACKING if _lacking_insertion(dataset.splits) else ""
    provenance = provenance_of(declared, options.provenance, table.note, _MASKS, lacking)
    datasets = (replace(dataset, provenance=provenance),)
    kept, review = [outcome for _, outcome in outcomes], Review(shows_sources=False)
    return Build(datasets, kept, sources, settings, review=review)


def _one_variant_a_row(given: Labelled) -> Labelled:
    """Return a table of two columns of variants as one of text, label and pair id."""
    splits, numbers = find_columns(given.records, SPLIT_COLUMNS), count()

    def variants(record: Record) -> Iterator[Record]:
        shared = {"pair_id": next(numbers)} | {name: record.get(name) for name in splits}
        for column in given.columns:
            own = {"text": words_in(record, column), "label": column}
            yield replace(record, fields=shared | own)

    parts = {name: [*chain.from_iterable(map(variants, own))] for name, own in given.parts.items()}
    return replace(given, parts=parts, columns=("text",), classes=given.columns)


def _table(given: Labelled, path: Path) -> Table:
    for records in filter(None, given.parts.values()):
        try:
            require_column(records, _ID_COLUMNS)
        except InputError as error:
            remedy = "If a row holds both variants, give --column for each"
            raise InputError(f"{error}. {remedy}") from None
    require_labels(given)
    table = read_table(given.parts, str(path), given.classes, _ID_COLUMNS)
    if len(table.labels.classes) < 2:
        raise InputError(f"{path}: every row has the same class; a pair needs two")
    return table


def _outcomes(
    name: str, table: Table, words: Sequence[Words], max_tokens: int
) -> Iterator[tuple[str, Group | Skipped]]:
    """Each group's split, and what became of it."""
    groups: dict[tuple[str, int | str], list[tuple[Placed, Words]]] = {}
    for entry, own in zip(table.entries, words, strict=True):
        groups.setdefault((entry.split, entry.sentence_idx), []).append((entry, own))
    _refuse_divided(table.entries)
    first_places: dict[str, str] = {}
    for (split, idx), members in groups.items():
        first = members[0][0].record
        if len(members) > _MOST_VARIANTS:
            raise first.error(
                f"the pair {idx!r} has {len(members):,} variants, over the limit of "
                f"{_MOST_VARIANTS}; see that the columns of label and pair id are the right ones"
            )
        members.sort(key=lambda member: member[0].target)
        targets, variants = [entry.target for entry, _ in members], [own for _, own in members]
        text = " | ".join(" ".join(own) for own in variants)
        source = SourceSentence(text, f"{Path(first.source).name}, {first.unit} {first.number}")
        try:
            masks = _masks(variants, [table.labels.classes[t] for t in targets], max_tokens)
            require_new(map(text_key, variants), source.place, first_places)
        except UnsafeError as error:
            yield split, Skipped(source, *error.args)
        else:
            rows = [Row(*row, idx) for row in zip(variants, masks, targets, strict=True)]
            yield split, Group(source, {name: rows})


def _masks(variants: Sequence[Words], classes: Sequence[str], max_tokens: int) -> list[Mask]:
    if not all("".join(words).strip() for words in variants):
        raise UnsafeError("no text")
    if len(variants) < 2:
        raise UnsafeError("no other variant")
    if max(map(len, variants)) > max_tokens:
        raise UnsafeError("too long")
    require_distinct(compared(variants), classes)
    masks = masks_of(variants)
    masked, total = sum(map(sum, masks)), sum(map(len, masks))
    if masked > _MOST_MASKED * total:
        raise UnsafeError(_NOT_MINIMAL, f"{masked} of {total} words differ")
    return masks


def _refuse_divided(entries: Sequence[Placed]) -> None:
    """Refuse a pair with variants in two splits. Splits may each number their pairs from 0."""
    uses = Counter((entry.sentence_idx, entry.target) for entry in entries)
    reused = {idx for (idx, _), times in uses.items() if times > 1}
    firsts: dict[int | str, Placed] = {}
    for entry in entries:
        first = firsts.setdefault(entry.sentence_idx, entry)
        if first.split != entry.split and entry.sentence_idx not in reused:
            raise entry.record.error(
                f"the pair {entry.sentence_idx!r} is in the {entry.split} split here and in the "
                f"{first.split} split in {first.record.place}; keep a pair's variants in one split"
            )


def _refuse_mostly_unrelated(outcomes: Sequence[Group | Skipped], path: Path) -> None:
    """Refuse ids that do not join variants. A group that looks minimal then does so by luck."""
    unrelated = [one for one in outcomes if isinstance(one, Skipped) and one.reason == _NOT_MINIMAL]
    if 2 * len(unrelated) > len(outcomes):
        raise InputError(
            f"{path}: {len(unrelated):,} of {len(outcomes):,} pairs differ in most of their words, "
            f"as in {unrelated[0].source.place}; a pair's id must join variants of one sentence"
        )


def compared(variants: Sequence[Words]) -> list[Words]:
    """The variants as they are compared: without the differences that say nothing of a class.

    Those are a word's first capital, which an insertion at the start takes away, the form of
    characters that look the same, and a final full stop where another variant has no mark at all.
    """
    plain = [tuple(map(_spelling, words)) for words in variants]
    if all(is_punctuation(words[-1]) for words in plain):
        return plain
    return [words[:-1] if words[-1] == "." else words for words in plain]


def masks_of(variants: Sequence[Words]) -> list[Mask]:
    """For each variant, the words in which it differs from any other."""
    plain = compared(variants)
    masked: list[set[int]] = [set() for _ in variants]
    for first, second in combinations(range(len(plain)), 2):
        ours, theirs = _differences(plain[first], plain[second])
        masked[first] |= ours
        masked[second] |= theirs
    return [
        tuple(index in own for index in range(len(words)))
        for words, own in zip(variants, masked, strict=True)
    ]


def _spelling(word: str) -> str:
    word = visible(word)
    return appearance(word[:1].lower() + word[1:])


def _differences(first: Words, second: Words) -> list[set[int]]:
    """Return where each sentence is `edited`. Beside "an old car", "a car" only lacks a word."""
    places = [set(compress(range(len(mask)), mask)) for mask in edited(first, second)]
    ours, theirs = (
        {words[at] for at in own} for words, own in zip((first, second), places, strict=True)
    )
    if len(first) < len(second) and ours <= _ARTICLES and theirs & _ARTICLES:
        return [set(), places[1]]
    if len(second) < len(first) and theirs <= _ARTICLES and ours & _ARTICLES:
        return [places[0], set()]
    return places


def edited(first: Sequence[str], second: Sequence[str]) -> list[np.ndarray]:
    """In each sentence, the words that some best edit into the other one touches.

    An edit replaces, inserts and deletes words. The best keep the most words, and then take the
    fewest steps. Using all of them leaves nothing to chance where a word repeats or moves.
    """
    import numpy as np

    ids = {word: number for number, word in enumerate((*first, *second))}
    differ = np.not_equal.outer([ids[word] for word in first], [ids[word] for word in second])
    # A replacement is cheaper than two gaps, but all such savings are not worth one kept word.
    gap = len(first) + 1
    costs = differ * (2 * gap - 1)
    before, after = _distances(costs, gap), _distances(costs[::-1, ::-1], gap)[::-1, ::-1]
    best = before[-1, -1]
    replaced = differ & (before[:-1, :-1] + costs + after[1:, 1:] == best)
    deleted = before[:-1] + gap + after[1:] == best
    inserted = before[:, :-1] + gap + after[:, 1:] == best
    return [replaced.any(1) | deleted.any(1), replaced.any(0) | inserted.any(0)]


def _distances(costs: np.ndarray, gap: int) -> np.ndarray:
    """The least cost of editing the first i words of one sentence into the first j of the other."""
    import numpy as np

    gaps = gap * np.arange(costs.shape[1] + 1)
    table = np.tile(gaps, (len(costs) + 1, 1))
    for i, row in enumerate(costs, 1):
        table[i, 0] = gap * i
        table[i, 1:] = np.minimum(table[i - 1, :-1] + row, table[i - 1, 1:] + gap)
        # Then any run of insertions along the row.
        table[i] = np.minimum.accumulate(table[i] - gaps) + gaps
    return table


def _lacking_insertion(splits: Splits) -> tuple[RowId, ...]:
    """Return the rows that have an empty mask while another variant has not."""
    masked = {(name, row.sentence_idx) for name in splits for row in splits[name] if any(row.mask)}
    return tuple(
        (name, row.sentence_idx, row.target)
        for name in splits
        for row in splits[name]
        if not any(row.mask) and (name, row.sentence_idx) in masked
    )


def _flaws(splits: Splits, class_count: int) -> tuple[Flaw, ...]:
    """Return the usual flaws, without the empty masks that insertions leave."""
    expected = set(_lacking_insertion(splits))
    flaws = (
        replace(flaw, rows=tuple(row for row in flaw.rows if row not in expected))
        if flaw.kind == "empty mask"
        else flaw
        for flaw in find_flaws(splits, class_count)
    )
    return tuple(flaw for flaw in flaws if flaw.rows)


def _check_insertions(dataset: Dataset) -> Finding:
    rows = _lacking_insertion(dataset.splits) if dataset.task == PAIRS.name else ()
    lines = [
        f"variants that only lack inserted words: {rows_text(rows)}",
        "As expected, they have no mask. They are trained on and classified, but not scored.",
    ]
    return Finding(
        "lacking_insertion", rows, "Insertions", lines if rows else [], before_flaws=True
    )


PAIRS = Task(
    name="pairs",
    version=1,
    mask="any",
    about=(
        "A text's variants have different classes, and the mask is the words in which they differ."
    ),
    builder=Builder(
        _build,
        max_tokens=500,
        takes=(*OF_TEXT, "label_column"),
        advice="To make masks for minimal pairs: gecobench build FILE --task pairs --out DIR",
    ),
    checks=(_check_insertions,),
    find_flaws=_flaws,
)
