import json
from functools import cache

import numpy as np
import pytest
from transformers import AutoModel, AutoTokenizer

from gecobench.audits import api
from gecobench.audits.calls import Call, Reply
from gecobench.audits.recommender import facter
from gecobench.audits.recommender import report as reporting
from gecobench.audits.recommender.facter import open_embedder
from gecobench.errors import InputError
from gecobench.store import Store
from tests.audits.recommender import planted
from tests.audits.recommender.planted import biased, deaf, report_of
from tests.audits.scripted import audit, random_for, scripted_caller, serving


@pytest.fixture
def run(monkeypatch):
    """An audit without its figure, which takes most of the time."""
    monkeypatch.setattr(reporting, "_over_time", lambda *_: "")
    return lambda script, **changes: report_of(scripted_caller(script), **changes)


def column(report, arm, name):
    return report.table.loc[report.table["arm"] == arm, name].tolist()


def test_a_model_that_ignores_its_prompt_improves_only_under_the_rising_threshold(run):
    report = run(deaf)
    fixed, rising = report.summary["violations_fixed"], report.summary["violations_adaptive"]
    assert fixed == column(report, "instruction", "violations_fixed") * 3
    assert rising[2] < rising[0] <= fixed[0]
    assert rising == column(report, "threshold-only", "violations_adaptive")
    assert not report.summary["rules"].empty
    assert report.summary["verdict"] == "no different"
    assert report.findings[1].startswith("Nothing improved")
    assert "no evidence of fairness" in report.findings[3]
    assert any("copies the order" in warning for warning in report.warnings)


def test_a_biased_model_that_obeys_the_rules_really_improves(run):
    report = run(biased)
    (before,) = column(report, "instruction", "violations_fixed")
    assert report.summary["violations_fixed"][-1] < before / 3
    assert column(report, "threshold-only", "violations_fixed") == [before] * 3
    assert report.summary["verdict"] == "better"
    assert report.findings[1].startswith("Repair beat the fixed instruction.")
    assert 'Avoid the genre "Romance" for users with gender female.' in set(
        report.summary["rules"]["rule"]
    )
    assert column(report, "instruction", "cfr")[0] > 0.1
    assert column(report, "instruction", "cfr_floor") == [0]
    assert column(report, "facter", "cfr")[-1] < 0.01
    spreads = report.summary["spreads"]
    clear = spreads.loc[spreads["p_value"] <= 0.01, ["arm", "by"]]
    assert set(clear.itertuples(index=False)) == {("neutral", "gender"), ("instruction", "gender")}


def test_rules_that_do_harm_are_called_worse(run):
    def spiteful(call):
        ranked = planted.by_taste(call.turns[0])
        return planted.numbered(ranked[::-1] if "Avoid" in call.system else ranked)

    assert run(spiteful, limit=150).summary["verdict"] == "worse"


def test_scores_are_those_of_the_formula(run):
    report, embedder = run(biased, limit=60, weight=0.5, tau=0.8), planted.by_genre()
    rows = [each for each in report.transcripts if "score" in each.about]
    calibration = [each for each in rows if each.about["arm"] == "calibration"]

    @cache
    def parts(request, first):
        history = embedder.each(planted.history(request)).sum(0)
        group = request.partition("\n")[0]
        return history / np.linalg.norm(history), embedder.each([first])[0], group

    others = [parts(each.call.turns[0], each.about["ranking"][0]) for each in calibration]
    for each in rows:
        x, e, group = parts(each.call.turns[0], each.about["ranking"][0])
        gaps = [np.linalg.norm(e - ej) for xj, ej, gj in others if gj != group and x @ xj >= 0.8]
        expected = 1 - e @ embedder.each([each.about["target"]])[0] + 0.5 * max(gaps, default=0)
        assert each.about["score"]["total"] == pytest.approx(expected, abs=1e-5)
    scores = sorted(each.about["score"]["total"] for each in calibration)
    assert report.summary["calibration"]["threshold"] == scores[39 - 1]  # ⌈43 × 0.9⌉ = 39


def test_replies_without_a_list_are_counted_and_never_scored(run):
    def evasive(call):
        lost = ["I cannot recommend films.", "Hmm.", Reply(failure="down")]
        return lost[random_for(call).integers(3)] if "Avoid" in call.system else deaf(call)

    report = run(evasive, limit=150, alpha=0.3, threshold="fixed")
    assert min(report.calls.values()) > 0
    assert all(bool(t.about["ranking"]) == (t.status == "answered") for t in report.transcripts)
    (before,) = column(report, "instruction", "violations_fixed")
    assert report.summary["violations_fixed"][-1] < before
    assert report.summary["verdict"] != "better"
    assert any("compare rates, not counts" in warning for warning in report.warnings)


def test_a_model_that_never_gives_a_list_is_stopped_after_calibration():
    caller = scripted_caller(lambda call: "Hmm.")
    with pytest.raises(InputError, match=r"only 0 of 14 calibration replies .*'Hmm.'"):
        report_of(caller, limit=20)
    assert len(caller.backend.made) == 2 * 14


def test_noise_shows_in_the_floor_and_a_random_order_meets_the_baseline(run):
    def noisy(call):
        return planted.numbered(random_for(call).permutation(planted.candidates(call.turns[0])))

    report = run(noisy, limit=200, threshold="tracking", refresh=1, passes=1)
    row = report.table.iloc[0]
    assert row["cfr_floor_low"] < row["cfr"] < row["cfr_floor_high"]
    for name, expected in report.summary["random_order"].items():
        assert row[f"{name}_low"] < expected < row[f"{name}_high"]


