"""What an audit found, and whether that passes its gate, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import pandas as pd

from gecobench.audits.answers import Status, Transcript
from gecobench.audits.gate import Gate, sides_of_unread
from gecobench.report.figures.style import Picture
from gecobench.report.table import Table
from gecobench.results.wording import several

_FEWEST_SAMPLES = 3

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
        """False without a limit, since nothing was then shown to hold."""
        return self.gate.result == "passed"

    def held_to(self, limit: float | None) -> "Report":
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
        total, *statuses = self.calls.items()
        counts = ", ".join(f"{number:,} {status}" for status, number in statuses)
        text = f"{several(total[1], 'call')}: {counts}."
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
