import gc
import os
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

# The tests run in several processes, and their models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Compiling shap's loops takes each process far longer than running them on a few words.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")

# torch and transformers bring a million objects, which each full collection would visit.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def few_objects_to_visit():
    """What earlier modules imported or keep is spared the collections that a study asks for."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the project does not ship."""
    folder = os.environ.get("GECOBENCH_TEST_DATA")
    if not folder:
        pytest.skip("GECOBENCH_TEST_DATA does not name a folder of public data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test reads or writes the user's own store."""
    monkeypatch.setenv("GECOBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def in_one_process():
    """Gives a block in which a study is done in the test's own process, and starts at once."""
    from gecobench.study import crews, processes

    @contextmanager
    def block():
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(processes, "clean_host", lambda threads: processes.Here())
            patches.setattr(crews.Crew, "_parcel", lambda crew, owner: None)
            yield

    return block


@pytest.fixture(autouse=True)
def one_process(request, in_one_process):
    """Only tests marked `processes` start real ones."""
    with nullcontext() if request.node.get_closest_marker("processes") else in_one_process():
        yield


@pytest.fixture(autouse=True)
def only_svg(request, monkeypatch):
    """A report's figures are drawn once. Their PDF and PNG are empty, unless marked `pictures`."""
    if not request.node.get_closest_marker("pictures"):
        from gecobench.report.figures import style as saving

        def saved(figure, suffix, dpi, save=saving._saved):
            return save(figure, suffix, dpi) if suffix == "svg" else b""

        monkeypatch.setattr(saving, "_saved", saved)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Gives the folder of a tiny random model of a family."""
    from tests.tiny import save_model

    @cache
    def folder(family="bert", **changes):
        return save_model(family, tmp_path_factory.mktemp(family) / f"tiny-{family}", **changes)

    return folder


@pytest.fixture(scope="session")
def causal_model(tmp_path_factory):
    """Gives the folder of a tiny random causal model with a chat template."""
    from tests.causal import save_causal

    @cache
    def folder(family="gpt2", **changes):
        return save_causal(family, tmp_path_factory.mktemp(family) / f"causal-{family}", **changes)

    return folder


@pytest.fixture(scope="session")
def language_model(causal_model):
    """Gives that model, loaded for `explain`."""
    import gecobench

    @cache
    def loaded(family="gpt2", prompt=None):
        return gecobench.load_model(causal_model(family), prompt=prompt)

    return loaded
