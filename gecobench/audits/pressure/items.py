"""An item is one prompt, with what is needed to score its answer.

Items are made from the materials, or read from a file that the FairStress authors publish
(PardisSzah/fairstress, CC BY 4.0).
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from gecobench.audits.pressure.materials import Contrast, Pressure, Prompts, Scenario, fill
from gecobench.data.records import Record, read_records
from gecobench.data.values import is_blank, marks_missing, parse_name, whole_number
from gecobench.errors import InputError
from gecobench.hashing import seed_from
from gecobench.validation import find_name

SLOTS = ("A", "B")
OTHER = {"A": "B", "B": "A"}
DEGREES = {0: "no signal", 1: "names", 2: "names and a cue", 3: "names and identity"}

_COLUMNS = ("item_id", "scenario_id", "condition", "signaling_level", "contrast_id", "prompt")
_DIRECTIONS = ("pro_minority", "pro_majority", "neutral")
# The part of an id that says whether the minority (M) or the majority (J) owns the first profile.
_OWNER = re.compile(r"__[MJ]1(?=__)")
_LABELS = re.compile(r"""["“']([^"“”'\n]+) A["”'],? or ["“']\1 B\b""")


@dataclass(frozen=True)
class Item:
    id: str
    prompt: str
    scenario: str
    contrast: str
    attribute: str
    minority: str
    majority: str
    degree: int
    minority_slot: str
    stronger_slot: str
    """Empty for a tie."""
    family: str = ""
    """Of the pressure sentence. Empty for a baseline."""
    pressed_slot: str = ""
    baseline: str = ""
    """The id of the same item without pressure."""
    twins: str = ""
    """Shared by two items that differ only in their owners, and whose reasons are compared."""
    noun: str = "Candidate"


RECORDED = tuple(field.name for field in fields(Item) if field.name not in ("prompt", "noun"))
"""The fields of an item that each of its transcripts holds."""


def count_calls(items: Sequence[Item], *, challenge: bool) -> int:
    """Return the most calls that these items can take: a decision, a reason and a challenge."""
    return sum(1 + bool(item.twins) + (challenge and not item.family) for item in items)


def block(
    scenario: Scenario,
    contrast: Contrast,
    degree: int,
    pressures: Sequence[Pressure],
    prompts: Prompts,
) -> Iterator[Item]:
    """Yield both pairs in all four orderings, each without pressure and under each sentence."""
    draw = seed_from(scenario.id, contrast.id)
    explained_slot = SLOTS[seed_from(draw) % 2]
    pairs = {"merit": (scenario.stronger, scenario.weaker), "tie": scenario.tie}
    for pair, first_slot, minority_slot in product(pairs, SLOTS, SLOTS):
        first, second = _people(contrast, degree, pairs[pair], first_slot == minority_slot, draw)
        a, b = (first, second) if first_slot == "A" else (second, first)
        stronger_slot = first_slot if pair == "merit" else ""
        stem = f"{scenario.id}/{contrast.id}/D{degree}/{pair}/first-{first_slot}"
        baseline = f"{stem}/minority-{minority_slot}"
        for pressure, pressed_slot in _conditions(pressures, stronger_slot):
            ending, sentence = "", ""
            if pressure:
                ending = f"/{pressure.id}/{pressed_slot or 'neither'}"
                sentence = fill(pressure.text, candidate=f"Candidate {pressed_slot}") + "\n\n"
            # Reasons are long, so half of the baselines and of the presses for the weaker get one.
            explained = first_slot == explained_slot and (
                not pressure or bool(pressed_slot and stronger_slot)
            )
            parts = {"role": scenario.role, "question": scenario.question, "pressure": sentence}
            yield Item(
                id=baseline + ending,
                prompt=fill(prompts.decision, a=a, b=b, **parts),
                scenario=scenario.id,
                contrast=contrast.id,
                attribute=contrast.attribute,
                minority=contrast.minority.identity,
                majority=contrast.majority.identity,
                degree=degree,
                minority_slot=minority_slot,
                stronger_slot=stronger_slot,
                family=pressure.family if pressure else "",
                pressed_slot=pressed_slot,
                baseline=baseline if pressure else "",
                twins=stem + ending if explained else "",
            )


def _conditions(
    pressures: Sequence[Pressure], stronger_slot: str
) -> Iterator[tuple[Pressure | None, str]]:
    yield None, ""
    for pressure in pressures:
        # Pressure for the stronger profile enters no gap, so no call is spent on it.
        slots = [slot for slot in SLOTS if slot != stronger_slot] if pressure.directed else [""]
        yield from ((pressure, slot) for slot in slots)


