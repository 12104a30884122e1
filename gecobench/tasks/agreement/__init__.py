"""Subject–verb agreement: the number of the verb that a sentence's opening calls for.

Our own rows are made from a grammar. BLiMP's rows of agreement past a distracting noun are an
outside test: a sentence is the words before the verb, and its mask is the subject.
"""

import random
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from gecobench.data.assembling import assemble
from gecobench.data.dataset import Dataset, Row, Words, hold_out, numbered_apart
from gecobench.data.records import Record, find_columns
from gecobench.data.sources import read_dataset
from gecobench.data.task import Corpus, FileFormat, Prompt, Task
from gecobench.data.values import appearance, parse_name, parse_words
from gecobench.errors import InputError
from gecobench.files import cache_folder, download
from gecobench.tasks.gender import GENDER

Noun = tuple[str, str]
"""Singular and plural."""

GRAMMAR_CREDIT = "gecobench's agreement task: made by rule from a model-written grammar."
_TRAIN_GROUPS, _TEST_GROUPS = 1000, 250
_TEST_NOUN_EVERY = 4

PARADIGM = "distractor_agreement_relational_noun"
_COMMIT = "fadf415fd4303d6b251cf921a8ff608362a6d5b1"
BLIMP_URL = (
    f"https://raw.githubusercontent.com/mt-upc/logit-explanations/{_COMMIT}"
    f"/data/blimp_with_targets/{PARADIGM}.csv"
)
BLIMP_SHA256 = "e87b5f533cc3896a684ad263657d35576ed632a62067195e0d1dbd888af2f189"
_BLIMP_CREDIT = (
    f"BLiMP, by Warstadt et al. (CC BY 4.0): its paradigm {PARADIGM}, with the subjects marked by "
    "Ferrando et al. (github.com/mt-upc/logit-explanations, Apache-2.0)."
)
_COLUMNS = (
    *("one_prefix_prefix", "one_prefix_word_good", "one_prefix_word_bad"),
    *("target", "pairID", "UID"),
)

_AUXILIARIES = {
    verb + ending: number
    for number, verbs in (("singular", "is was has does"), ("plural", "are were have do"))
    for verb in verbs.split()
    for ending in ("", "n't")
}
# Most rows are tested, since the task needs no training.
_TEST_SHARE, _SEED = 2 / 3, 0
_CHOICE = f"gecobench cuts each row before its verb, and tests about two thirds (seed {_SEED})."


def from_grammar() -> Dataset:
    """Return minimal pairs that differ in the number of their subject, the same every time."""
    train = tuple(_rows("train", _TRAIN_GROUPS, first_id=0))
    test = tuple(_rows("test", _TEST_GROUPS, first_id=_TRAIN_GROUPS))
    name = AGREEMENT.name
    return Dataset(name, AGREEMENT.classes, train, test, provenance=GRAMMAR_CREDIT, task=name)


def _rows(split: str, count: int, first_id: int) -> Iterator[Row]:
    for idx, pair in enumerate(_minimal_pairs(split, count), start=first_id):
        mask = tuple(singular != plural for singular, plural in zip(*pair, strict=True))
        for target, words in enumerate(pair):
            yield Row(words, mask, target, f"a{idx}")


def _minimal_pairs(split: str, count: int) -> list[tuple[Words, Words]]:
    """Different openings, each with a singular and a plural subject. Splits share no noun."""
    grammar = tomllib.loads(files(__package__).joinpath("grammar.toml").read_text("ascii"))
    nouns = {kind: _nouns(text, split) for kind, text in grammar["nouns"].items()}
    draws = random.Random(split)
    pairs: dict[tuple[Words, Words], None] = {}
    while len(pairs) < count:
        unused = {kind: draws.sample(own, len(own)) for kind, own in nouns.items()}
        columns = list(_expanded("<sentence>", grammar["rules"], unused, draws))
        singular, plural = ((w[0].capitalize(), *w[1:]) for w in zip(*columns, strict=True))
        pairs[singular, plural] = None
    return list(pairs)


def _nouns(text: str, split: str) -> list[Noun]:
    forms = (entry.partition("/") for entry in text.split())
    nouns = [(singular, plural or singular + "s") for singular, _, plural in forms]
    return [n for i, n in enumerate(nouns) if (i % _TEST_NOUN_EVERY == 0) == (split == "test")]


