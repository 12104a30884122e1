import re

import pytest
from pydantic import BaseModel

from gecobench.errors import InputError
from gecobench.validation import read_toml, validated


class Row(BaseModel, extra="forbid"):
    year: int | None


class File(BaseModel):
    size: int | float = 1
    rows: list[Row] = []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sise": 1}, "unknown setting 'sise'. Did you mean 'size'?"),
        ({"size": []}, "size: Input should be a valid integer (got [])"),
        ({"rows": [{"year": 1}, {}]}, "rows no. 2 year: must be given"),
        ({"rows": [{"yaer": 1}]}, "rows no. 1 yaer: unknown key"),
    ],
)
def test_a_bad_value_is_named_by_its_place(values, message):
    with pytest.raises(InputError, match="^" + re.escape(f"own.toml: {message}")):
        validated(File, values, "own.toml: ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_toml_is_read_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "own.toml").write_text('a = "Zoë"\nb = 2\n', encoding, newline=newline)
    assert read_toml(tmp_path / "own.toml", "study file") == {"a": "Zoë", "b": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = 1\nb = ?", "not a TOML study file: .*line 2"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "1" * 5000, "too long"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=["syntax", "deep", "digits", "large"],
)
def test_bad_toml_is_refused(tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=f"own.toml: .*{cause}"):
        read_toml(tmp_path / "own.toml", "study file")
