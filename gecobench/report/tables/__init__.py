"""Which tables a report has. One that would be empty is left out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from gecobench.errors import InputError
from gecobench.report.table import Table, choice_of_width
from gecobench.report.tables import comparisons, scores
from gecobench.report.wording import basis, by_regime_name, by_regime_spellings, seed_notes
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import MASS_ACCURACY, Metric
from gecobench.text import listed
from gecobench.validation import match_name

Maker = Callable[[Outcome], Table | None]

_RANKINGS: dict[str, Maker] = {
    "ranking": comparisons.ranking,
    "suite": comparisons.by_task,
    "decoys": comparisons.decoys,
    "task-orders": comparisons.task_orders,
    "leaderboard": comparisons.leaderboard,
}
_FURTHER: dict[str, Maker] = {
    "contrasts": comparisons.contrasts,
    "trajectory": comparisons.trajectory,
    "sweeps": comparisons.sweeps,
    "rma": scores.relative,
    "metrics": scores.other_metrics,
    "intervals": scores.intervals,
    "your-metrics": partial(scores.intervals, users=True),
    "faithfulness": scores.faithfulness,
    "budget": scores.budget,
    "accuracy": scores.accuracy,
    "sensitivity-prediction": scores.prediction_sensitivity,
    "sensitivity-attribution": scores.attribution_sensitivity,
    "rows": scores.rows_used,
}
_OF_BIAS: dict[str, Maker] = {
    "variants-prediction": scores.prediction_gaps,
    "variants-attribution": scores.attribution_gaps,
    "outside-words": scores.outside_words,
    "association": scores.association,
}


def table(results: Outcome, name: str, width: str | None = None) -> Table:
    """Return the table `name`, whose LaTeX is as wide as a "column" or, by default, a "page"."""
    run = results.description
    makers = _makers(run.metrics_in(results.scores), complete=True)
    name = match_name("table", str(name), by_regime_spellings(run, makers))
    width = choice_of_width("page" if width is None else width)
    if (found := _made(results, name, makers[name])) is None:
        raise InputError(f"these results have nothing for the table {name}")
    return replace(found, width=width)


def report_tables(results: Outcome, *, complete: bool = False) -> list[Table]:
    """Return the tables that every run writes or, if `complete`, those of bias too."""
    makers = _makers([results.description.rank_by, MASS_ACCURACY], complete=complete)
    return [table for name, make in makers.items() if (table := _made(results, name, make))]


def _makers(metrics: Iterable[Metric], *, complete: bool) -> dict[str, Maker]:
    by_regime = {by_regime_name(own): partial(scores.by_regime, metric=own) for own in metrics}
    return {**_RANKINGS, **by_regime, **_FURTHER, **(_OF_BIAS if complete else {})}


def _made(results: Outcome, name: str, make: Maker) -> Table | None:
    found = make(results)
    return _in_context(results, replace(found, name=name)) if found and found.sections else None


_OF_THE_WHOLE_SPLIT = {"accuracy", "sensitivity-prediction", "variants-prediction"}


def _in_context(results: Outcome, table: Table) -> Table:
    """Add what the numbers rest on, and what a selection hides."""
    run, data = results.description, table.data
    said = caption_end(results, table.name, data)
    notes = [*table.notes]
    if "method" in data:
        notes += [*_absent(results), *seed_notes(run, _behind(results, results.summary, data))]
    labels = {
        f"{axis}_label": [run.title(axis, name) for name in data[axis]]
        for axis, own in run.labels.items()
        if own and axis in data
    }
    # The other tables' CSV has columns for the dataset and the model.
    data = data.assign(**labels, **({} if "dataset" in data else {"basis": said}))
    briefs = [replace(each, caption=f"{each.caption} {said}") for each in table.briefs]
    return replace(table, caption=f"{table.caption} {said}", notes=notes, data=data, briefs=briefs)


def caption_end(results: Outcome, name: str, data: pd.DataFrame) -> str:
    """The end of the caption of the table `name`, whose lines are `data`."""
    rows = results.predictions if name in _OF_THE_WHOLE_SPLIT else results.explained
    said = basis(results.description, _behind(results, rows, data))
    return " ".join([said, *_hidden(results, data)])


def _behind(results: Outcome, rows: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """The rows of the classifiers that `data` names or, if it names none, of the admitted ones."""
    named = data if "dataset" in data else results.accuracy[results.accuracy["admitted"]]
    return rows if named.empty else rows.merge(named.filter(CLASSIFIER).drop_duplicates())


def _hidden(results: Outcome, data: pd.DataFrame) -> Iterator[str]:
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


def _absent(results: Outcome) -> Iterator[str]:
    run, scored = results.description, {*results.summary["method"]}
    chosen = results.selection.names.get("method", ())
    if absent := [run.title("method", name) for name in chosen if name not in scored]:
        yield f"{listed(absent)}: not run on these classifiers."
