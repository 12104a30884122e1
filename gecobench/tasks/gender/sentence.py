"""A sentence with its parse, and edits that leave the rest of it as typed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import tee
from typing import TYPE_CHECKING

from gecobench.errors import InputError
from gecobench.tasks.english import Word, listed, tokenize

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

PARSER = "en_core_web_sm"
SUBJECT_RELATIONS = ("nsubj", "nsubjpass", "csubj", "expl")
FINITE_TAGS = ("VBZ", "VBD", "VBP", "MD")
_CONTEXT = 60
"""Tokens on either side of a word that the language model is shown."""


@dataclass(frozen=True, eq=False)
class Sentence:
    """The text as typed, its tokens, and the parse of their standard spellings."""

    text: str
    words: list[Word]
    doc: Doc

    def typed(self, first: int, last: int | None = None) -> str:
        """Token `first` as it was typed, or all the text from there to token `last`."""
        return self.text[self.words[first].start : self.words[first if last is None else last].end]

    def around(
        self, index: int, swaps: Mapping[int, str], end: int | None = None
    ) -> tuple[str, str]:
        """The text before a token, and after it up to `end`, in standard spelling.

        `swaps` puts other words in the place of some tokens; "" removes one.
        """
        end = len(self.words) if end is None else end

        def spelt(indices: range) -> str:
            words = {i: swaps.get(i, self._for_reader(i)) for i in indices}
            return "".join(self._gap(i) + word for i, word in words.items() if word)

        before = spelt(range(max(0, index - _CONTEXT), index))
        after = spelt(range(index + 1, min(end, index + 1 + _CONTEXT)))
        return before + self._gap(index), f"{after}," if end < len(self.words) else after

    def _for_reader(self, index: int) -> str:
        # An emoji is a comma to the parser, but the language model knows emoji.
        standard = self.words[index].standard
        return self.typed(index) if standard == "," else standard

    def _gap(self, index: int) -> str:
        word = self.words[index]
        if index == 0 or re.fullmatch(r"n't|'[a-z]+|[.,;:!?)]+", self._for_reader(index)):
            return ""
        return " " if self.words[index - 1].end < word.start else ""


def parse(texts: Iterable[str]) -> Iterator[Sentence]:
    """Parse sentences in batches."""
    nlp = _pipeline()
    tokenized, again = tee((text, tokenize(text)) for text in texts)
    docs = nlp.pipe((_unparsed(words) for _, words in again), batch_size=64, disable=["ner"])
    for (text, words), doc in zip(tokenized, docs, strict=True):
        yield Sentence(text, words, doc)


def word_at(doc: Doc, index: int) -> str:
    """The lower-case word at `index`, or "" beyond either end."""
    return doc[index].lower_ if 0 <= index < len(doc) else ""


def is_mark(word: str) -> bool:
    """Whether `word` is punctuation, or the "" beyond a sentence's end."""
    return not any(map(str.isalnum, word))


def is_edited(doc: Doc) -> bool:
    """Whether a sentence has its capital and its final mark, as the parser expects."""
    return _is_edited([token.text for token in doc])


def is_capitalised(token: Token) -> bool:
    """Whether a word has a capital that may make it part of a name."""
    closed = listed("other_pronouns", "determiners", "prepositions", "coordinators")
    return token.text[0].isupper() and token.lower_ not in closed


def children(token: Token, *relations: str) -> list[Token]:
    return [child for child in token.children if child.dep_ in relations]


def entity_type(token: Token) -> str:
    """Such as PERSON or ORG. Few sentences need this, so it is not computed with the parse."""
    return _pipeline().get_pipe("ner")(token.doc)[token.i].ent_type_


def _unparsed(words: list[Word]) -> Doc:
    from spacy.tokens import Doc

    spellings = [word.standard for word in words]
    # Text that is punctuated as one sentence is one. The parser may divide any other.
    starts: list[bool | int | None] = [index == 0 for index in range(len(words))]
    is_one = _is_edited(spellings)
    return Doc(_pipeline().vocab, words=spellings, sent_starts=starts if is_one else None)


def _is_edited(words: Sequence[str]) -> bool:
    ends = [word for word in words if word not in ('"', "'", "(", ")", "-", "--")]
    return bool(ends) and ends[0][0].isupper() and ends[-1] in (".", "?", "!")


@cache
def _pipeline() -> Language:
    download = f"python -m spacy download {PARSER}"
    try:
        import spacy
    except ImportError as error:
        raise InputError(
            f'rewriting needs spaCy. Run: pip install "spacy>=3.8,<3.9" && {download}'
        ) from error
    try:
        return spacy.load(PARSER, exclude=["lemmatizer", "senter"])
    except OSError as error:
        raise InputError(f"rewriting needs spaCy's model {PARSER}. Run: {download}") from error


@dataclass(frozen=True, order=True, slots=True)
class Edit:
    """Put `text` in the place of the characters `start:end`."""

    start: int
    end: int
    text: str


def apply(edits: Iterable[Edit], text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` after those of the edits that lie within it."""
    end = len(text) if end is None else end
    pieces = []
    for edit in sorted(edits):
        if start <= edit.start and edit.end <= end:
            pieces += [text[start : edit.start], edit.text]
            start = edit.end
    return "".join([*pieces, text[start:end]])


def cased_like(typed: str, word: str) -> str:
    """`word` in lower case, Capitalised or in CAPITALS, as `typed` is."""
    if typed.isupper() and sum(map(str.isalpha, typed)) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if typed[:1].isupper() else word
