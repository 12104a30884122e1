"""From records, wherever they were read, to a dataset that is fit to run."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import and_, itemgetter

from gecobench.data.dataset import (
    ANSWER_AND_FOIL,
    TEST_SHARE,
    Continuation,
    Dataset,
    Row,
    Splits,
    drop_misaligned,
    flaw_where,
    hold_out,
    numbered_apart,
)
from gecobench.data.labels import Labels, label_columns, read_labels
from gecobench.data.layout import Layout, gaps_in, laid_out, text_of
from gecobench.data.records import Record, find_columns, require_column
from gecobench.data.task import CORPORA, TASKS, flaws_of
from gecobench.data.values import (
    appearance,
    bare,
    is_blank,
    is_word_list,
    marks_missing,
    near_pairs,
    parse_name,
    parse_numbers,
    parse_visible_name,
    parse_words,
    unified,
    whole_number,
)
from gecobench.errors import InputError

WORD_COLUMNS = ("sentence", "words", "tokens", "text", "prompt")
PAIR_COLUMNS = ("sentence_pair", "text_pair")
ANSWER, FOIL, QUESTION, PASSAGE = _PROMPT_COLUMNS = ("answer", "foil", "question", "passage")
MASK_COLUMNS = ("ground_truth", "mask", "ground_truth_mask", "rationale", "rationales")
DECOYS = "decoys"
# Beside a group's id, `sentence_id` numbers the rows.
GROUP_COLUMNS = ("sentence_idx", "group_id", "pair_id", "sentence_id", "sentence_index", "group")
SPLIT_COLUMNS = ("split", "partition")

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
}
UNSPLIT = ""
"""The name of a part whose rows are yet to be split."""
Parts = Mapping[str, Sequence[Record]]

_SPLIT_SEED = 0
_MOST_MISALIGNED = 0.5
_ANSWER_UNUSED = (
    "The column answer is not used, as the rows have labels. To explain it, call their text prompt."
)


@dataclass(frozen=True, slots=True)
class Placed:
    """A record with its place in a dataset."""

    record: Record
    split: str
    sentence_idx: int | str
    target: int


@dataclass(frozen=True)
class Table:
    """All that records say apart from their words and masks."""

    entries: list[Placed]
    labels: Labels
    is_grouped: bool
    note: str
    """On any split that is left out or takes another's place."""


def known_columns() -> tuple[str, ...]:
    """Return every name that one of a dataset's columns may have."""
    of_text = (*WORD_COLUMNS, *PAIR_COLUMNS, *_PROMPT_COLUMNS)
    return (*of_text, *MASK_COLUMNS, DECOYS, *GROUP_COLUMNS, *SPLIT_COLUMNS, *label_columns())


def has_answers(records: Sequence[Record]) -> bool:
    """Tell if rows ask for a next word. Beside labels, an `answer` alone may mean anything."""
    if not find_columns(records, [ANSWER]):
        return False
    if find_columns(records, ["prompt", FOIL]):
        return True
    labels = find_columns(records, label_columns())[:1]
    return len({str(record.get(column)) for column in labels for record in records}) < 2


def read_table(
    parts: Parts, source: str, classes: Sequence[str], group_columns: Sequence[str]
) -> Table:
    """The split, group and class of each record that is used."""
    if UNSPLIT in parts:
        parts = _split_by_column(parts[UNSPLIT], source)
    is_unlabelled = tuple(classes) == ANSWER_AND_FOIL
    if is_unlabelled and UNSPLIT in parts:
        parts = {"test": parts[UNSPLIT]}
    parts, note = _choose_splits(parts, source, needs_training=not is_unlabelled)
    records = [record for part in parts.values() for record in part]
    splits = [split for split, part in parts.items() for _ in part]
    group_column = next(iter(find_columns(records, group_columns)), None)
    ids = _group_ids(records, group_column)
    if is_unlabelled:
        by_split = groupby(zip(splits, ids, strict=True), key=itemgetter(0))
        ids = [idx for _, own in by_split for idx in numbered_apart(map(itemgetter(1), own))]
        labels = Labels(ANSWER_AND_FOIL, [0] * len(records))
    else:  # Splits may each number their groups from 0.
        labels = read_labels(records, list(zip(splits, ids, strict=True)), classes)
    entries = list(map(Placed, records, splits, ids, labels.targets))
    for split in parts:
        own = [entry for entry in entries if entry.split == split]
        _refuse_repeats(own, labels.classes, group_column)
        if not is_unlabelled:
            _refuse_mistyped_ids(own, len(labels.classes))
    return Table(entries, labels, group_column is not None, note)


