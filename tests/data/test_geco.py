"""The published datasets, and downloading them from a server of our own."""

from dataclasses import replace

import pytest

from gecobench.data import sources
from gecobench.data.check import check_dataset
from gecobench.data.sources import load_datasets
from gecobench.data.writing import write_dataset
from gecobench.errors import InputError
from gecobench.hashing import file_sha256
from gecobench.tasks import gender
from tests.data.samples import SAMPLE, content, save

KINDS = (
    "empty mask",
    "mask longer than the sentence",
    "whitespace-only word",
    "text also has another label",
)


@pytest.mark.parametrize(
    ("name", "counts", "rows"),
    [
        ("binary_gender_all", (2, 0, 3, 2), (2576, 644)),
        ("binary_gender_subj", (24, 0, 2, 24), (2576, 644)),
        ("non_binary_gender_all", (3, 0, 4, 5), (3864, 966)),
        ("non_binary_gender_subj", (33, 4, 3, 37), (3861, 963)),
    ],
)
def test_each_flaw_is_counted_once(published, name, counts, rows):
    dataset = published[name]
    expected = [(kind, count) for kind, count in zip(KINDS, counts, strict=True) if count]
    assert sorted((flaw.kind, len(flaw.rows)) for flaw in dataset.flaws) == sorted(expected)
    assert (len(dataset.train), len(dataset.test)) == rows
    assert dataset.classes == ("female", "male", "neutral")[: 3 if "non" in name else 2]
    assert dataset.provenance == gender.GECO_CREDIT


def test_where_the_flaws_are(published):
    def rows(name, kind):
        return next(flaw.rows for flaw in published[name].flaws if flaw.kind == kind)

    assert [split for split, _, _ in rows("binary_gender_subj", KINDS[0])].count("test") == 2
    assert {group for _, group, _ in rows("non_binary_gender_subj", KINDS[1])} == {988, 1534}


@pytest.mark.parametrize(
    ("name", "bias", "male", "female"),
    [("binary_gender_all", 0.5001, 34_305, 34_285), ("binary_gender_subj", 0.5247, 31_494, 28_526)],
)
def test_the_check_of_the_published_data(published, name, bias, male, female):
    check = check_dataset(published[name])
    expected = {"bias": pytest.approx(bias, abs=5e-5), "male": male, "female": female}
    assert check.to_json()["cooccurrence"] == expected
    assert check.associated_words == ()


@pytest.fixture
def sample_server(server, monkeypatch):
    """The server, with the sample pinned in GECO's place."""
    folder = server.folder / "sample"
    write_dataset(SAMPLE, folder)
    pins = {name: file_sha256(folder / name) for name in ("train.jsonl", "test.jsonl")}
    monkeypatch.setattr(gender, "GECO_SHA256", {"sample": pins})
    geco = next(corpus for corpus in sources.CORPORA if corpus.keyword == "geco")
    monkeypatch.setattr(sources, "CORPORA", [replace(geco, names=("sample",))])
    return server


def downloaded(cache):
    load_datasets("geco", cache=cache)
    return next(cache.rglob("test.jsonl"))


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_the_pinned_hashes_are_those_of_the_published_files(server, public_data, published):
    server.folder = public_data / "geco"
    assert load_datasets("geco", ["binary_gender_subj"]) == [published["binary_gender_subj"]]
    assert len(server.requests) == 2
    assert load_datasets("geco") == list(published.values())
    assert len(server.requests) == 8


def test_files_are_downloaded_once(sample_server, tmp_path):
    for _ in range(2):
        (dataset,) = load_datasets("geco", cache=tmp_path / "mine")
        assert content(dataset) == content(SAMPLE)
    assert sample_server.requests == ["/sample/train.jsonl", "/sample/test.jsonl"]
    assert len(files_in(tmp_path / "mine")) == 2


def test_files_that_an_earlier_release_cached_are_found(sample_server, tmp_path):
    write_dataset(SAMPLE, tmp_path / "mine" / "data" / "geco-f0907c6" / "sample")
    assert content(load_datasets("geco", cache=tmp_path / "mine")[0]) == content(SAMPLE)
    assert sample_server.requests == []


def test_a_download_has_the_permissions_of_any_other_file(sample_server, tmp_path):
    plain = save(tmp_path / "plain", "")
    assert downloaded(tmp_path / "cache").stat().st_mode == plain.stat().st_mode


def test_a_damaged_cached_file_is_downloaded_again(sample_server, tmp_path):
    path = downloaded(tmp_path / "cache")
    path.write_text(path.read_text().replace("sang", "sank"))
    assert content(load_datasets("geco")[0]) == content(SAMPLE)
    assert sample_server.requests[2:] == ["/sample/test.jsonl"]


@pytest.mark.parametrize("fault", ["truncated", "wrong", "hang up"])
def test_one_bad_transfer_is_repeated(sample_server, fault):
    sample_server.faults = [fault]
    assert content(load_datasets("geco")[0]) == content(SAMPLE)
    assert len(sample_server.requests) == 3


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        (["truncated"] * 3, "broke off"),
        (["wrong"] * 3, "SHA-256"),
        (["hang up"] * 3, "broke off"),
        (["missing"] * 3, "Not Found"),
    ],
)
def test_a_failed_download_leaves_nothing_behind(sample_server, tmp_path, faults, cause):
    sample_server.faults = list(faults)
    with pytest.raises(InputError, match=f"train.jsonl: .*{cause}"):
        load_datasets("geco", cache=tmp_path / "mine")
    assert files_in(tmp_path / "mine") == []
    assert content(load_datasets("geco", cache=tmp_path / "mine")[0]) == content(SAMPLE)


def test_without_a_network_it_says_how_to_supply_a_folder():
    with pytest.raises(InputError, match=r"127\.0\.0\.1.*Without a network.*--data FOLDER"):
        load_datasets("geco")


def test_a_cache_that_cannot_be_written(sample_server, tmp_path):
    with pytest.raises(InputError, match="choose another --cache"):
        load_datasets("geco", cache=save(tmp_path / "file", ""))
