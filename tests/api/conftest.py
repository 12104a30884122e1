from types import SimpleNamespace

import pytest

import gecobench
from gecobench.study import processes
from gecobench.study import run as running
from tests.tiny import save_toy_data


def scaled(model, words, target, power=1.0):
    return [(-1) ** i * (i + 1) ** power for i in range(len(words))]


@pytest.fixture(scope="session")
def run_here(tmp_path_factory, tiny_model):
    """Runs a study in this process and without a report, into a store that the tests share."""
    folder = tmp_path_factory.mktemp("notebook")
    usual = {"data": save_toy_data(folder / "toy"), "model": tiny_model(), "cache": folder}

    def run(**settings):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(processes, "clean_host", lambda threads: processes.Here())
            patch.setattr(running, "write_files", lambda *_: None)
            return gecobench.run(**usual | {"limit": 1, "methods": "random"} | settings)

    return SimpleNamespace(run=run, **usual)


@pytest.fixture(scope="session")
def study(run_here):
    """Two seeds, and methods whose settings are not their defaults."""
    return run_here.run(
        regimes="cef",
        seeds=2,
        methods=["input-x-gradient", "ig", "lime", "random", {"long": "kernel-shap"}, scaled],
        regime={"cef": {"epochs": 1}},
        method={"lime": {"samples": 9}, "long": {"samples": 40}, "scaled": {"power": 2.0}},
    )


@pytest.fixture
def classifier(study, run_here):
    return study.classifier(seed=1, cache=run_here.cache, data=run_here.data)
