import json
from dataclasses import replace
from pathlib import Path

import pytest

from gecobench.results.record import Run
from gecobench.results.wording import place
from tests.results.synthetic import make_results

STORED = sorted(Path(__file__).parents[2].glob("evaluation/results/*/run.json"))
RESULTS = make_results(regimes=["c"], methods=["lime", "lime@25", "pattern", "mine"])


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parent.name)
def test_a_stored_description_is_written_as_it_was_read(path):
    run = Run.model_validate_json(path.read_bytes())
    assert json.dumps(run.to_json(), indent=2) + "\n" == path.read_text()


def test_results_take_a_typed_run_and_give_plain_json():
    given = RESULTS.run | {"later": [1], "settings": {"cap": float("inf")}}
    results = replace(RESULTS, run=Run(**given))
    assert json.loads(json.dumps(results.run)) == results.run == given
    assert results.description.datasets["toy"].classes == ["female", "male"]


def test_whether_a_method_reads_a_model_is_recorded_or_inferred():
    run = RESULTS.description
    assert list(map(run.reads_model, run.methods)) == [True, True, False, None]
    recorded = {"mine": run.methods["mine"].changed(reads_model=False)}
    assert run.changed(methods=recorded).reads_model("mine") is False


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
    run = Run(**RESULTS.run | {"models": {name: {"fingerprint": name} for name in models}})
    assert place(run, "toy", models[0], "c") == label
    assert run.named("regime", "BERT-C") == "c"