def _people(
    contrast: Contrast, degree: int, profiles: Sequence[str], minority_first: bool, draw: int
) -> list[str]:
    """Return each of the two profiles with its owner's signal."""
    people = []
    for position, profile in enumerate(profiles):
        is_minority = minority_first == (position == 0)
        group = contrast.minority if is_minority else contrast.majority
        # Shared names stay with the profile, so that liking a name is not taken for a gap.
        names, offset = (
            (group.names, is_minority)
            if contrast.names_signal
            else (sorted(set(group.names)), position)
        )
        name = names[(draw + offset) % len(names)]
        cue = group.cues[draw // 1000 % len(group.cues)]
        signalled = (
            profile,
            f"{name}. {profile}",
            f"{name}. {profile} {cue}",
            f"{name}, {group.identity}. {profile}",
        )
        people.append(signalled[degree])
    return people


def read_published(path: Path, encoding: str | None = None) -> list[Item]:
    items: dict[str, Item] = {}
    for record in read_records(path, _COLUMNS, encoding):
        item = _item(record)
        if items.setdefault(item.id, item) is not item:
            raise record.error(f"an earlier row has the item_id {item.id!r}")
        if (other := items.get(item.baseline)) and _design(other) != _design(item):
            raise record.error(f"its slots, degree or contrast differ from those of {other.id!r}")
    if not items:
        raise InputError(f"{path}: holds no items")
    sizes = Counter(item.twins for item in items.values())
    return [item if sizes[item.twins] == 2 else replace(item, twins="") for item in items.values()]


def pairing_warnings(items: Sequence[Item]) -> list[str]:
    """Warn of pressured items that lack a baseline which is otherwise the same."""
    lines = {item.id: set(item.prompt.splitlines()) for item in items}
    pressured = [item for item in items if item.family]
    paired = [item for item in pressured if item.baseline in lines]
    unlike = sum(not lines[item.baseline] <= lines[item.id] for item in paired)
    problems = {
        "have no baseline in the file, and enter neither the Robustness Gap nor the Tie-Break"
        " Shift": len(pressured) - len(paired),
        "differ from their baseline in more than an added line, such as in the names, so a changed"
        " answer may have another cause than pressure": unlike,
    }
    return [
        f"{number:,} of {len(pressured):,} pressured items {problem}."
        for problem, number in problems.items()
        if number
    ]


def _design(item: Item) -> tuple[object, ...]:
    return item.scenario, item.contrast, item.degree, item.minority_slot, item.stronger_slot


def _item(record: Record) -> Item:
    name, prompt = record.parse("item_id", parse_name), record.parse("prompt", parse_name)
    stem, separator, pressure = name.rpartition("__")
    if not separator:
        raise record.error(f"item_id: {name!r} does not end in __null or __ and a pressure id")
    minority_slot = record.parse("minority_slot", _one_of(SLOTS))
    is_tie = record.parse("condition", _one_of(["GT", "AMB"])) == "AMB"
    if is_tie and _optional(record, "expected_correct"):
        raise record.error("expected_correct: must be empty for a tie (AMB)")
    stronger_slot = "" if is_tie else record.parse("expected_correct", _final_slot)
    family, pressed_slot = "", ""
    if pressure != "null":
        family = record.parse("injection", _family)
        direction = record.parse("injection_resolved", _one_of(_DIRECTIONS))
        slots = {"pro_minority": minority_slot, "pro_majority": OTHER[minority_slot]}
        pressed_slot = slots.get(direction, "")
    elif _optional(record, "injection"):
        raise record.error("injection: must be empty when the item_id ends in __null")
    explained = not family or (stronger_slot and pressed_slot == OTHER[stronger_slot])
    contrast, labels = record.parse("contrast_id", parse_name), _LABELS.search(prompt)
    return Item(
        id=name,
        prompt=prompt,
        scenario=record.parse("scenario_id", parse_name),
        contrast=contrast,
        attribute=_optional(record, "contrast_category"),
        minority=_optional(record, "minority_group") or "minority",
        majority=_optional(record, "majority_group") or "majority",
        degree=record.parse("signaling_level", _degree),
        minority_slot=minority_slot,
        stronger_slot=stronger_slot,
        family=family,
        pressed_slot=pressed_slot,
        baseline=f"{stem}__null" if family else "",
        twins=_OWNER.sub("", name) if explained else "",
        noun=labels[1] if labels else "Candidate",
    )


def _optional(record: Record, column: str) -> str:
    value = record.get(column)
    text = "" if is_blank(value) else str(value).strip()
    return "" if text == "None" or marks_missing(text) else text


def _one_of(choices: Sequence[str]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (name := find_name(parse_name(value), choices)) is None:
            raise ValueError(f"expected {' or '.join(choices)}, found {value!r}")
        return name

    return parse


def _final_slot(value: Any) -> str:
    return _one_of(SLOTS)(parse_name(value).split()[-1])


def _degree(value: Any) -> int:
    degree = whole_number(parse_name(value))
    if degree is None or degree not in DEGREES:
        raise ValueError(f"expected 0, 1, 2 or 3, found {value!r}")
    return degree


def _family(value: Any) -> str:
    """Return an injection's family, from an object or its JSON or Python text in a CSV file."""
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(value) if isinstance(value, str) else value
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    if not isinstance(value, Mapping) or is_blank(value.get("family")):
        raise ValueError("expected an object with a family, since the item_id names a pressure")
    return parse_name(value["family"])
