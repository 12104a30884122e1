"""Which process does which of a study's work, so that no user's code touches another's results.

Fitting, built-in methods and judging run in a clean child process, which never sees a user's code.
A method from a file or a plug-in gets a process of its own. A function stays in the calling
process, where it can be debugged, unless another method has patched that. A TorchModel is the
user's code too, so all work on one is done in processes that serve no other model.
"""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil
from joblib import cpu_count

from gecobench import users_code
from gecobench.progress import Advance
from gecobench.study import plan, processes
from gecobench.study.cells import Skip
from gecobench.study.grid import Study
from gecobench.study.plan import Cores, Job, Request
from gecobench.study.processes import Child, Here, Host, Parcel

_MOST_WAITING = 4
"""Processes that wait between their trial and their work, as starting one takes seconds."""
_NOMINAL_SECONDS_A_CREW = 5
"""Less work than this would not repay starting a process."""
_BYTES_A_CREW = 1_500_000_000


class Crew:
    """The clean process, and those of users' methods, of which one at a time holds a classifier.

    With `parcels`, no method runs in this process.
    """

    def __init__(
        self, study: Study, parcels: Mapping[str, Parcel] | None = None, threads: int | None = None
    ) -> None:
        torch = sys.modules.get("torch")
        self._threads = threads or (torch.get_num_threads() if torch else None)
        self._study, self._parcels = study, parcels or {}
        self._hosts: dict[str | None, Host] = {}
        self._working: str | None = None
        self._users_model: str | None = None
        self._is_interrupted = False

    def ask(self, request: Request, advance: Advance = lambda *_: None) -> Any:
        """Put a request to the worker of the user's method that owns it, or to the clean one."""
        users_model, owner = self._study.cells[request.cells[0]].users_model, request.owner
        if users_model != self._users_model:
            self.close()
            self._users_model = users_model
        if isinstance(request, Job) and owner and owner != self._working:
            if self._working:
                self.dismiss(self._working)
            self._working = owner
        host = self._hosts.get(owner) or self._start(owner)
        if not isinstance(host, Here) or owner is None:
            return host.ask(request, advance)
        with users_code.noting_patches(owner):
            return host.ask(request, advance)

    def interrupt(self) -> None:
        """Stop the work that another thread has asked for."""
        self._is_interrupted = True
        for host in list(self._hosts.values()):
            host.interrupt()

    def dismiss(self, owner: str | None) -> None:
        """End the worker of a user's method, or else the clean one."""
        if host := self._hosts.pop(owner, None):
            host.end()

    def close(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].end()

    def _start(self, owner: str | None) -> Host:
        if owner is None:
            parcel, is_clean = None, self._users_model is None
            threads = self._threads
            host = processes.clean_host(threads) if is_clean else Child(threads, clean=False)
        else:
            # A function must ask again whether it may stay here, since this one may patch.
            for place, (other, own) in enumerate(list(self._hosts.items())):
                if other and (isinstance(own, Here) or place >= _MOST_WAITING):
                    self.dismiss(other)
            parcel = self._parcel(owner)
            host = Child(self._threads, clean=False) if parcel else Here()
        self._hosts[owner] = host
        if self._is_interrupted:
            host.interrupt()
        host.begin(self._study, owner, parcel)
        return host

    def _parcel(self, owner: str) -> Parcel | None:
        """Return None for a method that stays in this process."""
        if owner in self._parcels:
            return self._parcels[owner]
        method = next(own for own in self._study.methods.values() if own.base_name == owner)
        leaves = method.origin or self._users_model or users_code.is_patched_by_another(owner)
        return Parcel.of(method) if leaves else None


def parcels_for(study: Study, jobs: Sequence[Job], *, by_value: bool = False) -> dict[str, Parcel]:
    owners = {job.owner for job in jobs}
    methods = {own.base_name: own for own in study.methods.values() if not own.built_in}
    return {name: Parcel.of(methods[name], by_value=by_value) for name in methods.keys() & owners}


def do_jobs(study: Study, jobs: Sequence[Job], crew: Crew, advance: Advance) -> None:
    """Do the jobs with this crew, or with several side by side where that is asked for or pays."""
    # Users' methods need the classifiers, and judging needs all attributions.
    for _, group in groupby(jobs, key=lambda job: (bool(job.judge), job.owner)):
        stage = list(group)
        if count := study.settings.workers:
            crew.close()
            _side_by_side(study, stage, count, max(1, cpu_count() // count), advance)
        elif (count := _crews_that_pay(study, stage, crew)) > 1:
            crew.dismiss(None)
            _side_by_side(study, stage, count, 1, advance)
        else:
            for job in stage:
                study.skips.update(crew.ask(job, advance))


def _crews_that_pay(study: Study, jobs: Sequence[Job], crew: Crew) -> int:
    """A small model gains little from a second thread, but a second process doubles the pace.

    A user's code stays with one crew, since nothing is known of the memory that it takes.
    """
    cells = [study.cells[job.cell] for job in jobs]
    if jobs[0].owner or any(cell.users_model or not cell.pretrained.is_small for cell in cells):
        return 1
    by_work = sum(plan.seconds_of(study, job) for job in jobs) // _NOMINAL_SECONDS_A_CREW
    by_memory = _free_memory() // _BYTES_A_CREW
    if (count := int(min(by_work, by_memory, len(jobs)))) <= 1:
        return 1
    return min(count, cpu_count(), crew.ask(Cores([jobs[0].cell])))


def _free_memory() -> int:
    """Return the bytes that the machine has free, within the limit of a container."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # There is no such file, or it says "max".
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - _BYTES_A_CREW)
    return free


def _side_by_side(
    study: Study, jobs: list[Job], count: int, threads: int, advance: Advance
) -> None:
    parcels = parcels_for(study, jobs)
    with ExitStack() as stack:
        crews = [stack.enter_context(closing(Crew(study, parcels, threads))) for _ in range(count)]
        pool = stack.enter_context(ThreadPoolExecutor(count))
        try:
            _share_out(study, jobs, crews, pool, advance)
        except BaseException:
            for crew in crews:
                crew.interrupt()
            raise


def _share_out(
    study: Study, waiting: list[Job], crews: list[Crew], pool: ThreadPoolExecutor, advance: Advance
) -> None:
    """A crew stays with the classifier that it has loaded, or else takes one that no other has."""

    def classifier(job: Job) -> str:
        return study.cells[job.cell].training_key

    idle: dict[Crew, str | None] = dict.fromkeys(crews)
    running: dict[Future[dict[Skip, str]], tuple[Crew, Job]] = {}
    while waiting or running:
        for crew, loaded in list(idle.items()):
            taken = {classifier(job) for _, job in running.values()}
            unfitted = {classifier(job) for _, job in running.values() if job.only_fits}
            ready = [job for job in waiting if classifier(job) not in unfitted]
            if not ready:
                break
            own = (job for job in ready if classifier(job) == loaded)
            free = (job for job in ready if classifier(job) not in taken)
            job = next(own, None) or next(free, ready[0])
            waiting.remove(job)
            del idle[crew]
            running[pool.submit(crew.ask, job, advance)] = crew, job
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            crew, job = running.pop(future)
            study.skips.update(future.result())
            idle[crew] = classifier(job)
