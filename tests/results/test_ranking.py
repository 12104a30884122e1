from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gecobench.report.findings import findings
from gecobench.report.tables.comparisons import leaderboard
from gecobench.results.combining import combine
from gecobench.results.folder import write_run
from gecobench.results.record import ControlRecord
from gecobench.scoring.metrics import add_metrics
from gecobench.scoring.statistics import holm
from tests.results.synthetic import make_dataset, make_results, select

IG = "integrated-gradients"
METHODS = ["saliency", IG, "lime", "random", "pattern"]
DATASETS = [make_dataset("a", groups=40), make_dataset("b", groups=20, classes=3)]
RESULTS = make_results(DATASETS, ["zs", "c"], METHODS, faithfulness=True)


def with_method(results, like, change=lambda scores: scores, controls=(), **record):
    """With the user's method "mine", made from another's attributions."""
    rows = select(results.scores, method=like).assign(method="mine")
    rows = add_metrics(rows.assign(attribution=rows["attribution"].map(change)), results.masks)
    run = results.run | {
        "methods": results.run["methods"] | {"mine": {"title": "mine", "family": "mine"} | record},
        "controls": [control.model_dump() for control in controls],
    }
    return replace(results, run=run, scores=pd.concat([results.scores, rows], ignore_index=True))


def control(score, low, dataset="a"):
    return ControlRecord(dataset=dataset, model="tiny", method="mine", score=score, low=low, high=1)


def lines(results, *arguments, **options):
    return results.ranking(*arguments, **options).set_index("method")


def mispredicted(results, change, **where):
    predictions = results.predictions.copy()
    own = select(predictions, **where)
    predictions.loc[own.index] = change(own.copy())
    return replace(results, predictions=predictions)


@pytest.mark.parametrize("metric", ["rank_score", "ma", "sufficiency"])
def test_classifiers_weigh_equally_within_a_dataset_and_datasets_equally(metric):
    results = mispredicted(RESULTS, lambda own: own.assign(prediction=0), dataset="b", regime="zs")
    rows = results.scores.query("prediction == target and not (dataset == 'b' and regime == 'zs')")
    means = rows.groupby(["method", "dataset", "regime"])[metric].mean()
    expected = means.groupby(["method", "dataset"]).mean().groupby("method").mean()
    table = lines(results, metric)
    assert table["score"].to_dict() == pytest.approx(expected.to_dict())
    assert table["rank"].dropna().to_dict() == {IG: 1, "lime": 2, "saliency": 3}
    assert table["against"].tolist() == ["lime", IG, IG, IG, IG]
    gaps = expected[table.index] - expected[table["against"]].to_numpy()
    assert table["difference"].to_dict() == pytest.approx(gaps.to_dict())
    assert set(table["classifiers"]) == {3}


def test_the_test_is_the_paired_t_test_on_sentences_corrected_over_all_pairs():
    datasets = [make_dataset("a", groups=30), make_dataset("b", groups=30)]
    results = make_results(datasets, ["zs", "c"], METHODS[:3]).using(rows="all", against="lime")
    means = results.scores.pivot_table("rank_score", "sentence_idx", "method")
    pairs = [("saliency", "lime"), (IG, "lime"), (IG, "saliency")]
    p = [stats.ttest_rel(means[a], means[b]).pvalue for a, b in pairs]
    table = lines(results).loc[["saliency", IG]]
    np.testing.assert_allclose(table["p"], p[:2])
    np.testing.assert_allclose(table["p_holm"], holm(p)[:2])


