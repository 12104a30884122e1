"""A table as LaTeX floats that fit a column or a page, with no package but booktabs.

Lengths are estimated in em of Computer Modern, which is wider than Times. Text wraps in the room
that the numbers leave, columns that still do not fit go below the others, and rows that do not
fit go into further floats. LaTeX itself takes a smaller font if the real line is shorter.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, groupby
from math import ceil

from gecobench.report.column import Best, Column
from gecobench.results.wording import printable

ROOM = {"column": 25.5, "page": 53.5}
"""The 7.7 and 16 cm of an ACL paper, in 8 pt type."""

_GAP, _SLACK = 0.8, 1.06
_LEAST_TEXT, _WIDEST_HEADING = 8.0, 9.0
_LINES_A_FLOAT = 46
_FLOATS_AT_ONCE = 16
"""LaTeX stops when too many floats wait for a page."""
_CAPTION_SIZE = 1.3
_WIDTHS = {
    **dict.fromkeys(".,:;!'[]|il", 0.28),
    **dict.fromkeys(" -fj", 0.34),
    **dict.fromkeys("()Irst", 0.39),
    **dict.fromkeys("cez†‡", 0.45),
    **dict.fromkeys("0123456789*?ago/", 0.5),
    **dict.fromkeys("+−<>=&@w×αμπφχψω", 0.78),
    **dict.fromkeys("%#mΔ", 0.84),
    **dict.fromkeys("MW—…æÆœŒ", 1.03),
}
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
) -> str:
    """The fields are a `Table`'s. A section without a name gets no line."""
    room, kind = ROOM[width], "table" if width == "column" else "table*"
    parts = [_Part.of(some, room) for some in _side_by_side(_headed(columns, room), room)]
    captions = f"{title}. {caption}", f"{title}, continued."
    free = _LINES_A_FLOAT - min(sum(_lines(n, room) + 0.3 for n in notes), _LINES_A_FLOAT * 0.7)
    heights = [free - _CAPTION_SIZE * _lines(text, room / _CAPTION_SIZE) for text in captions]
    # A hair over the widest part, since LaTeX rounds lengths.
    shrink = rf"\ifdim\linewidth<{max(part.least for part in parts) + 0.05:.1f}em "
    written = []
    for number, tabulars in enumerate(_paged(parts, sections, *heights)):
        label = "" if number else rf"\label{{tab:{name}}}"
        lines = [
            *([r"\clearpage"] if number and not number % _FLOATS_AT_ONCE else []),
            rf"\begin{{{kind}}}",
            rf"\caption{{{_escaped(captions[bool(number)], room / 2)}}}{label}",
            rf"\centering\footnotesize{shrink}\scriptsize\fi{shrink}\tiny\fi",
            rf"\setlength{{\tabcolsep}}{{{_GAP / 2}em}}",
            *(line for tabular in tabulars for line in (r"\par\medskip", *tabular)),
            *(rf"\par\smallskip\raggedright {_escaped(note, room / 2)}" for note in notes),
            rf"\par\end{{{kind}}}",
        ]
        written.append("\n".join(lines))
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(written) + "\n"


def fit(columns: Sequence[Column], width: str) -> bool:
    """Whether they all stand side by side."""
    return _least(_headed(columns, ROOM[width])) <= ROOM[width]


