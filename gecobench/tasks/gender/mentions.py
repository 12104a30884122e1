"""The words of a sentence that show someone's gender: pronouns, nouns, titles and first names.

Look-alikes must stay, as in "King Street" and "man the pumps". A first name gives a gender away, so
a pronoun stands in for it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gecobench.tasks.english import Word, listed
from gecobench.tasks.gender.lexicon import Lexeme, Lexicon, is_person_noun, look_up
from gecobench.tasks.gender.pronouns import FORMS, GENDER_OF, Case, Pronoun, find_pronouns
from gecobench.tasks.gender.sentence import (
    SUBJECT_RELATIONS,
    Edit,
    Sentence,
    cased_like,
    children,
    entity_type,
    is_capitalised,
    is_mark,
    word_at,
)
from gecobench.tasks.gender.verbs import Replacement, edits_for, looks_finite, looks_past

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token


@dataclass(frozen=True)
class Noun:
    """A gendered noun, title or modifier. In "Mr. John Smith" it takes in the first name."""

    sentence: Sentence
    first: int
    last: int
    entry: Lexeme
    head: Token
    """The word that stands for the person: "Bennet" in "Mr. Bennet"."""

    @property
    def gender(self) -> str:
        return self.entry.gender

    def form(self, gender: str) -> str:
        typed = self.sentence.typed(self.first)
        return typed if gender == self.gender else self.entry.form(gender, typed)


@dataclass(frozen=True)
class Name:
    """The tokens `first` to `last`: a first name with any title, surname and 's."""

    sentence: Sentence
    first: int
    last: int
    gender: str
    head: Token
    case: Case | None
    """None where no pronoun would be grammatical: "poor Jane", or if it may be a place."""

    def form(self, gender: str) -> str:
        if self.case is None:
            return self.sentence.typed(self.first, self.last)
        doc, pronoun = self.sentence.doc, FORMS[gender][self.case]
        if self.sentence.text.isupper():
            return pronoun.upper()
        opens = all(is_mark(token.text) for token in doc[: self.first])
        opens = opens or [token.text for token in doc[self.first - 2 : self.first]] == [",", '"']
        return cased_like("X", pronoun) if opens else pronoun


Mention = Pronoun | Noun | Name


def may_be_gendered(words: Sequence[Word], lexicon: Lexicon) -> bool:
    """False if there can be no mention, which saves the parse."""
    return any(
        word in GENDER_OF
        or look_up(word, lexicon)
        or any((kind, word) in lexicon for kind in ("title", "modifier", "name"))
        for word in (word.standard.lower() for word in words)
    )


def find_mentions(sentence: Sentence, lexicon: Lexicon) -> list[Mention]:
    """The mentions from left to right. "Mr. John Smith" is a title, "Uncle John" a name."""
    nouns = _find_nouns(sentence, lexicon)
    by_precedence: list[Mention] = [
        *(noun for noun in nouns if noun.last > noun.first),
        *_find_names(sentence, lexicon),
        *nouns,
        *find_pronouns(sentence),
    ]
    mentions, taken = [], set[int]()
    for mention in by_precedence:
        if taken.isdisjoint(span := range(mention.first, mention.last + 1)):
            mentions.append(mention)
            taken.update(span)
    return sorted(mentions, key=lambda mention: mention.first)


def gender_edits(
    mentions: Sequence[Mention], chosen: Collection[Mention], gender: str
) -> list[Edit]:
    """The edits that give the `chosen` among one sentence's mentions a gender.

    The others keep theirs, though a first name among them still becomes a pronoun.
    """
    replacements = [
        Replacement(mention.first, mention.last, mention.form(target))
        for mention in mentions
        if (target := gender if mention in chosen else mention.gender)
    ]
    return edits_for(mentions[0].sentence, replacements) if mentions else []


def _find_nouns(sentence: Sentence, lexicon: Lexicon) -> list[Noun]:
    found = (_noun_at(sentence, token, lexicon) for token in sentence.doc)
    return [noun for noun in found if noun]


def _noun_at(sentence: Sentence, token: Token, lexicon: Lexicon) -> Noun | None:
    word = token.lower_
    title, noun = lexicon.get(("title", word)), look_up(word, lexicon)
    if modifier := lexicon.get(("modifier", word)):
        is_of_person = token.head.i > token.i and _is_people(token.head, lexicon)
        return Noun(sentence, token.i, token.i, modifier, token.head) if is_of_person else None
    entry = title or noun
    if entry is None or _is_in_fixed_phrase(token) or _is_in_other_name(token, lexicon):
        return None
    name = _name_after(token, is_title_only=noun is None)
    if name is not None:
        last = token.i
        while title and last + 1 < name.i and ("name", word_at(token.doc, last + 1)) in lexicon:
            last += 1
        return Noun(sentence, token.i, last, entry, token.doc[token.i : name.i + 1].root)
    if noun is None or not _is_used_as_noun(token, lexicon):
        return None
    return Noun(sentence, token.i, token.i, noun, token.head if _is_modifier(token) else token)


