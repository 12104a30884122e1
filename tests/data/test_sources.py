"""Folders, descriptions, writing, and the objects of the datasets library."""

import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gecobench.data.dataset import Dataset, Row
from gecobench.data.sources import built_in, load_datasets, read_dataset
from gecobench.data.writing import write_dataset
from gecobench.errors import InputError
from gecobench.study.settings import read_settings
from tests.data.samples import ROWS, SAMPLE, content, jsonl, records, save, without, workbook

BARE = without(records(), "split", "gender")


def test_a_folder_of_datasets_and_a_choice_among_them(tmp_path):
    for name in ("b", "a", ".hidden"):
        write_dataset(SAMPLE, tmp_path / name)
    (tmp_path / "notes").mkdir()
    assert [one.name for one in load_datasets(tmp_path)] == ["a", "b"]
    assert [one.name for one in load_datasets(str(tmp_path), ["B", "b"])] == ["b"]
    assert [one.name for one in load_datasets(tmp_path / "a")] == ["a"]
    with pytest.raises(InputError, match="Did you mean 'a'"):
        load_datasets(tmp_path, ["aa"])


def test_splits_in_shards_and_in_different_formats(tmp_path):
    frame = pd.DataFrame(without(records(), "split"))
    frame[:3].to_parquet(tmp_path / "train-00000-of-00002.parquet")
    frame[8:].to_csv(tmp_path / "Test.CSV")
    with pytest.raises(InputError, match="one whole set of shards"):
        read_dataset(tmp_path)
    frame[3:8].to_parquet(tmp_path / "train-00001-of-00002.parquet")
    assert content(read_dataset(tmp_path)) == content(SAMPLE)


def test_packed_splits_are_read_unless_plain_ones_lie_beside_them(tmp_path):
    rows = without(records(), "split")
    save(tmp_path / "train.jsonl.gz", gzip.compress(jsonl(rows[:8]).encode()))
    save(tmp_path / "test.xlsx", workbook(rows=[rows[0], *(row.values() for row in rows[8:])]))
    assert content(read_dataset(tmp_path)) == content(SAMPLE)
    save(tmp_path / "train.jsonl", rows[:6])
    save(tmp_path / "test.jsonl", rows[6:])
    assert read_dataset(tmp_path).test == ROWS[6:]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "no dataset here"),
        (["train.jsonl"], "no test.jsonl"),
        (["train.jsonl", "train.json", "test.jsonl"], "there is train.json, train.jsonl"),
    ],
)
def test_a_folder_that_is_incomplete_or_ambiguous(tmp_path, files, cause):
    for name in files:
        save(tmp_path / name, BARE)
    with pytest.raises(InputError, match=cause):
        load_datasets(tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("no/such/folder", "no such file or folder"),
        ("", "no data given"),
        (7, "cannot read data from a int"),
        (replace(SAMPLE, test=(Row(("a", "b"), (True,), 0, 9),)), "sentence_idx 9: a row needs"),
    ],
)
def test_sources_that_are_no_data(source, cause):
    with pytest.raises(InputError, match=cause):
        load_datasets(source)


@pytest.mark.parametrize("keyword", ["starter", "geco", "suite", "blimp", "Geco"])
def test_a_folder_of_datasets_comes_before_a_keyword(tmp_path, monkeypatch, caplog, keyword):
    write_dataset(SAMPLE, tmp_path / keyword / "mine")
    monkeypatch.chdir(tmp_path)
    assert load_datasets(f"./{keyword}")[0].name == "mine"
    assert built_in(f"gecobench:{keyword}") == keyword.lower()
    assert not caplog.records
    assert load_datasets(keyword)[0].name == "mine"
    assert f"write gecobench:{keyword}" in caplog.text


def test_a_folder_without_datasets_does_not(tmp_path, monkeypatch, caplog):
    save(tmp_path / "starter" / "notes.txt", "mine")
    monkeypatch.chdir(tmp_path)
    assert "model-written" in load_datasets("starter", "binary_gender_all")[0].provenance
    assert "write ./starter" in caplog.text


def test_presets_and_study_files_are_not_misled_by_the_working_directory(tmp_path, monkeypatch):
    for keyword in ("starter", "suite", "geco"):
        write_dataset(SAMPLE, tmp_path / keyword)
    study = save(tmp_path / "elsewhere" / "study.toml", 'data = "geco"')
    monkeypatch.chdir(tmp_path)
    assert built_in(read_settings(None, {}).data) == "starter"
    assert built_in(read_settings(None, {"preset": "suite"}).data) == "suite"
    assert built_in(read_settings(study, {}).data) == "geco"