@dataclass(frozen=True)
class _Part:
    """Columns that stand side by side."""

    columns: Sequence[Column]
    wraps: Sequence[bool]
    """Which of them share the room that the others leave."""
    fixed: float
    """The width of the gaps and of the columns that do not wrap."""
    least: float
    """The shortest line that holds it."""
    room: float

    @classmethod
    def of(cls, columns: Sequence[Column], room: float) -> "_Part":
        sizes = [_size(column) for column in columns]
        natural = sum(sizes) + _GAP * (len(columns) - 1)
        texts = [size * (each.values is None) for each, size in zip(columns, sizes, strict=True)]
        # In a table that nearly fills the line, the widest text wraps, for lines that are shorter.
        widest = min(max(texts), _LEAST_TEXT)
        wraps = [natural > 0.75 * room and size > 0 and size >= widest for size in texts]
        fixed = natural - sum(compress(sizes, wraps))
        return cls(columns, wraps, fixed, _least(columns) if any(wraps) else natural, room)

    def tabular(self, body: Sequence[str]) -> list[str]:
        kinds = "".join(map(self._kind, self.columns, self.wraps))
        headings = " & ".join(map(_heading, self.columns))
        opening = [rf"\begin{{tabular}}{{@{{}}{kinds}@{{}}}}", r"\toprule", rf"{headings} \\"]
        return [*opening, *body, r"\bottomrule", r"\end{tabular}"]

    def section(self, name: str) -> tuple[list[str], float]:
        """The lines that open a section, and their height."""
        if not name:
            return [r"\midrule"], 0.5
        text, kind = rf"\emph{{{_escaped(name, self.room / 2)}}}", "l"
        if _SLACK * _width(name) > self.least:
            text, kind = rf"\raggedright {text}", r"p{\linewidth}"
        line = rf"\multicolumn{{{len(self.columns)}}}{{@{{}}{kind}@{{}}}}{{{text}}} \\"
        return [r"\midrule", line], 0.5 + _lines(name, self.room)

    def row(self, index: int) -> tuple[str, float]:
        """A row's line, and its height."""
        cells = [column.cells[index] for column in self.columns]
        written = map(self._cell, self.columns, self.wraps, cells)
        usual = self._share(max(0.95 * self.room, self.least))
        height = max((_lines(cell, usual) for cell in compress(cells, self.wraps)), default=1)
        # \raggedright takes \\ for itself in the last cell.
        end = r"\tabularnewline" if self.wraps[-1] else r"\\"
        return f"{' & '.join(written)} {end}", height

    @property
    def heading_height(self) -> float:
        return 1.5 + max(len(column.heading.split("\n")) for column in self.columns)

    def _share(self, line: float) -> float:
        """The width of a column that wraps."""
        return (line - self.fixed) / max(sum(self.wraps), 1)

    def _kind(self, column: Column, wraps: bool) -> str:
        if not wraps:
            return "l" if column.values is None else "r"
        left, among = rf"\linewidth-{self.fixed:.1f}em", sum(self.wraps)
        return rf"p{{\dimexpr{left if among == 1 else f'({left})/{among}'}\relax}}"

    def _cell(self, column: Column, wraps: bool, text: str) -> str:
        if wraps:
            return rf"\raggedright {_escaped(text, self._share(self.least))}"
        return _escaped(text) if column.values is None else _number(text)


def _headed(columns: Sequence[Column], room: float) -> list[Column]:
    """With long headings on several lines or, if room is short, any that outgrows its numbers."""
    usual = [_stacked(each, _WIDEST_HEADING) for each in columns]
    return usual if _least(usual) <= room else [_stacked(each, 0) for each in columns]


def _stacked(column: Column, allowed: float) -> Column:
    heading = printable(column.heading)
    if column.values is None:
        return replace(column, heading=heading)
    words = re.split("(?<=[ -])", heading)
    pieces = [piece for word in words for piece in _pieces(word, _WIDEST_HEADING)]
    allowed = max(allowed, _cells_width(column), *(_width(piece.strip()) for piece in pieces))
    lines = [""]
    for piece in pieces:
        if _width((lines[-1] + piece).strip()) > allowed:
            lines.append("")
        lines[-1] += piece
    return replace(column, heading="\n".join(lines))


def _side_by_side(columns: Sequence[Column], room: float) -> Iterator[list[Column]]:
    """As few groups as will each fit, all with the columns that say which row is which."""
    if _least(columns) <= room:
        yield list(columns)
        return
    keys = [each for each in columns if each.values is None or each.is_key]
    units: list[list[Column]] = []
    for column in (each for each in columns if each.values is not None and not each.is_key):
        if units and column.heading == "p":
            units[-1].append(column)
        else:
            units.append([column])
    chosen: list[Column] = []
    for unit in units:
        if chosen and _least([*keys, *chosen, *unit]) > room:
            yield [*keys, *chosen]
            chosen = []
        chosen += unit
    yield [*keys, *chosen]


