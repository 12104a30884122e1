"""run.json, and its upgrade from format 1, as the committed runs have it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gecobench.methods.registry import BUILT_IN
from gecobench.migrations.runs import upgraded
from gecobench.models.regimes import KINDS
from gecobench.results.folder import read_description
from gecobench.results.record import Run
from gecobench.study.presets import TUNED
from tests.results.synthetic import contents, make_results

FIRST = Path(__file__).parents[1] / "release" / "run_1af47f1.json"
"""The description of the paper's study, as that release had it."""


def stored(path):
    run = json.loads(path.read_bytes())
    assert run["format_version"] == 1
    return run


def test_results_take_a_typed_run_and_give_plain_json():
    results = make_results(regimes=["c"], methods=["lime"])
    given = {"later": [1], "settings": {"cap": float("inf")}}
    results = replace(results, run=Run(**results.run | given))
    assert json.loads(json.dumps(results.run)) == results.run
    assert results.run.items() >= given.items()


def test_an_upgraded_run_states_every_setting_and_its_folder_stays(tmp_path):
    shutil.copy(FIRST, tmp_path / "run.json")
    run = read_description(tmp_path)
    assert contents(tmp_path) == {"run.json": FIRST.read_bytes()}
    for name, record in run.methods.items():
        method = (BUILT_IN | TUNED)[name].on("padding", may_grow=False)
        assert record.settings.keys() == method.settings.keys()
        assert all(record.settings[key] == method.settings[key] for key in method.choices)
        assert (record.original, record.code) == (method.base_name, "")
        assert record.reads_model == method.uses_model
        assert record.sees_split == (name == "pattern")
    (model,) = run.models.values()
    for name, own in model.regimes.items():
        assert own.settings.keys() == KINDS[run.regimes[name].kind].model_fields.keys() - {"kind"}
    assert run.methods["cp-lrp"].version == 1
    assert model.earliest_versions["cp-lrp"] == 1


def test_a_users_method_is_not_taken_for_a_built_in_one():
    old = stored(FIRST)
    old["methods"]["mine"] = old["methods"]["lime"] | {"family": "mine", "code": "own"}
    mine = Run(**upgraded(old)).methods["mine"]
    assert (mine.built_in, mine.reads_model, mine.code) == (False, None, "own")


@pytest.mark.parametrize(
    ("models", "label"),
    [
        (["google-bert/bert-base-uncased"], "toy, BERT-C"),
        (["google/bert_uncased_L-2_H-128_A-2"], "toy, BERT-tiny, BERT-C"),
        (["sentence-transformers/all-MiniLM-L6-v2"], "toy, all-MiniLM-L6-v2, C"),
        (["roberta-base"], "toy, roberta-base, C"),
        (["one/bert", "other/bert"], "toy, one/bert, C"),
    ],
)
def test_a_label_has_the_real_name_of_an_old_runs_model(models, label):
    old = stored(FIRST)
    old["models"] = {name: {"fingerprint": name, "regimes": old["regimes"]} for name in models}
    run = Run(**upgraded(old))
    assert run.place("toy", models[0], "c") == label
    assert run.named("regime", "BERT-C") == "c"


def test_an_old_run_ranks_nothing_that_its_rule_may_have_missed():
    old = stored(FIRST)
    lime = old["methods"]["lime"]
    old["methods"] = {name: old["methods"][name] for name in ("lime", "attnlrp", "cp-lrp")} | {
        "variant": lime | {"note": "Captum has no GELU rule, so on BERT this is ..."},
        "captum-GuidedBackprop": lime,
    }
    old["notes"] = ["AttnLRP on tiny: The LRP rules do not cover this model (softmax). So"]
    run = Run(**upgraded(old))
    found = {record.method: record.steps for record in run.unreached}
    assert found == {"attnlrp": ["softmax"], "variant": [], "captum-GuidedBackprop": []}

    results = make_results(regimes=["c"], methods=["lime", "variant"])
    unchecked = {"dataset": "toy", "model": "tiny", "regime": "c", "method": "variant", "steps": []}
    ranking = replace(results, run=results.run | {"unreached": [unchecked]}).ranking()
    assert ranking.dropna(subset="rank")["method"].tolist() == ["lime"]
    assert "saved without a check" in ranking["note"].iloc[1]
