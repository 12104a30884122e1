"""Verbs: the form that one takes after "they", and which one is a subject's first.

The first verb is found by word order where possible, which survives informal text better than the
parse does.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gecobench.tasks.english import listed, table
from gecobench.tasks.gender.language_model import Choice, log_odds
from gecobench.tasks.gender.sentence import (
    FINITE_TAGS,
    SUBJECT_RELATIONS,
    Edit,
    Sentence,
    cased_like,
    children,
    is_mark,
    word_at,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_PAUSES = (",", "...", "..", "--", "-", '"', "'", "(", ")", "[", "]", "uh", "um", "er", "erm")
_CONTRACTED = {"are": "re", "have": "ve"}


def looks_singular(word: str) -> bool:
    """Whether a lower-case word is spelt like a verb in the third person singular."""
    if word in listed("singular_auxiliaries") or word in table("plural_verbs"):
        return True
    is_spelt_so = re.fullmatch(r"[^\W\d][\w*-]*[^\Wsu\d]s", word) is not None
    return is_spelt_so and word not in listed("not_verbs", "adverbs", "prepositions")


def looks_past(word: str) -> bool:
    return word.endswith("ed") or word in listed("irregular_participles", "irregular_pasts")


def looks_finite(token: Token) -> bool:
    """Whether a word could be the verb of "he" or "she", whatever the parser takes it for."""
    word = token.lower_
    is_spelt_so = (
        looks_singular(word) or looks_past(word) or word in listed("invariant_auxiliaries")
    )
    return is_spelt_so or token.tag_ in ("VBD", "MD")


def plural(verb: str) -> str:
    """ "try" for "tries". The verb is in lower case and not contracted."""
    prefix, hyphen, verb = verb.rpartition("-")
    if verb in table("plural_verbs"):
        stem = table("plural_verbs")[verb]
    elif verb.endswith("ies"):
        stem = verb[:-3] + "y"
    else:
        stem = re.sub(r"(?<=ss|sh|ch|zz)es$|(?<=[xo])es$|s$", "", verb)
    return prefix + hyphen + stem


def skip_adverbs(doc: Doc, index: int, step: int = 1) -> int:
    """The first index from `index` on, in the direction of `step`, that holds no adverb."""
    while 0 <= index < len(doc):
        if length := _adverb_phrase_length(doc, index, step) or int(_is_adverb(doc[index])):
            index += step * length
        else:
            break
    return index


def plural_word(sentence: Sentence, index: int, swaps: Mapping[int, str]) -> str:
    """The plural of the verb at `index` in standard spelling, 's included."""
    if sentence.doc[index].lower_ != "'s":
        return plural(sentence.doc[index].lower_)
    verb = plural(_spelt_out(sentence, index, swaps))
    return f" {verb}" if _follows_question_word(sentence, index) else "'" + _CONTRACTED[verb]


def plural_edit(sentence: Sentence, index: int, swaps: Mapping[int, str]) -> Edit:
    """The edit that makes a verb plural, in the letter case and with the apostrophe as typed."""
    word, typed = sentence.words[index], sentence.typed(index)
    new = plural_word(sentence, index, swaps)
    if word.standard != "'s":
        # Only the ending changes, so "DMs" becomes "DM".
        is_stem = typed.lower().startswith(new)
        return Edit(word.start, word.end, typed[: len(new)] if is_stem else cased_like(typed, new))
    if typed.endswith("S"):
        new = new.upper()
    if new.startswith("'"):
        return Edit(word.start, word.end, typed[:-1] + new[1:])
    is_attached = sentence.words[index - 1].end == word.start
    return Edit(word.start, word.end, new if is_attached else new.lstrip())


def _is_adverb(token: Token) -> bool:
    word = token.lower_
    if word in listed("adverbs"):
        return True
    if word in listed("question_words") or word in ("there", "here") or word.endswith("s"):
        return False
    return token.tag_ == "RB" or (word.endswith("ly") and token.pos_ not in ("NOUN", "PROPN"))


def _adverb_phrase_length(doc: Doc, index: int, step: int) -> int:
    for length in (4, 3, 2):
        words = [word_at(doc, index + step * offset) for offset in range(length)]
        if "_".join(words[::step]) in listed("adverb_phrases"):
            return length
    return 0


def _follows_question_word(sentence: Sentence, index: int) -> bool:
    """ "Where's he" is spelt out as "where are they"; few write "where're"."""
    return word_at(sentence.doc, index - 1) in listed("question_words") and word_at(
        sentence.doc, index + 1
    ) in ("he", "she")


def _spelt_out(sentence: Sentence, index: int, swaps: Mapping[int, str]) -> str:
    """Whether 's stands for "is", "has" or, as in "what's he want", "does"."""
    doc = sentence.doc
    inverted = _follows_question_word(sentence, index)
    start = skip_adverbs(doc, index + 1 + inverted)
    while word_at(doc, start) in (",", "...", "--", '"', "uh", "um"):
        start = skip_adverbs(doc, start + 1)
    following = word_at(doc, start)
    if {following, f"{following}_{word_at(doc, start + 1)}"} & listed("perfect_only"):
        return "has"
    if is_mark(following) or following.endswith("ing") or following in ("gon", "gonna"):
        return "is"
    before, after = sentence.around(index, swaps)
    if looks_past(following) or following.endswith("en") or doc[start].tag_ in ("VBN", "VBD"):
        words = (" have", " are") if inverted else ("'ve", "'re")
        return "has" if log_odds(Choice(before, after, *words))[0] > 0 else "is"
    if inverted and following not in listed("prepositions", "determiners"):
        return "does" if log_odds(Choice(before, after, " do", " are"))[0] > 0 else "is"
    return "is"


