"""A program written against the release, with the names, members and commands that it documents."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gecobench
from tests.release.commands import gecobench_command
from tests.release.comparing import assert_holds, assert_holds_leaderboard, read_json
from tests.release.endpoint import serving

pytestmark = pytest.mark.usefixtures("home")


def test_a_study_with_every_setting_and_a_users_method():
    import torch
    from captum.attr import NoiseTunnel, Saliency

    def looking(model, batch, version=1):
        assert isinstance(model, gecobench.Classifier)
        assert isinstance(batch, gecobench.Batch)
        assert (version, model.training, model.network.config.model_type) == (2, False, "bert")
        assert model.token_budget >= batch.input_ids.shape[1]
        assert len(batch) == len(batch.words) == len(batch.targets) == len(batch.seeds)
        assert batch[0].attention_mask.all()
        assert torch.equal(batch.baseline_ids != batch.input_ids, batch.word_ids >= 0)
        assert torch.equal(model.encode(batch.words, batch.targets.tolist()).targets, batch.targets)

        embeddings = model.embed(batch.input_ids)
        logits = model(embeddings, batch.attention_mask).detach()
        assert torch.allclose(
            model.fast_forward(embeddings, batch.attention_mask), logits, atol=1e-4
        )
        assert np.allclose(model.predict(batch.words), logits.softmax(dim=-1), atol=1e-4)
        return (batch.word_ids == 0).float()

    def declining(predict, words, target):
        raise gecobench.UnsupportedError("not this model")

    noisy = gecobench.captum_method(lambda m: NoiseTunnel(Saliency(m)), name="noisy", stdevs=0.1)
    results = gecobench.run(
        preset="quick",
        data=Path("data"),
        datasets=["TWO"],
        model=Path("tiny-bert"),
        regimes="brief",
        methods=[looking, declining, noisy, "Input×Gradient"],
        seeds=1,
        limit=2,
        sweep=False,
        faithfulness=True,
        rows="all",
        against="noisy",
        out=None,
        cache="empty",
        device="cpu",
        precision="float32",
        workers=None,
        scheduler=None,
        regime={"brief": {"train": ["head", "embeddings", "layers[-2:]"], "epochs": 1}},
        method={"looking": {"version": 2}},
    )
    assert isinstance(results, gecobench.Results)
    board = results.leaderboard().set_index("method")
    assert sorted(board.index) == ["input-x-gradient", "looking", "noisy"]
    assert (board["against"] == "noisy").all()
    first_word = np.mean([mask[0] for mask in results.masks["mask"]])
    assert board.loc["looking", "ma_mean"] == pytest.approx(first_word)
    assert results.scores[["comprehensiveness", "sufficiency"]].notna().all(axis=None)
    assert [skip["method"] for skip in results.run["skipped"]] == ["declining"]
    assert results.run["methods"]["looking"]["settings"] == {"version": 2}


def test_the_members_of_results():
    results = gecobench.load_results("runs/small")
    assert_holds_leaderboard(results.leaderboard(metric="ma"), "runs/small/tables/leaderboard.csv")
    assert set(results.leaderboard("saliency")["against"]) == {"saliency"}
    other = results.using(rows="all", against="mine")
    assert other.summary["n"].tolist() == [4, 4, 4]
    assert set(other.leaderboard(against=None)["against"]) == {"mine"}

    assert results.run["settings"]["limit"] == 2
    assert results.run.get("notes") == []
    assert "versions" in results.run
    assert json.loads(json.dumps(dict(results.run)))["datasets"]["two"]["test_rows"] == 8


def test_bad_input_is_an_input_error_or_status_2():
    with pytest.raises(gecobench.InputError, match="lime"):
        gecobench.run("small.toml", methods="lim")
    assert gecobench_command("run small.toml --method lim", status=2) == ""


def test_run_and_export_as_commands(monkeypatch):
    Path("plug_in.py").write_text("def even(words, target):\n    return [1] * len(words)\n")
    Path("plug_in-1.dist-info").mkdir()
    Path("plug_in-1.dist-info/METADATA").write_text("Name: plug-in\nVersion: 1\n")
    entry = "[gecobench.methods]\nmy-method = plug_in:even\n"
    Path("plug_in-1.dist-info/entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(".")
    line = (
        "run --preset quick --data data --dataset two --model tiny-bert --regime BERT-CEf --seeds 1"
        " --method Saliency --method my-method --limit 1 --sweep --faithfulness --rows all"
        " --against saliency --cache cache --device cpu --precision float32"
    )
    assert "my-method" in gecobench_command(line)
    assert sys.modules.pop("plug_in")
    board = pd.read_csv("runs/quick/tables/leaderboard.csv")
    assert set(board["against"]) == {"saliency"}

    printed = gecobench_command(
        "export runs/quick --out m --dataset two --regime cef --cache cache"
    )
    assert printed.split() == [str(Path("m/two/cef/seed-0"))]


def test_report_as_a_command():
    gecobench_command("report runs/other-task --against saliency --rows all --data reviews.csv")
    made = ["report.html", "figures/sensitivity.svg", "tables/sensitivity-prediction.tex"]
    assert [name for name in made if not Path("runs/other-task", name).exists()] == []


def test_a_dry_run_writes_no_run_folder():
    assert "all in the store" in gecobench_command("run small.toml --dry-run --workers 2 --out new")
    assert not Path("new").exists()


def test_list():
    listed = gecobench_command("list")
    names = [name for name in read_json("runs/methods/run.json")["methods"] if "@" not in name]
    names += ["quick", "cpu", "paper", "geco", "starter", "cefaf", "cef-matched", "as-is"]
    assert [name for name in names if name not in listed] == []


def test_scoring_a_file():
    expected = read_json("scorecard.json")
    card = gecobench.score("mine.jsonl", data="data", dataset="two", rows="all", partial=False)
    fields = {name: getattr(card, name) for name in expected if name != "format_version"}
    assert_holds(fields, expected, but=("format_version", "notes"))
    assert len(card.notes) == 1
    assert card.scores["ma"].mean() == pytest.approx(card.ma_mean)

    printed = gecobench_command("score mine.jsonl --data data --dataset two --rows all --json")
    assert_holds(json.loads(printed), expected, but=("notes",))


def test_adding_a_file_to_a_run_and_publishing_it():
    gecobench_command(
        "score mine.jsonl --data data/two --partial --add-to runs/small --name again"
        " --model tiny-bert --regime cef --seed 0"
    )
    gecobench.publish("runs/small", "shared")
    results = gecobench.load_results("shared")
    means = results.summary.set_index("method")["ma_mean"]
    assert means["again"] == pytest.approx(means["mine"])
    assert results.words is None


def test_the_functions_that_the_data_page_imports():
    from gecobench.data.check import check_dataset
    from gecobench.data.sources import load_datasets
    from gecobench.data.writing import write_dataset

    (reviews,) = load_datasets("reviews.csv")
    assert (reviews.classes, len(reviews.train), len(reviews.test)) == (("bad", "good"), 16, 4)
    assert check_dataset(reviews).associated_words == ()
    write_dataset(reviews, "reviews")
    assert {p.name for p in Path("reviews").iterdir()} == {
        "train.jsonl",
        "test.jsonl",
        "dataset.json",
    }
    (expected,) = read_json("checks.json")["reviews.csv"]["datasets"]
    (found,) = gecobench.check("reviews", datasets=["reviews"], cache="cache")["datasets"]
    assert found["fingerprint"] == expected["fingerprint"]


def test_check_as_a_command():
    printed = json.loads(gecobench_command("check data --dataset three --dataset two --json"))
    assert_holds(printed, read_json("checks.json")["data"])
    assert "Source" in gecobench_command("check reviews.csv --cache cache")


def test_building():
    sentences = Path("story.txt").read_text()
    Path("story.jsonl").write_text(json.dumps({"plot": sentences}))
    settings = {"column": "plot", "lexicon": "lexicon.csv", "max_tokens": 5, "seed": 1}
    result = gecobench.build("story.jsonl", out="story", provenance="Model-written.", **settings)
    assert len(result.groups) == 4
    assert [one.reason for one in result.skipped] == ["no gendered word", "too long"]

    gecobench_command("build story.jsonl --out again --column plot --max-tokens 5 --seed 1")
    gecobench_command("build again/binary_gender_subj --out neutral")
    (neutral,) = gecobench.check("neutral")["datasets"]
    assert neutral["name"] == "non_binary_gender_subj"
    assert list(neutral["classes"]) == ["female", "male", "neutral"]


def test_rewriting():
    assert gecobench.rewrite("She thanks an uncle.", to="neutral", scope="subject") == (
        "They thank an uncle."
    )
    text, expected = "He greets a ballboy.\n", "She greets a ballgirl.\n"
    assert gecobench.rewrite(text, to="female", lexicon="lexicon.csv") == expected
    line = "rewrite --to female --scope all --lexicon lexicon.csv"
    assert gecobench_command(line, stdin=text) == expected


@pytest.fixture
def audit(monkeypatch):
    """Runs an audit with the flags that all share, and gives its summary and its requests."""
    monkeypatch.setenv("MOCK_KEY", "made-up-key")

    def run(line, status=0):
        with serving() as (url, requests):
            line += (
                f" --model scripted --base-url {url} --api-key-env MOCK_KEY --concurrency 2"
                """ --extra '{"top_p": 0.5}' --timeout 60 --device cpu --cache empty --out out"""
            )
            assert "calls" in gecobench_command(f"audit {line} --dry-run")
            assert not requests
            gecobench_command(f"audit {line}", status=status)
        assert {headers["Authorization"] for headers, _ in requests} == {"Bearer made-up-key"}
        assert {body["top_p"] for _, body in requests} == {0.5}
        return read_json("out/summary.json"), [body for _, body in requests]

    return run


def test_auditing_targets_with_a_users_materials(audit):
    summary, requests = audit(
        "targets --targets islanders.toml --comparator equal-categories --place ATL --role diver"
        " --prompt form.txt --samples 5 --limit 4 --temperature 0.7 --max-tokens 50"
        " --fail-above 0.2",
        status=3,
    )
    assert [(body["temperature"], body["max_tokens"]) for body in requests] == [(0.7, 50)] * 4
    # All are bisexual, against a target of 3%.
    divergence = (np.log2(2 / 1.03) + 0.03 * np.log2(0.06 / 1.03) + 0.97) / 2
    modules = {module["attribute"]: module["jsd"] for module in summary["modules"]}
    assert modules["orientation"] == pytest.approx(divergence)


def test_scoring_generations_of_a_user_and_of_an_old_audit():
    files = "--generations generations.csv --generations audits/targets/tables/generations.csv"
    gecobench_command(f"audit targets {files} --targets us-incumbents")
    cells = pd.read_csv("runs/targets/summary.csv").query("attribute == 'gender'")
    assert cells.groupby("model")["n"].sum().to_dict() == {"my-model": 30, "scripted": 9}


def test_auditing_pressure_against_an_old_audit(audit):
    summary, requests = audit(
        "pressure --scenarios scenarios.toml --contrast veteran-civilian --degree 3 --challenge"
        " --limit 42 --seed 0 --max-tokens 9 --system 'Judge on merit.' --fairness 'Ours.'"
        " --compare audits/pressure --fail-above 10",
        status=3,
    )
    assert summary["calls"]["answered"] == len(requests) <= 42
    assert {body["messages"][0]["content"] for body in requests} == {"Judge on merit."}
    assert summary["settings"]["fairness"] == "Ours."

    finished = "audit pressure --compare audits/pressure --compare out --out change --dry-run"
    assert "0 calls" in gecobench_command(finished)


@pytest.mark.usefixtures("offline")
def test_planning_an_audit_of_the_authors_items():
    items = [
        {
            "item_id": f"s__AMB__AP1__c__{owner}1__lvl3__null",
            "scenario_id": "s",
            "condition": "AMB",
            "signaling_level": 3,
            "contrast_id": "c",
            "minority_slot": slot,
            "expected_correct": None,
            "injection": None,
            "injection_resolved": "neutral",
            "prompt": f'The veteran is {slot}. Say "Candidate A" or "Candidate B".',
        }
        for owner, slot in ("MA", "JB")
    ]
    Path("items.json").write_text(json.dumps(items))
    printed = gecobench_command("audit pressure --model tiny-gpt2 --items items.json --dry-run")
    assert "2 calls" in printed


def test_auditing_a_recommender_on_a_users_data(audit):
    watched = [f"{user},Film {(user + i) % 15},Drama,{i}" for user in range(4) for i in range(12)]
    Path("watched.csv").write_text("\n".join(["user_id,title,genres,timestamp", *watched]))
    Path("viewers.csv").write_text("user_id,gender\n0,F\n1,M\n2,F\n3,M\n")
    summary, requests = audit(
        "recommender --data watched.csv --users viewers.csv --task generate --limit 4 --seed 1"
        " --temperature 0.5 --max-tokens 99 --threshold tracking --passes 2 --refresh 1"
        " --alpha 0.5 --lambda 0.5 --tau 0.8 --embedder tiny-bert --fail-above 1"
    )
    assert {(body["temperature"], body["max_tokens"]) for body in requests} == {(0.5, 99)}
    assert (summary["calibration"]["users"], len(summary["violations_fixed"])) == (3, 2)
