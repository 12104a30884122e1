"""Building a dataset from a user's own minimal pairs, which have text, a label and a pair id."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gecobench.data.assembling import (
    GROUP_COLUMNS,
    SPLIT_COLUMNS,
    SPLIT_NAMES,
    UNSPLIT,
    WORD_COLUMNS,
    Entry,
    Table,
    read_table,
    refuse_mixed_forms,
    refuse_unusable,
    word_column,
)
from gecobench.data.dataset import TEST_SHARE, Dataset, Row
from gecobench.data.insertions import lacking_insertion
from gecobench.data.labels import LABEL_COLUMNS
from gecobench.data.reading import dataset_name, read_description, read_splits
from gecobench.data.records import Record, read_records, require_column
from gecobench.data.values import is_blank, is_word_list, parse_words
from gecobench.data.writing import DESCRIPTION
from gecobench.errors import InputError
from gecobench.tasks import PAIRS
from gecobench.tasks.alignment import compared, masks_of
from gecobench.tasks.build import (
    Build,
    Group,
    Options,
    Skipped,
    Source,
    UnsafeError,
    finished,
    require_distinct,
    require_new,
    split_dataset,
)
from gecobench.tasks.texts import TEXT_COLUMNS, SourceSentence, Words, split_words, text_value

MAX_TOKENS = 500
"""The default. An alignment takes time and memory by the product of two lengths."""
_MOST_TOKENS, _MOST_VARIANTS = 2_000, 20
_MOST_MASKED = 2 / 3
_NOT_MINIMAL = "not a minimal pair"

_TEXT_COLUMNS = tuple(dict.fromkeys((*TEXT_COLUMNS, *WORD_COLUMNS)))
_PAIR_COLUMNS = ("pair_id", "pair", "pair_idx", "pair_index", "pair_number", "pair_no")
# Beside a pair's id, the others may well number the rows.
_ID_COLUMNS = tuple(dict.fromkeys((*_PAIR_COLUMNS, *GROUP_COLUMNS, "item_id", "item", "id")))

_MASKS = "gecobench masked the words in which a sentence's variants differ."
_LACKING = "A variant that only lacks inserted words has no mask, and is not scored."


def build_pairs(paths: Sequence[Path], options: Options) -> Build:
    """A dataset for each table, or folder of a train and a test table."""
    if options.max_tokens > _MOST_TOKENS:
        raise InputError(f"--max-tokens is at most {_MOST_TOKENS:,} for pairs")
    names = [dataset_name(path) for path in paths]
    if len(names) > 1 and all(name.lower() in SPLIT_NAMES for name in names):
        raise InputError("each input becomes a dataset; for the splits of one, name their folder")
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError("two of the inputs have the same name; rename one")
    builds = [_build_one(path, options) for path in paths]
    return Build(
        datasets=sum((one.datasets for one in builds), ()),
        groups=sum((one.groups for one in builds), ()),
        skipped=sum((one.skipped for one in builds), ()),
        sources=sum((one.sources for one in builds), ()),
        settings={name: value for one in builds for name, value in one.settings.items()},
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

    classes, settings = table.labels.classes, dict[str, object]({"max tokens": max_tokens})
    if UNSPLIT in splits:
        dataset = split_dataset(name, classes, splits[UNSPLIT], seed)
        settings |= {"seed": seed, "test share": TEST_SHARE}
    elif seed:
        raise InputError(f"{path}: has its own splits, so there is nothing for --seed to decide")
    else:
        dataset = Dataset(name, classes, tuple(splits["train"]), tuple(splits["test"]))
    if dataset.train and dataset.test:  # If not, saving says why there are too few.
        refuse_unusable(_splits(dataset), classes, str(path), " that could be kept")
    lacking = _LACKING * bool(lacking_insertion(_splits(dataset), PAIRS.name))
    notes = (declared, options.provenance, table.note, _MASKS, lacking)
    dataset = finished(replace(dataset, task=PAIRS.name), *notes)
    return Build.of([dataset], [outcome for _, outcome in outcomes], sources, settings)


def _splits(dataset: Dataset) -> dict[str, Sequence[Row]]:
    return {"train": dataset.train, "test": dataset.test}


def _read(path: Path, columns: Sequence[str], encoding: str | None) -> tuple[Table, str]:
    """The table, and the provenance that a folder declares."""
    expected = (*columns, *_ID_COLUMNS, *LABEL_COLUMNS, *SPLIT_COLUMNS)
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
) -> tuple[list[Words], list[Source]]:
    words, sources = [], []
    for file in dict.fromkeys(record.source for record in records):
        own = [record for record in records if record.source == file]
        try:
            column = word_column(own, columns)
        except InputError as error:
            raise InputError(f"{error}. Name the column of text with --column") from None
        sources.append(Source.of(Path(file), f"minimal pairs, with the text in {column!r}"))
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
    groups: dict[tuple[str, int | str], list[tuple[Entry, Words]]] = {}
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
            require_new(map(_key, variants), source.place, first_places)
        except UnsafeError as error:
            yield split, Skipped(source, *error.args)
        else:
            rows = [Row(*row, idx) for row in zip(variants, masks, targets, strict=True)]
            yield split, Group(source, {name: rows})


def _masks(
    variants: Sequence[Words], classes: Sequence[str], max_tokens: int
) -> list[tuple[bool, ...]]:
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


def _key(words: Words) -> str:
    """Equal for texts that `check` would report as leaking from one split to the other."""
    return "".join("".join(words).casefold().split())


def _refuse_divided(entries: Sequence[Entry]) -> None:
    """Splits may each number their pairs from 0, but a split by rows tears pairs apart."""
    uses = Counter((entry.sentence_idx, entry.target) for entry in entries)
    reused = {idx for (idx, _), count in uses.items() if count > 1}
    firsts: dict[int | str, Entry] = {}
    for entry in entries:
        first = firsts.setdefault(entry.sentence_idx, entry)
        if first.split != entry.split and entry.sentence_idx not in reused:
            raise entry.record.error(
                f"the pair {entry.sentence_idx!r} is in the {entry.split} split here and in the "
                f"{first.split} split in {first.record.place}; keep a pair's variants in one split"
            )


def _refuse_mostly_unrelated(outcomes: Sequence[Group | Skipped], path: Path) -> None:
    """Then the ids do not join variants, and a group that looks minimal does so by luck."""
    unrelated = [one for one in outcomes if isinstance(one, Skipped) and one.reason == _NOT_MINIMAL]
    if 2 * len(unrelated) > len(outcomes):
        raise InputError(
            f"{path}: {len(unrelated):,} of {len(outcomes):,} pairs differ in most of their words, "
            f"as in {unrelated[0].source.place}; a pair's id must join variants of one sentence, "
            "with spaces between their words"
        )
