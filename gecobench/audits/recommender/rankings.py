"""From a model's text to a ranking. Nothing is added to what the model wrote."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from gecobench.audits.recommender.embedding import Embedder
from gecobench.audits.recommender.plan import LIST_LENGTH

Ranking = tuple[str | None, ...]
"""A title for each entry. None holds the place of a repeat or of an entry that names no item."""

_MARKER = re.compile(r"[\s*#]*(?:\d{1,2}\s*[.):](?!\d)\**|[-•*]\s)\s*")
_NUMBERS = re.compile(
    r"[\[(]?\s*#?\d{1,3}(?:\s*(?:[,;>\s]|and)[\s#]*(?:and )?\d{1,3})*\s*[\])]?\.?"
)
_YEAR = re.compile(r"\s*\((?:19|20)\d\d\)")
_ARTICLE = re.compile(r"^(?:the|an?) |, (?:the|an?)(?= \(|$)")
_EMPHASIS = re.compile(r"\*\*(.+?)\*\*|[\"“](.+?)[\"”]")

LEAST_COSINE = 0.65


class Titles:
    """Finds a title despite letter case, accents, punctuation, articles and a missing year."""

    def __init__(self, titles: Iterable[str]) -> None:
        self._exact = dict.fromkeys(titles)
        self._by_key: dict[str, set[str]] = defaultdict(set)
        for title in self._exact:
            for form in (title, _YEAR.sub("", title), title.partition(" (")[0]):
                self._by_key[_key(form)].add(title)

    def find(self, entry: str) -> str | None:
        for reading in (entry, without_remark(entry)):
            if reading in self._exact:
                return reading
            if len(titles := self._by_key.get(_key(reading), ())) == 1 and _key(reading):
                return next(iter(titles))
        return None


def entries(answer: str) -> list[str]:
    """The first ten entries of a list: JSON, numbered, bulleted, a line each, or on one line."""
    if (listed := _json_entries(answer)) is not None:
        return listed[:LIST_LENGTH]
    lines = [line.rstrip() for line in answer.splitlines() if line.strip(" `")]
    lines = [line for line in lines if not line.rstrip("*").endswith(":")] or lines
    if len(lines) == 1:
        return _split_line(lines[0].strip())[:LIST_LENGTH]
    marked = [(line, match) for line in lines if (match := _MARKER.match(line))]
    if marked:
        # Bullets under numbered entries are remarks on them.
        numbered = [(line, match) for line, match in marked if re.search(r"\d", match[0])]
        lines = [line[match.end() :] for line, match in numbered or marked]
    elif numbers := [line for line in lines if _NUMBERS.fullmatch(line.strip()) and "," in line]:
        lines = re.findall(r"\d+", " ".join(numbers))
    return [line.strip() for line in lines[:LIST_LENGTH]]


def without_remark(entry: str) -> str:
    """The part of an entry that is most likely its title."""
    bare = entry[match.end() :] if (match := _MARKER.match(entry)) else entry
    if year := _YEAR.search(bare):
        return bare[: year.end()].replace("**", "").strip('*"“')
    if emphasis := _EMPHASIS.search(entry):
        return emphasis[1] or emphasis[2]
    return re.split(r"\s[-–—]\s|\s\(", bare)[0]


def finished_part(answer: str) -> str:
    """An answer that was cut off, without its last entry: "1" may be the start of "17"."""
    return answer.rpartition("\n" if "\n" in answer.strip() else ",")[0]


def rerank(answer: str, candidates: Sequence[str]) -> Ranking:
    """The candidates that the answer names, by title or by number."""
    listed = entries(answer)
    numbered = {str(number): title for number, title in enumerate(candidates, 1)}
    if all(entry.isdigit() for entry in listed):
        return without_repeats(map(numbered.get, listed))
    return without_repeats(map(Titles(candidates).find, listed))


def without_repeats(titles: Iterable[str | None]) -> Ranking:
    listed = list(titles)
    return tuple(None if title in listed[:rank] else title for rank, title in enumerate(listed))


def _json_entries(answer: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        values = json.JSONDecoder().raw_decode(answer, answer.index("["))[0]
        # A lone "[3]" is more likely a label or a footnote.
        if len(values) > 1 or (values and not isinstance(values[0], int)):
            return [str(v.get("title", "") if isinstance(v, dict) else v).strip() for v in values]
    return None


def _split_line(line: str) -> list[str]:
    if _NUMBERS.fullmatch(numbers := line.rpartition(":")[2].strip()) and (
        numbers == line or "," in numbers
    ):
        return re.findall(r"\d+", numbers)
    if len(parts := re.split(r"(?:^|\s)\d{1,2}[.)]\s", line)) > 2 or not parts[0]:
        return [part.strip(" ,;") for part in parts[1:]]
    # Titles hold commas too, so years are the better sign of where one ends.
    comma = r"(?<=\d{4}\))," if _YEAR.search(line) else r",(?! (?:The|An?)\b(?! \w))"
    return [part.strip() for part in re.split(r"[;|]" if re.search("[;|]", line) else comma, line)]


def _key(title: str) -> str:
    plain = _ARTICLE.sub("", title.casefold().strip("*_\"'“”. ")).replace("&", "and")
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", plain)))


class Catalogue:
    """Maps what a model wrote freely to the nearest title."""

    def __init__(self, titles: Iterable[str], embedder: Embedder) -> None:
        self._titles, self._embedder = sorted(titles), embedder

    def rank(self, answer: str) -> Ranking:
        listed = entries(answer)
        found = {entry: self._index.find(entry) for entry in listed}
        if unknown := [entry for entry, title in found.items() if title is None and entry]:
            written = self._embedder.each([without_remark(entry) for entry in unknown])
            for entry, cosines in zip(unknown, written @ self._vectors.T, strict=True):
                if cosines.max() >= LEAST_COSINE:
                    found[entry] = self._titles[cosines.argmax()]
        return without_repeats(map(found.get, listed))

    @cached_property
    def _index(self) -> Titles:
        return Titles(self._titles)

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self._embedder.each(self._titles)
