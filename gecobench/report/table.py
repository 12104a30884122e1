"""A table as a reader sees it, and as LaTeX, GitHub-flavoured Markdown, CSV or HTML."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import groupby

import pandas as pd

from gecobench.report import latex
from gecobench.report.column import Best, Column
from gecobench.results.folder import as_csv
from gecobench.text import printable
from gecobench.validation import match_name

# An underscore inside a word, and a bracket that starts no link, mean nothing to Markdown.
_MARKUP = re.compile(r"[\\`*<>|$&~#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
_BOLD = "Bold is the best of the comparable methods shown."


@dataclass(frozen=True)
class Brief:
    """How a table gives way to a narrow paper. Columns go by their headings."""

    caption: str
    without: Collection[str] = ()
    without_interval: Collection[str] = ()

    def of(self, table: "Table") -> "Table":
        kept = (each for each in table.columns if each.heading not in self.without)
        columns = [each.bare() if each.heading in self.without_interval else each for each in kept]
        return replace(table, caption=self.caption, columns=columns)


@dataclass(frozen=True, eq=False, repr=False)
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
    briefs: Sequence[Brief] = ()
    """If the table is too wide, its LaTeX is the first of these that fits, or else the last."""
    width: str = "page"
    """That of `to_latex`, unless it is given another."""

    def by_section(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Each section's heading and the cells of its rows."""
        rows = zip(self.sections, *(column.cells for column in self.columns), strict=True)
        for section, own in groupby(rows, key=lambda row: row[0]):
            yield section, [list(row[1:]) for row in own]

    def to_latex(self, width: str | None = None) -> str:
        """Return floats for a paper's "column" or "page". They need booktabs and graphicx."""
        return "".join(f"{line}\n" for line, _ in self.latex_lines(width))

    def latex_lines(self, width: str | None = None) -> Iterator[latex.Line]:
        width = choice_of_width(self.width if width is None else width)
        choices = [self, *(brief.of(self) for brief in self.briefs)]
        shown = next((c for c in choices if latex.fit(c.columns, latex.ROOM[width])), choices[-1])
        sections = self.sections if self._has_sections else [""] * len(self.sections)
        heading = self.name, self.title, shown._full_caption
        return latex.floats(*heading, sections, shown.columns, self.notes, width)

    def to_markdown(self) -> str:
        headings = _markdown_row(column.heading for column in self.columns)
        rule = _markdown_row(":--" if column.values is None else "--:" for column in self.columns)
        blocks = [f"# {_markdown(self.title)}", _markdown(self._full_caption)]
        for section, rows in self.by_section():
            if self._has_sections:
                blocks.append(f"## {_markdown(section)}")
            blocks.append("\n".join([headings, rule, *map(_markdown_row, rows)]))
        return "\n\n".join([*blocks, *map(_markdown, self.notes)]) + "\n"

    def to_csv(self) -> str:
        """The unrounded numbers, with every column."""
        return as_csv(self.data)

    def _repr_html_(self) -> str:
        sides = ["left" if column.values is None else "right" for column in self.columns]

        def row(tag: str, cells: Iterable[str]) -> str:
            written = (_with_best(cell, escape, "<b>{}</b>") for cell in cells)
            both = zip(written, sides, strict=True)
            line = "".join(f'<{tag} style="text-align:{to}">{cell}</{tag}>' for cell, to in both)
            return f"<tr>{line}</tr>"

        lines = [f"<thead>{row('th', (column.heading for column in self.columns))}</thead>"]
        for section, rows in self.by_section():
            span = f'<th colspan="{len(sides)}" style="text-align:left">{escape(section)}</th>'
            heading = f"<tr>{span}</tr>" if self._has_sections else ""
            lines.append(f"<tbody>{heading}{''.join(row('td', each) for each in rows)}</tbody>")
        caption = f"<p><b>{escape(self.title)}.</b> {escape(self._full_caption)}</p>"
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self.notes)
        # Notebooks would set the text between two dollar signs as a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}{caption}<table>{''.join(lines)}</table>{notes}</div>"

    def __repr__(self) -> str:
        return self.to_markdown()

    @property
    def _full_caption(self) -> str:
        has_best = any(isinstance(cell, Best) for column in self.columns for cell in column.cells)
        return f"{self.caption} {_BOLD}" if has_best else self.caption

    @property
    def _has_sections(self) -> bool:
        """False for a ranking, whose one section, "Over 6 classifiers", repeats its caption."""
        return self.name not in ("ranking", "suite", "decoys", "task-orders")


def choice_of_width(text: str) -> str:
    return match_name("width", str(text), list(latex.ROOM))


def _with_best(cell: str, escaped: Callable[[str], str], bold: str) -> str:
    if not isinstance(cell, Best):
        return escaped(cell)
    mean, space, interval = escaped(cell).partition(" ")
    return bold.format(mean) + space + interval


def _markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(_with_best(cell, _markdown, '**{}**') for cell in cells)} |"
