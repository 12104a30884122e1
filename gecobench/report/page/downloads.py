"""A table's LaTeX and CSV files, packed so that the page can save them as it shows them."""

import csv
import json
import zlib
from dataclasses import replace
from io import StringIO
from itertools import pairwise

from gecobench.report.table import Table


def downloads(table: Table) -> bytes:
    """Pack a table's LaTeX and CSV files, for each section and then whole, for the page to save.

    A file is a list of `pieces` of text, and for each row the `places` of its pieces: LaTeX sets a
    wide row in several. So the page sorts a file by exchanging pieces, and formats nothing itself.
    """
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
    lines = list(table.latex_lines())
    places: list[list[int]] = [[] for _ in table.sections]
    for place, (_, row) in enumerate(lines):
        if row is not None:
            places[row].append(place)
    return {"pieces": [f"{line}\n" for line, _ in lines], "places": places}


def _csv(table: Table) -> dict[str, list]:
    # A row may take several lines.
    lines = StringIO(table.to_csv()).readlines()
    reader = csv.reader(lines)
    ends = [0, *(reader.line_num for _ in reader)]
    rows = ["".join(lines[start:end]) for start, end in pairwise(ends)]
    return {"pieces": rows, "places": [[place] for place in range(1, len(rows))]}
