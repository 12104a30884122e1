"""Frozen classifiers and results, as a read-only layer under the store."""

from dataclasses import replace

import pytest

import gecobench
from gecobench.models.classifier import Classifier
from gecobench.study.collect import collect
from gecobench.study.grid import Study
from gecobench.study.presets import PRESETS
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.suite import Reference
from tests.study.test_isolation import of, own_gradient
from tools.suite import freeze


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
