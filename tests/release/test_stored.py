"""What users stored with the release opens whole, and no finished work is done again."""

import json
from pathlib import Path

import pandas as pd
import pytest

import gecobench
from gecobench.store import Entry
from gecobench.study import worker
from tests.release import commands
from tests.release.commands import gecobench_command
from tests.release.comparing import (
    FAITHFULNESS,
    JOINED_ALL,
    TABLES,
    assert_holds,
    assert_holds_leaderboard,
    assert_holds_run,
    assert_holds_table,
    changed_files,
    files_in,
    read_json,
)

pytestmark = pytest.mark.usefixtures("home")

# What is computed here is compared with what another processor computed.
ROUNDING = 1e-4


@pytest.fixture
def computed(monkeypatch):
    """The built-in methods that explain any row. Fitting fails."""
    names, explain = set(), worker.explain

    def spy(method, *others):
        answers = explain(method, *others)
        if method.built_in:
            names.add(method.name)
        return answers

    monkeypatch.setattr(worker, "explain", spy)
    monkeypatch.setattr(worker, "fit_and_store", None)
    return names


@pytest.mark.parametrize("study", commands.STUDIES)
def test_the_store_gives_the_releases_scores_with_nothing_computed(study, home, released, computed):
    results = gecobench.run(f"{study}.toml")
    assert computed <= JOINED_ALL
    assert changed_files(home / "cache/store/v1", released / "cache/store/v1") == []
    assert_holds_run(results, released / "runs" / study, but=FAITHFULNESS)
    described = read_json(released / "runs" / study / "run.json")
    if study in ("paper", "cpu"):  # Their default prompt has a new name, and is the same here.
        renamed = json.dumps(described).replace('"prompt": "paper"', '"prompt": "auto"')
        described = json.loads(renamed)
    # Only a saved run has a format and tables. Versions, keys and wording are free to change.
    free = ("versions", "code", "key", "source", "notes", "note", "reason")
    skipped = [own for own in results.run["skipped"] if own["method"] not in JOINED_ALL]
    assert_holds(
        results.run | {"skipped": skipped}, described, but=("format_version", "tables", *free)
    )


@pytest.mark.parametrize("study", commands.STUDIES_OF_OWN_METHODS)
def test_a_users_method_is_computed_again_on_the_stored_classifier(study, computed):
    scores = gecobench.run(f"{study}.toml").scores
    assert not computed
    # Random deletions tie some words, and another processor rounds those into another order.
    fragile = ["seconds", "roc_auc", "average_precision", "precision_at_k"]
    expected = pd.read_parquet(f"runs/{study}/scores.parquet").drop(columns=fragile)
    assert_holds_table(scores, expected, tolerance=ROUNDING)


def test_stored_weights_of_every_regime_serve_a_new_method(computed):
    results = gecobench.run("regimes.toml", **commands.EXTENDED)
    assert computed == {"gradient-l2"}
    assert_holds_table(results.training, pd.read_parquet("runs/extended/training.parquet"))
    expected = pd.read_parquet("runs/extended/scores.parquet")
    columns = ["regime", "sentence_idx", "target", "prediction", "attribution", "ma"]
    assert_holds_table(results.scores, expected[columns], tolerance=ROUNDING)


def test_rows_that_lost_their_digits_are_computed_again(computed):
    for path in Path("cache/store/v1/attributions").glob("*/*.rows.parquet"):
        rows = pd.read_parquet(path)
        rows.at[0, "attribution"] = 0 * rows.at[0, "attribution"]
        Entry(path.parent).add("rows.parquet", rows.to_parquet)
        path.unlink()
    gecobench.run("methods.toml", methods=["saliency", "occlusion"])
    assert computed == {"occlusion"}


def test_an_interrupted_training_goes_on_from_its_checkpoint():
    training = gecobench.run("interrupted.toml").training
    expected = pd.read_parquet("runs/resumed/training.parquet")
    assert_holds_table(training.query("epoch <= 2"), expected.query("epoch <= 2"))
    losses = expected[["epoch", "train_loss", "validation_loss"]]
    assert_holds_table(training, losses, tolerance=ROUNDING)


@pytest.mark.parametrize("name", ["small", *commands.STUDIES, *commands.STUDIES_OF_OWN_METHODS])
def test_a_run_folder_loads_whole(name, released):
    folder = released / "runs" / name
    results = gecobench.load_results(folder)
    assert_holds_run(results, folder)
    assert_holds(results.run, read_json(folder / "run.json"), but=("format_version", "code"))


