"""Doing jobs on Dask workers, which share the store with this process through a file system."""

import os
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gecobench.errors import InputError
from gecobench.files import scratch_file
from gecobench.study.cells import Skip
from gecobench.study.crews import Crew, parcels_for
from gecobench.study.grid import Study
from gecobench.study.plan import Job
from gecobench.study.processes import Parcel, without_code

try:
    import distributed
except ImportError as error:
    raise InputError('a scheduler needs Dask: pip install "dask[distributed]>=2025.1"') from error

_CONNECT_SECONDS = 20


@dataclass(frozen=True)
class _Order:
    """All that a worker needs for any job of one study."""

    study: Study
    parcels: Mapping[str, Parcel]
    release: str
    marker: Path
    """A file of this run alone, in the store."""


@dataclass
class _Desk:
    """A Dask worker's state. It does one job at a time, in the processes of a crew."""

    turn: threading.Lock = field(default_factory=threading.Lock)
    marker: Path | None = None
    crew: Crew | None = None

    def clear(self) -> None:
        crew, self.crew, self.marker = self.crew, None, None
        if crew:
            crew.close()


_desks: dict[str, _Desk] = {}


def run_on_cluster(study: Study, jobs: Sequence[Job]) -> Iterator[tuple[int, dict[Skip, str]]]:
    """Do the jobs, and give each one's position and skips. Dask redoes a lost worker's."""
    parcels = parcels_for(study, jobs, by_value=True)
    with connect(study) as client, scratch_file(study.store.folder) as marker:
        marker.touch()
        whole = _Order(without_code(study), parcels, version("gecobench"), marker)
        # As a task's result, and not scattered data, it survives the loss of any worker.
        order = client.submit(lambda: whole, key=f"study-{uuid.uuid4().hex}")
        before: dict[str, list[Any]] = {}
        positions = {}
        for position, job in enumerate(jobs):
            earlier = before.setdefault(study.cells[job.cell].training_key, [])
            waits_for = earlier if job.judge else earlier[:1]
            future = client.submit(_do, order, job, *waits_for, pure=False, priority=-position)
            earlier.append(future)
            positions[future] = position
        try:
            for future in distributed.as_completed(list(positions), loop=client.loop):
                yield positions[future], future.result()
        finally:
            client.cancel(list(positions))
            client.run(_dismiss, marker, on_error="ignore")


def connect(study: Study) -> distributed.Client:
    address = study.settings.scheduler
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _do(order: _Order, job: Job, *_: object) -> dict[Skip, str]:
    worker = distributed.get_worker()
    if version("gecobench") != order.release:
        raise InputError(f"a worker has gecobench {version('gecobench')}, not {order.release}")
    for path in (order.marker, *(model.folder for model in order.study.models.values())):
        if not path.exists():
            raise InputError(
                f"a worker cannot see {path.parent}: the store and the model must be on a file"
                " system that all workers share"
            )
    desk = _desks.setdefault(worker.address, _Desk())
    with desk.turn:
        if desk.crew is None or desk.marker != order.marker:
            desk.clear()
            allowed = os.environ.get("OMP_NUM_THREADS", "")
            threads = max(worker.state.nthreads, int(allowed) if allowed.isdecimal() else 1)
            desk.crew = Crew(order.study, order.parcels, threads)
            desk.marker = order.marker
        return desk.crew.ask(job)


def _dismiss(marker: Path) -> None:
    """Free the models of a study that has ended. A busy worker does so at its next study."""
    for desk in list(_desks.values()):
        if desk.marker == marker and desk.turn.acquire(blocking=False):
            try:
                desk.clear()
            finally:
                desk.turn.release()
