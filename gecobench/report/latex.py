"""A table as LaTeX floats that fit a column or a page, with the packages booktabs and graphicx.

Sizes are counted roughly, in characters and lines, to keep the type near 8 pt: long text wraps,
columns that do not fit go below the others, and rows that do not fit go into further floats. LaTeX
scales down whatever is still too wide. `longtable` would do the paging, but not in two columns.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil

from gecobench.report.column import Best, Column
from gecobench.text import printable

Line = tuple[str, int | None]
"""A line of LaTeX, and the row of the table that it sets, if any."""

ROOM = {"column": 57, "page": 119}
"""The characters in the 7.7 and 16 cm of an ACL paper."""

_GAP, _LEAST_TEXT, _WIDEST_HEADING = 2, 18, 18
_LINES_A_FLOAT = 44
_FLOATS_AT_ONCE = 16
"""LaTeX stops when too many floats wait for a page."""
_GREEK = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
tau phi chi psi omega Delta Sigma""".split()  # noqa: SIM905
# Escaped here, as pylatexenc writes macros such as \k and \CYRZH, at which plain pdfLaTeX stops.
_SYMBOLS = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # In braces, these neither pass for an argument of \\ nor form ligatures.
    **{mark: f"{{{mark}}}" for mark in "[]*`"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "×": r"$\times$",
    "−": "$-$",
    **{
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστφχψωΔΣ", _GREEK, strict=True)
    },
    **{mark: mark for mark in "–—‘’“”…ßæÆœŒøØłŁ"},
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_MINUS = re.compile(r"(?<![e\d])-(?=\d)")


def floats(
    name: str,
    title: str,
    caption: str,
    sections: Sequence[str],
    columns: Sequence[Column],
    notes: Sequence[str],
    width: str,
) -> Iterator[Line]:
    """Yield the lines for these fields of a `Table`. A section without a name gets no line."""
    room, kind = ROOM[width], "table" if width == "column" else "table*"
    parts = list(_side_by_side(columns, room))
    # A caption's type is larger, so that it takes more lines, and taller ones.
    prose = 1.7 * _lines(caption, room) + sum(_lines(note, room) + 0.3 for note in notes)
    free = max(_LINES_A_FLOAT - prose, 0.3 * _LINES_A_FLOAT) - 4 * len(parts)
    sized = [_sized(part, room) for part in parts]
    heights = [
        sum(max(_lines(column.cells[row], size) for column, size in part) for part in sized)
        for row in range(len(sections))
    ]
    opening = {section: len(parts) * (0.5 + _lines(section, room)) for section in sections}
    yield "% Needs \\usepackage{booktabs,graphicx}.", None
    for number, rows in enumerate(_paged(sections, opening, heights, free)):
        if number:
            yield "" if number % _FLOATS_AT_ONCE else r"\clearpage", None
        text = escaped(f"{title}, continued." if number else f"{title}. {caption}")
        yield rf"\begin{{{kind}}}", None
        yield rf"\caption{{{text}}}" + ("" if number else rf"\label{{tab:{name}}}"), None
        yield r"\centering\footnotesize\setlength{\tabcolsep}{0.4em}", None
        for part in parts:
            yield from _tabular(part, sections, rows, room)
        for note in notes:
            yield rf"\par\smallskip\raggedright {escaped(note)}", None
        yield rf"\par\end{{{kind}}}", None


def fit(columns: Sequence[Column], room: int) -> bool:
    """Return whether they all stand side by side, with text wrapped as far as stays readable."""
    sizes = (min(_size(c), _LEAST_TEXT) if c.values is None else _size(c) for c in columns)
    return sum(sizes) + _GAP * (len(columns) - 1) <= room


def _side_by_side(columns: Sequence[Column], room: int) -> Iterator[list[Column]]:
    """Yield groups that each fit, all with the columns that say which row is which."""
    if fit(columns, room):
        yield list(columns)
        return
    keys = [each for each in columns if each.values is None or each.is_key]
    chosen: list[Column] = []
    for column in (each for each in columns if each.values is not None and not each.is_key):
        # A p-value stays beside what it tests.
        if chosen and column.heading != "p" and not fit([*keys, *chosen, column], room):
            yield [*keys, *chosen]
            chosen = []
        chosen.append(column)
    yield [*keys, *chosen]


def _paged(
    sections: Sequence[str], opening: dict[str, float], heights: Sequence[int], free: float
) -> list[list[int]]:
    """Return each float's rows. A section is only cut if no float would hold it."""
    pages: list[list[int]] = [[]]
    used = 0.0
    for name, group in groupby(range(len(sections)), key=sections.__getitem__):
        rows = list(group)
        whole = opening[name] + sum(heights[row] for row in rows)
        if whole <= free < used + whole:
            pages.append([])
            used = 0
        used += opening[name]
        for row in rows:
            if pages[-1] and used + heights[row] > free:
                pages.append([])
                used = opening[name]
            pages[-1].append(row)
            used += heights[row]
    return pages


def _tabular(
    columns: Sequence[Column], sections: Sequence[str], rows: Sequence[int], room: int
) -> Iterator[Line]:
    sized = _sized(columns, room)
    kinds = [_kind(column, size) for column, size in sized]
    yield r"\par\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", None
    yield rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}\toprule", None
    yield " & ".join(_heading(column, size) for column, size in sized) + r" \\", None
    for section, own in groupby(rows, key=sections.__getitem__):
        yield r"\midrule", None
        if section:
            wraps = len(section) > room
            text, kind = rf"\emph{{{escaped(section, wraps=wraps)}}}", "l"
            if wraps:
                text, kind = rf"\raggedright {text}", r"p{\linewidth}"
            yield rf"\multicolumn{{{len(columns)}}}{{@{{}}{kind}@{{}}}}{{{text}}} \\", None
        for row in own:
            cells = (_cell(c, kind, c.cells[row]) for c, kind in zip(columns, kinds, strict=True))
            # \raggedright takes \\ for itself in the last cell.
            end = r"\tabularnewline" if kinds[-1].startswith("p") else r"\\"
            yield f"{' & '.join(cells)} {end}", row
    yield r"\bottomrule\end{tabular}}", None


