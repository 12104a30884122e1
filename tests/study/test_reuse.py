"""A user's method is computed anew, unless it is resumed or reused and still gives the same."""

from functools import partial

import pytest
from captum.attr import IntegratedGradients

import gecobench
from gecobench.methods.registry import find_method
from gecobench.store import Store
from gecobench.study import reuse
from gecobench.study.grid import Study
from gecobench.study.settings import read_settings
from tests.study.conftest import in_trial
from tests.tiny import save_toy_data

ROWS, CHECKED = 20, 3


@pytest.fixture
def hidden():
    """What the method depends on beside its source, and a count of its calls."""
    return {"position": 0, "calls": 0, "stop after": None}


@pytest.fixture
def study(run, hidden, tmp_path):
    """Runs the method, and gives the calls that it took and the positions that it scored."""
    data = save_toy_data(tmp_path / "ten", test_groups=ROWS // 2)

    def mine(words, target, scale=1):
        if not in_trial():
            if hidden["calls"] == hidden["stop after"]:
                raise KeyboardInterrupt
            hidden["calls"] += 1
        return [scale * (at == hidden["position"]) for at in range(len(words))]

    def study(**settings):
        hidden["calls"] = 0
        found = run(**{"data": data, "regimes": "zs", "methods": ["random", mine]} | settings)
        own = found.scores.query("method == 'mine'")
        return hidden["calls"], {row.argmax() for row in own["attribution"]}

    return study


@pytest.fixture
def interrupt(study, hidden):
    def interrupt(after, **settings):
        hidden["stop after"] = after
        with pytest.raises(KeyboardInterrupt):
            study(**settings)
        hidden["stop after"] = None

    return interrupt


def test_every_study_computes_it_anew(study, hidden):
    assert study() == study() == (ROWS, {0})
    hidden["position"] = 1
    assert study() == (ROWS, {1})
    assert list((Store.open().folder / "unfinished").iterdir()) == []


def test_reuse_takes_the_last_finished_scores_if_a_few_come_out_the_same(study, hidden):
    assert study(limit=5) == (10, {0})
    assert study(reuse=True) == (CHECKED + ROWS - 10, {0})
    assert study(reuse=True) == (CHECKED, {0})
    assert study(reuse=True, method={"mine": {"scale": 2}}) == (ROWS, {0})
    hidden["position"] = 1
    assert study(reuse=True) == (CHECKED + ROWS, {1})
    assert study(reuse=True) == (CHECKED, {1})


@pytest.mark.parametrize(("position", "left"), [(0, ROWS - 12), (1, ROWS)])
def test_an_interrupted_study_resumes_only_with_the_same_scores(
    study, interrupt, hidden, position, left
):
    interrupt(after=12)
    hidden["position"] = position
    assert study() == (CHECKED + left, {position})
    assert study() == (ROWS, {position})


def test_neither_another_study_nor_reused_rows_are_resumed(study, interrupt):
    interrupt(after=8, limit=5)
    assert study(limit=6) == (12, {0})
    interrupt(after=CHECKED + 2, reuse=True)
    assert study() == (ROWS, {0})


def test_faithfulness_follows_the_new_scores(run, hidden, tmp_path):
    def mine(words, target):
        return [at == hidden["position"] for at in range(len(words))]

    def judged(**settings):
        scores = run(regimes="zs", methods=["random", mine], faithfulness=True, **settings).scores
        return scores["comprehensiveness"].tolist()

    before = judged()
    hidden["position"] = 1
    assert before != judged(reuse=True) == judged(cache=tmp_path / "fresh")


def test_a_running_study_keeps_its_store_to_itself(toy, tiny_model):
    def mine(words, target): ...

    settings = read_settings(None, {"data": toy, "model": tiny_model(), "methods": mine})
    with reuse.with_own_store(Study.of(settings)) as first:
        first.own_store.folder.mkdir()
        with reuse.with_own_store(Study.of(settings)) as second:
            assert first.own_store.folder.is_dir()
            assert not second.own_store.folder.exists()


def test_variants_of_one_source_keep_their_own_scores(run):
    def marking(position):
        return lambda words, target: [at == position for at in range(len(words))]

    scores = run(regimes="zs", methods=["random", {"a": marking(0), "b": marking(1)}]).scores
    for name, position in (("a", 0), ("b", 1)):
        assert {row.argmax() for row in scores[scores.method == name].attribution} == {position}


def test_the_source_covers_a_file_a_partials_arguments_and_captums_options(tmp_path):
    def general(words, target, table=()): ...

    def in_file(text):
        (tmp_path / "own.py").write_text(f"def mine(words, target): return helper()\n{text}")
        return f"{tmp_path / 'own.py'}:mine"

    for make in (
        lambda x: in_file(f"def helper(): return {x}"),
        lambda x: partial(general, table=[x]),
        lambda x: gecobench.captum_method(IntegratedGradients, n_steps=x),
    ):
        first, again, other = (find_method(make(x)).code for x in (5, 5, 6))
        assert first == again != other
