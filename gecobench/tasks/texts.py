"""Reading source sentences from prose, from a sentence a line, or from a table's column."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path

from gecobench.data.build import InputFile, Options, SourceSentence
from gecobench.data.labels import label_columns
from gecobench.data.records import Record, find_columns, is_table, read_records, require_column
from gecobench.data.values import is_blank, is_error_text
from gecobench.errors import InputError
from gecobench.files import MAX_LINE, check_lines, read_text
from gecobench.tasks.english import sentence_spans

TEXT_COLUMNS = ("text", "sentence", "content", "body")
_KEEPING_LABELS = "--task shortcut keeps them, and keeps each text whole"
_NOT_PROSE = ("%PDF-", "{\\rtf", "version https://git-lfs")
"""How files start that decode as text, and would be cut into sentences of markup."""
_GUTENBERG = re.compile(r"\*\*\* ?(START|END) OF TH(?:IS|E) PROJECT GUTENBERG")
_QUOTE = re.compile(
    r"""(?P<opens> [“„«] | (?<![^\s(\[—–-])["‘'](?!(?:[Tt]is|[Tt]was|em|til|\d\ds)\b)(?=\S) )
      | (?P<closes> [”»"] | (?<=[^\w\s])[’'](?!\w) | (?<=[^\Ws])[’'](?!\w) )""",
    re.VERBOSE,
)
_FULL_STOP = re.compile(r"[。！？।]+[」』”’）]*+(?=\s*\S)")
"""Of scripts whose sentences the rules for English do not find."""

_Paragraph = list[tuple[int, str]]
"""Lines, each with its number."""


def read_texts(options: Options) -> tuple[list[SourceSentence], list[InputFile]]:
    """Return the sentences of all the inputs, in order, and how each file was read."""
    if folders := [path for path in options.paths if path.is_dir()]:
        raise InputError(f"{folders[0]}: is a folder; name the text's files")
    if options.columns[1:]:
        raise InputError("this task reads one column of text, so give --column once")
    column = next(iter(options.columns), None)
    texts = [read_sentences(path, column, options.encoding) for path in options.paths]
    layouts, sentences = zip(*texts, strict=True)
    return list(chain(*sentences)), list(map(InputFile.of, options.paths, layouts))


def read_sentences(
    path: Path, column: str | None, encoding: str | None = None
) -> tuple[str, Iterator[SourceSentence]]:
    """How the file is laid out, in words, and its sentences."""
    if column is not None or is_table(path):
        return _from_table(path, column, encoding)
    content = read_text(path, encoding)
    if content.startswith(_NOT_PROSE):
        raise InputError(f"{path}: a PDF, RTF or Git LFS pointer file; give the plain text")
    check_lines(content, path)
    lines = _without_gutenberg_licence(content.split("\n"))
    is_wrapped = _is_wrapped(lines)
    sentences = (
        SourceSentence(text, f"{path.name}, line {number}", is_quoted, is_wrapped or len(own) > 1)
        for own in map(list, map(_sentences, _paragraphs(lines, is_wrapped)))
        for number, text, is_quoted in own
    )
    return "wrapped prose" if is_wrapped else "a sentence or paragraph a line", sentences


def _from_table(
    path: Path, column: str | None, encoding: str | None
) -> tuple[str, Iterator[SourceSentence]]:
    names = TEXT_COLUMNS if column is None else (column,)
    records = read_records(path, names, encoding)
    if not records:
        raise InputError(f"{path}: no rows")
    try:
        name = require_column(records, names)
    except InputError as error:
        raise InputError(f"{error}. Name the column of text with --column") from None
    sentences = (one for record in records for one in _from_cell(record, name, path.name))
    return f"the column {name!r}{unused_labels(records, path, _KEEPING_LABELS)}", sentences


def unused_labels(records: Sequence[Record], path: Path, reason: str) -> str:
    """Warn of a column of labels that a build will ignore, and return the same for its card."""
    if not (columns := find_columns(records, label_columns())):
        return ""
    said = f"the labels in {columns[0]!r} are not used; {reason}"
    logging.getLogger(__name__).warning("%s: %s", path, said)
    return f" ({said})"


def _from_cell(record: Record, column: str, file_name: str) -> list[SourceSentence]:
    """Return a cell's sentences. An empty cell gives one, to be listed among the skipped."""
    place, lines = f"{file_name}, {record.unit} {record.number}", _cell(record, column).splitlines()
    found = [one for own in _paragraphs(lines, _is_wrapped(lines)) for one in _sentences(own)]
    sentences = [SourceSentence(text, place, quoted, len(found) > 1) for _, text, quoted in found]
    return sentences or [SourceSentence("", place)]


def text_value(record: Record, column: str) -> object:
    """The value in the column of text, unless it is a spreadsheet's error."""
    if is_error_text(value := record.get(column)):
        raise record.error(f"{column}: {value} is a spreadsheet's error; correct or remove it")
    return value


def _cell(record: Record, column: str) -> str:
    value = text_value(record, column)
    if is_blank(value):
        return ""
    if isinstance(value, list | dict):
        raise record.error(
            f"{column}: expected text, found a {type(value).__name__}."
            " To add the neutral variant to a gender dataset, name its folder"
        )
    if len(text := str(value)) > MAX_LINE:
        raise record.error(
            f"{column}: longer than the limit of {MAX_LINE:,} characters; divide it among rows"
        )
    return text


def _without_gutenberg_licence(lines: list[str]) -> list[str]:
    """Turn each book's header and footer into empty lines, so that line numbers hold."""
    marks = [match[1] if (match := _GUTENBERG.match(line)) else None for line in lines]
    is_book = next(filter(None, marks), None) != "START"
    kept = []
    for line, mark in zip(lines, marks, strict=True):
        is_book = is_book if mark is None else mark == "START"
        kept.append(line if is_book and mark is None else "")
    return kept


def _is_wrapped(lines: list[str]) -> bool:
    """Whether lines mostly break in mid-sentence, where the next word would not have fitted."""
    lines = [line.rstrip() for line in lines]
    breaks = [(line, following) for line, following in pairwise(lines) if line and following]
    if not breaks:
        return False
    width = sorted(len(line) for line, _ in breaks)[int(0.9 * len(breaks))]
    forced = sum(
        not re.search(r"[.!?]\W*$", line) and len(line) + len(following.split()[0]) > 0.85 * width
        for line, following in breaks
    )
    return width >= 30 and forced >= 0.4 * len(breaks)


def _paragraphs(lines: list[str], is_wrapped: bool) -> Iterator[_Paragraph]:
    paragraph: _Paragraph = []
    for number, line in enumerate([*lines, ""], 1):
        if line := " ".join(line.split()):
            paragraph.append((number, line))
        if paragraph and not (line and is_wrapped):
            yield paragraph
            paragraph = []


def _sentences(paragraph: _Paragraph) -> Iterator[tuple[int, str, bool]]:
    """Each sentence's first line, its text, and whether it is quoted."""
    text = " ".join(line for _, line in paragraph)
    line_ends = list(accumulate(len(line) + 1 for _, line in paragraph))
    is_open = False
    starts = {start for start, _ in sentence_spans(text)}
    starts |= {stop.end() for stop in _FULL_STOP.finditer(text)}
    for start, end in pairwise([*sorted(starts), len(text)]):
        if not text[start:end].strip():
            continue
        is_quoted = is_open
        for mark in _QUOTE.finditer(text, start, end):
            is_open = mark.lastgroup == "opens"
            is_quoted = is_quoted or is_open or mark.group() in '”»"'
        yield paragraph[bisect_right(line_ends, start)][0], text[start:end].strip(), is_quoted
