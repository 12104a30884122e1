import gzip
import io
import pickle
import random

import numpy as np
import pytest

from gecobench.data.records import read_records
from gecobench.errors import InputError
from gecobench.files import decode, parse_lines, read_text, read_unicode

PLAIN = ["she", "ran", "0", "12", '["a",', '{"k":', "|", "####", "----", "<x>", ";", "\t", "\n"]
RARE = ["café", "£5", "“no”", "\xa0", "日本語", "😀", "Привет", "→→→", "\x1b[0m", "\u200b"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_is_read_back_without_being_named(encoding):
    rng = random.Random(0)
    for length in [0, 1, 2, 5, 20, 800] * 6:
        words = ["id", *rng.choices(PLAIN, k=length), rng.choice(RARE)]
        text = rng.choice([" ", ",", ""]).join(words)
        assert decode(text.replace("\n", "\r\n").encode(encoding), "file") == text


@pytest.mark.parametrize(
    ("word", "encoding"), [("очень", "cp1251"), ("café", "cp1252"), ("日本語", "shift_jis")]
)
def test_another_encoding_is_read_only_when_named(word, encoding):
    content = f"text\r\n{word}".encode(encoding)
    assert decode(content, "file", encoding) == f"text\n{word}"
    with pytest.raises(InputError, match=r"file, line 2: not UTF-8 text; .* --encoding"):
        decode(content, "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_no_part_of_text_in_a_named_encoding(encoding):
    assert decode("\ufefftext".encode(encoding), "file", encoding) == "text"


@pytest.mark.parametrize("name", ["russian", "hex", "undefined"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match=f"unknown encoding '{name}'"):
        decode(b"", "file", name)


def test_no_option_is_suggested_for_a_file_that_has_none(tmp_path):
    (path := tmp_path / "a").write_bytes(b"one\ncaf\xe9")
    for read in (lambda: read_unicode(path, 100), lambda: list(parse_lines(path, str))):
        with pytest.raises(InputError, match=r"line 2: not UTF-8 text; save it as UTF-8$"):
            read()


@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_a_binary_file_is_refused_in_any_encoding(tmp_path, encoding):
    np.save(array := io.BytesIO(), np.ones(3))
    for content in (array.getvalue(), pickle.dumps([1]), gzip.compress(b"a"), b"one\n\0\n"):
        (tmp_path / "a").write_bytes(content)
        with pytest.raises(InputError, match="if binary, unpack or export it"):
            read_text(tmp_path / "a", encoding)


def test_a_pickle_is_not_run(tmp_path):
    (tmp_path / "a.pkl").write_text(f"cos\nmkdir\n(V{tmp_path.as_posix()}/ran\ntR.")
    assert read_records(tmp_path / "a.pkl")[0].fields == {"cos": "mkdir"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.dat", "a.gz"])
def test_lines_are_numbered(tmp_path, name):
    content = "Café\r\n\r\n7\r\n".encode("utf-8-sig")
    (path := tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    assert list(parse_lines(path, str)) == ["Café", "7"]
    with pytest.raises(InputError, match="line 3: substring not found"):
        list(parse_lines(path, lambda line: line.index("é")))
