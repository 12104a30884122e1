"""The suite's terms: draws with sentences of their own, centred logits and tuned methods."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import gecobench
from gecobench import suite
from gecobench.study.grid import Study
from gecobench.study.settings import read_settings
from gecobench.tasks.planted import VOCABULARY
from tests.causal import log_probability
from tests.study.test_isolation import of

BRIEF = {"cefaf": {"epochs": 1, "batch_size": 512, "validation_share": 0.9}}


def gradient_norm(model, batch):
    inputs = model.embed(batch.input_ids).requires_grad_()
    logits = model(inputs, batch.attention_mask)
    assert logits.sum(dim=1).abs().max() < 1e-4
    (gradient,) = torch.autograd.grad(logits.gather(1, batch.targets[:, None]).sum(), inputs)
    return gradient.norm(dim=-1)


def planted_words(model, words, target):
    return [word in VOCABULARY for word in words]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory, tiny_model, in_one_process):
    home = tmp_path_factory.mktemp("draws")
    with in_one_process():
        results = gecobench.run(
            preset="suite",
            model=tiny_model(max_position_embeddings=256),
            datasets="planted_order",
            seeds=3,
            limit=6,
            rows="all",
            regime=BRIEF,
            methods=[gradient_norm, planted_words, "odds"],
            method={"odds": {"from": "gradient-l2", "output": "log-odds"}},
            cache=home / "cache",
            out=home / "run",
        )
    return results, home


def test_each_draw_has_words_and_sentences_of_its_own(drawn):
    results, home = drawn
    rows = results.explained.merge(results.words)
    assert rows.groupby("seed")["sentence_idx"].nunique().tolist() == [2, 2, 2]
    assert rows["sentence_idx"].nunique() == 6
    planted = [
        {*VOCABULARY} & {*np.concatenate([*own])} for _, own in rows.groupby("seed")["words"]
    ]
    assert len(set.union(*planted)) == sum(map(len, planted))

    for seed, folder in enumerate(
        gecobench.export(home / "run", home / "out", cache=home / "cache")
    ):
        own = rows[rows["seed"] == seed]
        exported = pd.read_json(folder / "rows.jsonl", lines=True)
        assert sorted(map(tuple, exported["sentence"])) == sorted(map(tuple, own["words"]))
        whole = results.classifier(seed=seed or None, cache=home / "cache").rows()
        assert {*map(tuple, own["words"])} < {*map(tuple, whole["words"])}


def test_attributions_from_elsewhere_join_the_draw_that_they_explain(drawn, tmp_path):
    results, home = drawn
    rows = results.explained.query("seed == 2").merge(results.words).merge(results.masks)
    rows = rows.assign(attribution=[own.astype(float) for own in map(np.array, rows["mask"])])
    rows[["sentence_idx", "target", "words", "attribution"]].to_parquet(tmp_path / "mine.parquet")
    place = {"dataset": "planted_order", "add_to": home / "run"}
    added = gecobench.score(tmp_path / "mine.parquet", data="suite", seed=2, **place).results
    assert added.scores.query("method == 'mine'")[["seed", "ma"]].values.tolist() == [[2, 1]] * 4
    with pytest.raises(gecobench.InputError, match="misaligned"):
        gecobench.score(tmp_path / "mine.parquet", data="suite", seed=1, **place)


def test_a_plain_logit_is_contrastive_and_a_word_list_ties_with_the_decoys(drawn):
    results, _ = drawn
    assert of(results, "gradient_norm") == pytest.approx(of(results, "odds"), abs=1e-5)
    listed = results.scores.query("method == 'planted_words'")
    assert (listed["decoy_auc"] == 0.5).all()
    assert (listed["rank_score"] > 0.5).all()


def test_a_zero_shot_task_has_one_classifier_and_fewer_seeds_keep_their_rows(tiny_model):
    def rows(**settings):
        options = {"preset": "suite-base", "model": tiny_model(), "limit": 6} | settings
        cells = Study.of(read_settings(None, options)).cells
        return {(c.dataset.name, c.seed): {row.sentence_idx for row in c.rows} for c in cells}

    whole = rows()
    assert [seed for name, seed in whole if name == "agreement"] == [0]
    assert len(whole["agreement", 0]) == 6
    assert all(whole["planted_word_a", seed] == whole["planted_word_b", seed] for seed in range(3))
    assert rows(seeds=1).items() < whole.items()


def test_a_reference_models_settings_apply_in_the_suite_unless_a_user_sets_them(
    run, tiny_model, tmp_path, monkeypatch
):
    chosen = {"occlusion": {"output": "log-odds", "baseline": "mask"}}
    plain = run(methods="occlusion", method=chosen)
    fingerprint = next(iter(plain.run["models"].values()))["fingerprint"]
    monkeypatch.setattr(suite, "TUNED_FILE", tmp_path / "tuned.json")
    suite.TUNED_FILE.write_text(json.dumps({"": {"fingerprint": fingerprint, "methods": chosen}}))
    assert run(methods="occlusion").run["methods"]["occlusion"]["settings"]["baseline"] == "padding"

    own = {"deleting": {"from": "occlusion", "baseline": "deletion"}}
    models = {"tuned": tiny_model(), "other": tiny_model("roberta")}
    settings = {"preset": "suite", "model": models, "limit": 16}
    results = run(methods=["occlusion", "deleting"], method=own, **settings)
    assert of(results.select(models="tuned"), "occlusion") == pytest.approx(of(plain, "occlusion"))
    assert [model["tuned"] for model in results.run["models"].values()] == [
        chosen | {"deleting": {"output": "log-odds"}},
        {},
    ]
    assert results.run["methods"]["deleting"]["settings"] == {
        "output": "tuned",
        "baseline": "deletion",
    }
    assert results.select(methods="occlusion-tuned").scores["method"].unique() == ["occlusion"]


def test_adapters_teach_a_language_model_each_rows_own_answer(causal_model, tmp_path):
    (lookup,) = gecobench.load_datasets("suite-decoders", "lookup")
    short = sorted(lookup.train, key=lambda row: len(row.words))[:8]
    data = replace(lookup, train=(*short,), test=(*short[:4],))
    settings = {"model": causal_model("llama", max_position_embeddings=999), "methods": "saliency"}
    regime = {"lm-lora": {"epochs": 3, "learning_rate": 0.01}}
    results = gecobench.run(data=data, regime=regime, out=tmp_path / "run", **settings)
    losses = results.training["train_loss"]
    assert losses.iloc[-1] < losses.iloc[0]

    (folder,) = gecobench.export(tmp_path / "run", tmp_path / "out")
    row = data.test[0]
    prompt = " ".join(row.words).replace(" .", ".").replace(" ,", ",")
    asked = row.continuation
    trained, before = (
        np.subtract(
            *(
                log_probability(own, f"{prompt} {asked.question}", f" {word}")[0]
                for word in (asked.answer, asked.foil)
            )
        )
        for own in (folder, settings["model"])
    )
    stored = results.predictions["probabilities"][0]
    assert np.log(stored[row.target] / stored[1 - row.target]) == pytest.approx(trained, abs=1e-3)
    assert abs(trained - before) > 0.01


def test_a_classifier_is_never_trained_without_the_question(tiny_model):
    settings = {"data": "suite-decoders", "datasets": "lookup", "model": tiny_model()}
    with pytest.raises(gecobench.InputError, match="has a question in each prompt"):
        gecobench.run(regimes="cefaf", **settings)
    with pytest.raises(gecobench.InputError, match="need a causal language model"):
        gecobench.run(**settings)
