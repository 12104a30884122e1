"""The jobs whose results the store still lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gecobench.study import cache
from gecobench.study.cache import Fit, Rows
from gecobench.study.grid import Cell, Study

CHUNK_ROWS = 64
"""A job explains this many rows with every method, so that methods can share passes."""


@dataclass(frozen=True)
class Job:
    """Work on one cell. Without rows, it only fits the classifier and predicts the test split."""

    cell: int
    explain: dict[str, list[int]] = field(default_factory=dict)
    """For each method, positions among the dataset's explained rows."""
    judge: dict[str, list[int]] = field(default_factory=dict)
    """The same, for the metrics that read the model."""
    trains: bool = False

    @property
    def only_fits(self) -> bool:
        return not (self.explain or self.judge)


def pending_jobs(study: Study) -> list[Job]:
    """In the order in which one process should do them: a cell's fitting, then its rows."""
    claimed: set[object] = set()
    return [job for index in range(len(study.cells)) for job in _jobs(study, index, claimed)]


def outline(study: Study, jobs: Sequence[Job]) -> str:
    sizes = {
        "dataset": len(study.datasets),
        "regime": len(study.regimes),
        "seed": study.settings.seeds,
        "method": len(study.methods),
    }
    grid = " × ".join(_count(size, noun) for noun, size in sizes.items())
    if not jobs:
        return f"{grid}: all in the store."
    fits = _count(sum(job.trains for job in jobs), "classifier")
    rows = _count(sum(len(own) for job in jobs for own in job.explain.values()), "attribution")
    return f"{grid}: {fits} to fit, {rows} to compute."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _jobs(study: Study, index: int, claimed: set[object]) -> Iterator[Job]:
    cell = study.cells[index]
    stored = cache.read_fit(cache.classifier_entry(study.store, cell.key))
    fit = stored or Fit()
    if fit.unsupported:
        return
    if cell.key not in claimed and not cache.predictions_of(study, cell, fit).ids():
        claimed.add(cell.key)
        yield Job(index, trains=stored is None)

    explain, judge = {}, {}
    for name, method in study.methods.items():
        attributions = cache.attributions_of(study, cell, fit, method)
        if attributions.unsupported:
            continue
        explain[name] = _missing(study, cell, attributions, claimed)
        if study.judging:
            judged = cache.judgements_of(study, cell, fit, method)
            judge[name] = _missing(study, cell, judged, claimed)

    # A method that is fitted on the whole split is called once, not once a chunk.
    whole = [name for name, method in study.methods.items() if "sentences" in method.form]
    if at_once := {name: rows for name in whole if (rows := explain.pop(name, None))}:
        yield Job(index, at_once)
    for chunk in _chunks(explain):
        yield Job(index, chunk)
    if any(judge.values()):
        yield Job(index, judge={name: rows for name, rows in judge.items() if rows})


def _missing(study: Study, cell: Cell, stored: Rows, claimed: set[object]) -> list[int]:
    """Cells that share an entry leave it to the first of them."""
    folder: Path = stored.entry.folder
    if folder in claimed:
        return []
    claimed.add(folder)
    done, rows = stored.ids(), study.explained[cell.dataset.name]
    return [position for position, row in enumerate(rows) if cache.row_id(row) not in done]


def _chunks(missing: dict[str, list[int]]) -> list[dict[str, list[int]]]:
    chunks: dict[int, dict[str, list[int]]] = {}
    for name, positions in missing.items():
        for position in positions:
            chunks.setdefault(position // CHUNK_ROWS, {}).setdefault(name, []).append(position)
    return [chunks[number] for number in sorted(chunks)]
