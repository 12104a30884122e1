"""The one place where JSON Lines, JSON, CSV, TSV, Parquet files and workbooks become records.

records = read_records(path, expected=["sentence"])
column = require_column(records, ["sentence", "text"])
sentences = [record.parse(column, parse_words) for record in records]

The parsers of single values are in `gecobench.data.values`.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Literal, TypeVar

from gecobench.data.values import NoValue, is_blank, visible
from gecobench.errors import InputError
from gecobench.files import (
    MAX_LINE,
    check_lines,
    check_size,
    decode,
    read_bytes,
    unpacked_name,
)

MAX_ROWS = 1_000_000
"""Of a file or a split."""
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv", ".parquet")
"""Of plain tables. A workbook, or any of these packed with gzip, can be read too."""

_OFFICE_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""Of a zip archive such as .xlsx, and of .xls or a workbook with a password."""
_DELIMITERS = ",\t;|"
_SAMPLE_ROWS, _SAMPLE_SIZE = 50, 1_000_000
_NOT_SPACE = re.compile(r"[^\s,]")
_DATA = re.compile(r"^[\W\d]*\d[\W\d]*$|^\[|[.!?]$|(\S+\s+){4}")
"""A number, a list or a sentence."""
_T = TypeVar("_T")

Line = tuple[int, list[str]]
"""A row of cells that is not blank, with the number of the line on which it starts."""
IsExpected = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Record:
    """One row of a file. Its column names are in lower case, with `_` for spaces and hyphens."""

    fields: dict[str, Any]
    source: str
    number: int
    unit: str = "line"
    """What `number` counts from 1: lines of text, or the rows of an array or a table."""

    @property
    def place(self) -> str:
        return f"{self.source}, {self.unit} {self.number}"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def get(self, column: str) -> Any:
        """The column's value, or None if the row lacks it. Read every value by this or `parse`."""
        value = self.fields.get(column)
        if isinstance(value, NoValue):
            raise self.error(f"{column}: {_holds_no_value(value)}")
        return value

    def parse(self, column: str, parser: Callable[[Any], _T]) -> _T:
        """The column's value through `parser`, whose ValueError is given this row's place."""
        if column not in self.fields:
            raise self.error(f"{column!r} is missing")
        value = self.get(column)
        try:
            return parser(value)
        except ValueError as error:
            raise self.error(f"{column}: {error}") from None


def _holds_no_value(cell: NoValue) -> str:
    return (
        f"the cell holds {cell}; correct or recalculate the workbook in a spreadsheet, and save it"
    )


def read_records(
    path: str | Path, expected: Iterable[str] = (), encoding: str | None = None
) -> list[Record]:
    """The rows that are not blank. Cells of CSV, TSV and workbooks are text, whatever they hold.

    `expected` names columns that the file may have. They help to tell its header from a title.
    """
    path, keys = Path(path), {_key(name) for name in expected}
    source, suffix = str(path), unpacked_name(path).suffix.lower()

    def is_expected(name: str) -> bool:
        return _key(name) in keys

    content = read_bytes(path)
    if content.startswith(_OFFICE_STARTS):
        return _records(_workbook_rows(content, source, is_expected), source, "row")
    if suffix == ".parquet" or content.startswith(b"PAR1\x15"):
        return as_records(_parquet_rows(content, source), source)
    text = decode(content, source, encoding)
    if suffix in _JSON_SUFFIXES or (suffix not in SUFFIXES and re.match(r"\s*[\[{]", text)):
        return _json_records(text, source, is_expected)
    check_lines(text, source)
    return _records(_delimited_rows(text, source, is_expected), source, "line")


def is_table(path: Path) -> bool:
    """Whether the file is named like one that holds records."""
    return unpacked_name(path).suffix.lower() in (*SUFFIXES, ".xlsx")


def check_rows(source: object, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source}: more than the limit of {MAX_ROWS:,} rows; use fewer")


def as_records(rows: Iterable[Mapping[str, Any]], source: str) -> list[Record]:
    """Records from rows that are already in memory."""
    return _records(enumerate(rows, 1), source, "row")


def find_columns(records: Sequence[Record], names: Iterable[str]) -> list[str]:
    """The columns that go by one of `names`, in that order. `sentenceIdx` is `sentence_idx`."""
    present = {_key(column): column for column in _columns(records)}
    return [present[_key(name)] for name in names if _key(name) in present]


def require_column(records: Sequence[Record], names: Sequence[str]) -> str:
    """The first of `find_columns`, for at least one record, or an error that lists the choices."""
    if columns := find_columns(records, names):
        return columns[0]
    others = f" (or {', '.join(names[1:])})" if names[1:] else ""
    found = ", ".join(repr(column[:30]) for column in _columns(records)[:12])
    raise InputError(f"{records[0].source}: no column {names[0]!r}{others}; found {found}")


def _columns(records: Sequence[Record]) -> list[str]:
    return list({column: None for record in records for column in record.fields})


@lru_cache(maxsize=1024)
def _column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", visible(name).lower())


