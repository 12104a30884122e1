import json

import numpy as np
import torch
import transformers

import gecobench
from gecobench.study import worker
from tests.study.test_isolation import of, own_gradient


def sees_no_adapter(model, batch):
    assert not any("lora" in name for name, _ in model.named_parameters())
    return torch.ones_like(batch.input_ids)


def test_lora_is_swept_kept_explained_and_exported_merged(run, work, tmp_path):
    settings = {
        "regimes": "lora",
        "regime": {"lora": {"rank": [1, 2], "epochs": 2, "snapshots": 2}},
        "methods": ["saliency", sees_no_adapter],
        "limit": 1,
    }
    results = run(**settings, out=tmp_path / "run")
    assert work.count("fit") == 2
    work.clear()
    run(**settings)
    assert set(work) == {"sees_no_adapter"}

    first, _ = gecobench.export(tmp_path / "run", tmp_path / "models")
    assert not (first / "adapter_config.json").exists()
    network = transformers.AutoModelForSequenceClassification.from_pretrained(first)
    row = json.loads((first / "rows.jsonl").read_text().splitlines()[0])
    found = network(torch.tensor([row["input_ids"]])).logits.softmax(-1).detach()[0]
    own = "regime == 'lora@rank=1' and sentence_idx == {sentence_idx} and target == {target}"
    (expected,) = results.predictions.query(own.format(**row))["probabilities"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_model_that_takes_over_another_fit_gives_that_fits_own_scores(
    run, tiny_model, monkeypatch
):
    settings = {"model": tiny_model("gpt2")}
    settings |= {"regimes": "lora", "seeds": 3, "methods": ["input-x-gradient", own_gradient]}
    created, create = [], worker.create_classifier
    monkeypatch.setattr(worker, "create_classifier", lambda *a: created.append(a) or create(*a))
    run(**settings | {"methods": "input-x-gradient"})
    created.clear()
    results = run(**settings)
    assert [regime.kind for _, regime, *_ in created] == ["lora", "lora", "fine-tuned"]
    np.testing.assert_allclose(
        of(results, "own_gradient"), of(results, "input-x-gradient"), atol=1e-5
    )
