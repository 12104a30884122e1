"""The main clause's subject, and which other words stand for the same person.

The parser often takes a present-tense verb for a noun ("the old woman combs her hair"), so word
order comes first where it is plain. Grammar settles most pronouns: in "she thanks her" there are
two people, in "she thanks herself" one. Where the sentence has two people of the pronoun's gender,
the language model chooses.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from gecobench.tasks.english import listed
from gecobench.tasks.gender.language_model import SURE, Choice, log_odds
from gecobench.tasks.gender.lexicon import Lexicon, is_person_noun
from gecobench.tasks.gender.mentions import Mention, Name, Noun
from gecobench.tasks.gender.pronouns import FORMS, Case, Pronoun
from gecobench.tasks.gender.sentence import (
    FINITE_TAGS,
    SUBJECT_RELATIONS,
    Sentence,
    children,
    entity_type,
    is_capitalised,
    is_mark,
    word_at,
)
from gecobench.tasks.gender.verbs import looks_finite, looks_past, skip_adverbs

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_OPPOSITE = {"male": "female", "female": "male"}


@dataclass(frozen=True)
class Subject:
    head: Token
    mentions: list[Mention]
    unsure: list[Pronoun]
    """Pronouns that could stand for the subject or for someone else. Each has had a best guess."""


def find_subject(
    sentence: Sentence, mentions: Sequence[Mention], lexicon: Lexicon
) -> Subject | None:
    """The main clause's subject if it is one person, spoken of in the third person."""
    head = _main_subject(sentence.doc, lexicon)
    if head is None:
        return None
    own = [mention for mention in mentions if mention.head == head]
    if not _is_one_person(head, own, lexicon):
        return None
    described = set(_descriptions(head, lexicon))
    own += [one for one in mentions if one.head in described and not isinstance(one, Pronoun)]
    own += [one for one in mentions if one not in own and _is_same_name(one, head, own)]
    others: list[Mention] = [
        one for one in mentions if one not in own and not isinstance(one, Pronoun)
    ]
    unsure = []
    for pronoun in mentions:
        if not isinstance(pronoun, Pronoun) or pronoun in own:
            continue
        odds = _odds_of_subject(pronoun, head, own, others, lexicon)
        (own if odds > 0 else others).append(pronoun)
        if abs(odds) < SURE:
            unsure.append(pronoun)
    return Subject(head, own, unsure)


def _is_same_name(mention: Mention, head: Token, own: list[Mention]) -> bool:
    is_repeat = head.pos_ == "PROPN" and mention.head.text == head.text
    return is_repeat and all(one.gender == mention.gender for one in own)


def _is_one_person(head: Token, own: list[Mention], lexicon: Lexicon) -> bool:
    if word_at(head.doc, head.i + 1) in ("and", "or", "nor") and children(head, "conj"):
        return False
    # "Time and her aunt", if the parser has missed that they are joined.
    if 1 < head.left_edge.i < 5 and word_at(head.doc, head.left_edge.i - 1) == "and":
        return False
    if any(not isinstance(mention, Noun) for mention in own):
        return True
    if head.pos_ == "PROPN" and (own or entity_type(head) == "PERSON"):
        return True
    titled = any(isinstance(mention, Noun) and mention.first != head.i for mention in own)
    return titled or is_person_noun(head.lower_, lexicon)


def _descriptions(subject: Token, lexicon: Lexicon) -> Iterator[Token]:
    """Nouns that say what the subject is: "a widow, she works as a maid and becomes queen"."""
    for token in subject.doc:
        if token == subject:
            continue
        noun = token
        while noun.dep_ in ("conj", "appos") and noun.head.pos_ in ("NOUN", "PROPN", "PRON"):
            if noun.head == subject:
                break
            noun = noun.head
        if _describes(noun, subject, lexicon):
            yield token


