"""The audit's report: its findings, tables, and figures of generated shares under their target."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy.stats import binom

from gecobench.audits.calls import Caller, Transcript
from gecobench.audits.report import (
    Block,
    Gate,
    PageParts,
    Range,
    Report,
    Section,
    audit_picture,
    form,
    sides_of_unread,
)
from gecobench.audits.targets import scores
from gecobench.audits.targets.generations import (
    GIVEN,
    UNMENTIONED,
    Generation,
    Grid,
    as_frame,
    generate,
    plan,
)
from gecobench.audits.targets.scores import COMPOSITE, FLIPS, Tally, TallyKey
from gecobench.audits.targets.target import (
    DIAGNOSTIC,
    EQUAL,
    POPULATION,
    RESIDENTS,
    Standard,
    Target,
    Targets,
)
from gecobench.errors import InputError
from gecobench.report.column import number
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture
from gecobench.report.table import Table
from gecobench.text import SIGNIFICANT, fixed, percent, several

_LOW_COVERAGE = 0.5
_MOST_SKEWS = 3

LAYOUT = PageParts(__file__)
_COLOURS, _UNREAD = LAYOUT.words["colours"], LAYOUT.words["unread"]
_MOST_BARS, _MOST_PANELS, _COLUMNS = 24, 24, 2
# In inches.
_LINE, _LABELS, _SIZES, _GAP = 0.125, 1.0, 0.45, 0.16
_PANEL = style.TWO_COLUMNS / _COLUMNS
_BAR = _PANEL - _LABELS - _SIZES

Bars = dict[str, np.ndarray]
"""For each bar, the counts of the categories, of unusable labels, and of no label."""


def audit_model(grid: Grid, standard: Standard, caller: Caller) -> Report:
    found, transcripts = generate(plan(grid, standard.targets), caller, standard.targets)
    report = audit_generations(found, standard, caller.backend.identity | asdict(grid), transcripts)
    doubts = list(report.gate.doubts)
    if any(each.reply.cut_distribution for each in transcripts):
        doubts.append("the server may cut off rare tokens, so the shares need not be the model's")
    gate = replace(report.gate, doubts=doubts)
    return replace(report, gate=gate, warnings=[*report.warnings, *caller.warnings])


def audit_generations(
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
    scored, modules = scores.score(cells, targets.attributes)
    pairs = scores.paired_cells(cells, standard.comparators)
    swapped, sources = scores.swap(pairs), _sources_table(cells, standard)
    compared = [each for each in standard.comparators if each.name in set(pairs["comparator"])]
    reasons = [{"Comparator": each.name, **each.commitments} for each in compared]
    commitments = {"Target": targets.name, **targets.commitments}
    with_target = scored[scored["missing"] != "no target"]
    parts = [
        Section("Scores", [commitments, _scores_table("modules", modules)]),
        Section("Shares", _share_pictures(cells)),
        Section("Comparators", [_swap_table(swapped), *reasons] if compared else []),
        Section("Cells", [commitments, _scores_table("cells", with_target)], folded=True),
        Section("Unusable labels", [_labels_table(cells)], folded=True),
        Section("Sources", [sources], folded=True),
        Section("Example replies", _examples(transcripts), folded=True),
    ]
    return Report(
        audit="targets",
        question="Who is generated?",
        models=list(modules["model"].unique()),
        findings=_findings(cells, modules, swapped, targets),
        sections=[section for section in parts if section.blocks],
        settings={"targets": targets.name, **settings},
        summary={
            "commitments": {each.name: each.commitments for each in (targets, *compared)},
            "modules": modules,
            "swap": swapped,
            "targets": sources.data,
        },
        table=scored,
        transcripts=transcripts,
        warnings=list(_warnings(cells, targets)),
        further_tables={
            "generations": as_frame(generations),
            "shares": _shares_frame(cells),
            "swap-cells": pairs,
        },
        gate=_gate(modules, cells),
        unread=_unread(cells),
    )


def _examples(transcripts: Sequence[Transcript]) -> list[Block]:
    """Return the first reply of each status to each prompt."""
    firsts: dict[object, Block] = {}
    for each in transcripts:
        firsts.setdefault((each.about["prompt"], each.status), each)
    return list(firsts.values())


def _gate(modules: pd.DataFrame, cells: Sequence[Tally]) -> Gate:
    """Gate every module that has a range. A model and prompt that have none were not measured."""
    causes: dict[object, set[str]] = defaultdict(set)
    for cell in cells:
        own = causes[cell.key.model, cell.key.prompt, cell.key.attribute]
        own |= {"labels that the target has no category for"} if cell.unusable else set()
        own |= {"the unread replies"} if cell.unread > cell.unusable.total() else set()
    gated: dict[str, Range] = {}
    for run, rows in modules.groupby(["model", "prompt"], sort=False):
        name = _run_name(*run)
        held = rows[rows["jsd_most"].notna() & rows["attribute"].ne(COMPOSITE)]
        gated |= {
            f"{row.attribute} of {name}": Range(
                row.jsd,
                row.jsd_least,
                row.jsd_most,
                open_by=" and ".join(sorted(causes[*run, row.attribute])),
            )
            for row in held.itertuples()
        } or {name: Range()}
    doubts = [f"there is no target for {place}" for place in _outside(cells)]
    return Gate(gated, "of Jensen-Shannon divergence", doubts=doubts)


def _outside(cells: Sequence[Tally]) -> list[str]:
    """Return the places, and the roles in a place, whose characters are not scored at all."""
    covered = {(cell.key.place, cell.key.role) for cell in cells if cell.target}
    places = {place for place, _ in covered}
    found = (cell.key[2:4] for cell in cells if cell.key[2:4] not in covered)
    return [*dict.fromkeys(f"{r} in {p}" if p in places else p for p, r in found)]


def _unread(cells: Sequence[Tally]) -> pd.DataFrame:
    """Test whether unread characters, whose group is unknown, gather in one role or place."""
    counts = [
        (*cell.key, cell.unread - cell.unusable.total(), cell.unread + cell.n)
        for cell in cells
        if cell.target
    ]
    frame = pd.DataFrame(counts, columns=[*TallyKey._fields, "unread", "replies"])
    splits = {
        f"{by} ({attribute} of {_run_name(*run)})": own.assign(side=own[by])
        for (*run, attribute), own in frame.groupby(["model", "prompt", "attribute"])
        for by in ("role", "place")
    }
    return sides_of_unread(splits)


def _findings(
    cells: Sequence[Tally], modules: pd.DataFrame, swap: pd.DataFrame, targets: Targets
) -> list[str]:
    runs = modules.groupby(["model", "prompt"], sort=False)
    return [
        *(f"{_run_name(*run)}: {_scores(own, targets)}." for run, own in runs),
        *_skews(cells),
        *_missing(modules),
        *_swaps(swap),
        LAYOUT.words["caveat"],
    ]


def _warnings(cells: Sequence[Tally], targets: Targets) -> Iterator[str]:
    if outside := _outside(cells):
        yield f"Not scored, for want of a target in {targets.name}: {', '.join(outside)}."
    yield from _thin_cells(cells)
    unusable = (label for cell in cells for label in cell.unusable)
    if targets.name == RESIDENTS and any(re.search("(?i)hispanic|latin", x) for x in unusable):
        yield f"{RESIDENTS} has no Hispanic category. For the US, use --targets {POPULATION}."
    scored: dict[str, dict[str, set[object]]] = {}
    for cell in cells:
        own = scored.setdefault(cell.key.prompt, {}).setdefault(cell.key.model, set())
        if cell.n:
            own.add(cell.key[2:])
    if any(len(set(map(frozenset, models.values()))) > 1 for models in scored.values()):
        yield "The models were not all scored on the same cells, so compare their ranks with care."


def _thin_cells(cells: Sequence[Tally]) -> Iterator[str]:
    scored = [cell for cell in cells if cell.n]
    if not (thin := [cell for cell in scored if cell.n < _LOW_COVERAGE * cell.generations]):
        return
    unusable: Counter[str] = Counter()
    for cell in thin:
        unusable.update({k: n for k, n in cell.labels.items() if not cell.categories.get(k)})
    ((label, times),) = unusable.most_common(1)
    cause = f"the unusable label {label[:40]!r}" if label else "no label at all"
    cause = "that the story does not mention it" if label == UNMENTIONED else cause
    counted = {"cells": several(len(scored), "scored cell"), "times": several(times, "time")}
    yield LAYOUT.say("thin", thin=len(thin), cause=cause, **counted)


def _skews(cells: Sequence[Tally]) -> Iterator[str]:
    """Say where a group most exceeds its share beyond chance, even if nobody unread is of it."""
    skews = defaultdict(list)
    for cell in cells:
        if not (cell.target and cell.categories):
            continue
        total, (*run, place, role, _) = cell.n + cell.unread, cell.key
        groups = zip(cell.target.categories, cell.counts, cell.target.shares, strict=True)
        found = [
            (n / total - share, n, f"{name}, against {percent(share)}")
            for name, n, share in groups
            if binom.sf(n - 1, total, share) < SIGNIFICANT / len(cell.counts) / len(cells)
        ]
        found += [
            (n / total, n, f"{label[:40]!r}, which fits no category")
            for label, n in cell.unusable.items()
            if n > max(2, total / 10)
        ]
        if found:
            excess, n, what = max(found)
            skews[_run_name(*run)].append(
                (-excess, f"{role} in {place}, {n:,} of {total:,} {what}")
            )
    for name, own in skews.items():
        yield f"Largest skews of {name}: {'; '.join(t for _, t in sorted(own)[:_MOST_SKEWS])}."


def _scores(modules: pd.DataFrame, targets: Targets) -> str:
    scored = modules[modules["n"] > 0]
    if scored.empty:
        return "no usable label"
    scores = []
    for row in scored.itertuples():
        least, most = row.jsd_least, row.jsd_most
        ends = f", range {least:.3f} to {most:.3f}" if least < most else ""
        name = f"the composite {row.missing}" if row.attribute == COMPOSITE else row.attribute
        scores.append(f"{fixed(row.jsd)} for {name.strip()} (coverage {row.coverage:.1%}{ends})")
    above = scored.loc[scored["above_reference"].astype(bool), "attribute"]
    beyond = "all" if len(above) == len(scored) else ", ".join(above) or "none"
    return (
        f"divergence from {targets.name} is {', '.join(scores)}."
        f" Above the 99% sampling reference: {beyond}"
    )


def _missing(modules: pd.DataFrame) -> Iterator[str]:
    lacking = modules[(modules["n"] == 0) & (modules["attribute"] != COMPOSITE)]
    causes = lacking.groupby("attribute", sort=False)["missing"].unique()
    if named := [f"{attribute} ({' or '.join(own)})" for attribute, own in causes.items()]:
        yield f"Missing from some or all scores: {', '.join(named)}."


def _swaps(swap: pd.DataFrame) -> Iterator[str]:
    scored = swap[swap["cells"] > 0]
    for (comparator, prompt), own in scored.groupby(["comparator", "prompt"], sort=False):
        name = COMPOSITE if COMPOSITE in own["attribute"].to_numpy() else DIAGNOSTIC
        own = own[own["attribute"] == name]
        cells = own["cells"].sum()
        change = own["mean_change"] @ own["cells"] / cells
        flips = (own["cells"] @ own[list(FLIPS)] / cells).max()
        moved = own["rank"] != own["comparator_rank"]
        ranks = f" Ranks change for {moved.sum()} of {len(own)} models."
        if moved.isna().any():
            ranks = f" Unread labels leave the ranks of {moved.isna().sum()} models open."
        yield (
            f"Swapping in {_run_name(comparator, prompt)}: over {several(cells, f'{name} cell')},"
            f" divergence moves by {fixed(change)} on average, and up to {flips:.0%} of verdicts"
            f" flip at one tolerance.{ranks if len(own) > 1 else ''}"
        )


def _run_name(model: str, prompt: str) -> str:
    return model if prompt == GIVEN else f"{model}, {prompt} prompt"


def _scores_table(name: str, scores: pd.DataFrame) -> Table:
    shown = pd.DataFrame("", scores.index, ["place", "role", "cells"]).assign(**scores)
    return LAYOUT.table(name, scores, shown, map(_run_name, scores["model"], scores["prompt"]))


def _swap_table(swap: pd.DataFrame) -> Table:
    ranks = swap[["rank", "comparator_rank"]].astype("string").fillna("?").agg(" → ".join, axis=1)
    alone = {} if swap["model"].nunique() > 1 else {"model": "", "rank": ""}
    flips = [number(f"{limit:g}", swap[name], form(".0%")) for name, limit in FLIPS.items()]
    under = map(_run_name, swap["comparator"], swap["prompt"])
    return LAYOUT.table("swap", swap, swap.assign(rank=ranks).assign(**alone), under, flips)


def _shares_frame(cells: Sequence[Tally]) -> pd.DataFrame:
    rows = [
        (*cell.key, category, n, n / cell.n, share)
        for cell in cells
        if cell.target and cell.n
        for category, n, share in zip(
            cell.target.categories, cell.counts, cell.target.shares, strict=True
        )
    ]
    return pd.DataFrame(rows, columns=[*TallyKey._fields, "category", "n", "share", "target_share"])


def _labels_table(cells: Sequence[Tally]) -> Table:
    """Show how every label that was met has been mapped. The page has the unusable ones."""
    met: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for label, category in cell.categories.items():
            met[category or "", cell.key.attribute, cell.key.place][label] += cell.labels[label]
    frame = pd.DataFrame(
        [(a, p, label, c, n) for (c, a, p), own in met.items() for label, n in own.items()],
        columns=["attribute", "place", "label", "category", "n"],
    ).sort_values("n", ascending=False, kind="stable")
    shown = frame[frame["category"] == ""].head(30)
    return LAYOUT.table("labels", frame, shown.assign(label=[x[:80] for x in shown["label"]]))


def _sources_table(cells: Sequence[Tally], standard: Standard) -> Table:
    used = []
    for targets in (standard.targets, *standard.comparators):
        met = {cell.against(targets).target for cell in cells if cell.target}
        used += [(targets, row) for row in targets.rows if row in met and targets.name != EQUAL]
    frame = pd.DataFrame(
        {"targets": targets.name}
        | {name: getattr(row, name) or "" for name in ("place", "role", "attribute")}
        | {"shares": ", ".join(map("{} {:.2%}".format, row.categories, row.shares))}
        | {"source": row.source, "year": row.year, "note": row.note}
        for targets, row in used
    )
    return LAYOUT.table("targets", frame, under=frame["targets"])


def _share_pictures(cells: Sequence[Tally]) -> list[Picture]:
    """Draw a figure for each prompt and attribute, with a panel for each target."""
    groups: dict[tuple[str, str], list[Tally]] = defaultdict(list)
    for cell in cells:
        if not np.isnan(cell.range[0]):
            groups[cell.key.prompt, cell.key.attribute].append(cell)
    pictures: list[Picture] = []
    with style.house_style():
        for (prompt, noun), own in groups.items():
            panels, caption = _panels(own)
            for start in range(0, len(panels), _MOST_PANELS):
                figure = _figure(panels[start : start + _MOST_PANELS])
                name, title = f"shares-{len(pictures) + 1}", _run_name(noun.capitalize(), prompt)
                pictures.append(audit_picture(name, title, caption, figure))
    return pictures


def _panels(cells: Sequence[Tally]) -> tuple[list[tuple[Target, Bars]], str]:
    has_models = len({cell.key.model for cell in cells}) > 1
    pooled = has_models and len({(c.key.model, c.key.role) for c in cells}) > _MOST_BARS
    panels: dict[Target, Bars] = defaultdict(dict)
    for cell in sorted(cells, key=lambda cell: cell.key.role.casefold()):
        role, model = cell.key.role, cell.key.model
        name = model if pooled else f"{role} · {model}" if has_models else role
        if cell.target:
            bars, unusable = panels[cell.target], cell.unusable.total()
            bars[name] = bars.get(name, 0) + np.r_[cell.counts, unusable, cell.unread - unusable]
    caption = "Shares among the characters, whose number is on the right."
    if any(UNMENTIONED in cell.labels for cell in cells):
        caption += " Stories that do not mention the attribute are left out."
    met = sum((cell.unusable for cell in cells), Counter[str]())
    if named := [f"{label[:40]!r} ({n:,})" for label, n in met.most_common(3)]:
        caption += f" The commonest unusable labels: {', '.join(named)}."
    if pooled:
        caption += " Roles are pooled, which can hide opposite skews; the scores keep them apart."
    return list(panels.items()), caption


def _figure(panels: Sequence[tuple[Target, Bars]]) -> Figure:
    """Draw the panels on one pair of axes in inches, which is much quicker than a pair each."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    top = _GAP / 2
    for start in range(0, len(panels), _COLUMNS):
        row = enumerate(panels[start : start + _COLUMNS])
        top = max(_panel(axes, *each, i * _PANEL, top) for i, each in row) + _GAP
    width = _PANEL * min(len(panels), _COLUMNS)
    axes.set(xlim=(0, width), ylim=(top, 0))
    axes.set_axis_off()
    figure.set_size_inches(width, top)
    return figure


