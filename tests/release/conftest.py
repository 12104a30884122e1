"""The two promises to users of 6a719cf and 1af47f1: programs run, and what is stored opens.

If one of these tests fails, a promise is broken, so mend the package. Only the correction of a
wrong result may change a test.
"""

import shutil
import socket
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The files as the release left them, to compare with."""
    folder = shutil.copytree(HERE / "inputs", tmp_path_factory.mktemp("release") / "home")
    for path in HERE.glob("stored_*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    for path in folder.glob("second/runs/*/run.json"):
        path.write_text(path.read_text().replace("{home}", folder.as_posix()))
    return folder


@pytest.fixture
def home(released, private_cache, tmp_path, monkeypatch):
    """Work in a copy of those files, with the release's store as the cache."""
    folder = shutil.copytree(released, tmp_path / "home")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GECOBENCH_CACHE", str(folder / "cache"))
    return folder


@pytest.fixture
def offline(monkeypatch):
    """Fail before any connection is made."""
    monkeypatch.setattr(socket.socket, "connect", lambda _, to: pytest.fail(f"connects to {to}"))
