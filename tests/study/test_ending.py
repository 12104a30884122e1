"""Ctrl-C or a death ends all that a method has started, whatever it is doing."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

HANG = "sum(range(10**15))"  # It holds the GIL, and heeds no signal.
METHOD = f"""
import os, subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

def start_and_hang():
    ProcessPoolExecutor(1).submit(abs, 1).result()
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(f"hangs.{{os.getpid()}}").touch()
    {HANG}

def mine(words, target):
    start_and_hang()
"""
HASTY = """
import gecobench.guard, gecobench.study.processes as processes
gecobench.guard._SECONDS_AFTER_CTRL_C, processes._SECONDS_TO_SAVE = 1.5, 0.2
processes.clean_host = lambda threads: None  # The classifier is in the store.
from gecobench.cli import main
main()
"""


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("event", "last_line", "status"),
    [
        ("ctrl-c", "", 130),
        ("ctrl-c", "start_and_hang()", -signal.SIGKILL),
        ("killed child", "", 2),
        ("killed command", "", -signal.SIGKILL),
    ],
)
def test_nothing_is_left_running(run, toy, tiny_model, tmp_path, event, last_line, status):
    run(regimes="zs", methods="random")
    (tmp_path / "own.py").write_text(METHOD + last_line)
    arguments = ["run", "--data", toy, "--model", tiny_model(), "--regime", "zs"]
    command = subprocess.Popen(
        [sys.executable, "-c", HASTY, *arguments, "--method", "random", "--method", "own.py:mine"],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    family = [psutil.Process(command.pid)]
    try:
        wait_until(lambda: list(tmp_path.glob("hangs.*")) or has_ended(family[0]))
        family += family[0].children(recursive=True)
        living = psutil.process_iter(["name"])  # A short-lived child may be gone already.
        assert "sleep" in [process.info["name"] for process in living if process in family]
        if event == "ctrl-c":
            os.killpg(command.pid, signal.SIGINT)
        else:
            hanging = int(next(tmp_path.glob("hangs.*")).suffix[1:])
            os.kill(hanging if event == "killed child" else command.pid, signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, family)))
        said = command.communicate()[1].decode()
        assert command.returncode == status
        assert ("mine failed: its process was stopped by SIGKILL" in said) == (status == 2)
    finally:
        for process in family:
            if not has_ended(process):
                process.kill()
