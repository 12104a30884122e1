"""An Excel workbook's sheets, with each cell as the text that a CSV file would hold.

The cells are walked here, and openpyxl only converts their places, strings and dates. Its own
reader either hides merged cells or makes an object for each cell that they cover, and it does not
tell a formula's result from the 0 that XlsxWriter stores in place of one.
"""

import posixpath
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from io import BytesIO
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from openpyxl.utils.escape import unescape

from gecobench.data.values import NoValue
from gecobench.errors import InputError
from gecobench.files import check_size

MAX_CELLS = 20_000_000
"""Of a workbook. Empty rows and columns do not count."""

_TRUE = ("1", "true")
_UNCOMPUTED = NoValue("a formula that was never computed")
_Cells = dict[int, dict[int, str]]
"""The cells that are not blank, by row and then column."""
_Lines = list[tuple[int, list[str]]]


def read_sheets(content: bytes, source: str) -> dict[str, _Lines]:
    """The numbered rows of each sheet, without the rows and columns that are empty."""
    try:
        with ZipFile(BytesIO(content)) as archive:
            check_size(f"{source}, unpacked", sum(part.file_size for part in archive.infolist()))
            sheets = dict(_Workbook(archive).sheets())
    except InputError:
        raise
    except (BadZipFile, zlib.error, ParseError, LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{source}: not a readable workbook ({error}); save it as CSV, or as .xlsx without a "
            "password, and unpack an archive"
        ) from None
    if sum(len(cells) * len(_columns(cells)) for cells, _ in sheets.values()) > MAX_CELLS:
        raise InputError(f"{source}: more than the limit of {MAX_CELLS:,} cells; use fewer")
    return {name: _lines(*sheet) for name, sheet in sheets.items()}


class _Workbook:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        main = self._parts("", "Type")["officeDocument"]
        self.book = fromstring(archive.read(main))
        self.by_id, by_type = self._parts(main, "Id"), self._parts(main, "Type")
        strings, styles = (
            fromstring(archive.read(by_type[kind]) if kind in by_type else "<none/>")
            for kind in ("sharedStrings", "styles")
        )
        self.strings = [_string(item) for item in strings.iterfind("{*}si")]
        self.date_styles = _date_styles(styles)
        self.epoch = MAC_EPOCH if self._is_set("workbookPr", "date1904") else WINDOWS_EPOCH
        # A program that computes no formulas asks the spreadsheet to compute them on opening.
        self.is_computed = not self._is_set("calcPr", "fullCalcOnLoad")

    def _is_set(self, tag: str, attribute: str) -> bool:
        return any(each.get(attribute) in _TRUE for each in self.book.iterfind("{*}" + tag))

    def _parts(self, owner: str, key: str) -> dict[str, str]:
        """The archive's files that `owner` links to, by their "Id" or "Type"."""
        folder, name = posixpath.split(owner)
        links = fromstring(self.archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
        return {
            posixpath.basename(link.attrib[key]): posixpath.normpath(
                posixpath.join(folder, link.attrib["Target"])
            ).lstrip("/")
            for link in links
        }

    def sheets(self) -> Iterator[tuple[str, tuple[_Cells, list[str]]]]:
        for sheet in self.book.iterfind("{*}sheets/{*}sheet"):
            attributes = {_local(name): value for name, value in sheet.items()}
            yield attributes["name"], self._sheet(self.by_id[attributes["id"]])

    def _sheet(self, part: str) -> tuple[_Cells, list[str]]:
        """The cells, and the ranges in which the first cell stands for all."""
        cells: _Cells = {}
        ranges, row = [], 0
        for _, element in iterparse(self.archive.open(part)):
            if _local(element.tag) == "mergeCell":
                ranges.append(element.attrib["ref"])
            elif _local(element.tag) == "row":
                row, column = int(element.get("r", row + 1)), 0
                for cell in element:
                    row, column = (
                        coordinate_to_tuple(cell.get("r")) if cell.get("r") else (row, column + 1)
                    )
                    parts = {_local(child.tag): child for child in cell}
                    if (text := self._text(cell, parts)).strip():
                        cells.setdefault(row, {})[column] = text
                    # Only the first cell of an array formula's results holds the formula.
                    if text is _UNCOMPUTED and parts["f"].get("t") == "array":
                        ranges.append(parts["f"].attrib["ref"])
                element.clear()
        return cells, ranges

    def _text(self, cell: Element, parts: Mapping[str, Element]) -> str:
        kind = cell.get("t", "n")
        value = (parts["v"].text or "") if "v" in parts else ""
        has_result = value or "is" in parts or (kind == "str" and "v" in parts)
        if "f" in parts and not (has_result and self.is_computed):
            return _UNCOMPUTED
        if kind == "e":
            return NoValue(f"the error {value}")
        if "is" in parts:
            return _string(parts["is"])
        if value and kind == "s":
            return self.strings[int(value)]
        if value and kind == "b":
            return str(value in _TRUE)
        if value and kind == "n":
            return self._number(value, is_date=int(cell.get("s", 0)) in self.date_styles)
        return unescape(value)

    def _number(self, value: str, *, is_date: bool) -> str:
        number = float(value)
        if is_date:
            try:
                return str(from_excel(number, self.epoch)).removesuffix(" 00:00:00")
            except OverflowError:
                return NoValue("a date that is out of range")
        if value.isdigit():  # A long id has more digits than a float.
            return value
        return str(int(number) if number.is_integer() else number)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _string(item: Element) -> str:
    """Plain or formatted text, without the reading aids of Japanese."""
    pieces = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return unescape("".join(piece.text or "" for piece in pieces))


def _date_styles(styles: Element) -> set[int]:
    formats = BUILTIN_FORMATS | {
        int(own.attrib["numFmtId"]): own.get("formatCode")
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = [int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf")]
    return {style for style, number in enumerate(used) if is_date_format(formats.get(number))}


def _columns(cells: _Cells) -> list[int]:
    return sorted({column for row in cells.values() for column in row})


def _lines(cells: _Cells, ranges: list[str]) -> _Lines:
    """The rows, in which a merged cell counts for every row and column that it covers."""
    rows, columns = sorted(cells), _columns(cells)
    for left, top, right, bottom in map(range_boundaries, ranges):
        text = cells.get(top, {}).get(left, "")
        covered = _between(columns, left, right)
        for row in _between(rows, top, bottom):
            # A title is merged across the table, but is no value of its columns.
            if row != top or list(cells[row]) != [left]:
                cells[row].update(dict.fromkeys(covered, text))
    lines = [(row, [cells[row].get(column, "") for column in columns]) for row in rows]
    return [line for line in lines if any(line[1])]


def _between(numbers: list[int], first: int, last: int) -> list[int]:
    return numbers[bisect_left(numbers, first) : bisect_right(numbers, last)]
