"""One run from two that have different methods on the very same classifiers."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gecobench.results.record import Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import ROW


def same_classifiers(first: Run, second: Run) -> bool:
    ours, theirs = (
        {(cell.classifier, cell.seed, cell.weights) for cell in run.cells}
        for run in (first, second)
    )
    return ours == theirs


def joined(earlier: Outcome, later: Outcome) -> Outcome:
    """Return `earlier` with the methods that only `later` has."""
    run, other = earlier.description, later.description
    new = {name: own for name, own in other.methods.items() if name not in run.methods}

    def records(field: str) -> list[Any]:
        return [*getattr(run, field), *(own for own in getattr(other, field) if own.method in new)]

    def by_method(table: str) -> Any:
        ours, theirs = getattr(earlier, table), getattr(later, table)
        added = None if theirs is None else theirs[theirs["method"].isin(list(new))]
        present = [own for own in (ours, added) if own is not None and len(own)]
        return pd.concat(present, ignore_index=True) if present else None

    def by_row(table: str) -> Any:
        ours, theirs = getattr(earlier, table), getattr(later, table)
        if ours is None or theirs is None:
            return None
        return pd.concat([ours, theirs]).drop_duplicates(["dataset", *ROW], ignore_index=True)

    models = {
        name: model.changed(
            tuned=other.models[name].tuned | model.tuned,
            earliest_versions=other.models[name].earliest_versions | model.earliest_versions,
        )
        for name, model in run.models.items()
    }
    lists = ("notes", "added_notes", "from_rounded")
    run = run.changed(
        methods=run.methods | new,
        models=models,
        **{field: records(field) for field in ("controls", "skipped", "unreached")},
        **{field: [*dict.fromkeys(getattr(run, field) + getattr(other, field))] for field in lists},
    )
    return replace(
        earlier,
        run=run,
        sources={**earlier.sources, **later.sources},
        **{table: by_method(table) for table in ("scores", "snapshots", "controls")},
        **{table: by_row(table) for table in ("words", "masks")},
    )
