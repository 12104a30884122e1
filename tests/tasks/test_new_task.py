"""A task in one file, with one line to register it, is known to everything."""

import pytest

import gecobench
from gecobench.data.check import check_text
from gecobench.data.sources import built_in_credits, built_in_data
from gecobench.data.task import CORPORA, TASKS, register
from tests.tasks.negation import CREDIT, NEGATION


@pytest.fixture(autouse=True)
def registered():
    before = list(TASKS), list(CORPORA)
    register(NEGATION)
    yield
    TASKS[:], CORPORA[:] = before


def test_its_data_is_loaded_and_listed_by_name():
    (dataset,) = gecobench.load_datasets("Chores")
    assert (dataset.task, len(dataset.train), len(dataset.test)) == ("negation", 32, 8)
    assert built_in_data()["chores"] == "what was and was not done"
    assert CREDIT in built_in_credits()


def test_it_builds_with_its_own_default_and_its_check_is_on_the_card(tmp_path):
    lines = [f"We fed {count} cats." for count in range(5)] + ["We fed the cats and the dogs."]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    result = gecobench.build(tmp_path / "text.txt", out=tmp_path / "out", task="negation")
    assert result.reasons == [("too long", 1)]
    assert gecobench.load_datasets(tmp_path / "out") == list(result.datasets)
    card = (tmp_path / "out" / "dataset_card.md").read_text()
    assert "task: negation" in card
    assert "4 training rows say 'never'" in card
    assert '<mark class="masked">never</mark>' in (tmp_path / "out" / "review.html").read_text()


def test_its_classes_show_the_task_and_so_its_rule_for_flaws(tmp_path):
    lines = [f"we {n},0 0,DONE,{n}\nwe never {n},0 1 0,Undone,{n}\n" for n in range(5)]
    (tmp_path / "own.csv").write_text("text,mask,polarity,pair_id\n" + "".join(lines))
    (found,) = gecobench.check(tmp_path / "own.csv")["datasets"]
    assert (found["task"], found["classes"]) == ("negation", ("done", "undone"))
    assert (found["flaws"], found["negations"]) == ([], 4)


def test_its_check_says_nothing_of_other_data():
    (dataset,) = gecobench.load_datasets("starter", ["binary_gender_all"])
    assert "Negations" not in check_text(gecobench.check_dataset(dataset))


def test_a_study_runs_on_it(tiny_model):
    results = gecobench.run(
        data="chores", model=tiny_model(), regimes=["zs"], methods=["occlusion"], rows="all"
    )
    assert results.description.datasets["chores"].task == "negation 3"
    scores = results.scores.query("method == 'occlusion'").dropna(subset="ma")
    assert list(scores["target"]) == [1] * 4
