"""Spellings of one label or id: those that are the same text to a reader, and slips of the hand."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
