import json
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from captum.attr import DeepLift

import gecobench
from gecobench.methods.registry import BUILT_IN, find_method
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs, OneLayer, ZeroShot
from gecobench.store import Store
from gecobench.study import keys
from gecobench.study.grid import Study
from gecobench.study.settings import read_settings
from tests.architectures import marker_tokenizer, save, word_tokenizer
from tests.tiny import KINDS, byte_pairs

PRINT_KEYS = """
import gecobench
from captum.attr import Saliency
from gecobench.methods.registry import BUILT_IN, find_method
from gecobench.study.keys import method_key
print([method_key(find_method(m), 0) for m in (*BUILT_IN, gecobench.captum_method(Saliency))])
"""


@pytest.fixture
def key(toy, tiny_model):
    study = Study.of(read_settings(None, {"data": toy, "model": tiny_model()}))
    return lambda regime: keys.classifier_key(
        *study.datasets, *study.models.values(), regime, 0, None
    )


def test_moving_and_renaming_code_changes_no_key(tmp_path, capsys):
    package = shutil.copytree(Path(gecobench.__file__).parent, tmp_path / "gecobench")
    (package / "methods/builtin/gradient.py").rename(package / "methods/builtin/slopes.py")
    renamed = {'"gradient:': '"slopes:', "saliency(": "size(", ":saliency": ":size", "rows": "own_"}
    for path in package.glob("methods/**/*.py"):
        for old, new in renamed.items():
            path.write_text(path.read_text().replace(old, new))
    exec(PRINT_KEYS, {})
    moved = subprocess.check_output([sys.executable, "-c", PRINT_KEYS], cwd=tmp_path, text=True)
    assert moved == capsys.readouterr().out


def test_each_method_and_version_has_a_key_of_its_own():
    methods = [replace(method, version=n) for method in BUILT_IN.values() for n in (1, 2, 3)]
    assert len({keys.method_key(method, 0) for method in methods}) == len(methods)


@pytest.mark.parametrize(
    ("family", "tokenizer", "changes", "affected"),
    [
        ("bert", word_tokenizer, {}, []),
        ("mistral", marker_tokenizer, {}, [*KINDS, "as-is"]),
        ("roberta", lambda: byte_pairs("roberta"), {}, ["as-is"]),
        ("llama", word_tokenizer, {"pad_token_id": 2}, ["as-is"]),
        ("bert", word_tokenizer, {"is_decoder": True}, ["zero-shot"]),
        ("convbert", word_tokenizer, {}, ["fine-tuned", "zero-shot", "as-is"]),
        ("bert", lambda: word_tokenizer("$A:1"), {}, ["fine-tuned", "zero-shot", "as-is"]),
    ],
)
def test_only_corrected_classifiers_get_new_keys(
    toy, tmp_path, monkeypatch, family, tokenizer, changes, affected
):
    save(family, tmp_path / family, tokenizer=tokenizer(), **changes)
    study = Study.of(read_settings(None, {"data": toy, "model": tmp_path / family}))

    def all_keys():
        return {
            name: keys.classifier_key(*study.datasets, *study.models.values(), regime, 0, None)
            for name, regime in (KINDS | {"as-is": AsIs()}).items()
        }

    corrected = all_keys()
    monkeypatch.setattr(keys, "corrections_of", lambda *_: [])
    assert [name for name, first in all_keys().items() if first != corrected[name]] == affected


@pytest.mark.parametrize(
    ("family", "changed"),
    [("bert", []), ("llama", ["cp-lrp"]), ("eurobert", ["attention-rollout", "cp-lrp"])],
)
def test_a_new_version_keeps_its_key_where_it_gives_the_same(tmp_path, family, changed):
    save(family, tmp_path)
    pretrained = find_pretrained(str(tmp_path))
    assert changed == [
        name
        for name, method in BUILT_IN.items()
        if keys.method_key(method, 0, pretrained) != keys.method_key(replace(method, version=1), 0)
    ]


def test_only_the_first_output_and_baseline_keep_a_methods_key():
    for method in (*BUILT_IN.values(), find_method(gecobench.captum_method(DeepLift))):
        variants = [
            method.with_settings(dict(zip(method.choices, values, strict=True)))
            for values in product(*method.choices.values())
        ]
        assert len({keys.method_key(own, 0) for own in variants}) == len(variants)
        others = {name: v for name, v in method.settings.items() if name not in method.choices}
        if method.name != "generic-attention":  # It never was without a choice.
            assert keys.stated_settings(method) == others


def test_a_users_own_setting_called_output_stays_in_the_key():
    def mine(words, target, output="logit"): ...

    assert keys.stated_settings(find_method(mine)) == {"output": "logit"}


def test_a_run_describes_a_changed_output_and_skips_a_missing_token(run, tiny_model):
    variants = {
        "odds": {"from": "occlusion", "output": "Log-Odds", "baseline": "padding"},
        "masked": {"from": "occlusion", "baseline": "mask"},
    }
    results = run(
        model=tiny_model("gpt2"), regimes="zs", methods=["occlusion", *variants], method=variants
    )
    assert {name: own["settings"] for name, own in results.run["methods"].items()} == {
        "occlusion": {},
        "odds": {"output": "log-odds"},
        "masked": {"baseline": "mask"},
    }
    ((method, reason),) = [(own["method"], own["reason"]) for own in results.run["skipped"]]
    assert (method, reason) == ("masked", "the model has no mask token to serve as the baseline")


def test_a_changed_default_is_another_classifier(key):
    class Wider(OneLayer):
        width: int = 128

    rate = {"learning_rate": 0.1, "epochs": 1}
    assert key(Wider(**rate)) == key(OneLayer(**rate, width=128)) != key(OneLayer(**rate))
    assert key(Wider(**rate, width=64)) == key(OneLayer(**rate))


@pytest.mark.parametrize(
    "edit", [{"text": "{mask} wrote that {sentence}"}, {"words": ("her", "him", "them")}]
)
def test_an_edited_prompt_is_another_classifier(key, monkeypatch, edit):
    before, prompts = key(ZeroShot()), keys.TASKS[0].prompts
    prompt = replace(prompts["pronoun"](2), **edit)
    monkeypatch.setitem(prompts, "pronoun", lambda _: prompt)
    assert key(ZeroShot()) != before


def test_a_run_reports_the_versions_that_computed_it(run):
    torch_here = run().run["versions"]["torch"]
    (path,) = Store.open().folder.rglob("*.fit.json")
    fit = json.loads(path.read_text())
    fit["versions"] = json.dumps(json.loads(fit["versions"]) | {"torch": "1.0"})
    Store.open().entry("classifiers", path.parent.name).put_json("fit.json", fit)
    assert run().run["versions"]["torch"] == ["1.0", torch_here]
