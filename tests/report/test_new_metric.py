"""An entry in the registry of metrics is all that a new one needs."""

import numpy as np
import pytest

from gecobench.report.figures import scores as figures
from gecobench.report.findings import findings
from gecobench.report.scorecard import score
from gecobench.report.tables import report_tables
from gecobench.report.terminal import results_text
from gecobench.scoring.metrics import METRICS, Metric, normalised
from tests.results.synthetic import make_dataset, make_results, select


def stray_mass(scores, mask):
    return (normalised(scores) * ~mask).sum(1)


STRAY = Metric("stray", "stray mass", "SM", stray_mass, version=1, higher_is_better=False)


@pytest.fixture
def results(monkeypatch):
    monkeypatch.setitem(METRICS, STRAY.name, STRAY)
    return make_results(regimes=["c"], methods=["saliency", "integrated-gradients", "random"])


def table(results, name):
    (found,) = (table for table in report_tables(results) if table.name == name)
    return found


def test_it_is_scored_summarised_and_tabled(results):
    np.testing.assert_allclose(results.scores["stray"], 1 - results.scores["ma"])
    own = results.summary[["stray", "stray_median", "stray_low", "stray_high"]]
    np.testing.assert_allclose(
        own, 1 - results.summary[["ma_mean", "ma_median", "ma_high", "ma_low"]]
    )
    metrics = table(results, "intervals")
    mean, _, low, high = own.iloc[0]
    assert metrics.columns[-1].heading == "SM"
    assert metrics.columns[-1].cells[0] == f"{mean:.3f} [{low:.3f}, {high:.3f}]"
    assert "SM is stray mass." in metrics.caption


def test_methods_are_ranked_and_paired_by_it_in_its_direction(results):
    by_ma, board = results.leaderboard(metric="ma"), results.leaderboard(metric=STRAY)
    assert board["method"].tolist() == by_ma["method"].tolist()
    np.testing.assert_allclose(board["difference"], -by_ma["difference"])
    np.testing.assert_allclose(board["p_holm"], by_ma["p_holm"])
    two = make_results(regimes=["c", "ce"], methods=["saliency", "integrated-gradients"])
    assert findings(two.using(rank_by="stray"))[0].startswith(
        "Integrated Gradients has the best mean stray mass"
    )


def test_it_is_on_the_scorecard(results, tmp_path):
    rows = select(results.scores, method="saliency")[["sentence_idx", "target", "attribution"]]
    rows.to_parquet(tmp_path / "mine.parquet")
    card = score(tmp_path / "mine.parquet", data=make_dataset())
    assert card.to_json()["stray"] == pytest.approx(1 - card.ma_mean)
    assert f"stray mass, median        {1 - card.ma_median:.3f}" in str(card)


def test_one_that_reads_a_model_joins_the_other_measures_of_faithfulness(monkeypatch):
    drop = Metric("drop", "first drop", "Drop", lambda *_: 0, version=1, reads_model=True)
    monkeypatch.setitem(METRICS, drop.name, drop)
    results = make_results(regimes=["c"], methods=["lime"])
    assert "drop" not in results.scores
    results.scores["drop"] = 0.25
    assert table(results, "faithfulness").columns[-1].cells == ["0.250 [0.250, 0.250]"]
    assert figures.faithfulness(results, drop).x_label == "Drop (higher is more faithful)"
    assert "toy: mean first drop" in results_text(results)
