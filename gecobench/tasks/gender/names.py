"""Names that the lexicon lacks, and whether a sentence ties one to a gender.

Such a name stays as it is in every variant. If it is a first name and the words around it change,
the result is "Gwendolyn bought himself a kite". Neither the tagger nor the parse is reliable on
names that they have never seen, so a name is found by its capital, and counts as tied unless every
gendered word is plainly someone else's.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from gecobench.tasks.english import listed
from gecobench.tasks.gender.language_model import SURE, Choice, log_odds
from gecobench.tasks.gender.lexicon import Lexicon, is_person_noun
from gecobench.tasks.gender.mentions import Mention, Name, Noun
from gecobench.tasks.gender.pronouns import Pronoun
from gecobench.tasks.gender.sentence import Sentence, children, is_mark, word_at
from gecobench.tasks.gender.subject import Subject
from gecobench.tasks.gender.verbs import looks_finite

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

_CLEAR_ODDS = 2 * SURE
"""The log odds from which a name goes with one gender. Surnames lean about 1 towards "he"."""
_CAPITALISED = re.compile(r"(\w+) (?=([A-Z][a-z]+)\b(?!['’]s))")
_PLACE_RELATIONS = ("pobj", "dobj", "conj", "compound", "amod", "nmod", "npadvmod", "acomp")
"""Where the name of a place, a day or a language is at least as likely as a person's."""


def places_in(texts: Iterable[str]) -> set[str]:
    """Return the capitalised words that a whole text often uses as it would a town's name."""
    uses = [use for text in texts for use in _CAPITALISED.findall(text)]
    total = Counter(name for _, name in uses)
    located = Counter(name for before, name in uses if before in ("at", "in", "near"))
    return {name for name, count in located.items() if count >= max(2, total[name] / 5)}


def _is_place(name: Span, places: set[str]) -> bool:
    doc, previous = name.doc, word_at(name.doc, name.start - 1)
    is_located = previous in listed("place_prepositions") and word_at(doc, name.end) != "'s"
    return name.text in places or (
        is_located and word_at(doc, name.start - 2) not in listed("trusting")
    )


def tied_name(
    sentence: Sentence,
    mentions: Sequence[Mention],
    subject: Subject,
    lexicon: Lexicon,
    places: set[str],
) -> str | None:
    """What may be the first name of someone whose gender the variants change, if anything."""
    if mistaken := _mistaken_name(mentions, subject):
        return sentence.typed(mistaken.first, mistaken.last)
    names = _unknown_names(sentence, mentions, subject.head, lexicon)
    people = (name for name in names if subject.head in name or not _is_place(name, places))
    tied = next((name for name in people if _is_tied(name, mentions, subject)), None)
    return None if tied is None else sentence.typed(tied.start, tied.end - 1)


def _mistaken_name(mentions: Sequence[Mention], subject: Subject) -> Name | None:
    """In "Ashley blames himself", the lexicon has the name under the other gender."""
    verb = subject.head.head
    genders = {one.gender for one in mentions if _is_reflexive(one) and one.head.head == verb}
    names = (one for one in subject.mentions if isinstance(one, Name))
    return next((name for name in names if genders - {name.gender}), None)


def _is_reflexive(mention: Mention) -> bool:
    return isinstance(mention, Pronoun) and mention.head.lower_.endswith("self")


def _is_tied(name: Span, mentions: Sequence[Mention], subject: Subject) -> bool:
    previous = word_at(name.doc, name.start - 1)
    noun = next((m for m in mentions if isinstance(m, Noun) and m.last == name.start - 1), None)
    words = [word for word in name if word.lower_ not in listed("name_particles") and len(word) > 2]
    if len(words) <= 1:
        # Of "Mr. John Smith", the title takes the known first name away with it.
        if previous.removesuffix(".") in ("mr", "mrs", "ms") or (noun and noun.last > noun.first):
            return False
        if previous in listed("surname_titles", "either_name_titles"):
            return _is_first_name(name, [noun] if noun else mentions)
    is_after_noun = noun is not None and name.root.dep_ != "npadvmod"
    if subject.head in name or is_after_noun or _is_apposed(name, mentions):
        return True
    if _is_given_to_someone(name):
        return name.root.pos_ != "ADJ" or _sounds_personal(name)
    return _may_be_meant(name, mentions, subject) and _may_be_person(name, mentions)


def _is_apposed(name: Span, mentions: Sequence[Mention]) -> bool:
    """As in "his aunt, Gwendolyn, waves"."""
    before, after = word_at(name.doc, name.start - 1), word_at(name.doc, name.end)
    is_set_off = before in (",", "(", "--") and is_mark(after)
    return is_set_off and any(one.last == name.start - 2 for one in mentions)


