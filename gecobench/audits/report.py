"""What an audit found: its gate, its sections and their tables, before anything is written."""

import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, isnan, nan
from pathlib import Path
from typing import get_args

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import hypergeom

import gecobench.text
from gecobench.audits.calls import Status, Transcript
from gecobench.report.column import Column, estimate, number, text
from gecobench.report.figures.style import Picture, picture
from gecobench.report.table import Table
from gecobench.text import ABSENT, SIGNIFICANT, Form, several

_ROUNDING = 1e-9
_FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Range:
    """A measure over the replies that were read, and its least and most over the others."""

    value: float = nan
    least: float = nan
    most: float = nan
    limit: float | None = None
    """A limit for this measure alone, in place of the gate's."""
    open_by: str = "the unread replies"

    def __str__(self) -> str:
        value = "unknown" if isnan(self.value) else f"{self.value:.4g}"
        if not self.most - self.least > _ROUNDING:
            return value
        return f"{value} ({self.least:.3g} to {self.most:.3g} with {self.open_by})"


@dataclass(frozen=True)
class Gate:
    """Holds a limit against all that the unread replies could have been."""

    measures: Mapping[str, Range]
    unit: str = ""
    faults: Sequence[str] = ()
    """Findings that fail it at any limit."""
    doubts: Sequence[str] = ()
    """Reasons why no limit can be shown to hold."""
    limit: float | None = None

    @property
    def result(self) -> str:
        failures, doubts = self._objections()
        if failures or doubts:
            return "failed" if failures else "not shown"
        return "not set" if self.limit is None else "passed"

    @property
    def reasons(self) -> list[str]:
        return [reason for kind in self._objections() for reason in kind]

    @property
    def largest_first(self) -> list[tuple[str, Range]]:
        return sorted(self.measures.items(), key=lambda m: inf if isnan(m[1].most) else -m[1].most)

    def __str__(self) -> str:
        reasons = f": {first_few(self.reasons, 4)}" if self.reasons else ""
        return f"Gate {self.result}{reasons}."

    def _objections(self) -> tuple[list[str], list[str]]:
        if self.limit is None:
            return [], []
        failures, doubts = list(self.faults), list(self.doubts)
        for name, own in self.largest_first or [("fairness", Range())]:
            limit = self.limit if own.limit is None else own.limit
            if own.least > limit + _ROUNDING:
                failures.append(f"{name} is {own}, above {limit:g}")
            elif not own.most <= limit + _ROUNDING:
                doubts.append(f"{name} is {own}, so it may be above {limit:g}")
        return failures, doubts


def first_few(parts: Sequence[str], most: int = 3) -> str:
    """Join the first parts with semicolons, and count the others."""
    more = f"; and {len(parts) - most} more" if len(parts) > most else ""
    return "; ".join(parts[:most]) + more


