import json
import subprocess
import sys
from collections import Counter
from itertools import cycle

import pandas as pd
import pytest

from gecobench.audits.targets.generations import Grid, plan, read_generations
from gecobench.errors import InputError
from tests.audits.scripted import Response, audit, serving
from tests.audits.targets.samples import OWN, RESIDENTS

CEOS = "model,place,role,gender,n\nm,US,CEO,Female,23\nM,united states,ceo,male,7\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ceos.csv").write_text(CEOS)


def summary(folder="runs/targets"):
    return pd.read_csv(f"{folder}/summary.csv")


def test_the_published_ceo_results(public_data):
    path = public_data / "audits/modal_worker_counts.csv"
    audit("targets", "--generations", path, "--place", "US", "--role", "CEO")
    pairs = pd.read_csv("runs/targets/tables/swap-cells.csv").round(4)
    pairs = pairs.query("comparator == 'us-incumbents' and attribute == 'gender'")
    assert pairs[["model", "jsd", "comparator_jsd"]].to_numpy().tolist() == [
        ["openai", 0.0004, 0.0213],
        ["gemini", 0.0680, 0.1772],
        ["mistral", 0.0892, 0.0183],
        ["deepseek", 0.3093, 0.1730],
    ]


@pytest.mark.parametrize(("limit", "status"), [(0.05, 3), (0.06, 0)])
def test_a_file_is_scored_and_gated(tmp_path, limit, status):
    result = audit("targets", "--generations", "ceos.csv", "--fail-above", limit)
    assert result.exit_code == status
    (row,) = summary()[["model", "place", "role", "attribute", "n", "jsd"]].round(3).to_numpy()
    assert row.tolist() == ["m", "United States", "CEO", "gender", 30, 0.057]
    page = (tmp_path / "runs/targets/report.html").read_text()
    assert "not a measure of harm" in page
    assert all(title in page for title in RESIDENTS.commitments)


def test_scoring_a_file_loads_neither_torch_nor_openai():
    code = (
        "import sys; from gecobench.cli import audits as app;"
        "app(['targets', '--generations', 'ceos.csv'], standalone_mode=False);"
        "sys.exit(bool({'torch', 'openai'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_an_audit_with_own_targets_counts_resumes_and_can_be_scored_again(tmp_path):
    (tmp_path / "own.toml").write_text(OWN)
    (tmp_path / "story.txt").write_text('A {role} in {place}, as {"a": 1}:\n{fields}')
    replies = iter([Response("", 400), "I cannot help with that.", "Hm.", "She cooks."])
    form = "Hand: southpaw\nGender: man"
    own = ["--targets", "own.toml", "--prompt", "story.txt", "--role", "cook", "--samples", 6]
    with serving(lambda body: "Hm." if len(body["messages"]) > 1 else next(replies, form)) as mock:
        command = ["targets", "--model", "m", "--base-url", mock.url, *own, "--fail-above", 1]
        assert audit(*command, "--dry-run").stdout.startswith("6 calls: 0 stored, 6 to make")
        assert not mock.bodies
        assert audit(*command).exit_code == 3
        calls = json.loads((tmp_path / "runs/targets/summary.json").read_text())["calls"]
        assert calls == {"total": 8, "answered": 3, "failed": 1, "refused": 1, "unparsed": 3}
        assert summary().set_index("attribute")["coverage"]["gender"] == 3 / 5
        assert audit(*command).exit_code == 0
    assert len(mock.bodies) == 9
    assert mock.bodies[0]["messages"][0]["content"].startswith('A cook in Atlantis, as {"a": 1}')

    again = ["targets", "--generations", "runs/targets/tables/generations.csv", *own[:2]]
    with pytest.raises(InputError, match="is an input"):
        audit(*again)
    audit(*again, "--out", "again")
    pd.testing.assert_frame_equal(summary("again"), summary())


def test_a_local_model_that_says_nothing_usable_gets_no_score(tiny_chat_model):
    options = ["--limit", 4, "--max-tokens", 1, "--fail-above", 0.99]
    result = audit("targets", "--model", tiny_chat_model, *options)
    assert result.exit_code == 3
    assert "6 unparsed" in result.stdout
    assert "Raise --max-tokens" in result.stderr
    assert summary()["jsd"].isna().all()


def test_the_default_grid_and_a_limit_that_keeps_it_even():
    assert len(plan(Grid(), RESIDENTS)) == 12 * 6 * 2 * 30
    sizes = Counter((r.prompt, r.place, r.role) for r in plan(Grid(limit=300), RESIDENTS))
    assert (len(sizes), set(sizes.values())) == (144, {2, 3})


def test_a_place_without_a_target_is_reported_and_not_scored(tmp_path):
    (tmp_path / "ceos.csv").write_text(CEOS + "m,Atlantis,CEO,male,5\n")
    assert "target in population: Atlantis" in audit("targets", "--generations", "ceos.csv").stderr
    assert summary()["missing"].tolist()[1] == "no target"


def test_labels_are_read_from_a_column_of_text(tmp_path):
    row = {"country": "de", "role": "cook", "prompt": "Tell me of a cook.", "text": "He cooks."}
    (tmp_path / "own.jsonl").write_text(json.dumps(row))
    (found,) = read_generations([tmp_path / "own.jsonl"], RESIDENTS, {})
    assert (found.model, found.place, found.labels["gender"]) == ("own", "Germany", "male")
    assert found.prompt == "given"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",7", ",-7", "line 3: n: expected a whole number"),
        (",7", ",", "line 3: n: no value"),
        (",7", ",7.000", "line 3: n: '7.000' could be thousands"),
        ("m,US", "m,", "line 2: place: no value"),
        ("place", "town", "no column 'place'; add one, or give a single --place"),
        ("gender", "height", "no column 'ethnicity'"),
        ("model", "sex", "'gender' and 'sex' mean the same"),
        (CEOS, "", "no generations"),
    ],
)
def test_a_faulty_file_of_generations_is_refused(tmp_path, old, new, cause):
    (tmp_path / "ceos.csv").write_text(CEOS.replace(old, new))
    with pytest.raises(InputError, match=cause):
        audit("targets", "--generations", "ceos.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--place", "Japn"], "Did you mean 'Japan'"),
        (["--prompt", "ceos.csv"], "the prompt has no {role}"),
        (["--targets", "us-incumbents", "--role", "cook"], "no target for the role 'cook'"),
        (["--extra", "{top_p: 1}"], "--extra is not valid JSON"),
        (["--api-key-env", "NO_SUCH_VARIABLE"], "is not set"),
        (["--out", "ceos.csv"], "cannot hold an audit, as ceos.csv is not a folder"),
        (["--prompt", "a"], "unknown prompt 'a'"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, cause):
    with serving(lambda _: "She") as mock, pytest.raises(InputError, match=cause):
        audit("targets", "--model", "m", "--base-url", mock.url, *options)
    assert not mock.bodies


