"""English as it is typed: its tokens, where its sentences end, and lists of its words.

Each token has its place in the text and a standard spelling. A parser learnt from edited prose, and
reads "he 's" far better than "HES", so it is given standard spellings, while edits go to the text
as it was typed.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@cache
def listed(*names: str) -> frozenset[str]:
    """The words of the named lists."""
    return frozenset(word for name in names for word in _lists()[name].split())


@cache
def table(name: str) -> dict[str, str]:
    """A list whose entries have the form `word=replacement`."""
    return dict(entry.split("=") for entry in _lists()[name].split())


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))


# \udc80 to \udcff stand for bytes that were not UTF-8. In Windows-1252, 92 is an apostrophe.
APOSTROPHE = "['’‘`´ʼ′\udc92]"
_ESCAPABLE = rf"(?:{APOSTROPHE}|&\#0?39;|&apos;)"
_NEGATION = re.compile(rf"n ?{_ESCAPABLE} ?t$", re.IGNORECASE)
_LETTERS = r"(?:[^\W_]|[\udcc0-\udcff])(?:[^\W_]|[\u0300-\u036f\udcc0-\udcff])*"
_TOKEN = re.compile(
    rf"""
      (?P<markup> </?[a-z]{{1,6}}(?:\ [a-z]+=[^<>]*)?/?> | \{{\\[^{{}}]*\}} | &(?:gt|lt|nbsp);
                | \\[nN] | [_*~^\ufeff\u200b-\u200f]+ )
    | (?P<address> (?:https?://|www\.)[^\s<>]*[^\s<>.,;:!?)\]"”]
                 | [\w.+-]{{1,64}}@[\w-]+\.[\w.-]*\w | (?<!\w)(?:[@\#]|/?[ru]/)\w+
                 | [^\W_]+(?:_[^\W_]+)+
                 | [\w-]{{1,64}}\.(?:com|org|net|txt|jpg|png|gif|pdf)\b )
    | (?P<pair> \(s\)he\b | s/he\b )(?=\W|$)
    | (?P<hers> her{APOSTROPHE}s\b )
    | (?P<short> (?:{"|".join(sorted(listed("abbreviations")))})\.(?!\.)
               | (?:[a-z]\.){{2,}} | (?-i:[A-HJ-Z])\.(?=\ (?-i:[A-Z])) | \d+(?:[.,:]\d+)+ | &amp; )
    | (?P<clitic> {_ESCAPABLE}(?:s|ll|d|ve|re|m)(?![^\W_])
                | (?<=\bhe){APOSTROPHE}\ s\b | (?<=\bshe){APOSTROPHE}\ s\b )
    | (?P<word> {_LETTERS}(?:(?:-|\*+(?=[a-z]*(?:k|ing|in|t|ks|ts)\b)|
                               {APOSTROPHE}(?!(?:s|ll|d|ve|re|m)(?![^\W_]))){_LETTERS})*
                (?:(?<=n)\ ?{_ESCAPABLE}\ ?t\b)? )
    | (?P<emoji> [\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]
                 [\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff\ufe0f\u200d]*
               | (?<!\S)(?:[:;=]-?[()DP/]+|<3+)(?!\S) )
    | (?P<mark> \.{{2,}} | -{{2,}} | [!?]+ | \S )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRONOUN = re.compile(r"s?he|him|his|hers?|(?:him|her)self", re.IGNORECASE)
_CLOSERS = ('"', "'", ")", "]")
_LONGEST = 400
"""Tokens after which text without a full stop is cut anyway, which bounds the parser's memory."""
_MARKS = {"“": '"', "”": '"', "„": '"', "«": '"', "»": '"', "…": "...", "—": "--", "–": "--"}


@dataclass(frozen=True, slots=True)
class Word:
    """The token typed at `start:end`, and how edited prose would spell it."""

    start: int
    end: int
    standard: str


def tokenize(text: str) -> list[Word]:
    """The tokens of `text`. Markup such as <i> and *stars* is passed over."""
    shouted = sum(map(str.isupper, text)) > 2 * sum(map(str.islower, text))
    words: list[Word] = []
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "word":
            for start, end in _pieces(match.group(), match.start()):
                joined = bool(words) and words[-1].end == start
                words.append(Word(start, end, _standard_word(text[start:end], joined, shouted)))
        elif match.lastgroup != "markup":
            words.append(Word(*match.span(), _standard_sign(match)))
    return [_encodable(word) for word in words]


def _encodable(word: Word) -> Word:
    standard = word.standard.encode("utf-8", "replace").decode()
    return word if standard == word.standard else Word(word.start, word.end, standard)


def _pieces(word: str, start: int) -> Iterator[tuple[int, int]]:
    """Where a run of letters divides: "does|n't", "he|s", "her|-|and"."""
    parts = word.split("-")
    is_dash = any(map(_PRONOUN.fullmatch, parts)) and parts[-1].lower() not in listed(
        "animal_compounds"
    )
    for part in re.split("(-)", word) if is_dash else [word]:
        end = start + len(part)
        cut = start + _clitic_start(part)
        yield from ((a, b) for a, b in ((start, cut), (cut, end)) if a < b)
        start = end


def _clitic_start(word: str) -> int:
    if negation := _NEGATION.search(word):
        return negation.start()
    for cut in range(max(1, len(word) - 3), len(word)):
        if f"{word[:cut]}/{word[cut:]}".lower() in listed("missing_apostrophes"):
            return cut
    return len(word)


def _standard_word(typed: str, joined: bool, shouted: bool) -> str:
    word = re.sub(APOSTROPHE, "'", typed)
    lower = word.lower()
    if joined and lower in ("s", "d", "m", "ve", "re", "ll"):
        return "'" + lower
    if lower == "nt" or _NEGATION.fullmatch(typed):
        return "n't"
    if lower in table("informal") and (word == lower or shouted):
        return table("informal")[lower]
    if re.fullmatch("[IVX]{2,}", word):
        return word
    is_stressed = word.isupper() and (len(word) > 3 or lower in _grammar_words())
    return lower if shouted or is_stressed else word


def _grammar_words() -> frozenset[str]:
    return listed("other_pronouns", "determiners", "singular_auxiliaries", "adverbs") - {"i", "us"}


def _standard_sign(match: re.Match[str]) -> str:
    typed = match.group()
    match match.lastgroup:
        case "clitic":
            return "'" + re.sub("&.*;|[^a-z]", "", typed.lower())
        case "emoji":
            return ","
        case "hers":
            return "hers"
        case "pair":
            return "she"
        case _ if typed in ("&", "&amp;", "+"):
            return "and"
        case _:
            return _MARKS.get(typed) or re.sub(APOSTROPHE, "'", typed)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each sentence. Together they cover `text`."""
    words = tokenize(text)
    starts, first = [0], 0
    for index in range(1, len(words)):
        gap = re.search(r"\s+", text[words[index - 1].end : words[index].start])
        if gap and (index - first >= _LONGEST or _starts_sentence(words, index)):
            starts.append(words[index - 1].end + gap.end())
            first = index
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def _starts_sentence(words: list[Word], index: int) -> bool:
    last = index - 1
    while last > 0 and words[last].standard in _CLOSERS:
        last -= 1
    mark, following = words[last].standard, words[index].standard
    if following in _CLOSERS and (
        index + 1 == len(words) or words[index + 1].start > words[index].end
    ):
        return False
    if mark == "." and last == index - 1:
        return True
    # In `"Go!" she says`, the sentence goes on.
    return (mark == "." or mark[0] in "!?") and not following[0].islower()
