"""What release 1af47f1 stored opens whole, and nothing built in is computed again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file

import gecobench
from gecobench.models.zero_shot import ZeroShotClassifier
from gecobench.study import run as running
from gecobench.study import worker
from tests.release import commands
from tests.release.commands import gecobench_command
from tests.release.comparing import assert_holds, assert_holds_table, read_json

RUNS = (*commands.SECOND_STUDIES, "published", "combined")


@pytest.fixture(autouse=True)
def second_store(home, monkeypatch):
    monkeypatch.setenv("GECOBENCH_CACHE", str(home / "second/cache"))
    monkeypatch.setattr(running, "write_files", lambda *_: None)


def assert_holds_tables(results, folder, but=None):
    for path in folder.glob("*.parquet"):
        found, expected = getattr(results, path.stem), pd.read_parquet(path)
        if "method" in expected:
            found, expected = (table[table["method"] != but] for table in (found, expected))
        # Faithfulness is computed again, perhaps on another processor.
        assert_holds_table(found, expected, tolerance=1e-5 if but else 1e-9)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_loads_whole(name, released):
    folder = released / "second/runs" / name
    results = gecobench.load_results(folder)
    assert_holds_tables(results, folder)
    assert_holds_table(results.summary, pd.read_csv(folder / "summary.csv"))
    stored = read_json(folder / "run.json")
    for part in ("datasets", "cells", "snapshots", "controls", "skipped"):
        assert_holds(results.run.get(part, []), stored.get(part, []))


@pytest.mark.parametrize("study", ["tuning", "two-models"])
def test_a_rerun_computes_nothing_built_in_and_keeps_the_added_method(study, released, monkeypatch):
    def only_users(method, *others, explain=worker.explain):
        assert not method.built_in
        return explain(method, *others)

    monkeypatch.setattr(worker, "explain", only_users)
    monkeypatch.setattr(worker, "fit_and_store", None)
    results = gecobench.run(f"{study}.toml", out=f"second/runs/{study}")
    assert_holds_tables(results, released / "second/runs" / study, but="gradient_max")
    assert "mine" in set(results.scores["method"])


def test_a_run_of_the_suites_first_version_is_redone_on_its_classifiers(released, monkeypatch):
    monkeypatch.setattr(worker, "fit_and_store", None)
    results = gecobench.run("suite.toml", seeds=1, methods="gradient-l2", out="second/runs/suite")
    stored = pd.read_parquet(released / "second/runs/suite/predictions.parquet")
    assert_holds_table(results.predictions, stored, tolerance=1e-4)
    assert "mine" in set(results.scores["method"])


def test_added_attributions_of_a_prompt_outlive_the_store(released, monkeypatch):
    fits = map(load_file, released.rglob("*.safetensors"))
    offsets = [torch.tensor(own["offset"]) for own in fits if "offset" in own]
    calibrate = ZeroShotClassifier.calibrate

    def as_on_the_releases_processor(model, sentences):
        """Another one rounds the last digit otherwise, and those count as other weights."""
        calibrate(model, sentences)
        alike = (own for own in offsets if own.shape == model.offset.shape)
        model.offset.data = next(own for own in alike if own.allclose(model.offset, atol=1e-5))

    monkeypatch.setattr(ZeroShotClassifier, "calibrate", as_on_the_releases_processor)
    study = {"model": "tiny-gpt2", "regimes": "zs", "methods": "random", "cache": "empty"}
    results = gecobench.run("two-models.toml", **study, out="second/runs/two-models")
    assert set(results.scores["method"]) == {"random", "mine"}


def test_a_run_exports_the_same_classifier():
    (folder,) = gecobench.export("second/runs/tuning", "models", regimes=["lora"])
    old = Path("second/exported/two/lora/seed-0")
    found, expected = (load_file(own / "model.safetensors") for own in (folder, old))
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == pytest.approx(expected[name], abs=1e-6), name


@pytest.mark.parametrize(
    ("run", "which"),
    [
        ("two-models", {"model": "tiny-gpt2", "regime": "zs"}),
        ("suite", {"dataset": "planted_word_a"}),
    ],
)
def test_a_runs_classifier_gives_its_stored_predictions(run, which):
    results = gecobench.load_results(f"second/runs/{run}")
    model = results.classifier(**which)
    stored = results.predictions.merge(pd.DataFrame([which])).merge(results.words)
    found = model.predict([list(words) for words in stored["words"]])
    np.testing.assert_allclose(found, np.stack(stored["probabilities"]), atol=1e-4)


@pytest.mark.parametrize("name", commands.SECOND_BUILDS)
def test_a_build_reads_the_same_and_is_built_again_to_the_same(name):
    expected = read_json("second/checks.json")[name]["datasets"]
    for _ in ("as stored", "built again"):
        found = json.loads(json.dumps(gecobench.check(f"second/{name}")))
        assert_holds(found["datasets"], expected)
        gecobench_command(f"{commands.SECOND_BUILDS[name]} --out second/{name}")


def test_a_gated_audit_fails_again_in_its_folder(released):
    gecobench_command(f"{commands.GATED_AUDIT} --out second/gated", status=3)
    new, old = (read_json(root / "second/gated/summary.json") for root in (Path(), released))
    assert new["gate"]["result"] == old["gate"]["result"] == "failed"
    assert_holds_table(*(pd.read_csv(r / "second/gated/summary.csv") for r in (Path(), released)))
