"""Trajectories and sweeps."""

import pandas as pd
import pytest

from gecobench import publish
from gecobench.results.folder import load_results, write_run
from gecobench.results.regimes import sweep_curves
from tests.results.synthetic import (
    as_model,
    as_sweep,
    combined,
    make_results,
    select,
    with_snapshots,
)

PLAIN = make_results(regimes=["zs", "c"], methods=["lime", "random"], seeds=2)
RESULTS = with_snapshots(PLAIN, stopped=[1])


def test_every_point_has_all_rows_and_seeds_though_one_stopped():
    curve = select(RESULTS.trajectory, method="lime").set_index("step")
    assert curve["n"].tolist() == [2 * 22] * 4
    assert curve["seeds_finished"].tolist() == [0, 0, 0, 1]
    early = select(RESULTS.snapshots, method="lime", step=0)
    assert curve.loc[0, ["accuracy", "ma_mean", "rank_score"]].tolist() == pytest.approx(
        [0.505, early["ma"].mean(), 0]
    )
    ended = select(PLAIN.predictions, regime="c", seed=1).eval("prediction == target").mean()
    assert curve.loc[300, ["accuracy", "ma_mean"]].tolist() == pytest.approx(
        [(0.9 + ended) / 2, select(PLAIN.scores, regime="c", method="lime")["ma"].mean()]
    )


def test_snapshots_enter_nothing_else():
    pd.testing.assert_frame_equal(RESULTS.summary, PLAIN.summary)
    pd.testing.assert_frame_equal(RESULTS.ranking(), PLAIN.ranking())
    assert PLAIN.trajectory.empty


def test_snapshots_follow_a_run_and_do_not_outlive_it(tmp_path):
    def first_word(scores, mask):
        return scores[0]

    write_run(RESULTS.using(metrics=first_word), run := tmp_path / "run")
    saved = pd.read_csv(run / "trajectory.csv")
    assert saved["first_word"].tolist() == pytest.approx(saved["ma_mean"].tolist())
    published = publish(run, tmp_path / "published")
    pd.testing.assert_frame_equal(load_results(tmp_path / "published").trajectory, saved)
    rounded = [(own == own.astype("float32")).all() for own in published.snapshots["attribution"]]
    assert sum(rounded) > 0.9 * len(rounded)
    write_run(PLAIN, run)
    assert not [*run.glob("snapshots*"), *run.glob("trajectory*")]


def test_snapshots_combine_with_a_run_that_has_none(tmp_path):
    both = combined(tmp_path, as_model(PLAIN, "other"), RESULTS)
    pd.testing.assert_frame_equal(both.trajectory, RESULTS.trajectory)


def test_a_sweep_runs_along_the_setting_with_most_values():
    points = {
        "c": {"train": ["head"], "rate": 0.01},
        "ce": {"train": ["head"], "rate": 1e-05},
        "cef": {"train": ["head", "embeddings"], "rate": 0.1},
    }
    results = as_sweep(make_results(regimes=["zs", *points], methods=["lime"]), points)
    curves = sweep_curves(results.description, results.summary)
    assert curves[["held", "setting", "value", "regime"]].to_numpy().tolist() == [
        ["train=head", "rate", "1e-05", "ce"],
        ["train=head", "rate", "0.01", "c"],
        ["train=head+embeddings", "rate", "0.1", "cef"],
    ]
    means = results.summary.set_index("regime")["ma_mean"]
    assert curves["ma_mean"].tolist() == means[["ce", "c", "cef"]].tolist()
