"""From the labels that a file gives to classes and targets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gecobench.data.records import Record, find_columns, require_column
from gecobench.data.values import is_blank, marks_missing, parse_name, whole_number
from gecobench.errors import InputError
from gecobench.tasks import TASKS

_TARGET_COLUMNS = ("target", "label", "labels", "class", "y")
_NAME_COLUMNS = ("label_text", "label_name", "class_name", "target_name")
_TASK_COLUMNS = tuple(task.column for task in TASKS)
_LAST_RESORTS = (*_TASK_COLUMNS, "category")
LABEL_COLUMNS = (*_TARGET_COLUMNS, *_NAME_COLUMNS, *_LAST_RESORTS)

_RARE = 0.2
"""A label is rare if it has at most this share of the commonest label's rows."""


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    targets: list[int]
    """One a record."""
    numbers: tuple[int, ...] = ()
    """The file's number for each class, unless that is its target."""


def read_labels(records: Sequence[Record], declared: Sequence[str] = ()) -> Labels:
    """Classes in the `declared` order, or else by number, or else by name."""
    column = require_column(records, LABEL_COLUMNS)
    labels = [record.parse(column, parse_name) for record in records]
    _refuse_rival_columns(records, column, labels)
    numbers = [whole_number(label) for label in labels]
    whole = [number for number in numbers if number is not None]
    if len(whole) < len(labels):
        if not declared:
            _refuse_stray_names(records, labels, numbers)
        return _from_names(records, labels, tuple(declared))
    names = _names_of_numbers(records, column, whole)
    if declared:
        return _from_declared_numbers(records, whole, names, tuple(declared))
    order = sorted(set(whole))
    target_of = {number: target for target, number in enumerate(order)}
    return Labels(
        classes=_spelt_as_task([names.get(number, str(number)) for number in order]),
        targets=[target_of[number] for number in whole],
        numbers=() if order == list(range(len(order))) else tuple(order),
    )


def _refuse_rival_columns(records: Sequence[Record], column: str, labels: Sequence[str]) -> None:
    """`target` beside `label` is often what a text is about, and then it is not the class."""
    peers = _LAST_RESORTS if column in _LAST_RESORTS else _TARGET_COLUMNS
    for rival in find_columns(records, peers)[1:]:
        pairs = {
            (label, str(record.fields[rival]))
            for record, label in zip(records, labels, strict=True)
            if not is_blank(record.fields.get(rival))
        }
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            raise InputError(
                f"{records[0].source}: the columns {column!r} and {rival!r} give different "
                "classes; rename the one that is not the label"
            )


def _refuse_stray_names(
    records: Sequence[Record], labels: Sequence[str], numbers: Sequence[int | None]
) -> None:
    """A damaged cell must not become a class of its own."""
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


def _names_of_numbers(records: Sequence[Record], column: str, numbers: list[int]) -> dict[int, str]:
    """The name that a second column, such as a task's own, gives each number."""
    for other in find_columns(records, LABEL_COLUMNS):
        named = [
            (record, number, record.parse(other, parse_name))
            for record, number in zip(records, numbers, strict=True)
            if isinstance(record.fields.get(other), str) and not is_blank(record.fields[other])
        ]
        if all(whole_number(name) is not None for _, _, name in named):
            continue
        conflict = _first_conflict(named, column, other)
        if conflict is None:
            return {number: name for _, number, name in reversed(named)}
        # Any other pair of columns may well describe two different things.
        if other in _NAME_COLUMNS or (column == "target" and other in _TASK_COLUMNS):
            raise conflict
    return {}


def _first_conflict(
    named: list[tuple[Record, int, str]], column: str, other: str
) -> InputError | None:
    first: dict[int | str, tuple[Record, int, str]] = {}
    for record, number, name in named:
        for key in (number, name.casefold()):
            seen, its_number, its_name = first.setdefault(key, (record, number, name))
            if (its_number, its_name.casefold()) != (number, name.casefold()):
                return record.error(
                    f"{column} {number} has {other} {name!r}, but {column} {its_number} has "
                    f"{its_name!r} in {seen.place}; correct it, or remove the column {other!r}"
                )
    return None
