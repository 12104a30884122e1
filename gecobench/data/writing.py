"""Writing a dataset as a folder of JSON Lines."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from gecobench.data.dataset import Dataset, Row
from gecobench.data.layout import layout_of, two_texts
from gecobench.data.task import TASKS
from gecobench.errors import InputError
from gecobench.files import replacing

DESCRIPTION = "dataset.json"
FILES = ("train.jsonl", "test.jsonl", DESCRIPTION)
FORMAT_VERSION = 2
"""It adds the columns of prompts, second texts and decoys. A dataset without them has version 1."""


def write_dataset(dataset: Dataset, folder: str | Path) -> None:
    """Write `train.jsonl`, `test.jsonl` and `dataset.json`, replacing any that are there.

    Args:
        dataset: One that `load_datasets` or `build` has returned.
        folder: Where the files go. It is made if it is missing.
    """
    try:
        # Nothing is replaced until all is written, so a full disk cannot mix two datasets.
        with ExitStack() as pending:
            for name, text in dataset_files(dataset).items():
                pending.enter_context(replacing(Path(folder, name))).write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{folder}: cannot write the dataset ({error.strerror})") from None


def dataset_files(dataset: Dataset) -> dict[str, str]:
    """The text of each file in the dataset's folder."""
    is_plain = all(row.is_plain and not row.decoys for row in (*dataset.train, *dataset.test))
    description = {
        "format_version": 1 if is_plain else FORMAT_VERSION,
        "classes": dataset.classes,
        "provenance": dataset.provenance,
    } | ({"task": dataset.task} if dataset.task else {})
    return {
        "train.jsonl": _lines(dataset.train, dataset.classes),
        "test.jsonl": _lines(dataset.test, dataset.classes),
        DESCRIPTION: json.dumps(description, indent=2, ensure_ascii=False) + "\n",
    }


def text_columns(row: Row) -> dict[str, object]:
    """Return all that a model reads of a row, in the columns of a dataset's file."""
    layout, (first, second) = layout_of(row.words), two_texts(row.words)
    if layout.gaps:
        first = [gap + word for gap, word in zip(layout.gaps, first, strict=True)]
    optional = {"sentence_pair": list(second), "passage": list(layout.passages)}
    columns = {"sentence": list(first)} | {name: own for name, own in optional.items() if own}
    return columns | (asdict(row.continuation) if row.continuation else {})


def _lines(rows: Sequence[Row], classes: Sequence[str]) -> str:
    columns = (task.column for task in TASKS if set(classes) <= set(task.classes))
    column = next(columns, "label_name")
    records = (
        {
            **text_columns(row),
            "ground_truth": [int(masked) for masked in row.mask],
            **({"decoys": [int(decoy) for decoy in row.decoys]} if row.decoys else {}),
            column: classes[row.target],
            "target": row.target,
            "sentence_idx": row.sentence_idx,
        }
        for row in rows
    )
    # ASCII, as in the published files, reads the same whatever encoding another tool assumes.
    return "".join(json.dumps(record) + "\n" for record in records)
