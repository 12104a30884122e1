import traceback

import pytest

import gecobench
from gecobench.study import run as running
from gecobench.study import worker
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


@pytest.fixture(autouse=True)
def no_report(request, monkeypatch):
    """Drawing takes seconds, so a run folder gets its report only in tests marked `report`."""
    if not request.node.get_closest_marker("report"):
        monkeypatch.setattr(running, "write_files", lambda *_: None)


def in_trial():
    return any(frame.f_code.co_name == "try_out" for frame, _ in traceback.walk_stack(None))


@pytest.fixture
def work(monkeypatch):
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
