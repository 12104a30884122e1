import socket
from types import SimpleNamespace

import pytest

from gecobench.data import geco
from gecobench.data.sources import load_datasets


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Downloads go to a port of our own on which nothing listens, unless a test serves them."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(geco, "BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        yield


@pytest.fixture(scope="session")
def published(public_data):
    return {dataset.name: dataset for dataset in load_datasets(public_data / "geco")}
