"""Attributions made elsewhere: reading a file of them, and keeping it in a run folder's `added/`.

They cannot be computed again, so no run removes them. Each kept file remembers the data and the
weights that it explains, and joins a run's tables only while those are the run's own.
"""

import json
import reprlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from math import isfinite, nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gecobench.data.dataset import Dataset, Row
from gecobench.data.layout import two_texts
from gecobench.data.records import Record, find_columns, read_records, require_column
from gecobench.data.values import (
    appearance,
    is_blank,
    parse_name,
    parse_numbers,
    parse_words,
    visible,
    whole_number,
)
from gecobench.errors import InputError, unknown_name
from gecobench.files import replacing
from gecobench.hashing import digest
from gecobench.results.record import CELL, REFERENCES, CellRecord, MethodRecord, Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import ROW, add_metrics, has_mask, model_free_metrics, signed_shares
from gecobench.validation import find_name

_REQUIRED = (("sentence_idx",), ("target",), ("attribution", "attributions"))
_COSTS = ("passes", "seconds")
_MOST_NAMED = 5

Key = tuple[str, int]
"""A row's `sentence_idx` as text, and its target."""

_FORMAT_VERSION = 1
_NOTE = "Computed outside gecobench and added from a file, so unchecked on random weights."
_PARTIAL = " It lacks some of the rows that the other methods have."


@dataclass(frozen=True, eq=False)
class Attributions:
    source: str
    dataset: Dataset
    table: pd.DataFrame
    """sentence_idx, target, the attribution and its signed form, prediction, costs."""
    left_out: int
    """The rows that belong to a group which the dataset leaves out."""


def read_file(path: str | Path, encoding: str | None = None) -> list[Record]:
    records = read_records(path, [name for names in _REQUIRED for name in names], encoding)
    if not records:
        raise InputError(f"{path}: no rows")
    return records


def by_classifier(records: list[Record]) -> dict[tuple[str | None, ...], list[Record]]:
    """Part the records by their dataset, model, regime and seed. None stands for no such column."""
    columns = [next(iter(find_columns(records, [axis])), None) for axis in CELL]
    found = defaultdict(list)
    for record in records:
        found[tuple(own and record.parse(own, parse_name) for own in columns)].append(record)
    return found


def read_attributions(path: str | Path, records: list[Record], dataset: Dataset) -> Attributions:
    """Return these rows of a file. One error names the faulty ones, to be mended in one go."""
    reader = _Reader(records, dataset)
    rows, faults = [], []
    for record in records:
        try:
            rows.append(reader.read(record))
        except InputError as error:
            faults.append(str(error).removeprefix(f"{record.source}, "))
    if faults:
        raise InputError(f"{path}, {some(faults)}")
    table = pd.DataFrame([row for row in rows if row])
    if table.empty:
        raise InputError(f"{path}: every row is of a group that {dataset.name} leaves out")
    return Attributions(str(path), dataset, table, left_out=len(rows) - len(table))


def some(parts: list[str]) -> str:
    """The first few of `parts`, for a message of one line."""
    rest = len(parts) - _MOST_NAMED
    return "; ".join(parts[:_MOST_NAMED]) + (f"; and {rest:,} more" if rest > 0 else "")


