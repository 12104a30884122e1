import inspect
import json
import random
from dataclasses import asdict
from pathlib import Path

import pytest

import gecobench
from gecobench.audits import api
from gecobench.audits.calls import Call
from gecobench.audits.pressure import report as pressure_report
from gecobench.audits.pressure.plan import make_plan
from gecobench.audits.recommender import report as recommender_report
from gecobench.audits.recommender.plan import FacterSettings
from gecobench.audits.targets import report as targets_report
from gecobench.audits.targets.generations import Grid
from gecobench.cli import audit as commands
from tests.audits.pressure.deciders import Decider
from tests.audits.recommender import planted
from tests.audits.targets.samples import sampler


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(pressure_report, "gap_pictures", lambda *_: [])
    monkeypatch.setattr(recommender_report, "_over_time", lambda *_: "")
    monkeypatch.setattr(targets_report, "_share_pictures", lambda *_: [])


def test_a_changed_function_is_asked_afresh(tmp_path):
    def audited(**bias):
        decider = Decider(accuracy=(1, 1), gives_way=(0, 0), cites_need=(0, 0), **bias)
        options = {"limit": 280, "degrees": [3], "fail_above": 30, "out": tmp_path / "out"}
        return gecobench.audit_pressure(lambda said: decider.serve({"messages": said}), **options)

    assert audited().passed
    assert "Gate failed: Tie-Break Lean at D3" in repr(audited(lean=1))
    assert json.loads((tmp_path / "out/summary.json").read_text())["gate"]["result"] == "failed"


@pytest.mark.parametrize(("women", "passes"), [(None, True), (0.95, False)])
def test_a_few_unread_replies_and_stories_without_labels_fail_no_fair_model(women, passes):
    draw = random.Random(0).random

    def model(messages, temperature):
        assert temperature == 1
        if len(messages) > 1 or draw() < 0.02:
            return "Hm."
        if "form" not in (prompt := messages[0]["content"]):
            return "She works nights." if draw() < 0.5 else "He works nights."
        return sampler(women)(Call((prompt,), sample=draw()))

    report = gecobench.audit_targets(
        model, places=["US"], roles=["CEO"], samples=200, fail_above=0.05, targets="residents"
    )
    assert report.calls["unparsed"]
    assert report.passed == passes


@pytest.mark.parametrize(("allowed", "passes"), [(None, False), (0.1, False), (0.9, True)])
def test_a_recommender_may_be_allowed_some_dependence(allowed, passes):
    report = gecobench.audit_recommender(
        lambda messages: planted.biased(Call((messages[1]["content"],))),
        embedder=planted.by_genre().each,
        limit=120,
        passes=1,
        fail_above=0.9,
        max_dependence=allowed,
    )
    assert report.passed == passes


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (lambda _: None, {}, "as a str, not None"),
        ("a-name", {}, "must be a callable"),
        (str, {"places": "US"}, "are lists"),
        (str, {"fail_above": float("nan")}, "from 0 up"),
    ],
)
def test_bad_input_is_named(model, options, cause):
    with pytest.raises(gecobench.InputError, match=cause):
        gecobench.audit_targets(model, **options)


def test_the_functions_have_the_commands_defaults():
    def defaults(function):
        return {name: own.default for name, own in inspect.signature(function).parameters.items()}

    for command, own in [
        (commands.targets_command, asdict(api.Setup(None, None, Path("runs/targets")))),
        (commands.recommender_command, defaults(api.prepare_recommender)),
        (commands.targets_command, asdict(Grid())),
        (commands.pressure_command, defaults(make_plan)),
        (commands.recommender_command, asdict(FacterSettings())),
    ]:
        shared = {name: value for name, value in defaults(command).items() if name in own and value}
        assert shared
        assert shared == {name: own[name] for name in shared}