def _unknown_names(
    sentence: Sentence, mentions: Sequence[Mention], subject: Token, lexicon: Lexicon
) -> Iterator[Span]:
    """Each run of capitalised words that no mention covers, without the titles before it."""
    doc = sentence.doc
    covered = {index for one in mentions for index in range(one.first, one.last + 1)}
    closed = listed("other_pronouns", "determiners", "prepositions", "coordinators")

    def is_in_name(token: Token) -> bool:
        if token.i in covered or token.lower_ in closed | listed("surname_titles", "rank_words"):
            return False
        if not sentence.typed(token.i)[0].isupper():
            return token.lower_ in listed("name_particles")
        has_capital_anyway = _is_first_word(token) or sentence.text.isupper()
        return _stands_as_name(token, subject) if has_capital_anyway else True

    for is_name, run in groupby(doc, is_in_name):
        tokens = list(run)
        name = doc[tokens[0].i : tokens[-1].i + 1]
        has_capital = any(sentence.typed(token.i)[0].isupper() for token in tokens)
        if is_name and has_capital and not _is_description(name, lexicon):
            yield name


def _is_first_word(token: Token) -> bool:
    return all(is_mark(earlier.text) for earlier in token.doc[: token.i])


def _stands_as_name(token: Token, subject: Token) -> bool:
    """For a word whose capital shows nothing. The tagger takes "Waverly" for an adverb."""
    doc = token.doc
    following, then = word_at(doc, token.i + 1), word_at(doc, token.i + 2)
    if token == subject:
        return not children(token, "det", "poss")
    if token.pos_ == "PROPN":
        return following not in listed("prepositions") - {"of"}
    if token.pos_ in ("VERB", "AUX", "SCONJ") or token.lower_ in listed("adverbs") or not following:
        return False
    if following in (",", "(", "--") and then in listed("determiners"):
        return token.tag_ == "NN" or word_at(doc, subject.i + 1) in (",", ")", "--")
    has_verb = token.nbor().tag_ in ("VBZ", "VBD") and token.pos_ != "PRON"
    return has_verb or token.nbor().is_title or following in ("'s", "herself", "himself")


def _is_description(name: Span, lexicon: Lexicon) -> bool:
    """As in "the Hungarian" and "a Kenyan pilot"."""
    is_noun = len(name) == 1 and is_person_noun(name[0].lower_, lexicon)
    is_modifier = name.root.dep_ in ("amod", "compound") and name.root.head.i >= name.end
    return (is_noun or is_modifier) and word_at(name.doc, name.start - 1) in ("a", "an", "the")


def _is_first_name(name: Span, mentions: Sequence[Mention]) -> bool:
    """After a title that takes either: "Miss Bennet" has a male form, "Miss Gwendolyn" has none."""
    if name.text.lower().endswith(tuple(listed("surname_endings"))):
        return False
    [odds] = log_odds(Choice(f"{name.text.title()} said that ", " was tired.", "she", "he"))
    gender = "female" if odds > 0 else "male"
    return abs(odds) > _CLEAR_ODDS and any(one.gender == gender for one in mentions)


def _is_given_to_someone(name: Span) -> bool:
    """As in "she is Gwendolyn", "she is known as Gwendolyn" and "she goes by Gwendolyn"."""
    previous, verb = word_at(name.doc, name.start - 1), name.root.head.head
    if previous == "by":
        return verb.lower_ in ("go", "goes", "went", "going", "gone")
    return previous in listed("naming_words", "naming_verbs") | {"as", "herself", "himself"}


def _may_be_meant(name: Span, mentions: Sequence[Mention], subject: Subject) -> bool:
    """False where all gendered words are the subject's and come first: "she thanks Darcy"."""
    if any(one not in subject.mentions or one.first > name.start for one in mentions):
        return True
    # The parser often takes the verb of "she thanks Darcy" for a noun.
    follows_verb = name.start == subject.head.i + 2 and looks_finite(name.doc[name.start - 1])
    return not follows_verb and name.root.dep_ in ("appos", "attr", "oprd", "ROOT")


def _may_be_person(name: Span, mentions: Sequence[Mention]) -> bool:
    """A place or a day has a capital too, and many are also first names: "Dakota", "Summer"."""
    following = word_at(name.doc, name.end), word_at(name.doc, name.end + 1)
    if "where" in following or name.text.lower() in listed("place_words"):
        return False
    if name.root.dep_ not in _PLACE_RELATIONS and not children(name.root, "det", "poss"):
        return True
    earlier = {one.gender for one in mentions if one.first < name.start}
    later = [one for one in mentions if one.first > name.start and isinstance(one, Pronoun)]
    needs_antecedent = bool(earlier and later) and later[0].gender not in earlier
    return needs_antecedent or _sounds_personal(name)


def _sounds_personal(name: Span) -> bool:
    """The entity tagger takes many rare first names for places, so the language model is asked."""
    [odds] = log_odds(Choice(f"I like {name.text.title()}, ", " is very nice.", "who", "which"))
    return odds > -SURE
