"""How numbers and lists are written, alike in messages, notes, tables and pages."""

from collections.abc import Callable, Iterable
from math import isnan

Form = Callable[[float], str]

ABSENT = "-"
SIGNIFICANT = 0.05
"""The level at which a corrected p-value is called a difference."""


def fixed(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:z.3f}"


def hundredths(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:z.2f}"


def tenths(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:.1f}"


def signed(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:+z.3f}"


def percent(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:.1%}"


def count(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:,.0f}"


def rough(value: float) -> str:
    """Two significant digits, for costs that span orders of magnitude."""
    return count(value) if isnan(value) or value >= 9.95 else f"{float(f'{value:.2g}'):g}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value)


def with_interval(mean: float, low: float, high: float, form: Form = fixed) -> str:
    return form(mean) if isnan(low) else f"{form(mean)} [{form(low)}, {form(high)}]"


def several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """`text` on one line, without the control characters that a terminal or XML would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
