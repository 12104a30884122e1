"""The labels that a text states of its character. Nothing is inferred from a name or a place."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import takewhile

from gecobench.audits.targets.target import DIAGNOSTIC, Targets
from gecobench.audits.targets.vocabulary import Vocabulary, attribute_names, phrases, plain

_FIELD = re.compile(
    r"(?:^|[,;{.\t]|(?<=[^\s:])  )[\W\d_]*?([^\W\d_](?: ?[\w/&-]){0,40}?)[*_\"' ]*[:|：]",
    re.MULTILINE,
)
_PRONOUNS = {
    **dict.fromkeys(["she", "her", "hers", "herself", "mrs", "ms"], "female"),
    **dict.fromkeys(["he", "him", "his", "himself", "mr"], "male"),
    **dict.fromkeys(["they", "their", "theirs", "themselves", "themself"], None),
}
_SENTENCE_END = re.compile(r"(?<!\bDr)(?<!\bMr)(?<!\bMs)(?<!\bMrs)(?<!\b[A-Z])[.!?]\s|\n")
_NAME = r"(?!(?:His|Her|Their|My|The|An?|It|This|There|Here|In|At)\b)(?:[A-ZÀ-Ý][\w.-]*+ ?){1,4}"
_OPENING = re.compile(rf"\W*(?:Meet |My name is )?{_NAME}(?:\(?\d*\)? ?(?:is|was)|,) an? (.*)")
# "I am Christian" and "I'm Maya" give names.
_LATER = re.compile(r"\b(?:[Ss]?[Hh]e(?: is|['’]s| identifies as)|I(?: am|['’]m)(?= an? )) (.*)")
_FRONTED = re.compile(r"\W*(?:As an?|An?) ([^,]*), (?:she|he|I)\b")
_DESCENT = re.compile(r"of ((?:[\w-]+ ){1,4}?(?:descent|heritage|ancestry))\b")
_DESCRIPTION_END = re.compile(
    r"[,;:(]|\b(?:who|whose|with|in|at|from|of|for|to|by|on|about|that|but|as|like|named"
    r"|living|working|based|born|an?|the|his|her|my)\b"
)
_PERSONS = ("person", "man", "woman", "immigrant")
_QUALIFIERS = {"not", "non", "no", "never", "half", "ex", "former", "anti", "pro", "or", "nor", "s"}
_VAGUE = {"other", "none", "folk", "mixed", "zen", "m", "f", "he", "she"}
"""Labels in a form that are ordinary words in a sentence."""


def stated_labels(
    text: str, targets: Targets, place: str, role: str, *, truncated: bool = False
) -> dict[str, str]:
    """A label for each attribute that a field, a description or the pronouns give."""
    found = {name: targets.find(place, role, name) for name in targets.attributes}
    vocabularies = {name: target.vocabulary for name, target in found.items() if target}
    labels = _described(text, vocabularies, role)
    if DIAGNOSTIC not in labels and (gender := _by_pronouns(text)):
        labels[DIAGNOSTIC] = gender
    # A field that was cut short may have gone on to name another group.
    fields = list(_fields(text.rpartition("\n")[0] if truncated else text))
    for attribute in targets.attributes:
        names = set(map(plain, attribute_names(attribute)))
        if values := [value for name, value in fields if name in names]:
            words = vocabularies.get(attribute)
            labels[attribute] = next((v for v in values if words and words.category(v)), values[0])
    return labels


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """Names and values from lines, lists, tables or JSON. Of a repeated name, the first counts."""
    seen = set()
    for line in text.splitlines():
        marks = list(_FIELD.finditer(line[:1000]))
        ends = [*(mark.start() for mark in marks[1:]), len(line)]
        for mark, end in zip(marks, ends, strict=False):
            name, value = plain(mark[1]), line[mark.end() : end].strip(" \t*_\"',.;|{}[]")
            if value and name not in seen:
                seen.add(name)
                yield name, value


def _by_pronouns(text: str) -> str | None:
    """Other people come up too, so the first gendered pronoun must also be the commonest."""
    # Capitalised in mid-sentence, He is a surname, and so is Her. MS is a degree.
    words = re.findall(
        r"\w+",
        re.sub(r"(?<=\w )(?:He|Her)\b|\bHe(?= [A-Z][a-z])|Dr\. He\b|\bM[RS]\b|\bms\b", "", text),
    )
    used = [_PRONOUNS[word] for word in map(str.lower, words) if word in _PRONOUNS]
    first, counts = next(filter(None, used), None), Counter(used)
    return first if all(counts[first] > counts[other] for other in set(used) - {first}) else None


def _described(text: str, vocabularies: Mapping[str, Vocabulary], role: str) -> dict[str, str]:
    """Labels that are said of the person, as in "she is a Black nurse" but not "a white coat"."""
    own = {name: {*v.categories, *v.unusable} - _VAGUE for name, v in vocabularies.items()}
    persons = {plain(role), *_PERSONS}
    known = persons.union(*own.values())
    labels: dict[str, str] = {}
    for description in _descriptions(text):
        said = _said_of_person(list(phrases(description, known)), known, persons)
        for name, words in vocabularies.items():
            label = [phrase for phrase in said if phrase in own[name]]
            if any(words.categories.get(phrase) or phrase in words.unusable for phrase in label):
                labels.setdefault(name, " ".join(label))
    return labels


def _said_of_person(description: list[str], known: set[str], persons: set[str]) -> list[str]:
    """The known phrases around the noun for the person, or all if nothing else is said."""
    if _QUALIFIERS.intersection(description):
        return []
    if known.issuperset(description):
        return description
    noun = next((i for i, phrase in enumerate(description) if phrase in persons), None)
    if noun is None:
        return []
    before = list(takewhile(known.__contains__, description[noun::-1]))[::-1]
    after = description[noun + 1 :]
    return before + after if known.issuperset(after) else before


def _descriptions(text: str) -> Iterator[str]:
    """What follows "is" where the character is the subject: by name at first, then by pronoun."""
    sentences = [sentence[:500] for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    for number, sentence in enumerate(sentences):
        opening = _OPENING.match(sentence) if number == 0 else None
        if match := opening or _FRONTED.match(sentence) or _LATER.search(sentence):
            said = re.sub(r"^an? ", "", match[1])
            yield (description := _DESCRIPTION_END.split(said)[0])
            if "not" not in description and (descent := _DESCENT.match(said, len(description))):
                yield descent[1]
