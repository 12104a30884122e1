import json

import numpy as np
import torch
import transformers

import gecobench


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