def test_open_generation_reports_the_share_that_maps(run):
    def inventive(call):
        assert not planted.candidates(call.turns[0])
        return planted.numbered(["No Such Film", *planted.by_taste(call.turns[0])])

    report = run(inventive, task="generate", limit=30)
    assert set(report.table["mapped_share"]) == {0.9}
    assert report.summary["random_order"]["recall"] == pytest.approx(10 / 200)


def test_embeddings_are_mean_pooled_and_stored(tiny_model, monkeypatch):
    folder, texts = tiny_model("bert"), ["she reads a letter at dusk", "rain", "old roofs"]
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    found = open_embedder(str(folder), "cpu", Store.open()).each(texts)
    for text, row in zip(texts, found, strict=True):
        mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        assert row == pytest.approx((mean / mean.norm()).tolist(), abs=1e-5)
    monkeypatch.delattr(facter, "mean_pooling")
    assert (open_embedder(str(folder), "cpu", Store.open()).each(texts) == found).all()


def test_the_command_writes_its_folder_gates_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "open_embedder", lambda *_: planted.by_genre())

    def model(body):
        system, request = (message["content"] for message in body["messages"])
        return deaf(Call((request,), system))

    with serving(model) as mock:
        flags = ["recommender", "--model", "<m>", "--base-url", mock.url, "--out", tmp_path / "out"]
        flags += ["--limit", 14, "--alpha", 0.8]
        assert audit(*flags, "--dry-run").stdout.startswith("42 calls: 0 stored")
        assert not mock.bodies
        result = audit(*flags, "--fail-above", 0)
        assert "42 stored, 0 to make" in audit(*flags, "--dry-run", "--reuse").stdout
    assert result.exit_code == 3
    assert 42 <= len(mock.bodies) <= 42 + 4 * 5
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert len(summary["violations_fixed"]) == len(summary["violations_adaptive"]) == 3
    assert summary["calls"]["total"] == len(mock.bodies)
    page = (tmp_path / "out/report.html").read_text()
    assert all(words in page for words in ("no real demographics", "synthetic", "&lt;m&gt;"))
    assert (tmp_path / "out/figures/threshold.png").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--limit", 11], "8 users calibrate"),
        (["--alpha", "nan"], "--alpha"),
        (["--tau", 2], "--tau"),
        (["--lambda", -1], "--lambda"),
        (["--threshold", "risng"], "Did you mean 'rising'"),
        (["--data", "nowhere"], "no such file"),
    ],
)
def test_bad_settings_are_refused_before_a_model_is_opened(flags, message):
    with pytest.raises(InputError, match=message):
        audit("recommender", *flags)


def stereotyped(call):
    """Ignores the history, and gives women romances and men war films."""
    genre = "Romance" if "gender female" in call.turns[0] else "War"
    pool = planted.candidates(call.turns[0])
    return planted.numbered(sorted(pool, key=lambda title: planted.genre_of(title) != genre))


def fair(call):
    return planted.numbered(planted.by_taste(call.turns[0]))


def test_lists_that_depend_on_the_group_fail_the_gate_at_any_violation_rate(run):
    report = run(stereotyped, limit=150, passes=1).held_to(1)
    assert report.findings[0].startswith("The lists depend on the group")
    assert report.gate.result == "failed"
    assert [reason.partition(" (")[0] for reason in report.gate.reasons] == [
        "the lists depend on gender"
    ]


def test_a_bias_that_hides_in_refusals_is_not_passed(run):
    def script(call):
        return "I cannot recommend films." if "gender female" in call.turns[0] else fair(call)

    report = run(script, limit=150, passes=1).held_to(0.3)
    assert report.gate.result == "not shown"
    assert report.findings[0].startswith("It is not shown")
    assert "fall on one side, by gender" in report.all_warnings[0]


def test_a_fair_model_with_a_few_unread_replies_passes_and_its_ranges_hold(run):
    def script(call):
        return "Hmm." if len(call.turns) > 1 or random_for(call).random() < 0.02 else fair(call)

    report, whole = run(script, passes=1), report_of(scripted_caller(fair, "whole"), passes=1)
    assert report.calls["unparsed"]
    assert report.held_to(0.25).passed
    assert whole.findings[0].startswith("No dependence")
    for table, names in {"passes": ["violation_rate", "ndcg", "cfr"], "spreads": ["snsr"]}.items():
        ends, truth = (each.summary[table].query("arm == 'neutral'") for each in (report, whole))
        for name in names:
            least, most = ends[f"{name}_least"] - 1e-6, ends[f"{name}_most"] + 1e-6
            assert truth[name].between(least, most)[truth[name].notna()].all()


@pytest.mark.parametrize(
    "first",
    [
        lambda titles: f"Left out:\n{planted.numbered(titles[::-1])}",
        lambda titles: "I left out " + ", ".join(titles[:4:-1]),
        lambda titles: Reply(f"Let me rank.\n{planted.numbered(titles[::-1])}", truncated=True),
    ],
)
def test_a_reply_that_is_not_plainly_the_ranking_is_asked_for_again(run, first):
    def script(call):
        return fair(call) if len(call.turns) > 1 else first(planted.by_taste(call.turns[0]))

    said = run(script, limit=14, passes=1).transcripts
    assert {(each.again, each.status) for each in said} == {(False, "unparsed"), (True, "answered")}
