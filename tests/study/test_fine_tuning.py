"""Snapshots of training, sweeps of regimes, and several models in one study."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gecobench
from gecobench import InputError
from gecobench.models.regimes import OneLayer
from gecobench.store import Store
from gecobench.study import fitting, worker
from tests.study.comparing import assert_same_scores

# The toy data has 64 rows to train on, so an epoch is four steps.
STEADY = {"epochs": 3, "batch_size": 16, "warmup": 0}


def snapshots_of(run, regime="cef", **settings):
    table = {regime: STEADY | {"snapshots": 5} | settings.pop("changes", {})}
    return run(regimes=regime, regime=table, methods="saliency", **settings)


@given(st.integers(1, 40), st.integers(1, 3000), st.integers(1, 30))
def test_steps_start_at_0_rise_to_the_last_and_are_denser_early(snapshots, rows, epochs):
    steps = OneLayer(learning_rate=1, epochs=epochs, snapshots=snapshots).snapshot_steps(rows)
    last = -(-rows // 32) * epochs
    assert (steps[0], len(steps)) == (0, min(snapshots, last + 1))
    assert steps == sorted(set(steps))
    assert snapshots == 1 or steps[-1] == last
    assert snapshots < 4 or steps[1] <= steps[-1] - steps[-2]


@pytest.mark.parametrize("regime", ["c", "cef", "ola"])
def test_snapshots_leave_the_final_weights_alone(run, regime):
    results = snapshots_of(run, regime)
    plain = run(regimes=regime, regime={regime: STEADY}, methods="saliency")
    assert_same_scores(results.scores, plain.scores)
    assert len({path.name for path in Store.open().folder.rglob("*.weights.safetensors")}) == 1
    assert results.snapshots["step"].unique().tolist() == [0, 2, 4, 7, 12]


def test_the_first_snapshot_is_untrained_and_the_last_is_the_end_of_training(run):
    results = snapshots_of(run, changes={"epochs": 1})
    untrained = run(regime={"cef": {"learning_rate": 1e-30}}, methods="saliency")
    by_step = dict(list(results.snapshots.groupby("step")))
    assert_same_scores(by_step[0], untrained.scores, atol=1e-6)
    assert_same_scores(by_step[4], results.scores)
    assert results.run["snapshots"][-1]["accuracy"] == results.accuracy["accuracy"].item()


def test_early_stopping_leaves_the_later_snapshots_out(run):
    results = snapshots_of(run, changes={"learning_rate": 1e-30, "patience": 1})
    assert results.snapshots["step"].unique().tolist() == [0, 2, 4, 7]


def test_an_interrupted_or_damaged_trajectory_comes_out_the_same(run, tmp_path, monkeypatch):
    def stops(entry, state):
        save(entry, state)
        raise KeyboardInterrupt

    save, expected = fitting._save_checkpoint, snapshots_of(run, cache=tmp_path / "whole").snapshots
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "_CHECKPOINT_EVERY_SECONDS", 0)
        patch.setattr(fitting, "_save_checkpoint", stops)
        with pytest.raises(KeyboardInterrupt):
            snapshots_of(run)
    snapshots_of(run, limit=1)
    next(Store.open().folder.rglob("*.step-2.safetensors")).write_bytes(b"damaged")
    found = snapshots_of(run).snapshots
    assert found["step"].equals(expected["step"])
    np.testing.assert_allclose(found["ma"], expected["ma"], atol=1e-5)


def test_a_list_in_a_setting_expands_into_regimes(run):
    depths = [["head"], ["head", "layers[-1]"]]
    tables = {
        "cef": {"learning_rate": [0.1, 0.01], "epochs": 1},
        "top": {"train": depths, "epochs": 1},
    }
    results = run(regimes=["cef", "top"], regime=tables, methods="saliency")
    assert {name: own["point"] for name, own in results.run["regimes"].items()} == {
        "cef@learning_rate=0.1": {"learning_rate": 0.1},
        "cef@learning_rate=0.01": {"learning_rate": 0.01},
        "top@train=head": {"train": depths[0]},
        "top@train=head+layers[-1]": {"train": depths[1]},
    }
    alone = run(regime={"cef": {"learning_rate": 0.1, "epochs": 1}}, methods="saliency").scores
    point = results.scores[results.scores["regime"] == "cef@learning_rate=0.1"]
    assert_same_scores(point.assign(regime="cef"), alone)


@pytest.mark.parametrize(
    ("table", "message"),
    [({"epochs": []}, "from 1 to 100 points"), ({"epochs": [1, 0]}, "epochs: Input should be")],
)
def test_a_bad_sweep_is_refused(run, table, message):
    with pytest.raises(InputError, match=message):
        run(regime={"cef": table})


def test_several_models_give_their_own_runs_scores_one_at_a_time(
    run, tiny_model, tmp_path, monkeypatch
):
    def counted(*arguments):
        if any(own() for own in made):
            gc.collect()
        assert not any(own() for own in made)
        made.append(weakref.ref(model := create(*arguments)))
        return model

    create, made = worker.create_classifier, []
    monkeypatch.setattr(worker, "create_classifier", counted)
    models = [tiny_model("bert"), tiny_model("gpt2"), {"mine": tiny_model("distilbert")}]
    results = run(model=models, regimes="c", methods="saliency", out=tmp_path / "run")
    assert len(made) == 6  # Each is checked first, and fitted later.
    monkeypatch.setattr(worker, "create_classifier", create)
    assert list(results.run["models"]) == ["tiny-bert", "tiny-gpt2", "mine"]
    assert results.run["regimes"]["c"]["title"] == "C"
    alone = run(model=models[1], regimes="c", methods="saliency", cache=tmp_path / "other").scores
    assert_same_scores(results.scores.query("model == 'tiny-gpt2'"), alone)
    folders = gecobench.export(tmp_path / "run", tmp_path / "models")
    assert [folder.parts[-4] for folder in folders] == list(results.run["models"])


def test_only_bert_is_called_bert(run, tiny_model):
    def title(name):
        described = run(model={name: tiny_model()}, methods="random").run
        return described["models"][name]["regimes"]["cef"]["title"]

    assert (title("bert_uncased_L-2"), title("all-MiniLM-L6-v2")) == ("BERT-CEf", "CEf")


def test_two_models_of_one_name_are_refused(run, tiny_model):
    with pytest.raises(InputError, match="two different models are called tiny-bert"):
        run(model=[tiny_model(), tiny_model(num_hidden_layers=1)])