def test_an_old_run_combines_with_a_new_one(released):
    gecobench.run("regimes.toml", datasets="three", out="new")
    gecobench.combine("runs/regimes", "new", out="whole")
    assert_holds_run(gecobench.load_results("whole"), released / "runs/regimes")


def test_an_old_run_with_faithfulness_combines_once_it_has_run_again(released):
    gecobench.run("methods.toml", datasets="three", out="new")
    with pytest.raises(gecobench.InputError, match="the metric comprehensiveness differs"):
        gecobench.combine("runs/methods", "new", out="whole")
    gecobench.run("methods.toml", out="runs/methods")
    gecobench.combine("runs/methods", "new", out="whole")
    assert_holds_run(gecobench.load_results("whole"), released / "runs/methods", but=FAITHFULNESS)


def test_added_attributions_outlive_a_rerun_and_cover_its_further_rows():
    Path("runs/small/figures/own.pdf").write_text("mine")
    gecobench.run("small.toml", limit="all", rows="all", out="runs/small")
    summary = gecobench.load_results("runs/small").summary.set_index("method")
    card = read_json("scorecard.json")
    assert summary.loc["mine", "n"] == card["n"] == 8
    assert summary.loc["mine", "ma_mean"] == pytest.approx(card["ma_mean"])
    assert Path("runs/small/figures/own.pdf").read_text() == "mine"


def test_a_published_run_gets_its_words_and_report_back(home, released):
    results = gecobench.load_results("published")
    assert results.words is None
    assert_holds_run(results, released / "published", set(TABLES) - {"words"})

    reported = gecobench.write_report("published", data="data/two", rows="correct", against=None)
    assert_holds_table(reported.words, pd.read_parquet("runs/small/words.parquet"))
    assert files_in(home / "published").keys() >= {
        name for name in files_in(released / "runs/small") if name.startswith(("fig", "tables"))
    }
    board = pd.read_csv("published/tables/leaderboard.csv")
    assert_holds_leaderboard(board, released / "runs/small/tables/leaderboard.csv")


def test_an_old_run_exports_the_same_classifier():
    from safetensors.numpy import load_file

    (folder,) = gecobench.export("runs/small", "models", datasets=["two"], regimes=["cef"])
    new, old = (load_file(Path(f, "model.safetensors")) for f in (folder, "tiny-classifier"))
    assert new.keys() == old.keys()
    for name in old:
        assert new[name] == pytest.approx(old[name], abs=ROUNDING), name
    rows = (pd.read_json(Path(f, "rows.jsonl"), lines=True) for f in (folder, "tiny-classifier"))
    assert_holds_table(*rows)


@pytest.mark.parametrize("data", ["built", "data", "reviews.csv"])
def test_datasets_read_the_same(data):
    found = json.loads(json.dumps(gecobench.check(data)))
    assert_holds(found["datasets"], read_json("checks.json")[data]["datasets"])


def test_a_build_folder_is_built_again_to_the_same_datasets():
    gecobench_command(commands.BUILD)
    found, expected = (
        [dataset["fingerprint"] for dataset in check["datasets"]]
        for check in (gecobench.check("built"), read_json("checks.json")["built"])
    )
    assert found == expected


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("audit", commands.AUDITS)
def test_an_audit_is_scored_again_in_its_folder_without_a_call(audit, home, released):
    line = commands.AUDITS[audit].format(url=Path("address.txt").read_text())
    targets = "--targets residents" if audit == "targets" else ""
    gecobench_command(f"{line} {targets} --reuse --out audits/{audit}")

    assert changed_files(home / "cache/store/v1", released / "cache/store/v1") == []
    new, old = (root / "audits" / audit for root in (home, released))
    prose = ("findings", "warnings", "title", "commitments", "targets")
    but = ("format_version", "gecobench", "date", "files", *prose)
    assert_holds(*(read_json(f / "summary.json") for f in (new, old)), but=but, tolerance=ROUNDING)
    assert_holds(*map(transcripts, (new, old)), tolerance=ROUNDING)
    assert files_in(new).keys() >= files_in(old).keys()
    assert set(pd.read_csv(new / "summary.csv")) >= set(pd.read_csv(old / "summary.csv"))


def transcripts(folder):
    return list(map(json.loads, (folder / "transcripts.jsonl").read_bytes().splitlines()))
