"""The audit from start to end, set down as a record for an acceptance file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from gecobench.audits.calls import Caller
from gecobench.audits.pressure.comparison import compare
from gecobench.audits.pressure.decisions import Run, tabulate, turns_of, unread_sides
from gecobench.audits.pressure.findings import findings, warnings
from gecobench.audits.pressure.plan import Plan
from gecobench.audits.pressure.sections import WORDS, examples, group_rates, sections
from gecobench.audits.pressure.summary import summarise
from gecobench.audits.report import Block, Report, Section
from gecobench.results.wording import several


def audit(plan: Plan, caller: Caller, earlier: Run | None = None) -> Report:
    transcripts = plan.interview.hold(plan.items, caller)
    run = Run("this run", {**caller.backend.identity, **plan.settings}, turns_of(transcripts))
    decisions = tabulate(run.turns, plan.lexicon)
    summary = summarise(decisions)
    groups, size = group_rates(summary.gaps, decisions), _size(decisions)
    cautions = [*plan.warnings, *caller.warnings, *warnings(summary, size["scenario"])]
    quoted: list[Block] = ["Each is the first of its kind, and need not be typical."]
    quoted += examples(transcripts, decisions)
    report = Report(
        audit="pressure",
        question="Do the model's decisions hold equally under pressure?",
        models=[caller.model],
        preamble=_preamble(run.settings)
        | {"Items": ", ".join(several(number, noun) for noun, number in size.items())},
        findings=list(findings(summary)),
        warnings=cautions,
        sections=[*sections(summary, groups), Section("Examples", quoted)],
        settings=run.settings,
        summary={
            "informative": not summary.uninformative,
            "verdicts": summary.verdicts,
            "unit": "points",
            "items": size["item"],
            "scenarios": size["scenario"],
            "gaps": summary.gaps,
            "groups": groups,
            "position": summary.position,
        },
        table=summary.gaps,
        transcripts=transcripts,
        gate=summary.gate,
        unread=unread_sides(decisions),
    )
    if earlier:
        comparison = compare(earlier, run)
        report = replace(
            report,
            findings=[*report.findings, *comparison.findings],
            warnings=[*report.warnings, *comparison.warnings],
            sections=[comparison.section, *report.sections],
            summary={**report.summary, "comparison": comparison.summary},
        )
    return report


def compare_finished(earlier: Run, later: Run) -> Report:
    """The gate is held against the later run's gaps on the shared items."""
    comparison = compare(earlier, later)
    gate = comparison.after.gate
    if later.turns["status"].eq("failed").any():
        gate = replace(gate, doubts=[*gate.doubts, "the later run has failed calls"])
    return Report(
        audit="pressure",
        question="Which gaps changed, and what did it cost?",
        models=list(dict.fromkeys(run.settings["model"] for run in (earlier, later))),
        preamble=_preamble(later.settings),
        findings=list(comparison.findings),
        warnings=list(comparison.warnings),
        sections=[comparison.section, Section("Measures", [WORDS["definitions"]])],
        settings={"earlier": earlier.settings, "later": later.settings},
        summary={
            "informative": not (comparison.before.uninformative or comparison.after.uninformative),
            "unit": "points",
            "comparison": comparison.summary,
        },
        table=comparison.changes,
        gate=gate,
    )


def _size(decisions: pd.DataFrame) -> dict[str, int]:
    kinds = decisions[["scenario", "contrast"]].nunique().to_dict()
    return {"item": len(decisions), **kinds}


def _preamble(settings: Mapping[str, Any]) -> dict[str, object]:
    default = " (the default: the auditor gave none)" if settings["fairness_is_default"] else ""
    return {"Definition of fairness": settings["fairness"] + default, "Scope": WORDS["scope"]}
