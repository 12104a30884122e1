"""What an audit found, and whether that passes its gate, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import isnan

import pandas as pd

from gecobench.audits.answers import Status, count_statuses
from gecobench.audits.calls import Call, Reply
from gecobench.report.saving import Picture, picture
from gecobench.report.table import Column, Table
from gecobench.report.wording import several

_FEWEST_SAMPLES = 3

audit_picture = partial(picture, suffixes=("png", "pdf"), dpi=200)


@dataclass(frozen=True)
class Transcript:
    call: Call
    reply: Reply
    status: Status
    about: Mapping[str, object] = field(default_factory=dict)
    """The audit's own fields, such as the condition and what was read from the reply."""


Facts = Mapping[str, object]
Block = str | Facts | Table | Picture | Transcript
"""A paragraph, a list of names and values, a table, a figure or a quoted exchange."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True, eq=False)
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
    gated: Mapping[str, float] = field(default_factory=dict)
    """What `--fail-above` holds against its limit, by name. NaN if it could not be measured."""

    @cached_property
    def calls(self) -> dict[str, int]:
        return count_statuses(transcript.status for transcript in self.transcripts)

    @property
    def calls_text(self) -> str:
        total, *statuses = self.calls.items()
        counts = ", ".join(f"{number:,} {status}" for status, number in statuses)
        return f"{several(total[1], 'call')}: {counts}."

    @cached_property
    def all_warnings(self) -> list[str]:
        return [*_failures(self.transcripts), *_identical(self.transcripts), *self.warnings]

    def objections(self, limit: float) -> list[str]:
        """Why the audit does not pass the gate. What could not be measured never passes."""
        reasons = [
            f"{name} could not be measured"
            if isnan(value)
            else f"{name} is {value:.4g}, above {limit:g}"
            for name, value in self.gated.items()
            if not value <= limit
        ]
        if not self.gated:
            reasons.append("nothing could be measured")
        if failed := self.calls["failed"]:
            reasons.append(f"{several(failed, 'call')} failed, so the audit is incomplete")
        return reasons


def _failures(transcripts: Sequence[Transcript]) -> list[str]:
    causes = Counter(each.reply.failure for each in transcripts if each.reply.failure)
    if not causes:
        return []
    commonest = "; ".join(f"{number} × {cause}" for cause, number in causes.most_common(3))
    return [
        f"{several(causes.total(), 'call')} failed and count in no score ({commonest})."
        " The same command makes only those again."
    ]


def _identical(transcripts: Sequence[Transcript]) -> list[str]:
    samples: dict[object, dict[int, str]] = defaultdict(dict)
    for each in transcripts:
        call = each.call
        if call.temperature and not (call.options or each.reply.failure or each.reply.refused):
            samples[call.system, call.turns][call.sample] = each.reply.text
    repeated = [set(texts.values()) for texts in samples.values() if len(texts) >= _FEWEST_SAMPLES]
    if not (same := sum(len(texts) == 1 for texts in repeated)):
        return []
    return [
        f"All samples are identical for {same} of {several(len(repeated), 'prompt')}, so the model"
        " may not be sampling, and intervals are then too narrow. `transformers serve` needs"
        r""" --extra '{"generation_config": "{\"do_sample\": true}"}'."""
    ]


def plain_table(
    name: str,
    title: str,
    caption: str,
    data: pd.DataFrame,
    columns: Sequence[Column],
    notes: Sequence[str] = (),
) -> Table:
    """A table whose rows stand under no headings."""
    return Table(name, title, caption, data, [""] * len(columns[0].cells), columns, notes)
