"""Methods in order on each classifier, by the rules of the overall ranking."""

from collections.abc import Collection
from itertools import combinations

import pandas as pd

from gecobench.results.ranking import RANKS, PairTests, merit_of
from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.summary import KEYS, counterparts, differences
from gecobench.scoring.metrics import MASS_ACCURACY, ROW, Metric
from gecobench.scoring.statistics import Estimate, Sample


def leaderboard(
    run: Run,
    marked: pd.DataFrame,
    summary: pd.DataFrame,
    costs: pd.DataFrame,
    metric: Metric,
    rival: str | None,
    barred: Collection[str],
) -> pd.DataFrame:
    """Return each classifier's methods, the ranked ones first, with their differences from `rival`.

    A method has no rank if it is `barred`, or lacks rows that another has. Holm's correction covers
    all pairs of the ranked methods on a classifier, and the other comparisons with the rival.
    """
    lines = summary[summary[metric.mean].notna() & ~summary["method"].isin(run.sweep_methods)]
    rows = marked[marked["counted"] & marked["method"].isin(lines["method"].unique())]
    rivals = counterparts(rows, rows["method"] == rival, CELL, [metric.name])
    gaps = (rows[metric.name] - rivals[metric.name]).where(rows["method"] != rival)
    faithfulness = [each.mean for each in run.metrics_in(summary, reads_model=True)]
    scores = dict.fromkeys([*metric.estimate, *MASS_ACCURACY.estimate, *faithfulness])
    board = (
        lines[[*KEYS, "n", *scores, "admitted"]]
        .assign(against=rival)
        .merge(differences(rows, KEYS, gaps, metric.widest), on=KEYS, how="left")
        .merge(costs[[*KEYS, "passes", "seconds"]], on=KEYS, how="left")
    )
    board["n_paired"] = board["n_paired"].fillna(0).astype(int)
    board["admitted"] = board.pop("admitted")

    of_classifier = rows.groupby(CLASSIFIER)
    standings: dict[object, dict[str, float]] = {}
    for classifier, own in board.groupby(CLASSIFIER):
        standings |= _standings(own, of_classifier.get_group(classifier), metric, barred)
    found = pd.DataFrame.from_dict(standings, orient="index", columns=[*RANKS, "p_holm"])
    board = board.assign(**found.astype({"p_holm": float})).astype(RANKS)
    board.insert(len(CLASSIFIER), "rank", board.pop("rank"))
    board = board.sort_values(metric.mean, ascending=not metric.higher_is_better, kind="stable")
    return run.in_order(board.sort_values("rank", kind="stable"), CLASSIFIER)


def _standings(
    lines: pd.DataFrame, rows: pd.DataFrame, metric: Metric, barred: Collection[str]
) -> dict[object, dict[str, float]]:
    """Return the ranks and the corrected p-value of each of one classifier's lines."""
    table = rows.pivot(index=["group", "seed", *ROW], columns="method", values=metric.name)
    values = {name: column.to_numpy() for name, column in table.items()}
    groups, seeds = (table.index.get_level_values(name).to_numpy() for name in ("group", "seed"))

    def gap(a: str, b: str) -> Estimate:
        return Sample.of(values[a] - values[b], groups, seeds).estimate

    contenders = lines[lines["admitted"] & ~lines["method"].isin(barred)]
    ranked = contenders[contenders["n"] == contenders["n"].max()].set_index("method")
    merit = {str(name): merit_of(metric, mean) for name, mean in ranked[metric.mean].items()}
    compared = lines.loc[lines["n_paired"] > 0, ["method", "against"]]
    pairs = [*combinations(merit, 2), *compared.itertuples(index=False, name=None)]
    tests = PairTests.of(gap, metric, pairs)
    return {
        index: {"p_holm": tests.p_holm.get((name, rival), float("nan"))}
        | (tests.places(name, merit) if name in merit else {})
        for index, name, rival in lines[["method", "against"]].itertuples()
    }
