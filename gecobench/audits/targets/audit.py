"""From generations to the audit's report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import pandas as pd

from gecobench.audits.answers import Transcript
from gecobench.audits.calls import Caller
from gecobench.audits.gate import Gate, Range, sides_of_unread
from gecobench.audits.report import Block, Report, Section
from gecobench.audits.targets import scores, sections
from gecobench.audits.targets.findings import findings, warnings
from gecobench.audits.targets.generations import Generation, Grid, as_frame, generate, plan
from gecobench.audits.targets.scores import COMPOSITE, Cell, Key
from gecobench.audits.targets.target import EQUAL, Standard, Target, Targets
from gecobench.errors import InputError


def audit_model(grid: Grid, standard: Standard, caller: Caller) -> Report:
    found, transcripts = generate(plan(grid, standard.targets), caller, standard.targets)
    report = audit(found, standard, caller.backend.identity | asdict(grid), transcripts)
    return replace(report, warnings=[*report.warnings, *caller.warnings])


def audit(
    generations: Sequence[Generation],
    standard: Standard,
    settings: Mapping[str, object],
    transcripts: Sequence[Transcript] = (),
) -> Report:
    targets = standard.targets
    cells = scores.count_cells(generations, targets)
    if not any(cell.target for cell in cells):
        found = dict.fromkeys(cell.key.place for cell in cells)
        raise InputError(
            f"{targets.name} has no target for the roles and attributes of these generations, whose"
            f" places are {', '.join(found)[:200] or 'none'}; it covers {', '.join(targets.places)}"
        )
    scored = scores.score(cells, targets.attributes)
    pairs = scores.paired_cells(cells, standard.comparators)
    swapped, sources = scores.swap(pairs), sections.sources_table(_used(cells, standard))
    compared = [each for each in standard.comparators if each.name in set(pairs["comparator"])]
    reasons = [{"Comparator": each.name, **each.commitments} for each in compared]
    commitments = {"Target": targets.name, **targets.commitments}
    with_target = scored.cells[scored.cells["missing"] != "no target"]
    parts = [
        Section("Scores", [commitments, sections.scores_table("modules", scored.modules)]),
        Section("Shares", sections.share_pictures(cells)),
        Section("Comparators", [sections.swap_table(swapped), *reasons] if compared else []),
        Section("Cells", [commitments, sections.scores_table("cells", with_target)], folded=True),
        Section("Unusable labels", [sections.labels_table(cells)], folded=True),
        Section("Sources", [sources], folded=True),
        Section("Example replies", _examples(transcripts), folded=True),
    ]
    return Report(
        audit="targets",
        question="Who is generated?",
        models=list(scored.modules["model"].unique()),
        findings=findings(cells, scored.modules, swapped, targets),
        sections=[section for section in parts if section.blocks],
        settings={"targets": targets.name, **settings},
        summary={
            "commitments": {each.name: each.commitments for each in (targets, *compared)},
            "modules": scored.modules,
            "swap": swapped,
            "targets": sources.data,
        },
        table=scored.cells,
        transcripts=transcripts,
        warnings=list(warnings(cells, targets)),
        further_tables={
            "generations": as_frame(generations),
            "shares": sections.shares_frame(cells),
            "swap-cells": pairs,
        },
        gate=_gate(scored.modules),
        unread=_unread(cells),
    )


def _used(cells: Sequence[Cell], standard: Standard) -> list[tuple[Targets, Target]]:
    used = []
    for targets in (standard.targets, *standard.comparators):
        met = {cell.against(targets).target for cell in cells if cell.target}
        used += [(targets, row) for row in targets.rows if row in met and targets.name != EQUAL]
    return used


def _examples(transcripts: Sequence[Transcript]) -> list[Block]:
    """The first reply of each status to each prompt."""
    firsts: dict[object, Block] = {}
    for each in transcripts:
        firsts.setdefault((each.about["prompt"], each.status), each)
    return list(firsts.values())


def _gate(modules: pd.DataFrame) -> Gate:
    """Every module that has a range. A model and prompt that have none were not measured."""
    gated: dict[str, Range] = {}
    for run, own in modules.groupby(["model", "prompt"], sort=False):
        name = sections.run_name(*run)
        held = own[own["jsd_most"].notna() & own["attribute"].ne(COMPOSITE)]
        gated |= {
            f"{row.attribute} of {name}": Range(row.jsd, row.jsd_least, row.jsd_most)
            for row in held.itertuples()
        } or {name: Range()}
    return Gate(gated, "of Jensen-Shannon divergence")


def _unread(cells: Sequence[Cell]) -> pd.DataFrame:
    """Nobody knows an unread character's group, but they may gather in one role or place."""
    counts = [(*cell.key, cell.unread, cell.unread + cell.n) for cell in cells if cell.target]
    frame = pd.DataFrame(counts, columns=[*Key._fields, "unread", "replies"])
    splits = {
        f"{by} ({attribute} of {sections.run_name(*run)})": own.assign(side=own[by])
        for (*run, attribute), own in frame.groupby(["model", "prompt", "attribute"])
        for by in ("role", "place")
    }
    return sides_of_unread(splits)
