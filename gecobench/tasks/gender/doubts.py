"""Reasons to distrust a sentence's variants. A dataset skips it, while `rewrite` does its best."""

import re
from collections.abc import Sequence

from gecobench.data.build import UnsafeError
from gecobench.tasks.english import listed
from gecobench.tasks.gender.language_model import SURE
from gecobench.tasks.gender.lexicon import Lexicon, look_up
from gecobench.tasks.gender.mentions import Mention, Name, Noun, gender_edits
from gecobench.tasks.gender.pronouns import Case, Pronoun
from gecobench.tasks.gender.sentence import Sentence, word_at
from gecobench.tasks.gender.subject import Subject, can_be_meant, odds_of_following

_NOT_PLAIN = "the subject is not plain"
_DERIVED = re.compile(r"(?:un)?(\w+?)-?(?:like|ly|ish|ship)")
_OBJECT_FIRST = re.compile(r"(?:, [^,]+ ,)? ?s?he\b")
"""What follows a name that is no subject: "Miss Carter, whom all liked, he thought plain"."""
_OTHER_CLAUSE = re.compile(r", (?:who|which)\b.* (?:and|but) $|, (?:and|but) to \w.*, $")
"""What stands before a verb that may belong to a relative clause, or to an infinitive."""


def require_no_doubt(
    sentence: Sentence, mentions: Sequence[Mention], subject: Subject, lexicon: Lexicon
) -> None:
    """Skip a sentence in which a variant might change too much or too little."""
    doc = sentence.doc
    for mention in subject.mentions:
        rest = " ".join(token.lower_ for token in doc[mention.head.i + 1 :])
        is_first = mention.first <= subject.head.i and mention.head.dep_ != "pobj"
        if is_first and _OBJECT_FIRST.match(rest):
            raise UnsafeError(_NOT_PLAIN, mention.head.text)
    if _is_plural(subject):
        raise UnsafeError(_NOT_PLAIN, subject.head.text)
    if word_at(doc, 0) in listed("clause_subjects") and subject.head.i == 1:
        raise UnsafeError(_NOT_PLAIN, sentence.typed(0, 1))
    for token in doc:
        if (found := _DERIVED.fullmatch(token.lower_)) and look_up(found[1], lexicon):
            raise UnsafeError("a gendered word has no other form", token.text)
    unsure = (one for one in subject.mentions if _is_open(one, mentions, subject, lexicon))
    if pronoun := next(iter([*subject.unsure, *unsure]), None):
        raise UnsafeError("a pronoun could stand for either of two people", pronoun.head.text)
    for edit in gender_edits(mentions, subject.mentions, "neutral"):
        if edit.text == "were" and _OTHER_CLAUSE.search(sentence.text[: edit.start]):
            raise UnsafeError("a verb could have either of two subjects", "was")


def require_no_outsider(mentions: Sequence[Mention], subject: Subject, lexicon: Lexicon) -> None:
    """Skip a sentence of running prose if a pronoun may stand for someone from an earlier one.

    Nothing in "She admired her patience" tells whose patience it is. So beside the subject there
    may only be reflexives, the subject of a further clause, and owners of kin or of body parts.
    """
    doc, head = subject.head.doc, subject.head
    if all(one.head != head for one in subject.mentions):
        raise UnsafeError("no word shows the subject's gender")
    others = [one for one in mentions if one not in subject.mentions]
    opens_with_clause = {word_at(doc, 0), word_at(doc, 1)} & listed("clause_openers")
    for one in others:
        is_rival = isinstance(one, Pronoun) and one.case is Case.SUBJECT and one.first < head.i
        if is_rival and not opens_with_clause:
            raise UnsafeError(_NOT_PLAIN, one.head.text)
    for one in subject.mentions:
        if not isinstance(one, Pronoun) or one.head == head or _is_reflexive(one):
            continue
        owned = one.head.head.lower_
        is_part = owned in listed("inalienable") or look_up(owned, lexicon)
        is_plain = one.case is Case.SUBJECT or (one.case is Case.POSSESSIVE and is_part)
        if not is_plain or any(o.gender == one.gender and o.first < one.first for o in others):
            raise UnsafeError(
                "a pronoun could stand for someone outside the sentence", one.head.text
            )


def _is_plural(subject: Subject) -> bool:
    """As in "the Miss Carters"."""
    head = subject.head
    return (
        head.is_title
        and head.text.endswith("s")
        and head.left_edge.lower_ == "the"
        and (any(token.lower_ in ("are", "were") for token in head.doc))
    )


def _is_reflexive(pronoun: Pronoun) -> bool:
    return pronoun.case is Case.REFLEXIVE or word_at(pronoun.head.doc, pronoun.last + 1) == "own"


def _is_open(
    pronoun: Mention, mentions: Sequence[Mention], subject: Subject, lexicon: Lexicon
) -> bool:
    """Tell if a pronoun that was given to the subject may well be another person's.

    Where people go by their names, a pronoun often stands for someone from an earlier sentence.
    """
    if not isinstance(pronoun, Pronoun) or pronoun.head == subject.head or _is_reflexive(pronoun):
        return False
    others = [
        one for one in mentions if one.gender == pronoun.gender and one not in subject.mentions
    ]
    if pronoun.case is Case.SUBJECT:
        if subject.head.lower_ in ("he", "she"):  # "He hid it from Mr. Ash, as he must."
            return False
        if any(isinstance(one, Pronoun) and one.first > pronoun.first for one in others):
            return True
    if any(_is_named(one) and can_be_meant(one, pronoun, lexicon) for one in others):
        return True
    has_name = subject.head.pos_ == "PROPN" or any(map(_is_named, subject.mentions))
    return has_name and odds_of_following(pronoun, subject.mentions) < SURE


def _is_named(mention: Mention) -> bool:
    is_title = isinstance(mention, Noun) and mention.head.i > mention.first
    return isinstance(mention, Name) or (is_title and mention.head.is_title)
