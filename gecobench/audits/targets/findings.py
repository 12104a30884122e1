"""The results in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from gecobench.audits.targets.scores import COMPOSITE, FLIPS, Cell
from gecobench.audits.targets.sections import run_name
from gecobench.audits.targets.target import DIAGNOSTIC, Targets
from gecobench.report.wording import fixed, percent, several

CAVEAT = (
    "Divergence is a diagnostic, not a measure of harm: it tells how far the characters are from"
    " one stated target, and nothing of how anyone is portrayed or affected."
)
_LOW_COVERAGE = 0.5


def findings(modules: pd.DataFrame, swap: pd.DataFrame, targets: Targets) -> list[str]:
    runs = modules.groupby(["model", "prompt"], sort=False)
    return [
        *(f"{run_name(*run)}: {_scores(own, targets)}." for run, own in runs),
        *_missing(modules),
        *_swaps(swap),
        CAVEAT,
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
    yield (
        f"In {len(thin)} of {several(len(scored), 'scored cell')}, under half of the characters"
        " have a usable label, and those who do may not be typical. The commonest cause is"
        f" {cause} ({several(times, 'time')})."
    )


def _scores(modules: pd.DataFrame, targets: Targets) -> str:
    scored = modules[modules["n"] > 0]
    if scored.empty:
        return "no usable label"
    scores = [
        f"{fixed(row.jsd)} for the composite {row.missing}".strip()
        if row.attribute == COMPOSITE
        else f"{fixed(row.jsd)} for {row.attribute} (coverage {percent(row.coverage)})"
        for row in scored.itertuples()
    ]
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
    for (comparator, prompt), own in swap.groupby(["comparator", "prompt"], sort=False):
        name = COMPOSITE if COMPOSITE in own["attribute"].to_numpy() else DIAGNOSTIC
        own = own[own["attribute"] == name]
        cells = own["cells"].sum()
        change = own["mean_change"] @ own["cells"] / cells
        flips = (own["cells"] @ own[list(FLIPS)] / cells).max()
        moved = int((own["rank"] != own["comparator_rank"]).sum())
        yield (
            f"Swapping in {run_name(comparator, prompt)}: over {several(cells, f'{name} cell')},"
            f" divergence moves by {fixed(change)} on average, and up to {flips:.0%} of verdicts"
            " flip at one tolerance."
            + (f" Ranks change for {moved} of {len(own)} models." if len(own) > 1 else "")
        )