def assemble(
    parts: Parts,
    *,
    name: str,
    source: str,
    classes: Sequence[str] = (),
    provenance: str = "",
    task: str = "",
) -> Dataset:
    """A dataset from the records of each split, or from those of the one part `UNSPLIT`."""
    records = [record for part in parts.values() for record in part]
    asks = has_answers(records)
    if asks and len(classes) != 2:
        classes = ANSWER_AND_FOIL
    if not asks and find_columns(records, [ANSWER]):
        provenance = f"{provenance} {_ANSWER_UNUSED}".strip()
    table = read_table(parts, source, classes, GROUP_COLUMNS)
    labels, parts_note = table.labels, table.note
    splits: Splits = _rows(table.entries, asks=asks)
    if UNSPLIT in splits:
        train, test = hold_out(splits[UNSPLIT], TEST_SHARE, _SPLIT_SEED)
        splits = {"train": train, "test": test}
        parts_note = (
            f"The source has no splits, so a random {TEST_SHARE:.0%} of its groups "
            f"(seed {_SPLIT_SEED}) are the test split."
        )

    splits, flaws = drop_misaligned({"train": [], **splits})
    after = " once groups with a mask of the wrong length are left out" if flaws else ""
    refuse_unusable(splits, labels.classes, source, after)
    flaws += flaws_of(splits, labels.classes, task)
    if not (table.is_grouped or asks):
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
        task=task,
    )
    return _credited(dataset)


def _credited(dataset: Dataset) -> Dataset:
    """Return the dataset with its authors' credit, if it is a copy of a known one."""
    for corpus in CORPORA:
        credit = " ".join(corpus.credits)
        if dataset.fingerprint in corpus.fingerprints and credit not in dataset.provenance:
            return replace(dataset, provenance=f"{credit} {dataset.provenance}".strip())
    return dataset


def _split_by_column(records: Sequence[Record], source: str) -> Parts:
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


def _choose_splits(parts: Parts, source: str, *, needs_training: bool) -> tuple[Parts, str]:
    """The parts to use, and a sentence on any that is left out or takes another's place."""
    if UNSPLIT in parts:
        return parts, ""
    test = "validation" if "test" not in parts and "validation" in parts else "test"
    for split in ("train", test) if needs_training else (test,):
        if not parts.get(split):
            raise InputError(f"{source}: the {split} split has no rows")
    notes = [
        f"The source's {split} split ({len(part):,} rows) is not used."
        for split, part in parts.items()
        if split not in ("train", test)
    ]
    if test != "test":
        notes.append("The source's validation split serves as the test split.")
    return {"train": parts.get("train", []), "test": parts[test]}, " ".join(notes)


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


def _rows(entries: Sequence[Placed], *, asks: bool) -> dict[str, list[Row]]:
    records, rows = [entry.record for entry in entries], []
    pair = next(iter(find_columns(records, PAIR_COLUMNS)), None)
    if asks and pair:
        raise InputError(f"{records[0].source}: rows with an answer have one text, so no {pair}")
    for _, same_file in groupby(entries, key=lambda entry: entry.record.source):
        file = list(same_file)
        own = [entry.record for entry in file]
        masks, words = _mask_column(own), word_column(own, WORD_COLUMNS)
        rows += [_row(entry, words, pair, masks, asks=asks) for entry in file]
        refuse_mixed_forms(own, words)
    _refuse_mostly_misaligned(records, rows)
    splits: dict[str, list[Row]] = {}
    for entry, row in zip(entries, rows, strict=True):
        splits.setdefault(entry.split, []).append(row)
    return splits