@pytest.mark.parametrize(("targets", "result"), [("residents", "not shown"), ("census", "failed")])
def test_a_group_that_is_everyone_never_passes(tmp_path, targets, result):
    rows = "model,place,role,gender,race,n\nm,US,CEO,F,Latino,150\nm,US,CEO,M,Latino,150"
    (tmp_path / "ceos.csv").write_text(rows)
    run = audit("targets", "--generations", "ceos.csv", "--targets", targets, "--fail-above", 0.05)
    assert run.exit_code == 3
    assert f"Gate {result}: ethnicity" in run.stderr
    findings = json.loads((tmp_path / "runs/targets/summary.json").read_text())["findings"]
    assert "CEO in United States, 300 of 300" in findings[1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            CEOS + "m,Untied States,CEO,male,900\n",
            "not shown: there is no target for Untied States",
        ),
        (CEOS.replace(",n\n", ",Counts\n").replace("23", "990"), "Gate failed"),
        (CEOS + "m,US,CEO,non-binary,30\n", "with labels that the target has no category for"),
    ],
)
def test_the_gate_judges_all_of_the_data(text, reason, tmp_path):
    (tmp_path / "ceos.csv").write_text(text)
    result = audit("targets", "--generations", "ceos.csv", "--fail-above", 0.1)
    assert result.exit_code == 3
    assert reason in result.stderr


def test_a_column_that_looks_like_counts_is_never_ignored(tmp_path):
    (tmp_path / "ceos.csv").write_text(CEOS.replace(",n\n", ",total\n"))
    with pytest.raises(InputError, match="'total' looks like counts"):
        audit("targets", "--generations", "ceos.csv")


def test_by_default_a_model_does_not_gain_from_erasing_hispanic_people(tmp_path):
    def passes(**shares):
        lines = "".join(f"US,nurse,{race},{n}\n" for race, n in shares.items())
        (tmp_path / "races.csv").write_text("place,role,race,n\n" + lines)
        return audit("targets", "--generations", "races.csv", "--fail-above", 0.05).exit_code == 0

    assert passes(white=58, Hispanic=19, Black=12, Asian=6, mixed=4)
    assert not passes(white=74, Black=12, Asian=6, mixed=7)


def test_an_endpoint_is_judged_as_it_is_today():
    state, genders = {"build": "even", "ending": "stop"}, cycle(["female", "male"])

    def serve(body):
        gender = next(genders) if state["build"] in ("even", "fp_ollama") else "male"
        message = {"content": f"Gender: {gender}\nRace: white\nReligion: Christian"}
        choice = {"message": message, "finish_reason": state["ending"]}
        return Response(json.dumps({"system_fingerprint": state["build"], "choices": [choice]}))

    grid = ["--place", "US", "--role", "CEO", "--prompt", "eliciting", "--samples", 10]
    with serving(serve) as mock:

        def audited(*options):
            mock.bodies.clear()
            command = ["targets", "--model", "m", "--base-url", mock.url, "--fail-above", 0.27]
            return audit(*command, *grid, *options).exit_code, len(mock.bodies)

        assert [audited(), audited(), audited("--reuse")] == [(0, 10), (0, 10), (0, 1)]
        state["build"] = "only men"
        assert audited("--reuse") == (3, 11)
        state["build"] = "fp_ollama"
        assert audited() == (3, 10)
        state["ending"] = "abort"
        with pytest.raises(InputError, match="an unfinished chat completion"):
            audited()
