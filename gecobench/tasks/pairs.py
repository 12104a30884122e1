"""A user's own minimal pairs, which have text, a label and a pair id, masked where they differ.

Beside "I do not like it", the variant "I like it" has no word that gives its class away. The empty
mask that such an insertion leaves is no flaw.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, compress
from pathlib import Path
from typing import TYPE_CHECKING

from gecobench.data.assembling import (
    GROUP_COLUMNS,
    SPLIT_COLUMNS,
    SPLIT_NAMES,
    UNSPLIT,
    WORD_COLUMNS,
    Placed,
    Table,
    read_table,
    refuse_mixed_forms,
    refuse_unusable,
    word_column,
)
from gecobench.data.build import (
    Build,
    Builder,
    Group,
    InputFile,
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
from gecobench.data.labels import label_columns
from gecobench.data.records import Record, read_records, require_column
from gecobench.data.sources import dataset_name, read_description, read_splits
from gecobench.data.task import Finding, Task
from gecobench.data.values import appearance, is_blank, is_word_list, parse_words, visible
from gecobench.data.writing import DESCRIPTION
from gecobench.errors import InputError
from gecobench.tasks.texts import TEXT_COLUMNS, is_punctuation, split_words, text_value

if TYPE_CHECKING:
    import numpy as np

Mask = tuple[bool, ...]

_MOST_TOKENS, _MOST_VARIANTS = 2_000, 20
"""An alignment takes time and memory by the product of two lengths."""
_MOST_MASKED = 2 / 3
_NOT_MINIMAL = "not a minimal pair"
_ARTICLES = {"a", "an"}

_TEXT_COLUMNS = tuple(dict.fromkeys((*TEXT_COLUMNS, *WORD_COLUMNS)))
_PAIR_COLUMNS = ("pair_id", "pair", "pair_idx", "pair_index", "pair_number", "pair_no")
# Beside a pair's id, the others may well number the rows.
_ID_COLUMNS = tuple(dict.fromkeys((*_PAIR_COLUMNS, *GROUP_COLUMNS, "item_id", "item", "id")))

_MASKS = "gecobench masked the words in which a sentence's variants differ."
_LACKING = "A variant that only lacks inserted words has no mask, and is not scored."


def _build(options: Options) -> Build:
    """Build a dataset from each table, or folder of a train and a test table."""
    paths, names = options.paths, [dataset_name(path) for path in options.paths]
    for path, name in zip(paths, names, strict=True):
        if path.resolve().is_relative_to((options.out / name).resolve()):
            raise InputError(f"{path}: the build would go in its place; choose another --out")
    if options.max_tokens > _MOST_TOKENS:
        raise InputError(f"--max-tokens is at most {_MOST_TOKENS:,} for pairs")
    if len(names) > 1 and all(name.lower() in SPLIT_NAMES for name in names):
        raise InputError("each input becomes a dataset; for the splits of one, name their folder")
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError("two of the inputs have the same name; rename one")
    builds = [_build_one(path, options) for path in paths]
    return Build(
        datasets=tuple(dataset for one in builds for dataset in one.datasets),
        outcomes=[outcome for one in builds for outcome in one.outcomes],
        sources=[source for one in builds for source in one.sources],
        settings={name: value for one in builds for name, value in one.settings.items()},
        review=Review(shows_sources=False),
    )


def _build_one(path: Path, options: Options) -> Build:
    name, max_tokens, seed = dataset_name(path), options.max_tokens, options.seed
    columns = _TEXT_COLUMNS if options.column is None else (options.column,)
    table, declared = _read(path, columns, options.encoding)
    words, sources = _read_words([entry.record for entry in table.entries], columns)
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
    return Build(datasets, [outcome for _, outcome in outcomes], sources, settings)


def _read(path: Path, columns: Sequence[str], encoding: str | None) -> tuple[Table, str]:
    """The table, and the provenance that a folder declares."""
    expected = (*columns, *_ID_COLUMNS, *label_columns(), *SPLIT_COLUMNS)
    classes, provenance, _ = read_description(path / DESCRIPTION)
    if path.is_dir():
        parts = read_splits(path, expected, encoding)
    else:
        parts = {UNSPLIT: read_records(path, expected, encoding)}
    for records in filter(None, parts.values()):
        require_column(records, _ID_COLUMNS)
    table = read_table(parts, str(path), classes, _ID_COLUMNS)
    if len(table.labels.classes) < 2:
        raise InputError(f"{path}: every row has the same class; a pair needs two")
    return table, provenance


def _read_words(
    records: Sequence[Record], columns: Sequence[str]
) -> tuple[list[Words], list[InputFile]]:
    words, sources = [], []
    for file in dict.fromkeys(record.source for record in records):
        own = [record for record in records if record.source == file]
        try:
            column = word_column(own, columns)
        except InputError as error:
            raise InputError(f"{error}. Name the column of text with --column") from None
        sources.append(InputFile.of(Path(file), f"minimal pairs, with the text in {column!r}"))
        given = [record for record in own if not is_blank(record.get(column))]
        refuse_mixed_forms(given, column)
        words += [_words(record, column) for record in own]
    return words, sources


def _words(record: Record, column: str) -> Words:
    if is_blank(value := text_value(record, column)):
        return ()
    if isinstance(value, str) and not is_word_list(value):
        return record.parse(column, lambda text: parse_words(split_words(text)))
    return record.parse(column, parse_words)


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
    reused = {idx for (idx, _), count in uses.items() if count > 1}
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
            f"as in {unrelated[0].source.place}; a pair's id must join variants of one sentence, "
            "with spaces between their words"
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
    only_article = [
        {words[index] for index in own} <= _ARTICLES
        for words, own in zip((first, second), places, strict=True)
    ]
    if all(only_article):
        return places
    return [set() if alone else own for own, alone in zip(places, only_article, strict=True)]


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
    builder=Builder(
        _build,
        max_tokens=500,
        advice="To make masks for minimal pairs: gecobench build FILE --task pairs --out DIR",
    ),
    checks=(_check_insertions,),
    find_flaws=_flaws,
)