class _Reader:
    def __init__(self, records: list[Record], dataset: Dataset) -> None:
        self.dataset = dataset
        if not dataset.has_labels:  # Its target is always 0.
            for record in records:
                record.fields.setdefault("target", 0)
        self.idx, self.target, self.scores = (require_column(records, n) for n in _REQUIRED)
        self.words = find_columns(records, ["sentence", "words", "prompt"])
        self.prediction = find_columns(records, ["prediction"])
        self.costs = find_columns(records, _COSTS)
        self.numbers = _class_numbers(records, self.target, dataset)
        self.rows = {(str(row.sentence_idx), row.target): row for row in dataset.test}
        self.ids = {idx for idx, _ in self.rows}
        self.spelt = {appearance(name): name for name in (*self.ids, *dataset.classes)}
        flawed = (row for flaw in dataset.flaws for row in flaw.rows)
        self.dropped = {str(idx) for split, idx, _ in flawed if split == "test"} - self.ids
        self.seen: dict[Key, Record] = {}

    def read(self, record: Record) -> dict[str, Any] | None:
        """The record's values, or None if the dataset leaves its group out."""
        idx, target = record.parse(self.idx, self._id), record.parse(self.target, self._class)
        if idx in self.dropped:
            return None
        try:
            row = self._row(record, (idx, target))
            scores = self._scores(record, row)
        except ValueError as error:
            cause = str(error).removeprefix(f"{record.place}: ")
            raise record.error(f"sentence_idx {idx}, target {target}: {cause}") from None
        return (
            {"sentence_idx": row.sentence_idx, "target": target}
            | {"attribution": np.abs(scores), "signed_attribution": scores}
            | {column: record.parse(column, self._class) for column in self.prediction}
            | {cost: record.parse(cost, _cost) for cost in self.costs if cost in record.fields}
        )

    def _name(self, value: object) -> str:
        """An id or a class as the dataset spells it, if it has one that looks the same."""
        name = parse_name(value)
        if name in self.ids or name in self.dataset.classes:
            return name
        return self.spelt.get(appearance(name), visible(name))

    def _id(self, value: object) -> str:
        name = self._name(value)
        number = whole_number(name)
        return name if name in self.ids or number is None else str(number)

    def _class(self, value: object) -> int:
        name, classes = self._name(value), self.dataset.classes
        if (number := whole_number(name)) in self.numbers:
            return self.numbers.index(number)
        # Names are matched without their hyphens, and -1 is not the class "1".
        if (number is None or name in classes) and (known := find_name(name, classes)):
            return classes.index(known)
        choices = ", ".join(
            f"{n} ({known})" for n, known in zip(self.numbers, classes, strict=True)
        )
        raise ValueError(f"{reprlib.repr(name)} is not one of {choices}")

    def _row(self, record: Record, key: Key) -> Row:
        if key not in self.rows:
            raise ValueError(f"no such row in the test split of {self.dataset.name}")
        if (first := self.seen.setdefault(key, record)) is not record:
            raise ValueError(f"duplicate of {first.unit} {first.number}")
        row = self.rows[key]
        for column in self.words:
            if not is_blank(record.get(column)):
                given = record.parse(column, parse_words)
                opening, _ = two_texts(row.words)
                _check_words(given, opening if _letters(given) == _letters(opening) else row.words)
        return row

    def _scores(self, record: Record, row: Row) -> np.ndarray:
        scores = np.array(record.parse(self.scores, parse_numbers))
        if len(scores) != len(row.words):
            raise ValueError(f"misaligned: {len(scores)} scores for {len(row.words)} words")
        if not (finite := np.isfinite(scores)).all():
            kind = "NaN" if np.isnan(scores[finite.argmin()]) else "infinite"
            raise ValueError(f"score {finite.argmin() + 1} is {kind}")
        # A whitespace-only word scores 0 for every method.
        return signed_shares(scores * [bool(word.strip()) for word in row.words])


def _class_numbers(records: list[Record], column: str, dataset: Dataset) -> Sequence[int]:
    """The file's number for each class: the dataset's source may count from 1, or from -1."""
    targets, source = range(len(dataset.classes)), dataset.label_numbers
    used = {whole_number(visible(str(record.get(column)))) for record in records} - {None}
    if not source or not used <= set(source):
        return targets
    if used <= set(targets) and any(source[n] != n for n in targets if n in used):
        raise InputError(
            f"{records[0].source}: the targets may count classes from 0, or as the data does "
            f"({', '.join(map(str, source))}); give class names instead"
        )
    return source


def _check_words(given: Sequence[str], expected: Sequence[str]) -> None:
    """Refuse another sentence. Letter case and spacing may differ, as in running text."""
    if _letters(given) != _letters(expected):
        raise ValueError(f"misaligned: the data's sentence is {' '.join(expected)[:80]!r}")


