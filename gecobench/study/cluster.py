"""Doing jobs on Dask workers, which share the store with this process through a file system."""

import random
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.metadata import version
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from gecobench.errors import InputError
from gecobench.files import scratch_file
from gecobench.methods.users_code import is_users_file
from gecobench.study.grid import Study
from gecobench.study.plan import Job
from gecobench.study.worker import Worker

try:
    import distributed
except ImportError as error:
    raise InputError("workers and schedulers need Dask: install the extra `cluster`") from error

_CONNECT_SECONDS = 20
_DASK = ("dask", "distributed", "tornado")
_one_at_a_time = threading.Lock()
"""Hooks and global generators belong to a process, so its threads must take turns."""


def run_on_cluster(study: Study, jobs: Sequence[Job]) -> Iterator[int]:
    """Do the jobs, and give each one's position as it finishes. Dask redoes a lost worker's."""
    with _client(study) as (client, threads), scratch_file(study.store.folder) as marker:
        marker.touch()
        needs = (version("gecobench"), [marker, study.pretrained.folder])
        # As a task's result, and not scattered data, it survives the loss of any worker.
        message = client.submit(bytes, _serialised(study), key=f"study-{uuid.uuid4().hex}")
        before: dict[str, list[Any]] = {}
        positions = {}
        for position, job in enumerate(jobs):
            key = study.cells[job.cell].key
            earlier = before.setdefault(key, [])
            waits_for = earlier if job.judge else earlier[:1]
            future = client.submit(
                _do, message, job, threads, needs, *waits_for, pure=False, priority=-position
            )
            earlier.append(future)
            positions[future] = position
        try:
            for future in distributed.as_completed(list(positions), loop=client.loop):
                future.result()
                yield positions[future]
        finally:
            client.cancel(list(positions))


@contextmanager
def _client(study: Study) -> Iterator[tuple[Any, int | None]]:
    """A client, and the torch threads for each worker, unless the worker knows them itself."""
    workers, address = study.settings.workers, study.settings.scheduler
    with ExitStack() as stack:
        target: Any = address
        if workers:
            target = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    memory_limit=0,
                )
            )
        try:
            client = distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        threads = max(1, torch.get_num_threads() // workers) if workers else None
        yield stack.enter_context(client), threads


def _serialised(study: Study) -> bytes:
    """The study with the user's own code in it, which the workers need not have."""
    own = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := vars(module).get("__file__") if module else None, str)
        and module.__name__ == name != "__main__"
        and Path(file).is_file()
        and is_users_file(file)
    ]
    with ExitStack() as stack:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(study)
        except Exception as error:
            raise InputError(f"a method cannot be sent to the workers: {error}") from error


def _do(
    message: bytes, job: Job, threads: int | None, needs: tuple[str, list[Path]], *_: None
) -> None:
    release, paths = needs
    if version("gecobench") != release:
        raise InputError(f"a worker has gecobench {version('gecobench')}, not {release}")
    for path in paths:
        if not path.exists():
            raise InputError(
                f"a worker cannot see {path.parent}: the store and the model must be on a file"
                " system that all workers share"
            )
    with _one_at_a_time:
        torch.set_num_threads(threads or distributed.get_worker().state.nthreads)
        _worker(message, paths[0]).do(job)


@lru_cache(maxsize=1)
def _worker(message: bytes, marker: Path) -> Worker:
    """The message comes from the user's own client, as Dask's tasks do, and never from a file."""
    _give_dask_its_own_randomness()
    return Worker(cloudpickle.loads(message))


def _give_dask_its_own_randomness() -> None:
    """Leave Python's global generator to the methods, by handing Dask a second `random` module.

    A worker's event loop draws from it at every heartbeat. That would shift a method's seeded
    draws, and make any batched method look random, so that each sentence is done again alone.
    """
    spec: Any = random.__spec__
    second = module_from_spec(spec)
    spec.loader.exec_module(second)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _DASK and vars(module).get("random") is random:
            vars(module)["random"] = second
