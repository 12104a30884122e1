"""Reading a user's table of texts with labels, for the builders that keep those labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gecobench.data.assembling import (
    SPLIT_COLUMNS,
    SPLIT_NAMES,
    UNSPLIT,
    WORD_COLUMNS,
    refuse_mixed_forms,
    word_column,
)
from gecobench.data.build import Build, InputFile, Options
from gecobench.data.dataset import Words
from gecobench.data.labels import label_columns
from gecobench.data.records import Record, find_columns, read_records, require_column
from gecobench.data.sources import dataset_name, read_description, read_splits
from gecobench.data.values import is_blank, is_word_list, parse_words
from gecobench.data.writing import DESCRIPTION
from gecobench.errors import InputError
from gecobench.tasks.texts import TEXT_COLUMNS, text_value
from gecobench.tasks.words import split_words

_TEXT_COLUMNS = tuple(dict.fromkeys((*TEXT_COLUMNS, *WORD_COLUMNS)))


@dataclass(frozen=True)
class Labelled:
    """A file, or a folder of a train and a test file."""

    parts: dict[str, list[Record]]
    """The records of each split, or those of the one part `UNSPLIT`."""
    columns: tuple[str, ...]
    """The one or two that hold text."""
    classes: tuple[str, ...]
    provenance: str
    """With `classes`, what a folder declares."""

    @property
    def records(self) -> list[Record]:
        return [record for part in self.parts.values() for record in part]

    def sources(self, read_as: str) -> list[InputFile]:
        named = " and ".join(map(repr, self.columns))
        files = dict.fromkeys(record.source for record in self.records)
        return [InputFile.of(Path(file), f"{read_as}, with the text in {named}") for file in files]


def dataset_paths(options: Options) -> list[Path]:
    """Return the inputs, each of which becomes a dataset with its name."""
    paths, names = options.paths, [dataset_name(path) for path in options.paths]
    for path, name in zip(paths, names, strict=True):
        if path.resolve().is_relative_to((options.out / name).resolve()):
            raise InputError(f"{path}: the build would go in its place; choose another --out")
    if len(names) > 1 and all(name.lower() in SPLIT_NAMES for name in names):
        raise InputError("each input becomes a dataset; for the splits of one, name their folder")
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError("two of the inputs have the same name; rename one")
    return paths


def joined(builds: Sequence[Build]) -> Build:
    return Build(
        datasets=tuple(dataset for one in builds for dataset in one.datasets),
        outcomes=[outcome for one in builds for outcome in one.outcomes],
        sources=[source for one in builds for source in one.sources],
        settings={name: value for one in builds for name, value in one.settings.items()},
        review=builds[0].review,
    )


def read_labelled(
    path: Path, options: Options, usual_pairs: Sequence[Sequence[str]], others: Sequence[str] = ()
) -> Labelled:
    """Read a table. Unless columns are named, one of `usual_pairs` comes before a single one."""
    named = [*options.columns, *filter(None, [options.label_column])]
    usual = [*_TEXT_COLUMNS, *(column for pair in usual_pairs for column in pair)]
    expected = (*named, *usual, *others, *label_columns(), *SPLIT_COLUMNS)
    if path.is_dir():
        parts = read_splits(path, expected, options.encoding)
    else:
        parts = {UNSPLIT: read_records(path, expected, options.encoding)}
    if not (records := [record for part in parts.values() for record in part]):
        raise InputError(f"{path}: no rows")
    columns = _text_columns(records, options.columns, usual_pairs)
    if options.label_column:
        label = require_column(records, [options.label_column])
        unused = {*find_columns(records, label_columns())} - {*columns}
        parts = {name: [_relabelled(r, label, unused) for r in own] for name, own in parts.items()}
    classes, provenance, _ = read_description(path / DESCRIPTION)
    return Labelled(parts, columns, classes, provenance)


def require_labels(given: Labelled) -> None:
    try:
        require_column(given.records, label_columns())
    except InputError as error:
        raise InputError(f"{error}. Name the column of labels with --label-column") from None


def _text_columns(
    records: Sequence[Record], named: Sequence[str], usual_pairs: Sequence[Sequence[str]]
) -> tuple[str, ...]:
    found = (find_columns(records, pair) for pair in usual_pairs)
    try:
        columns = [require_column(records, [name]) for name in named]
        columns = columns or next((pair for pair in found if len(pair) == 2), [])
        columns = columns or [word_column(records, _TEXT_COLUMNS)]
    except InputError as error:
        raise InputError(f"{error}. Name the column of text with --column, or two") from None
    if len(set(columns)) < len(columns) or len(columns) > 2:
        raise InputError("give --column once, or twice for two different columns")
    for column in columns:
        refuse_mixed_forms([own for own in records if not is_blank(own.get(column))], column)
    return tuple(columns)


def _relabelled(record: Record, column: str, unused: set[str]) -> Record:
    """Return the record with `column` as its only column of labels."""
    kept = {name: value for name, value in record.fields.items() if name not in unused}
    return replace(record, fields=kept | {"label": record.get(column)})


def words_in(record: Record, column: str) -> Words:
    """Return a cell's words: a list as it is, and a text as `split_words` splits it."""
    if is_blank(value := text_value(record, column)):
        return ()
    if isinstance(value, str) and not is_word_list(value):
        return record.parse(column, lambda text: parse_words(split_words(text)))
    return record.parse(column, parse_words)
