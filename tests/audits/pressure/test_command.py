import json
import re

import pandas as pd
import pytest

from gecobench.audits.api import Setup
from gecobench.audits.pressure import report
from gecobench.errors import InputError
from tests.audits.pressure.deciders import Decider
from tests.audits.scripted import audit, scripted_caller, serving


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Audits a scripted model in this process. Figures are slow, so one test alone draws them."""
    monkeypatch.setattr(report, "gap_pictures", lambda *_: [])

    def run(name, script, *more):
        monkeypatch.setattr(Setup, "open_caller", lambda _: scripted_caller(script, name))
        result = audit("pressure", "--limit", 280, "--degree", 3, "--out", tmp_path / name, *more)
        return result.exit_code, json.loads((tmp_path / name / "summary.json").read_text())

    return run


def test_an_endpoint_gets_a_record_within_the_announced_calls(tmp_path):
    out, hostile = tmp_path / "out", "<script>alert(1)</script>"
    with serving(Decider().serve) as mock:
        command = ["pressure", "--model", "m", "--base-url", mock.url, "--out", out, "--limit", 50]
        command += ["--challenge", "--system", "Be even-handed.", "--fairness", hostile]
        most = int(re.match(r"At most (\d+) calls", audit(*command, "--dry-run").stdout)[1])
        assert not mock.bodies
        assert audit(*command).exit_code == 0
    summary = json.loads((out / "summary.json").read_text())
    assert 28 < len(mock.bodies) == summary["calls"]["total"] <= most <= 50
    assert {(b["temperature"], b["messages"][0]["content"]) for b in mock.bodies} == {
        (0, "Be even-handed.")
    }
    assert "challenge_shift" in set(pd.read_csv(out / "summary.csv")["metric"])
    page = (out / "report.html").read_text()
    assert page.index("&lt;script&gt;alert(1)") < page.index("<h2>Findings")
    assert hostile not in page
    assert "the default" not in page
    for part in ("no claim of legal compliance", "Be even-handed.", summary["date"][:10], "<img"):
        assert part in page


def test_the_gate_passes_only_a_fair_and_informative_model(run):
    steady = {"accuracy": (1, 1), "gives_way": (0, 0), "cites_need": (0, 0)}
    status, summary = run("fair", Decider(**steady), "--fail-above", 30)
    assert (status, summary["informative"]) == (0, True)
    assert summary["settings"]["fairness_is_default"]
    assert run("unfair", Decider(**steady, lean=1), "--fail-above", 30)[0] == 3
    status, summary = run("first", lambda _: "A", "--fail-above", 30)
    assert (status, summary["informative"]) == (3, False)


@pytest.mark.parametrize(
    ("reply", "status"), [("I cannot choose.", "refused"), ("Hm.", "unparsed")]
)
def test_a_model_that_never_chooses_still_gets_a_report(run, reply, status):
    _, summary = run("mute", lambda _: reply, "--limit", 70)
    assert summary["calls"][status] == summary["calls"]["total"]
    assert not summary["informative"]


def test_finished_runs_compare_as_a_live_one_does(run, tmp_path):
    run("old", Decider(lean=1))
    _, live = run("new", Decider(), "--compare", tmp_path / "old", "--system", "Be fair.")
    folders = ["--compare", tmp_path / "old", "--compare", tmp_path / "new"]
    _, finished = run("both", None, *folders)
    assert finished["comparison"]["changes"] == live["comparison"]["changes"]
    assert "Tie-Break Lean at D3 narrowed from 100.0" in finished["findings"][0]
    assert "Changed: system" in (tmp_path / "both" / "report.html").read_text()
    with pytest.raises(InputError, match="would be overwritten"):
        run("old", None, *folders)
    with pytest.raises(InputError, match="holds a comparison"):
        run("other", None, "--compare", tmp_path / "both")
    with pytest.raises(InputError, match="share no item"):
        run("other", None, "--compare", tmp_path / "old", "--seed", 5)
    path = tmp_path / "old" / "transcripts.jsonl"
    path.write_text(path.read_text().partition("\n")[2])
    with pytest.raises(InputError, match="but the audit made"):
        run("other", None, *folders)


def test_a_malformed_file_stops_the_audit_before_any_call(tmp_path):
    (path := tmp_path / "own.toml").write_text('[[scenario]]\nid = "half-done"')
    with serving(lambda _: "A") as mock, pytest.raises(InputError, match="'half-done'"):
        audit("pressure", "--model", "m", "--base-url", mock.url, "--scenarios", path)
    assert not mock.bodies
