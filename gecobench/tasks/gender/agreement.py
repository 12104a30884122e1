"""Agreement: the verbs and articles that have to change with a replaced word.

When a subject becomes "they", its first verb is found by rule. Later ones are put to the language
model unless the parse is plain.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gecobench.tasks.english import listed
from gecobench.tasks.gender.language_model import Choice, log_odds
from gecobench.tasks.gender.sentence import (
    FINITE_TAGS,
    SUBJECT_RELATIONS,
    Edit,
    Sentence,
    children,
    is_edited,
    is_mark,
    word_at,
)
from gecobench.tasks.gender.verbs import (
    looks_singular,
    own_verb,
    plural,
    plural_edit,
    plural_word,
    relative_verb,
    skip_adverbs,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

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
    return edits + [plural_edit(sentence, index, swaps) for index in verbs]


def _for_language_model(word: str) -> str:
    """It has seldom seen "themself", and gets no word in capitals."""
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
        verb, before = own_verb(doc, first, last)
        if before is not None and doc[before].lower_ != "'s":
            doubtful[before] = _POSSIBLE
        sure |= {verb, relative_verb(doc, last)}
        if verb is not None and _opens_main_clause(doc, first):
            sure |= set(_plainly_conjoined(doc[verb]))
        for index, threshold in _later_candidates(doc, last, verb):
            doubtful[index] = min(threshold, doubtful.get(index, threshold))

    verbs = {index for index in sure if index is not None and looks_singular(doc[index].lower_)}
    undecided = sorted(doubtful.keys() - sure - swaps.keys())
    for index in undecided:
        neutral = {**swaps, **{verb: plural_word(sentence, verb, swaps) for verb in verbs}}
        end = _end_of_context(doc, [later for later in undecided if later > index])
        if _evidence(sentence, index, neutral, end) > doubtful[index]:
            verbs.add(index)
    return verbs


def _opens_main_clause(doc: Doc, subject: int) -> bool:
    """Not so in "the car he drives", where a later verb may be the car's."""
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
    """In "sells cakes and drinks" a noun comes first, so only an object would show a verb."""
    if token.lower_ in listed("singular_auxiliaries") or not looks_singular(token.lower_):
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
        if not looks_singular(token.lower_) or token.lower_ == "'s" or _follows_subject(token):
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
    """The parse hangs a clause on "gone", not on the "has" of "has gone"."""
    return verb.head if verb.dep_ in ("aux", "auxpass") else verb


def _first_conjunct(verb: Token) -> Token:
    verb = _lexical_verb(verb)
    while verb.dep_ == "conj" and not children(verb, *SUBJECT_RELATIONS):
        verb = verb.head
    return verb


def _end_of_context(doc: Doc, later: Sequence[int]) -> int:
    """A further verb that is still singular would speak against "they", so it is cut off."""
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
        n = "n" * after.startswith("n't")
        choices.append(Choice(before, after.removeprefix(n), plural(word) + n, word + n))
    with_they, as_typed = log_odds(*choices)
    return with_they - as_typed + min(max(with_they, -1.0), 2.0)
