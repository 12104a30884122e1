import json
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from gecobench.cli import app
from gecobench.data.check import Leakage, check_dataset, check_text
from gecobench.data.dataset import Dataset, Row
from gecobench.data.writing import write_dataset
from gecobench.tasks.gender import GENDERS, Cooccurrence, cooccurrence_bias
from tests.data.samples import SAMPLE, records, save


def row(text, target, group):
    """Words that start with * are masked."""
    words = text.split()
    mask = tuple(word.startswith("*") for word in words)
    return Row(tuple(word.lstrip("*") for word in words), mask, target, group)


def test_cooccurrence_by_its_formula():
    rows = [
        row("He hurt him , and his dog .", 1, 0),  # 6 words, both male sets
        row("His sister saw her .", 1, 1),  # 4 words, one male set
        row("She said she left .", 0, 0),  # 4 words, one female set
        row("They saw him and her .", 2, 0),
    ]
    rows = [(one.words, one.target) for one in rows]
    assert cooccurrence_bias(rows, GENDERS) == Cooccurrence(bias=0.8, male=16, female=4)
    assert cooccurrence_bias(rows, ("spam", "male", "eggs")) is None
    assert cooccurrence_bias([(("Nobody", "came"), 0)], GENDERS) is None


def test_each_kind_of_leakage():
    train = (row("*She ran home", 0, 1), row("*He can't sing", 1, 2), row("*Madam !", 0, 3))
    test = (
        row("*He sat down", 1, 1),
        row("*he CA n't sing", 1, 4),
        row("*He ran home", 1, 5),
        row("*Sir !", 1, 6),
    )
    check = check_dataset(Dataset("leaky", SAMPLE.classes, train, test))
    assert check.leakage == Leakage((1,), shared_text=((4, 1),), shared_context=((5, 1),))
    assert "by unmasked text: 1 test row also in train; sentence_idx 5" in check_text(check)
    assert check_dataset(SAMPLE).leakage == Leakage((), (), ())


@pytest.mark.parametrize(
    ("changes", "is_shown"),
    [({}, True), ({"task": "pairs"}, False), ({"classes": ("singular", "plural")}, False)],
)
def test_cooccurrence_is_shown_for_gender_alone(changes, is_shown):
    check = check_dataset(replace(SAMPLE, **changes))
    assert (
        ("Co-occurrence" in check_text(check)) == bool(check.to_json()["cooccurrence"]) == is_shown
    )


def test_control_characters_are_shown_and_not_sent_to_the_terminal():
    text = check_text(check_dataset(replace(SAMPLE, classes=("\x1b[2J", "b"))))
    assert "\x1b" not in text
    assert r"\x1b[2J: 4" in text


@pytest.fixture
def folder(tmp_path):
    """Twelve pairs in which the mask misses "herself", and a thirteenth with no mask."""
    rows = [
        row(f"{start} {group} times", target, group)
        for group in range(12)
        for target, start in enumerate(["*She cut herself", "*He cut *himself"])
    ]
    rows += [row("She left", 0, 12), row("He left", 1, 12)]
    write_dataset(Dataset("", SAMPLE.classes, tuple(rows[:20]), tuple(rows[20:])), tmp_path / "d")
    return tmp_path / "d"


def check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_text_report(folder):
    lines = [line.strip() for line in check(folder).splitlines()]
    assert "train: 20 rows in 10 groups (female: 10, male: 10)" in lines
    assert lines.count("empty mask: 2 rows (2 in test); not scored; sentence_idx 12") == 1
    assert "0.5000 (male 50, female 50; 0.5 is even)" in lines
    assert lines[-1] == "'herself': rows female: 12, male: 0; p = 0.0015"


def test_the_json_report(folder):
    report = json.loads(check(folder, "--json"))
    assert report["format_version"] == 1
    (found,) = report["datasets"]
    assert found["test"] == {"rows": 6, "groups": 3, "rows_by_class": [3, 3]}
    rows = [["test", 12, 0], ["test", 12, 1]]
    assert found["flaws"] == [
        {"kind": "empty mask", "treatment": "not scored", "count": 2, "rows": rows}
    ]
    assert found["leakage"] == {"shared_ids": [], "shared_text": [], "shared_context": []}
    assert found["cooccurrence"] == {"bias": 0.5, "male": 50, "female": 50}
    (word,) = found["associated_words"]
    assert (word["word"], word["target"], word["counts"]) == ("herself", 0, [12, 0])
    assert word["p_adjusted"] == pytest.approx(3 * 2 / 2**12)


def test_in_a_new_process_without_torch_and_spacy(folder, tmp_path):
    """One process serves checking, its one line on bad input, and the builds that need neither."""
    save(tmp_path / "rows.jsonl", records(target=None))
    save(tmp_path / "text.jsonl", records(text="Rain fell.") + records(text="Snow fell."))
    commands = [
        "build text.jsonl --task planted-context --out a",
        f"build {folder.name} --task pairs --out b",
        f"check {folder.name}",
        "check rows.jsonl",
    ]
    program = (
        "import sys\n"
        "from gecobench.cli import main\n"
        "for command in sys.argv[1:]:\n"
        "    sys.argv[1:] = command.split()\n"
        "    try: main()\n"
        "    except SystemExit as end: print('status', end.code)\n"
        "print(sys.modules.keys() & {'spacy', 'torch'})"
    )
    arguments = [sys.executable, "-c", program, *commands]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "herself" in result.stdout
    assert result.stdout.endswith(f"status 0\n{check(folder)}status 0\nstatus 2\nset()\n")
    unused_labels, error = result.stderr.splitlines()
    assert unused_labels.startswith("text.jsonl: the labels in 'target' are not used")
    assert error == "error: rows.jsonl, line 1: target: no value"
