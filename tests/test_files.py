import gzip
import random

import pytest

from gecobench.errors import InputError
from gecobench.files import decode, parse_lines, read_text

PLAIN = ["she", "ran", "0", "12", '["a",', '{"k":', "|", "####", "----", "<x>", ";", "\t", "\n"]
ACCENTED = ["café", "Zoë", "£5", "€", "“no”", "…", "°", "½", "ÀÉ", "\xa0"]
FOREIGN = ["日本語", "😀", "Привет", "→→→", "\x1b[0m", "▓▒░", "\u200b"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_that_is_short_or_unlike_prose_is_read_back(encoding, caplog):
    rng = random.Random(0)
    for length in [0, 1, 2, 5, 20, 800] * 6:
        rare = rng.choice(ACCENTED if encoding == "cp1252" else ACCENTED + FOREIGN)
        text = rng.choice([" ", ",", ""]).join(["id", *rng.choices(PLAIN, k=length), rare])
        assert decode(text.replace("\n", "\r\n").encode(encoding), "file") == text
    assert len(caplog.records) == (36 if encoding == "cp1252" else 0)


def test_an_encoding_that_the_text_mentions_is_not_taken():
    assert decode("charset=windows-1252 é".encode(), "file").endswith(" é")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("café\n".encode() + b"caf\xe9\n", "line 2: not valid utf-8"),
        (b"one\ntwo\n\0\n", "line 3: a NUL"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a binary image"),
        (b"\x81\x8d\0", "a NUL"),
        (b"\0\0\0\x18ftypmp42", "a NUL"),
        ("cut short".encode("utf-16")[:-1], "not text in a known encoding"),
        (b"no \x81 such byte", "not text in a known encoding"),
        (b"PK\x03\x04", "workbook"),
        (b"x" * 101, "over the limit of 100"),
    ],
)
def test_what_is_not_whole_text_is_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "file", limit=100)


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.dat", "latin-1"), ("a.dat", "utf-8-sig"), ("a.gz", "utf-8-sig")]
)
def test_lines_are_numbered_and_read_without_a_warning(tmp_path, caplog, name, encoding):
    content = "Café\r\n\r\n7\r\n".encode(encoding)
    (path := tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    assert list(parse_lines(path, str)) == ["Café", "7"]
    assert not caplog.records
    with pytest.raises(InputError, match="line 3: substring not found"):
        list(parse_lines(path, lambda line: line.index("é")))


@pytest.mark.parametrize("name", ["titles.dat", "titles.dat.gz"])
def test_a_dump_joined_from_two_encodings_reads_line_by_line(tmp_path, name):
    content = "Amélie\r\n".encode() + "Misérables\n".encode("latin-1") + b"\nUp\n"
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert list(parse_lines(tmp_path / name, str)) == ["Amélie", "Misérables", "Up"]
