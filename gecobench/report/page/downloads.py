"""A table's LaTeX and CSV files, packed so that the page can save them as they are shown.

The report's own writers make them, for each section and then for the whole table. A file is a list
of `pieces` of text, and for each row the `places` of its pieces: LaTeX sets a wide row in
several. So the page sorts a file by exchanging pieces, and has nothing to format or escape.
"""

import csv
import json
import re
import zlib
from dataclasses import replace
from io import StringIO
from itertools import pairwise

from gecobench.report.table import Table

_ROW = re.compile(r"(?!\\multicolumn).*\\(\\|tabularnewline)\n")


def downloads(table: Table) -> bytes:
    """`table.data` must have a line for each row that is shown."""
    sections = dict.fromkeys(table.sections)
    parts = [_section(table, name) for name in sections if len(sections) > 1]
    files = [{"tex": _latex(part), "csv": _csv(part)} for part in [*parts, table]]
    return zlib.compress(json.dumps(files).encode())


def _section(table: Table, name: str) -> Table:
    rows = [row for row, section in enumerate(table.sections) if section == name]
    columns = [
        replace(
            column,
            cells=[column.cells[row] for row in rows],
            values=None if column.values is None else [column.values[row] for row in rows],
        )
        for column in table.columns
    ]
    return replace(table, data=table.data.iloc[rows], sections=[name] * len(rows), columns=columns)


def _latex(table: Table) -> dict[str, list]:
    lines = table.to_latex().splitlines(keepends=True)
    places = [
        place
        for place, (before, line) in enumerate(pairwise(lines), 1)
        if _ROW.fullmatch(line) and before != "\\toprule\n"
    ]
    return _file(table, lines, places)


def _csv(table: Table) -> dict[str, list]:
    # A row may take several lines.
    lines = StringIO(table.to_csv()).readlines()
    reader = csv.reader(lines)
    ends = [0, *(reader.line_num for _ in reader)]
    rows = ["".join(lines[start:end]) for start, end in pairwise(ends)]
    return _file(table, rows, list(range(1, len(rows))))


def _file(table: Table, pieces: list[str], places: list[int]) -> dict[str, list]:
    rows = len(table.sections)
    if not places or len(places) % rows:
        raise ValueError(f"a file of the table {table.name} does not have the table's rows")
    return {"pieces": pieces, "places": [places[row::rows] for row in range(rows)]}
