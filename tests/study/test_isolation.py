"""No user's code changes another method's scores, or ends a run without being named."""

import os
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import gecobench
from gecobench import InputError
from gecobench.store import Store
from tests.study.comparing import assert_same_scores

pytestmark = pytest.mark.processes


def own_gradient(model, batch):
    embeddings = model.embed(batch.input_ids).requires_grad_()
    model(embeddings, batch.attention_mask).gather(1, batch.targets[:, None]).sum().backward()
    return embeddings.grad * embeddings


def constant_deviation(self, x):
    """LRP's rule: the same output, and another gradient."""
    deviation = (x.var(-1, keepdim=True, unbiased=False) + self.eps).sqrt().detach()
    return (x - x.mean(-1, keepdim=True)) / deviation * self.weight + self.bias


def of(results, method):
    own = results.scores[results.scores["method"] == method]
    return np.concatenate(own["attribution"].tolist())


@pytest.fixture
def restored(monkeypatch):
    """Patches of LayerNorm end with the test."""
    monkeypatch.setattr(torch.nn.LayerNorm, "forward", torch.nn.LayerNorm.forward)


def test_a_method_keeps_its_changes_to_the_model_to_itself(run):
    def careless(model, batch):
        model.network.set_attn_implementation("eager")
        model.encoding.tokenizer.padding_side = "left"
        for module in model.modules():
            if isinstance(module, torch.nn.LayerNorm):
                module.forward = constant_deviation.__get__(module)
        return own_gradient(model, batch)

    def watches(model, batch):
        assert model.encoding.tokenizer.padding_side == "right"
        return own_gradient(model, batch)

    results = run(methods=[careless, watches, "input-x-gradient", "attnlrp"])
    assert results.run["skipped"] == []
    np.testing.assert_allclose(of(results, "watches"), of(results, "input-x-gradient"), atol=1e-4)
    assert not np.allclose(of(results, "careless"), of(results, "watches"), atol=1e-2)


def test_a_method_that_patches_a_class_does_not_reach_another(run, restored):
    def patches(model, batch):
        torch.nn.LayerNorm.forward = constant_deviation
        return own_gradient(model, batch)

    results = run(methods=[patches, own_gradient, "input-x-gradient"])
    plain = of(results, "input-x-gradient")
    np.testing.assert_allclose(of(results, "own_gradient"), plain, atol=1e-4)
    assert not np.allclose(of(results, "patches"), plain, atol=1e-2)


def test_a_patch_made_beforehand_reaches_only_the_users_method(run, restored, tmp_path):
    methods = [own_gradient, "input-x-gradient"]
    before = run(methods=methods)
    torch.nn.LayerNorm.forward = lambda self, x: constant_deviation(self, x)
    again, fresh = run(methods=methods), run(methods=methods, cache=tmp_path / "fresh")
    assert_same_scores(fresh.scores, again.scores)
    assert (of(fresh, "input-x-gradient") == of(before, "input-x-gradient")).all()
    assert not np.allclose(of(fresh, "own_gradient"), of(before, "own_gradient"), atol=1e-2)


def test_a_method_whose_model_predicts_otherwise_is_skipped(run, restored):
    torch.nn.LayerNorm.forward = lambda self, x: -constant_deviation(self, x)
    (skip,) = run(methods=[own_gradient, "random"]).run["skipped"]
    assert skip["method"] == "own_gradient"
    assert "changes the model's predictions" in skip["reason"]


SCRIPT = """
import sys, psutil, torch, gecobench
from tests.study.test_isolation import constant_deviation, own_gradient

def away_from_ports(model, batch):
    program = psutil.Process(PROGRAM)
    for process in (program, *program.children(recursive=True)):
        assert "LISTEN" not in [connection.status for connection in process.net_connections()]
    return own_gradient(model, batch)

def mine(model, batch):
    is_trial = psutil.Process().pid == PROGRAM
    return (own_gradient if is_trial else away_from_ports)(model, batch)

PROGRAM = psutil.Process().pid
torch.nn.LayerNorm.forward = constant_deviation
torch.set_default_dtype(torch.float64)
data, model, out = sys.argv[1:]
methods = {"own_gradient": mine, "input": "input-x-gradient"}
results = gecobench.run(data=data, model=model, regimes="cef", methods=methods, workers=1)
results.scores.to_parquet(out)
"""


def test_workers_need_no_main_guard_and_open_no_port(run, toy, tiny_model, tmp_path, restored):
    torch.nn.LayerNorm.forward = lambda self, x: constant_deviation(self, x)
    local = run(methods=[own_gradient, {"input": "input-x-gradient"}])
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", toy, tiny_model(), tmp_path / "out"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert_same_scores(pd.read_parquet(tmp_path / "out"), local.scores, atol=1e-5)


def test_jobs_side_by_side_give_the_same_scores(run, tmp_path):
    study = {"regimes": ["zs", "cef-matched"], "seeds": 2, "faithfulness": True, "limit": 2}
    together, alone = run(**study, workers=2), run(**study, cache=tmp_path / "alone")
    assert_same_scores(together.scores, alone.scores, atol=1e-6)
    np.testing.assert_allclose(*(own.scores["sufficiency"] for own in (together, alone)), atol=1e-6)


def quits(words, target):
    sys.exit()


def is_greedy(model, words, target):
    return np.ones(10**18)


def is_greedy_in_torch(model, batch):
    return torch.ones(10**18)


@pytest.mark.parametrize(
    ("method", "message"),
    [(quits, "SystemExit"), (is_greedy, "out of memory"), (is_greedy_in_torch, "out of memory")],
)
def test_a_method_that_exits_or_lacks_memory_is_named(run, method, message, capsys):
    with pytest.raises(InputError, match=f"method {method.__name__} .*{message}"):
        run(methods=[method, "random"])
    assert f"Trying {method.__name__}" in capsys.readouterr().err


def test_a_files_own_output_is_flushed_when_its_process_ends(run, tmp_path):
    (tmp_path / "own.py").write_text(
        f"LOG = open({str(tmp_path / 'log')!r}, 'a')\n"
        "def logs(words, target):\n"
        "    print('noise')\n    LOG.write('.')\n    return [1] * len(words)"
    )
    run(methods=[f"{tmp_path / 'own.py'}:logs", "random"])
    assert len((tmp_path / "log").read_text()) == 3 + 8  # The trial's sentences, and the study's.


def test_editing_the_batch_has_no_effect(run):
    def plain(model, batch):
        return torch.ones(batch.input_ids.shape)

    def clamps(model, batch):
        batch.word_ids.clamp_(min=0)
        return plain(model, batch)

    results = run(methods=[plain, clamps, "random"])
    assert (of(results, "plain") == of(results, "clamps")).all()


def test_lost_weights_are_fitted_again_away_from_a_users_method(run):
    expected = of(run(methods="input-x-gradient"), "input-x-gradient")
    next(Store.open().folder.rglob("*.weights.safetensors")).unlink()
    found = of(run(methods=[own_gradient, "random"]), "own_gradient")
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_stored_and_exported_files_follow_the_umask(run, tmp_path):
    before = os.umask(0o002)
    try:
        run(out=tmp_path / "run")
        gecobench.export(tmp_path / "run", tmp_path / "models")
    finally:
        os.umask(before)
    files = [*Store.open().folder.rglob("*.*"), *(tmp_path / "models").rglob("*.*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o664}
