"""A published run is verified, and each kind of edit is found, even with the hashes mended."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gecobench
from gecobench.cli import app
from gecobench.hashing import file_sha256
from gecobench.methods.source import source_files
from gecobench.results.folder import load_results, write_run
from gecobench.scoring.metrics import add_metrics
from gecobench.study import run as running

METHOD = """from pathlib import Path

Path(__file__).with_name("has-run").touch()


def mine(model, batch, power=1):
    from helpers import size

    embeddings = model.embed(batch.input_ids).requires_grad_()
    model(embeddings, batch.attention_mask).gather(1, batch.targets[:, None]).sum().backward()
    return size(embeddings.grad) ** power
"""
FILES = {"mine.py": METHOD, "helpers.py": "def size(x):\n    return x.norm(dim=-1)\n"}


@pytest.fixture(scope="module")
def study(toy, tiny_model, tmp_path_factory, in_one_process):
    """Runs a method of FILES, and publishes it."""

    def study(name, **settings):
        home = tmp_path_factory.mktemp(name)
        for file, text in (FILES | {"private.py": "KEY = 1"}).items():
            (home / file).write_text(text)
        methods = ["gradient-shap", "random", {name: f"{home}/mine.py:mine"}]
        small = {"data": toy, "model": tiny_model(), "regimes": "cef", "limit": 6}
        with in_one_process(), pytest.MonkeyPatch.context() as patches:
            patches.setattr(running, "write_files", lambda *_: None)
            gecobench.run(**small | settings, methods=methods, out=home / "run", cache=home)
        (home / "mine.py").write_text("edited after the run")
        gecobench.publish(home / "run", home / "public")
        return home

    return study


@pytest.fixture(scope="module")
def home(study):
    return study("mine", method={"mine": {"power": 2}})


@pytest.fixture
def public(home, tmp_path):
    return shutil.copytree(home / "public", tmp_path / "public")


@pytest.fixture
def rerun(toy, tiny_model):
    return lambda folder, rows=2: gecobench.verify(
        folder, rerun=rows, data=toy, models=tiny_model()
    )


def failures(found):
    assert not found
    return " ".join(check.text for check in found.checks if check.outcome == "failed")


def edit(folder, change):
    run = json.loads((folder / "run.json").read_bytes())
    change(run)
    run["tables"] = {name: file_sha256(folder / name) for name in run["tables"]}
    (folder / "run.json").write_text(json.dumps(run))


def test_the_command_lists_the_source_as_it_ran_and_can_leave_it_out(home, tmp_path):
    command = ["publish", str(home / "run"), "--out", str(tmp_path / "out")]
    printed = CliRunner().invoke(app, command).output
    assert {path.name: path.read_text() for path in tmp_path.rglob("*.py")} == FILES
    assert all(f"source/mine/{name}" in printed for name in FILES)
    assert r"\cite{gecobench}" in printed
    assert "@misc{gecobench," in (tmp_path / "out/references.bib").read_text()

    CliRunner().invoke(app, [*command, "--no-source"])
    assert not list(tmp_path.rglob("*.py"))
    assert "which the folder does not have" in " ".join(str(gecobench.verify(command[-1])).split())


def test_verifying_needs_no_torch_and_runs_none_of_the_folders_code(public, toy):
    program = "import sys; sys.modules['torch'] = None; from gecobench.cli import main; main()"
    command = [sys.executable, "-c", program, "verify", public, "--data", toy]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "never honesty" in " ".join(done.stdout.split())
    assert not list(public.rglob("has-run"))


def test_a_rerun_in_an_empty_store_agrees(public, rerun, work):
    found = rerun(public)
    assert found, found
    assert work.count("fit") == 1
    assert work.count("gradient-shap") == 2
    assert list(public.rglob("has-run"))


@pytest.mark.parametrize(
    ("table", "column", "change", "cause"),
    [
        ("scores", "attribution", np.flip, "Scores: "),
        ("scores", "rank_score", lambda score: score + 0.01, "Scores: "),
        ("scores", "prediction", lambda label: 1 - label, "Predicted classes: "),
        ("controls", "attribution", np.flip, "Controls: 1 of 1 differ"),
        ("masks", "mask", np.flip, "Masks: "),
    ],
)
def test_an_edited_table_is_named(public, toy, table, column, change, cause):
    path = public / f"{table}.parquet"
    frame = pd.read_parquet(path)
    frame.assign(**{column: frame[column].map(change)}).to_parquet(path)
    with pytest.raises(gecobench.InputError, match=f"{table}.parquet: damaged"):
        gecobench.verify(public)
    edit(public, lambda run: None)
    assert cause in failures(gecobench.verify(public, data=toy))


def test_an_edited_control_ranking_or_source_is_named(public):
    edit(public, lambda run: run["controls"][0].update(score=-0.5))
    pd.read_csv(public / "summary.csv").assign(ma_mean=1).to_csv(
        public / "summary.csv", index=False
    )
    (public / "source/mine/helpers.py").write_text("")
    text = failures(gecobench.verify(public, rerun=1))
    for cause in ("Controls: ", "summary.csv differs", "in ma_mean", "source/mine/helpers.py"):
        assert cause in text
    assert not list(public.rglob("has-run"))
    assert CliRunner().invoke(app, ["verify", str(public)]).exit_code == 1


def test_only_a_rerun_finds_a_consistent_forgery(public, rerun):
    results = load_results(public)
    scores = results.scores
    masks = scores.merge(results.masks)["mask"].map(lambda mask: mask / max(mask.sum(), 1))
    scores["attribution"] = scores["attribution"].mask(scores["method"] == "mine", masks)
    scores.update(add_metrics(scores, results.masks))
    write_run(replace(results), public)  # A copy has no statistics yet.
    assert gecobench.verify(public)
    assert "differ from what the study gives here" in failures(rerun(public))
    assert "method mine" in failures(rerun(public))


def test_a_rerun_names_what_it_lacks(public, toy):
    with pytest.raises(gecobench.InputError, match="give --data"):
        gecobench.verify(public, rerun=1)
    with pytest.raises(gecobench.InputError, match="give its folder with --model"):
        gecobench.verify(public, rerun=1, data=toy)


def test_two_peoples_methods_join_in_one_ranking(study, public, rerun, tmp_path):
    theirs = study("theirs") / "public"
    both = gecobench.combine(public, theirs, out=tmp_path / "both")
    scores = both.ranking().set_index("method")["ma_mean"]
    for folder, name in ((public, "mine"), (theirs, "theirs")):
        alone = gecobench.load_results(folder).ranking().set_index("method")["ma_mean"]
        assert scores[name] == pytest.approx(alone[name])
    assert scores["mine"] != pytest.approx(scores["theirs"])
    assert (found := rerun(tmp_path / "both", 1)), found


def test_a_function_of_a_script_is_kept_with_what_it_uses_and_no_more(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import json\nimport math as m\nTOKEN = 'private'\nSCALE = m.e\n\n"
        "def helper(word):\n    return SCALE * len(word)\n\n"
        "def mine(words, target):\n    return [helper(word) for word in words]\n\n"
        "print('the study')\n"
    )
    names = {}
    exec(compile(script.read_text(), script, "exec"), names)
    entry, files = source_files(names["mine"])
    assert (entry, list(files)) == ("mine.py:mine", ["mine.py"])
    assert not any(text in files["mine.py"] for text in (b"private", b"json", b"study"))
    exec(files["mine.py"], names := {})
    assert names["mine"](["ab"], 0) == [2 * np.e]
