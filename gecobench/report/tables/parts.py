"""Columns, marks and footnotes that several tables share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isfinite, nan

import numpy as np
import pandas as pd

from gecobench.report.column import Best, Column, estimate, number, text
from gecobench.report.table import Table
from gecobench.report.wording import (
    NOT_ADMITTED,
    admission_notes,
    method_label,
    method_notes,
    unranked_notes,
)
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.results.summary import KEYS, is_admitted, refused_in
from gecobench.scoring.metrics import EFFECTIVE_WORDS, Metric
from gecobench.text import fixed, p_value, rough, signed, tenths

INTERVALS = "Brackets hold 95% intervals."
HOLM = "p is from a paired test, Holm-corrected on each classifier."
_FEWER_ROWS = "‡"
_FEWER_ROWS_NOTE = "‡ Scored on fewer rows than another method, so not comparable with it."


def scored_lines(results: Outcome) -> pd.DataFrame:
    summary = results.summary
    return summary[(summary["n"] > 0) & ~summary["method"].isin(results.description.sweep_methods)]


def sectioned(
    results: Outcome,
    heading: str,
    caption: str,
    data: pd.DataFrame,
    columns: Sequence[Column],
    under: Sequence[str] = CLASSIFIER,
) -> Table:
    """Return a table with its rows `under` each classifier. The catalogue gives it its name."""
    run, marks = results.description, admission_marks(results, data)
    keys = data[[axis for axis in under if axis in data]].itertuples(index=False)
    sections = [run.place(*key) for key in keys]
    if "regime" in data:
        data = data.assign(admitted=is_admitted(data, results.not_admitted))
        if "regime" in under:
            sections = [section + mark for section, mark in zip(sections, marks, strict=True)]
    return Table("", heading, caption, data, sections, columns, footnotes(results, data))


def footnotes(results: Outcome, data: pd.DataFrame) -> list[str]:
    run, refused = results.description, refused_in(data, results.not_admitted)
    notes = admission_notes(run, refused)
    if has_fewer_rows(results, data).any():
        notes += [_FEWER_ROWS_NOTE]
    return [*notes, *method_notes(run, data.get("method", []))]


def exclusion_notes(results: Outcome, methods: Iterable[str]) -> list[str]:
    """Say why those of `methods` that the ranking bars have no rank here either."""
    overall, shown = results.overall, set(methods)
    barred = {
        name: why for name, why in overall.obstacles.items() if name in overall.barred & shown
    }
    return unranked_notes(results.description, barred)


def admission_marks(results: Outcome, data: pd.DataFrame) -> list[str]:
    admitted = is_admitted(data, refused_in(data, results.not_admitted))
    return ["" if each else NOT_ADMITTED for each in admitted]


def row_marks(results: Outcome, data: pd.DataFrame) -> list[str]:
    return [_FEWER_ROWS if fewer else "" for fewer in has_fewer_rows(results, data)]


def has_fewer_rows(results: Outcome, data: pd.DataFrame) -> pd.Series:
    """Return which lines have fewer rows than another method, shown or not, on that classifier."""
    if data.empty or not {*KEYS, "n"} <= set(data):
        return pd.Series(False, index=data.index)
    # A trajectory counts other rows than the summary does.
    every = results.whole.trajectory if "step" in data else results.whole.summary
    most = pd.concat([own[[*CLASSIFIER, "n"]] for own in (every, data)]).groupby(CLASSIFIER).max()
    return data["n"] < data[CLASSIFIER].join(most, on=CLASSIFIER)["n"]


def method_names(results: Outcome, data: pd.DataFrame) -> Column:
    run = results.description
    labels = {method: method_label(run, method) for method in data["method"].unique()}
    marked = zip(data["method"], row_marks(results, data), strict=True)
    return text("Method", (labels[method] + mark for method, mark in marked))


def regime_names(results: Outcome, data: pd.DataFrame) -> Column:
    marked = zip(data["regime"], admission_marks(results, data), strict=True)
    return text("Regime", (results.description.title("regime", r) + mark for r, mark in marked))


def mean(metric: Metric, data: pd.DataFrame) -> Column:
    return estimate(metric.heading, data, metric.name)


def bare_mean(metric: Metric, data: pd.DataFrame) -> Column:
    return number(metric.heading, data[metric.mean], tenths if metric == EFFECTIVE_WORDS else fixed)


def costs(data: pd.DataFrame) -> list[Column]:
    return [number(cost.capitalize(), data[cost], rough) for cost in ("passes", "seconds")]


def paired_test(data: pd.DataFrame) -> list[Column]:
    return [
        estimate("Difference", data, "difference", signed),
        number("p", data["p_holm"], p_value),
    ]


def comparable(results: Outcome, data: pd.DataFrame) -> pd.Series:
    """Which lines may be the best on their classifier: those ranked, and without a mark."""
    fair = is_admitted(data, results.not_admitted) & ~has_fewer_rows(results, data)
    return fair & ~data["method"].isin(
        [*results.overall.barred, *results.description.sweep_methods]
    )


def with_best(results: Outcome, data: pd.DataFrame, metric: Metric, column: Column) -> Column:
    """A column of a metric's values, with the best on each classifier marked."""
    classifiers = data.groupby(CLASSIFIER).ngroup().tolist()
    return best(column, metric, comparable(results, data).tolist(), classifiers)


def best(column: Column, metric: Metric, among: Sequence[bool], groups: Sequence[int]) -> Column:
    """Marks the best of each group of two or more, and any that is written the same."""
    if metric == EFFECTIVE_WORDS:
        return column
    written = pd.Series([float(fixed(v)) if isfinite(v) else nan for v in column.values or ()])
    merit = (metric.sign * written.astype(float)).where(np.array(among, dtype=bool))
    rivals = merit.groupby(np.array(groups))
    leads = (merit == rivals.transform("max")) & (rivals.transform("count") > 1)
    both = zip(column.cells, leads, strict=True)
    return replace(column, cells=[Best(cell) if lead else cell for cell, lead in both])


def abbreviations(metrics: Sequence[Metric]) -> str:
    short = (each for each in metrics if each.heading.lower() != each.title.lower())
    return "".join(f" {each.heading} is {each.title}." for each in short)