def _describes(noun: Token, subject: Token, lexicon: Lexicon) -> bool:
    if noun.dep_ == "appos":
        return noun.head == subject
    if noun.dep_ == "pobj" and noun.head.lower_ == "of":
        # "She is a kind of queen" and "she is the best of women" say what she is.
        whole = noun.head.head
        is_member = noun.tag_ == "NNS" and (whole.lower_ == "one" or whole.tag_ == "JJS")
        is_same = is_member or whole.lower_ in listed("sorts")
        return is_same and _describes(whole, subject, lexicon)
    if noun.dep_ == "pobj":
        role, verb = noun.head, noun.head.head
        is_role = role.lower_ == "as" or f"{verb.lower_}_{role.lower_}" in listed("becoming")
        has_rival = any(one.tag_ != "PRP" or "self" not in one.text for one in _objects(verb))
        is_fronted = role.i < subject.i
        is_own = (
            is_fronted or verb == subject or (_agent(verb, lexicon) == subject and not has_rival)
        )
        return is_role and is_own and word_at(noun.doc, role.i - 2) != "as"
    if noun.dep_ == "dobj" and noun.head.lower_.startswith(("becom", "became")):
        return _agent(noun.head, lexicon) == subject
    if noun.dep_ in ("attr", "oprd", "acomp"):
        return _agent(noun.head, lexicon) == subject and not _objects(noun.head)
    is_fronted = noun.i < subject.i and noun.head == subject.head
    return is_fronted and noun.dep_ in ("npadvmod", "dep", "nsubj", "advcl", "ccomp")


def _odds_of_subject(
    pronoun: Pronoun, subject: Token, own: list[Mention], others: list[Mention], lexicon: Lexicon
) -> float:
    """Log odds that a pronoun stands for the subject. They are infinite where a rule decides."""
    genders = {mention.gender for mention in own}
    if pronoun.gender is None or genders - {pronoun.gender}:
        return -inf
    verdict = _by_binding(pronoun, {subject, *(mention.head for mention in own)}, lexicon)
    rivals = [
        other
        for other in others
        if other.gender == pronoun.gender and can_be_meant(other, pronoun, lexicon)
    ]
    if verdict is None and rivals:
        return odds_of_following(pronoun, own, rivals)
    return -inf if verdict is False else inf


def _by_binding(pronoun: Pronoun, heads: set[Token], lexicon: Lexicon) -> bool | None:
    """Whether the grammar makes a pronoun the subject or someone else, if it does either."""
    token = pronoun.head
    opens_subject = token.i == 0 and pronoun.case is Case.POSSESSIVE and min(heads).pos_ != "PRON"
    if opens_subject or (token.dep_ == "poss" and token.head in heads):
        return False
    if pronoun.case is Case.REFLEXIVE:
        owner = token.head if token.dep_ == "appos" else _agent(_governor(token), lexicon)
        return True if owner in heads else None
    if word_at(token.doc, token.i + 1) == "own" and _agent(_governor(token), lexicon) in heads:
        return True
    if pronoun.case is Case.OBJECT and _cannot_be(token, lexicon) in heads:
        return False
    return None


def _cannot_be(token: Token, lexicon: Lexicon) -> Token | None:
    """Whom an object pronoun cannot stand for: the agent of its verb, if that is plain."""
    if (word_at(token.doc, token.i - 1), word_at(token.doc, token.i + 1)) == ("for", "to"):
        return None
    verb = token.head.head if token.dep_ in SUBJECT_RELATIONS else token.head
    if token.dep_ == "pobj":
        # "She shuts the door behind her" and "she takes it with her" have one person each.
        preposition, verb = token.head, _governor(token)
        is_place = preposition.lower_ in listed("place_of_subject") and (
            preposition.head != verb or bool(_objects(verb))
        )
        is_carried = preposition.lower_ == "with" and verb.lower_ in listed("carrying")
        if is_place or is_carried:
            return None
    who = _agent(verb, lexicon)
    if who is None:
        return None
    between = {word.lower_ for word in verb.doc[who.head.i : token.i]}
    return None if between & listed("clause_openers") - {"before", "after"} else who


