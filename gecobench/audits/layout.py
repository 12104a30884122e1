"""A report's tables and figures, as an audit's `layout.toml` declares them.

A table has a title, a caption and columns. A column is `Heading = "KIND NAME FORM"`: a kind below,
the name in the data frame, and for numbers a form other than three decimals.
"""

import tomllib
from collections.abc import Iterable, Sequence
from math import isnan
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.figures.style import Picture, picture
from gecobench.report.table import Table
from gecobench.results import wording


def form(pattern: str, absent: str = wording.ABSENT) -> wording.Form:
    return lambda value: absent if isnan(value) else format(value, pattern)


share, points = form("z.1f"), form("+z.1f")
_FORMS = {"share": share, "points": points, "snsr": form("z.3f", "undefined")}


def _column(heading: str, frame: pd.DataFrame, kind: str, name: str, how: str = "fixed") -> Column:
    shown = _FORMS.get(how) or getattr(wording, how)
    if kind == "range":
        ends = zip(frame[f"{name}_least"], frame[f"{name}_most"], strict=True)
        cells = [f"{shown(least)} to {shown(most)}" if least < most else "" for least, most in ends]
        return Column(heading, cells, frame[f"{name}_most"].tolist())
    if kind == "estimate":
        return estimate(heading, frame, name, shown)
    if kind == "number":
        return number(heading, frame[name], shown)
    return text(heading, map(str, frame[name]))


class Layout:
    def __init__(self, beside: str, **slots: object) -> None:
        """`slots` fill the braces in captions."""
        self._parts = tomllib.loads(Path(beside).with_name("layout.toml").read_text("utf-8"))
        self.words, self._slots = self._parts.get("words", {}), slots

    def say(self, name: str, **slots: object) -> str:
        return self.words[name].format(**self._slots, **slots)

    def table(
        self,
        name: str,
        data: pd.DataFrame,
        shown: pd.DataFrame | None = None,
        under: Iterable[str] | None = None,
        more: Sequence[Column] = (),
        **slots: object,
    ) -> Table:
        """`shown` is what the page has in place of `data`, and `under` each row's heading."""
        own, shown = self._parts[name], data if shown is None else shown
        declared = self._parts[own.get("like", name)]
        columns = [_column(head, shown, *how.split()) for head, how in declared["columns"].items()]
        # A column that has nothing to say, such as a range where all was read, is left out.
        columns = [column for column in (*columns, *more) if any(column.cells) or shown.empty]
        caption, *notes = (
            words.format(**self._slots, **slots)
            for words in (own["caption"], *declared.get("notes", ()))
        )
        headings = [""] * len(shown) if under is None else list(under)
        return Table(name, own["title"], caption, data, headings, columns, notes)


def audit_picture(name: str, title: str, caption: str, figure: Figure) -> Picture:
    return picture(name, title, caption, figure, suffixes=("png", "pdf"), dpi=200)
