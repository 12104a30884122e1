"""Finding a table's header, which may stand under a title, and never under rows of data."""

import re
from collections import Counter
from collections.abc import Callable

Line = tuple[int, list[str]]
"""A row of cells that is not blank, with the number of the line on which it starts."""
IsExpected = Callable[[str], bool]

_DATA = re.compile(r"^[\W\d]*\d[\W\d]*$|^\[|[.!?]$|(\S+\s+){4}")
"""A number, a list or a sentence."""


def find_header(sample: list[Line], is_expected: IsExpected) -> Line:
    """The row with the most expected names, among those that can be the header.

    That is the first row that is about as wide as the table, or one above it. A later row counts
    only if it is plainly no data, since a cell of data may well read "gender" or "text".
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
