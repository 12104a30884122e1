from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, t, ttest_1samp, ttest_rel

from gecobench.errors import InputError
from gecobench.report.findings import contrasts
from gecobench.results.folder import load_results, write_run
from gecobench.scoring.metrics import METRICS
from gecobench.scoring.statistics import Sample, holm
from tests.results.synthetic import as_model, combined, make_dataset, make_results, select

ROW = ["seed", "sentence_idx", "target"]
METHODS = ["lime", "saliency", "random"]
RESULTS = make_results([make_dataset(groups=30)], ["zs", "c", "ce"], METHODS, seeds=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    other = make_results([make_dataset(groups=30)], ["ce", "cef"], METHODS, seeds=3)
    combined(folder, RESULTS, as_model(other, "org/noisy", 5))
    return folder / "all"


def test_every_line_is_a_direct_computation_from_the_stored_scores(folder):
    scores = pd.read_parquet(folder / "scores.parquet").query("prediction == target")
    table = pd.read_csv(folder / "contrasts.csv")
    sides = table[["model", "regime", "against"]].drop_duplicates().to_numpy().tolist()
    assert sides == [
        ["tiny", "zs", "c"],
        ["tiny", "ce", "c"],
        ["org/noisy", "cef", "ce"],
        ["org/noisy", "ce", "tiny"],
    ]
    assert len(table) == len(sides) * len(METHODS) * len(RESULTS.description.metrics_in(scores))
    for line in table.itertuples():
        own = {"model": line.model, "regime": line.regime, "method": line.method}
        both = select(scores, **own), select(scores, **own | {line.between: line.against})
        first, second = (side.set_index(ROW)[line.metric] for side in both)
        gaps = (first - second).dropna().reset_index()
        assert (line.n, line.difference) == pytest.approx((len(gaps), gaps[line.metric].mean()))
        sample = Sample.of(gaps[line.metric], gaps["sentence_idx"].astype(str), gaps["seed"])
        _, *expected = sample.estimate.difference().within(METRICS[line.metric].widest)
        assert (line.low, line.high, line.p) == pytest.approx(expected)
    for _, family in table.groupby(["model", "metric", "between"]):
        assert family["p_holm"].tolist() == pytest.approx(holm(family["p"]))


def test_with_one_seed_the_tests_are_t_tests_of_the_groups():
    results = make_results([make_dataset(groups=40)], ["zs", "c"], ["lime"]).using(rows="all")
    rows = results.scores.query("sentence_idx > 0")
    means = rows.pivot_table("ma", index="sentence_idx", columns="regime")
    (line,) = select(results.contrasts(), metric="ma").itertuples()
    test = ttest_1samp(means["zs"] - means["c"], 0)
    assert line.p == pytest.approx(test.pvalue)
    assert (line.low, line.high) == pytest.approx(test.confidence_interval(), abs=0.004)

    zs, c = results.summary.itertuples()
    assert c.rma_p == pytest.approx(ttest_rel(means["c"], means["zs"]).pvalue)
    drawn = means.to_numpy()[np.random.default_rng(0).integers(39, size=(9999, 39))].mean(1)
    tail = norm.cdf((39 / 38) ** 0.5 * t.ppf(0.025, 38))
    ends = np.quantile(drawn[:, 0] / drawn[:, 1], [tail, 1 - tail])
    assert (c.rma_low, c.rma_high) == pytest.approx(ends, abs=0.015)
    assert np.isnan(zs.rma_p)


def test_against_names_a_regime_or_a_model(folder):
    results = load_results(folder)
    assert set(results.contrasts("BERT-CEf")[["model", "regime"]].agg(" ".join, axis=1)) == {
        "org/noisy ce"
    }
    forth, back = results.contrasts("BERT-base"), results.contrasts("noisy")
    assert set(back["model"]) == {"tiny"}
    assert back["difference"].tolist() == pytest.approx((-forth["difference"]).tolist())
    with pytest.raises(InputError, match="regime or model"):
        results.contrasts("lime")


def test_one_classifier_has_none(tmp_path):
    write_run(make_results(regimes=["c"], methods=["lime"]), tmp_path)
    assert (tmp_path / "contrasts.csv").read_text().count("\n") == 1


def test_the_finding_states_the_planted_gain_and_needs_both_sides_admitted():
    (sentence,) = contrasts(RESULTS)
    assert "Mass Accuracy is higher on BERT-CE (2 of 2)" in sentence
    guesses = RESULTS.predictions["prediction"].where(RESULTS.predictions["regime"] != "c", 0)
    weak = replace(RESULTS, predictions=RESULTS.predictions.assign(prediction=guesses))
    assert not weak.contrasts()["admitted"].any()
    assert not list(contrasts(weak))
