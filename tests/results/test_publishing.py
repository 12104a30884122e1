from dataclasses import replace

import pandas as pd
import pytest

import gecobench
from gecobench import publish
from gecobench.errors import InputError
from gecobench.results.combining import combine
from gecobench.results.folder import (
    load_results,
    replace_report,
    write_run,
)
from gecobench.results.privacy import published
from gecobench.results.texts import with_text
from tests.results.synthetic import as_model, contents, make_dataset, make_results

PROMPT = "A secret example. {sentence} {mask}"
PLAIN = make_results(regimes=["c"], methods=["lime"])


def private(name="toy"):
    """A run with the word "secret" wherever a user's text can get, and its data."""
    dataset = make_dataset(name, word="secret", ids="A secret, number {}.".format)
    results = as_model(make_results([dataset], ["c", "zs"], ["lime", "mine"]), "/secret/bert")
    run, place = results.run, {"dataset": name, "model": "/secret/bert"}
    run["models"]["/secret/bert"] |= {
        "source": "/secret/bert",
        "fingerprint": "f",
        "title": "secret",
    }
    run["datasets"][name]["provenance"] = "From secret.csv."
    run["datasets"][name]["flaws"][0]["rows"] = [["test", dataset.test[0].sentence_idx, 0]]
    prompted = {"settings": {"prompt": PROMPT}, "title": f"ZS prompt={PROMPT}"}
    run["models"]["/secret/bert"]["regimes"]["zs"] = prompted
    settings = {"file": "secret.pt", "words": ["a", "secret"], "steps": 3, "mode": "mean"}
    run["methods"]["mine"] |= {"settings": settings, "of_a_later_release": "secret"}
    run |= {
        "notes": ["Words were tokenised one by one, although 'a secret' differs."],
        "added_notes": ["The added method on /secret/other is kept but not shown."],
        "skipped": [place | {"regime": "c", "method": "mine", "reason": "no /secret/file"}],
        "controls": [place | {"method": "mine", "skipped": "it failed on 'a secret'"}],
    }
    return results, dataset


def text_in(folder):
    return "".join(
        pd.read_parquet(path).to_json() if path.suffix == ".parquet" else path.read_text()
        for path in folder.rglob("*")
        if path.is_file()
    )


def test_no_path_and_no_sentence_is_published(tmp_path):
    results, dataset = private()
    write_run(results, tmp_path / "run")
    publish(tmp_path / "run", tmp_path / "public")
    assert "secret" not in text_in(tmp_path / "public")
    public = load_results(tmp_path / "public")
    assert public.summary["ma_mean"].tolist() == pytest.approx(results.summary["ma_mean"].tolist())
    assert public.run["methods"]["mine"]["settings"].items() >= {("steps", 3), ("mode", "mean")}
    words = with_text(public, dataset).words
    assert words["words"].tolist() == results.words["words"].tolist()


def test_a_published_run_combines_with_one_that_is_not(tmp_path):
    for name in ("toy", "other"):
        write_run(private(name)[0], tmp_path / name)
    publish(tmp_path / "toy", tmp_path / "public")
    both = combine(tmp_path / "public", tmp_path / "other", out=tmp_path / "both")
    assert len(both.summary) == 8


def test_a_hub_model_and_the_projects_own_words_are_kept():
    model = PLAIN.description.to_json()["models"]["tiny"] | {
        "source": "google/bert-tiny",
        "revision": "0a1b",
    }
    notes = ["Attributions were computed in bfloat16."]
    changes = {"models": {"tiny": model}, "notes": notes}
    assert published(replace(PLAIN, run=PLAIN.run | changes)).run.items() >= changes.items()
    for dataset in gecobench.load_datasets("suite-decoders"):
        datasets = {"toy": PLAIN.run["datasets"]["toy"] | {"provenance": dataset.provenance}}
        public = published(replace(PLAIN, run=PLAIN.run | {"datasets": datasets}))
        assert "model-written" in public.run["datasets"]["toy"]["provenance"]


def test_publishing_again_removes_a_report_that_shows_sentences(tmp_path):
    write_run(PLAIN, tmp_path / "run")
    public = publish(tmp_path / "run", tmp_path / "public")
    replace_report(tmp_path / "public", public, {"report.html": "A secret."}, complete=True)
    publish(tmp_path / "run", tmp_path / "public")
    assert "secret" not in text_in(tmp_path / "public")


def test_another_run_is_not_published_over(tmp_path):
    for name in ("run", "other"):
        write_run(PLAIN, tmp_path / name)
    before = contents(tmp_path / "other")
    with pytest.raises(InputError, match="holds another run"):
        publish(tmp_path / "run", tmp_path / "other")
    assert contents(tmp_path / "other") == before


def test_publishing_again_keeps_edited_references(tmp_path):
    write_run(PLAIN, run := tmp_path / "run")
    for _ in range(2):
        publish(run, public := tmp_path / "public")
    (public / "references.bib").write_text("@misc{mine}")
    before = contents(public)
    with pytest.raises(InputError, match=r"references\.bib: was edited"):
        publish(run, public)
    assert contents(public) == before


def test_saving_a_run_again_removes_no_file_that_it_does_not_record(tmp_path):
    write_run(PLAIN, run := tmp_path / "run")
    public = publish(run, tmp_path / "public")
    write_run(public, tmp_path / "public")
    assert (tmp_path / "public/references.bib").exists()

    (run / "source").mkdir()
    (run / "source/own.py").touch()
    (run / "run.json").write_text("cut short")
    write_run(PLAIN, run)
    assert (run / "source/own.py").exists()
