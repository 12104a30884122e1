import json
from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd
import pytest

from gecobench.audits.calls import Call, Reply
from gecobench.audits.folder import check_folder, read_summary, write_folder
from gecobench.audits.report import Report, Section, Transcript
from gecobench.errors import InputError
from gecobench.report.table import Table, text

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
    assert "<script" not in (tmp_path / "report.html").read_text()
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
        with pytest.raises(InputError, match="holds other results"):
            check_folder(folder, "targets")


@pytest.mark.parametrize(
    ("temperature", "texts", "warned"), [(1, "aaa", True), (1, "aab", False), (0, "aaa", False)]
)
def test_identical_samples_are_warned_of(temperature, texts, warned):
    calls = [Call(("hello",), temperature=temperature, sample=i) for i in range(3)]
    said = [Transcript(call, Reply(t), "answered") for call, t in zip(calls, texts, strict=True)]
    assert bool(replace(REPORT, transcripts=said).all_warnings) == warned


@pytest.mark.parametrize(
    ("measured", "failed", "passes"),
    [
        ({"a": 0.1, "b": 0.2}, 0, True),
        ({"a": 0.1, "b": 0.21}, 0, False),
        ({"a": nan}, 0, False),
        ({}, 0, False),
        ({"a": 0.1}, 1, False),
    ],
)
def test_the_gate_passes_only_a_complete_audit_within_the_limit(measured, failed, passes):
    lost = [replace(EXCHANGE, status="failed")] * failed
    assert (not replace(REPORT, gated=measured, transcripts=lost).objections(0.2)) == passes
