import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import gecobench
from gecobench import InputError
from gecobench.results.record import SkipRecord
from gecobench.store import Store
from gecobench.study.presets import PRESETS
from gecobench.suite import Reference
from tests.tiny import save_toy_data


def assert_predicts_as_in_the_run(classifier, stored):
    rows = classifier.rows().merge(stored, on=["sentence_idx", "target"])
    assert len(rows) == 8
    found = classifier.predict(list(rows["words"]))
    np.testing.assert_allclose(found, np.stack(rows["probabilities"]), atol=1e-6)


def length(model, words, target):
    return list(map(len, words))


def test_every_kind_of_classifier_loads_from_a_folder(run_here, tmp_path):
    regimes = ["zs", "lora", "ola"]
    one_epoch = {name: {"epochs": 1} for name in regimes[1:]}
    run_here.run(regimes=regimes, regime=one_epoch, out=tmp_path / "run")
    results = gecobench.load_results(tmp_path / "run")
    for regime in regimes:
        classifier = results.classifier(regime=regime, cache=run_here.cache, data=run_here.data)
        assert_predicts_as_in_the_run(classifier, results.predictions.query("regime == @regime"))
        assert not any(weight.requires_grad for weight in classifier.parameters())
        assert classifier.explain("she reads", ["saliency", length]).scores.shape == (2, 2)


def test_each_seed_has_its_own(study, run_here):
    for seed in (0, 1):
        classifier = study.classifier(
            dataset="TOY", regime="BERT-CEf", seed=seed, cache=run_here.cache, data=run_here.data
        )
        assert_predicts_as_in_the_run(classifier, study.predictions.query("seed == @seed"))


def test_a_frozen_classifier_needs_no_store(study, run_here, tmp_path, monkeypatch):
    reference = Reference("any", "any", layer=str(Store.open(run_here.cache).folder))
    preset = replace(PRESETS["suite-base"], models=(reference,))
    monkeypatch.setitem(PRESETS, "suite-base", preset)
    classifier = study.classifier(seed=0, cache=tmp_path, data=run_here.data)
    assert_predicts_as_in_the_run(classifier, study.predictions.query("seed == 0"))


def test_a_classifier_of_another_task_keeps_its_labels_and_needs_its_files(run_here, tmp_path):
    folder, labels = tmp_path / "moods", dict(enumerate(["sad", "calm", "glad"]))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            run_here.model, id2label=labels
        )
    network.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(run_here.model).save_pretrained(folder)
    results = run_here.run(model=folder, methods="occlusion")

    classifier = results.classifier(cache=run_here.cache, data=run_here.data)
    assert_predicts_as_in_the_run(classifier, results.predictions)
    for _, row in results.scores.iterrows():
        found = classifier.explain(row, "occlusion")
        assert found.target == found.prediction == labels[row["prediction"]]
        np.testing.assert_allclose(found.scores["occlusion"], row["attribution"], atol=1e-4)
        assert found.metrics is None

    (folder / "config.json").write_text((folder / "config.json").read_text() + "\n")
    with pytest.raises(InputError, match="moods has changed since the run"):
        results.classifier(cache=run_here.cache)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="model moods is no longer at"):
        results.classifier(cache=run_here.cache)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "2 classifiers fit; choose by seed= (0, 1)"),
        ({"seed": 2}, "unknown seed 2. Choices: 0, 1."),
        ({"regime": "cf"}, "Did you mean 'cef'?"),
    ],
)
def test_a_choice_must_name_one_classifier(study, choice, message):
    with pytest.raises(InputError, match=re.escape(message)):
        study.classifier(**choice)


def test_what_cannot_come_back_is_refused_and_not_trained(study, run_here, tmp_path):
    def changed(**fields):
        return replace(study, run=study.description.changed(**fields))

    with pytest.raises(InputError, match="lacks the weights of toy, cef, seed 0"):
        study.classifier(seed=0, cache=tmp_path / "empty")
    assert not [path for path in (tmp_path / "empty").rglob("*") if path.is_file()]

    shutil.copytree(run_here.cache / "store", tmp_path / "damaged" / "store")
    for weights in (tmp_path / "damaged").rglob("*.weights.safetensors"):
        weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(InputError, match="lacks the weights"):
        study.classifier(seed=0, cache=tmp_path / "damaged")

    ((name, model),) = study.description.models.items()
    with pytest.raises(InputError, match="was a TorchModel"):
        changed(models={name: model.changed(source="")}).classifier(seed=0, cache=run_here.cache)

    skip = SkipRecord(dataset="toy", model=name, regime="zs", reason="it has no head")
    regimes = dict.fromkeys(["cef", "zs"], study.description.regimes["cef"])
    with pytest.raises(InputError, match="regime zs and seed 0, as it was skipped: it has no head"):
        changed(regimes=regimes, skipped=[skip]).classifier(regime="zs", seed=0)

    others = study.predictions.assign(probabilities=[[2, -1]] * len(study.predictions))
    with pytest.raises(InputError, match="predicts otherwise here than in the run"):
        replace(study, predictions=others).classifier(seed=0, cache=run_here.cache)


def test_without_the_data_there_are_the_rows_that_the_run_kept(study, run_here, tmp_path):
    classifier = study.classifier(seed=0, cache=run_here.cache)
    assert list(classifier.rows()["words"]) == list(map(list, study.words["words"]))
    with pytest.raises(InputError, match=r"keeps no train rows of toy: give .* data="):
        classifier.rows("train")
    with pytest.raises(InputError, match=r"explained no test row with sentence_idx 99 .* data="):
        classifier.explain({"sentence_idx": 99, "target": 0})
    with pytest.raises(InputError, match="no dataset with the content that toy had"):
        study.classifier(seed=0, data=save_toy_data(tmp_path / "toy", test_groups=5))

    published = replace(study, words=None).classifier(seed=0, cache=run_here.cache)
    assert published.explain("he reads").words == ("he", "reads")
    with pytest.raises(InputError, match="keeps no test rows"):
        published.rows()
