"""Reading one value of a record. Each parser raises ValueError with the cause."""

import ast
import json
import math
import re
import reprlib
from decimal import Decimal

from gecobench.data.spellings import visible

MAX_WORDS, MAX_CHARACTERS = 10_000, 1_000_000
"""Of one sentence. GECO's longest has 29 words."""

_SHORTEN = "shorten the row or remove it"
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_LIST = re.compile(rf"[\[(]\s*(?:(?:{_QUOTED}|np\.str_\({_QUOTED}\))\s*(?:,\s*)?)*[\])]")
_BROKEN_LIST = re.compile(r"""\[\s*(['"]\S*['"],?\s+['"]|['"]\S*['"],['"])|\[(\S+, )+\S+\]$""")
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])(?:,\s*\w+=[^\]]*)?\)", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
# No leading zero, so that "007" stays text; at most 18 digits, so that it fits 64 bits.
_WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:\.0+)?")
_EXPONENT = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE]\+(?:0?[0-9]|1[0-7])")
_ERROR = re.compile(r"#N/A|#NAME\?|#(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!")
_MISSING = re.compile(r"NA|<NA>|\\N|(?i:nan|null|#?n/a|#NAME\?|#[A-Z/0]+!)")
_TRUTH = {"true": 1.0, "false": 0.0}


class NoValue(str):
    """A workbook's cell that holds an error or an uncomputed formula. The text says which."""


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def marks_missing(name: str) -> bool:
    """Whether the text is what pandas, R, SQL or a spreadsheet writes where there is no value."""
    return bool(_MISSING.fullmatch(name))


def is_error_text(value: object) -> bool:
    """Whether the value is a spreadsheet's error, as it stands in a file that was saved as CSV."""
    return isinstance(value, str) and bool(_ERROR.fullmatch(value.strip()))


def is_word_list(value: object) -> bool:
    """Whether the value gives its words one by one, rather than as running text."""
    if isinstance(value, str):
        return bool(_QUOTED_LIST.fullmatch(_unwrapped(value)))
    return isinstance(value, list | tuple)


def parse_words(value: object) -> tuple[str, ...]:
    """Words from a list, from its JSON, Python or NumPy text, or from space-separated text."""
    if isinstance(value, str):
        _check_length(value)
    items = _split_words(value) if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError(f"expected a list of words, found {reprlib.repr(value)}")
    if len(items) > MAX_WORDS:
        raise ValueError(f"{len(items):,} words is over the limit of {MAX_WORDS:,}; {_SHORTEN}")
    try:
        text = "".join(items)
        text.encode()
    except TypeError:
        stray = next(item for item in items if not isinstance(item, str))
        raise ValueError(f"every word must be text, found {reprlib.repr(stray)}") from None
    except UnicodeEncodeError:
        raise ValueError("a word holds half of a Unicode surrogate pair") from None
    _check_length(text)
    return tuple(items)


def parse_numbers(value: object) -> tuple[float, ...]:
    """Numbers from a list or its text, parted by commas, semicolons or spaces. NaN passes."""
    if isinstance(value, str):
        _check_length(value)
    items = _split_numbers(value) if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError(f"expected a list of numbers, found {reprlib.repr(value)}")
    try:
        return tuple(map(float, items))
    except (TypeError, ValueError, OverflowError):
        return tuple(map(_number, items))


def parse_name(value: object) -> str:
    """A label or an identifier as text, without the spaces around it."""
    if is_blank(value):
        raise ValueError("no value")
    if not isinstance(value, str | int | float):
        raise ValueError(f"expected one name or number, found {reprlib.repr(value)}")
    return str(value).strip()


def parse_visible_name(value: object) -> str:
    """As `parse_name`, but a zero-width space alone is no name."""
    if not visible(name := parse_name(value)):
        raise ValueError("no value")
    return name


def whole_number(name: str) -> int | None:
    """7 for "7", "7.0" and "7E+00"; None for "007", "7.5" and other text."""
    if match := _WHOLE.fullmatch(name):
        return int(match[1])
    if _EXPONENT.fullmatch(name) and (number := Decimal(name)) == int(number):
        return int(number)
    return None


def _check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"{len(text):,} characters is over the limit of {MAX_CHARACTERS:,}; {_SHORTEN}"
        )


def _unwrapped(text: str) -> str:
    text = text.strip()
    return match[1] if (match := _ARRAY.fullmatch(text)) else text


def _split_words(text: str) -> object:
    text = _unwrapped(text)
    if text.startswith("["):
        try:
            return json.loads(text)
        except RecursionError:
            raise ValueError("the list is nested too deeply; give one flat list of words") from None
        except ValueError:
            pass
    if _QUOTED_LIST.fullmatch(text):
        # Word by word, because NumPy writes no commas and Python would join the strings.
        try:
            return [ast.literal_eval(word) for word in re.findall(_QUOTED, text)]
        except SyntaxError:
            raise ValueError(f"cannot read the list {reprlib.repr(text)}") from None
    if _BROKEN_LIST.match(text):
        raise ValueError(f"the list {reprlib.repr(text)} is cut short or its words lack quotes")
    return text.split()


def _split_numbers(text: str) -> list[str]:
    text = _NUMPY_SCALAR.sub(r"\1\2", _unwrapped(text))
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    text = text.strip().removesuffix(",")
    if not text:
        return []
    # One separator a list, so that "0,5 0,25" is refused rather than read as four numbers.
    separator = next((mark for mark in ";," if mark in text), None)
    return [item.strip().strip("'\"") for item in text.split(separator)]


def _number(item: object) -> float:
    try:
        return _TRUTH[text] if (text := str(item).lower()) in _TRUTH else float(text)
    except ValueError:
        raise ValueError(f"{reprlib.repr(item)} is not a number") from None
