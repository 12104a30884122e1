"""Ending a process, with all that it has started, whatever it is doing.

A process that is busy in compiled code handles no signal and runs none of its other threads. So
the ending is left to a small second process, its guard, which runs this file.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

# Python writes a signal's number to its wake-up file, so that number is the order to strike.
_STRIKE = bytes([signal.SIGINT])
_LEAVE = b"\0"
_SECONDS_AFTER_CTRL_C = 10


class Guard:
    """It strikes when it is told to, or when the process that made it is gone.

    It then gives the process `pid` some `seconds` to end, and kills it and its descendants. If the
    process was started with the environment variable `mark`, it is first sent SIGTERM. The mark
    also shows its descendants once it has died and they have another parent.
    """

    def __init__(self, pid: int, seconds: float, mark: str = "") -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(pid), str(seconds), mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            cwd=sys.prefix,
            env=os.environ | {"PYTHONPATH": os.path.dirname(psutil.__path__[0])},  # noqa: PTH120
            start_new_session=True,  # Ctrl-C must not reach it.
        )
        assert self._process.stdin
        self.orders = self._process.stdin

    def tell(self, order: bytes = _STRIKE) -> None:
        with suppress(OSError, ValueError):  # It has already struck.
            self.orders.write(order)

    def wait(self) -> None:
        self._process.wait()
        self.orders.close()


@contextmanager
def ended_by_ctrl_c() -> Iterator[None]:
    """Kill this process if it outlives Ctrl-C in the block by some seconds. Only for commands."""
    if os.name != "posix":  # On Windows, a pipe cannot be the wake-up file.
        yield
        return
    guard = Guard(os.getpid(), _SECONDS_AFTER_CTRL_C)
    os.set_blocking(guard.orders.fileno(), False)
    before = signal.set_wakeup_fd(guard.orders.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        guard.tell(_LEAVE)
    guard.wait()


def _watch(pid: int, seconds: float, mark: str) -> None:
    ward = []
    with suppress(psutil.NoSuchProcess):
        ward.append(psutil.Process(pid))
    while (order := os.read(0, 1)) not in (_STRIKE, b""):
        if order == _LEAVE:
            return

    family = _with_descendants(ward)
    for process in ward if mark else ():
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, ward)) and time.monotonic() < deadline:
        time.sleep(0.02)

    # One of them may start another while it is being killed.
    deadline = time.monotonic() + seconds
    while (family := _with_descendants(family + _marked(mark))) and time.monotonic() < deadline:
        for process in family:
            with suppress(psutil.Error):
                process.kill()


def _with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = set(filter(_is_alive, processes))
    for process in found.copy():
        with suppress(psutil.Error):
            found.update(filter(_is_alive, process.children(recursive=True)))
    return [process for process in found if process.pid != os.getpid()]


def _marked(mark: str) -> list[psutil.Process]:
    everyone = psutil.process_iter(["environ"]) if mark else ()
    return [process for process in everyone if mark in (process.info["environ"] or {})]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
