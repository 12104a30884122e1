"""Binary files, written by the libraries that own their formats, are named and never loaded."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

from gecobench.data.records import read_records
from gecobench.errors import InputError
from gecobench.files import parse_lines, read_text

ROWS = [{"sentence_idx": 0, "method": "Input×Gradient", "attribution": [0.5, 1.0]}]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("train.csv"))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("name", ["a.pkl", "a.csv", "a.json", "a.parquet", "a.xlsx", "a.csv.gz"])
def test_a_pickle_is_named_whatever_its_protocol_and_suffix(tmp_path, protocol, name):
    for value in (ROWS, ROWS[0], tuple(ROWS), pd.DataFrame(ROWS)):
        content = pickle.dumps(value, protocol)
        (tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
        for read in (read_records, read_text, lambda path: list(parse_lines(path, str))):
            with pytest.raises(InputError, match="the file is a pickle; "):
                read(tmp_path / name)


def test_a_pickle_is_not_run(tmp_path):
    (tmp_path / "a.pkl").write_text(f"cos\nmkdir\n(V{tmp_path.as_posix()}/ran\ntR.")
    with pytest.raises(InputError, match="the file is a pickle"):
        read_records(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


BINARY = {
    "pickle from torch.save": lambda file: torch.save(ROWS, file),
    "pickle from joblib": lambda file: joblib.dump(ROWS, file, compress=3),
    "pickle in NumPy": lambda file: np.save(file, np.array(ROWS)),
    "NumPy array": lambda file: np.save(file, np.ones(3)),
    ".npz": lambda file: np.savez(file, np.ones(3)),
    "Feather": lambda file: pd.DataFrame(ROWS).to_feather(file),
    "safetensors": lambda file: file.write(safetensors.numpy.save({"a": np.ones(3)})),
    "bzip2": lambda file: file.write(bz2.compress(b"text")),
    "xz": lambda file: file.write(lzma.compress(b"text")),
    "tar archive": tar,
}


@pytest.mark.parametrize("kind", BINARY)
def test_other_formats_are_named(tmp_path, kind):
    (tmp_path / "a.xlsx.gz").write_bytes(gzip.compress(written(BINARY[kind])))
    with pytest.raises(InputError, match=f"the file is .*{kind}"):
        read_records(tmp_path / "a.xlsx.gz")


@pytest.mark.parametrize("text", ["(a) She left.", "class\na\nq1", "x^2 grows.", "€5", "]"])
def test_text_that_starts_like_one_is_still_text(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, encoding="cp1252")
    assert read_text(tmp_path / "a.txt") == text
