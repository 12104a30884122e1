"""Frozen classifiers and results, as a read-only layer under the store."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import gecobench
from gecobench import suite
from gecobench.models.classifier import Classifier
from gecobench.report.terminal import results_text
from gecobench.results.privacy import published
from gecobench.results.texts import with_text
from gecobench.store import layer_folder
from gecobench.study.collect import collect
from gecobench.study.frozen import MANIFEST
from gecobench.study.grid import Study
from gecobench.study.plan import pending_jobs
from gecobench.study.presets import PRESETS
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.suite import BERT_BASE, Reference
from tests.report.test_figures import legible, texts
from tests.study.test_isolation import of, own_gradient
from tools.suite import freeze

SHIPPED = layer_folder(BERT_BASE.layer)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def frozen(toy, tmp_path, monkeypatch):
    """Gives the preset these reference models, frozen from a small study in another store."""

    def frozen(**models):
        references = [Reference(n, str(own), str(tmp_path / n)) for n, own in models.items()]
        small = {"data": str(toy), "methods": ("input-x-gradient", "occlusion"), "limit": 3}
        preset = replace(PRESETS["suite-base"], **small, models=references)
        monkeypatch.setitem(PRESETS, "suite-base", preset)
        settings = read_settings(None, {"preset": "suite-base", "cache": tmp_path / "theirs"})
        study = complete(Study.of(settings))
        for name in models:
            freeze(study, name, tmp_path / name)
        return gecobench.Results.of(collect(study))

    return frozen


@pytest.fixture
def layer(frozen, tiny_model, tmp_path):
    return tmp_path / "layer", frozen(layer=tiny_model())


def test_each_reference_model_has_a_layer_of_its_own(frozen, tiny_model, tmp_path, work):
    theirs = frozen(first=tiny_model(), second=tiny_model("roberta"))
    work.clear()
    results = gecobench.run(preset="suite-base")
    assert work == []
    assert results.scores["ma"].tolist() == pytest.approx(theirs.scores["ma"].tolist(), abs=1e-6)
    assert results.classifier(model="second").predict([["she"]]).shape == (1, 2)

    next((tmp_path / "second").rglob("*.safetensors")).write_bytes(b"cut short")
    notes = gecobench.run(preset="suite-base", cache=tmp_path / "new").run["notes"]
    assert work.count("fit") == PRESETS["suite-base"].seeds
    assert any("(toy, second, lora) is damaged" in note for note in notes)


def test_only_the_users_method_is_computed_and_the_layer_is_never_written(layer, work):
    folder, theirs = layer
    before = files_in(folder)
    results = gecobench.run(preset="suite-base", methods=[own_gradient])
    assert set(work) == {"own_gradient"}
    assert of(results, "occlusion") == pytest.approx(of(theirs, "occlusion"), abs=1e-6)
    assert of(results, "own_gradient") == pytest.approx(of(theirs, "input-x-gradient"), abs=1e-5)
    assert not any("afresh" in note for note in results.run["notes"])
    assert results.costs.set_index("method")["seconds"].notna().to_dict() == {
        "input-x-gradient": False,
        "occlusion": False,
        "own_gradient": True,
    }

    work.clear()
    gecobench.run(preset="suite-base", limit=4)
    assert sorted(work) == ["input-x-gradient"] * 2 + ["occlusion"] * 2
    assert files_in(folder) == before


@pytest.mark.parametrize("change", ["model", "probabilities", "weights", "regime"])
def test_what_differs_is_said_and_computed_afresh(change, layer, work, tiny_model, monkeypatch):
    settings, predict = {}, Classifier.predict
    if change == "model":
        settings, cause = {"model": tiny_model("roberta")}, "is not that of a model of the suite"
    elif change == "probabilities":
        monkeypatch.setattr(Classifier, "predict", lambda *args: predict(*args) * [1.02, 0.98])
        cause = "gives other probabilities here"
    elif change == "weights":
        next(layer[0].rglob("*.safetensors")).write_bytes(b"cut short")
        cause = "is damaged"
    else:
        settings, cause = {"regime": {"lora": {"rank": 2}}}, "no frozen classifier like"
    before = files_in(layer[0])
    results = gecobench.run(preset="suite-base", **settings)
    assert set(work) == {"fit", "input-x-gradient", "occlusion"}
    assert any(cause in note and "afresh" in note for note in results.run["notes"])
    assert files_in(layer[0]) == before


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    settings = {"preset": "suite-base", "cache": tmp_path_factory.mktemp("empty")}
    study = Study.of(read_settings(None, settings))
    study = replace(study, store=replace(study.store, layers=(BERT_BASE.layer,)))
    assert pending_jobs(study) == [], "a change to a key, a default or a version must rebuild it"
    return study, gecobench.Results.of(collect(study))


def test_the_shipped_layer_has_all_of_the_preset_and_its_classifiers_have_learnt(shipped):
    study, results = shipped
    about = json.loads((SHIPPED / MANIFEST).read_bytes())
    assert about["suite"] == suite.VERSION
    assert about["model"] == study.models[BERT_BASE.model].fingerprint
    assert sum(map(len, files_in(SHIPPED).values())) < 30e6

    assert results.accuracy["admitted"].tolist() == [True] * 7
    assert (
        results.masks.groupby("dataset")["sentence_idx"].nunique() >= study.settings.limit
    ).all()
    planted = results.predictions[results.predictions["dataset"].str.startswith("planted")]
    flips = planted.groupby(["dataset", "sentence_idx"])["prediction"].nunique() == 2
    assert (flips.groupby("dataset").mean() >= 0.95).all()

    ranking = results.ranking().set_index("method")
    tasks = ranking.filter(like="task_")
    twins = results.summary[results.summary["dataset"].str.startswith("planted_word")]
    assert tasks.shape[1] == 6
    assert ranking["rank"].count() >= 14
    assert np.allclose(ranking["score"], tasks.mean(axis=1))
    pd.testing.assert_series_equal(
        tasks["task_planted_word"].sort_index(),
        twins.groupby("method")["rank_score"].mean(),
        check_names=False,
    )


def test_the_docs_the_terminal_and_the_figure_show_the_shipped_scores(shipped, monkeypatch):
    results = shipped[1]
    ranking = results.ranking().set_index("method")
    page = (Path(__file__).parents[2] / "docs/results/leaderboard.md").read_text()
    rows = [line for line in results.table("suite").to_markdown().splitlines() if line[:1] == "|"]
    assert len(rows) == 2 + len(ranking)
    assert "\n".join(rows) in page

    lime = [f"{score:.2f}" for score in ranking.filter(regex="^task_|^twin_test$").loc["lime"]]
    (line,) = re.findall(r"^lime +(.*)", results_text(results), re.MULTILINE)
    assert sorted(line.split()) == sorted(lime)
    assert {*lime, "DeepLift*"} <= legible(results.figure("suite", "page"), monkeypatch, "page")

    ranked = ranking.dropna(subset="rank")
    orders = results.table("task-orders").data.set_index("task")
    expected = kendalltau(ranked["task_planted_order"], ranked["task_agreement"]).statistic
    assert orders.at["planted_order", "task_agreement"] == pytest.approx(expected)


def test_figures_name_each_tasks_own_classes_and_the_methods_that_have_no_time(shipped):
    results = shipped[1]
    panels = results.figure("confusion", "page").axes
    classes = [[label.get_text() for label in axes.get_yticklabels()] for axes in panels]
    assert classes == [list(own["classes"]) for own in results.run["datasets"].values()]

    seconds = np.where(results.scores["method"] == "lime", 1, np.nan)
    timed = replace(results, scores=results.scores.assign(seconds=seconds))
    assert "for lack of seconds: 15 methods" in " ".join(texts(timed.figure("cost-seconds")))


def test_a_published_run_gets_each_draws_own_words_back(shipped):
    results = shipped[1]
    words = with_text(published(results), "suite").words["words"]
    assert words.tolist() == results.words["words"].tolist()
