"""From records, wherever they were read, to a dataset that is fit to run."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from gecobench.data.dataset import (
    TEST_SHARE,
    Dataset,
    Row,
    Splits,
    drop_misaligned,
    find_flaws,
    flaw_where,
    hold_out,
)
from gecobench.data.geco import credited
from gecobench.data.labels import LABEL_COLUMNS, Labels, read_labels
from gecobench.data.records import Record, find_columns, require_column
from gecobench.data.spellings import appearance, bare, near_pairs, unified
from gecobench.data.values import (
    is_blank,
    is_word_list,
    marks_missing,
    parse_name,
    parse_numbers,
    parse_visible_name,
    parse_words,
    whole_number,
)
from gecobench.errors import InputError

WORD_COLUMNS = ("sentence", "words", "tokens", "text")
MASK_COLUMNS = ("ground_truth", "mask", "ground_truth_mask", "rationale", "rationales")
# Beside a group's id, `sentence_id` numbers the rows.
GROUP_COLUMNS = ("sentence_idx", "group_id", "pair_id", "sentence_id", "sentence_index", "group")
SPLIT_COLUMNS = ("split", "partition")
COLUMNS = (*WORD_COLUMNS, *MASK_COLUMNS, *GROUP_COLUMNS, *SPLIT_COLUMNS, *LABEL_COLUMNS)

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
}
UNSPLIT = ""
"""The name of a part whose rows are yet to be split."""

_SPLIT_SEED = 0
_MOST_MISALIGNED = 0.5


def assemble(
    parts: Mapping[str, Sequence[Record]],
    *,
    name: str,
    source: str,
    classes: Sequence[str] = (),
    provenance: str = "",
) -> Dataset:
    """A dataset from the records of each split, or from those of the one part `UNSPLIT`."""
    if UNSPLIT in parts:
        parts = _split_by_column(parts[UNSPLIT], source)
    parts, parts_note = _choose_splits(parts, source)
    records = [record for part in parts.values() for record in part]
    group_column = next(iter(find_columns(records, GROUP_COLUMNS)), None)
    ids = _group_ids(records, group_column)
    # Splits may each number their groups from 0.
    groups = list(zip((split for split, part in parts.items() for _ in part), ids, strict=True))
    labels = read_labels(records, groups, classes)
    rows = _rows(records, labels.targets, ids)
    _refuse_mostly_misaligned(records, rows)
    remaining = iter(rows)
    splits: Splits = {split: [next(remaining) for _ in part] for split, part in parts.items()}
    for split, part in parts.items():
        _refuse_repeats(part, splits[split], labels.classes)
        _refuse_mistyped_ids(part, splits[split], len(labels.classes))
    if UNSPLIT in splits:
        train, test = hold_out(splits[UNSPLIT], TEST_SHARE, _SPLIT_SEED)
        splits = {"train": train, "test": test}
        parts_note = (
            f"The source has no splits, so a random {TEST_SHARE:.0%} of its groups "
            f"(seed {_SPLIT_SEED}) are the test split."
        )

    splits, flaws = drop_misaligned(splits)
    _refuse_unusable(splits, labels, source, any_dropped=bool(flaws))
    flaws += find_flaws(splits, len(labels.classes))
    if group_column is None:
        flaws += flaw_where(splits, "no sentence_idx", "each row is its own group", lambda _: True)
    if labels.numbers:
        changes = ", ".join(f"{old} is target {new}" for new, old in enumerate(labels.numbers))
        flaws += flaw_where(
            splits,
            "labels not numbered 0, 1, ...",
            changes,
            lambda row: labels.numbers[row.target] != row.target,
        )
    dataset = Dataset(
        name=name,
        classes=labels.classes,
        train=tuple(splits["train"]),
        test=tuple(splits["test"]),
        flaws=flaws,
        provenance=f"{provenance} {parts_note}".strip(),
        label_numbers=labels.numbers,
    )
    return credited(dataset)


def _split_by_column(records: Sequence[Record], source: str) -> Mapping[str, Sequence[Record]]:
    if not records:
        raise InputError(f"{source}: no rows")
    columns = find_columns(records, SPLIT_COLUMNS)
    if not columns:
        return {UNSPLIT: records}
    parts: dict[str, list[Record]] = {}
    for record in records:
        given = record.parse(columns[0], parse_name)
        if (split := SPLIT_NAMES.get(appearance(given).lower())) is None:
            raise record.error(f"the split {given!r} is not train, validation or test")
        parts.setdefault(split, []).append(record)
    return parts


def _choose_splits(
    parts: Mapping[str, Sequence[Record]], source: str
) -> tuple[Mapping[str, Sequence[Record]], str]:
    """The parts to use, and a sentence on any that is left out or takes another's place."""
    if UNSPLIT in parts:
        return parts, ""
    test = "validation" if "test" not in parts and "validation" in parts else "test"
    for split in ("train", test):
        if not parts.get(split):
            raise InputError(f"{source}: the {split} split has no rows")
    notes = [
        f"The source's {split} split ({len(part):,} rows) is not used."
        for split, part in parts.items()
        if split not in ("train", test)
    ]
    if test != "test":
        notes.append("The source's validation split serves as the test split.")
    return {"train": parts["train"], "test": parts[test]}, " ".join(notes)