def _letters(words: Sequence[str]) -> str:
    return "".join("".join(words).lower().split())


def _cost(value: object) -> float:
    if is_blank(value):
        return nan
    (number,) = parse_numbers([value])
    if not isfinite(number) or number < 0:
        raise ValueError(f"expected a number from 0 up, found {number}")
    return number


@dataclass(frozen=True)
class Placement:
    """Where a file of attributions belongs: its method, and the classifier that it explains."""

    method: str
    dataset: str
    model: str
    regime: str
    seed: int
    fingerprint: str
    weights: str | None

    @property
    def classifier(self) -> tuple[str, str, str]:
        return self.dataset, self.model, self.regime


def find_placement(
    run: Run, method: str, fingerprints: Collection[str], **wanted: str | int | None
) -> Placement:
    """The run's one cell that fits `wanted`, where an axis may be None if there is no choice."""
    own = [name for name, entry in run.methods.items() if not entry.added]
    taken = {text.lower() for name in own for text in (name, run.title("method", name))}
    if method.lower() in taken | set(REFERENCES):
        raise InputError(f"the name {method!r} belongs to another method; give --name")
    cells = [
        cell
        for cell in run.cells
        if run.datasets[cell.dataset].fingerprint_of(cell.seed) in fingerprints
    ]
    if not cells:
        raise InputError(f"the data is none of the run's datasets: {', '.join(run.datasets)}")
    for axis, name in wanted.items():
        cells = _narrowed(run, cells, axis, name)
    cell = next(cell for cell in cells if cell.step is None)
    fingerprint = run.datasets[cell.dataset].fingerprint_of(cell.seed)
    return Placement(method, *cell.classifier, cell.seed, fingerprint, cell.weights)


def keep(folder: Path, placed: Placement, attributions: pd.DataFrame) -> None:
    """Store `attributions`, in place of earlier ones with the same placement."""
    table = pa.Table.from_pandas(attributions, preserve_index=False)
    described = {"format_version": _FORMAT_VERSION, "origin": asdict(placed)}
    table = table.replace_schema_metadata({"gecobench": json.dumps(described)})
    with replacing(folder / "added" / f"{digest(asdict(placed))}.parquet") as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def with_added(results: Outcome, folder: Path) -> Outcome:
    """`results` with the folder's added attributions, on the rows that the run explains."""
    paths = sorted(folder.glob("added/*.parquet"))
    if not paths:
        return results
    kept, notes = _read_all(paths)
    own = _without(results, {placed.method for placed, _ in kept})
    methods, tables = dict(own.description.methods), [own.scores]
    partial = set()
    for placed, attributions in sorted(kept, key=lambda pair: pair[0].method):
        model = "" if [placed.model] == list(own.description.models) else f"{placed.model}, "
        where = f"{placed.method} on {placed.dataset}, {model}{placed.regime}, seed {placed.seed}"
        if obstacle := _obstacle(own.description, placed):
            notes.append(f"The added method {where} is kept but not shown: {obstacle}.")
            continue
        scores, wanted = _scored(own, placed, attributions)
        if (covered := has_mask(scores).sum()) < wanted:
            notes.append(f"The added method {where} covers {covered} of {wanted} rows.")
            partial.add(placed.method)
        tables.append(_with_earlier_values(scores, results))
        name = placed.method
        note = _NOTE + _PARTIAL if name in partial else _NOTE
        methods[name] = MethodRecord(title=name, family=name, added=True, note=note)
    run = own.description.changed(methods=methods, added_notes=notes)
    return replace(own, run=run, scores=pd.concat(tables, ignore_index=True))


