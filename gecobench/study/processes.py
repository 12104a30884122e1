"""Which process does a study's work, so that no user's code can touch another's results.

Fitting, built-in methods and judging run in a clean child process, which never sees a user's code.
A method from a file or a plug-in gets a process of its own. A function stays in the calling
process, where it can be debugged, unless another method has patched that. A TorchModel is the
user's code too, so all work on one is done in processes that serve no other model.

Requests are pickled, as Dask's are, and only ever pass through the pipes of one's own child.
"""

import atexit
import gc
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import cloudpickle

from gecobench import users_code
from gecobench.errors import InputError
from gecobench.methods.registry import Method, load
from gecobench.progress import Advance, say
from gecobench.study.grid import Skip, Study
from gecobench.study.plan import Job
from gecobench.study.sources import pickled

Requests = queue.SimpleQueue[tuple[Any, ...]]

_START = """import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from gecobench.study.processes import serve
serve()"""
_SECONDS_TO_SAVE = 10
_MOST_WAITING = 4
"""Processes that wait between their trial and their work, as starting one takes seconds."""


@dataclass(frozen=True)
class Parcel:
    """A user's method as another process receives it."""

    content: bytes
    """Its patches, and its function or origin."""

    @classmethod
    def of(cls, method: Method, *, by_value: bool = False) -> Self:
        """`by_value` is for another machine, which need not have the method's files."""
        origin = None if by_value else method.origin
        # Loading its file again makes its own patches again.
        patches = users_code.patches_by(None, None if origin else method.base_name)
        try:
            return cls(pickled((patches, origin or method.function)))
        except Exception as error:
            raise InputError(
                f"method {method.name} cannot be sent to another process: {error}"
            ) from error

    def open(self, study: Study, owner: str) -> Study:
        """The study with this method's code in it."""
        try:
            patches, source = pickle.loads(self.content)
            users_code.apply(patches)
        except Exception as error:
            cause = users_code.describe(error)
            raise InputError(f"method {owner} cannot run in another process: {cause}") from error
        if isinstance(source, str):
            source = load(source)
            for file in users_code.users_modules().values():
                if study.began < file.stat().st_mtime <= time.time():
                    raise InputError(f"{file} has changed since the study began; run it again")
        return _with_code(study, source, owner)


def without_code(study: Study) -> Study:
    """The study with nothing of its users' methods but their descriptions."""
    return _with_code(study, _elsewhere, None)


def _with_code(study: Study, function: Any, owner: str | None) -> Study:
    own = {
        name: replace(method, source=function)
        for name, method in study.methods.items()
        if not method.built_in and owner in (None, method.base_name)
    }
    return replace(study, methods=study.methods | own)


def _elsewhere(*_: object, **__: object) -> None:
    raise AssertionError("this method's code is in another process")


class Here:
    """A worker in this process."""

    def __init__(self) -> None:
        self._worker: Any = None

    def begin(self, study: Study, owner: str | None, parcel: Parcel | None = None) -> None:
        if parcel and owner:
            study = parcel.open(study, owner)
        from gecobench.study.worker import Worker

        self._worker = Worker(study, owner)

    def ask(self, request: str, argument: object, advance: Advance) -> Any:
        """The answer of `request`, a function in `study` that takes a Worker and the argument."""
        self._worker.advance = advance
        return pkgutil.resolve_name(f"gecobench.study.{request}")(self._worker, argument)

    def end(self) -> None:
        self._worker = None


class Child:
    """A worker in a child process. It is a new interpreter, so the program needs no main guard."""

    def __init__(self, threads: int | None, *, clean: bool) -> None:
        self.threads, self.owner, self._is_clean = threads, "", clean
        paths = [str(Path(entry).absolute()) for entry in sys.path]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=sys.prefix if clean else None,  # A clean one may outlive the current folder.
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def begin(self, study: Study, owner: str | None, parcel: Parcel | None = None) -> None:
        self.owner = owner or ""
        os.umask(umask := os.umask(0o022))
        self._call(("begin", self.threads, umask, without_code(study), owner, parcel))

    def ask(self, request: str, argument: object, advance: Advance) -> Any:
        return self._call(("ask", request, argument), advance)

    def end(self) -> None:
        """A clean one is kept for the next study, since importing torch takes seconds."""
        if self.is_alive and self._is_clean and self._call(("end",)):
            _idle.append(self)
        else:
            self.close()

    def close(self) -> None:
        """The end of its input tells it to store what it has finished, and to leave."""
        with suppress(OSError, ValueError):
            self._process.communicate()

    def _call(self, message: tuple[Any, ...], advance: Advance = lambda *_: None) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies  # noqa: PT018
        try:
            _send(requests, message)
            while (reply := pickle.load(replies))[0] == "advance":
                advance(*reply[1])
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.close()
            raise self._death() from None
        except BaseException:
            self.close()
            raise
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _death(self) -> Exception:
        status = self._process.wait()
        cause = f"ended with status {status}"
        if status < 0:
            likely = ", as happens when memory runs out" if status == -9 else ""
            cause = f"was stopped by {signal.Signals(-status).name}{likely}"
        if self.owner:
            return InputError(f"method {self.owner} failed: its process {cause}")
        return OSError(f"the process that trains and runs the built-in methods {cause}")


_idle: list[Child] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _dismiss_idle() -> None:
    while _idle:
        _idle.pop().close()


def clean_host(threads: int | None) -> Here | Child:
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive:
            child.close()
        child.threads = threads
        return child
    return Child(threads, clean=True)