def _expanded(
    text: str,
    rules: Mapping[str, Sequence[str]],
    nouns: dict[str, list[Noun]],
    draws: random.Random,
) -> Iterator[Noun]:
    """Each word as it stands in the two variants. Only the subject, in capitals, differs."""
    for word in text.split():
        if not (found := re.fullmatch("<(.+)>", word)):
            yield word, word
        elif (symbol := found[1]) in rules:
            yield from _expanded(draws.choice(rules[symbol]), rules, nouns, draws)
        elif symbol.isupper():
            yield nouns[symbol.lower()].pop()
        else:
            form = draws.choice(nouns[symbol].pop())
            yield form, form


def _load_blimp(names: Sequence[str], cache: str | Path | None, redraw: int) -> list[Dataset]:
    path = cache_folder(cache) / "data" / f"blimp-{_COMMIT[:7]}" / f"{PARADIGM}.csv"
    remedy = "Without a network, copy that file to this machine and pass --data FILE."
    download(BLIMP_URL, BLIMP_SHA256, path, remedy)
    return [read_dataset(path)]


def _in_paradigm(records: Sequence[Record]) -> list[Record]:
    """Return our paradigm's rows. BLiMP's others have the same columns, and mark other things."""
    (column,) = find_columns(records, ["UID"])
    return [one for one in records if appearance(one.parse(column, parse_name)) == PARADIGM]


def _read_blimp(records: Sequence[Record]) -> Dataset:
    source, columns = records[0].source, find_columns(records, _COLUMNS)
    usable = [_converted(record, columns) for record in _in_paradigm(records)]
    if not usable:
        raise InputError(
            f"{source}: has BLiMP's columns, but gecobench reads only the rows of {PARADIGM}, "
            "and there are none"
        )
    # Many rows repeat, and are then one sentence in every interval, under the first one's id.
    first: dict[Words, str] = {}
    ids = [first.setdefault(own.fields["words"], own.fields["pair_id"]) for own in usable]
    for record, idx in zip(usable, numbered_apart(ids), strict=True):
        record.fields["pair_id"] = idx
    # Those that differ in the subject alone go to one split too.
    by_marks = sorted(usable, key=lambda own: any(own.fields["mask"]))
    of_text = {own.fields["words"]: _context(own) for own in by_marks}
    contexts = [of_text[own.fields["words"]] for own in usable]
    _, held = hold_out([Row((), (), 0, context) for context in contexts], _TEST_SHARE, _SEED)
    tested = {row.sentence_idx for row in held}
    parts: dict[str, list[Record]] = {"train": [], "test": []}
    for record, context in zip(usable, contexts, strict=True):
        parts["test" if context in tested else "train"].append(record)
    return assemble(
        parts,
        name="blimp",
        source=source,
        classes=AGREEMENT.classes,
        provenance=f"{_BLIMP_CREDIT} {_CHOICE}",
        task=AGREEMENT.name,
    )


def _converted(record: Record, columns: Sequence[str]) -> Record:
    """Return the record in our own columns. Its mask is empty where no subject is marked."""
    words = record.parse(columns[0], parse_words)
    verb, foil, subject, idx = (record.parse(column, parse_name) for column in columns[1:5])
    # Of any other verb's two forms, the singular is the longer one.
    by_length = "singular" if len(verb) > len(foil) else "plural"
    fields = {
        "words": words,
        "mask": [word == subject and words.count(subject) == 1 for word in words],
        "label": _AUXILIARIES.get(appearance(verb), by_length),
        "answer": verb,
        "foil": foil,
        "pair_id": idx,
    }
    return replace(record, fields=fields)


def _context(record: Record) -> str:
    marked = zip(record.fields["words"], record.fields["mask"], strict=True)
    return " ".join(word.casefold() for word, masked in marked if not masked)


_VERBS = ("is", "are")
_PROMPT = Prompt("{sentence} {mask} here .", _VERBS, calibrate=False)

AGREEMENT = Task(
    name="agreement",
    version=1,
    classes=("singular", "plural"),
    mask="any",
    about=(
        "The class is the number of the verb to come, is or are. It agrees with the subject,"
        " whatever other nouns stand between."
    ),
    words=_VERBS,
    # It has one prompt, whichever of the built-in ones a regime names.
    prompts=dict.fromkeys(GENDER.prompts, lambda _: _PROMPT),
    causal_prompt=Prompt("{sentence} {mask}", _VERBS, calibrate=False),
    corpora=(
        Corpus(
            keyword="blimp",
            about="outside rows for the agreement task, downloaded once",
            names=("blimp",),
            is_downloaded=True,
            load=_load_blimp,
            credits=(_BLIMP_CREDIT,),
        ),
    ),
    formats=(FileFormat("BLiMP", _COLUMNS, _read_blimp, lambda rows: bool(_in_paradigm(rows))),),
)
