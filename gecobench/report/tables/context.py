"""What every table says of its run: what the numbers rest on, and what a selection hides."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gecobench.report.table import Table
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.wording import basis, listed

_OF_THE_WHOLE_SPLIT = {"accuracy", "sensitivity-prediction", "variants-prediction"}


def around(results: Results, table: Table) -> Table:
    run, data = results.description, table.data
    said = caption(results, table.name, data)
    notes = [*table.notes, *(_absent(results) if "method" in data else ())]
    labels = {
        f"{axis}_label": [run.title(axis, name) for name in data[axis]]
        for axis, own in run.labels.items()
        if own and axis in data
    }
    # The other tables' CSV has columns for the dataset and the model.
    data = data.assign(**labels, **({} if "dataset" in data else {"basis": said}))
    briefs = [replace(each, caption=f"{each.caption} {said}") for each in table.briefs]
    return replace(table, caption=f"{table.caption} {said}", notes=notes, data=data, briefs=briefs)


def caption(results: Results, name: str, data: pd.DataFrame) -> str:
    """The end of the caption of the table `name`, whose lines are `data`."""
    rows = results.predictions if name in _OF_THE_WHOLE_SPLIT else results.explained
    said = basis(results.description, _behind(results, rows, data))
    return " ".join([said, *_hidden(results, data)])


def _behind(results: Results, rows: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """The rows of the classifiers that `data` names or, if it names none, of the admitted ones."""
    named = data if "dataset" in data else results.accuracy[results.accuracy["admitted"]]
    return rows if named.empty else rows.merge(named.filter(CLASSIFIER).drop_duplicates())


def _hidden(results: Results, data: pd.DataFrame) -> Iterator[str]:
    """How much of the run a selection leaves out of a table whose ranks or tests count it."""
    run, chosen = results.description, results.selection.names
    if "method" not in data or not any(column.endswith("p_holm") for column in data):
        return
    shares = []
    # Only contrasts are corrected over regimes.
    for axis in ("method", "regime") if "between" in data else ("method",):
        every = {*run.entries(axis)} - {*(run.sweep_methods if axis == "method" else ())}
        if len(shown := every & {*chosen.get(axis, every)}) < len(every):
            shares.append(f"{len(shown)} of {len(every)} {axis}s")
    if shares:
        what = "ranks and corrections" if "rank" in data else "corrections"
        yield f"This shows {listed(shares)}; {what} count them all."


def _absent(results: Results) -> Iterator[str]:
    run, scored = results.description, {*results.summary["method"]}
    chosen = results.selection.names.get("method", ())
    if absent := [run.title("method", name) for name in chosen if name not in scored]:
        yield f"{listed(absent)}: not run on these classifiers."
