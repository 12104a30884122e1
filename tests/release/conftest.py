"""The two promises to users of release 6a719cf: their programs run, and what they stored opens.

These tests use only what that release made public, and all of them pass on it. If one fails, a
promise is broken, so mend the package. Only the correction of a wrong result may change a test.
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
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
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
