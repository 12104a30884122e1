import errno
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from gecobench import InputError
from gecobench.cli import app
from gecobench.data.writing import write_dataset
from gecobench.report.figures import charts
from gecobench.report.figures import style as saving
from gecobench.report.figures.style import house_style
from gecobench.report.findings import findings
from gecobench.report.tables import report_tables
from gecobench.report.terminal import results_text
from gecobench.report.write import write_files, write_report
from gecobench.results.folder import load_results, write_run
from tests.results.synthetic import contents, make_dataset, make_results

SMALL = make_results(regimes=["c"], methods=["lime", "random"])


@pytest.fixture
def unsaved_figures(monkeypatch):
    """Saving is the slow part, and other tests look at the files."""
    monkeypatch.setattr(saving, "_saved", lambda *_: b"")


@pytest.fixture
def no_figures(monkeypatch):
    """For tests that look only at the run, the tables and the page."""
    monkeypatch.setattr("gecobench.report.figures.pictures", lambda *_, **__: [])


def reported(results, folder):
    write_files(write_run(results, folder), folder)
    return contents(folder)


@pytest.mark.pictures
def test_the_same_results_give_the_same_bytes(tmp_path):
    assert reported(SMALL, tmp_path / "one") == reported(SMALL, tmp_path / "other")


@pytest.mark.usefixtures("unsaved_figures")
def test_an_outdated_or_missing_file_is_made_again(tmp_path):
    complete = reported(SMALL, tmp_path)
    (tmp_path / "report.html").write_text("by an older gecobench")
    (tmp_path / "tables" / "leaderboard.tex").unlink()
    assert reported(SMALL, tmp_path) == complete


