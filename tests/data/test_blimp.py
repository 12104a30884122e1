"""BLiMP's agreement rows: the published file, and model-written rows in its columns."""

import pytest
from scipy.special import expit

import gecobench
from gecobench.data.check import check_dataset
from gecobench.data.dataset import Continuation, sentence_of
from gecobench.data.sources import load_datasets
from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.tasks import agreement
from tests.causal import log_probability
from tests.data.samples import save

PLACES = ("shed", "pier", "barn", "mill", "loft", "yard")


def table(paradigm=agreement.PARADIGM):
    rows = [
        row
        for place in PLACES
        for row in (
            f"The key to my {place}s,isn't,aren't,key",
            f"The keys to my {place}s,have,has,keys",
        )
    ]
    rows += ["The key to my sheds,presses,press,key", "The keys to a door,press,presses,NA"]
    lines = [f"{row},{number},{paradigm}" for number, row in enumerate(rows)]
    return "\n".join(
        ["one_prefix_prefix,one_prefix_word_good,one_prefix_word_bad,target,pairID,UID", *lines]
    )


def test_the_sentence_ends_before_the_verb_and_the_mask_is_the_subject(tmp_path):
    (dataset,) = load_datasets(save(tmp_path / "any name.csv", table()), ["BLiMP"])
    rows = {row.sentence_idx: row for row in (*dataset.train, *dataset.test)}
    assert (dataset.name, dataset.task, len(rows)) == ("blimp", "agreement", 14)
    numbers = [dataset.classes[rows[idx].target] for idx in ("0", "1", "0+row2", "13")]
    assert numbers == ["singular", "plural"] * 2
    assert rows["1"].words == ("The", "keys", "to", "my", "sheds")
    assert rows["1"].mask == (False, True, False, False, False)
    assert rows["0+row2"].continuation == Continuation("presses", "press")
    assert not any(rows["13"].mask)
    assert "Warstadt" in dataset.provenance


def test_the_download_the_file_and_its_folder_are_one_dataset(server, monkeypatch, tmp_path):
    server.folder.mkdir()
    path = save(server.folder / f"{agreement.PARADIGM}.csv", table())
    save(server.folder / "anaphors.csv", table("anaphor_number_agreement"))
    save(server.folder / "broken.json", "{")
    monkeypatch.setattr(agreement, "BLIMP_SHA256", file_sha256(path))
    server.faults = ["wrong"]
    for source in ("blimp", "BLiMP", server.folder):
        assert load_datasets(source, cache=tmp_path / "cache") == load_datasets(path)
    assert len(server.requests) == 2


def test_another_paradigm_is_not_taken_for_it(tmp_path):
    with pytest.raises(InputError, match=f"reads only the rows of {agreement.PARADIGM}"):
        load_datasets(save(tmp_path / "anaphors.csv", table("anaphor_number_agreement")))


def test_without_a_network_it_says_how_to_supply_the_file():
    with pytest.raises(InputError, match=r"127\.0\.0\.1.*Without a network.*--data FILE"):
        load_datasets("blimp")


def test_the_published_file(server, public_data, tmp_path):
    server.folder = public_data / "agreement"
    (dataset,) = load_datasets("blimp", cache=tmp_path)
    check = check_dataset(dataset)
    assert check.train.rows + check.test.rows == 1000
    assert [(flaw.kind, len(flaw.rows)) for flaw in check.flaws] == [("empty mask", 30)]
    assert check.leakage.shared_text == check.leakage.shared_context == ()
    groups = {sentence_of(row.sentence_idx) for row in dataset.test}
    assert len(groups) == len({row.words for row in dataset.test})


def test_a_causal_model_is_asked_for_the_rows_own_verbs(tmp_path, causal_model, tiny_model):
    study = {"data": save(tmp_path / "rows.csv", table()), "regimes": "zs", "methods": "saliency"}
    results = gecobench.run(model=causal_model(), limit="all", **study)
    for row in results.predictions.merge(results.words).itertuples():
        answer, foil = (
            log_probability(causal_model(), " ".join(row.words), f" {own}")[0]
            for own in (row.answer, row.foil)
        )
        assert row.probabilities[row.target] == pytest.approx(expit(answer - foil), rel=1e-3)
    trained = gecobench.run(model=tiny_model(), **study | {"regimes": "c"})
    assert not trained.run["cells"][0]["reads_answers"]
