"""Splitting text of any script into words, for `build` and for `explain`."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from icu4py.breakers import WordBreaker

from gecobench.data.dataset import Row, Words
from gecobench.data.layout import is_unspaced
from gecobench.data.values import visible
from gecobench.tasks.english import tokenize

Splitter = Callable[[str], Words]

_CHUNK = re.compile(r"—|[^\s\u200b\ufeff—]+")
_WRITTEN_CLOSE = re.compile(r" (n['’]t|['’](?:s|ll|d|ve|re|m)|[.,;:!?])(?= |$)")
_ROWS_COMPARED = 1000


def split_words(text: str, *, english: bool = False) -> Words:
    """Split at spaces and long dashes. Punctuation at either end of a word comes off.

    A script that is written without spaces is segmented by ICU's dictionaries. With `english`,
    Latin text is split as the gender builder splits it: "Mr." is one word, and "didn't" two.
    """
    words: list[str] = []
    for is_english, chunks in groupby(
        _CHUNK.finditer(text), key=lambda chunk: english and not _needs_own_rules(chunk[0])
    ):
        own = list(chunks)
        if is_english:
            words += _english_words(text[own[0].start() : own[-1].end()])
        else:
            words += [word for chunk in own if visible(chunk[0]) for word in _parts(chunk[0])]
    return tuple(words)


def split_at_spaces(text: str) -> Words:
    """Split at spaces alone, unless the text has none and is in a script that needs none."""
    words = tuple(text.split())
    return split_words(text) if len(words) == 1 and any(map(is_unspaced, text)) else words


split_english = partial(split_words, english=True)


def splitter_of(rows: Sequence[Row]) -> Splitter:
    """Return the way of splitting that gives the most of these rows' texts their words again."""
    sample = [row.words for row in rows[:_ROWS_COMPARED]]
    texts = [_WRITTEN_CLOSE.sub(r"\1", " ".join(words)) for words in sample]

    def matches(split: Splitter) -> int:
        return sum(split(text) == words for text, words in zip(texts, sample, strict=True))

    splitters: list[Splitter] = [split_words, split_english, split_at_spaces]
    return max(splitters, key=matches)


def is_punctuation(word: str) -> bool:
    return all(unicodedata.category(char).startswith("P") for char in word)


def _needs_own_rules(chunk: str) -> bool:
    """Tell if the rules for English would cut at a combining mark, or keep a clause whole."""
    return not chunk.isascii() and any(
        is_unspaced(char) or (unicodedata.category(char).startswith("M") and char > "\u036f")
        for char in chunk
    )


def _english_words(text: str) -> Iterator[str]:
    """Yield the tokens, and also the markup such as <i> that the tokenizer passes over."""
    end = 0
    for word in tokenize(text):
        yield from filter(visible, text[end : word.start].split())
        yield text[word.start : (end := word.end)]
    yield from filter(visible, text[end:].split())


def _parts(chunk: str) -> list[str]:
    if visible(chunk).isascii():  # Persian and emoji need some of the invisible characters.
        chunk = visible(chunk)
    elif any(map(is_unspaced, chunk)):
        return list(WordBreaker(chunk, ""))
    inner = [index for index, char in enumerate(chunk) if not is_punctuation(char)]
    start, end = (inner[0], inner[-1] + 1) if inner else (0, len(chunk))
    return [*_runs(chunk[:start]), chunk[start:end], *_runs(chunk[end:])]


def _runs(marks: str) -> list[str]:
    return ["".join(run) for _, run in groupby(marks)]