def _mask_column(records: Sequence[Record]) -> str:
    try:
        return require_column(records, MASK_COLUMNS)
    except InputError as error:
        advice = [task.builder.advice for task in TASKS if task.builder and task.builder.advice]
        raise InputError(". ".join([str(error), *advice])) from None


def word_column(records: Sequence[Record], names: Sequence[str]) -> str:
    """Return the column of words. Beside running text, it is the list that a mask belongs to."""
    columns = find_columns(records, names)
    lists = [column for column in columns if is_word_list(records[0].get(column))]
    return lists[0] if lists else require_column(records, names)


def refuse_mixed_forms(records: Sequence[Record], column: str) -> None:
    """Refuse running text among lists of words: a damaged list would pass for it."""
    listed = [is_word_list(record.get(column)) for record in records]
    if any(listed) and not all(listed):
        usual = 2 * sum(listed) >= len(listed)
        form = "a list of words" if usual else "running text"
        raise records[listed.index(not usual)].error(f"{column}: not {form}, unlike the other rows")


def _row(entry: Placed, words_in: str, pair_in: str | None, mask_in: str, *, asks: bool) -> Row:
    record, continuation = entry.record, None
    words = record.parse(words_in, parse_words)
    if not any(map(str.strip, words)):
        raise record.error("the sentence has no words")
    if pair_in:
        if is_blank(record.get(pair_in)) or not "".join(record.parse(pair_in, parse_words)).strip():
            raise record.error(f"{pair_in} has no words")
        words = laid_out(words + record.parse(pair_in, parse_words), Layout(second=len(words)))
    if asks:
        given = record.get(words_in)
        words, continuation = _prompt(
            record, text_of(words) if is_word_list(given) else given, words
        )
    mask = record.parse(mask_in, _parse_mask) or (False,) * len(words)
    decoys = record.parse(DECOYS, _parse_mask) if DECOYS in record.fields else ()
    if decoys and (len(decoys) != len(mask) or any(map(and_, decoys, mask))):
        raise record.error(f"{DECOYS}: expected 0 or 1 for each word, and 0 for each masked one")
    return Row(words, mask, entry.target, entry.sentence_idx, continuation, decoys)


def _prompt(
    record: Record, text: str, words: Sequence[str]
) -> tuple[tuple[str, ...], Continuation]:
    """Return a prompt's words, which keep the whitespace of its `text`, and what follows them."""
    text = text.replace("\r\n", "\n")
    words = [word.strip().replace("\r\n", "\n") for word in words]
    gaps, ending = gaps_in(text, words)
    answer, foil, question = (_text(record, column) for column in (ANSWER, FOIL, QUESTION))
    if not answer:
        raise record.error("the answer is empty, unlike that of other rows")
    if answer.strip(" ") == foil.strip(" "):
        raise record.error(f"the answer and the foil are both {answer!r}")
    passages = () if is_blank(record.get(PASSAGE)) else record.parse(PASSAGE, _parse_passages)
    if passages and len(passages) != len(words):
        raise record.error(f"{PASSAGE}: {len(passages)} numbers for {len(words)} words")
    continuation = Continuation(answer, foil, ending.strip(" ") + question)
    return laid_out(words, Layout(gaps, passages)), continuation


