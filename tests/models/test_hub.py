"""Models from a Hub of the test's own, held against `from_pretrained` on the same cache."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import peft
import pytest
import transformers
from huggingface_hub import constants, hf_api

from gecobench.api import classifier as restoring
from gecobench.audits.local import LocalModel
from gecobench.errors import InputError
from gecobench.models.pretrained import find_pretrained
from gecobench.results.record import ModelRecord
from gecobench.store import Store
from gecobench.study.choices import find_model
from tests.architectures import save

ID = "me/tuned"
AUTO = transformers.AutoModelForSequenceClassification


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0].removeprefix("/api/models")
        _, owner, name, kind, revision, file = [*path.split("/", 5), "", "", ""][:6]
        hub.requests += 1
        commit = hub.refs.get((f"{owner}/{name}", revision or "main"), revision)
        files = hub.commits.get(commit)
        if hub.refusal or files is None:
            return self.answer(*hub.refusal or (404, "RevisionNotFound"))
        if kind == "resolve":
            found = (200, "", files[file]) if file in files else (404, "EntryNotFound", b"")
            return self.answer(*found, commit)
        tree = [
            {"type": "file", "path": n, "size": len(x), "oid": sha(x)} for n, x in files.items()
        ]
        listing = [] if file else tree
        body = listing if kind == "tree" else {"id": f"{owner}/{name}", "sha": commit}
        return self.answer(200, "", json.dumps(body).encode(), commit)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, error, body=b"", commit=""):
        self.send_response(status)
        headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "ETag": sha(body)}
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.refs, self.commits, self.refusal, self.requests = {}, {}, None, 0

    def push(self, folder, branch="main", repo=ID):
        files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
        commit = self.refs[repo, branch] = sha(b"".join(files.values()))
        self.commits[commit] = files
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()


def sha(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub()
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{hub.server_port}"
    for client in (hf_api.api, transformers.utils.hub.hf_api()):
        monkeypatch.setattr(client, "endpoint", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    yield hub
    hub.stop()


def saved(folder, sharded=False, **changes):
    network = save("bert", folder, **changes)
    if sharded:
        (folder / "model.safetensors").unlink()
        network.save_pretrained(folder, max_shard_size="10KB")
    return folder


def fingerprint(model):
    return find_pretrained(str(model)).fingerprint


def test_a_new_push_is_seen_and_a_revision_is_kept_to(hub, tmp_path):
    first, second = saved(tmp_path / "first"), saved(tmp_path / "second@v1", num_labels=3)
    old = hub.push(first)
    hub.push(first, "v1")
    assert fingerprint(ID) == fingerprint(first)
    new = hub.push(second)
    found = find_pretrained(ID)
    assert (found.fingerprint, found.source, found.revision) == (fingerprint(second), ID, new)
    assert find_pretrained(str(second)).revision == ""

    assert find_pretrained(f"{ID}@v1").revision == old
    hub.requests = 0
    assert fingerprint(f"{ID}@{old}") == fingerprint(first)
    assert hub.requests == 0
    with pytest.raises(InputError, match="has no revision 'v2'"):
        find_pretrained(f"{ID}@v2")

    for recorded in (old, ""):
        record = ModelRecord(
            fingerprint=fingerprint(first), title=ID, source=ID, revision=recorded, regimes={}
        )
        assert restoring._pretrained(SimpleNamespace(models={ID: record}), ID).revision == old


def test_a_download_brings_the_files_that_the_index_names(hub, tmp_path):
    folder = saved(tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "part.safetensors")
    index = {"weight_map": {"any": "part.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    hub.push(folder)
    assert fingerprint(ID) == fingerprint(folder)


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("fault", ["offline", "down", "busy"])
def test_a_cache_that_transformers_filled_works_without_the_hub(
    hub, tmp_path, monkeypatch, sharded, fault
):
    folder = saved(tmp_path / "model", sharded)
    expected = fingerprint(folder)
    (folder / "vocab.json").write_text("{}")  # transformers has no use for it, so never gets it.
    hub.push(folder)
    AUTO.from_pretrained(ID)
    transformers.AutoTokenizer.from_pretrained(ID)
    if fault == "down":
        hub.stop()
    hub.refusal = (429, "")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", fault == "offline")
    assert fingerprint(ID) == expected


@pytest.mark.parametrize("has_listing", [False, True])
@pytest.mark.parametrize("name", ["config.json", "model-00002*", "tokenizer_config.json"])
def test_half_a_cache_is_completed_or_refused(hub, tmp_path, monkeypatch, name, has_listing):
    hub.push(folder := saved(tmp_path / "model", sharded=True))
    cached = find_pretrained(ID).folder
    (lost := next(cached.glob(name))).unlink()
    if not has_listing:
        shutil.rmtree(cached.parents[1] / "trees")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"not be downloaded: the cache lacks {lost.name}"):
        find_pretrained(ID)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert fingerprint(ID) == fingerprint(folder)


def test_a_gated_model_is_refused_with_the_remedy(hub):
    hub.refusal = (403, "GatedRepo")
    with pytest.raises(InputError, match=r"is gated.*log in"):
        find_pretrained(ID)


def test_an_adapter_gets_its_own_commit_and_the_revision_of_its_base(hub, tmp_path):
    hub.push(saved(tmp_path / "base"), "v1")
    hub.push(saved(tmp_path / "later", hidden_size=8))
    config = peft.LoraConfig(task_type="SEQ_CLS")
    network = peft.get_peft_model(AUTO.from_pretrained(ID, revision="v1"), config, revision="v1")
    network.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    commit = hub.push(tmp_path / "adapter", repo="me/adapter")
    found = find_model("me/adapter", Store.open())
    assert (found.width, found.revision) == (16, commit)


def test_a_chat_model_comes_with_the_template_of_its_commit(hub, tmp_path):
    folder, identities = saved(tmp_path / "model"), []
    for template in ("first", "second"):
        (folder / "chat_template.jinja").write_text(template)
        hub.push(folder)
        identities.append(LocalModel(ID).identity["weights"])
        assert identities[-1] == LocalModel(str(folder)).identity["weights"]
    assert identities[0] != identities[1]
