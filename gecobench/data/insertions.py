"""Insertions in minimal pairs, which leave one variant with an empty mask that is no flaw.

Beside "I do not like it", the variant "I like it" has no word that gives its class away.
"""

from dataclasses import replace

from gecobench.data.dataset import Flaw, Splits, find_flaws
from gecobench.tasks import PAIRS

Place = tuple[str, int | str, int]
"""A row's split, `sentence_idx` and target."""


def lacking_insertion(splits: Splits, task: str) -> tuple[Place, ...]:
    """The rows of minimal pairs that have an empty mask while another variant has not."""
    if task != PAIRS.name:
        return ()
    masked = {(name, row.sentence_idx) for name in splits for row in splits[name] if any(row.mask)}
    return tuple(
        (name, row.sentence_idx, row.target)
        for name in splits
        for row in splits[name]
        if not any(row.mask) and (name, row.sentence_idx) in masked
    )


def real_flaws(splits: Splits, class_count: int, task: str) -> tuple[Flaw, ...]:
    """The flaws of rows that stay in the dataset, without the empty masks that are expected."""
    expected = set(lacking_insertion(splits, task))
    flaws = (
        replace(flaw, rows=tuple(row for row in flaw.rows if row not in expected))
        if flaw.kind == "empty mask"
        else flaw
        for flaw in find_flaws(splits, class_count)
    )
    return tuple(flaw for flaw in flaws if flaw.rows)
