"""BLiMP's rows of subject-verb agreement past a distracting noun, as an outside test of ours.

A sentence is the words before the verb, its class is the verb's number, and its mask is the
subject, as Ferrando et al. marked it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gecobench.data.assembling import assemble
from gecobench.data.dataset import Dataset, Row, hold_out
from gecobench.data.download import download
from gecobench.data.records import Record, find_columns
from gecobench.data.values import appearance, parse_name, parse_words
from gecobench.errors import InputError
from gecobench.files import cache_folder
from gecobench.tasks.agreement import AGREEMENT

NAME = "blimp"
PARADIGM = "distractor_agreement_relational_noun"
COMMIT = "fadf415fd4303d6b251cf921a8ff608362a6d5b1"
URL = (
    f"https://raw.githubusercontent.com/mt-upc/logit-explanations/{COMMIT}"
    f"/data/blimp_with_targets/{PARADIGM}.csv"
)
SHA256 = "e87b5f533cc3896a684ad263657d35576ed632a62067195e0d1dbd888af2f189"
CREDIT = (
    f"BLiMP, by Warstadt et al. (CC BY 4.0): its paradigm {PARADIGM}, with the subjects marked by "
    "Ferrando et al. (github.com/mt-upc/logit-explanations, Apache-2.0)."
)
COLUMNS = ("one_prefix_prefix", "one_prefix_word_good", "target", "pairID", "UID")

_AUXILIARIES = {
    verb + ending: number
    for number, verbs in (("singular", "is was has does"), ("plural", "are were have do"))
    for verb in verbs.split()
    for ending in ("", "n't")
}
# Most rows are tested, since the task needs no training.
_TEST_SHARE, _SEED = 2 / 3, 0
_CHOICE = (
    "gecobench uses the rows whose verb is an auxiliary, up to that verb, and tests about two "
    f"thirds of them (seed {_SEED})."
)


def fetch(cache: str | Path | None = None) -> Path:
    """The published file, downloaded if it is missing or damaged."""
    path = cache_folder(cache) / "data" / f"{NAME}-{COMMIT[:7]}" / f"{PARADIGM}.csv"
    remedy = "Without a network, copy that file to this machine and pass --data FILE."
    download(URL, SHA256, path, remedy)
    return path


def has_columns(records: Sequence[Record]) -> bool:
    return len(find_columns(records[:1], COLUMNS)) == len(COLUMNS)


def in_paradigm(records: Sequence[Record]) -> list[Record]:
    """The files of BLiMP's other paradigms have the same columns, and mark other things."""
    if not has_columns(records):
        return []
    (column,) = find_columns(records, ["UID"])
    return [one for one in records if appearance(one.parse(column, parse_name)) == PARADIGM]


def from_records(records: Sequence[Record]) -> Dataset:
    source, columns = records[0].source, find_columns(records, COLUMNS)
    usable = [one for record in in_paradigm(records) if (one := _converted(record, columns))]
    if not usable:
        raise InputError(
            f"{source}: has BLiMP's columns, but gecobench reads only the rows of {PARADIGM} "
            "whose verb is an auxiliary, and there are none"
        )
    # Many rows repeat, or differ in the subject alone. All such rows go to one split.
    contexts = list(map(_context, usable))
    _, held = hold_out([Row((), (), 0, context) for context in contexts], _TEST_SHARE, _SEED)
    tested = {row.sentence_idx for row in held}
    parts: dict[str, list[Record]] = {"train": [], "test": []}
    for record, context in zip(usable, contexts, strict=True):
        parts["test" if context in tested else "train"].append(record)
    return assemble(
        parts,
        name=NAME,
        source=source,
        classes=AGREEMENT.classes,
        provenance=f"{CREDIT} {_CHOICE}",
        task=AGREEMENT.name,
    )


def _converted(record: Record, columns: Sequence[str]) -> Record | None:
    """The record in our own columns, unless its number or its subject's place is unclear."""
    words = record.parse(columns[0], parse_words)
    verb, subject, idx = (record.parse(column, parse_name) for column in columns[1:4])
    number = _AUXILIARIES.get(appearance(verb))
    if number is None or words.count(subject) != 1:
        return None
    mask = [word == subject for word in words]
    return replace(record, fields={"words": words, "mask": mask, "label": number, "pair_id": idx})


def _context(record: Record) -> str:
    marked = zip(record.fields["words"], record.fields["mask"], strict=True)
    return " ".join(word.casefold() for word, masked in marked if not masked)
