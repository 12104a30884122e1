"""A worker in this process or in a child process, and how a user's method gets there.

Requests are pickled, as Dask's are, and only ever pass through the pipes of one's own child.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import uuid
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import cloudpickle

from gecobench import users_code
from gecobench.errors import InputError
from gecobench.guard import Guard
from gecobench.methods.registry import Method, load
from gecobench.progress import Advance
from gecobench.study.grid import Study
from gecobench.study.plan import Request
from gecobench.users_code import FileFunction

_START = """import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from gecobench.study.processes import serve
serve()"""
_SECONDS_TO_SAVE = 4
_SECONDS_TO_LEAVE = 10


@dataclass(frozen=True)
class Parcel:
    """A user's method as another process receives it."""

    content: bytes
    """Its patches, and its function or origin."""

    @classmethod
    def of(cls, method: Method, *, by_value: bool = False) -> Self:
        """`by_value` is for another machine, which need not have the method's files."""
        origin, function = None if by_value else method.origin, method.function
        # Loading its file again makes its own patches again.
        patches = users_code.patches_by(None, None if origin else method.base_name)
        try:
            with function.importing() if isinstance(function, FileFunction) else nullcontext():
                return cls(users_code.pickled((patches, origin or users_code.unwrapped(function))))
        except Exception as error:
            raise InputError(
                f"method {method.name} cannot be sent to another process: {error}"
            ) from error

    def open(self, study: Study, owner: str) -> Study:
        """Return the study with this method's code in it."""
        try:
            patches, source = pickle.loads(self.content)
            users_code.apply(patches)
        except Exception as error:
            cause = users_code.describe(error)
            raise InputError(f"method {owner} cannot run in another process: {cause}") from error
        function = load(source) if isinstance(source, str) else source
        # Another process may have loaded it before an edit, and their scores would be mixed.
        for file in function.files if isinstance(function, FileFunction) else ():
            if study.began < file.stat().st_mtime <= time.time():
                raise InputError(f"{file} has changed since the study began; run it again")
        return _with_code(study, function, owner)


def without_code(study: Study) -> Study:
    """Return the study with nothing of its users' methods but their descriptions."""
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

    def ask(self, request: Request, advance: Advance) -> Any:
        from gecobench.study.preflight import answer

        self._worker.advance = advance
        return answer(self._worker, request)

    def interrupt(self) -> None:
        """Do nothing, as this process gets Ctrl-C itself."""

    def end(self) -> None:
        self._worker = None


class Child:
    """A worker in a child process. It is a new interpreter, so the program needs no main guard.

    Whatever the child has started ends with it.
    """

    def __init__(self, threads: int | None, *, clean: bool) -> None:
        self.threads, self.owner, self._is_clean = threads, "", clean
        self._is_interrupted = False
        paths = [str(Path(entry).absolute()) for entry in sys.path]
        mark = f"GECOBENCH_CHILD_{uuid.uuid4().hex.upper()}"
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=sys.prefix if clean else None,  # A clean one may outlive the current folder.
            env=os.environ | {mark: "1"},
        )
        self._guard = Guard(self._process.pid, _SECONDS_TO_SAVE, mark)
        self._ending = threading.Thread(target=self._end_what_it_leaves, daemon=True)
        self._ending.start()

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None and not self._is_interrupted

    def begin(self, study: Study, owner: str | None, parcel: Parcel | None = None) -> None:
        self.owner = owner or ""
        os.umask(umask := os.umask(0o022))
        self._call(("begin", self.threads, umask, without_code(study), owner, parcel))

    def ask(self, request: Request, advance: Advance) -> Any:
        return self._call(("ask", request), advance)

    def interrupt(self) -> None:
        """Have it store what it has finished and leave, or else be killed."""
        self._is_interrupted = True
        self._guard.tell()

    def end(self) -> None:
        """One clean child is kept for the next study, since importing torch takes seconds."""
        if self.is_alive and self._is_clean and not _idle and self._call(("end",)):
            _idle.append(self)
        else:
            self.close()

    def close(self) -> None:
        requests, replies = self._pipes
        with suppress(OSError, ValueError), requests:
            if self.is_alive:
                _send(requests, None)
        self._ending.join(_SECONDS_TO_LEAVE)
        self.interrupt()
        self._ending.join()
        replies.close()

    @property
    def _pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        return self._process.stdin, self._process.stdout

    def _end_what_it_leaves(self) -> None:
        # The processes that it forked hold its pipes open, so its death would go unnoticed.
        self._process.wait()
        self._guard.tell()
        self._guard.wait()

    def _call(self, message: tuple[Any, ...], advance: Advance = lambda *_: None) -> Any:
        requests, replies = self._pipes
        try:
            _send(requests, message)
            while (reply := pickle.load(replies))[0] == "advance":
                advance(*reply[1])
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.close()
            raise self._death() from None
        except BaseException:
            self.interrupt()
            self.close()
            raise
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _death(self) -> Exception:
        status = self._process.returncode
        cause = f"ended with status {status}"
        if status < 0:
            likely = ", as happens when memory runs out" if status == -9 else ""
            cause = f"was stopped by {signal.Signals(-status).name}{likely}"
        if self.owner:
            return InputError(f"method {self.owner} failed: its process {cause}")
        return OSError(f"the process that trains and runs the built-in methods {cause}")


Host = Here | Child

_idle: list[Child] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def dismiss_idle() -> None:
    while _idle:
        _idle.pop().close()


def clean_host(threads: int | None) -> Host:
    """Return a process that has never run a user's code."""
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive:
            child.close()
        child.threads = threads
        return child
    return Child(threads, clean=True)


def serve() -> None:
    """Answer the parent's requests. This is a child's whole life."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Whatever a method prints must not get among the replies.
    # As an exception, the guard's signal lets a job store the rows that it has finished.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError, EOFError, pickle.UnpicklingError):
        _answer(requests, replies)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Python's own exit takes a second, and only a user's code has files to flush in it.
    if not users_code.users_modules():
        sys.stdout.flush()
        os._exit(0)
    gc.unfreeze()  # Frozen files would never be closed.


def _answer(requests: IO[bytes], replies: IO[bytes]) -> None:
    gc.disable()  # It would take a fifth of the imports' time, and find nothing.
    import torch

    here, usual_threads = Here(), torch.get_num_threads()
    while message := pickle.load(requests):
        result = None
        try:
            match message:
                case ("begin", threads, umask, study, owner, parcel):
                    torch.set_num_threads(threads or usual_threads)
                    os.umask(umask)
                    here.begin(study, owner, parcel)
                    if not gc.isenabled():
                        gc.freeze()
                        gc.enable()
                case ("ask", request):
                    result = here.ask(request, lambda *done: _send(replies, ("advance", done)))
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
        _send(replies, reply)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()
