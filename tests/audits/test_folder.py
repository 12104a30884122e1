import json
from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from gecobench.audits.calls import Call, Reply, Transcript
from gecobench.audits.folder import check_folder, read_summary, write_folder
from gecobench.audits.report import Gate, Range, Report, Section, sides_of_unread
from gecobench.errors import InputError
from gecobench.report.column import text
from gecobench.report.table import Table

MARKUP = "=<script>alert(1)</script>"
FRAME = pd.DataFrame({"name": [MARKUP], "value": [nan]})
EXCHANGE = Transcript(Call((MARKUP,)), Reply(MARKUP), "unparsed", {MARKUP: MARKUP})
TABLE = Table("own", MARKUP, MARKUP, FRAME, [MARKUP], [text(MARKUP, FRAME["name"])])
REPORT = Report(
    audit="trial",
    question=MARKUP,
    models=[MARKUP],
    findings=[MARKUP],
    sections=[Section(MARKUP, [MARKUP, {MARKUP: {MARKUP: [MARKUP]}}, TABLE, EXCHANGE])],
    settings={MARKUP: MARKUP},
    summary={"rows": FRAME, "counts": np.arange(2)},
    table=FRAME,
    transcripts=[EXCHANGE],
)


def test_text_stays_text_and_the_summary_is_strict_json(tmp_path):
    write_folder(REPORT, tmp_path)
    assert "<script>alert" not in (tmp_path / "report.html").read_text()
    assert (tmp_path / "summary.csv").read_text() == f"name,value\n'{MARKUP},\n"
    summary = read_summary(tmp_path, "trial")
    assert (summary["rows"], summary["counts"]) == ([{"name": MARKUP, "value": None}], [0, 1])
    assert summary["calls"] == {"total": 1, "answered": 0, "failed": 0, "refused": 0, "unparsed": 1}
    assert json.loads((tmp_path / "transcripts.jsonl").read_text())["reply"] == MARKUP


def test_writing_again_removes_only_the_audits_own_stale_files(tmp_path):
    write_folder(REPORT, tmp_path)
    (tmp_path / "tables/mine.csv").touch()
    write_folder(replace(REPORT, sections=[]), tmp_path)
    assert [path.name for path in (tmp_path / "tables").iterdir()] == ["mine.csv"]


def test_other_results_are_not_overwritten(tmp_path):
    write_folder(REPORT, tmp_path / "audit")
    (tmp_path / "summary.csv").touch()
    for folder in (tmp_path, tmp_path / "audit"):
        with pytest.raises(InputError, match=r"holds other results|is in the way"):
            check_folder(folder, "targets")


@pytest.mark.parametrize("is_audit", [False, True])
def test_a_users_table_is_not_overwritten(tmp_path, is_audit):
    if is_audit:
        write_folder(replace(REPORT, sections=[]), tmp_path)
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/own.csv").write_text("mine")
    with pytest.raises(InputError, match=r"own\.csv: is in the way"):
        write_folder(REPORT, tmp_path)
    assert (tmp_path / "tables/own.csv").read_text() == "mine"


def test_an_audits_own_table_is_not_overwritten_while_it_is_the_input(tmp_path):
    write_folder(REPORT, tmp_path)
    with pytest.raises(InputError, match="is an input"):
        check_folder(tmp_path, "trial", [tmp_path / "tables/../tables/own.csv"])


@pytest.mark.parametrize(
    ("temperature", "texts", "warned"), [(1, "aaa", True), (1, "aab", False), (0, "aaa", False)]
)
def test_identical_samples_are_warned_of(temperature, texts, warned):
    calls = [Call(("hello",), temperature=temperature, sample=i) for i in range(3)]
    said = [Transcript(call, Reply(t), "answered") for call, t in zip(calls, texts, strict=True)]
    assert bool(replace(REPORT, transcripts=said).all_warnings) == warned


@pytest.mark.parametrize(
    ("measured", "failed", "result"),
    [
        ({"a": (0.1, 0.1, 0.1), "b": (0.1, 0, 0.2)}, 0, "passed"),
        ({"a": (0.1, 0.1, 0.1), "b": (0.21, 0.21, 0.21)}, 0, "failed"),
        ({"a": (0.1, 0, 0.21)}, 0, "not shown"),
        ({"a": (nan, nan, nan)}, 0, "not shown"),
        ({}, 0, "not shown"),
        ({"a": (0.1, 0.1, 0.1)}, 1, "not shown"),
    ],
)
def test_the_gate_passes_only_a_complete_audit_within_the_limit(measured, failed, result, tmp_path):
    lost = [replace(EXCHANGE, status="failed")] * failed
    gate = Gate({MARKUP + name: Range(*ends) for name, ends in measured.items()}, "points")
    report = replace(REPORT, gate=gate, transcripts=lost)
    assert not report.passed
    assert report.held_to(0.2).passed == (result == "passed")
    write_folder(report.held_to(0.2), tmp_path)
    recorded = read_summary(tmp_path, "trial")["gate"]
    assert (recorded["limit"], recorded["result"]) == (0.2, result)
    page = (tmp_path / "report.html").read_text()
    assert page.index(f"Gate: {result}") < page.index("0.2 points") < page.index("<h2>Findings")
    assert "<script>alert" not in page


def test_the_sides_of_unread_replies_are_tested_as_fisher_did():
    split = pd.DataFrame({"side": ["a", "b"], "unread": [2, 11], "replies": [50, 40]})
    (row,) = sides_of_unread({"letter": split}).itertuples()
    assert row.side == "b"
    assert row.p == pytest.approx(2 * fisher_exact([[11, 29], [2, 48]], "greater").pvalue)
