"""What is wrong with a dataset, and whether its masks hold all that tells the classes apart."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gecobench.data.association import WordAssociation, word_associations
from gecobench.data.dataset import (
    ANSWER_AND_FOIL,
    Dataset,
    Flaw,
    Row,
    rows_text,
    text_key,
    without_originals,
)
from gecobench.data.sources import load_datasets
from gecobench.data.task import TASKS, Finding, task_of
from gecobench.text import several

FORMAT_VERSION = 1
ALPHA = 0.05
"""The highest chance of naming any word at all in a sound dataset."""
_SHOWN_IDS, _SHOWN_WORDS, _WIDTH = 5, 15, 92


@dataclass(frozen=True)
class Balance:
    rows: int
    groups: int
    rows_by_class: tuple[int, ...]


@dataclass(frozen=True)
class Leakage:
    shared_ids: tuple[int | str, ...]
    """Each `sentence_idx` that is in both splits."""
    shared_text: tuple[tuple[int | str, int], ...]
    """The id and target of each test row whose text is in train, case and spaces aside."""
    shared_context: tuple[tuple[int | str, int], ...]
    """Likewise for the other test rows that differ from a training row only in masked words."""


@dataclass(frozen=True)
class DatasetCheck:
    name: str
    task: str
    """Empty for a problem of the user's own."""
    classes: tuple[str, ...]
    provenance: str
    fingerprint: str
    train: Balance
    test: Balance
    flaws: tuple[Flaw, ...]
    leakage: Leakage
    associated_words: tuple[WordAssociation, ...]
    """The unmasked words, over both splits, whose adjusted p-value is at most `ALPHA`."""
    findings: tuple[Finding, ...]
    """What the tasks' own checks have found."""

    def to_json(self) -> dict[str, Any]:
        """A value for `json.dumps`."""
        content = asdict(self)
        content["flaws"] = [{**flaw, "count": len(flaw["rows"])} for flaw in content["flaws"]]
        findings = content.pop("findings")
        return content | {finding["key"]: finding["value"] for finding in findings}


