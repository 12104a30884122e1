"""A table as a reader sees it, and as GitHub-flavoured Markdown or LaTeX."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from gecobench.results.wording import Form, fixed, printable, with_interval

# An underscore inside a word, and a bracket that starts no link, mean nothing to Markdown.
_MARKUP = re.compile(r"[\\`*<>|$&~#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
_LINES_A_FLOAT = 44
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
    **{mark: mark for mark in "–—‘’“”…ßæÆœŒøØłŁ"},
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    values: Sequence[float] | None = None
    """What a column of numbers is sorted by."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    title: str
    caption: str
    data: pd.DataFrame
    """The unrounded numbers, for CSV."""
    sections: Sequence[str]
    """For each row, the dataset or classifier that it stands under."""
    columns: Sequence[Column]
    notes: Sequence[str] = ()

    def by_section(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Each section's heading and the cells of its rows."""
        rows = zip(self.sections, *(column.cells for column in self.columns), strict=True)
        for section, own in groupby(rows, key=lambda row: row[0]):
            yield section, [list(row[1:]) for row in own]


def text(heading: str, cells: Iterable[str]) -> Column:
    return Column(heading, list(cells))


def number(heading: str, values: pd.Series, form: Form = fixed) -> Column:
    numbers = values.astype(float).tolist()
    return Column(heading, [form(value) for value in numbers], numbers)


def estimate(heading: str, frame: pd.DataFrame, name: str, form: Form = fixed) -> Column:
    """A mean with the interval in `name_low` and `name_high`."""
    means = frame[name if name in frame else f"{name}_mean"].tolist()
    bounds = zip(means, frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
    return Column(heading, [with_interval(*three, form) for three in bounds], means)


def as_markdown(table: Table) -> str:
    headings = _markdown_row(column.heading for column in table.columns)
    rule = _markdown_row(":--" if column.values is None else "--:" for column in table.columns)
    blocks = [f"# {_markdown(table.title)}", _markdown(table.caption)]
    for section, rows in table.by_section():
        blocks += [
            f"## {_markdown(section)}",
            "\n".join([headings, rule, *map(_markdown_row, rows)]),
        ]
    return "\n\n".join([*blocks, *map(_markdown, table.notes)]) + "\n"


def _markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_markdown, cells))} |"


def as_latex(table: Table) -> str:
    """LaTeX that needs only booktabs. A long table becomes several floats."""
    numeric = [column.values is not None for column in table.columns]
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    headings = " & ".join(_latex(column.heading) for column in table.columns)
    notes = [rf"\par\smallskip\raggedright {_latex(note)}" for note in table.notes]
    floats = []
    for part, body in enumerate(_bodies(table, numeric)):
        caption = f"{table.title}, continued." if part else f"{table.title}. {table.caption}"
        lines = [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_latex(caption)}}}" + ("" if part else rf"\label{{tab:{table.name}}}"),
            r"\smallskip",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            rf"{headings} \\",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            *notes,
            r"\end{table*}",
        ]
        floats.append("\n".join(lines))
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(floats) + "\n"


def _latex(text: str) -> str:
    return "".join(map(_character, printable(text))).replace("--", "-{}-")


def _bodies(table: Table, numeric: list[bool]) -> Iterator[list[str]]:
    body: list[str] = []
    for section, rows in table.by_section():
        heading = rf"\multicolumn{{{len(numeric)}}}{{l}}{{\emph{{{_latex(section)}}}}} \\"
        lines = [" & ".join(map(_latex_cell, row, numeric)) + r" \\" for row in rows]
        for start in range(0, len(lines), _LINES_A_FLOAT):
            block = [r"\midrule", heading, *lines[start : start + _LINES_A_FLOAT]]
            if body and len(body) + len(block) > _LINES_A_FLOAT:
                yield body
                body = []
            body += block
    yield body


def _latex_cell(text: str, is_number: bool) -> str:
    return re.sub(r"(?<![e\d])-(?=\d)", "$-$", _latex(text)) if is_number else _latex(text)


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    marks = unicodedata.normalize("NFD", character)[1:]
    if character.isascii() or ("À" <= character <= "ž" and marks and marks[0] in _ACCENTS):
        return character
    # pdfLaTeX stops at other scripts, and gets the code point; XeLaTeX and LuaLaTeX set them.
    return rf"{{\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi}}"
