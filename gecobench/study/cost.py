"""How much work a job is, before it is done: for progress, batch sizes and dry runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from gecobench.data.dataset import Row
from gecobench.methods.registry import Method
from gecobench.models.regimes import FineTuned, Lora, OneLayer, Trained
from gecobench.study.cells import Cell
from gecobench.study.grid import Study
from gecobench.study.plan import Job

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
    return nominal_seconds(study.cells[job.cell], of_job(study, job))


def of_job(study: Study, job: Job) -> Workload:
    cell = study.cells[job.cell]
    if job.only_fits:
        return forward(cell.dataset.test) + of_training(cell) * job.trains
    rows, total = cell.rows, Workload()
    for name, positions in job.explain.items():
        total += of_method(study.methods[name], [rows[position] for position in positions])
    for positions in job.judge.values():
        total += forward([rows[position] for position in positions]) * JUDGING_PASSES
    return total


def of_training(cell: Cell) -> Workload:
    """Without early stopping."""
    regime, once = cell.regime, forward(cell.dataset.train)
    if not isinstance(regime, Trained):
        return once * (regime.kind == "zero-shot")
    if keeps_features(cell):
        return once
    roles = set(regime.train) if isinstance(regime, FineTuned) else {"all"}
    light = roles <= {"head", "embeddings", "embedding-tables"}
    effort = 1 if roles == {"head"} else 2 if light or isinstance(regime, Lora) else 3
    share = regime.validation_share
    return Workload(once.passes, once.tokens * (share + effort * (1 - share))) * regime.epochs


def keeps_features(cell: Cell) -> bool:
    """Then the first epoch computes the frozen features, and the others cost next to nothing."""
    regime = cell.regime
    return isinstance(regime, FineTuned) and set(regime.train) == {"head"} and not regime.dropout


def of_method(method: Method, rows: Sequence[Row]) -> Workload:
    total = Workload()
    for row in rows if method.uses_model else ():
        passes = method.passes(len(row.words), method.budget_value)
        total += Workload(passes, passes * forward([row]).tokens * (1 + method.backward))
    return total


def forward(rows: Sequence[Row]) -> Workload:
    # English words average 1.1 tokens, and two special ones frame them.
    return Workload(len(rows), sum(1.1 * len(row.words) + 2 for row in rows))


def nominal_seconds(cell: Cell, workload: Workload) -> float:
    """On a CPU of 150 GFLOPS. Only the ratios between cells matter."""
    model = cell.pretrained
    operations = 0 if isinstance(cell.regime, OneLayer) else 24 * model.layers * model.width**2
    overhead = 5e-6
    return workload.tokens * (operations / 150e9 + overhead)
