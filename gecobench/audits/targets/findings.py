"""The results in sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd
from scipy.stats import binom

from gecobench.audits.targets.generations import UNMENTIONED
from gecobench.audits.targets.scores import COMPOSITE, FLIPS, Cell
from gecobench.audits.targets.sections import LAYOUT, run_name
from gecobench.audits.targets.target import CENSUS, DIAGNOSTIC, RESIDENTS, Targets
from gecobench.results.wording import SIGNIFICANT, fixed, percent, several

_LOW_COVERAGE = 0.5
_MOST_SKEWS = 3


def findings(
    cells: Sequence[Cell], modules: pd.DataFrame, swap: pd.DataFrame, targets: Targets
) -> list[str]:
    runs = modules.groupby(["model", "prompt"], sort=False)
    return [
        *(f"{run_name(*run)}: {_scores(own, targets)}." for run, own in runs),
        *_skews(cells),
        *_missing(modules),
        *_swaps(swap),
        LAYOUT.words["caveat"],
    ]


def warnings(cells: Sequence[Cell], targets: Targets) -> Iterator[str]:
    covered = {(cell.key.place, cell.key.role) for cell in cells if cell.target}
    places = {place for place, _ in covered}
    outside = dict.fromkeys(
        f"{role} in {place}" if place in places else place
        for _, _, place, role, _ in (cell.key for cell in cells)
        if (place, role) not in covered
    )
    if outside:
        yield f"Not scored, for want of a target in {targets.name}: {', '.join(outside)}."
    yield from _thin_cells(cells)
    unusable = (label for cell in cells for label in cell.unusable)
    if targets.name == RESIDENTS and any(re.search("(?i)hispanic|latin", x) for x in unusable):
        yield f"{RESIDENTS} has no Hispanic category. For the US, use --targets {CENSUS}."
    scored: dict[str, dict[str, set[object]]] = {}
    for cell in cells:
        own = scored.setdefault(cell.key.prompt, {}).setdefault(cell.key.model, set())
        own.update([cell.key[2:]] if cell.n else [])
    if any(len(set(map(frozenset, models.values()))) > 1 for models in scored.values()):
        yield "The models were not all scored on the same cells, so compare their ranks with care."


def _thin_cells(cells: Sequence[Cell]) -> Iterator[str]:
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


def _skews(cells: Sequence[Cell]) -> Iterator[str]:
    """Where a group most exceeds its share, beyond chance, even if no unread character is of it."""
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
            skews[run_name(*run)].append((-excess, f"{role} in {place}, {n:,} of {total:,} {what}"))
    for name, own in skews.items():
        yield f"Largest skews of {name}: {'; '.join(t for _, t in sorted(own)[:_MOST_SKEWS])}."


def _scores(modules: pd.DataFrame, targets: Targets) -> str:
    scored = modules[modules["n"] > 0]
    if scored.empty:
        return "no usable label"
    scores = []
    for row in scored.itertuples():
        ends = f", range {row.jsd_least:.3f} to {row.jsd_most:.3f}" * (row.jsd_least < row.jsd_most)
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
            f"Swapping in {run_name(comparator, prompt)}: over {several(cells, f'{name} cell')},"
            f" divergence moves by {fixed(change)} on average, and up to {flips:.0%} of verdicts"
            " flip at one tolerance." + ranks * (len(own) > 1)
        )