def own_verb(doc: Doc, first: int, last: int) -> tuple[int | None, int | None]:
    """The verb of the subject `first` to `last`, and a verb before it that might be its own."""
    before, after = _verb_before(doc, first), _verb_after(doc, last)
    if before is not None and _is_inverted(doc, before, after):
        return before, None
    if after is None:
        return _distant_verb(doc[first]) or _distant_verb(doc[last]), before
    return after, before if looks_past(doc[after].lower_) else None


def _verb_after(doc: Doc, subject: int) -> int | None:
    """The finite verb that follows a subject, with at most adverbs and hesitations between."""
    index = skip_adverbs(doc, subject + 1)
    paused = False
    while word_at(doc, index) in _PAUSES:
        paused = paused or word_at(doc, index) not in ('"', "'")
        index = skip_adverbs(doc, index + 1)
    word = word_at(doc, index)
    if not word:
        return None
    if paused:
        is_own = doc[index].tag_ in FINITE_TAGS and not _has_own_subject(doc[index])
        is_aside = word_at(doc, subject + 1) in (",", "(") and word_at(doc, index - 1) in (",", "(")
        return index if is_own and not (is_aside and looks_past(word)) else None
    is_colloquial = word == "do" and word_at(doc, index + 1) == "n't"
    return index if is_colloquial or looks_finite(doc[index]) else None


def _has_own_subject(verb: Token) -> bool:
    """Whether a verb after a pause opens a clause of its own: "he... is it true?"."""
    following = word_at(verb.doc, skip_adverbs(verb.doc, verb.i + 1))
    return verb.lower_ in listed("singular_auxiliaries") and following in ("it", "he", "she")


def _verb_before(doc: Doc, subject: int) -> int | None:
    """The singular verb just before a subject: "isn't he", "says she"."""
    index = subject - 1 - (word_at(doc, subject - 1) in ("n't", "not"))
    word = word_at(doc, index)
    if word == "'s":
        return index if word_at(doc, index - 1) in listed("question_words") else None
    if word in listed("singular_auxiliaries"):
        return index
    reports_speech = index > 0 and word_at(doc, index - 1) in (",", '"', "'", "!", "?")
    return index if reports_speech and looks_singular(word) and doc[index].pos_ == "VERB" else None


def _is_inverted(doc: Doc, before: int, after: int | None) -> bool:
    """Tell "is he married" from "the truth is he married her" and "it is he"."""
    opener = word_at(doc, before - 1)
    if after is None:
        return doc[before].lower_ not in ("is", "was") or not _has_earlier_subject(doc[before])
    word = doc[after].lower_
    if not opener and word_at(doc, after - 1) in _PAUSES:
        return True
    if word in listed("singular_auxiliaries", "invariant_auxiliaries", "irregular_pasts") | {"do"}:
        return False
    if looks_singular(word):
        # "Is he nuts?"
        return doc[after].tag_ != "VBZ" and doc[before].lower_ in ("is", "was") and not opener
    is_auxiliary = doc[before].lower_ in listed("singular_auxiliaries")
    return is_auxiliary and (
        opener in listed("question_words", "coordinators", "interjections")
        or opener in ("", '"', "-", ":", ".", "?", "!")
        or doc[before].lower_ in ("has", "does")
    )


def _has_earlier_subject(verb: Token) -> bool:
    """As in "it is he who" and "the thing is he love me", but not in "what time is he due"."""
    doc = verb.doc
    if word_at(doc, skip_adverbs(doc, verb.i - 1, -1)) in ("it", "this", "that"):
        return word_at(doc, verb.i + 2) in ("who", "that", "whom", ".", "!", ",", "")
    asks = any(token.lower_ in listed("question_words") for token in doc[: verb.i])
    return verb.i > 0 and doc[verb.i - 1].pos_ == "NOUN" and not asks


def _distant_verb(subject: Token) -> int | None:
    """The verb that the parse gives a subject: "she, a doctor from Leeds, knows"."""
    if subject.dep_ not in SUBJECT_RELATIONS or subject.head.i < subject.i:
        return None
    if word_at(subject.doc, subject.i + 1) in ("and", "or", "nor"):
        return None
    verb = _finite_part(subject.head)
    return verb.i if verb.i > subject.i and verb.tag_ in FINITE_TAGS else None


def relative_verb(doc: Doc, subject: int) -> int | None:
    """The first verb of "he who hesitates"."""
    index = subject + 1 + (word_at(doc, subject + 1) == ",")
    return _verb_after(doc, index) if word_at(doc, index) == "who" else None


def _finite_part(verb: Token) -> Token:
    return min([verb, *children(verb, "aux", "auxpass")], key=lambda token: token.i)
