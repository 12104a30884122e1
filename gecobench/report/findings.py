"""What a run found, in plain sentences. Each is computed from a table of the report."""

from collections.abc import Iterator

import pandas as pd

from gecobench.report.names import listed, method_label, place
from gecobench.report.numbers import SIGNIFICANT, fixed, percent, several, with_interval
from gecobench.results.grid import CLASSIFIER, MODEL_FREE, Run, in_order, title
from gecobench.results.results import Results
from gecobench.results.variants import (
    attribution_gaps,
    explains_model,
    prediction_gaps,
    prediction_sensitivity,
)

_TEST = f"paired, Holm-corrected p<{SIGNIFICANT}"


def findings(results: Results, *, complete: bool = False) -> list[str]:
    """With `complete`, also those that rest on the complete report's tables."""
    makers = [verdict, _floor, _ceiling, _regimes, _accuracy, _sensitivity]
    if complete:
        makers.append(_variants)
    return [sentence for make in makers for sentence in make(results)]


def verdict(results: Results) -> Iterator[str]:
    """Which methods lead, and where each stands to the one that all are compared with."""
    run, board = results.run, _model_based(results, results.leaderboard())
    if board["method"].nunique() > 1:
        best = board["ma_mean"] == board.groupby(CLASSIFIER)["ma_mean"].transform("max")
        leaders = _tally(run, board, best)
        yield f"The highest mean Mass Accuracy of a model-based method goes to {leaders}."
    tested = board[board["p_holm"].notna()]
    if tested.empty:
        return
    rival, significant = (
        method_label(run, tested["against"].iloc[0]),
        tested["p_holm"] < SIGNIFICANT,
    )
    if above := _tally(run, tested, significant & (tested["difference"] > 0)):
        yield f"Significantly above {rival} ({_TEST}): {above}."
    else:
        yield f"No model-based method is significantly above {rival} ({_TEST})."
    if below := _tally(run, tested, significant & (tested["difference"] < 0)):
        yield f"Significantly below {rival}: {below}."
    if level := _tally(run, tested, ~significant.groupby(tested["method"]).transform("any")):
        yield f"Not shown to differ from {rival}: {level}."


def _floor(results: Results) -> Iterator[str]:
    if "random" not in results.leaderboard()["method"].to_numpy():
        return
    board = _model_based(results, results.leaderboard("random"))
    tested = board[board["p_holm"].notna()]
    if not tested.empty:
        ahead = (tested["p_holm"] < SIGNIFICANT) & (tested["difference"] > 0)
        if found := _tally(results.run, tested, ~ahead):
            yield f"Not shown to beat a random attribution: {found}."
        else:
            yield "Every model-based method beats a random attribution on every classifier."


def _ceiling(results: Results) -> Iterator[str]:
    run, summary = results.run, _model_based(results, results.summary).dropna(subset="rma_pattern")
    if not summary.empty:
        best = summary.loc[summary["rma_pattern"].idxmax()]
        reached = summary["rma_pattern"] >= 1
        opening = (
            f"At or above the Pattern Variant's mean: {_tally(run, summary, reached)}."
            if reached.any()
            else "No method's mean reaches that of the Pattern Variant, the paper's upper bound."
        )
        yield (
            f"{opening} The highest share of it is {percent(best['rma_pattern'])}, by "
            f"{method_label(run, best['method'])} on {place(run, *best[CLASSIFIER])}."
        )


def _regimes(results: Results) -> Iterator[str]:
    """How much one method's score depends on how the model was trained."""
    run, board = results.run, results.leaderboard()
    own = board[(board["method"] == board["against"]) & ~board["method"].isin(MODEL_FREE)]
    for (dataset, model), scores in own.groupby(["dataset", "model"], sort=False):
        ends = [
            f"{with_interval(row.ma_mean, row.ma_low, row.ma_high)} on "
            + title(run, "regime", row.regime)
            for row in scores.sort_values("ma_mean").itertuples()
        ]
        span = f"from {ends[0]} to {ends[-1]}" if len(ends) > 1 else ends[0]
        method = method_label(run, scores["method"].iloc[0])
        yield f"On {place(run, dataset, model)}, {method} scores {span}."


def _accuracy(results: Results) -> Iterator[str]:
    ends = [
        f"{percent(row.accuracy)} ({place(results.run, row.dataset, row.model, row.regime)})"
        for row in results.accuracy.sort_values("accuracy").itertuples()
    ]
    if ends:
        span = f"ranges from {ends[0]} to {ends[-1]}" if len(ends) > 1 else f"is {ends[0]}"
        yield f"Test accuracy {span}."


def _sensitivity(results: Results) -> Iterator[str]:
    if (table := prediction_sensitivity(results)).empty:
        return
    for (dataset, model, _), pairs in table.groupby(CLASSIFIER, sort=False):
        worst, largest = pairs.loc[pairs["changed"].idxmax()], pairs["difference"].abs().max()
        classes = results.run["datasets"][dataset]["classes"]
        yield (
            f"On {dataset}, {model} changes its label between the {classes[worst['first']]} and "
            f"{classes[worst['second']]} variants of {percent(worst['changed'])} of the sentences. "
            f"A label's mean probability differs by at most {fixed(largest)}."
        )


def _variants(results: Results) -> Iterator[str]:
    gaps = {
        "the probability of the true class": prediction_gaps(results),
        "Mass Accuracy": attribution_gaps(results),
    }
    for measure, table in gaps.items():
        if tests := table["p_holm"].count():
            yield (
                f"Between the variants of a sentence, {measure} differs significantly in "
                f"{(table['p_holm'] < SIGNIFICANT).sum()} of {several(tests, 'comparison')}."
            )


def _model_based(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    return table[explains_model(results.run, table)]


def _tally(run: Run, table: pd.DataFrame, holds: pd.Series) -> str:
    """The methods for which something holds, and on how many of their classifiers."""
    counts = holds.groupby(table["method"]).agg(found="sum", total="size")
    counts = in_order(run, counts[counts["found"] > 0].reset_index())
    parts: list[str] = []
    for (found, total), same in reversed(list(counts.groupby(["found", "total"]))):
        methods = listed(method_label(run, method) for method in same["method"])
        on = "each on" if len(same) > 1 else "on"
        out_of = total if parts else several(total, "classifier")
        parts.append(f"{methods} {on} {found} of {out_of}" if len(run["cells"]) > 1 else methods)
    return "; ".join(parts)
