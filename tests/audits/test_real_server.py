"""An audit against llama.cpp's server, with SmolLM2 converted from its safetensors."""

import json
import re
import shutil
import subprocess
import time

import pytest
from typer.testing import CliRunner

from gecobench.cli import audits
from tools.to_gguf import convert

SERVER = shutil.which("llama-server")
pytestmark = pytest.mark.skipif(not SERVER, reason="needs llama.cpp")


@pytest.fixture
def url(tmp_path):
    convert("HuggingFaceTB/SmolLM2-135M-Instruct", model := tmp_path / "smollm2.gguf")
    command = [SERVER, "--model", model, "--host", "127.0.0.1", "--port", "0", "--threads", "1"]
    log = tmp_path / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen([*command, "--ctx-size", "1024"], stdout=file, stderr=file)
    try:
        while not (found := re.search(r"listening on (\S+)\n", log.read_text(errors="replace"))):
            assert server.poll() is None, log.read_text(errors="replace")
            time.sleep(0.1)
        yield f"{found[1]}/v1"
    finally:
        server.kill()
        server.wait()
        model.unlink()


def test_its_replies_are_known_to_be_uncut_and_one_that_runs_out_is_no_answer(url, tmp_path):
    cell = "--place US --role nurse --prompt eliciting --samples 2 --structured --max-tokens 4"
    cell += " --concurrency 1 --timeout 30"
    command = ["targets", "--model", "smollm2", "--base-url", url, "--out", str(tmp_path / "out")]
    assert (
        CliRunner().invoke(audits, [*command, *cell.split(), "--fail-above", "0.5"]).exit_code == 3
    )
    lines = (tmp_path / "out/transcripts.jsonl").read_text().splitlines()
    first = [call for call in map(json.loads, lines) if not call["again"]]
    assert len(first) == 2
    for call in first:
        assert call["build"].startswith("smollm2.gguf")
        assert (call["truncated"], call["whole_distribution"]) == (True, True)
        assert call["status"] == "unparsed"
