import traceback

import pytest

import gecobench
from gecobench.study import processes, worker
from tests.tiny import save_toy_data


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return save_toy_data(tmp_path_factory.mktemp("data") / "toy")


@pytest.fixture
def run(toy, tiny_model):
    """Runs a study of one regime and two methods, unless told otherwise."""
    small = {
        "data": toy,
        "model": tiny_model(),
        "regimes": ["cef"],
        "methods": ["saliency", "lime"],
    }
    return lambda *study, **settings: gecobench.run(*study, **small | settings)


def in_trial():
    return any(frame.f_code.co_name == "try_out" for frame, _ in traceback.walk_stack(None))


@pytest.fixture
def here(monkeypatch):
    """All work is done in the test's own process, where it can be watched and disturbed."""
    monkeypatch.setattr(processes, "clean_host", lambda threads: processes.Here())
    monkeypatch.setattr(processes.Crew, "_parcel", lambda crew, owner: None)


@pytest.fixture
def work(here, monkeypatch):
    """What has been computed: "fit" for each classifier, and a method's name for each row."""
    done, fit, explain = [], worker.fit_and_store, worker.explain

    def counted_fit(*args):
        done.append("fit")
        return fit(*args)

    def counted_explain(method, model, questions, seed):
        if not in_trial():
            done.extend([method.name] * len(questions))
        return explain(method, model, questions, seed)

    monkeypatch.setattr(worker, "fit_and_store", counted_fit)
    monkeypatch.setattr(worker, "explain", counted_explain)
    return done