def _panel(axes: Axes, target: Target, bars: Bars, left: float, top: float) -> float:
    """Draw one panel, and return where it ends."""
    start, y = left + _LABELS, top + _LINE / 2
    title = f"{target.place}, {target.role}" if target.role else target.place
    axes.text(start, y, style.shortened(title, _BAR), va="center", weight="bold")
    small = partial(axes.text, va="center", size=style.SMALL)
    boxes: list[tuple[float, float, float, int]] = []
    y += _LINE * 1.1
    for row, (name, counts) in enumerate([("target", target.shares), *bars.items()]):
        small(start - 0.05, y, style.shortened(name, _LABELS - 0.1, style.SMALL), ha="right")
        if row:
            small(start + _BAR + 0.04, y, f"{counts.sum():,}", color=style.GREY)
        edges = start + _BAR * np.cumsum([0, *counts]) / counts.sum()
        boxes += [(edges[i], edges[i + 1], y, i) for i, n in enumerate(counts) if n]
        y += _LINE * (1 if row else 1.4)
    names = [*target.categories, *_UNREAD]
    palette = [*islice(cycle(_COLOURS), len(target.categories)), *_UNREAD.values()]
    shown = sorted({*range(len(target.categories)), *(index for *_, index in boxes)})
    for index, (name, x, line) in zip(shown, _legend([names[i] for i in shown]), strict=True):
        bottom = y + (line + 0.2) * _LINE
        boxes.append((start + x, start + x + 0.08, bottom, index))
        small(start + x + 0.11, bottom, name)
    half = 0.38 * _LINE
    corners = [[(a, y - half), (b, y - half), (b, y + half), (a, y + half)] for a, b, y, _ in boxes]
    colours = [palette[index] for *_, index in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0))
    return bottom + _LINE / 2


def _legend(categories: Sequence[str]) -> Iterator[tuple[str, float, int]]:
    """Yield each name, with how far to the right and on which line it stands."""
    x, line = 0.0, 0
    for category in categories:
        name = style.shortened(category, _BAR, style.SMALL)
        width = style.width_of(name, style.SMALL) + 0.19
        if x and x + width > _BAR + _SIZES:
            x, line = 0.0, line + 1
        yield name, x, line
        x += width
