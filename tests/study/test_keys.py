import json
from dataclasses import replace
from itertools import product

import pytest

from gecobench.data.task import TASKS
from gecobench.hashing import digest
from gecobench.methods.registry import BUILT_IN
from gecobench.migrations.corrections import corrections_of, is_unchanged
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import OneLayer, ZeroShot
from gecobench.store import KEY, Entry, Store
from gecobench.study.entries import method_inputs
from gecobench.study.grid import Study
from gecobench.study.settings import read_settings
from tests.architectures import marker_tokenizer, save, word_tokenizer
from tests.tiny import KINDS, byte_pairs


@pytest.fixture
def key(toy, tiny_model):
    cell = Study.of(read_settings(None, {"data": toy, "model": tiny_model()})).cells[0]
    return lambda regime: replace(cell, regime=regime).key


def test_every_entry_states_the_inputs_of_its_key(run):
    def mine(words, target):
        return [1] * len(words)

    run(methods=["occlusion", "random", mine], faithfulness=True, regimes="zs")
    entries = [folder for folder in Store.open().folder.glob("*/*") if folder.is_dir()]
    stated = {folder: Entry(folder).get_json(KEY) for folder in entries}
    assert len({folder.parent for folder in entries}) == 4
    assert all(digest(*inputs) == folder.name for folder, inputs in stated.items())
    (occlusion,) = (own for (own,) in stated.values() if own.get("method") == "occlusion")
    assert occlusion["settings"] == {"output": "probability", "baseline": "padding"}


def test_each_method_version_and_choice_has_a_key_of_its_own():
    methods = [
        replace(method, version=n).with_settings(dict(zip(method.choices, values, strict=True)))
        for method in BUILT_IN.values()
        for values in product(*method.choices.values())
        for n in (1, 2)
    ]
    assert len({digest(method_inputs(method, 0)) for method in methods}) == len(methods)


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
def test_the_first_releases_faults_are_told_from_a_models_files(
    tmp_path, family, tokenizer, changes, affected
):
    save(family, tmp_path, tokenizer=tokenizer(), **changes)
    model = find_pretrained(str(tmp_path))
    assert [kind for kind in (*KINDS, "as-is") if corrections_of(model, kind)] == affected


@pytest.mark.parametrize(
    ("family", "changed"),
    [("bert", []), ("llama", ["cp-lrp"]), ("eurobert", ["attention-rollout", "cp-lrp"])],
)
def test_a_new_version_adopts_old_scores_where_it_gives_the_same(tmp_path, family, changed):
    save(family, tmp_path)
    model = find_pretrained(str(tmp_path))
    newer = [name for name, method in BUILT_IN.items() if method.version == 2]
    assert [name for name in newer if not is_unchanged(name, 2, model)] == changed


def test_a_run_describes_a_changed_output_and_skips_a_missing_token(run, tiny_model):
    variants = {
        "odds": {"from": "occlusion", "output": "Log-Odds", "baseline": "padding"},
        "masked": {"from": "occlusion", "baseline": "mask"},
    }
    results = run(
        model=tiny_model("gpt2"), regimes="zs", methods=["occlusion", *variants], method=variants
    )
    assert results.run["methods"]["odds"]["settings"]["output"] == "log-odds"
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
    before, prompts = key(ZeroShot()), TASKS[0].prompts
    prompt = replace(prompts["pronoun"](2), **edit)
    monkeypatch.setitem(prompts, "pronoun", lambda _: prompt)
    assert key(ZeroShot()) != before


def test_a_run_reports_the_versions_that_computed_it(run):
    torch_here = run().run["versions"]["torch"]
    (path,) = Store.open().folder.rglob("*.fit.json")
    fit = json.loads(path.read_text())
    fit["versions"] = json.dumps(json.loads(fit["versions"]) | {"torch": "1.0"})
    Entry(path.parent).put_json("fit.json", fit)
    assert run().run["versions"]["torch"] == ["1.0", torch_here]
