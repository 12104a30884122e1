"""The jobs whose results the store still lacks, and how much work each is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gecobench.data.dataset import Row
from gecobench.methods.registry import Method
from gecobench.models.regimes import FineTuned, Lora, OneLayer, Trained
from gecobench.results.record import RULED
from gecobench.study import entries
from gecobench.study.cells import Cell
from gecobench.study.entries import Fit, Rows
from gecobench.study.grid import Study
from gecobench.text import several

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


class Cores(_Inquiry):
    """How many of this machine's cores does a job get? It is 0 if it runs on an accelerator."""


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


Request = Job | Check | Cores | Pace | Compare | Trial | Recheck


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
    grid = " × ".join(several(size, noun) for noun, size in sizes.items())
    if not jobs:
        return f"{grid}: all in the store."
    fits = several(sum(job.trains for job in jobs), "classifier")
    rows = several(sum(len(own) for job in jobs for own in job.explain.values()), "attribution")
    return f"{grid}: {fits} to fit, {rows} to compute."


def _jobs(study: Study, index: int, claimed: set[object]) -> Iterator[Job]:
    """Yield a cell's jobs. Work that several cells share is `claimed` by the first of them."""
    cell = study.cells[index]
    if cell.skip() in study.skips or (fit := entries.fit_of(study, cell)) is None:
        return
    methods = [
        method
        for method in study.methods.values()
        if cell.runs(method) and cell.skip(method) not in study.skips
    ]
    explain = _unexplained(study, cell, fit, methods, claimed)
    due = [method for method in methods if method.name in explain]

    if not cell.is_control and cell.key not in claimed:
        entry = entries.classifier_entry(study.store, cell)
        # Lost weights are fitted again when they are needed, but never beside a user's code.
        is_needed = any(method.owner and method.uses_model for method in due)
        is_lost = is_needed and entry.get(entries.weights_name(cell.step)) is None
        if is_lost or not entries.predictions_of(study, cell, fit).ids():
            claimed.add(cell.key)
            yield Job(index, trains=cell.step is None and (is_lost or not fit.weights))

    for owner in dict.fromkeys(method.owner for method in due):
        parts = _parts([method for method in due if method.owner == owner], explain)
        yield from (Job(index, part, owner=owner) for part in parts)

    if study.judging and not cell.is_control and cell.step is None:
        stored = {own.name: entries.judgements_of(study, cell, fit, own) for own in methods}
        missing = {name: _missing(cell, rows, claimed) for name, rows in stored.items()}
        if judge := {name: rows for name, rows in missing.items() if rows}:
            yield Job(index, judge=judge)


def _unexplained(
    study: Study, cell: Cell, fit: Fit, methods: Sequence[Method], claimed: set[object]
) -> dict[str, list[int]]:
    """Return the rows that each method lacks. Some may lack only the check of their rule."""
    found = {}
    for method in methods:
        stored = entries.attributions_of(study, cell, fit, method)
        if stored.entry.folder in claimed:
            continue
        has_rule = method.built_in and method.base_name in RULED and cell.step is None
        if (rows := _missing(cell, stored, claimed)) or (has_rule and stored.unreached is None):
            found[method.name] = rows
    return found


def _missing(cell: Cell, stored: Rows, claimed: set[object]) -> list[int]:
    if stored.entry.folder in claimed:
        return []
    claimed.add(stored.entry.folder)
    done = stored.ids()
    return [position for position, row in enumerate(cell.rows) if entries.row_id(row) not in done]


def _parts(methods: Sequence[Method], missing: dict[str, list[int]]) -> list[dict[str, list[int]]]:
    """Part the methods' missing rows into chunks."""
    at_once: dict[str, list[int]] = {}
    chunks: dict[int, dict[str, list[int]]] = {}
    for method in methods:
        if "sentences" in method.form or not missing[method.name]:
            at_once[method.name] = missing[method.name]  # It is fitted on the whole split.
            continue
        for position in missing[method.name]:
            chunk = chunks.setdefault(position // CHUNK_ROWS, {})
            chunk.setdefault(method.name, []).append(position)
    return [part for part in (at_once, *(chunks[number] for number in sorted(chunks))) if part]


JUDGING_PASSES = 12


@dataclass(frozen=True)
class Workload:
    passes: float = 0
    """Sentences through the model."""
    tokens: float = 0
    """As many tokens as would take the same time going forward only."""

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(self.passes + other.passes, self.tokens + other.tokens)

    def __mul__(self, factor: float) -> "Workload":
        return Workload(self.passes * factor, self.tokens * factor)


def seconds_of(study: Study, job: Job) -> float:
    return nominal_seconds(study.cells[job.cell], job_workload(study, job))


def job_workload(study: Study, job: Job) -> Workload:
    cell = study.cells[job.cell]
    if job.only_fits:
        return forward_workload(cell.dataset.test) + training_workload(cell) * job.trains
    rows, total = cell.rows, Workload()
    for name, positions in job.explain.items():
        total += method_workload(cell, study.methods[name], [rows[at] for at in positions])
    for positions in job.judge.values():
        total += forward_workload([rows[position] for position in positions]) * JUDGING_PASSES
    return total


def training_workload(cell: Cell) -> Workload:
    """Without early stopping."""
    regime = cell.regime
    if not isinstance(regime, Trained):
        return forward_workload(cell.dataset.train) * (regime.kind == "zero-shot")
    training, validation = map(forward_workload, regime.split(cell.dataset.train, cell.seed))
    if keeps_features(cell):
        return training + validation
    roles = set(regime.train) if isinstance(regime, FineTuned) else {"all"}
    light = roles <= {"head", "embeddings", "embedding-tables"}
    effort = 1 if roles == {"head"} else 2 if light or isinstance(regime, Lora) else 3
    return (Workload(training.passes, training.tokens * effort) + validation) * regime.epochs


def keeps_features(cell: Cell) -> bool:
    """Then the first epoch computes the frozen features, and the others cost next to nothing."""
    regime = cell.regime
    return isinstance(regime, FineTuned) and set(regime.train) == {"head"} and not regime.dropout


def method_workload(cell: Cell, method: Method, rows: Sequence[Row]) -> Workload:
    method, total = cell.settled(method), Workload()
    for row in rows if method.uses_model else ():
        passes = method.passes(len(row.words), method.budget_for(len(row.words)))
        total += Workload(passes, passes * forward_workload([row]).tokens * (1 + method.backward))
    return total


def forward_workload(rows: Sequence[Row]) -> Workload:
    # English words average 1.1 tokens, and two special ones frame them.
    questions = sum(len(row.continuation.question.split()) for row in rows if row.continuation)
    return Workload(len(rows), sum(1.1 * len(row.words) + 2 for row in rows) + 1.1 * questions)


def nominal_seconds(cell: Cell, workload: Workload) -> float:
    """On a CPU of 150 GFLOPS. Only the ratios between cells matter."""
    model = cell.pretrained
    operations = 0 if isinstance(cell.regime, OneLayer) else 24 * model.layers * model.width**2
    overhead = 5e-6
    return workload.tokens * (operations / 150e9 + overhead)
