import gzip
import json

import pandas as pd
import pytest

from gecobench.data.records import MAX_ROWS, read_records
from gecobench.data.sources import read_dataset
from gecobench.data.values import MAX_WORDS
from gecobench.errors import InputError
from gecobench.files import MAX_FILE_BYTES, MAX_LINE, parse_lines
from gecobench.tasks.texts import read_sentences
from tests.data.samples import jsonl, records, save, workbook


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    path = tmp_path / "huge.jsonl"
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 250,000,000"):
        read_records(path)


def test_a_packed_file_is_refused_by_its_unpacked_size(tmp_path):
    megabyte = gzip.compress(b" " * 1_000_000)
    with pytest.raises(InputError, match=r"unpacked: .* over the limit"):
        read_records(save(tmp_path / "a.csv.gz", megabyte * 251))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.xlsx", lambda rows: workbook(rows=[rows[0], *(row.values() for row in rows)])),
        ("a.jsonl", jsonl),
        ("a.json", json.dumps),
        ("a.csv", lambda rows: pd.DataFrame(rows).to_csv()),
        ("a.parquet", lambda rows: pd.DataFrame(rows).to_parquet()),
    ],
)
def test_the_row_limit_is_exact(tmp_path, monkeypatch, name, write):
    path = save(tmp_path / name, write(records()))
    monkeypatch.setattr("gecobench.data.records.MAX_ROWS", 12)
    assert len(read_records(path)) == 12
    monkeypatch.setattr("gecobench.data.records.MAX_ROWS", 11)
    with pytest.raises(InputError, match="limit of 11 rows"):
        read_records(path)


def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path):
    path = save(tmp_path / "a.jsonl", "{broken\n" * (MAX_ROWS + 2))
    with pytest.raises(InputError, match="limit of 1,000,000 rows"):
        read_records(path)


def test_the_longest_sentence_is_read_whole(tmp_path):
    rows = records(sentence=["a"] * MAX_WORDS, ground_truth=[1] * MAX_WORDS)
    path = save(tmp_path / "a.csv", pd.DataFrame(rows).to_csv())
    assert len(read_dataset(path).train[0].words) == 10_000


@pytest.mark.parametrize(
    ("words", "cause"), [(["a"] * 10_001, "10,001 words"), (["a" * 1_000_001], "1,000,001 char")]
)
def test_a_longer_one_is_refused(tmp_path, words, cause):
    with pytest.raises(InputError, match=f"line 1: sentence: {cause}"):
        read_dataset(save(tmp_path / "a.jsonl", records(sentence=words)))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.csv", read_records),
        ("a.jsonl", read_records),
        ("a.txt", lambda path: read_sentences(path, None)),
        ("a.dat", lambda path: list(parse_lines(path, str))),
    ],
)
def test_a_long_line_is_refused_before_it_is_parsed(tmp_path, name, read):
    path = save(tmp_path / name, "{}\n{" + "," * MAX_LINE + "\n{}\n")
    with pytest.raises(InputError, match="line 2: longer than the limit of 10,000,000"):
        read(path)


def test_a_long_cell_of_many_lines_is_refused(tmp_path):
    path = save(tmp_path / "a.csv", 'text,label\n"' + ("a" * 999 + "\n") * 10_001 + '",1')
    with pytest.raises(InputError, match="line 2: a cell is longer than the limit"):
        read_dataset(path)


def test_a_whole_json_table_may_be_one_long_line(tmp_path):
    path = save(tmp_path / "a.json", json.dumps(records(note="a" * MAX_LINE)))
    assert len(read_records(path)) == 12


def test_deep_nesting_in_the_description_is_refused(tmp_path):
    save(tmp_path / "train.jsonl", records())
    save(tmp_path / "dataset.json", "[" * 100_000)
    with pytest.raises(InputError, match=r"dataset.json: .*nested too deeply.*keep only"):
        read_dataset(tmp_path)


def test_a_workbook_is_refused_by_its_unpacked_size(tmp_path):
    # The size of a member stands 24 bytes into its entry in the archive's directory.
    content = bytearray(workbook(rows=[["text"]]))
    at = content.rindex(b"PK\x01\x02") + 24
    content[at : at + 4] = MAX_FILE_BYTES.to_bytes(4, "little")
    with pytest.raises(InputError, match=r"unpacked: .* over the limit"):
        read_records(save(tmp_path / "a.xlsx", bytes(content)))
