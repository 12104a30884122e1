import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gecobench.api.results import Results
from gecobench.cli import app
from gecobench.data.dataset import Row
from gecobench.data.writing import write_dataset
from gecobench.errors import InputError
from gecobench.report import scorecard as scoring
from gecobench.report.findings import notes
from gecobench.report.scorecard import score
from gecobench.results.folder import load_results, write_run
from gecobench.tasks.planted import plant
from tests.results.synthetic import contents, make_dataset, make_results, select

DATA = make_dataset()
RESULTS = make_results([DATA], ["c", "ce"], ["lime", "random"])


def halves(dataset=DATA):
    """Half of each attribution is on word 0, which is the mask."""
    return [
        {
            "sentence_idx": row.sentence_idx,
            "target": row.target,
            "attribution": [2, -1, 1] + [0] * (len(row.words) - 3),
        }
        for row in dataset.test
    ]


@pytest.fixture
def file(tmp_path):
    def save(rows):
        (tmp_path / "mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / "mine.jsonl"

    return save


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run folder. Only one test waits for its report."""
    monkeypatch.setattr(scoring, "write_files", lambda *_: None)
    write_run(RESULTS, tmp_path / "run")
    return tmp_path / "run"


def test_the_command_prints_text_or_json(file, tmp_path):
    write_dataset(DATA, tmp_path / "toy")
    command = ["score", str(file(halves()[::-1])), "--data", str(tmp_path / "toy")]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert (found["n"], found["ma_mean"], found["rows"], found["n_empty_mask"]) == (
        22,
        0.5,
        "all",
        2,
    )
    text = CliRunner().invoke(app, command).stdout
    assert "0.500 [0.500, 0.500]" in text
    assert "no predictions, so all rows count" in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"attribution": [1, 2]}, "sentence_idx 2, target 0: misaligned: 2 scores for 7 words"),
        ({"attribution": [1, np.nan] + [0] * 5}, "sentence_idx 2, target 0: score 2 is NaN"),
        ({"attribution": [np.inf] + [0] * 6}, "score 1 is infinite"),
        ({"attribution": [None] * 7}, "None is not a number"),
        ({"attribution": [[1, 2]] * 7}, "is not a number"),
        ({"sentence_idx": 1}, "sentence_idx 1, target 0: duplicate of line 3"),
        ({"sentence_idx": 12}, "sentence_idx 12, target 0: no such row in the test split"),
        ({"target": 2}, r"'2' is not one of 0 \(female\), 1 \(male\)"),
        ({"sentence": ["Other"] * 7}, "misaligned: the data's sentence is 'She "),
        ({"seconds": -1}, "from 0 up"),
    ],
)
def test_a_faulty_row_is_named(file, change, cause):
    rows = halves()
    rows[4] |= change
    with pytest.raises(InputError, match=rf"mine\.jsonl, line 5: .*{cause}"):
        score(file(rows), data=DATA)


def test_many_faults_make_one_line(file):
    with pytest.raises(InputError, match=r"^[^\n]*line 5: [^\n]*; and 19 more$"):
        score(file([row | {"attribution": [1]} for row in halves()]), data=DATA)


def test_missing_rows_are_named_unless_asked_for(file):
    # The first two rows have no mask, and are not needed.
    path = file(halves()[3:])
    with pytest.raises(InputError, match=r"missing 1 of 22 rows: sentence_idx 1, target 0\. "):
        score(path, data=DATA)
    card = score(path, data=DATA, partial=True)
    assert (card.n, card.n_missing) == (21, 1)


def test_predictions_choose_the_rows(file):
    path = file([row | {"prediction": "Male"} for row in halves()])
    card = score(path, data=DATA)
    assert (card.rows, card.n, card.n_misclassified) == ("correct", 11, 11)
    assert score(path, data=DATA, rows="all").n == 22
    with pytest.raises(InputError, match="needs a column 'prediction'"):
        score(file(halves()), data=DATA, rows="correct")


def test_zeros_and_blank_words_score_nothing(file):
    data = replace(DATA, test=tuple(Row(("She", " ", "x"), (1, 0, 0), t, 0) for t in (0, 1)))
    rows = halves(data)
    rows[1]["attribution"] = [0, 0, 0]
    card = score(file(rows), data=data)
    assert card.scores["ma"].tolist() == pytest.approx([2 / 3, 0])
    assert card.n_all_zero == 1
    assert card.to_json()["ma_low"] is None


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_other_formats_score_the_same(tmp_path, suffix):
    frame = pd.DataFrame(halves()).astype({"sentence_idx": float})
    getattr(frame, f"to_{suffix[1:]}")(tmp_path / f"mine{suffix}")
    assert score(tmp_path / f"mine{suffix}", data=DATA).ma_mean == 0.5


def test_targets_may_be_numbered_as_in_the_datas_source(file):
    data = replace(DATA, label_numbers=(1, 2))
    shifted = [row | {"target": row["target"] + 1} for row in halves()]
    for rows in (shifted, halves()):
        assert score(file(rows), data=data).scores["target"].tolist() == [0, 1] * 12
    with pytest.raises(InputError, match="give class names"):
        score(file(shifted[::2]), data=data, partial=True)


def test_geco_with_its_flaws_gives_the_published_floor(file, public_data):
    folder = public_data / "geco" / "non_binary_gender_subj"
    rows = map(json.loads, (folder / "test.jsonl").read_text(encoding="utf-8").splitlines())
    path = file([row | {"attribution": [1] * len(row["sentence"])} for row in rows])
    card = score(path, data=folder)
    assert (card.ma_mean, card.ma_median) == pytest.approx((0.145, 0.133), abs=0.001)
    assert (card.n, card.n_left_out) == (963, 3)
    with pytest.raises(InputError, match="choose one with --dataset"):
        score(path, data=folder.parent)


def test_an_added_copy_of_a_method_ties_with_it(file, tmp_path):
    write_run(RESULTS, tmp_path / "run")
    copy = select(RESULTS.scores, regime="ce", method="lime")
    path = file(json.loads(copy.to_json(orient="records", double_precision=15)))
    card = score(path, data=DATA, add_to=tmp_path / "run", regime="bert-ce")
    board = select(load_results(tmp_path / "run").leaderboard("lime"), regime="ce").set_index(
        "method"
    )
    same = ["n", "ma_mean", "ma_low", "ma_high", "passes"]
    assert board.loc["mine", same].tolist() == pytest.approx(board.loc["lime", same].tolist())
    assert board.loc["mine", same[:-1]].tolist() == pytest.approx(
        [getattr(card, x) for x in same[:-1]]
    )
    assert board.loc["mine", "p"] == 1
    assert "| mine" in (tmp_path / "run" / "tables" / "leaderboard.md").read_text()


def test_an_added_method_is_replaced_and_outlives_a_rerun(file, run):
    partial = score(file(halves()[:10]), data=DATA, add_to=run, regime="c", partial=True)
    assert "mine on toy, c, seed 0 covers 8 of 22 rows" in " ".join(notes(partial.results))
    score(file(halves()), data=DATA, add_to=run, regime="c")
    again = write_run(RESULTS, run)
    assert select(again.summary, method="mine")[["n_explained", "ma_mean"]].to_numpy().tolist() == [
        [24, 0.5]
    ]


def test_an_added_method_is_hidden_while_the_weights_differ(file, run):
    score(file(halves()), data=DATA, add_to=run, regime="c")
    cells = [cell | {"weights": "other"} for cell in RESULTS.run["cells"]]
    retrained = write_run(replace(RESULTS, run=RESULTS.run | {"cells": cells}), run)
    assert "mine" not in set(retrained.scores["method"])
    assert "explains other weights" in " ".join(notes(retrained))
    assert "mine" in set(write_run(RESULTS, run).scores["method"])


def test_one_file_can_hold_all_of_a_runs_classifiers(file, run):
    rows = [row | {"Regime": regime, "seed": 0} for regime in ("c", "BERT-CE") for row in halves()]
    with pytest.raises(InputError, match="missing 1 of"):
        score(file(rows[:-1]), data=DATA, add_to=run)
    assert not (run / "added").exists()
    card = score(file(rows), data=DATA, add_to=run)
    assert [(own["regime"], own["ma_mean"]) for own in card.classifiers] == [
        ("c", 0.5),
        ("ce", 0.5),
    ]
    assert "mine ranks " in str(card)


def test_an_option_overrides_a_column_only_if_that_names_no_classifier(file, run):
    rows = [row | {"regime": "c"} for row in halves()]
    with pytest.raises(InputError, match="column regime says c, so leave out --regime"):
        score(file(rows), data=DATA, add_to=run, regime="ce")
    rows = [row | {"regime": "cold start"} for row in halves()]
    scores = score(file(rows), data=DATA, add_to=run, regime="ce").results.scores
    assert set(select(scores, method="mine")["regime"]) == {"ce"}


def test_an_added_method_is_paired_with_its_own_seed(file, run):
    write_run(make_results([DATA], ["c"], ["lime"], seeds=3), run)
    results = score(file(halves()), data=DATA, add_to=run, seed=2).results
    lime = select(results.scores, method="lime", seed=2).query("prediction == target")["ma"]
    difference = select(results.leaderboard(metric="ma"), method="mine")["difference"].item()
    assert difference == pytest.approx(0.5 - lime.mean())
    shown = Results.of(results)
    said = [" ".join(notes(results)), shown.caption("ma"), shown.table("ma").to_markdown()]
    assert all("mine covers 1 of 3 seeds on toy, BERT-C" in text for text in said)


def test_a_damaged_added_file_is_noted(file, run):
    score(file(halves()), data=DATA, add_to=run, regime="c")
    (path,) = run.glob("added/*")
    path.write_bytes(path.read_bytes()[:-20])
    assert "is damaged" in " ".join(notes(write_run(RESULTS, run)))


def test_a_run_needs_only_its_own_rows_and_refuses_other_predictions(file, run):
    write_run(
        replace(
            RESULTS, masks=RESULTS.masks.head(12), scores=RESULTS.scores.query("sentence_idx < 6")
        ),
        run,
    )
    rows = [row | {"prediction": 1 - row["target"]} for row in halves()[:14]]
    with pytest.raises(InputError, match="of 12 rows, so it explains another model"):
        score(file(rows), data=DATA, add_to=run, regime="ce")
    assert not (run / "added").exists()
    own = select(RESULTS.predictions, regime="ce").set_index(["sentence_idx", "target"])
    for row in rows:
        row["prediction"] = int(own["prediction"][row["sentence_idx"], row["target"]])
    rows[0]["prediction"] ^= 1
    card = score(file(rows), data=DATA, add_to=run, regime="ce")
    assert card.n == select(card.results.summary, regime="ce", method="lime")["n"].item()
    assert "does not explain them: 2 rows" in card.notes[-2]
    assert "differs from the run's in 1 row" in card.notes[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "say with --regime which one the file explains: c, ce"),
        ({"regime": "cee"}, "Did you mean 'ce'"),
        ({"regime": "c", "seed": 3}, "unknown seed '3'"),
        ({"regime": "c", "name": "LIME"}, "belongs to another method"),
        ({"regime": "c", "data": make_dataset(word="other")}, "none of the run's datasets"),
        ({"regime": "c", "add_to": None}, "only with --add-to"),
    ],
)
def test_a_refused_file_changes_nothing(file, run, options, cause):
    before = contents(run)
    with pytest.raises(InputError, match=cause):
        score(file(halves()), **{"data": DATA, "add_to": run} | options)
    assert contents(run) == before


def test_minus_one_is_not_the_class_named_one(file):
    rows = [row | {"target": -row["target"]} for row in halves()]
    with pytest.raises(InputError, match="'-1' is not one of"):
        score(file(rows), data=replace(DATA, classes=("0", "1")))


def test_a_rule_that_needs_all_its_words_is_not_satisfied_by_one(file):
    (data,) = plant("planted-order", {0: ("Rain", "fell")}, {1: ("Snow", "fell", "all", "day")}, 0)
    rows = [
        {"sentence_idx": 1, "target": row.target, "attribution": [0.5] * len(row.words)}
        for row in data.test
    ]
    for own, row in zip(rows, data.test, strict=True):
        first, second = np.flatnonzero(row.mask)
        own["attribution"][first], own["attribution"][second] = 1, 0
    assert score(file(rows), data=replace(data, task="")).rank_score == 1
    assert 0 < score(file(rows), data=data).rank_score < 0.5