def _text(record: Record, column: str) -> str:
    """Return a cell's text as written, apart from spaces at its end. A list's words are joined."""

    def parse(value: object) -> str:
        if is_word_list(value):
            return text_of(parse_words(value))
        if isinstance(value, str):
            parse_words(value.split())  # For its limits.
            return value.replace("\r\n", "\n").rstrip(" ")
        return "" if is_blank(value) else parse_name(value)

    return record.parse(column, parse) if column in record.fields else ""


def _parse_passages(value: object) -> tuple[int, ...]:
    numbers = parse_numbers(value)
    if stray := next((str(n) for n in numbers if not (n.is_integer() and abs(n) < 2**31)), None):
        raise ValueError(f"expected a whole number for each word, found {stray}")
    return tuple(map(int, numbers))


def _parse_mask(value: object) -> tuple[bool, ...]:
    numbers = () if is_blank(value) else parse_numbers(value)
    if strays := set(numbers) - {0, 1}:
        raise ValueError(f"expected 0 or 1 for each word, found {max(strays):g}")
    return tuple(map(bool, numbers))


def _refuse_mostly_misaligned(records: Sequence[Record], rows: Sequence[Row]) -> None:
    """Refuse masks that were made for other words. Any of the right length has it by luck."""
    wrong = [index for index, row in enumerate(rows) if len(row.mask) != len(row.words)]
    if len(wrong) > _MOST_MISALIGNED * len(rows):
        row = rows[wrong[0]]
        raise records[wrong[0]].error(
            f"{len(row.words)} words but {len(row.mask)} mask values, and {len(wrong):,} of "
            f"{len(rows):,} rows are like this; give a list of words and a 0 or 1 for each"
        )


def _refuse_repeats(entries: Sequence[Placed], classes: Sequence[str], column: str | None) -> None:
    seen: dict[tuple[int | str, int], Record] = {}
    for entry in entries:
        first = seen.setdefault((entry.sentence_idx, entry.target), entry.record)
        if first is not entry.record:
            raise entry.record.error(
                f"{column} {entry.sentence_idx!r} already has a row of class "
                f"{classes[entry.target]!r} ({first.place}); a group has one variant a class"
            )


def _refuse_mistyped_ids(entries: Sequence[Placed], class_count: int) -> None:
    """Refuse two parts of one group under "p7" and "P7.", which could land in both splits."""
    targets: dict[str, set[int]] = defaultdict(set)
    for entry in entries:
        targets[str(entry.sentence_idx)].add(entry.target)
    broken = [idx for idx in targets if len(targets[idx]) < class_count]
    if len(broken) > 2 * (len(targets) - len(broken)):
        return  # The groups are not meant to be whole.
    for first, second in near_pairs(broken):
        # Ids that are plain words can well be a letter apart.
        is_near = bare(first) == bare(second) or re.search(r"\d", first + second)
        if is_near and targets[first].isdisjoint(targets[second]):
            one, other = (
                next(entry.record for entry in entries if str(entry.sentence_idx) == idx)
                for idx in (first, second)
            )
            raise other.error(
                f"the ids {second!r} and {first!r} ({one.place}) look like one group's; spell them "
                "alike, or else rename one"
            )


def refuse_unusable(splits: Splits, classes: Sequence[str], source: str, after: str) -> None:
    """Refuse data that cannot be trained on or scored. `after` says what was left out before."""
    if len(classes) < 2:
        raise InputError(f"{source}: every row has the class {classes[0]!r}; two are needed")
    is_labelled = tuple(classes) != ANSWER_AND_FOIL
    for split in splits if is_labelled else ["test"]:
        if not splits.get(split):
            raise InputError(f"{source}: the {split} split has no rows{after}")
    trained = {row.target for row in splits["train"]}
    for target, name in enumerate(classes if is_labelled else ()):
        if target not in trained:
            raise InputError(f"{source}: the train split has no row of class {name!r}{after}")
    if not any(any(row.mask) for row in splits["test"]):
        raise InputError(f"{source}: no test row can be scored, as every mask is empty{after}")