class Crew:
    """The clean process, and those of users' methods, of which one at a time holds a classifier.

    With `parcels`, as on a cluster, no method runs in this process.
    """

    def __init__(
        self, study: Study, parcels: Mapping[str, Parcel] | None = None, threads: int | None = None
    ) -> None:
        torch = sys.modules.get("torch")
        self._threads = threads or (torch.get_num_threads() if torch else None)
        self._study, self._parcels = study, parcels or {}
        self._hosts: dict[str | None, Here | Child] = {}
        self._working: str | None = None
        self._users_model: str | None = None

    def check(self, jobs: Sequence[Job]) -> None:
        """Find in seconds what would otherwise stop the jobs after hours of training."""
        by_model: dict[str | None, list[Job]] = {}
        for job in jobs:
            by_model.setdefault(self._study.cells[job.cell].users_model, []).append(job)
        for own in reversed(by_model.values()):  # The first jobs' processes can then stay.
            self._turn_to(own[0].cell)
            self._check(own)

    def _check(self, jobs: Sequence[Job]) -> None:
        if fits := [job for job in jobs if job.only_fits]:
            self._ask(None, "preflight:check", fits)
        for owner in dict.fromkeys(job.owner for job in jobs if job.owner):
            say(f"Trying {owner} on a few sentences.")
            names = {name: None for job in jobs if job.owner == owner for name in job.explain}
            self._ask(owner, "preflight:try_out", (list(names), self._users_model))

    def do(self, job: Job, advance: Advance = lambda *_: None) -> dict[Skip, str]:
        self._turn_to(job.cell)
        if job.owner and job.owner != self._working:
            self._dismiss(self._working)
            self._working = job.owner
        return self._ask(job.owner, "worker:Worker.do", job, advance)

    def pace(self, cell: int) -> float:
        self._turn_to(cell)
        return self._ask(None, "preflight:pace", cell)

    def compare(self, cells: list[int]) -> str | None:
        """The clean process is not kept, as frozen results leave it nothing else to do."""
        found = self._ask(None, "preflight:compare", cells)
        self.close()
        _dismiss_idle()
        return found

    def close(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].end()

    def _turn_to(self, cell: int) -> None:
        if (users_model := self._study.cells[cell].users_model) != self._users_model:
            self.close()
            self._users_model = users_model

    def _ask(
        self, owner: str | None, request: str, argument: object, advance: Advance = lambda *_: None
    ) -> Any:
        """Put a request to the worker of the user's method `owner`, or else to the clean one."""
        host = self._hosts.get(owner) or self._start(owner)
        if isinstance(host, Child) or owner is None:
            return host.ask(request, argument, advance)
        with users_code.noting_patches(owner):
            return host.ask(request, argument, advance)

    def _start(self, owner: str | None) -> Here | Child:
        if owner is None:
            is_clean, parcel = self._users_model is None, None
            host = clean_host(self._threads) if is_clean else Child(self._threads, clean=False)
        else:
            # A function must ask again whether it may stay here, since this one may patch.
            for place, (other, own) in enumerate(list(self._hosts.items())):
                if isinstance(own, Here) or place >= _MOST_WAITING:
                    self._dismiss(other)
            parcel = self._parcel(owner)
            host = Child(self._threads, clean=False) if parcel else Here()
        self._hosts[owner] = host
        host.begin(self._study, owner, parcel)
        return host

    def _dismiss(self, owner: str | None) -> None:
        if owner and owner in self._hosts:
            self._hosts.pop(owner).end()

    def _parcel(self, owner: str) -> Parcel | None:
        """None for a method that stays in this process."""
        if owner in self._parcels:
            return self._parcels[owner]
        method = next(own for own in self._study.methods.values() if own.base_name == owner)
        leaves = method.origin or self._users_model or users_code.is_patched_by_another(owner)
        return Parcel.of(method) if leaves else None


def serve() -> None:
    """A child's whole life: answering its parent's requests."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a method prints must not get among the replies.
    requests: Requests = queue.SimpleQueue()
    source = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    busy = threading.Event()
    threading.Thread(target=_listen, args=(source, requests, busy), daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _answer(requests, replies, busy)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Python's own exit takes a second, and only a user's code has files to flush in it.
    if not users_code.users_modules():
        sys.stdout.flush()
        os._exit(0)
    gc.unfreeze()  # Frozen files would never be closed.


def _listen(source: IO[bytes], requests: Requests, busy: threading.Event) -> None:
    """When the parent is done or gone, stop the work in a way that keeps what is finished."""
    try:
        while True:
            requests.put(pickle.load(source))
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    requests.put(())
    if busy.is_set():
        signal.raise_signal(signal.SIGTERM)
    time.sleep(_SECONDS_TO_SAVE)
    os._exit(1)


def _answer(requests: Requests, replies: IO[bytes], busy: threading.Event) -> None:
    gc.disable()  # It would take a fifth of the imports' time, and find nothing.
    import torch

    here, usual_threads = Here(), torch.get_num_threads()
    while request := requests.get():
        busy.set()
        result = None
        try:
            match request:
                case ("begin", threads, umask, study, owner, parcel):
                    torch.set_num_threads(threads or usual_threads)
                    os.umask(umask)
                    here.begin(study, owner, parcel)
                    if not gc.isenabled():
                        gc.freeze()
                        gc.enable()
                case ("ask", name, argument):
                    result = here.ask(name, argument, lambda *a: _send(replies, ("advance", a)))
                case _:
                    here.end()
                    gc.collect()
                    result = not torch.cuda.is_initialized()  # It would hold on to the GPU.
        except (InputError, OSError) as error:
            reply: tuple[str, object] = "error", error
        except Exception:
            reply = "error", RuntimeError(f"in a worker:\n{traceback.format_exc()}")
        else:
            reply = "result", result
        busy.clear()
        _send(replies, reply)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()
