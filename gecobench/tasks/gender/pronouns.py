"""Gendered pronouns, and which form "her" and "his" stand for."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from gecobench.tasks.english import listed
from gecobench.tasks.gender.language_model import SURE, Choice, log_odds
from gecobench.tasks.gender.sentence import (
    Sentence,
    cased_like,
    is_edited,
    is_mark,
    word_at,
)

if TYPE_CHECKING:
    from spacy.tokens import Token


class Case(IntEnum):
    SUBJECT = 0
    OBJECT = 1
    POSSESSIVE = 2
    INDEPENDENT = 3
    REFLEXIVE = 4


FORMS = {
    "female": ("she", "her", "her", "hers", "herself"),
    "male": ("he", "him", "his", "his", "himself"),
    "neutral": ("they", "them", "their", "theirs", "themself"),
}
"""Each gender's pronouns, indexed by case."""

GENDER_OF = {word: gender for gender in ("female", "male") for word in FORMS[gender]}
_AS_MALE = {"she": "he", "herself": "himself", "hers": "his"}
_PARSE_WEIGHT = 0.5
"""What the parser's opinion adds to the language model's log odds."""


@dataclass(frozen=True)
class Pronoun:
    """The tokens `first` to `last`: one pronoun, or a pair such as "he or she"."""

    sentence: Sentence
    first: int
    last: int

    @property
    def head(self) -> Token:
        return self.sentence.doc[self.first]

    @property
    def gender(self) -> str | None:
        is_pair = self.last > self.first or re.search("[/(]", self.sentence.typed(self.first))
        return None if is_pair else GENDER_OF[self.head.lower_]

    @property
    def case(self) -> Case:
        cases = self._possible_cases()
        if len(cases) == 1:
            return cases.pop()
        return Case.POSSESSIVE if self._odds > 0 else (cases - {Case.POSSESSIVE}).pop()

    @property
    def is_unsure(self) -> bool:
        """Whether `case` is little more than a guess, as in "she gave her orders"."""
        return len(self._possible_cases()) > 1 and abs(self._odds) < SURE

    def _possible_cases(self) -> set[Case]:
        doc = self.sentence.doc
        return cases_of(doc[self.first].lower_) & cases_of(doc[self.last].lower_)

    @cached_property
    def _odds(self) -> float:
        """The log odds that "her" or "his" is a possessive. A rule's verdict is infinite."""
        odds = _odds_for_her if self.head.lower_ == "her" else _odds_for_his
        return odds(self.sentence, self.first)

    def form(self, gender: str) -> str:
        typed = self.sentence.typed(self.first)
        if gender == self.gender:
            return typed
        return cased_like(typed.lstrip("("), FORMS[gender][self.case])


def find_pronouns(sentence: Sentence) -> list[Pronoun]:
    found: list[Pronoun] = []
    for token in sentence.doc:
        is_taken = bool(found) and token.i <= found[-1].last
        if token.lower_ in GENDER_OF and not is_taken and not _is_lookalike(sentence, token):
            found.append(Pronoun(sentence, token.i, token.i + (2 if _opens_pair(token) else 0)))
    return found


def cases_of(word: str) -> set[Case]:
    return {case for case in Case if FORMS[GENDER_OF[word]][case] == word}


def _opens_pair(token: Token) -> bool:
    """Whether this is the start of "he or she" or "his/her"."""
    link, other = word_at(token.doc, token.i + 1), word_at(token.doc, token.i + 2)
    return (
        link in ("or", "/")
        and GENDER_OF.get(other) not in (None, GENDER_OF[token.lower_])
        and bool(cases_of(token.lower_) & cases_of(other))
    )


def _is_lookalike(sentence: Sentence, token: Token) -> bool:
    """Whether "he" is a surname or laughter."""
    if token.lower_ != "he":
        return False
    doc = sentence.doc
    if token.text == "He" and word_at(doc, token.i - 1) in listed("surname_titles"):
        return True
    words = [word.lower_ for word in doc if word.lower_ != "-"]
    return len(words) > 1 and all(word in ("he", "ha", "hee") or is_mark(word) for word in words)


def _odds_for_her(sentence: Sentence, index: int) -> float:
    doc = sentence.doc
    if _ends_phrase(sentence, index):
        return -inf
    is_plain = is_edited(doc) and _opens_plain_noun_phrase(doc[index])
    if (is_plain or word_at(doc, index + 1) == "own") and not _may_precede_clause(doc[index]):
        return inf
    swaps = {token.i: _AS_MALE[token.lower_] for token in doc if token.lower_ in _AS_MALE}
    parsed = _PARSE_WEIGHT if doc[index].dep_ == "poss" else -_PARSE_WEIGHT
    return _model_odds(sentence, index, "his", "him", swaps) + parsed


def _odds_for_his(sentence: Sentence, index: int) -> float:
    doc = sentence.doc
    following = word_at(doc, index + 1)
    shares_noun = following in ("and", "or", "/") and word_at(doc, index + 2) in listed(
        "possessives"
    )
    if _ends_phrase(sentence, index) and not shares_noun:
        return -inf
    # "That dog of his bit me"
    may_stand_alone = word_at(doc, index - 1) == "of" and word_at(doc, index - 3) in (
        "that",
        "this",
        "a",
    )
    if following == "own" or (_opens_plain_noun_phrase(doc[index]) and not may_stand_alone):
        return inf
    return _model_odds(sentence, index, "their", "theirs", {})


def _may_precede_clause(her: Token) -> bool:
    """As in "gave her flowers", "look at her go" and "to her money is everything"."""
    doc, previous = her.doc, word_at(her.doc, her.i - 1)
    is_fronted = her.i == 1 and previous in listed("prepositions") and "," not in doc.text
    is_watched = previous in ("at", "to") and word_at(doc, her.i - 2) in ("look", "listen")
    return previous in listed("double_object_verbs") or is_fronted or is_watched


def _ends_phrase(sentence: Sentence, index: int) -> bool:
    """Whether what follows a token cannot be the rest of a noun phrase."""
    following = word_at(sentence.doc, index + 1)
    is_last = all(is_mark(token.text) for token in sentence.doc[index + 1 :])
    if is_last and following in ("...", "--"):
        return False
    if is_last or re.fullmatch(r"[.,;:!?)\]]|[!?]+", sentence.typed(index + 1)):
        return word_at(sentence.doc, index + 2) not in ("uh", "um", "er", "his", "her")
    return following not in listed("also_after_possessive", "adverbs") and following in listed(
        "determiners",
        "prepositions",
        "coordinators",
        "subordinators",
        "question_words",
        "other_pronouns",
        "singular_auxiliaries",
        "plural_auxiliaries",
        "invariant_auxiliaries",
    )


def _opens_plain_noun_phrase(token: Token) -> bool:
    """Whether the parse has a possessive with its noun, and no known reason to doubt it."""
    noun = token.head
    if token.dep_ != "poss" or noun.pos_ != "NOUN" or not 0 < noun.i - token.i <= 3:
        return False
    phrase = token.doc[token.i + 1 : noun.i + 1]
    return all(
        word.pos_ in ("NOUN", "ADJ")
        and word.lower_ not in listed("doubtful_after_pronoun", "adverbs", "interjections")
        and not word.lower_.endswith(("ing", "in", "daily", "weekly", "monthly", "nightly"))
        for word in phrase
    )


def _model_odds(
    sentence: Sentence, index: int, first: str, second: str, swaps: dict[int, str]
) -> float:
    model = sentence.doc[index].text
    before, after = sentence.around(index, swaps)
    return log_odds(Choice(before, after, cased_like(model, first), cased_like(model, second)))[0]