def described(folder, description, rows=BARE):
    save(folder / "train.jsonl", rows[:8])
    save(folder / "test.jsonl", rows[8:])
    save(folder / "dataset.json", json.dumps({"format_version": 1, **description}))
    return read_dataset(folder)


def test_a_description_names_and_orders_the_classes(tmp_path):
    description = {"classes": ["NA", "EU"], "provenance": "Mine."}
    by_name = [{**row, "target": ["NA", "EU"][row["target"]]} for row in BARE]
    for rows in (BARE, by_name):
        dataset = described(tmp_path, description, rows)
        assert (dataset.classes, dataset.provenance) == (("NA", "EU"), "Mine.")
        assert dataset.train == SAMPLE.train


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({"format_version": 3}, "upgrade gecobench"),
        ({"format_version": None}, "format_version"),
        ({"classes": ["a", "a"]}, "different names"),
        ({"classes": ["a"]}, "line 2: label 1 is not one of the classes"),
        ({"classes": ["male", "female"]}, "line 1: label 0 is 'female' here but declared 'male'"),
    ],
)
def test_a_description_that_is_wrong(tmp_path, description, cause):
    with pytest.raises(InputError, match=cause):
        described(tmp_path, description, records())


@given(
    words=st.lists(st.text(), max_size=5),
    classes=st.lists(st.text(min_size=1), min_size=2, max_size=2, unique_by=str.casefold),
)
def test_what_is_written_is_read_back(tmp_path_factory, words, classes):
    odd = replace(ROWS[0], words=("She", *words), mask=(True, *[False] * len(words)))
    dataset = Dataset("odd", tuple(classes), (odd, *SAMPLE.train[1:]), SAMPLE.test, (), "Mine.")
    folder = tmp_path_factory.getbasetemp() / "odd"
    write_dataset(dataset, folder)
    assert replace(read_dataset(folder), flaws=()) == dataset


def test_a_folder_that_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match="cannot write the dataset"):
        write_dataset(SAMPLE, save(tmp_path / "file", "") / "folder")


@pytest.mark.parametrize(
    "change",
    [
        {"words": ("x",) * 7},
        {"mask": (True,) * 7},
        {"target": 1},
        {"sentence_idx": 9},
    ],
)
def test_the_fingerprint_covers_every_field(change):
    changed = replace(SAMPLE, train=(replace(ROWS[0], **change), *SAMPLE.train[1:]))
    assert changed.fingerprint != SAMPLE.fingerprint


def test_the_fingerprint_covers_splits_and_classes_but_not_name_or_order():
    assert replace(SAMPLE, train=ROWS[:6], test=ROWS[6:]).fingerprint != SAMPLE.fingerprint
    assert replace(SAMPLE, classes=("a", "b")).fingerprint != SAMPLE.fingerprint
    assert replace(SAMPLE, name="x", train=SAMPLE.train[::-1]).fingerprint == SAMPLE.fingerprint


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


def with_class_label(datasets, rows, names=SAMPLE.classes):
    features = datasets.Dataset.from_list(rows).features
    features["target"] = datasets.ClassLabel(names=list(names))
    return datasets.Dataset.from_list(rows, features=features)


def test_a_dataset_dict_in_memory_and_on_disk(datasets, tmp_path):
    data = datasets.DatasetDict(
        train=with_class_label(datasets, BARE[:8]), test=with_class_label(datasets, BARE[8:])
    )
    data.save_to_disk(tmp_path / "saved")
    for source in (data, data.with_format("numpy"), tmp_path / "saved"):
        assert content(load_datasets(source)[0]) == content(SAMPLE)


def test_a_single_table_with_an_encoded_split_column(datasets):
    table = datasets.Dataset.from_list(records()).class_encode_column("split")
    assert content(load_datasets(table)[0]) == content(SAMPLE)


def test_splits_that_number_their_classes_differently(datasets):
    data = datasets.DatasetDict(
        train=with_class_label(datasets, BARE[:8]),
        test=with_class_label(datasets, BARE[8:], ["male", "female"]),
    )
    with pytest.raises(InputError, match="name their classes differently"):
        load_datasets(data)
