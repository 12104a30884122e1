"""What a model's files say, before anything is loaded."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from gecobench.errors import InputError
from gecobench.models.pretrained import find_pretrained
from tests.tiny import classifier


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def move_weights(folder, name, *, indexed):
    weights = load_file(folder / "model.safetensors")
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / "model.safetensors").rename(folder / name)
    if indexed:
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    else:
        configure(folder, transformers_weights=name)
    return weights


@pytest.mark.parametrize(
    ("name", "indexed"),
    [("part-1.safetensors", True), ("parts/1.safetensors", True), ("own.safetensors", False)],
)
def test_the_fingerprint_covers_weights_under_any_name(folder, name, indexed):
    weights = move_weights(folder, name, indexed=indexed)
    before = find_pretrained(str(folder)).fingerprint
    assert classifier(folder).predict([["she"]]).shape == (1, 3)
    save_file({key: 2 * x for key, x in weights.items()}, folder / name, {"format": "pt"})
    assert find_pretrained(str(folder)).fingerprint != before
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"has no {name}"):
        find_pretrained(str(folder))


def test_an_index_of_pickles_is_refused(folder):
    move_weights(folder, "part.bin", indexed=True)
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        find_pretrained(str(folder))


def test_an_adapter_is_refused_beside_a_model_or_inside_it(folder):
    (folder / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match=r"adapter .*merge_and_unload"):
        find_pretrained(str(folder))
    (folder / "adapter_config.json").unlink()
    path = folder / "model.safetensors"
    save_file(load_file(path) | {"bert.pooler.dense.lora_A": np.ones((2, 16))}, path)
    with pytest.raises(InputError, match=r"adapter .*lora_A"):
        find_pretrained(str(folder))


def test_whole_numbers_are_not_taken_for_weights(folder):
    path = folder / "model.safetensors"
    save_file({name: (99 * x).astype(np.int8) for name, x in load_file(path).items()}, path)
    with pytest.raises(InputError, match="quantised"):
        classifier(folder)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "mine", "auto_map": {"AutoConfig": "a.B"}}, "remote code is never loaded"),
        ({"pad_token_id": 9999}, "padding token .* has no embedding"),
        ({"num_attention_heads": 5}, "multiple of the number of attention heads"),
    ],
)
def test_an_unusable_configuration_gets_its_reason(folder, changes, reason):
    configure(folder, **changes)
    with pytest.raises(InputError, match=reason):
        classifier(folder)


def test_a_named_adapter_or_a_checkpoint_one_level_down_is_pointed_to(tmp_path):
    (tmp_path / "polite").mkdir()
    (tmp_path / "polite/adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match=r"in a subfolder, such as .*polite$"):
        find_pretrained(str(tmp_path))


@pytest.mark.parametrize("attention", ["someone/kernel", "flash_attention_2", "eager"])
def test_no_kernel_comes_from_the_hub(folder, attention):
    expected = classifier(folder).predict([["she", "reads"]])
    configure(folder, attn_implementation=attention, experts_implementation="sonicmoe")
    model = classifier(folder)
    assert not model.network.use_kernels
    assert model.network.config._attn_implementation == (
        "eager" if attention == "eager" else "sdpa"
    )
    np.testing.assert_allclose(model.predict([["she", "reads"]]), expected, atol=1e-6)


def test_a_model_is_described_without_torch(folder):
    program = f"""
import sys
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs
from gecobench.migrations.corrections import corrections_of
corrections_of(find_pretrained({str(folder)!r}), AsIs())
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