@pytest.mark.usefixtures("unsaved_figures")
def test_nothing_stale_outlives_its_results_but_a_users_file_does(tmp_path):
    write_run(SMALL, tmp_path)
    write_report(tmp_path)
    (tmp_path / "figures" / "mine.pdf").write_text("mine")
    assert "figures/training.pdf" in reported(SMALL, tmp_path)
    files = reported(make_results(regimes=["ce"], methods=["lime"]), tmp_path)
    assert "figures/training.pdf" not in files
    assert files["figures/mine.pdf"] == b"mine"


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ["report.html", "tables/ranking.tex"])
def test_a_users_file_under_the_name_of_a_reports_is_not_overwritten(tmp_path, name):
    write_run(SMALL, tmp_path)
    (tmp_path / "tables").mkdir()
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: is in the way"):
        write_report(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("unsaved_figures")
def test_a_full_disk_leaves_the_old_report_whole(tmp_path, monkeypatch):
    before, write = reported(SMALL, tmp_path), Path.write_bytes

    def write_until_full(path, content):
        if path.parent.name == "figures":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match="No space"):
        write_files(SMALL.using(rows="all"), tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("unsaved_figures")
@pytest.mark.parametrize(
    "results",
    [
        make_results(regimes=["as-is"], methods=["lime"]),
        make_results(regimes=["zs"], methods=["random"]),
        make_results([make_dataset(groups=2, ids="s{}".format)], ["zs", "ce"], ["lime"]),
        replace(SMALL, scores=SMALL.scores.assign(prediction=1 - SMALL.scores["target"])),
        replace(SMALL, scores=SMALL.scores.head(0)),
        make_results([replace(make_dataset(), test=make_dataset().test[::3])], ["c", "as-is"]),
    ],
    ids=["another task", "no model", "one group", "all misclassified", "all skipped", "no pairs"],
)
def test_a_thin_run_has_a_report(tmp_path, results):
    write_run(results, tmp_path)
    write_report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "These results are made up." in page
    assert ">nan" not in page
    assert " nan" not in page


@pytest.mark.usefixtures("no_figures")
def test_a_users_metric_is_saved_but_the_choices_of_a_report_are_not(tmp_path):
    def first_word(scores, mask):
        return scores[0]

    write_run(replace(SMALL, words=None), tmp_path)
    write_report(tmp_path, metrics=[first_word], rank_by="ma", rows="all", data=make_dataset())
    stored = load_results(tmp_path)
    assert (stored.run["settings"], stored.words) == (SMALL.run["settings"], None)
    write_report(tmp_path, rank_by="first_word")
    saved = pd.read_csv(tmp_path / "ranking.csv")
    assert set(saved["metric"]) == {"first_word"}
    assert saved["score"].tolist() == pytest.approx(SMALL.ranking()["ma_mean"].tolist())
    assert "first_word" in (tmp_path / "tables" / "your-metrics.md").read_text()


@pytest.mark.usefixtures("no_figures")
def test_a_selection_changes_the_report_and_leaves_the_run_whole(tmp_path):
    def report(*options):
        done = CliRunner().invoke(app, ["report", str(tmp_path), *options], catch_exceptions=False)
        return done.stdout, contents(tmp_path)

    write_run(SMALL, tmp_path)
    _, whole = report()
    printed, part = report("--method", "lime", "--label", "LIME=L (n=9)", "--width", "column")
    assert "1 L (n=9)" in printed
    assert b"Uniform random" not in part["tables/ranking.md"]
    assert rb"\begin{table}" in part["tables/ranking.tex"]
    stored = [name for name in whole if "/" not in name and name != "report.html"]
    assert {"run.json", "ranking.csv", "summary.csv", "scores.parquet"} < {*stored}
    assert [name for name in stored if part[name] != whole[name]] == []
    with pytest.raises(InputError, match="unknown regime 'ce'"):
        write_report(tmp_path, regimes="ce")
    assert contents(tmp_path) == part
    write_files(load_results(tmp_path), tmp_path)
    assert contents(tmp_path) == whole


def test_a_classifier_at_chance_is_marked_wherever_it_shows_and_in_no_finding():
    results = make_results(regimes=["zs", "c", "ce"], methods=["lime", "lime@25", "saliency"])
    results.predictions.loc[results.predictions["regime"] == "ce", "prediction"] = 0
    assert not [sentence for sentence in findings(results, complete=True) if "-CE" in sentence]
    note = "† In no ranking or finding, as it recalls a class no better than chance: toy, BERT-CE."
    tables = {t.name: t.to_markdown() for t in report_tables(results, complete=True)}
    unmarked = [name for name, text in tables.items() if note not in text or text.count("†") < 2]
    assert unmarked == ["ranking", "association"]
    with house_style():
        texts = {
            c.name: [t.get_text() for t in c.figure.texts] for c in charts(results, complete=True)
        }
    marks = {name: sum("†" in text for text in own) for name, own in texts.items()}
    assert [name for name in marks if marks[name] < 2] == ["ranking", "association"]
    assert "BERT-CE†" in results_text(results)


def test_the_command_joins_the_text_again_without_torch(tmp_path):
    results = make_results([make_dataset(word="zeppelin")], ["zs"], ["random"])
    assert b"zeppelin" not in b"".join(
        reported(replace(results, words=None), tmp_path / "run").values()
    )
    write_dataset(make_dataset(word="zeppelin"), tmp_path / "data")
    script = """import sys, gecobench.cli
gecobench.cli.app(standalone_mode=False)
assert "torch" not in sys.modules"""
    command = [sys.executable, "-c", script, "report", tmp_path / "run", "--rows", "all"]
    done = subprocess.run([*command, "--data", tmp_path / "data"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Ranking. Mean rank score over 1 classifier, on all rows")
    assert b"zeppelin" in contents(tmp_path / "run")["report.html"]
    assert not (tmp_path / "run" / "words.parquet").exists()


@pytest.mark.usefixtures("unsaved_figures")
def test_a_complete_report_without_text_leaves_out_the_figures_of_words(tmp_path):
    write_run(replace(SMALL, words=None), tmp_path)
    write_report(tmp_path)
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert {"mass-accuracy", "accuracy"} <= drawn
    assert "sentence" not in drawn
