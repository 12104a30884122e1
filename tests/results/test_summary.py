from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gecobench.errors import InputError
from gecobench.results.summary import budget_curves
from gecobench.scoring.metrics import METRICS
from tests.results.synthetic import make_dataset, make_results, select

RESULTS = make_results([make_dataset(groups=30, classes=3)], seeds=2)


def counted(results, regime, method):
    """Each counted row's MA, worked out from its attribution: word 0 is the mask."""
    return {
        (row.seed, row.sentence_idx, row.target): row.attribution[0]
        for row in select(results.scores, regime=regime, method=method).itertuples()
        if row.prediction == row.target and row.sentence_idx != 0
    }


def test_the_summary_covers_correct_rows_with_a_mask():
    values = list(counted(RESULTS, "c", "lime").values())
    row = select(RESULTS.summary, regime="c", method="lime").iloc[0]
    predictions = select(RESULTS.predictions, regime="c")
    assert row["n"] == len(values) == 180 - row["n_empty_mask"] - row["n_misclassified"] < 174
    assert [row["ma_mean"], row["ma_median"]] == pytest.approx([np.mean(values), np.median(values)])
    assert row["ma_low"] < row["ma_mean"] < row["ma_high"]
    assert row["accuracy"] == np.mean(predictions["prediction"] == predictions["target"])


def test_all_rows_on_request():
    summary = RESULTS.using(rows="all").summary
    assert set(summary["n"]) == set(summary["rma_n"]) == {174}
    assert set(summary["rows"]) == {"all"}
    with pytest.raises(InputError, match="Did you mean 'correct'"):
        RESULTS.using(rows="corect")


@pytest.mark.parametrize(
    ("column", "regime", "method"), [("rma", "zs", "lime"), ("rma_pattern", "c", "pattern")]
)
def test_relative_mass_accuracy_is_on_rows_that_both_get_right(column, regime, method):
    own, reference = counted(RESULTS, "c", "lime"), counted(RESULTS, regime, method)
    top, bottom = np.transpose([(own[key], reference[key]) for key in own if key in reference])
    row = select(RESULTS.summary, regime="c", method="lime").iloc[0]
    assert row[column] == pytest.approx(top.mean() / bottom.mean())
    assert row[f"{column}_n"] == len(top)
    assert row[f"{column}_log_median"] == pytest.approx(np.median(np.log(top / bottom)))


def test_rma_is_flagged_when_the_zero_shot_model_misses_a_class():
    predictions = RESULTS.predictions.copy()
    predictions.loc[select(predictions, regime="zs", prediction=2).index, "prediction"] = 0
    assert not RESULTS.summary["rma_unreliable"].any()
    assert replace(RESULTS, predictions=predictions).summary["rma_unreliable"].all()


def test_a_score_depends_neither_on_other_regimes_and_methods_nor_on_row_order():
    alone = make_results([make_dataset(groups=30, classes=3)], ["c"], ["lime"], seeds=2)
    backwards = replace(alone, scores=alone.scores[::-1]).summary.iloc[0]
    expected = select(RESULTS.summary, regime="c", method="lime").iloc[0]
    columns = ["n", "ma_mean", "ma_low", "ma_high"]
    assert backwards[columns].tolist() == expected[columns].tolist()
    assert backwards[["rma", "rma_pattern"]].isna().all()


def test_a_classifier_of_another_task_gets_no_score():
    results = make_results(regimes=["as-is"]).using(rows="all")
    assert results.summary[["ma_mean", "accuracy", "roc_auc"]].isna().all(axis=None)
    assert results.leaderboard().empty


def test_the_leaderboard_pairs_rows_and_corrects_on_each_classifier():
    results = make_results([make_dataset(groups=30)]).using(rows="all")
    board = select(results.leaderboard("LIME", "ma"), regime="c").set_index("method")
    rows = select(results.scores, regime="c").dropna(subset="ma")
    means = rows.pivot_table("ma", "sentence_idx", "method")
    others = means.drop(columns="lime")
    t = others.apply(lambda column: stats.ttest_rel(column, means["lime"]).statistic)
    groups = len(means)  # No t counts as larger than this.
    p = t.abs().clip(upper=groups).map(stats.t(groups - 1).sf).mul(2).sort_values()

    order = means.mean().drop(["pattern", "random"]).sort_values(ascending=False).index
    assert board.index.tolist() == [*order, "pattern", "random"]
    assert board["rank"].dropna().tolist() == [1, 2, 3]
    np.testing.assert_allclose(board.loc[p.index, "p"], p)
    # The correction also counts the pair of ranked methods that is without the rival.
    other = stats.ttest_rel(means["integrated-gradients"], means["saliency"]).statistic
    family = pd.concat(
        [p, pd.Series([2 * stats.t(groups - 1).sf(min(other, groups))])]
    ).sort_values()
    corrected = (family * [5, 4, 3, 2, 1]).cummax()
    np.testing.assert_allclose(board.loc[p.index, "p_holm"], corrected[p.index])
    gaps = others.mean() - means["lime"].mean()
    np.testing.assert_allclose(board.loc[gaps.index, "difference"], gaps)
    assert board.loc["lime", ["difference", "p"]].isna().all()
    assert board.loc["lime", ["passes", "seconds"]].tolist() == pytest.approx([100, 0.1001])


def test_the_rival_is_named_or_chosen():
    assert set(RESULTS.leaderboard()["against"]) == {"integrated-gradients"}
    assert set(RESULTS.using(against="uniform random").leaderboard()["against"]) == {"random"}
    with pytest.raises(InputError, match="Did you mean 'saliency'"):
        RESULTS.leaderboard("salency")


def test_a_sweep_makes_a_curve_and_stays_out_of_the_leaderboard():
    plain = make_results(regimes=["c"], methods=["lime", "random"])
    swept = make_results(regimes=["c"], methods=["lime", "random", "lime@400", "lime@25"])
    pd.testing.assert_frame_equal(swept.leaderboard(), plain.leaderboard())
    curve = budget_curves(swept.description, swept.summary, swept.costs)
    assert curve[["method", "budget"]].to_numpy().tolist() == [["lime", b] for b in (25, 100, 400)]
    assert curve["ma_mean"].is_monotonic_increasing


def test_underdetermined_rows_are_counted():
    results = make_results(regimes=["c"], methods=["kernel-shap", "lime"]).using(rows="all")
    # The made-up method has 12 samples, and test groups 8 to 11 have more words.
    np.testing.assert_equal(results.summary["n_underdetermined"].tolist(), [2 * 4, np.nan])


def test_a_metric_without_an_interval_in_the_summary_gets_one_when_it_ranks():
    board = select(RESULTS.leaderboard(metric=METRICS["roc_auc"]), regime="c").set_index("method")
    rows = select(RESULTS.scores, regime="c").query("prediction == target")
    means = rows.groupby("method")["roc_auc"].mean()
    assert board["roc_auc"].to_dict() == pytest.approx(means.to_dict())
    ranks = means.drop(["pattern", "random"]).rank(method="min", ascending=False)
    assert board["rank"].dropna().to_dict() == ranks.to_dict()
    assert board.loc["random", "roc_auc_low"] < 0.5 < board.loc["random", "roc_auc_high"]
