import json

import numpy as np
import pytest
import torch
import transformers
from safetensors import SafetensorError

import gecobench


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_an_exported_model_predicts_as_in_the_run(run, tiny_model, tmp_path, family):
    results = run(
        model=tiny_model(family),
        regimes=["zs", "ce", "ola"],
        regime={"ce": {"epochs": 1}, "ola": {"epochs": 1}},
        methods="random",
        out=tmp_path / "run",
    )
    (mine := tmp_path / "models/toy/ce/.seed-0.partial/mine").mkdir(parents=True)
    folders = gecobench.export(tmp_path / "run", tmp_path / "models")
    assert mine.exists()
    assert folders == [tmp_path / "models" / "toy" / name / "seed-0" for name in ("ce", "ola")]

    network = transformers.AutoModelForSequenceClassification.from_pretrained(folders[0])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[0])
    rows = [json.loads(line) for line in (folders[0] / "rows.jsonl").read_text().splitlines()]
    inputs = tokenizer(
        [" " + " ".join(row["sentence"]) for row in rows], padding=True, return_tensors="pt"
    )
    assert inputs.input_ids[0][inputs.attention_mask[0] > 0].tolist() == rows[0]["input_ids"]
    with torch.no_grad():
        found = network(inputs.input_ids, attention_mask=inputs.attention_mask).logits.softmax(-1)
    expected = results.predictions.query("regime == 'ce'")["probabilities"]
    np.testing.assert_allclose(found, np.stack(expected), atol=1e-5)
    assert network.config.id2label == {0: "female", 1: "male"}

    with pytest.raises(gecobench.InputError, match="exists already"):
        gecobench.export(tmp_path / "run", tmp_path / "models")
    with pytest.raises(gecobench.InputError, match="lacks the weights"):
        gecobench.export(tmp_path / "run", tmp_path / "more", cache=tmp_path / "empty")


def test_a_zero_shot_models_rows_say_how_to_read_its_classes(run, tmp_path):
    results = run(regimes="zs", methods="random", out=tmp_path / "run")
    (folder,) = gecobench.export(tmp_path / "run", tmp_path / "models", regimes="zs")
    network = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    row = json.loads((folder / "rows.jsonl").read_text().splitlines()[0])
    with torch.no_grad():
        logits = network(torch.tensor([row["input_ids"]])).logits[0, row["position"]]
    found = (logits[np.ravel(row["label_ids"])] - torch.tensor(row["offsets"])).softmax(0)
    np.testing.assert_allclose(found, results.predictions["probabilities"][0], atol=1e-5)
    assert (row["dataset"], row["regime"], row["seed"]) == ("toy", "zs", 0)


def test_a_full_disk_gets_one_line_and_leaves_no_half_model(run, tmp_path, monkeypatch):
    def write_to_a_full_disk(tensors, path):
        raise SafetensorError("I/O error: No space left on device (os error 28)")

    run(regimes="ola", regime={"ola": {"epochs": 1}}, methods="random", out=tmp_path / "run")
    monkeypatch.setattr("gecobench.api.classifier.save_file", write_to_a_full_disk)
    with pytest.raises(OSError, match=r"cannot write .*seed-0: .*No space left.*make room"):
        gecobench.export(tmp_path / "run", tmp_path / "models")
    assert not [path for path in (tmp_path / "models").rglob("*") if path.is_file()]
