from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gecobench import publish
from gecobench.errors import InputError
from gecobench.report.figures import style as saving
from gecobench.report.findings import notes
from gecobench.report.scorecard import score
from gecobench.report.tables import report_tables
from gecobench.results.folder import load_results, replace_report, write_run
from gecobench.scoring.metrics import METRICS
from tests.results.synthetic import make_dataset, make_results, select, with_snapshots

RESULTS = make_results(regimes=["c"], methods=["saliency", "lime"])
NEWER = ["rank_score", "effective_words"]


def stray(scores, mask):
    scores[mask] = 0
    return scores.sum()


stray.higher_is_better = False


def test_a_users_function_gets_intervals_tests_and_a_direction():
    results = RESULTS.using(rank_by=stray, metrics="ma")
    own, ma = results.ranking(), RESULTS.ranking("Mass Accuracy")
    assert own["method"].tolist() == ma["method"].tolist()
    np.testing.assert_allclose(own[["score", "score_low"]], 1 - ma[["score", "score_high"]])
    np.testing.assert_allclose(own["p_holm"], ma["p_holm"])
    np.testing.assert_allclose(results.summary["stray_low"], 1 - results.summary["ma_high"])
    np.testing.assert_allclose(results.scores["attribution"].map(sum), 1)


def test_a_metric_in_a_file_is_read_anew_and_outlives_the_file(tmp_path):
    file, results = tmp_path / "mine.py", RESULTS
    for word in (1, 0):
        file.write_text(f"def share(scores, mask):\n    return scores[{word}]\n")
        results = results.using(rank_by=f"{file}:share")
    write_run(results, tmp_path / "run")
    file.unlink()
    ranking = load_results(tmp_path / "run").ranking()
    assert set(ranking["metric"]) == {"share"}
    np.testing.assert_allclose(ranking["score"], ranking["ma_mean"])


def named(name, function):
    function.__name__ = name
    return function


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("rank-scor", "Did you mean 'rank_score'"),
        ("sufficiency", "run the study with --faithfulness"),
        ("mine.py", "name the function"),
        ("absent.py:f", "no such file"),
        (3, "a name or a function, not 3"),
        (lambda scores, mask: 0, "not lambda"),
        (named("f", lambda scores: 0), r"must take \(scores, mask\)"),
        (named("accuracy", lambda scores, mask: 0), "give your metric another"),
        (named("f", lambda scores, mask: 1 / 0), "sentence_idx 1, .*ZeroDivisionError.*, line"),
        (named("f", lambda scores, mask: scores), "one finite number"),
        (named("f", lambda scores, mask: None), "one finite number, not None"),
        (named("f", lambda scores, mask: np.inf), "one finite number, not inf"),
        (named("f", lambda scores, mask: np.nan), "NaN for every sentence"),
    ],
)
def test_a_bad_metric_gets_one_line(metric, message):
    with pytest.raises(InputError, match=message) as caught:
        RESULTS.using(metrics=[metric])
    assert "\n" not in str(caught.value)


def test_no_metric_can_take_the_name_of_a_column():
    full = make_results(methods=["kernel-shap", "pattern"], faithfulness=True)
    for name in {*full.scores, *full.marked, *full.summary, *full.leaderboard(), *full.masks}:
        with pytest.raises(InputError, match="give your metric another"):
            RESULTS.using(metrics=named(name, lambda scores, mask: 0))


def test_a_run_gets_the_metrics_that_it_lacks_by_its_kind_of_mask(tmp_path):
    dataset = make_dataset()
    rows = tuple(replace(r, mask=(r.mask[0], r.mask[0], *r.mask[2:])) for r in dataset.test)
    results = make_results([replace(dataset, test=rows)], ["c"], ["saliency"])
    results.run["datasets"]["toy"]["mask"] = "all"
    write_run(replace(results, scores=results.scores.drop(columns=NEWER), words=None), tmp_path)
    loaded = load_results(tmp_path)
    scores = loaded.scores.dropna(subset="ma")
    assert (np.isclose(scores["rank_score"], 1) == (scores["average_precision"] == 1)).all()
    assert not loaded.scores["rank_score"].equals(results.scores["rank_score"])
    assert "Computed from those: rank score and effective words." in " ".join(notes(loaded))


def test_an_added_file_keeps_its_signs_and_the_values_of_a_users_metric(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_saved", lambda *_: b"")
    run, rows = tmp_path / "run", select(RESULTS.scores, method="lime")
    given = rows[["sentence_idx", "target"]].assign(attribution=rows["attribution"] * -3)
    given.to_parquet(tmp_path / "mine.parquet")
    write_run(RESULTS, run)
    score(tmp_path / "mine.parquet", data=make_dataset(), add_to=run)
    write_run(RESULTS.using(metrics=stray), run)
    write_run(load_results(run), run)
    mine = select(publish(run, tmp_path / "published").scores, method="mine")
    expected = -np.concatenate(rows["attribution"].tolist())
    np.testing.assert_allclose(np.concatenate(mine["signed_attribution"].tolist()), expected, 2e-4)
    pd.testing.assert_series_equal(mine["stray"], 1 - mine["ma"], check_names=False)


def raise_version(monkeypatch, name, **changes):
    monkeypatch.setitem(METRICS, name, replace(METRICS[name], version=9, **changes))


def test_a_metrics_new_definition_reaches_a_saved_run(tmp_path, monkeypatch):
    write_run(with_snapshots(RESULTS), tmp_path)
    raise_version(monkeypatch, "roc_auc", function=lambda scores, mask: scores[:, 1])
    loaded = load_results(tmp_path)
    for table in (loaded.scores, loaded.snapshots):
        scored = table.dropna(subset="ma")
        np.testing.assert_allclose(scored["roc_auc"], [own[1] for own in scored["attribution"]])
    replace_report(tmp_path, loaded, {}, complete=False)
    saved = pd.read_csv(tmp_path / "summary.csv")
    np.testing.assert_allclose(saved["roc_auc"], loaded.summary["roc_auc"])


def test_old_values_that_need_the_model_are_left_out(tmp_path, monkeypatch):
    results = make_results(regimes=["c"], methods=["lime", "mine"], faithfulness=True)
    control = {"dataset": "toy", "model": "tiny", "method": "mine", "score": 0.1}
    changes = {"metrics": {n: m.version for n, m in METRICS.items()}, "controls": [control]}
    write_run(replace(results, run=results.run | changes), tmp_path)
    for name in ("sufficiency", "rank_score"):
        raise_version(monkeypatch, name)
    loaded = load_results(tmp_path)
    assert "comprehensiveness" in loaded.summary
    assert "sufficiency" not in loaded.summary
    assert "Left out sufficiency, whose definition has changed" in " ".join(notes(loaded))
    assert loaded.ranking()["control"].isna().all()
    assert "faithfulness" in [table.name for table in report_tables(loaded)]