def _paged(
    parts: Sequence[_Part], sections: Sequence[str], first: float, later: float
) -> Iterator[list[list[str]]]:
    """The tabulars of each float, given the lines that the `first` and the `later` ones hold."""
    tabulars: list[list[str]] = []
    free = first
    for part in parts:
        body: list[str] = []
        free -= part.heading_height
        for name, indices in groupby(range(len(sections)), key=sections.__getitem__):
            (opening, above), rows = part.section(name), [part.row(index) for index in indices]
            whole = above + sum(height for _, height in rows)
            for number, (line, height) in enumerate(rows):
                needed = height
                if not number:
                    # A section is only cut if no float would hold it.
                    needed = whole if whole <= later - part.heading_height else above + height
                if needed > free and (body or tabulars):
                    yield [*tabulars, part.tabular(body)] if body else tabulars
                    tabulars, body, free = [], [], later - part.heading_height
                if not number or not body:
                    body, free = [*body, *opening], free - above
                body, free = [*body, line], free - height
        tabulars.append(part.tabular(body))
    yield tabulars


def _least(columns: Sequence[Column]) -> float:
    """The width of the columns with their text wrapped as far as stays readable."""
    sizes = (min(_size(c), _LEAST_TEXT) if c.values is None else _size(c) for c in columns)
    return sum(sizes) + _GAP * (len(columns) - 1)


def _size(column: Column) -> float:
    headings = (_width(line.strip()) for line in column.heading.split("\n"))
    return _SLACK * max(_cells_width(column), *headings)


def _cells_width(column: Column) -> float:
    cells = {*column.cells}
    if column.values is not None:
        cells = {_MINUS.sub("−", cell) for cell in cells}
    # Bold digits are 15% wider.
    bold = 0.4 * any(isinstance(cell, Best) for cell in column.cells)
    return max(map(_width, cells), default=0) + bold


@lru_cache(maxsize=4096)
def _width(text: str) -> float:
    return sum(map(_character_width, printable(text)))


def _character_width(character: str) -> float:
    if not _is_latin(character):
        return 5.0
    return _WIDTHS.get(character, 0.79 if character.isupper() else 0.56)


def _lines(text: str, room: float) -> int:
    width = _width(text)
    # Lines end ragged, which wastes a part of each.
    return 1 if width <= room else ceil(width / max(room - 2, room / 2))


def _heading(column: Column) -> str:
    lines = [_escaped(line.strip()) for line in column.heading.split("\n")]
    stacked = r"\strut\\".join(lines)
    return stacked if len(lines) == 1 else rf"\shortstack[r]{{{stacked}}}"


def _number(cell: str) -> str:
    written = _escaped(_MINUS.sub("−", cell))
    if not isinstance(cell, Best):
        return written
    mean, space, rest = written.partition(" ")
    return rf"\textbf{{{mean}}}{space}{rest}"


def _escaped(text: str, room: float = float("inf")) -> str:
    """`text` as LaTeX. A word that is wider than `room` may break."""
    words = (_pieces(word, room) for word in printable(text).split(" "))
    written = (r"\allowbreak{}".join("".join(map(_character, p)) for p in word) for word in words)
    return re.sub("-(?=-)", "-{}", " ".join(written))


def _pieces(word: str, room: float) -> list[str]:
    """A word that is too wide, cut after its marks or else between any two letters."""
    if _width(word) <= room:
        return [word]
    parts = filter(None, re.split(r"(?<=[-_/@=:+])", word))
    return [piece for part in parts for piece in ([part] if _width(part) <= room else part)]


def _is_latin(character: str) -> bool:
    marks = unicodedata.normalize("NFD", character)[1:]
    accented = "À" <= character <= "ž" and bool(marks) and marks[0] in _ACCENTS
    return character in _SYMBOLS or character.isascii() or accented


def _character(character: str) -> str:
    if _is_latin(character):
        return _SYMBOLS.get(character, character)
    # pdfLaTeX stops at other scripts, and gets the code point; XeLaTeX and LuaLaTeX set them.
    return rf"{{\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi}}"
