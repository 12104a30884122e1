"""A dataset's row as a line of a run's tables `words` and `masks`, and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from gecobench.data.dataset import Continuation, Row
from gecobench.data.layout import Layout, laid_out, layout_of
from gecobench.scoring.metrics import DECOYS, PASSAGES


def text_record(row: Row) -> dict[str, Any]:
    """Return a row's text, which publishing leaves out. A plain row has only `words`."""
    layout = layout_of(row.words)
    optional = {"gaps": list(layout.gaps), "second_text_from": layout.second}
    record = {"words": list(map(str, row.words))} | {n: own for n, own in optional.items() if own}
    return record | (asdict(row.continuation) if row.continuation else {})


def mask_record(row: Row) -> dict[str, Any]:
    optional = {PASSAGES: list(layout_of(row.words).passages), DECOYS: list(row.decoys)}
    return {"mask": list(row.mask)} | {name: own for name, own in optional.items() if own}


def row_of(line: Mapping[Any, Any]) -> Row:
    """Return the row of a line with both records. A column that is another dataset's is empty."""
    gaps, passages = _items(line.get("gaps")), _items(line.get(PASSAGES))
    second = np.nan_to_num(line.get("second_text_from") or 0)
    words = laid_out(list(line["words"]), Layout(gaps, passages, int(second)))
    asked = [line.get(own.name) for own in fields(Continuation)]
    continuation = Continuation(*map(str, asked)) if isinstance(asked[0], str) else None
    mask = tuple(map(bool, line["mask"]))
    return Row(
        words, mask, line["target"], line["sentence_idx"], continuation, _items(line.get(DECOYS))
    )


def _items(cell: Any) -> tuple[Any, ...]:
    return tuple(np.asarray(cell).tolist()) if np.ndim(cell) else ()
