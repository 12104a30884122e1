"""Models whose behaviour is known: in this process, or behind a loopback server."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from typer.testing import CliRunner

from gecobench.audits.calls import Caller, Reply
from gecobench.cli import audits as app
from gecobench.hashing import seed_from
from gecobench.store import Store

CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


class Scripted:
    """A back end that replies with `script(call)`, a text or a Reply."""

    def __init__(self, script, name="scripted"):
        self.script, self.identity, self.made = script, {"model": name}, []

    def answer(self, calls, keep):
        self.made += calls
        replies = map(self.script, calls)
        keep(
            {c: Reply(r) if isinstance(r, str) else r for c, r in zip(calls, replies, strict=True)}
        )


def scripted_caller(script, name="scripted"):
    """Replies are stored by `name`, so give each script of one test its own."""
    return Caller(Scripted(script, name), Store.open())


def random_for(call, *more):
    return np.random.default_rng(seed_from(call.key, *more))


@dataclass
class Response:
    body: str = ""
    status: int = 200
    kind: str = "application/json"


def completion(text, ending="stop", **message):
    message = {"role": "assistant", "content": text, **message}
    return Response(json.dumps({"choices": [{"message": message, "finish_reason": ending}]}))


@dataclass
class Mock:
    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(script):
    """A chat endpoint on loopback that replies with `script(body)`, a text or a Response."""
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.bodies.append(body)
            mock.headers.append(self.headers)
            response = script(body)
            response = completion(response) if isinstance(response, str) else response
            content = response.body.encode()
            self.send_response(response.status)
            self.send_header("Content-Type", response.kind)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        mock.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield mock
        finally:
            server.shutdown()


def audit(*arguments):
    """Run `gecobench audit ...` in this process. An InputError is raised, not printed."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