def check(
    data: object,
    *,
    datasets: Iterable[str] = (),
    cache: str | Path | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Return what `gecobench check --json` prints.

    Args:
        data: Anything that `load_datasets` takes.
        datasets: The only datasets to check. By default, all.
        cache: The folder for downloads.
        encoding: That of the files, if they are not Unicode.
    """
    found = load_datasets(data, datasets, cache, encoding=encoding)
    return checks_to_json([check_dataset(one) for one in found])


def checks_to_json(checks: Sequence[DatasetCheck]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "datasets": [check.to_json() for check in checks]}


def check_dataset(dataset: Dataset) -> DatasetCheck:
    """Return a dataset's balance, flaws and leakage, and the unmasked words that show its label.

    Args:
        dataset: One that `load_datasets` or `build` has returned.
    """
    # Splits may each number their groups from 0.
    test = [replace(row, sentence_idx=f"test {row.sentence_idx}") for row in dataset.test]
    associations = word_associations(without_originals([*dataset.train, *test]))
    task = task_of(dataset.classes, dataset.task)
    return DatasetCheck(
        name=dataset.name,
        task=task.name if task else "",
        classes=dataset.classes,
        provenance=dataset.provenance,
        fingerprint=dataset.fingerprint,
        train=_balance(dataset.train, len(dataset.classes)),
        test=_balance(dataset.test, len(dataset.classes)),
        flaws=dataset.flaws,
        leakage=_leakage(dataset.train, dataset.test),
        associated_words=tuple(word for word in associations if word.p_adjusted <= ALPHA),
        findings=tuple(find(dataset) for each in TASKS for find in each.checks),
    )


def _balance(rows: Sequence[Row], class_count: int) -> Balance:
    counts = Counter(row.target for row in rows)
    groups = {row.sentence_idx for row in rows}
    return Balance(len(rows), len(groups), tuple(counts[target] for target in range(class_count)))


def _leakage(train: Sequence[Row], test: Sequence[Row]) -> Leakage:
    ids, texts = {row.sentence_idx for row in train}, {text_key(row.words) for row in train}
    contexts = {_context(row) for row in train} - {()}
    return Leakage(
        shared_ids=tuple(dict.fromkeys(r.sentence_idx for r in test if r.sentence_idx in ids)),
        shared_text=tuple(
            (row.sentence_idx, row.target) for row in test if text_key(row.words) in texts
        ),
        shared_context=tuple(
            (row.sentence_idx, row.target)
            for row in test
            if _context(row) in contexts and text_key(row.words) not in texts
        ),
    )


def _context(row: Row) -> tuple[str | None, ...]:
    """The words with a gap for each masked one, or nothing if only punctuation is left."""
    pairs = zip(row.words, row.mask, strict=True)
    context = tuple(None if masked else word.strip().casefold() for word, masked in pairs)
    return context if any(map(str.isalnum, "".join(filter(None, context)))) else ()


def check_text(check: DatasetCheck) -> str:
    """The check, written out for a terminal."""
    words = [_association_text(word, check.classes) for word in check.associated_words]
    if more := words[_SHOWN_WORDS:]:
        words[_SHOWN_WORDS:] = [f"{len(more):,} more; see --json"]
    sections = {
        "Source": textwrap.wrap(check.provenance, _WIDTH, break_on_hyphens=False),
        **_sizes_text(check),
        **{one.title: one.lines for one in check.findings if one.before_flaws},
        "Flaws": [_flaw_text(flaw) for flaw in check.flaws] or ["none"],
        "Leakage between splits": _leakage_text(check.leakage) or ["none"],
        **{one.title: one.lines for one in check.findings if not one.before_flaws},
        f"Unmasked words associated with the label (Holm-adjusted p <= {ALPHA})": words
        or ["none found"],
    }
    lines = [check.name]
    for title, entries in sections.items():
        if entries:
            lines += [f"  {title}", *(f"    {entry}" for entry in entries)]
    return "\n".join(map(_printable, lines))


def _sizes_text(check: DatasetCheck) -> dict[str, list[str]]:
    splits = {"train": check.train, "test": check.test}
    if check.classes == ANSWER_AND_FOIL:
        sizes = [f"{name}: {several(own.rows, 'row')}" for name, own in splits.items() if own.rows]
        return {"Prompts, each with an answer of its own": sizes}
    return {"Class balance": [_balance_text(*split, check.classes) for split in splits.items()]}


def _balance_text(split: str, balance: Balance, classes: tuple[str, ...]) -> str:
    size = f"{several(balance.rows, 'row')} in {several(balance.groups, 'group')}"
    return f"{split}: {size} ({_by_class(balance.rows_by_class, classes)})"


def _flaw_text(flaw: Flaw) -> str:
    ids = _ids(group for _, group, _ in flaw.rows)
    return f"{flaw.kind}: {rows_text(flaw.rows)}; {flaw.treatment}; {ids}"


def _leakage_text(leakage: Leakage) -> list[str]:
    lines = []
    if ids := leakage.shared_ids:
        lines.append(f"by id: {several(len(ids), 'group')} in both splits; {_ids(ids)}")
    for how, rows in (("text", leakage.shared_text), ("unmasked text", leakage.shared_context)):
        if rows:
            groups = _ids(group for group, _ in rows)
            lines.append(f"by {how}: {several(len(rows), 'test row')} also in train; {groups}")
    return lines


def _association_text(word: WordAssociation, classes: tuple[str, ...]) -> str:
    p = f"p = {word.p_adjusted:.2g}" if word.p_adjusted > 1e-300 else "p < 1e-300"
    return f"{word.word!r}: rows {_by_class(word.counts, classes)}; {p}"


def _by_class(counts: tuple[int, ...], classes: tuple[str, ...]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in zip(classes, counts, strict=True))


def _ids(groups: Iterable[int | str]) -> str:
    ids = [str(group) for group in dict.fromkeys(groups)]
    return "sentence_idx " + ", ".join(ids[:_SHOWN_IDS]) + (", ..." if ids[_SHOWN_IDS:] else "")


def _printable(line: str) -> str:
    """Escape control characters, so that a dataset cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