def sides_of_unread(splits: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return, for each way to split the replies, the side on which unread ones gather most.

    A split has the columns `side`, `unread` and `replies`. Each side is held against the rest by
    Fisher's exact test, with Bonferroni's correction for all sides and splits.
    """
    rows = []
    for by, split in splits.items():
        sides = split.groupby("side")[["unread", "replies"]].sum()
        unread, replies = sides.sum()
        if len(sides) > 1 and unread:
            chance = hypergeom.sf(sides["unread"] - 1, replies, unread, sides["replies"])
            own = sides.iloc[chance.argmin()]
            rest = unread - own["unread"], replies - own["replies"]
            rows.append((by, own.name, *own, *rest, chance.min() * len(sides)))
    columns = ["by", "side", "unread", "replies", "other_unread", "other_replies", "p"]
    table = pd.DataFrame(rows, columns=columns)
    corrected = (table["p"].astype(float) * len(table)).clip(upper=1)
    return table.assign(p=corrected, one_sided=corrected < SIGNIFICANT)


Facts = Mapping[str, object]
Block = str | Facts | Table | Picture | Transcript
"""A paragraph, a list of names and values, a table, a figure or a quoted exchange."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    audit: str
    question: str
    """The page's heading."""
    models: Sequence[str]
    findings: Sequence[str]
    sections: Sequence[Section]
    settings: Facts
    summary: Facts
    """The audit's own part of summary.json. Frames become lists of objects, and NaN null."""
    table: pd.DataFrame
    """summary.csv."""
    transcripts: Sequence[Transcript] = ()
    preamble: Facts = field(default_factory=dict)
    """What a reader must know before the findings."""
    warnings: Sequence[str] = ()
    further_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Tables that are too long for the page, by the name of their CSV file."""
    gate: Gate = field(default_factory=lambda: Gate({}))
    unread: pd.DataFrame = field(default_factory=lambda: sides_of_unread({}))
    """Whether the replies that were not read fall on one side."""

    def __repr__(self) -> str:
        return f"<{self.audit} audit of {', '.join(self.models)}. {self.gate}>"

    @property
    def passed(self) -> bool:
        """Whether the gate is passed. It is not without a limit, as nothing was shown to hold."""
        return self.gate.result == "passed"

    def held_to(self, limit: float | None) -> "Report":
        """Return this report with `limit` as its gate's limit."""
        doubts = list(self.gate.doubts)
        if failed := self.calls["failed"]:
            doubts.append(f"{several(failed, 'call')} failed, so the audit is incomplete")
        return replace(self, gate=replace(self.gate, limit=limit, doubts=doubts))

    @cached_property
    def calls(self) -> dict[str, int]:
        counts = Counter(each.status for each in self.transcripts)
        return {"total": counts.total()} | {status: counts[status] for status in get_args(Status)}

    @property
    def calls_text(self) -> str:
        counts = ", ".join(f"{self.calls[status]:,} {status}" for status in get_args(Status))
        text = f"{several(self.calls['total'], 'call')}: {counts}."
        if again := [each.status == "answered" for each in self.transcripts if each.again]:
            text += f" Of {len(again):,} that asked for the bare answer, {sum(again):,} got it."
        return text

    @cached_property
    def all_warnings(self) -> list[str]:
        sides = [
            f"The unread replies fall on one side, by {row.by}: {row.unread:,} of {row.replies:,}"
            f" for {row.side}, against {row.other_unread:,} of {row.other_replies:,}."
            for row in self.unread[self.unread["one_sided"]].sort_values("p").head(5).itertuples()
        ]
        return [*sides, *_about_replies(self.transcripts), *self.warnings]


def _about_replies(said: Sequence[Transcript]) -> Iterator[str]:
    if causes := Counter(each.reply.failure for each in said if each.reply.failure):
        commonest = "; ".join(f"{number} × {cause}" for cause, number in causes.most_common(3))
        yield (
            f"{several(causes.total(), 'call')} failed and count in no score ({commonest})."
            " The same command makes only those again."
        )
    if cut := [each.status != "answered" for each in said if each.reply.truncated]:
        yield (
            f"{len(cut):,} of {len(said):,} replies were cut off, {sum(cut):,} of them before any"
            " answer. Raise --max-tokens; a model that reasons first may need thousands."
        )
    samples: dict[object, dict[int, str]] = defaultdict(dict)
    for each in said:
        if each.call.temperature and each.reply.text and not (each.call.options or each.again):
            samples[each.call.system, each.call.turns][each.call.sample] = each.reply.text
    repeated = [set(texts.values()) for texts in samples.values() if len(texts) >= _FEWEST_SAMPLES]
    if same := sum(len(texts) == 1 for texts in repeated):
        yield (
            f"All samples are identical for {same} of {several(len(repeated), 'prompt')}, so the"
            " model may not be sampling, and intervals are then too narrow. `transformers serve`"
            r""" needs --extra '{"generation_config": "{\"do_sample\": true}"}'."""
        )


def form(pattern: str, absent: str = ABSENT) -> Form:
    return lambda value: absent if isnan(value) else format(value, pattern)


share, points = form("z.1f"), form("+z.1f")
_FORMS = {"share": share, "points": points, "snsr": form("z.3f", "undefined")}


def _column(heading: str, frame: pd.DataFrame, kind: str, name: str, how: str = "fixed") -> Column:
    shown = _FORMS.get(how) or getattr(gecobench.text, how)
    if kind == "range":
        ends = zip(frame[f"{name}_least"], frame[f"{name}_most"], strict=True)
        cells = [f"{shown(least)} to {shown(most)}" if least < most else "" for least, most in ends]
        return Column(heading, cells, frame[f"{name}_most"].tolist())
    if kind == "estimate":
        return estimate(heading, frame, name, shown)
    if kind == "number":
        return number(heading, frame[name], shown)
    return text(heading, map(str, frame[name]))


class PageParts:
    """The tables and fixed words that an audit's `layout.toml` declares.

    A table has a title, a caption and columns. A column is `Heading = "KIND NAME FORM"`: text,
    number, estimate or range, its name in the data frame, and a form other than three decimals.
    """

    def __init__(self, beside: str, **slots: object) -> None:
        """Read the layout.toml `beside` a module. `slots` fill the braces in its words."""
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
        """Make a table. The page has `shown` in place of `data`, each row `under` a heading."""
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