def _sized(columns: Sequence[Column], room: int) -> list[tuple[Column, int]]:
    """Give each column its width. Long text shares the room that the others leave."""
    sized = [(column, _size(column)) for column in columns]
    long = [size for column, size in sized if column.values is None and size > _LEAST_TEXT]
    left = room - _GAP * (len(columns) - 1) - sum(size for _, size in sized) + sum(long)
    share = max(left // max(len(long), 1), _LEAST_TEXT)
    return [(c, min(size, share) if c.values is None else size) for c, size in sized]


def _size(column: Column) -> int:
    """Return the width of its cells, or of the longest word that its heading cannot break."""
    words = [min(len(word), _WIDEST_HEADING) for word in re.split("(?<=-)| ", column.heading)]
    return max(1, *words, *map(len, column.cells))


def _lines(text: str, room: int) -> int:
    # Lines end ragged, which wastes a part of each.
    return 1 if len(text) <= room else ceil(len(text) / (0.8 * room))


def _kind(column: Column, size: int) -> str:
    if column.values is not None:
        return "r"
    return f"p{{{size / 2:g}em}}" if size < _size(column) else "l"


def _heading(column: Column, size: int) -> str:
    """Return the heading, on several lines if it is wider than its column."""
    lines = textwrap.wrap(printable(column.heading), size)
    stacked = r"\strut\\".join(map(escaped, lines))
    side = "l" if column.values is None else "r"
    return rf"\shortstack[{side}]{{{stacked}}}" if len(lines) > 1 else stacked


def _cell(column: Column, kind: str, text: str) -> str:
    if column.values is not None:
        return _number(text)
    return escaped(text, wraps=False) if kind == "l" else rf"\raggedright {escaped(text)}"


def _number(cell: str) -> str:
    written = escaped(_MINUS.sub("−", cell))
    if not isinstance(cell, Best):
        return written
    mean, space, rest = written.partition(" ")
    return rf"\textbf{{{mean}}}{space}{rest}"


def escaped(text: str, *, wraps: bool = True) -> str:
    """Return `text` as LaTeX. Where it `wraps`, a long word may break between any two letters."""
    words = []
    for word in printable(text).split(" "):
        between = r"\allowbreak{}" if wraps and len(word) > _LEAST_TEXT else ""
        words.append(between.join(map(_character, word)))
    return re.sub("-(?=-)", "-{}", " ".join(words))


def _character(character: str) -> str:
    marks = unicodedata.normalize("NFD", character)[1:]
    accented = "À" <= character <= "ž" and bool(marks) and marks[0] in _ACCENTS
    if character in _SYMBOLS or character.isascii() or accented:
        return _SYMBOLS.get(character, character)
    # pdfLaTeX stops at other scripts, and gets the code point; XeLaTeX and LuaLaTeX set them.
    return rf"{{\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi}}"
