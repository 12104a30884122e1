"""Whatever reads a user's data refuses other bytes than Unicode, and reads them once named."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import gecobench
from gecobench.audits.recommender.sources import read_interactions
from gecobench.audits.targets.generations import Grid, plan
from gecobench.audits.targets.target import read_targets
from gecobench.cli import app
from gecobench.data.sources import load_datasets
from gecobench.results.folder import write_run
from gecobench.tasks.gender.lexicon import load_lexicon
from tests.results.synthetic import make_results

THINGS = ["фильм", "роман", "обед", "поход", "концерт"]
REVIEWS = "text;mask;label;pair_id;sentence_idx;target;attribution;split\n" + "".join(
    f"очень {word} {thing};0 1 0;{word};{idx};{idx};{word};1 2 1;{'train' if idx else 'test'}\n"
    for idx, thing in enumerate(THINGS)
    for word in ("хороший", "плохой")
)
FILES = {
    "reviews.csv": REVIEWS,
    "scores.csv": "".join(REVIEWS.splitlines(keepends=True)[:3]),
    "prose.txt": "".join(f"Очень хороший {thing}.\n" for thing in THINGS),
    "people.csv": "place,role,gender,name\nUS,CEO,female,Анна",
    "log.csv": "user,title\n1,Фильм",
    "prompt.txt": "Опиши: {role}, {place}",
    "words.csv": "male,female,neutral\nцарь,царица,монарх",
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="cp1251")


@pytest.mark.parametrize(
    "command",
    [
        "check reviews.csv",
        "build reviews.csv --task pairs --out out",
        "build reviews.csv --task planted-order --out out",
        "build prose.txt --task planted-word --out out",
        "score scores.csv --data reviews.csv",
        "audit targets --generations people.csv --dry-run",
    ],
)
def test_a_command_takes_the_option_that_its_refusal_names(command):
    assert "not UTF-8 text" in str(CliRunner().invoke(app, command).exception)
    assert "unknown encoding" in str(CliRunner().invoke(app, f"{command} --encoding ru").exception)
    assert CliRunner().invoke(app, f"{command} --encoding cp1251").exception is None


def test_the_words_are_those_that_were_written():
    named = {"encoding": "cp1251"}
    assert load_datasets("reviews.csv", **named)[0].test[0].words == ("очень", "хороший", "фильм")
    assert "плохой" in json.dumps(gecobench.check("reviews.csv", **named), ensure_ascii=False)
    assert list(read_interactions("log.csv", **named).catalogue) == ["Фильм"]
    assert load_lexicon("words.csv", **named)["noun", "царь"].forms["female"] == "царица"
    grid = Grid(["US"], ["CEO"], ["prompt.txt"], **named)
    assert plan(grid, read_targets("residents"))[0].call.turns[0].startswith("Опиши: CEO")


def test_a_report_reads_its_data_in_the_named_encoding(monkeypatch):
    monkeypatch.setattr("gecobench.report.write.write_files", lambda *_, **__: None)
    datasets = load_datasets("reviews.csv", encoding="cp1251")
    write_run(replace(make_results(datasets, ["c"], ["lime"]), words=None), "run")
    command = "report run --data reviews.csv"
    assert "not UTF-8 text" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, f"{command} --encoding cp1251").exception is None


def test_the_encoding_does_not_apply_to_built_in_data():
    name = "binary_gender_all"
    assert load_datasets("starter", name, encoding="utf-16") == load_datasets("starter", name)
