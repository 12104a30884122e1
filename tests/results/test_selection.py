from dataclasses import replace

import pandas as pd
import pytest

from gecobench import InputError
from gecobench.data.sources import load_datasets
from gecobench.report.wording import basis
from gecobench.results import bias
from gecobench.results.folder import write_run
from gecobench.results.selection import read_labels
from gecobench.results.summary import KEYS
from gecobench.tasks.gender import GECO_CREDIT
from tests.results.synthetic import make_dataset, make_results, select

DATASETS = [make_dataset("toy"), make_dataset("c", groups=10, word="now")]
METHODS = ("saliency", "integrated-gradients", "lime", "lime@10", "random", "pattern")


@pytest.fixture(scope="module")
def whole():
    return make_results(DATASETS, methods=METHODS)


def assert_lines_of(part, table, keys):
    assert len(part)
    pd.testing.assert_frame_equal(part, part[keys].merge(table, on=keys)[part.columns])


def test_a_view_has_the_given_entries_in_the_given_order(whole):
    view = whole.select(methods=["Uniform random", "SALIENCY"], regimes=["CE", "zs"], datasets="c")
    found = view.summary[["dataset", "regime", "method"]].to_numpy().tolist()
    assert found == [["c", r, m] for r in ("ce", "zs") for m in ("random", "saliency")]
    assert view.ranking()["method"].tolist() == ["random", "saliency"]
    assert view.costs[KEYS].equals(view.summary[KEYS])
    assert {*view.words["dataset"], *view.masks["dataset"], *view.predictions["dataset"]} == {"c"}
    assert repr(view) == "Results(datasets=1, regimes=2, methods=2, attributions=80, selected)"
    assert view.marked["ma"].sort_index().equals(view.scores["ma"])


def test_a_method_brings_its_other_budgets(whole):
    assert {*whole.select(methods="lime").scores["method"]} == {"lime", "lime@10"}


def test_hidden_methods_still_count_in_ranks_and_corrections(whole):
    view = whole.select(methods=["saliency", "random"])
    assert_lines_of(view.ranking(), whole.ranking(), ["method"])
    assert view.ranking()["rank"][0] == 3
    assert view.verdict() == whole.verdict()
    assert_lines_of(view.leaderboard(), whole.leaderboard(), KEYS)
    assert_lines_of(bias.attribution_gaps(view), bias.attribution_gaps(whole), KEYS)


def test_hidden_regimes_stay_the_references(whole):
    view = whole.select(regimes="ce", methods="saliency")
    assert view.summary[["rma", "rma_pattern", "rma_p_holm"]].notna().all(axis=None)
    assert_lines_of(view.summary, whole.summary, KEYS)
    assert {*view.contrasts()["against"]} == {"c"}
    assert_lines_of(view.contrasts(), whole.contrasts(), [*KEYS, "metric"])


def test_fewer_classifiers_are_ranked_as_a_run_of_those_with_all_methods(whole):
    view = whole.select(regimes="ce", datasets="toy", methods=["saliency", "lime"])
    alone = make_results(DATASETS[:1], regimes=["ce"], methods=METHODS)
    assert_lines_of(view.ranking(), alone.ranking(), ["method"])


def test_selections_chain_and_survive_other_choices(whole):
    first = whole.select(methods=["lime", "saliency"], labels={"lime": "Mine", "toy": "T"})
    view = first.select(methods="mine", regimes="c", labels={"regime:c": "BERT-x"})
    view = view.using(rows="all", against="saliency")
    assert view.ranking()[["method", "against"]].to_numpy().tolist() == [["lime", "saliency"]]
    assert select(view.summary, method="lime")["n"].tolist() == [22, 18]
    assert view.description.place("toy", regime="c") == "T, BERT-x"
    assert {*first.leaderboard("Mine")["against"]} == {"lime"}
    with pytest.raises(InputError, match=r"unknown method 'random'.*Choices: lime, saliency\."):
        first.select(methods="random")


def test_a_label_may_take_the_title_of_a_hidden_entry(whole):
    run = whole.select(methods="saliency", labels={"saliency": "LIME"}).description
    assert [run.title("method", name) for name in ("saliency", "lime")] == ["LIME", "lime"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"methods": "lme"}, "unknown method 'lme'. Did you mean 'lime'?"),
        ({"regimes": []}, "regimes is empty"),
        ({"methods": [len]}, "give a method by its name"),
        ({"datasets": 3}, "give a dataset by its name"),
        ({"labels": {"salency": "S"}}, "unknown name to label 'salency'. Did you mean 'saliency'"),
        ({"labels": {"c": "C"}}, "write one of dataset:c and regime:c"),
        ({"labels": {"lime": "X", "random": "X "}}, "lime and random would both be called 'X'"),
        ({"labels": {"lime": "Saliency"}}, "saliency and lime would both be called"),
        ({"labels": {"lime": "A", "LIME": "B"}}, "lime is given two labels"),
        ({"labels": {"lime": " "}}, "must be some text"),
        ({"labels": ["LIME"]}, "labels must map"),
    ],
)
def test_a_bad_selection_is_refused(whole, choices, message):
    with pytest.raises(InputError) as caught:
        whole.select(**choices)
    assert message in str(caught.value)


def test_a_name_and_a_label_may_both_hold_an_equals_sign(whole):
    run = whole.description.changed(regimes={"ce@rate=0.1": None, "ce": None})
    pairs = ["ce@rate=0.1=r=0.1", "ce=a=b"]
    assert read_labels(run, pairs) == {"ce@rate=0.1": "r=0.1", "ce": "a=b"}
    with pytest.raises(InputError, match="NAME=TEXT"):
        read_labels(run, ["lime"])
    with pytest.raises(InputError, match="two labels"):
        read_labels(run, ["lime=a", "lime=b"])


def test_a_selection_without_attributions_is_refused(whole):
    lacking = replace(whole, scores=whole.scores.query("method != 'saliency' or regime != 'c'"))
    with pytest.raises(InputError, match=r"no attributions .*regimes c; methods saliency"):
        lacking.select(methods="saliency", regimes="c")


def test_a_view_is_never_saved_as_a_run(whole, tmp_path):
    with pytest.raises(InputError, match="would lose the rest"):
        write_run(whole.select(methods="lime"), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_basis_names_model_corpus_and_sample(whole):
    def of(provenance, **choices):
        datasets = {n: d | {"provenance": provenance} for n, d in whole.run["datasets"].items()}
        view = replace(whole, run=whole.run | {"datasets": datasets}).select(**choices)
        return basis(view.description, view.scores)

    sample = "20 to 24 test sentences in each of 2 datasets, 1 seed."
    assert of(GECO_CREDIT) == f"BERT-base on GECO, {sample}"
    assert of("") == f"BERT-base on toy and c, {sample}"
    assert of("", datasets="c", labels={"tiny": "M"}) == "M on c, 20 test sentences, 1 seed."
    starter = load_datasets("starter", "binary_gender_all")[0].provenance
    assert of(starter, datasets="toy").startswith("BERT-base on the starter corpus (toy), 24 test")
