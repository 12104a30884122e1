"""The jobs whose results the store still lacks, and what else a worker can be asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gecobench.results.record import RULED
from gecobench.study import cache
from gecobench.study.cache import Rows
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
    owner: str | None = None
    """The user's method whose code it runs. It then runs no other code."""

    @property
    def only_fits(self) -> bool:
        return not (self.explain or self.judge)

    @property
    def cells(self) -> list[int]:
        return [self.cell]


@dataclass(frozen=True)
class _Inquiry:
    """A request that takes seconds. Its cells can share a process."""

    cells: list[int]
    owner: str | None = None


class Check(_Inquiry):
    """Can these classifiers be built, and do they take every sentence? The answer is the skips."""


class Pace(_Inquiry):
    """How many seconds does a token take on the first of these classifiers?"""


class Compare(_Inquiry):
    """How do these stored classifiers differ here from their stored predictions, if at all?"""


@dataclass(frozen=True)
class Trial(_Inquiry):
    """Do these methods work on untrained classifiers of these kinds? The answer is the skips."""

    methods: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recheck(_Inquiry):
    """Does this method give a few of its stored rows again, on each of these classifiers?"""

    method: str = ""


Request = Job | Check | Pace | Compare | Trial | Recheck


def pending_jobs(study: Study) -> list[Job]:
    """In order: each cell's fitting and built-in methods, each user's method, then judging."""
    claimed: set[object] = set()
    jobs = [job for index in range(len(study.cells)) for job in _jobs(study, index, claimed)]
    models = list(study.models)
    owners = [None, *(method.base_name for method in study.methods.values())]

    def turn(job: Job) -> tuple[bool, int, int, int]:
        cell = study.cells[job.cell]
        # A model's controls come after its classifiers, and those of one draw together.
        draw = cell.seed if cell.is_control else -1
        return bool(job.judge), owners.index(job.owner), models.index(cell.pretrained.name), draw

    return sorted(jobs, key=turn)


def outline(study: Study, jobs: Sequence[Job]) -> str:
    sizes = {
        "dataset": len(study.datasets),
        "model": len(study.models),
        "regime": len({name for own in study.regimes.values() for name in own}),
        "seed": study.settings.seeds,
        "method": len(study.methods),
    }
    if len(study.models) == 1:
        del sizes["model"]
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
    if cell.skip() in study.skips:
        return
    if (fit := cache.fit_of(study, cell)) is None:
        return
    entry = cache.classifier_entry(study.store, cell.training_key)

    explain: dict[str | None, dict[str, list[int]]] = {}
    judge, user_needs_model = {}, False
    for name, method in study.methods.items():
        if cell.skip(method) in study.skips or not cell.runs(method):
            continue
        stored = cache.attributions_of(study, cell, fit, method)
        # The first release stored attributions without checking what a rule reaches.
        has_rule = method.built_in and method.base_name in RULED and cell.step is None
        is_unchecked = has_rule and stored.entry.folder not in claimed and stored.unreached is None
        if (rows := _missing(cell, stored, claimed)) or is_unchecked:
            explain.setdefault(method.owner, {})[name] = rows
            user_needs_model |= method.uses_model and not method.built_in
        if study.judging and not cell.is_control and cell.step is None:
            judged = cache.judgements_of(study, cell, fit, method)
            judge[name] = _missing(cell, judged, claimed)

    # Lost weights are fitted again when they are needed, but never beside a user's code.
    is_lost = user_needs_model and entry.get(cache.weights_name(cell.step)) is None
    is_due = not cell.is_control and (is_lost or not cache.predictions_of(study, cell, fit).ids())
    if is_due and cell.key not in claimed:
        claimed.add(cell.key)
        yield Job(index, trains=cell.step is None and (is_lost or not cache.read_fit(entry)))
    for owner, missing in explain.items():
        # A method that is fitted on the whole split is called once, not once a chunk.
        # So is one that lacks no rows, but only that check.
        whole = [n for n in missing if "sentences" in study.methods[n].form or not missing[n]]
        at_once = {name: missing.pop(name) for name in whole}
        yield from (Job(index, part, owner=owner) for part in [at_once, *_chunks(missing)] if part)
    if any(judge.values()):
        yield Job(index, judge={name: rows for name, rows in judge.items() if rows})


def _missing(cell: Cell, stored: Rows, claimed: set[object]) -> list[int]:
    """Cells that share an entry leave it to the first of them."""
    folder: Path = stored.entry.folder
    if folder in claimed:
        return []
    claimed.add(folder)
    done, rows = stored.ids(), cell.rows
    return [position for position, row in enumerate(rows) if cache.row_id(row) not in done]


def _chunks(missing: dict[str, list[int]]) -> list[dict[str, list[int]]]:
    chunks: dict[int, dict[str, list[int]]] = {}
    for name, positions in missing.items():
        for position in positions:
            chunks.setdefault(position // CHUNK_ROWS, {}).setdefault(name, []).append(position)
    return [chunks[number] for number in sorted(chunks)]
