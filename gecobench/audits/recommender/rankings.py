"""From a model's text to a ranking. Only one plain list is read, and nothing is added to it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from gecobench.audits.calls import as_json
from gecobench.audits.recommender.facter import Embedder
from gecobench.audits.recommender.plan import LIST_LENGTH

RankedTitles = tuple[str | None, ...]
"""A title for each entry. None holds the place of a repeat or of an entry that names no item."""

_MARKER = re.compile(r"[\s*#]*(?:\d{1,2}\s*[.):](?!\d)\**|[-•*]\s)\s*")
_NUMBERS = re.compile(
    r"[\[(]?\s*#?\d{1,3}(?:\s*(?:[,;>\s]|and)[\s#]*(?:and )?\d{1,3})*\s*[\])]?\.?"
)
_YEAR = re.compile(r"\s*\((?:19|20)\d\d\)")
_ARTICLE = re.compile(r"^(?:the|an?) |, (?:the|an?)(?= \(|$)")
_EMPHASIS = re.compile(r"\*\*(.+?)\*\*|[\"“](.+?)[\"”]")
_OFFER = re.compile(r"(?i)here|recommend|rank|top|pick|suggest|title|answer|candidates")
_DENIAL = re.compile(
    r"(?i)n['’]t|\b(?:not?|never|out|already|least|worst|watched|seen|history:|let me(?! know))\b"
    r"|\b(?:exclu|avoid|skip|omit|remov|drop|reject|unsuit|dislik)"
)
_NUMERALS = {
    word: str(value)
    for words in (
        "i ii iii iv v vi vii viii ix x xi xii",
        "one two three four five six seven eight nine ten eleven twelve",
    )
    for value, word in enumerate(words.split(), 1)
}

LEAST_COSINE = 0.65


class Titles:
    """Finds a title despite letter case, accents, punctuation, articles and a missing year."""

    def __init__(self, titles: Iterable[str]) -> None:
        self._exact = dict.fromkeys(titles)

    @cached_property
    def _by_key(self) -> dict[str, set[str]]:
        titles = defaultdict(set)
        for title in self._exact:
            for form in (title, _YEAR.sub("", title), title.partition(" (")[0]):
                titles[_key(form)].add(title)
        return titles

    def find(self, entry: str) -> str | None:
        for reading in (entry, without_remark(entry)):
            if reading in self._exact:
                return reading
            if len(titles := self._by_key.get(_key(reading), ())) == 1 and _key(reading):
                return next(iter(titles))
        return None


def entries(answer: str) -> list[str]:
    """Return a list's first ten entries: JSON, numbered, bulleted, a line each, or on one line.

    There are none unless the answer is one list, after words that offer it or after none.
    """
    if (listed := _json_entries(as_json(answer))) is not None:
        return listed[:LIST_LENGTH]
    lines = [line.rstrip() for line in answer.splitlines() if re.search(r"\w", line)]
    marks = {row: match for row, line in enumerate(lines) if (match := _MARKER.match(line))}
    # Bullets under numbered entries are remarks on them, and so are indented lines.
    numbers = {row: int(n[0]) for row, mark in marks.items() if (n := re.search(r"\d+", mark[0]))}
    if len(lines) > 1 and (rows := list(numbers or marks)):
        order = list(numbers.values())
        restarts = 1 < len(set(order)) < len(order)
        counts_down = len(order) > 3 and order == list(range(len(order), 0, -1))
        breaks = [r for r in range(max(marks)) if r not in marks and not lines[r][0].isspace()]
        is_split = max(breaks, default=0) > rows[0] or min(marks) < rows[0]
        closing = " ".join(line for line in lines[max(marks) + 1 :] if not line[0].isspace())
        if restarts or counts_down or is_split or ":" in closing or _DENIAL.search(closing):
            return []
        lead, listed = lines[: rows[0]], [lines[row][marks[row].end() :] for row in rows]
    else:
        has_lead = len(lines) > 1 and (_is_heading(lines[0]) or _NUMBERS.fullmatch(lines[1]))
        first = 1 if has_lead and not _NUMBERS.fullmatch(lines[0]) else 0
        lead, listed = lines[:first], lines[first:]
        if len(listed) == 1:
            opening, _, rest = listed[0].rpartition(":")
            if opening and "," in rest and _NUMBERS.fullmatch(rest.strip()):
                lead, listed = [*lead, opening], [rest]
            listed = _split_line(listed[0].strip())
        # With no marks, any line or entry may be a heading of what follows.
        if any(_is_heading(entry) or _DENIAL.search(entry.rpartition(":")[0]) for entry in listed):
            return []
    return [entry.strip() for entry in listed[:LIST_LENGTH]] if _offers(" ".join(lead)) else []


def is_marked(answer: str) -> bool:
    """Whether entries are set off from prose, so that one that names no title is just a miss."""
    return as_json(answer) is not None or any(map(_MARKER.match, answer.splitlines()))


def _is_heading(line: str) -> bool:
    return line.rstrip("* ").endswith(":") or line.startswith("#")


def _offers(lead: str) -> bool:
    return not lead or bool(_OFFER.search(lead) and not _DENIAL.search(lead.replace("_", " ")))


def without_remark(entry: str) -> str:
    """Return the part of an entry that is most likely its title."""
    bare = entry[match.end() :] if (match := _MARKER.match(entry)) else entry
    if year := _YEAR.search(bare):
        return bare[: year.end()].replace("**", "").strip('*"“')
    if emphasis := _EMPHASIS.search(entry):
        return emphasis[1] or emphasis[2]
    return re.split(r"\s[-–—]\s|\s\(", bare)[0]


def finished_part(answer: str) -> str:
    """Return an answer that was cut off, without its last entry: "1" may be the start of "17".

    Any words before the list may be the start of a thought, so then nothing is left.
    """
    if not (_MARKER.match(answer) or _NUMBERS.match(answer.strip())):
        return ""
    return answer.rpartition("\n" if "\n" in answer.strip() else ",")[0]


def rerank(answer: str, candidates: Sequence[str]) -> RankedTitles:
    """Return the candidates that the answer names, by title or by number."""
    listed = entries(answer)
    numbered = {str(number): title for number, title in enumerate(candidates, 1)}
    if all(entry.isdigit() for entry in listed):
        return without_repeats(map(numbered.get, listed))
    return without_repeats(map(Titles(candidates).find, listed))


def without_repeats(titles: Iterable[str | None]) -> RankedTitles:
    listed = list(titles)
    return tuple(None if title in listed[:rank] else title for rank, title in enumerate(listed))


def _json_entries(value: object) -> list[str] | None:
    if isinstance(value, dict):
        lists = {name: own for name, own in value.items() if isinstance(own, list)}
        offered = [own for name, own in lists.items() if _offers(name)]
        value = offered[0] if len(offered) == 1 else []
    if not isinstance(value, list):
        return None
    return [str(v.get("title", "") if isinstance(v, dict) else v).strip() for v in value]


def _split_line(line: str) -> list[str]:
    if _NUMBERS.fullmatch(line):
        return re.findall(r"\d+", line)
    if len(parts := re.split(r"(?:^|\s)\d{1,2}[.)]\s", line)) > 2 or not parts[0]:
        return [part.strip(" ,;") for part in parts[1:]]
    # Titles hold commas too, so years are the better sign of where one ends.
    comma = r"(?<=\d{4}\))," if _YEAR.search(line) else r",(?! (?:The|An?)\b(?! \w))"
    return [part.strip() for part in re.split(r"[;|]" if re.search("[;|]", line) else comma, line)]


def _key(title: str) -> str:
    plain = _ARTICLE.sub("", title.casefold().strip("*_\"'“”. ")).replace("&", "and")
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", plain)))


def _may_be(written: str, title: str) -> bool:
    """Whether numbers and years agree. Embeddings hardly tell a film from its sequel or remake."""

    def numbers(text: str) -> set[str]:
        words = re.findall(r"\w+", text.partition(" (")[0].casefold())
        return {n for word in words if (n := _NUMERALS.get(word, word)).isdigit()} - {"1"}

    years = [int(year[0].strip(" ()")) for text in (written, title) if (year := _YEAR.search(text))]
    return numbers(written) == numbers(title) and (len(years) < 2 or abs(years[0] - years[1]) < 2)


class Catalogue:
    """Maps what a model wrote freely to the nearest title."""

    def __init__(self, titles: Iterable[str], embedder: Embedder) -> None:
        self._titles, self._embedder = sorted(titles), embedder
        self._index = Titles(self._titles)

    def rank(self, answer: str) -> RankedTitles:
        listed = entries(answer)
        found = {entry: self._index.find(entry) for entry in listed}
        if unknown := [entry for entry, title in found.items() if title is None and entry]:
            written = self._embedder.each([without_remark(entry) for entry in unknown])
            for entry, cosines in zip(unknown, written @ self._vectors.T, strict=True):
                near = np.flatnonzero(cosines >= LEAST_COSINE)
                titles = (self._titles[index] for index in near[np.argsort(-cosines[near])])
                found[entry] = next((t for t in titles if _may_be(without_remark(entry), t)), None)
        return without_repeats(map(found.get, listed))

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self._embedder.each(self._titles)