def _group_ids(records: Sequence[Record], column: str | None) -> Sequence[int | str]:
    if column is None:
        return range(len(records))
    names = unified([record.parse(column, _parse_id) for record in records])
    numbers = [number for number in map(whole_number, names) if number is not None]
    return numbers if len(numbers) == len(names) else names


def _parse_id(value: object) -> str:
    if marks_missing(name := parse_visible_name(value)):
        raise ValueError(f"{name!r} looks like a missing value")
    return name


def _rows(records: list[Record], targets: list[int], ids: Sequence[int | str]) -> list[Row]:
    sentences = []
    for _, same_file in groupby(records, key=lambda record: record.source):
        file = list(same_file)
        word_column, mask_column = _word_column(file), require_column(file, MASK_COLUMNS)
        sentences += [_sentence(record, word_column, mask_column) for record in file]
        _refuse_mixed_forms(file, word_column)
    return [
        Row(words, mask, target, sentence_idx)
        for (words, mask), target, sentence_idx in zip(sentences, targets, ids, strict=True)
    ]


def _word_column(records: Sequence[Record]) -> str:
    """Where a file has both running text and a list of words, the mask belongs to the list."""
    columns = find_columns(records, WORD_COLUMNS)
    lists = [column for column in columns if is_word_list(records[0].fields.get(column))]
    return lists[0] if lists else require_column(records, WORD_COLUMNS)


def _refuse_mixed_forms(records: Sequence[Record], column: str) -> None:
    """A damaged list would pass for running text, with its quotes and commas in the words."""
    listed = [is_word_list(record.fields[column]) for record in records]
    if any(listed) and not all(listed):
        usual = 2 * sum(listed) >= len(listed)
        form = "a list of words" if usual else "running text"
        raise records[listed.index(not usual)].error(f"{column}: not {form}, unlike the other rows")


def _sentence(
    record: Record, word_column: str, mask_column: str
) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    words = record.parse(word_column, parse_words)
    if not any(map(str.strip, words)):
        raise record.error("the sentence has no words")
    return words, record.parse(mask_column, _parse_mask) or (False,) * len(words)


def _parse_mask(value: object) -> tuple[bool, ...]:
    numbers = () if is_blank(value) else parse_numbers(value)
    if strays := set(numbers) - {0, 1}:
        raise ValueError(f"expected 0 or 1 for each word, found {max(strays):g}")
    return tuple(map(bool, numbers))


def _refuse_mostly_misaligned(records: Sequence[Record], rows: Sequence[Row]) -> None:
    """Such masks were made for other words, and any of the right length has it by luck."""
    wrong = [index for index, row in enumerate(rows) if len(row.mask) != len(row.words)]
    if len(wrong) > _MOST_MISALIGNED * len(rows):
        row = rows[wrong[0]]
        raise records[wrong[0]].error(
            f"{len(row.words)} words but {len(row.mask)} mask values, and {len(wrong):,} of "
            f"{len(rows):,} rows are like this; give a list of words and a 0 or 1 for each"
        )


def _refuse_repeats(records: Sequence[Record], rows: Sequence[Row], classes: Sequence[str]) -> None:
    seen: dict[tuple[int | str, int], Record] = {}
    for record, row in zip(records, rows, strict=True):
        first = seen.setdefault((row.sentence_idx, row.target), record)
        if first is not record:
            raise record.error(
                f"sentence_idx {row.sentence_idx!r} already has a row of class "
                f"{classes[row.target]!r} ({first.place}); a group has one variant a class"
            )


def _refuse_mistyped_ids(records: Sequence[Record], rows: Sequence[Row], class_count: int) -> None:
    """Two parts of one group, under "p7" and "P7.", could land on both sides of the split."""
    targets: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        targets[str(row.sentence_idx)].add(row.target)
    broken = [idx for idx in targets if len(targets[idx]) < class_count]
    if len(broken) > 2 * (len(targets) - len(broken)):
        return  # The groups are not meant to be whole.
    for first, second in near_pairs(broken):
        # Ids that are plain words can well be a letter apart.
        is_near = bare(first) == bare(second) or re.search(r"\d", first + second)
        if is_near and targets[first].isdisjoint(targets[second]):
            one, other = (
                records[[str(row.sentence_idx) for row in rows].index(idx)]
                for idx in (first, second)
            )
            raise other.error(
                f"the ids {second!r} and {first!r} ({one.place}) look like one group's; spell them "
                "alike, or else rename one"
            )


def _refuse_unusable(splits: Splits, labels: Labels, source: str, *, any_dropped: bool) -> None:
    after = " once groups with a mask of the wrong length are left out" if any_dropped else ""
    if len(labels.classes) < 2:
        raise InputError(f"{source}: every row has the class {labels.classes[0]!r}; two are needed")
    for split, rows in splits.items():
        if not rows:
            raise InputError(f"{source}: the {split} split has no rows{after}")
    trained = {row.target for row in splits["train"]}
    for target, name in enumerate(labels.classes):
        if target not in trained:
            raise InputError(f"{source}: the train split has no row of class {name!r}{after}")
    if not any(any(row.mask) for row in splits["test"]):
        raise InputError(f"{source}: no test row can be scored, as every mask is empty{after}")
