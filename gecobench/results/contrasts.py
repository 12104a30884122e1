"""Contrasts: paired differences between two regimes of a model, or two models in a regime.

A pair is one row, explained by one method with one seed, that counts on both classifiers. Holm's
correction covers the methods and regimes of one dataset, model, metric and kind of contrast.
"""

from collections.abc import Sequence

import pandas as pd

from gecobench.results.admission import Refusals, is_admitted
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.summary import KEYS, estimates_of_each, twins
from gecobench.scoring.metrics import Metric
from gecobench.scoring.statistics import holm
from gecobench.validation import match_name

AXES = ("regime", "model")
"""What the two sides of a contrast may differ in."""

_USUAL_REGIME = "c"
_FAMILY = ["dataset", "model", "metric", "between"]
_COLUMNS = """dataset model method metric regime against difference low high p p_holm n groups
between admitted""".split()  # noqa: SIM905


def contrast_table(
    run: Run, marked: pd.DataFrame, refused: Refusals, against: str | None = None
) -> pd.DataFrame:
    """The table of `contrasts.csv`. `against` is a regime or a model, or None for the usual."""
    rows = marked[marked["counted"]]
    references = dict.fromkeys(AXES) if against is None else _named(run, against)
    metrics = run.metrics_in(rows)
    found = [
        table
        for axis, name in references.items()
        if len(run.entries(axis)) > 1 and len(table := _between(run, rows, axis, name, metrics))
    ]
    if not found:
        return pd.DataFrame(columns=_COLUMNS).astype({"p_holm": float, "admitted": bool})
    table = pd.concat(found, ignore_index=True)
    table["p_holm"] = table.groupby(_FAMILY)["p"].transform(holm)
    table["admitted"] = is_admitted(table, refused) & is_admitted(other_side(table), refused)
    return table[_COLUMNS]


def other_side(contrasts: pd.DataFrame) -> pd.DataFrame:
    """The classifier that each line is measured against."""
    swapped = {a: contrasts[a].mask(contrasts["between"] == a, contrasts["against"]) for a in AXES}
    return contrasts[CLASSIFIER].assign(**swapped)


def _named(run: Run, text: str) -> dict[str, str | None]:
    spellings = run.spellings("model") | run.spellings("regime")
    name = match_name("regime or model", text, spellings)
    return {"regime" if name in run.regimes else "model": name}


def _between(
    run: Run, rows: pd.DataFrame, axis: str, name: str | None, metrics: Sequence[Metric]
) -> pd.DataFrame:
    shared = [key for key in CLASSIFIER if key != axis]
    rows = rows.join(_references(run, rows, axis, name), on=shared)
    is_reference, names = rows[axis] == rows["against"], [metric.name for metric in metrics]
    gaps = rows[names] - twins(rows, is_reference, [*shared, "seed", "method"], names)
    paired = ~is_reference & gaps.notna().any(axis=1)
    tables = estimates_of_each(rows[paired], [*KEYS, "against"], (gaps[n][paired] for n in names))
    table = pd.concat(dict(zip(names, tables, strict=True)), names=["metric"]).reset_index()
    table = table[table["n"] > 0].rename(columns={"mean": "difference"})
    return run.in_order(table.assign(between=axis))


def _references(run: Run, rows: pd.DataFrame, axis: str, name: str | None) -> pd.Series:
    """By the other two axes: `name` or, as not every model has every regime, the first there is."""
    order = [_USUAL_REGIME, *run.regimes] if axis == "regime" else [*run.models]
    present = rows[CLASSIFIER].drop_duplicates()
    by_others = present.groupby([key for key in CLASSIFIER if key != axis])[axis]
    return by_others.agg(lambda own: name or min(own, key=order.index)).rename("against")
