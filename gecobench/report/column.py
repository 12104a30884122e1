"""A column of a table: its cells as they are written, and the numbers behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from gecobench.text import Form, fixed, with_interval


class Best(str):
    """A cell whose number is its section's best. The mark stays on when rows are picked."""


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    values: Sequence[float] | None = None
    """What a column of numbers is sorted by."""
    is_key: bool = False
    """Its numbers say which row is which, as text does, so each part of a wide table has it."""

    def bare(self) -> "Column":
        """Return the column without its intervals."""
        return replace(self, cells=[type(cell)(cell.partition(" ")[0]) for cell in self.cells])


def text(heading: str, cells: Iterable[str]) -> Column:
    return Column(heading, list(cells))


def number(heading: str, values: pd.Series, form: Form = fixed, *, is_key: bool = False) -> Column:
    numbers = values.astype(float).tolist()
    return Column(heading, [form(value) for value in numbers], numbers, is_key)


def estimate(heading: str, frame: pd.DataFrame, name: str, form: Form = fixed) -> Column:
    """A mean with the interval in `name_low` and `name_high`."""
    means = frame[name if name in frame else f"{name}_mean"].tolist()
    bounds = zip(means, frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
    return Column(heading, [with_interval(*three, form) for three in bounds], means)