def _is_people(token: Token, lexicon: Lexicon) -> bool:
    return any(is_person_noun(word, lexicon) for word in (token.lower_, token.lower_[:-1]))


def _name_after(title: Token, is_title_only: bool) -> Token | None:
    """The last word of the name that follows a title."""
    doc = title.doc
    if not title.text[0].isupper():
        # "mr smith" has no other reading; "miss you" and "my aunt sue" have.
        is_plain = title.lower_ in listed("surname_titles") - {"ms"} and title.i + 1 < len(doc)
        return doc[title.i + 1] if is_plain and is_title_only else None
    last = title.i
    while last + 1 < len(doc) and (
        is_capitalised(doc[last + 1]) or word_at(doc, last + 1) in listed("name_particles")
    ):
        last += 1
    if last > title.i:
        return doc[last]
    # "Mr. and Mrs. Bennet"
    return title if is_title_only and word_at(doc, title.i + 1) in ("and", "or") else None


def _is_in_fixed_phrase(token: Token) -> bool:
    spans = [(0, 2), (-1, 1), (0, 3), (-1, 2), (-2, 1)]
    phrases = ("_".join(word_at(token.doc, token.i + i) for i in range(*span)) for span in spans)
    return any(phrase in listed("fixed_phrases") for phrase in phrases)


def _is_in_other_name(token: Token, lexicon: Lexicon) -> bool:
    """Whether a noun is part of a name, as in "Stephen King" and "Queen Anne Street"."""
    doc = token.doc
    if not token.text[0].isupper():
        return False
    end = token.i + 1
    while end < len(doc) and (is_capitalised(doc[end]) or word_at(doc, end) == "'s"):
        end += 1
    rest = doc[token.i + 1 : end]
    is_surname = len(rest) == 1 and token.lower_ in listed("surname_titles", "personal_titles")
    if not is_surname and any(word.lower_ in listed("place_words") for word in rest):
        return True
    if token.i == 0 or not doc[token.i - 1].text[0].isupper():
        return False
    previous = doc[token.i - 1]
    if previous.lower_ in listed("rank_words") or token.lower_ in listed("surname_titles"):
        return False
    is_known = any((kind, previous.lower_) in lexicon for kind in ("name", "title"))
    is_known = is_known or previous.lower_ in listed("surname_titles")
    return is_known or (previous.pos_ == "PROPN" and is_capitalised(previous))


def _is_used_as_noun(token: Token, lexicon: Lexicon) -> bool:
    doc, word = token.doc, token.lower_
    previous, following = word_at(doc, token.i - 1), word_at(doc, token.i + 1)
    is_determined = previous in listed("determiners") - {"that", "this", "her"}
    if word.removesuffix("s") in listed("also_verbs") and not is_determined:
        takes_object = following in listed("determiners") - {"that", "whose"}
        follows_subject = previous in listed("subject_pronouns", "invariant_auxiliaries")
        if token.pos_ == "VERB" or follows_subject or (previous == "to" and takes_object):
            return False
    if word.removesuffix("s") in listed("capital_only") and not token.is_title:
        return False
    if word in listed("exclamations") and (previous == "oh" or not previous):
        return not is_mark(following) and following not in listed("other_pronouns")
    # "a woman doctor" is a woman; "a sister ship" is no sister.
    return not _is_modifier(token) or _is_people(token.head, lexicon) or token.head.is_title


def _is_modifier(token: Token) -> bool:
    if token.dep_ != "compound" or token.head.i != token.i + 1:
        return False
    if word_at(token.doc, token.i - 1) in listed("possessives") | {"own"}:
        return False
    # The parser often takes the verb of "her sister waves" for a noun.
    return token.head.tag_ != "NNS" and not children(token.head, "dobj")


def _find_names(sentence: Sentence, lexicon: Lexicon) -> list[Name]:
    found: list[Name] = []
    for token in sentence.doc:
        entry = lexicon.get(("name", token.lower_))
        if entry is None or not token.text[0].isupper() or (found and token.i <= found[-1].last):
            continue
        first, last = _start_of_name(token, lexicon), _end_of_name(token)
        if _is_first_name(token, first, last) and not _is_surname(token, last, lexicon):
            found.append(_name(sentence, first, last, entry.gender, lexicon))
    return found


def _start_of_name(name: Token, lexicon: Lexicon) -> int:
    """Where the titles before a name begin."""
    first = name.i
    while first > 0 and name.doc[first - 1].text[0].isupper():
        word = name.doc[first - 1].lower_
        is_title = ("title", word) in lexicon or word in listed("surname_titles")
        if not is_title and not is_person_noun(word, lexicon):
            break
        first -= 1
    return first


def _end_of_name(name: Token) -> int:
    doc, last = name.doc, name.i
    for token in doc[name.i + 1 :]:
        if is_capitalised(token) or (token.text == "I" and _is_regnal(token)):
            last = token.i
        elif token.lower_ not in listed("name_particles"):
            break
    return last


