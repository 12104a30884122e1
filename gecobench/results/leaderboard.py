"""The leaderboard: methods ranked on each classifier, and compared with a chosen one."""

import pandas as pd

from gecobench.results.record import CELL, CLASSIFIER, FLOOR, Run
from gecobench.results.summary import KEYS, differences, twins
from gecobench.scoring.metrics import Metric


def choose_rival(run: Run, scored: list[str], against: str | None) -> str | None:
    """The method to compare with: the one named, else the run's, else a sensible default."""
    known = [name for name in run.methods if name in scored and name not in run.sweep_methods]
    if against is not None:
        return run.named("method", against, known)
    defaults = [run.settings.get("against"), "integrated-gradients", FLOOR, *known]
    return next((name for name in defaults if name in known), None)


def rank_methods(
    run: Run,
    rows: pd.DataFrame,
    summary: pd.DataFrame,
    costs: pd.DataFrame,
    metric: Metric,
    rival: str | None,
) -> pd.DataFrame:
    """The leaderboard. Holm's correction covers the comparisons on one classifier."""
    ranked = summary[summary[metric.mean].notna() & ~summary["method"].isin(run.sweep_methods)]
    rivals = twins(rows, rows["method"] == rival, CELL, [metric.name])
    gaps = rows[metric.name] - rivals[metric.name]
    compared = rows["method"].isin(ranked["method"].unique()) & (rows["method"] != rival)
    beside = [each.mean for each in run.metrics_in(summary, reads_model=True) if each != metric]
    board = (
        ranked[[*KEYS, "n", *metric.estimate, *beside, "admitted"]]
        .assign(against=rival)
        .merge(differences(rows, KEYS, gaps.where(compared)), on=KEYS, how="left")
        .merge(costs[[*KEYS, "passes", "seconds"]], on=KEYS, how="left")
    )
    board["admitted"] = board.pop("admitted")
    board["n_paired"] = board["n_paired"].fillna(0).astype(int)
    scores = board.groupby(CLASSIFIER)[metric.mean]
    rank = scores.rank(method="min", ascending=not metric.higher_is_better)
    board.insert(len(CLASSIFIER), "rank", rank.astype(int))
    return run.in_order(board.sort_values("rank", kind="stable"), CLASSIFIER)