def explained_rows(results: Outcome, placed: Placement) -> pd.DataFrame:
    """The rows that the run explains with that model, with `prediction` and `has_mask`."""
    keys, wanted = ["dataset", *ROW], [getattr(placed, key) for key in CELL]
    cell, scored = (
        t[(t[CELL] == wanted).all(axis=1)] for t in (results.predictions, results.scores)
    )
    rows = results.masks[keys].assign(has_mask=results.masks["mask"].map(np.any))
    if len(scored):
        # In a combined run, the masks may have rows that only another model explains.
        rows = rows.merge(scored[keys].drop_duplicates())
    return cell[[*CELL, *ROW, "prediction"]].merge(rows, on=keys)


def _narrowed(run: Run, cells: list[CellRecord], axis: str, wanted: object) -> list[CellRecord]:
    choices = list(dict.fromkeys(str(getattr(cell, axis)) for cell in cells))
    if wanted is None and len(choices) > 1:
        raise InputError(f"say with --{axis} which one the file explains: {', '.join(choices)}")
    if wanted is None:
        return cells
    chosen = str(wanted) if axis == "seed" else run.named(axis, str(wanted), choices)
    if chosen not in choices:
        raise unknown_name(axis, chosen, choices)
    return [cell for cell in cells if str(getattr(cell, axis)) == chosen]


def _read_all(paths: list[Path]) -> tuple[list[tuple[Placement, pd.DataFrame]], list[str]]:
    kept, notes = [], []
    for path in paths:
        try:
            table = pq.ParquetFile(path, page_checksum_verification=True).read()
            described = json.loads(table.schema.metadata[b"gecobench"])
            if described["format_version"] > _FORMAT_VERSION:
                notes.append(f"added/{path.name} needs a newer gecobench and is not shown.")
                continue
            kept.append((Placement(**described["origin"]), table.to_pandas()))
        except (OSError, ValueError, KeyError, TypeError):
            notes.append(f"added/{path.name} is damaged and not shown: add its attributions again.")
    return kept, notes


def _without(results: Outcome, names: set[str]) -> Outcome:
    """`results` without the rows that an earlier `with_added` gave to these methods."""
    methods = results.description.methods
    own = {name: m for name, m in methods.items() if not (m.added and name in names)}
    scores = results.scores[results.scores["method"].isin(list(own))]
    return replace(results, run=results.description.changed(methods=own), scores=scores)


def _with_earlier_values(scores: pd.DataFrame, results: Outcome) -> pd.DataFrame:
    """Add the saved values of users' metrics whose functions are gone, on unchanged rows."""
    names = [name for name in results.description.users_metrics if name not in scores]
    if not names:
        return scores
    keys = [*CELL, "method", *ROW]
    earlier = scores[keys].merge(results.scores[[*keys, "attribution", *names]], how="left")
    same = list(map(np.array_equal, scores["attribution"], earlier["attribution"]))
    return scores.assign(**{name: np.where(same, earlier[name], nan) for name in names})


def _obstacle(run: Run, placed: Placement) -> str | None:
    explained = placed.classifier, placed.seed, None
    cells = [cell for cell in run.cells if (cell.classifier, cell.seed, cell.step) == explained]
    if placed.method in run.methods:
        return "the run has a method of the same name"
    if not cells:
        return "that classifier is not part of this run"
    if run.datasets[placed.dataset].fingerprint_of(placed.seed) != placed.fingerprint:
        return "the data has changed since"
    if cells[0].weights != placed.weights:
        return "it explains other weights than this run's"
    return None


def _scored(
    results: Outcome, placed: Placement, attributions: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    """The rows for the table of scores, and how many of the run's rows can be scored."""
    explained = explained_rows(results, placed)
    ids = attributions["sentence_idx"].astype(explained["sentence_idx"].dtype)
    rows = explained.merge(attributions.assign(sentence_idx=ids), on=ROW)
    costs = {cost: rows.get(cost, np.nan) for cost in ("seconds", "passes")}
    rows, metrics = rows.assign(method=placed.method, **costs), model_free_metrics(results.masks)
    kinds = results.description.mask_kinds
    scores = add_metrics(rows, results.masks, kinds, [*metrics, *results.functions])
    return scores.drop(columns="has_mask"), int(explained["has_mask"].sum())
