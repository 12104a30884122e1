"""The trajectory: a regime's accuracy and scores at each snapshot of its training.

Every point of a curve rests on the same rows and seeds. So all explained rows with a mask count,
whatever the prediction, and a seed whose training has stopped goes on as its finished classifier.
"""

import pandas as pd

from gecobench.results.admission import Refusals, is_admitted
from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.summary import KEYS, estimates_of_each, mark_rows
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE

_POINT = [*CLASSIFIER, "step"]
_FIRST = [*KEYS, "step", "accuracy", MASS_ACCURACY.mean, RANK_SCORE.mean]


def trajectory_table(
    run: Run,
    snapshots: pd.DataFrame | None,
    marked: pd.DataFrame,
    predictions: pd.DataFrame,
    refused: Refusals,
) -> pd.DataFrame:
    """The table of `trajectory.csv`. `marked` and `predictions` are the finished classifiers'."""
    if snapshots is None or not run.snapshots:
        return pd.DataFrame(columns=_FIRST)
    points = _points(run, predictions)
    taken = mark_rows(snapshots, "all", other_task=False)
    curves = taken[KEYS].drop_duplicates()
    finished = points.loc[points["finished"], [*CELL, "step"]].merge(curves).merge(marked)
    both = [taken, finished.filter(taken.columns)] if len(finished) else [taken]
    rows = mark_rows(pd.concat(both), "all", other_task=False)
    rows, keys = rows[rows["counted"]], [*KEYS, "step"]

    table = rows.groupby(keys).agg(n=("seed", "size"), seeds=("seed", "nunique"))
    metrics = run.metrics_in(taken, reads_model=False)
    tables = estimates_of_each(rows, keys, (rows[metric.name] for metric in metrics))
    for metric, found in zip(metrics, tables, strict=True):
        table[metric.estimate] = found[["mean", "low", "high"]]
    accuracy = points.groupby(_POINT).agg(
        accuracy=("accuracy", "mean"),
        accuracy_min=("accuracy", "min"),
        accuracy_max=("accuracy", "max"),
        seeds_finished=("finished", "sum"),
    )
    table = table.reset_index().join(accuracy, on=_POINT)
    table["admitted"] = is_admitted(table, refused)
    return run.in_order(table[[*_FIRST, *table.columns.drop(_FIRST)]])


def _points(run: Run, predictions: pd.DataFrame) -> pd.DataFrame:
    """Each seed's accuracy at each of its regime's steps, and whether it had `finished` before."""
    taken = pd.DataFrame(
        [(*each.classifier, each.seed, each.step, each.accuracy) for each in run.snapshots],
        columns=[*CELL, "step", "accuracy"],
    )
    right = predictions[CELL].assign(final=predictions["prediction"] == predictions["target"])
    seeds = taken.groupby(CELL).agg(last=("step", "max")).join(right.groupby(CELL).mean())
    points = seeds.reset_index().merge(taken[_POINT].drop_duplicates()).merge(taken, how="left")
    finished = points["step"] > points["last"]
    points["accuracy"] = points["accuracy"].mask(finished, points["final"])
    return points.assign(finished=finished)
