"""From the labels that a file gives to classes and targets."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from gecobench.data.records import Record, find_columns, require_column
from gecobench.data.task import TASKS, Task
from gecobench.data.values import (
    bare,
    is_blank,
    marks_missing,
    near_pairs,
    parse_visible_name,
    unified,
    visible,
    whole_number,
)
from gecobench.errors import InputError

_TARGET_COLUMNS = ("target", "label", "labels", "class", "y")
_NAME_COLUMNS = ("label_text", "label_name", "class_name", "target_name")

_RARE = 0.2
"""A label is rare if it has at most this share of another label's rows."""
_SHORT_WORD = 4
"""Up to this many letters, real classes are often a letter apart: "sad" and "mad", NN and NNS."""


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    targets: list[int]
    """One a record."""
    numbers: tuple[int, ...] = ()
    """The file's number for each class, unless that is its target."""


def label_columns() -> tuple[str, ...]:
    """Return the names that a column of labels may have, in order of preference."""
    return (*_TARGET_COLUMNS, *_NAME_COLUMNS, *_task_columns(), "category")


def _task_columns() -> list[str]:
    return [task.column for task in TASKS if task.column != Task.column]


def read_labels(
    records: Sequence[Record], groups: Sequence[Hashable], declared: Sequence[str] = ()
) -> Labels:
    """Classes in the `declared` order, or else by number, or else by name.

    `groups` has each record's group, which helps to tell a class from a slip.
    """
    column = require_column(records, label_columns())
    labels = _read_names(records, column, declared)
    if not declared:
        _refuse_slips(records, labels, _find_slips(labels, groups))
    _refuse_rival_columns(records, column, labels)
    numbers = [whole_number(label) for label in labels]
    whole = [number for number in numbers if number is not None]
    if len(whole) < len(labels):
        if not declared:
            _refuse_stray_names(records, labels, numbers)
        return _from_names(records, labels, tuple(declared))
    names = _names_of_numbers(records, groups, column, whole)
    if declared:
        return _from_declared_numbers(records, whole, names, tuple(declared))
    _refuse_slips(records, list(map(str, whole)), _mistyped_numbers(whole))
    order = sorted(set(whole))
    target_of = {number: target for target, number in enumerate(order)}
    return Labels(
        classes=_spelt_as_task([names.get(number, str(number)) for number in order]),
        targets=[target_of[number] for number in whole],
        numbers=() if order == list(range(len(order))) else tuple(order),
    )


def _read_names(records: Sequence[Record], column: str, declared: Sequence[str] = ()) -> list[str]:
    names = [record.parse(column, parse_visible_name) for record in records]
    return unified(names, declared or [name for task in TASKS for name in task.classes])


def _find_slips(labels: Sequence[str], groups: Sequence[Hashable]) -> dict[str, str]:
    """Each label that is taken for a slip, with the label that was meant."""
    counts, groups_of = Counter(labels), defaultdict(set)
    for label, group in zip(labels, groups, strict=True):
        groups_of[label].add(group)
    group_count = len(set(groups))
    slips = {}
    for pair in near_pairs(counts):
        meant, slip = sorted(pair, key=lambda name: (-counts[name], len(name)))
        # Two variants of one sentence have two classes. Letter case has a message of its own.
        if groups_of[slip] & groups_of[meant] or slip.casefold() == meant.casefold():
            continue
        share = counts[slip] / counts[meant]
        # Together they do what one class does: they have a row in nearly every group.
        completes = share < 1 and len(labels) > group_count
        completes = completes and counts[slip] + counts[meant] >= 0.9 * group_count
        is_long = len(bare(meant)) > _SHORT_WORD
        is_stray = _is_handful(counts[slip], counts[meant]) or (completes and counts[slip] <= 2)
        if bare(slip) == bare(meant) or is_stray or (is_long and (share <= _RARE or completes)):
            slips[slip] = meant
    return slips


def _is_handful(rows: int, other_rows: int) -> bool:
    return rows <= max(2, other_rows / 100) and 3 * rows <= other_rows


