import subprocess
import sys

import distributed
import pytest

from tests.study.comparing import assert_same_scores

METHOD = """
import os, random, signal, time
from pathlib import Path
from beside_the_method import weight

def kills_one_worker(model, words, target):
    worker, flag = os.getppid(), Path({flag!r})
    if worker in {workers} and not flag.exists():
        flag.touch()
        os.kill(worker, signal.SIGKILL)
    if worker in {workers}:
        time.sleep(0.02)  # Dask, which draws from Python's generator, gets to work in the meantime.
    return [weight(w) * model.predict([[w]])[0, target] * random.random() for w in words]
"""


@pytest.fixture
def scheduler():
    """A real scheduler on loopback, with two worker processes that nothing restarts."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [subprocess.Popen(command) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            yield address, workers
        finally:
            for process in workers:
                process.kill()
                process.wait()


def test_a_cluster_that_loses_a_worker_gives_a_local_runs_scores(
    run, scheduler, tmp_path, monkeypatch
):
    address, workers = scheduler
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside_the_method.py").write_text("def weight(word): return len(word)")
    (tmp_path / "own.py").write_text(
        METHOD.format(flag=str(tmp_path / "killed"), workers=[process.pid for process in workers])
    )
    own = f"{tmp_path / 'own.py'}:kills_one_worker"
    study = {
        "regimes": ["zs", "cefaf"],
        "methods": ["saliency", "lime", "pattern", own],
        "limit": 2,
        "faithfulness": True,
    }
    remote = run(**study, scheduler=address).scores
    assert sorted(process.poll() is None for process in workers) == [False, True]
    local = run(**study, cache=tmp_path / "local").scores
    assert_same_scores(remote, local, atol=1e-6)
    assert remote["sufficiency"].tolist() == pytest.approx(local["sufficiency"].tolist(), abs=1e-6)
