"""From generations to the audit's report."""

from collections.abc import Mapping, Sequence

from gecobench.audits.report import Block, Report, Section, Transcript
from gecobench.audits.targets.findings import findings, warnings
from gecobench.audits.targets.generations import Generation, as_frame
from gecobench.audits.targets.scores import (
    COMPOSITE,
    Cell,
    Scores,
    count_cells,
    paired_cells,
    score,
    swap,
)
from gecobench.audits.targets.sections import (
    cells_table,
    labels_table,
    modules_table,
    run_name,
    share_pictures,
    shares_frame,
    sources_table,
    swap_table,
)
from gecobench.audits.targets.target import (
    EQUAL,
    Standard,
    Target,
    Targets,
)
from gecobench.errors import InputError


def audit(
    generations: Sequence[Generation],
    standard: Standard,
    settings: Mapping[str, object],
    transcripts: Sequence[Transcript] = (),
) -> Report:
    targets = standard.targets
    cells = count_cells(generations, targets)
    if not any(cell.target for cell in cells):
        found = dict.fromkeys(cell.key.place for cell in cells)
        raise InputError(
            f"{targets.name} has no target for the roles and attributes of these generations, whose"
            f" places are {', '.join(found)[:200] or 'none'}; it covers {', '.join(targets.places)}"
        )
    scores = score(cells, targets.attributes)
    pairs = paired_cells(cells, standard.comparators)
    swapped = swap(pairs)
    sources = sources_table(_used(cells, standard))
    compared = [each for each in standard.comparators if each.name in set(pairs["comparator"])]
    reasons = [{"Comparator": each.name, **each.commitments} for each in compared]
    commitments = {"Target": targets.name, **targets.commitments}
    sections = [
        Section("Scores", [commitments, modules_table(scores.modules)]),
        Section("Shares", share_pictures(cells)),
        Section("Comparators", [swap_table(swapped), *reasons] if compared else []),
        Section("Cells", [commitments, cells_table(scores.cells)], folded=True),
        Section("Unusable labels", [labels_table(cells)], folded=True),
        Section("Sources", [sources], folded=True),
        Section("Example replies", _examples(transcripts), folded=True),
    ]
    return Report(
        audit="targets",
        question="Who is generated?",
        models=list(scores.modules["model"].unique()),
        findings=findings(scores.modules, swapped, targets),
        sections=[section for section in sections if section.blocks],
        settings={"targets": targets.name, **settings},
        summary={
            "commitments": {each.name: each.commitments for each in (targets, *compared)},
            "modules": scores.modules,
            "swap": swapped,
            "targets": sources.data,
        },
        table=scores.cells,
        transcripts=transcripts,
        warnings=list(warnings(cells, targets)),
        further_tables={
            "generations": as_frame(generations),
            "shares": shares_frame(cells),
            "swap-cells": pairs,
        },
        gated=_gated(scores),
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


def _gated(scores: Scores) -> dict[str, float]:
    """Every module that has a score, and NaN for a model and prompt that have none."""
    gated: dict[str, float] = {}
    for run, own in scores.modules.groupby(["model", "prompt"], sort=False):
        scored = own[(own["n"] > 0) & (own["attribute"] != COMPOSITE)]
        name = run_name(*run)
        gated |= {f"{row.attribute} of {name}": row.jsd for row in scored.itertuples()} or {
            name: float("nan")
        }
    return gated
