import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import gecobench
from gecobench.methods.registry import BUILT_IN, PAPER
from gecobench.models.pretrained import Pretrained
from gecobench.report.findings import notes
from gecobench.study import crews
from tests.study.comparing import BRIEF, CHEAP, assert_same_scores
from tests.tiny import FAMILIES, save_toy_data, toy_rows


@pytest.mark.parametrize(
    ("family", "regimes"),
    list(zip(FAMILIES, (["zs", "ola"], ["c"], ["ce"], ["cef"], ["cefaf"]), strict=True)),
)
def test_every_pair_of_family_regime_and_method_runs(run, tiny_model, tmp_path, family, regimes):
    data = save_toy_data(tmp_path / "three", classes=3, test_groups=1)
    study = {"data": data, "model": tiny_model(family), "regime": BRIEF, "method": CHEAP}
    assert len(run(**study, regimes=[], methods="saliency").scores) == 3 * 6

    results = run(**study, regimes=regimes, methods="all")
    skipped = [cell["method"] for cell in results.run["skipped"]]
    assert set(skipped) == {"gpt2": {"guided-backprop"}, "modernbert": set()}.get(
        family, {"alti-logit"}
    )
    assert len(results.scores) == 3 * (len(regimes) * len(BUILT_IN) - len(skipped))
    np.testing.assert_allclose(results.scores["attribution"].map(sum), 1)


def test_a_learnt_rule_is_found_and_scored(run):
    results = run(
        regimes="ola", methods=["occlusion", "pattern"], regime={"ola": {"batch_size": 8}}
    )
    assert results.summary["accuracy"].tolist() == [1, 1]
    assert (results.summary["ma_mean"] > 0.9).all()
    masks = {(row.sentence_idx, row.target): row.mask for row in toy_rows(range(4))}
    for row in results.scores.itertuples():
        assert row.ma == pytest.approx(row.attribution @ masks[row.sentence_idx, row.target])


def test_only_what_is_missing_is_computed(run, work):
    def first(model, words, target):
        return [1] + [0] * (len(words) - 1)

    def computed(**settings):
        work.clear()
        run(**settings)
        return Counter(work)

    assert computed(limit=2) == {"fit": 1, "saliency": 4, "lime": 4}
    assert computed(limit=2) == {}
    assert computed(limit=3) == {"saliency": 2, "lime": 2}
    assert computed(limit=3, methods=["saliency", first]) == {
        "first": 6 + 8
    }  # And 8 on random weights.
    assert computed(limit=3, method={"lime": {"samples": 9}}) == {"lime": 6}
    assert computed(limit=3, seeds=2) == {"fit": 1, "saliency": 6, "lime": 6}
    assert computed(limit=1, regime={"cef": {"epochs": 1}}) == {"fit": 1, "saliency": 2, "lime": 2}


def test_seeds_share_the_zero_shot_model_but_not_its_samples(run, work):
    scores = run(regimes="zs", seeds=2).scores
    assert Counter(work) == {"fit": 1, "saliency": 8, "lime": 16}
    assert scores.groupby(["method", "seed"])["ma"].mean().nunique() == 3


def test_a_rows_scores_do_not_depend_on_the_order_or_the_sample(run, tmp_path):
    reversed_data = save_toy_data(tmp_path / "toy", change=lambda rows: rows[::-1])
    whole = run(methods="paper").scores
    part = run(methods="paper", data=reversed_data, limit=2, cache=tmp_path / "other").scores
    assert_same_scores(part, whole, atol=1e-4)


def test_changed_data_under_the_same_name_is_not_taken_from_the_store(run, work, tmp_path):
    def capitals(rows):
        return [replace(row, words=(*row.words[:-1], "roofs")) for row in rows]

    run()
    run(data=save_toy_data(tmp_path / "toy", change=capitals))
    assert work.count("fit") == 2


@pytest.mark.report
def test_a_users_method_joins_the_papers_ten_in_every_table(run, tmp_path):
    def lengths(words, target):
        return [len(word) for word in words]

    results = run(methods=lengths, out=tmp_path / "out", limit=2)
    assert results.summary["method"].tolist() == [*(method.name for method in PAPER), "lengths"]
    assert gecobench.load_results(tmp_path / "out").summary.equals(results.summary)
    for name in ("summary.csv", "report.html"):
        assert "lengths" in (tmp_path / "out" / name).read_text()
    described = json.loads((tmp_path / "out" / "run.json").read_text())
    assert described["methods"]["integrated-gradients"]["settings"]["steps"] == 32
    assert "not the paper&#39;s model" not in (tmp_path / "out" / "report.html").read_text()


def test_an_unsupported_method_is_noted_only_while_the_cause_lasts(run, tmp_path):
    installed = tmp_path / "installed"

    def picky(model, batch):
        if not installed.exists():
            raise gecobench.UnsupportedError("needs a convolution")
        return batch.input_ids

    results = run(methods=["saliency", picky])
    assert set(results.scores["method"]) == {"saliency"}
    assert [cell["reason"] for cell in results.run["skipped"]] == ["needs a convolution"]
    installed.touch()
    results = run(methods=["saliency", picky])
    assert (set(results.scores["method"]), results.run["skipped"]) == ({"saliency", "picky"}, [])