def can_be_meant(other: Mention, pronoun: Pronoun, lexicon: Lexicon) -> bool:
    is_bare_noun = isinstance(other, Noun) and other.head.i == other.first
    if other.first > pronoun.first or (
        is_bare_noun and not is_person_noun(other.head.lower_, lexicon)
    ):
        return False
    if pronoun.case is Case.OBJECT:
        return _cannot_be(pronoun.head, lexicon) != other.head
    return pronoun.head.head != other.head


def odds_of_following(
    pronoun: Pronoun, own: Sequence[Mention], rivals: Sequence[Mention] = ()
) -> float:
    """Give the subject, then any rivals, the other gender, and see whom the pronoun follows.

    The mean of both tests is free of the model's liking for either gender.
    """
    sentence, gender = pronoun.sentence, str(pronoun.gender)
    words = FORMS[_OPPOSITE[gender]][pronoun.case], FORMS[gender][pronoun.case]

    def choice(changed: Sequence[Mention], kept: Sequence[Mention]) -> Choice:
        swaps: dict[int, str] = {}
        for group, target in ((changed, _OPPOSITE[gender]), (kept, gender)):
            for mention in group:
                swaps |= dict.fromkeys(range(mention.first, mention.last + 1), "")
                swaps[mention.first] = _stand_in(mention, target)
        return Choice(*sentence.around(pronoun.first, swaps), *words)

    follows_subject, follows_rivals = log_odds(choice(own, rivals), choice(rivals, own))
    return (follows_subject - follows_rivals) / 2


def _stand_in(mention: Mention, gender: str) -> str:
    if not isinstance(mention, Name):
        return mention.form(gender)
    name = "John" if gender == "male" else "Mary"
    return f"{name}'s" if mention.case in (Case.POSSESSIVE, Case.INDEPENDENT) else name


def _main_subject(doc: Doc, lexicon: Lexicon) -> Token | None:
    """The head of the first main clause's subject."""
    subject = _outside_quotes(doc) or _opening_person(doc, lexicon) or _parsed_subject(doc)
    if subject is not None and subject.lower_ in ("he", "she") and not _is_subordinate(subject):
        return subject
    return _pronoun_after_opening(doc, subject) or subject


def has_finite_verb(subject: Token) -> bool:
    doc, verb = subject.doc, subject.head
    index = skip_adverbs(doc, subject.i + 1)
    if word_at(doc, index) == ",":
        commas = [token.i for token in doc[index + 1 :] if token.text == ","]
        index = commas[0] + 1 if commas else index
    if word_at(doc, index) in listed("prepositions") and any(w.tag_ in FINITE_TAGS for w in doc):
        return True
    if index < len(doc) and looks_finite(doc[index]):
        return True
    return any(part.tag_ in FINITE_TAGS for part in (verb, *children(verb, "aux", "auxpass")))


def _objects(verb: Token) -> list[Token]:
    return children(verb, "dobj", "dative")


def _governor(token: Token) -> Token:
    """The nearest verb above a word."""
    verbs = (word for word in token.ancestors if word.pos_ in ("VERB", "AUX"))
    return next(verbs, token.sent.root)


def _agent(verb: Token, lexicon: Lexicon) -> Token | None:
    """Who does what a verb says, though it may have no subject of its own: "asks him to go"."""
    while True:
        subjects = children(verb, *SUBJECT_RELATIONS)
        is_relative = verb.dep_ in ("relcl", "acl") and verb.head.pos_ != "VERB"
        if subjects:
            return verb.head if is_relative and subjects[0].tag_ in ("WP", "WDT") else subjects[0]
        if is_relative and not children(verb, "aux"):
            return verb.head
        # "She hires a man to row", "she visits a friend to rest": the grammar leaves it open.
        is_open = word_at(verb.doc, verb.i - 1) == "to" and is_person_noun(
            word_at(verb.doc, verb.i - 2), lexicon
        )
        if verb.head == verb or (is_open and verb.dep_ != "xcomp"):
            return None
        is_asked = verb.dep_ == "xcomp" and verb.head.lower_ not in listed("promising")
        if is_asked and (is_open or _objects(verb.head)):
            return verb.doc[verb.i - 2] if is_open else _objects(verb.head)[0]
        verb = verb.head


