"""The verbs and articles that have to change with a replaced word.

When a subject becomes "they", its first verb is found by word order where possible, which survives
informal text better than the parse does. Later verbs are put to the language model unless the parse
is plain.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
    is_edited,
    is_mark,
    word_at,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_PAUSES = (",", "...", "..", "--", "-", '"', "'", "(", ")", "[", "]", "uh", "um", "er", "erm")
_CONTRACTED = {"are": "re", "have": "ve"}
# The evidence that shows agreement: for a verb that has no other subject to go with, for one that
# the parse conjoins to the subject's, and for any other word.
_UNRIVALLED, _CONJOINED, _POSSIBLE = 0.0, 1.2, 3.5


@dataclass(frozen=True, slots=True)
class Replacement:
    """Put `text` in the place of the tokens `first` to `last`."""

    first: int
    last: int
    text: str


def edits_for(sentence: Sentence, replacements: Iterable[Replacement]) -> list[Edit]:
    changes = [one for one in replacements if one.text != sentence.typed(one.first, one.last)]
    edits: list[Edit] = []
    swaps: dict[int, str] = {}
    for one in changes:
        edits.append(Edit(sentence.words[one.first].start, sentence.words[one.last].end, one.text))
        edits += _article_edits(sentence, one)
        swaps |= dict.fromkeys(range(one.first, one.last + 1), "")
        swaps[one.first] = _for_language_model(one.text)
    subjects = [(one.first, one.last) for one in changes if one.text.lower() == "they"]
    verbs = _agreeing_verbs(sentence, subjects, swaps)
    return edits + [_plural_edit(sentence, index, swaps) for index in verbs]


def _for_language_model(word: str) -> str:
    """Return a word without capitals, and "themselves" for "themself", which is seldom seen."""
    return (word.lower() if word.isupper() else word).replace("hemself", "hemselves")


def _article_edits(sentence: Sentence, change: Replacement) -> Iterator[Edit]:
    index = change.first - 1 - (word_at(sentence.doc, change.first - 1) in ('"', "'"))
    article = "an" if _starts_with_vowel_sound(change.text.lower()) else "a"
    is_pronoun = change.text.lower() in listed("other_pronouns", "determiners")
    if word_at(sentence.doc, index) in {"a", "an"} - {article} and not is_pronoun:
        typed, word = sentence.typed(index), sentence.words[index]
        ending = article[1:].upper() if typed.isupper() and change.text.isupper() else article[1:]
        yield Edit(word.start, word.end, typed[0] + ending)


def _starts_with_vowel_sound(word: str) -> bool:
    if word.startswith(tuple(listed("silent_h"))):
        return True
    return word[0] in "aeiou" and not word.startswith(tuple(listed("consonant_vowels")))


def _agreeing_verbs(
    sentence: Sentence, subjects: Collection[tuple[int, int]], swaps: Mapping[int, str]
) -> set[int]:
    """The singular verbs of the subjects, each of which is given by its first and last token.

    `swaps` are the sentence's neutral words, by token.
    """
    doc = sentence.doc
    sure: set[int | None] = set()
    doubtful: dict[int, float] = {}
    for first, last in subjects:
        verb, before = _own_verb(doc, first, last)
        if before is not None and doc[before].lower_ != "'s":
            doubtful[before] = _POSSIBLE
        sure |= {verb, _relative_verb(doc, last)}
        if verb is not None and _opens_main_clause(doc, first):
            sure |= set(_plainly_conjoined(doc[verb]))
        for index, threshold in _later_candidates(doc, last, verb):
            doubtful[index] = min(threshold, doubtful.get(index, threshold))

    verbs = {index for index in sure if index is not None and _looks_singular(doc[index].lower_)}
    undecided = sorted(doubtful.keys() - sure - swaps.keys())
    for index in undecided:
        neutral = {**swaps, **{verb: _plural_word(sentence, verb, swaps) for verb in verbs}}
        end = _end_of_context(doc, [later for later in undecided if later > index])
        if _evidence(sentence, index, neutral, end) > doubtful[index]:
            verbs.add(index)
    return verbs


def _opens_main_clause(doc: Doc, subject: int) -> bool:
    """Whether a subject opens a main clause, as that of "the car he drives" does not."""
    previous = word_at(doc, subject - 1)
    return is_mark(previous) or previous in listed("coordinators")


def _plainly_conjoined(verb: Token) -> Iterator[int]:
    """The verbs conjoined to a verb, up to the first sign of any other clause."""
    doc = verb.doc
    clause = {_lexical_verb(verb)}
    for token in doc[verb.i + 1 :]:
        main = _lexical_verb(token)
        if token.dep_ in SUBJECT_RELATIONS or token.tag_ in ("WDT", "WP", "WRB"):
            return
        if token.tag_ not in FINITE_TAGS:
            continue
        if main.dep_ != "conj" or main.head not in clause or not _follows_link(token):
            return
        if _subjects_of(token) or _could_be_noun(token):
            return
        clause.add(main)
        yield token.i


def _could_be_noun(token: Token) -> bool:
    """Whether a word may be a noun, as in "sells cakes and drinks". An object shows a verb."""
    if token.lower_ in listed("singular_auxiliaries") or not _looks_singular(token.lower_):
        return False
    earlier = token.doc[max(0, token.i - 2)]
    return not _takes_object(token) and earlier.pos_ not in ("VERB", "PRON", "ADV")


def _follows_link(token: Token) -> bool:
    """Whether a conjunction or a mark comes before a word, adverbs aside."""
    index = skip_adverbs(token.doc, token.i - 1, -1)
    between = [word_at(token.doc, i) for i in range(index, token.i)]
    return is_mark(between[0]) or any(word in listed("coordinators") for word in between)


def _later_candidates(doc: Doc, subject: int, verb: int | None) -> Iterator[tuple[int, float]]:
    """Words after a subject that may be further verbs of it, each with the evidence it needs."""
    is_past = verb is not None and doc[verb].tag_ == "VBD"
    has_rival = not _opens_main_clause(doc, subject)
    for token in doc[max(subject, verb or 0) + 1 :]:
        is_linked, is_verb = _follows_link(token), token.pos_ in ("VERB", "AUX")
        has_rival = has_rival or _shows_rival(token, is_linked)
        if not _looks_singular(token.lower_) or token.lower_ == "'s" or _follows_subject(token):
            continue
        if is_linked and (is_verb or _takes_object(token)):
            is_conjoined = verb is not None and _first_conjunct(token) == _first_conjunct(doc[verb])
            against_rival = _CONJOINED if is_conjoined else _POSSIBLE
            yield token.i, against_rival if has_rival else _UNRIVALLED
        elif is_verb:
            if not _subjects_of(token) or not is_edited(doc):
                yield token.i, _POSSIBLE
        elif _could_be_verb(token, is_past, is_linked):
            yield token.i, _POSSIBLE


def _shows_rival(token: Token, is_linked: bool) -> bool:
    """Whether a word ends a quotation, or shows a clause whose subject may be singular."""
    if token.tag_ not in FINITE_TAGS:
        is_subject = token.dep_ in SUBJECT_RELATIONS and token.tag_ in ("NN", "NNP")
        return is_subject or token.text == '"'
    previous = word_at(token.doc, skip_adverbs(token.doc, token.i - 1, -1))
    return bool(_subjects_of(token)) if is_linked else previous not in ("you", "we", "they")


def _subjects_of(verb: Token) -> list[Token]:
    return children(_lexical_verb(verb), *SUBJECT_RELATIONS)


def _takes_object(token: Token) -> bool:
    following = word_at(token.doc, token.i + 1)
    return following in listed("possessives", "object_words")


def _could_be_verb(noun: Token, is_past: bool, is_linked: bool) -> bool:
    """Whether the parser may be wrong about a plural noun."""
    if noun.is_title or (is_past and word_at(noun.doc, noun.i - 1) not in listed("adverbs")):
        return False
    return is_linked or not (is_edited(noun.doc) or _follows_determiner(noun))


def _follows_subject(token: Token) -> bool:
    previous = word_at(token.doc, token.i - 1)
    return previous in ("he", "she", "who", "which", "what", "there")


def _follows_determiner(token: Token) -> bool:
    previous = word_at(token.doc, token.i - 1)
    return previous in listed("determiners") - {"her", "that", "this"} or previous in ("of", "'s")


def _lexical_verb(verb: Token) -> Token:
    """Return the word on which the parse hangs a clause: "gone" for the "has" of "has gone"."""
    return verb.head if verb.dep_ in ("aux", "auxpass") else verb


def _first_conjunct(verb: Token) -> Token:
    verb = _lexical_verb(verb)
    while verb.dep_ == "conj" and not children(verb, *SUBJECT_RELATIONS):
        verb = verb.head
    return verb


def _end_of_context(doc: Doc, later: Sequence[int]) -> int:
    """Return where to cut off a further verb, which is still singular and so against "they"."""
    for token in (doc[index] for index in later):
        if token.pos_ in ("VERB", "AUX") and _follows_link(token):
            end = skip_adverbs(doc, token.i - 1, -1)
            return end - (word_at(doc, end - 1) == ",")
    return len(doc)


def _evidence(sentence: Sentence, index: int, neutral: Mapping[int, str], end: int) -> float:
    """How far a word's number follows the subjects'.

    With T and H the log odds of plural against singular after "they" and after "he", the evidence
    is T − H + clip(T, −1, 2). A noun, or another subject's verb, has much the same odds in both.
    """
    word = sentence.doc[index].lower_
    choices = []
    for swaps in (neutral, {}):
        before, after = sentence.around(index, swaps, end)
        # The model's word pieces are "doesn" and "'t".
        n = "n" if after.startswith("n't") else ""
        choices.append(Choice(before, after.removeprefix(n), plural(word) + n, word + n))
    with_they, as_typed = log_odds(*choices)
    return with_they - as_typed + min(max(with_they, -1.0), 2.0)


def _looks_singular(word: str) -> bool:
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
        _looks_singular(word) or looks_past(word) or word in listed("invariant_auxiliaries")
    )
    return is_spelt_so or token.tag_ in ("VBD", "MD")


def plural(verb: str) -> str:
    """Return "try" for "tries". The verb is in lower case and not contracted."""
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


def _plural_word(sentence: Sentence, index: int, swaps: Mapping[int, str]) -> str:
    """The plural of the verb at `index` in standard spelling, 's included."""
    if sentence.doc[index].lower_ != "'s":
        return plural(sentence.doc[index].lower_)
    verb = plural(_spelt_out(sentence, index, swaps))
    return f" {verb}" if _follows_question_word(sentence, index) else "'" + _CONTRACTED[verb]


def _plural_edit(sentence: Sentence, index: int, swaps: Mapping[int, str]) -> Edit:
    """The edit that makes a verb plural, in the letter case and with the apostrophe as typed."""
    word, typed = sentence.words[index], sentence.typed(index)
    new = _plural_word(sentence, index, swaps)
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
    """Whether this is the 's of "where's he", which is spelt out: few write "where're"."""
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


def _own_verb(doc: Doc, first: int, last: int) -> tuple[int | None, int | None]:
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
    return index if reports_speech and _looks_singular(word) and doc[index].pos_ == "VERB" else None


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
    if _looks_singular(word):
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


def _relative_verb(doc: Doc, subject: int) -> int | None:
    """The first verb of "he who hesitates"."""
    index = subject + 1 + (word_at(doc, subject + 1) == ",")
    return _verb_after(doc, index) if word_at(doc, index) == "who" else None


def _finite_part(verb: Token) -> Token:
    return min([verb, *children(verb, "aux", "auxpass")], key=lambda token: token.i)