@pytest.mark.parametrize("known_by", ["ids", "words"])
def test_a_copy_of_a_dataset_adds_no_confidence(known_by):
    alone = make_results([make_dataset(groups=30)], ["c"], METHODS)

    def doubled(table):
        ids = 29 - table["sentence_idx"] if known_by == "words" else table["sentence_idx"]
        return pd.concat([table, table.assign(dataset="z", sentence_idx=ids)], ignore_index=True)

    tables = {n: doubled(getattr(alone, n)) for n in ("scores", "words", "masks", "predictions")}
    datasets = dict.fromkeys(["toy", "z"], alone.run["datasets"]["toy"])
    both = replace(alone, run=alone.run | {"datasets": datasets}, **tables)
    both = both if known_by == "words" else replace(both, words=None)
    columns = ["score", "score_low", "score_high", "difference_low", "p_holm"]
    pd.testing.assert_frame_equal(both.ranking()[columns], alone.ranking()[columns])


def test_the_verdict_says_first_that_a_method_does_not_beat_chance():
    zeros = with_method(RESULTS, IG, np.zeros_like, [control(0, 0)])
    first, leader, *_ = zeros.verdict().splitlines()
    assert first.startswith("mine is not shown to beat chance: its rank score is 0.000")
    assert "mine" not in leader


def test_squaring_wins_mass_accuracy_but_not_the_ranking():
    results = with_method(RESULTS, IG, np.square, [control(0, -0.1)])
    table = lines(results)
    assert table.loc[[IG, "mine"], ["rank", "rank_best"]].to_numpy().tolist() == [[1, 1]] * 2
    assert "mine" in table.loc[IG, "tied_with"]
    assert lines(results, "ma").index[0] == "mine"
    _, own, one_seed, sharpness = results.verdict().splitlines()
    assert one_seed.startswith("With one seed, this verdict is about these classifiers only.")
    assert own == (
        "mine ranks 1 of 4 and cannot be told apart from its best rival, Integrated Gradients "
        "(+0.000 [+0.000, +0.000] in rank score, corrected p = 1.000)."
    )
    assert sharpness.startswith(
        "The lead of mine over Integrated Gradients in Mass Accuracy is only"
    )


def test_the_verdict_gives_the_margin_in_the_metrics_direction():
    results = with_method(RESULTS, "saliency", controls=[control(0, -0.1)])
    gap = lines(results).loc["mine", "difference"]
    assert f"is worse than its best rival, Integrated Gradients ({gap:+.3f} [" in results.verdict()
    assert "mine ranks 3 of 4 and is better than Uniform random (-" in results.verdict(
        "sufficiency", against="random"
    )


@pytest.mark.parametrize(
    ("record", "controls", "ranked", "note"),
    [
        ({"reads_model": False}, [], False, "takes no model"),
        ({"reads_model": False, "sees_split": True}, [], False, "given the whole split"),
        ({}, [control(0.7, -0.1), control(0.6, 0.4, "b")], False, "0.600 [0.400, 1.000] on b"),
        ({}, [control(0.5, -0.1)], True, "its control is inconclusive"),
        ({}, [control(None, None).changed(skipped="It fails.")], True, "weights (It fails)"),
        ({}, [], True, "unchecked, as it was not run on random weights"),
        ({"added": True}, [], True, "unchecked, as it was computed elsewhere"),
    ],
)
def test_a_method_that_ignores_the_model_stands_below_the_ranking(record, controls, ranked, note):
    results = with_method(RESULTS, "pattern", controls=controls, **record)
    table = lines(results)
    assert note in table.loc["mine", "note"]
    assert table.index.get_loc("mine") == 0 if ranked else table.index.get_loc("mine") > 2
    assert pd.notna(table.loc["mine", "rank"]) == ranked
    assert ("mine is not ranked" in results.verdict()) != ranked
    assert ("mine" in " ".join(findings(results))) == ranked


def test_what_a_gradient_gets_for_long_words_does_not_bar_it():
    mine = lines(with_method(RESULTS, "pattern", controls=[control(0.35, 0.2)])).loc["mine"]
    assert (mine["rank"], mine["note"]) == (1, "")


