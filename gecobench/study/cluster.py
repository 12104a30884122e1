"""Doing jobs on Dask workers, which share the store with this process through a file system."""

import os
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gecobench.errors import InputError
from gecobench.files import scratch_file
from gecobench.study.grid import Skip, Study
from gecobench.study.plan import Job
from gecobench.study.processes import Crew, Parcel, without_code

try:
    import distributed
    from dask.system import CPU_COUNT
except ImportError as error:
    raise InputError(
        'workers and schedulers need Dask: pip install "dask[distributed]>=2025.1"'
    ) from error

_CONNECT_SECONDS = 20


@dataclass(frozen=True)
class _Order:
    """All that a worker needs for any job of one study."""

    study: Study
    parcels: Mapping[str, Parcel]
    threads: int | None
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
    parcels = {
        method.base_name: Parcel.of(method, by_value=study.settings.scheduler is not None)
        for method in study.methods.values()
        if method.base_name in {job.owner for job in jobs}
    }
    with _client(study) as (client, threads), scratch_file(study.store.folder) as marker:
        marker.touch()
        whole = _Order(without_code(study), parcels, threads, version("gecobench"), marker)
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


@contextmanager
def _client(study: Study) -> Iterator[tuple[Any, int | None]]:
    """A client, and the torch threads for each worker, unless the worker knows them itself."""
    workers, address = study.settings.workers, study.settings.scheduler
    with ExitStack() as stack:
        target: Any = address
        if workers:
            # Threads suffice, as each only waits for its crew, and need no main guard.
            target = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    processes=False,
                    host="127.0.0.1",
                    protocol="tcp://",
                    dashboard_address=None,
                    memory_limit=0,
                )
            )
        try:
            client = distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        threads = max(1, CPU_COUNT // workers) if workers else None
        yield stack.enter_context(client), threads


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
            desk.crew = Crew(order.study, order.parcels, order.threads or threads)
            desk.marker = order.marker
        return desk.crew.do(job)


def _dismiss(marker: Path) -> None:
    """Free the models of a study that has ended. A busy worker does so at its next study."""
    for desk in list(_desks.values()):
        if desk.marker == marker and desk.turn.acquire(blocking=False):
            try:
                desk.clear()
            finally:
                desk.turn.release()
