import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from gecobench.data.sources import load_datasets
from gecobench.tasks import agreement, gender


def download_from(port, monkeypatch):
    monkeypatch.setattr(gender, "GECO_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(agreement, "BLIMP_URL", f"http://127.0.0.1:{port}/{agreement.PARADIGM}.csv")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Downloads go to a port of our own on which nothing listens, unless a test serves them."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        download_from(closed.getsockname()[1], monkeypatch)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        yield


@pytest.fixture(scope="session")
def published(public_data):
    return {dataset.name: dataset for dataset in load_datasets(public_data / "geco")}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the files of `folder`, after going wrong once for each of `faults`."""
    state = SimpleNamespace(folder=tmp_path / "served", faults=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            fault = state.faults.pop(0) if state.faults else None
            if fault == "hang up":
                return
            body = (state.folder / self.path[1:]).read_bytes()
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"truncated": body[:99], "wrong": body.swapcase()}.get(fault, body))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        download_from(http.server_port, monkeypatch)
        yield state
        http.shutdown()
