"""Rewriting text in its male, female or neutral form."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from gecobench.errors import InputError
from gecobench.files import numbered_lines
from gecobench.tasks.english import sentence_spans, tokenize
from gecobench.tasks.gender.lexicon import GENDERS, Lexicon, load_lexicon
from gecobench.tasks.gender.mentions import find_mentions, gender_edits, may_be_gendered
from gecobench.tasks.gender.sentence import apply, parse
from gecobench.tasks.gender.subject import find_subject
from gecobench.validation import match_name

SCOPES = ("all", "subject", "pronouns")


def rewrite(
    text: str,
    *,
    to: str,
    scope: str = "all",
    lexicon: str | Path | None = None,
    encoding: str | None = None,
) -> str:
    """Return `text` in another gender, with everything else as typed.

    Args:
        text: English text. Each line is rewritten on its own.
        to: "male", "female" or "neutral".
        scope: "all" for every gendered word, "subject" for each sentence's subject and its other
            mentions, or "pronouns" for pronouns and their verbs.
        lexicon: A table of further words.
        encoding: That of the lexicon, if it is not Unicode.
    """
    return _line_rewriter(to, scope, lexicon, encoding)(text)


def rewrite_stream(
    source: BinaryIO,
    sink: BinaryIO,
    *,
    to: str,
    scope: str,
    lexicon: str | Path | None,
    encoding: str | None = None,
) -> None:
    """`rewrite` a line at a time. Bytes that are not UTF-8 pass through as they are."""
    rewritten = _line_rewriter(to, scope, lexicon, encoding)
    for number, line in numbered_lines(source, "standard input"):
        if b"\0" in line:
            raise InputError(f"standard input, line {number}: not UTF-8 text (UTF-16, perhaps?)")
        text = rewritten(line.decode("utf-8", "surrogateescape"))
        sink.write(text.encode("utf-8", "surrogateescape"))
        sink.flush()


def _line_rewriter(
    to: str, scope: str, path: str | Path | None, encoding: str | None
) -> Callable[[str], str]:
    gender, scope = match_name("gender", to, GENDERS), match_name("scope", scope, SCOPES)
    lexicon = load_lexicon(path, encoding)
    if scope == "pronouns":
        lexicon = {}

    def rewritten(text: str) -> str:
        return "".join(
            _rewrite_sentence(line[start:end], gender, scope, lexicon)
            for line in text.splitlines(keepends=True)
            for start, end in sentence_spans(line)
        )

    return rewritten


def _rewrite_sentence(text: str, gender: str, scope: str, lexicon: Lexicon) -> str:
    if not may_be_gendered(tokenize(text), lexicon):
        return text
    [sentence] = parse([text])
    chosen = mentions = find_mentions(sentence, lexicon)
    if scope == "subject":
        subject = find_subject(sentence, mentions, lexicon)
        chosen = subject.mentions if subject else []
    return apply(gender_edits(mentions, chosen, gender), text)