def _is_regnal(numeral: Token) -> bool:
    return numeral.dep_ not in SUBJECT_RELATIONS or numeral.nbor(-1).dep_ == "compound"


def _is_first_name(token: Token, first: int, last: int) -> bool:
    """Tell "Victoria" from "Victoria Station", "in Victoria" and "Will you come?"."""
    doc, word = token.doc, token.lower_
    previous = word_at(doc, first - 1)
    rest = [word_at(doc, index) for index in range(token.i + 1, last + 1)]
    if word_at(doc, last + 1) == "'s" and last + 2 < len(doc) and is_capitalised(doc[last + 2]):
        rest.append(word_at(doc, last + 2))
    if previous in listed("place_prefixes") or listed("place_words").intersection(rest):
        return False
    if first < token.i:
        return True
    if first > 0 and is_capitalised(doc[first - 1]) and doc[first - 1].pos_ == "PROPN":
        return False
    if previous in ("the", "a", "an") or word_at(doc, last + 1)[:1].isdigit():
        return False
    if last == token.i and word in listed("place_names"):
        return previous not in listed("place_prepositions")
    if last == token.i and word in listed("word_names"):
        is_inside = not is_mark(previous) and word not in listed("months")
        return token.pos_ == "PROPN" and (is_inside or entity_type(token) == "PERSON")
    return True


def _is_surname(name: Token, last: int, lexicon: Lexicon) -> bool:
    """As in "Mr. James", and in "Lady Lucas", whose title is of the other gender."""
    previous = word_at(name.doc, name.i - 1)
    title = lexicon.get(("title", previous))
    disagrees = title is not None and title.gender != lexicon["name", name.lower_].gender
    return last == name.i and (previous in listed("surname_titles") or disagrees)


def _name(sentence: Sentence, first: int, last: int, gender: str, lexicon: Lexicon) -> Name:
    doc = sentence.doc
    head = doc[first : last + 1].root
    case = _case(head, first, last, lexicon)
    is_possessive = case in (Case.POSSESSIVE, Case.INDEPENDENT)
    return Name(sentence, first, last + is_possessive, gender, head, case)


def _case(head: Token, first: int, last: int, lexicon: Lexicon) -> Case | None:
    doc = head.doc
    may_be_place = first == last and head.lower_ in listed("place_names")
    if may_be_place and entity_type(head) != "PERSON":
        return None
    if (case := _case_by_word_order(doc, first, last)) is not None:
        return case
    if _is_bound_to_neighbours(head, first, last, lexicon):
        return None
    if word_at(doc, last + 1) in ("'s", "'") and doc[last + 1].tag_ == "POS":
        if head.dep_ == "poss":
            return None if looks_past(head.head.lower_) else Case.POSSESSIVE
        # "at Jane's" is her house.
        return Case.INDEPENDENT if head.dep_ == "attr" else None
    if head.dep_ in SUBJECT_RELATIONS:
        # "lets Jane go", "for Jane to go"
        verb = head.head
        is_finite = any(
            token.tag_ in ("VBZ", "VBD", "MD")
            for token in (verb, *children(verb, "aux", "auxpass"))
        )
        follows_verb = first > 0 and doc[first - 1].pos_ in ("VERB", "ADP", "SCONJ")
        is_object = not is_finite and follows_verb and verb.dep_ != "ROOT"
        if is_object and word_at(doc, first - 1) in listed("subordinators") | {"that", "when"}:
            return None
        return Case.OBJECT if is_object else Case.SUBJECT
    if head.dep_ in ("dobj", "dative", "pobj"):
        # "picks up Jane" would need "picks her up".
        return None if first > 0 and doc[first - 1].dep_ == "prt" else Case.OBJECT
    return None


def _case_by_word_order(doc: Doc, first: int, last: int) -> Case | None:
    """For "Emma thanks him" and "he thanks Emma", where the parser may see no verb at all."""
    following = word_at(doc, last + 1)
    if first == 0 and following not in ("", "'s") and looks_finite(doc[last + 1]):
        return Case.SUBJECT
    follows_verb = first == 2 and word_at(doc, 0) in ("he", "she") and doc[1].pos_ != "AUX"
    return Case.OBJECT if follows_verb and following in ("", ".", "!") else None


def _is_bound_to_neighbours(head: Token, first: int, last: int, lexicon: Lexicon) -> bool:
    """Whether other words describe the name or are listed with it, as a pronoun cannot be."""
    doc = head.doc
    previous, following = word_at(doc, first - 1), word_at(doc, last + 1)
    if previous in listed("naming_words") or is_person_noun(previous, lexicon):
        return True
    if following in ("who", "whom", "whose", "of", "(") or word_at(doc, last + 2) in (
        "who",
        "whom",
    ):
        return True
    outside = [child for child in head.children if not first <= child.i <= last]
    relations = ("det", "amod", "compound", "nmod", "poss", "appos", "relcl", "conj", "nummod")
    return any(child.dep_ in relations for child in outside)