def _key(name: str) -> str:
    return _column_name(name).replace("_", "")


def _records(rows: Iterable[tuple[int, Any]], source: str, unit: str) -> list[Record]:
    records: list[Record] = []
    for number, row in rows:
        if not isinstance(row, Mapping):
            raise InputError(f"{source}, {unit} {number}: expected an object with named fields")
        fields = {_column_name(name): value for name, value in row.items()}
        record = Record(fields, source, number, unit)
        if len(fields) < len(row):
            raise record.error("two columns have the same name but for case or spacing")
        if not all(map(is_blank, fields.values())):
            records.append(record)
            check_rows(source, len(records))
    return records


def _parquet_rows(content: bytes, source: str) -> list[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        check_rows(source, file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(f"{source}, unpacked", sum(group.total_byte_size for group in groups))
        return file.read().to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: not a readable Parquet file ({cause})") from None


def _json_records(text: str, source: str, is_expected: IsExpected) -> list[Record]:
    # Counting the objects that start a line refuses a huge file before any is parsed.
    check_rows(source, text.count("\n{"))
    # One line may hold a whole table, but not where there is an object a line.
    if re.search(r"\},?[ \t]*\n\s*\{", text):
        check_lines(text, source)
    values = list(_json_values(text, source))
    if len(values) == 1 and (rows := _json_table(values[0][1], is_expected)) is not None:
        check_rows(source, len(rows))
        return as_records(rows, source)
    return _records(values, source, "line")


def _json_values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, be it one a line or spread over many."""
    decoder = json.JSONDecoder(object_pairs_hook=_json_object)
    line, start, end, count = 1, 0, 0, 0
    while match := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, match.start())
        start, count = match.start(), count + 1
        check_rows(source, count)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An object that is cut short is only noticed at the start of a later line.
            if error.colno == 1 and text[start] == "{":
                raise InputError(f"{source}, line {line}: the JSON object is cut short") from None
            found = text[error.pos : error.pos + 20].partition("\n")[0]
            cause = error.msg.removesuffix(" at") + (f" at {found!r}" if found else "")
            raise InputError(f"{source}, line {error.lineno}: not valid JSON ({cause})") from None
        except InputError as error:
            raise InputError(f"{source}, line {line}: {error}") from None
        except RecursionError:
            cause = "the nesting is too deep; a row needs only flat lists"
            raise InputError(f"{source}, line {line}: {cause}") from None
        except ValueError:
            raise InputError(f"{source}, line {line}: a number is too long; shorten it") from None
        yield line, value


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"an object has the key {name!r} twice")
    return fields


def _json_table(value: Any, is_expected: IsExpected) -> list[Any] | None:
    """The rows of a whole-file JSON value, or None if it is a single row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if _holds(value.get("columns"), str) and _holds(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    if _is_keyed(value, is_expected):
        return list(value.values())
    parts = {
        name: list(part.values()) if _is_keyed(part, is_expected) else part
        for name, part in value.items()
    }
    tables = {name: rows for name, rows in parts.items() if _holds(rows, dict)}
    if len(tables) > 1 and len(tables) == len(value):
        return [{"split": name, **row} for name, rows in tables.items() for row in rows]
    if len(tables) == 1 and (len(value) == 1 or tables.keys() & {"data", "rows", "records"}):
        return next(iter(tables.values()))
    return _json_columns(value)


def _is_keyed(value: Any, is_expected: IsExpected) -> bool:
    """Whether an object has a row under each id, and not a column under each name."""
    if not isinstance(value, dict):
        return False
    rows = [row for row in value.values() if isinstance(row, dict)]
    if 2 * len(rows) <= len(value) or _holds(list(rows[0].values()), dict):
        return False

    def likeness_to_header(names: Collection[str]) -> tuple[int, bool, int]:
        return sum(map(is_expected, names)), not all(map(str.isdigit, names)), -len(names)

    return likeness_to_header(max(rows, key=len)) > likeness_to_header(value)


def _json_columns(value: dict[str, Any]) -> list[Any] | None:
    """Rows from the layouts of `Dataset.to_dict` and `DataFrame.to_json`."""
    parts = list(value.values())
    if _holds(parts, list) and len({len(part) for part in parts}) == 1:
        rows = islice(zip(*parts, strict=True), MAX_ROWS + 1)
        return [dict(zip(value, row, strict=True)) for row in rows]
    if not _holds(parts, dict):
        return None
    return [{name: part.get(index) for name, part in value.items()} for index in parts[0]]


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _workbook_rows(
    content: bytes, source: str, is_expected: IsExpected
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of the one sheet with expected names. Another, of notes, may have a single one."""
    from gecobench.data.workbook import read_sheets  # openpyxl is slow to import.

    sheets = {
        name: (_find_header(lines[:_SAMPLE_ROWS], is_expected), lines)
        for name, lines in read_sheets(content, source).items()
        if lines
    }
    known = {name: sum(map(is_expected, header[1])) for name, (header, _) in sheets.items()}
    best = [name for name in known if known[name] >= min(2, max(known.values()))]
    if best[1:]:
        raise InputError(
            f"{source}: the sheets {best[0]!r} and {best[1]!r} could both be the table; "
            "save each sheet as a file of its own"
        )
    return _named_rows(*sheets[best[0]], f"{source}, row") if best else iter(())


def _delimited_rows(
    text: str, source: str, is_expected: IsExpected
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the delimiter and header with which the first ones look most like a table.

    `csv.Sniffer` cannot choose: it takes the commas of a list in a cell for the delimiter.
    """
    csv.field_size_limit(MAX_LINE)
    candidates = []
    for delimiter in _DELIMITERS:
        if not (sample := list(islice(_lines(text[:_SAMPLE_SIZE], delimiter), _SAMPLE_ROWS))):
            return iter(())
        line, names = header = _find_header(sample, is_expected)
        fits = [len(cells) == len(names) for number, cells in sample if number > line]
        fit = sum(fits) / len(fits) if fits else 1.0
        merit = (sum(map(is_expected, names)), len(names) > 1 and fit > 0.5, fit, len(names))
        candidates.append((merit, delimiter, header))
    _, delimiter, header = max(candidates, key=lambda candidate: candidate[0])
    lines = _strict_lines(text, delimiter, source)
    return _named_rows(header, lines, f"{source}, line", delimiter)


def _named_rows(
    header: Line, lines: Iterable[Line], place: str, delimiter: str = ""
) -> Iterator[tuple[int, dict[str, str]]]:
    """The number and the cells of each line under the header."""
    for name in header[1]:
        if isinstance(name, NoValue):
            raise InputError(f"{place} {header[0]}: {_holds_no_value(name)}")
    names = [name.strip() for name in header[1]]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{place} {header[0]}: two columns are named {repeated[0]!r}")
    for line, cells in lines:
        if line <= header[0] or (cells == header[1] and len(names) > 1):
            continue
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place} {line}: {len(cells)} cells under {len(names)} column names; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        yield line, {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}


def _strict_lines(text: str, delimiter: str, source: str) -> Iterator[Line]:
    # Many programs write TSV with no quoting at all, so that a quote is part of the text.
    # Those that do quote show it by doubling the quotes within a cell.
    maybe_unquoted = delimiter == "\t" and '""' not in text
    try:
        for count, (_, cells) in enumerate(_lines(text, delimiter, strict=True)):
            check_rows(source, count)
            if maybe_unquoted and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a pair of quotes spans rows")
    except csv.Error as error:
        if not maybe_unquoted:
            raise InputError(f"{source}, {error}") from None
        return _lines(text, delimiter, quoting=csv.QUOTE_NONE)
    return _lines(text, delimiter)


def _lines(
    text: str, delimiter: str, *, strict: bool = False, quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
) -> Iterator[Line]:
    reader = csv.reader(
        (match[0] for match in re.finditer(r".*\n?", text)),  # StringIO would copy it fourfold.
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
        quoting=quoting,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise csv.Error(
                f"line {line}: a cell is longer than the limit of {MAX_LINE:,} characters; "
                "shorten it, or close its quote"
            ) from None
        raise csv.Error(f"line {line}: a quote is misplaced or never closed ({error})") from None


def _find_header(sample: list[Line], is_expected: IsExpected) -> Line:
    """The row with the most expected names, among those that can be the header.

    That is the first row that is about as wide as the table, or one above it. A later row counts
    only if it is plainly no data, since a cell of data may well read "label" or "text".
    """
    width = Counter(_width(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    first = next(line for line in sample if 2 * _width(line[1]) > width)
    candidates = [first] + [
        line
        for index, line in enumerate(sample)
        if line < first or (line > first and _is_plainly_header(sample, index, is_expected))
    ]
    return max(candidates, key=lambda line: (len(_known(line, is_expected)), line == first))


def _is_plainly_header(sample: list[Line], index: int, is_expected: IsExpected) -> bool:
    number, names = sample[index]
    known = _known(sample[index], is_expected)
    if not known or any(_DATA.search(name.strip()) for name in names):
        return False
    for _, cells in sample[index + 1 :]:
        is_repeated_header = cells == names and len(names) > 1
        repeats = {name for name, cell in zip(names, cells, strict=False) if name == cell}
        if repeats & known and not is_repeated_header:
            return False
    # A header of two levels has some of its names in both.
    rivals = max(len(_known(line, is_expected) - known) for line in sample[:index])
    follows_blank_row = sample[index - 1][0] < number - 1
    follows_comments = all(cells[0].startswith("#") for _, cells in sample[:index])
    is_under_title = index == 1 or follows_blank_row or follows_comments
    return len(known) >= rivals + 2 or (is_under_title and not rivals)


def _known(line: Line, is_expected: IsExpected) -> set[str]:
    return set(filter(is_expected, line[1]))


def _width(cells: list[str]) -> int:
    # Spreadsheets pad a title with empty cells.
    return max(column for column, cell in enumerate(cells, 1) if cell.strip())
