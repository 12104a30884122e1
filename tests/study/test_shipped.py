"""The classifiers and results that the package ships for the suite."""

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
from gecobench.report.findings import notes
from gecobench.report.terminal import results_text
from gecobench.results.privacy import published
from gecobench.results.texts import with_text
from gecobench.store import layer_folder
from gecobench.study.collect import collect
from gecobench.study.entries import fit_of, predictions_of
from gecobench.study.frozen import MANIFEST
from gecobench.study.grid import Study
from gecobench.study.plan import pending_jobs
from gecobench.study.presets import PRESETS
from gecobench.study.settings import read_settings
from gecobench.suite import BERT_BASE, GPT2, SMOLLM2
from tests.report.test_figures import legible, texts


def as_shipped(preset, cache, *references):
    """The study and its results, from the layers alone."""
    study = Study.of(read_settings(None, {"preset": preset, "cache": cache}))
    study = replace(study, store=replace(study.store, layers=tuple(PRESETS[preset].layers)))
    refused = {own.model: manifest_of(own)["cannot_run"] for own in references}
    for cell in study.cells:
        for name, reason in refused[cell.pretrained.name].items():
            study.skips[cell.skip(study.methods[name])] = reason
    assert pending_jobs(study) == [], "a change to a key, a default or a version must rebuild it"
    return study, gecobench.Results.of(collect(study))


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    return as_shipped("suite-base", tmp_path_factory.mktemp("empty"), BERT_BASE)


@pytest.fixture(scope="module")
def decoders(tmp_path_factory):
    return as_shipped("suite-decoders", tmp_path_factory.mktemp("empty"), GPT2, SMOLLM2)


def manifest_of(reference):
    return json.loads((layer_folder(reference.layer) / MANIFEST).read_bytes())


def check_classifiers(study, *references):
    """Each is frozen, and answers by the words that its dataset's variants differ in."""
    for reference in references:
        about = manifest_of(reference)
        assert about["suite"] == suite.VERSION
        assert about["model"] == study.models[reference.model].fingerprint
    for cell in study.cells:
        stored = predictions_of(study, cell, fit_of(study, cell)).read()
        right = pd.Series(
            {row: np.argmax(stored[row]["probabilities"]) == row[1] for row in stored}
        )
        assert len(right) == len(cell.dataset.test)
        assert right.mean() >= 0.95, cell
        if cell.dataset.test[0].decoys:
            assert right.groupby(level=0).all().mean() >= 0.95, cell


def check_ranking(study, results, tasks):
    assert results.accuracy["admitted"].tolist() == [True] * len(study.datasets) * len(study.models)
    groups = results.masks.groupby("dataset")["sentence_idx"].nunique()
    assert all(
        groups[own.name] * (1 + own.needs_prompts) >= study.settings.limit for own in study.datasets
    )

    ranking = results.ranking().set_index("method")
    by_task = ranking.filter(regex="^task_")
    twins = results.summary[results.summary["dataset"].str.startswith("planted_word")]
    assert by_task.shape[1] == tasks
    assert ranking["rank"].count() >= 14
    assert ranking["score"].max() < 0.95
    assert np.allclose(ranking["score"], by_task.mean(axis=1))
    pd.testing.assert_series_equal(
        by_task["task_planted_word"].sort_index(),
        twins.groupby("method")["rank_score"].mean(),
        check_names=False,
    )


def test_bert_bases_layer_has_all_of_its_preset(shipped):
    check_classifiers(shipped[0], BERT_BASE)
    check_ranking(*shipped, tasks=6)


def test_the_decoders_layers_have_all_of_their_preset_and_the_docs_show_it(decoders):
    check_classifiers(decoders[0], GPT2, SMOLLM2)
    check_ranking(*decoders, tasks=8)
    assert is_on_the_leaderboard(decoders[1])


def test_a_note_that_holds_on_many_datasets_stands_once_for_each_model(decoders):
    gpt2, smollm2 = [own for own in notes(decoders[1]) if "nearly always the first" in own]
    assert gpt2.startswith("With GPT-2 on 9 datasets, ")
    assert smollm2.startswith("With SmolLM2-135M on 9 datasets, ")
    assert "in 0% to 56% of the rows" in gpt2


def test_the_layers_stay_under_30_mb():
    files = layer_folder(BERT_BASE.layer).parent.rglob("*")
    assert sum(own.stat().st_size for own in files if own.is_file()) < 30e6


def is_on_the_leaderboard(results):
    page = (Path(__file__).parents[2] / "docs/results/leaderboard.md").read_text()
    rows = [line for line in results.table("suite").to_markdown().splitlines() if line[:1] == "|"]
    return len(rows) == 2 + len(results.ranking()) and "\n".join(rows) in page


def test_the_docs_the_terminal_and_the_figure_show_the_shipped_scores(shipped, monkeypatch):
    results = shipped[1]
    ranking = results.ranking().set_index("method")
    assert is_on_the_leaderboard(results)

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
