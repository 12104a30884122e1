"""An Excel workbook's sheets, with each cell as the text that a CSV file would hold."""

import re
import zlib
from io import BytesIO
from zipfile import BadZipFile, ZipFile

from gecobench.errors import InputError
from gecobench.files import check_size

MAX_CELLS = 20_000_000
"""Of a sheet, from A1 to its last row and column. The empty ones take memory too."""

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>(?!</)')
_ERROR = re.compile(rb'(<c [^>]*?) t="e"')
_UNCOMPUTED = re.compile(rb'(<c r="\w+"(?: s="\d+")?)><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_sheets(content: bytes, source: str) -> dict[str, list[list[str]]]:
    """The rows of each sheet, from row 1 and column A."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(_prepared(content, source))
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise InputError(f"{source}: not a readable workbook ({error})") from None
    return {
        name: [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        for name, sheet in sheets.items()
    }


def _prepared(content: bytes, source: str) -> BytesIO:
    """A checked copy, whose errors and uncomputed formulas are text and cannot pass for blanks."""
    copy = BytesIO()
    with ZipFile(BytesIO(content)) as given, ZipFile(copy, "w") as prepared:
        check_size(f"{source}, unpacked", sum(part.file_size for part in given.infolist()))
        for name in given.namelist():
            part = given.read(name)
            if "worksheets/" in name and name.endswith(".xml"):
                _check_extent(part, source)
                part = _UNCOMPUTED.sub(rb'\1 t="str"><v>#UNCOMPUTED!</v></c>', part)
                part = _ERROR.sub(rb'\1 t="str"', part)
            prepared.writestr(name, part)
    copy.seek(0)
    return copy


def _check_extent(sheet: bytes, source: str) -> None:
    """One stray cell in a far corner would have the library end the process for lack of memory."""
    rows, column = 0, b""
    for cell in _FILLED_CELL.finditer(sheet):
        rows = max(rows, int(cell[2]))
        column = max(column, cell[1].rjust(3, b"@"))  # "@" comes before "A".
    columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(column[::-1]))
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source}: a sheet spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MAX_CELLS:,} cells; delete the cells that lie outside the table"
        )


def _text(cell: object) -> str:
    # A workbook keeps every number as a float.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