@pytest.mark.parametrize(
    ("lacking", "count"),
    [("regime == 'zs'", "2 of 4 classifiers"), ("sentence_idx < 5", "{} of {} rows")],
)
def test_a_method_that_lacks_rows_is_listed_apart_and_changes_no_other(lacking, count):
    results = with_method(RESULTS, IG, controls=[control(0, -0.1)])
    results = replace(results, scores=results.scores.query(f"not (method == 'mine' and {lacking})"))
    table = lines(results)
    assert table.index[3] == "mine"
    assert table.loc["mine", "note"] == f"covers only {count.format(*table['n'][['mine', IG]])}"
    assert table.loc["mine", "difference"] == 0
    columns = ["rank", "score", "score_low", "difference"]
    pd.testing.assert_frame_equal(table.drop("mine")[columns], lines(RESULTS)[columns])
    board = leaderboard(results)
    cells = set(zip(board.columns[0].cells, board.columns[1].cells, strict=True))
    assert (("-", "mine‡") in cells) == ("sentence_idx" in lacking)


def barely_right(own):
    right = own.groupby("target").cumcount() < 21
    return own.assign(prediction=own["target"].where(right, 1 - own["target"]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda own: own.assign(prediction=0), "recalls a class no better than chance"),
        (lambda own: own.assign(probabilities=own["probabilities"] * np.nan), "has diverged"),
        (barely_right, "is not shown to be more accurate than chance"),
    ],
)
def test_one_seed_that_has_not_learnt_keeps_its_classifier_out(change, reason):
    results = make_results(DATASETS[:1], ["c", "ce"], METHODS[:2], seeds=2)
    results = mispredicted(results, change, regime="ce", seed=1)
    assert results.not_admitted == {("a", "tiny", "ce"): f"{reason} with seed 1"}
    alone = make_results(DATASETS[:1], ["c"], METHODS[:2], seeds=2)
    pd.testing.assert_frame_equal(results.ranking(), alone.ranking())
    assert results.summary["admitted"].tolist() == [True, True, False, False]


def test_without_an_admitted_classifier_nothing_is_ranked_or_found():
    datasets = {n: own | {"required_accuracy": 0.99} for n, own in RESULTS.run["datasets"].items()}
    results = replace(RESULTS, run=RESULTS.run | {"datasets": datasets})
    assert set(results.not_admitted.values()) == {"is under the task's 99% accuracy"}
    assert results.ranking()[["rank", "score"]].isna().all(axis=None)
    assert results.verdict().startswith("No method is ranked, as no classifier has learnt")
    assert findings(results, complete=True) == []


def test_combined_runs_keep_each_datasets_controls(tmp_path):
    for dataset, score in zip(DATASETS, (0.0, 0.6), strict=True):
        own = make_results([dataset], ["c"], ["lime"])
        own = with_method(own, "lime", controls=[control(score, score - 0.1, dataset.name)])
        write_run(own.using(rank_by="ma" if score else None), tmp_path / dataset.name)
    combine(tmp_path / "a", tmp_path / "b", out=tmp_path / "both")
    saved = pd.read_csv(tmp_path / "both" / "ranking.csv").set_index("method")
    assert saved.loc["mine", "control"] == 0.6
    assert saved["rank"].dropna().to_dict() == {"lime": 1}


def test_a_method_is_not_ranked_on_classifiers_that_its_rule_does_not_reach():
    record = {"dataset": "a", "model": "tiny", "regime": "c", "method": IG, "steps": ["gelu"]}
    results = replace(RESULTS, run=RESULTS.run | {"unreached": [record]})
    assert lines(RESULTS).loc[IG, "rank"] == 1
    assert pd.isna(lines(results).loc[IG, "rank"])
    assert "its rule does not reach (gelu)" in lines(results).loc[IG, "note"]
    assert IG not in set(lines(results)["against"])
    assert IG in set(results.leaderboard()["method"])
    assert lines(results.select(datasets="b")).loc[IG, "rank"] == 1
