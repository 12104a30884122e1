"""Reading one value of a record. Each parser raises ValueError with the cause."""

import ast
import json
import math
import re
import reprlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import combinations

_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|"  # A terminal's colour code.
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff]"
)
_LOOK_ALIKES = str.maketrans(
    "аеорсухіјѕһԁԛԝӏАВЕКМНОРСТХУІЈЅ" + "οΑΒΕΖΗΙΚΜΝΟΡΤΥΧ" + "ɑɡ‐‒–−‘’ʼ“”",
    "aeopcyxijshdqwlABEKMHOPCTXYIJS" + "oABEZHIKMNOPTYX" + "ag----'''\"\"",
)
_MARKUP = re.compile(r"<(\w+)>(.+)</\1>(?:&nbsp;)*|(\*+)([^*]+)\3")
_STRAY_MARKS = "\"'`´„«»()[]{}.,;:。、\\/|_ "
_WORD = re.compile(r"[\u3400-\u9fff]|\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
"""A Chinese character, a number, or a word, also within "snake_case" and "camelCase"."""
_LONGEST_TYPED = 60
"""Characters. Comparing longer names letter by letter would be slow, and no one types them."""


def visible(name: str) -> str:
    """Without the characters that take no room, such as a zero-width space."""
    return _INVISIBLE.sub("", name).strip()


def appearance(name: str) -> str:
    """Equal for names that look the same, whatever their Unicode form, alphabet and spaces."""
    plain = unicodedata.normalize("NFKD", visible(name))
    return " ".join(plain.translate(_LOOK_ALIKES).split())


def unified(names: Sequence[str], known: Iterable[str] = ()) -> list[str]:
    """The names with one spelling for all that look the same: a `known` one, or the plainest."""
    counts, known = Counter(names), list(known)
    best = {appearance(name): name for name in known}
    for name in sorted(counts, key=lambda name: (_oddness(name), -counts[name], name)):
        # Persian and emoji need some of the invisible characters, and English none.
        best.setdefault(appearance(name), visible(name) if visible(name).isascii() else name)
    spelling = {name: name if name in known else best[appearance(name)] for name in counts}
    return [spelling[name] for name in names]


def _oddness(name: str) -> tuple[bool, bool, bool]:
    letters = () if name.isascii() else filter(str.isalpha, name)
    alphabets = {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}
    is_normal = " ".join(unicodedata.normalize("NFKC", name).split()) == name
    return len(alphabets) > 1, visible(name) != name, not is_normal


def bare(name: str) -> str:
    """Without letter case, markup, the quotes and stops around it, and the joints of its words.

    Marks that tell classes apart stay: "C++", "B-", "A'", "1.5", "<50".
    """
    text = _MARKUP.sub(r"\2\4", appearance(name).casefold())
    inner = text.strip(_STRAY_MARKS)
    if not inner or (len(inner) == 1 and text == f"{inner}'") or re.fullmatch(r"\.\d+", text):
        return text
    return re.sub(r"(?<=[^\W\d_])[-_ ]+(?=\w)", "", inner)


def near_pairs(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The pairs that one slip could turn into each other.

    Their `bare` forms are equal once each has lost its marks, or at most one character. That
    covers a letter that is missing, added, wrong or out of place.
    """
    alike = defaultdict(list)
    for name in names:
        text = bare(name)
        cuts = range(len(text)) if 1 < len(text) <= _LONGEST_TYPED else ()
        shortened = [text[:cut] + text[cut + 1 :] for cut in cuts]
        for form in dict.fromkeys([text, re.sub(r"\W", "", text) or text, *shortened]):
            alike[form].append(name)
    pairs = dict.fromkeys(pair for same in alike.values() for pair in combinations(same, 2))
    return (pair for pair in pairs if not _are_of_a_series(*pair))


def _are_of_a_series(first: str, second: str) -> bool:
    """As are "class1" and "class2", "type_a" and "type_b", and "typical" and "atypical"."""
    short, long = sorted((bare(first), bare(second)), key=len)
    if short == long:
        return False
    if long == f"a{short}" and not short.startswith("a"):
        return True
    numbers = [re.findall(r"\d+", name) for name in (short, long)]
    if all(numbers) and (numbers[0] != numbers[1] or not re.search(r"[^\W\d]{2}", long)):
        return True
    one, other = (_WORD.findall(name) for name in (first, second))
    differing = [
        word for pair in zip(one, other, strict=False) if len(set(pair)) > 1 for word in pair
    ]
    # With the same words, as in "grade A" and "grade A+", a mark belongs to the last.
    letters = [re.fullmatch(r"\w|[IVX]+", word) for word in differing or one[-1:]]
    return len(one) == len(other) and all(letters)


MAX_WORDS, MAX_CHARACTERS = 10_000, 1_000_000
"""Of one sentence."""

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