def _outside_quotes(doc: Doc) -> Token | None:
    """The speaker, in a sentence that opens with speech."""
    is_quoted = False
    for token in doc if word_at(doc, 0) == '"' else ():
        is_quoted ^= token.text == '"'
        if not is_quoted and (token.dep_ == "nsubj" or token.lower_ in ("he", "she")):
            return token
    return None


def _opening_person(doc: Doc, lexicon: Lexicon) -> Token | None:
    """A person who opens the sentence and is followed by a verb."""
    if word_at(doc, 0) in ("he", "she"):
        return doc[0]
    has_title = ("title", word_at(doc, 0)) in lexicon
    if not has_title and word_at(doc, 0) not in listed("determiners"):
        return None
    for token in doc[1:5]:
        if is_mark(token.text) or token.pos_ in ("ADP", "AUX", "DET", "PRON", "CCONJ"):
            break
        is_person = is_capitalised(token) if has_title else is_person_noun(token.lower_, lexicon)
        index = skip_adverbs(doc, token.i + 1)
        if is_person and word_at(doc, index) in listed("prepositions"):
            return token if any(looks_finite(word) for word in doc[index:]) else None
        if is_person and word_at(doc, index) not in ("", "'s") and _is_next_verb(doc[index]):
            return token
    return None


def _is_next_verb(token: Token) -> bool:
    """Not so in "the king crabs are", or in "a man named Smith"."""
    if token.is_title or not looks_finite(token) or token.dep_ == "acl":
        return False
    following = word_at(token.doc, token.i + 1)
    is_noun = following in listed("plural_auxiliaries", "invariant_auxiliaries")
    return not is_noun and not (looks_past(following) and token.dep_ in SUBJECT_RELATIONS)


def _parsed_subject(doc: Doc) -> Token | None:
    verb = next(doc.sents).root
    # Of "he stays; she goes" the parser makes the last clause the root.
    while earlier := [clause for clause in children(verb, "ccomp") if _is_main(clause)]:
        verb = earlier[0]
    subjects = children(verb, "nsubj", "nsubjpass")
    return subjects[-1] if subjects else None


def _is_main(clause: Token) -> bool:
    verb = clause.head
    if clause.i > verb.i or not children(clause, *SUBJECT_RELATIONS) or children(clause, "mark"):
        return False
    between = {token.text for token in clause.doc[clause.i : verb.i]}
    is_reported = '"' in between or verb.right_edge.i - verb.i < 3
    return bool(between & {";", ":", "--"}) or not is_reported


def _is_subordinate(subject: Token) -> bool:
    return word_at(subject.doc, subject.i - 1) in listed("clause_openers")


def _pronoun_after_opening(doc: Doc, parsed: Token | None) -> Token | None:
    """The pronoun of "once the fog lifts, he sails" and of "among the bills he finds a note"."""
    opens_with_phrase = word_at(doc, 0) in listed("clause_openers", "prepositions")
    if parsed is not None and not opens_with_phrase:
        return None
    for token in doc:
        if token.text in (";", ":", "--", '"'):
            break
        if token.lower_ in ("he", "she") and not _is_subordinate(token):
            commas = [word.i for word in doc[: token.i] if word.text == ","]
            if commas == [token.i - 1] or (parsed is None and commas[-1:] in ([], [token.i - 1])):
                is_first_clause = parsed is None or _is_in_opening(parsed, token)
                return token if is_first_clause else None
    return None


def _is_in_opening(parsed: Token, pronoun: Token) -> bool:
    """In "in May the war ended, he says" the parsed subject is no part of an opening clause."""
    openers = {word.lower_ for word in pronoun.doc[: parsed.i]} & listed("clause_openers")
    return parsed.i > pronoun.i or bool(openers)
