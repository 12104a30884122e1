"""How a row's words stand in its text: the whitespace between them, its passages, its two texts.

Methods delete words by making shorter lists, so each word of such a row knows its own place. That
keeps a line break, or the separator between two texts, where it was under any perturbation.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gecobench.errors import UnsupportedError

Words = Sequence[str]

_CLOSING = ".,;:!?)]}%…’”"
_UNSPACED = (
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "IDEOGRAPHIC",
    "FULLW",
)


@dataclass(frozen=True)
class Layout:
    gaps: tuple[str, ...] = ()
    """The whitespace before each word, unless that is one space between each two."""
    passages: tuple[int, ...] = ()
    """The number of each word's passage, if there are any."""
    second: int = 0
    """The position at which a second text begins, or 0."""

    @property
    def line_starts(self) -> list[int]:
        """The positions of the words that begin a further line, passage or text."""
        starts = {at for at, gap in enumerate(self.gaps) if "\n" in gap} | {self.second}
        starts |= {at for at, (a, b) in enumerate(pairwise(self.passages), start=1) if a != b}
        return sorted(starts - {0})


PLAIN = Layout()


class Word(str):
    """A word that knows its position in a layout. It equals the same text anywhere else."""

    layout: Layout
    at: int


class UnplacedError(UnsupportedError):
    """Words have lost their places, so it is not known which of two texts they are in."""


def laid_out(words: Words, layout: Layout) -> tuple[str, ...]:
    """Return the words with their places in `layout`."""
    return tuple(_placed(word, layout, at) for at, word in enumerate(words))


def layout_of(words: Words) -> Layout:
    return next((word.layout for word in words if isinstance(word, Word)), PLAIN)


def gaps_in(text: str, words: Words) -> tuple[tuple[str, ...], str]:
    """Return a layout's gaps for the words of `text`, and the whitespace after the last one."""
    gaps, end = [], 0
    for word in words:
        start = text.index(word, end)
        gaps.append(text[end:start])
        end = start + len(word)
    is_plain = all(words) and text[:end] == " ".join(words)
    return () if is_plain else tuple(gaps), text[end:]


def text_of(words: Words) -> str:
    """Return a list of words as text. Words that bring their own spaces, as tokens do, get none."""
    if any(word.startswith(" ") and word.strip() for word in words):
        return "".join(words)
    text = ""
    for word in filter(None, (word.strip(" ") for word in words)):
        text += word if not text or "\n" in (text[-1], word[0]) else f" {word}"
    return text


def space_between(before: str, after: str) -> str:
    """Return the space that a writer would put between two pieces of text, or nothing."""
    left, right = before[-1:], after[:1]
    if not (left.strip() and right.strip()) or right in _CLOSING:
        return ""
    return "" if any(map(is_unspaced, left + right)) else " "


def is_unspaced(char: str) -> bool:
    """Tell if a character is of a script that is written without spaces between words."""
    return unicodedata.name(char, "").startswith(_UNSPACED)


def written(words: Words) -> Iterator[tuple[str, str]]:
    """Yield each word with the whitespace before it. Deleted words leave their line breaks."""
    gaps, last, previous = layout_of(words).gaps, -1, ""
    for word in words:
        at, text = word.at if isinstance(word, Word) else last + 1, word.strip()
        if not text:
            yield "", ""
            continue
        if not previous:
            gap = gaps[0] if gaps else ""
        elif not (gaps and isinstance(word, Word) and at > last):
            gap = " "
        else:
            skipped = (own for own in gaps[last + 1 : at] if "\n" in own)
            gap = max([gaps[at], *skipped], key=lambda own: own.count("\n"))
            gap = gap or ("" if at == last + 1 else space_between(previous, text))
        yield gap, text
        last, previous = at, text


def two_texts(words: Words) -> tuple[Words, Words]:
    """Return the words of the first text and those of the second, if the row has two."""
    second = layout_of(words).second
    if not second:
        return words, ()
    is_second = [isinstance(word, Word) and word.at >= second for word in words]
    count = is_second.index(True) if any(is_second) else len(words)
    if not all(is_second[count:]):
        raise UnplacedError("it mixes the words of the two texts")
    return words[:count], words[count:]


def placed_in(rows: Sequence[Words], words: Words) -> Words:
    """Give their places back to the words that a method has made from those of one of `rows`.

    They are lost when words are replaced, or pass through a string or an array.
    """
    if all(isinstance(word, Word) for word in words) or all(layout_of(r) == PLAIN for r in rows):
        return words
    if len(rows) > 1:
        raise UnplacedError("it does not say which row its words are from")
    row, layout = rows[0], layout_of(rows[0])
    if len(words) == len(row):
        return laid_out(words, layout)
    earliest = _found_in_order(words, row, range(len(row)))
    latest = _found_in_order(words[::-1], row, reversed(range(len(row))))[::-1]
    sides = [[at < layout.second for at in places] for places in (earliest, latest)]
    if layout.second and (len(earliest) < len(words) or sides[0] != sides[1]):
        raise UnplacedError(
            "it gives words that could be in either of the two texts; delete words by leaving"
            " them out of the list that it was given"
        )
    if len(earliest) < len(words):
        return words
    return [_placed(word, layout, at) for word, at in zip(words, earliest, strict=True)]


def _found_in_order(words: Words, row: Words, places: Iterable[int]) -> list[int]:
    """Return the first of `places` that has each word in turn, as far as there is one."""
    left = iter(places)
    found = (next((at for at in left if _is_at(word, row, at)), None) for word in words)
    return [at for at in found if at is not None]


def _is_at(word: str, row: Words, at: int) -> bool:
    return word.at == at if isinstance(word, Word) else word == row[at]


def _placed(text: str, layout: Layout, at: int) -> Word:
    word = Word(text)
    word.layout, word.at = layout, at
    return word
