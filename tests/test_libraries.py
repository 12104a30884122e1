"""The published runs of other libraries, and the docs' table of them."""

import re
from pathlib import Path

import pytest

import gecobench

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "evaluation" / "libraries"
RUNS = ["classifiers", "next-word"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_verifies_and_was_made_with_todays_adapters(name):
    found = gecobench.verify(FOLDER / name)
    assert found, found
    sources = list((FOLDER / name).glob("source/*/*.py"))
    assert len({path.name for path in sources}) == 3
    assert all(path.read_bytes() == (FOLDER / path.name).read_bytes() for path in sources)


@pytest.mark.parametrize("name", RUNS)
def test_the_docs_table_is_that_of_the_runs(name):
    page = (ROOT / "docs" / "results" / "libraries.md").read_text(encoding="utf-8")
    lines = [line.split("|")[1:] for line in re.findall(r"(?m)^\| `.*", page)]
    shown = {own[0].strip(" `"): own[2 + RUNS.index(name)].strip() for own in lines}
    assert {method: text for method, text in shown.items() if text} == {
        line.method: f"{line.score:.2f} [{line.score_low:.2f}, {line.score_high:.2f}]"
        for line in gecobench.load_results(FOLDER / name).ranking().itertuples()
    }