def test_sweeps_costs_and_faithfulness(run):
    results = run(methods=["gradient-shap", "random"], sweep=True, faithfulness=True)
    passes = results.costs.set_index("method")["passes"].to_dict()
    assert passes == {"gradient-shap": 5, "random": 0} | {
        f"gradient-shap@{n}": n for n in (2, 10, 20)
    }
    assert results.scores[["comprehensiveness", "sufficiency"]].notna().all(axis=None)


def test_reduced_precision_is_close_and_stored_apart(run):
    full, reduced = (run(precision=name).scores for name in ("float32", "bfloat16"))
    assert 0 < (full["ma"] - reduced["ma"]).abs().max() < 0.1


def fine_tuned(source, folder, labels):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        source, id2label=dict(enumerate(labels))
    )
    network.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.save_pretrained(folder)
    inputs = tokenizer(
        [" ".join(row.words) for row in toy_rows(range(4))], padding=True, return_tensors="pt"
    )
    return network(**inputs).logits.softmax(-1).detach().numpy()


def test_a_fine_tuned_classifier_runs_as_it_is_with_its_labels_matched_by_name(
    run, tiny_model, tmp_path
):
    expected = fine_tuned(tiny_model(), tmp_path / "mine", ["MALE", "FEMALE"])
    results = run(model=tmp_path / "mine", regimes=[])
    assert list(results.run["regimes"]) == ["as-is"]
    np.testing.assert_allclose(
        np.stack(results.predictions["probabilities"]), expected[:, ::-1], atol=1e-5
    )


def test_a_classifier_of_another_task_explains_its_own_prediction_and_gets_no_score(
    run, tiny_model, tmp_path
):
    def shows_target(model, words, target):
        return np.eye(len(words))[target]

    expected = fine_tuned(tiny_model(), tmp_path / "mood", ["bad", "fair", "good"]).argmax(1)
    results = run(model=tmp_path / "mood", regimes=[], methods=["random", shows_target])
    own = results.scores[results.scores["method"] == "shows_target"]
    assert own["attribution"].map(np.argmax).tolist() == expected.tolist()
    assert results.summary["ma_mean"].isna().all()


def test_a_matched_regime_stops_at_the_accuracy_of_c(run):
    slow = {"cef-matched": {"epochs": 50}}
    training = run(regimes="cef-matched", methods="random", regime=slow).training
    kept = training[training["kept"]].set_index("regime")
    goal, own = kept["validation_accuracy"]["c"], training.query("regime == 'cef-matched'")
    assert (own["validation_accuracy"] >= goal).tolist() == own["kept"].tolist()
    assert len(own) < 50


def test_rows_that_miss_the_integration_tolerance_are_counted(run):
    def said(tolerance):
        settings = {"ig": {"steps": "auto", "tolerance": tolerance, "max_steps": 10}}
        return " ".join(notes(run(methods=["ig", "random"], method=settings)))

    assert "8 of 8 rows reached max_steps (10)" in said(1e-9)
    assert "max_steps" not in said(1e3)


def test_notes_on_the_model_are_kept_with_the_results(run, tiny_model, tmp_path):
    def marked(rows):
        return [replace(row, words=(*row.words[:-1], "[SEP]")) for row in rows]

    study = {"model": tiny_model("distilbert"), "regimes": "c", "methods": "deeplift"}
    data = save_toy_data(tmp_path / "marked", change=marked)
    for _ in ("computed", "from the store"):
        said = " ".join(run(data=data, **study).run["notes"])
        assert "special tokens, which is spelt out" in said


@pytest.mark.parametrize(("words", "largest"), [(8, 24), (60, 8)])
def test_a_users_method_gets_more_sentences_at_once_if_short(run, tmp_path, words, largest):
    def resized(rows):
        rain, unmasked = ("rain",) * words, (False,) * words
        return [
            replace(r, words=(r.words + rain)[:words], mask=(r.mask + unmasked)[:words])
            for r in rows
        ]

    def counts(model, batch):
        sizes.append(len(batch))
        return batch.attention_mask

    sizes = []
    data = save_toy_data(tmp_path / "sized", test_groups=15, change=resized)
    run(data=data, methods=[counts, "random"], regimes="zs", limit="all")
    assert max(sizes) == largest


@pytest.mark.parametrize(
    ("gigabytes", "cores", "wide", "count"),
    [(64, 3, False, 3), (3.2, 8, False, 2), (1, 8, False, 0), (64, 1, False, 0), (64, 8, True, 0)],
)
def test_small_models_run_side_by_side_within_the_cores_and_the_memory(
    run, monkeypatch, gigabytes, cores, wide, count
):
    counts = []

    def side_by_side(study, jobs, count, threads, advance):
        counts.append(count)
        raise KeyboardInterrupt

    monkeypatch.setattr(crews, "_side_by_side", side_by_side)
    monkeypatch.setattr(crews, "_NOMINAL_SECONDS_A_CREW", 1e-9)
    monkeypatch.setattr(crews, "_free_memory", lambda: gigabytes * 1e9)
    monkeypatch.setattr(crews, "cpu_count", lambda: 64)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(Pretrained, "is_small", not wide)
    with suppress(KeyboardInterrupt):
        run(regimes="zs", methods="random", seeds=4)
    assert counts == ([count] if count else [])