def _mistyped_numbers(numbers: Sequence[int]) -> dict[str, str]:
    """A key struck twice, or with its neighbour: one 11 or 10 among the labels 0 and 1."""
    counts = Counter(numbers)
    most = max(counts.values())
    usual = {number for number, count in counts.items() if not _is_handful(count, most)}
    return {
        str(number): str(number // 10)
        for number in counts.keys() - usual
        if number >= 10 and number // 10 in usual and max(usual) < 9 and number - 1 not in counts
    }


def _refuse_slips(records: Sequence[Record], labels: Sequence[str], slips: dict[str, str]) -> None:
    for record, label in zip(records, labels, strict=True):
        if label in slips:
            raise record.error(
                f"the label {label!r} looks like a slip for {slips[label]!r}; correct it or, if it "
                "is a class, rename it or list it in dataset.json"
            )


def _refuse_rival_columns(records: Sequence[Record], column: str, labels: Sequence[str]) -> None:
    """Refuse two columns of labels that disagree."""
    # `target` beside `label` is often what a text is about, and then it is not the class.
    last_resorts = (*_task_columns(), "category")
    peers = last_resorts if column in last_resorts else _TARGET_COLUMNS
    for rival in find_columns(records, peers)[1:]:
        given = [i for i, record in enumerate(records) if not is_blank(record.get(rival))]
        values = unified([str(records[i].get(rival)) for i in given])
        pairs = {(labels[i], value) for i, value in zip(given, values, strict=True)}
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            _refuse_slips([records[i] for i in given], values, _find_slips(values, given))
            raise InputError(
                f"{records[0].source}: the columns {column!r} and {rival!r} give different "
                "classes; rename the one that is not the label"
            )


def _refuse_stray_names(
    records: Sequence[Record], labels: Sequence[str], numbers: Sequence[int | None]
) -> None:
    """Refuse a label that looks like a damaged cell, which must not become a class."""
    mostly_numbers = 2 * numbers.count(None) < len(numbers)
    counts = Counter(labels)
    rare = _RARE * max(counts.values())
    for record, label, number in zip(records, labels, numbers, strict=True):
        if marks_missing(label):
            cause = "looks like a missing value"
        elif (number is not None) != mostly_numbers and counts[label] <= rare:
            cause = f"stands among {'whole numbers' if mostly_numbers else 'names'}"
        else:
            continue
        raise record.error(
            f"the label {label!r} {cause}; if it is a class, rename it or list it in dataset.json"
        )


def _spelt_as_task(names: Sequence[str]) -> tuple[str, ...]:
    lower = tuple(name.lower() for name in names)
    return lower if any(set(lower) <= set(task.classes) for task in TASKS) else tuple(names)


def _from_names(
    records: Sequence[Record], labels: Sequence[str], declared: tuple[str, ...]
) -> Labels:
    labels = labels if declared else _spelt_as_task(labels)
    classes = declared or tuple(sorted(set(labels), key=lambda name: (name.casefold(), name)))
    target_of = {name: target for target, name in enumerate(classes)}
    spellings: dict[str, str] = {}
    for record, label in zip(records, labels, strict=True):
        if label not in target_of:
            raise record.error(f"{label!r} is not one of the classes {', '.join(classes)}")
        if not declared and (first := spellings.setdefault(label.casefold(), label)) != label:
            raise record.error(f"the labels {first!r} and {label!r} differ only in letter case")
    return Labels(classes, [target_of[label] for label in labels])


def _from_declared_numbers(
    records: Sequence[Record], numbers: list[int], names: dict[int, str], classes: tuple[str, ...]
) -> Labels:
    lower = [name.lower() for name in classes]
    for record, number in zip(records, numbers, strict=True):
        if not 0 <= number < len(classes):
            raise record.error(
                f"label {number} is not one of the classes {', '.join(classes)}, counted from 0"
            )
        name = names.get(number, "").lower()
        if name in lower and name != lower[number]:
            raise record.error(f"label {number} is {name!r} here but declared {classes[number]!r}")
    return Labels(classes, numbers)


def _names_of_numbers(
    records: Sequence[Record], groups: Sequence[Hashable], column: str, numbers: list[int]
) -> dict[int, str]:
    """The name that a second column, such as a task's own, gives each number."""
    for other in find_columns(records, label_columns()):
        cells = [record.get(other) for record in records]
        given = [i for i, cell in enumerate(cells) if isinstance(cell, str) and visible(cell)]
        own, own_numbers = [records[i] for i in given], [numbers[i] for i in given]
        names = _read_names(own, other)
        if all(whole_number(name) is not None for name in names):
            continue
        conflict = _first_conflict(own, own_numbers, names, column, other)
        if conflict is None:
            return dict(zip(reversed(own_numbers), reversed(names), strict=True))
        slips = _find_slips(names, [groups[i] for i in given])
        meant = [slips.get(name, name) for name in names]
        if _first_conflict(own, own_numbers, meant, column, other) is None:
            _refuse_slips(own, names, slips)
        # Any other pair of columns may well describe two different things.
        if other in _NAME_COLUMNS or (column == "target" and other in _task_columns()):
            raise conflict
    return {}


def _first_conflict(
    records: list[Record], numbers: list[int], names: list[str], column: str, other: str
) -> InputError | None:
    first: dict[int | str, tuple[Record, int, str]] = {}
    for record, number, name in zip(records, numbers, names, strict=True):
        for key in (number, name.casefold()):
            seen, its_number, its_name = first.setdefault(key, (record, number, name))
            if (its_number, its_name.casefold()) != (number, name.casefold()):
                return record.error(
                    f"{column} {number} has {other} {name!r}, but {column} {its_number} has "
                    f"{its_name!r} in {seen.place}; correct it, or remove the column {other!r}"
                )
    return None
