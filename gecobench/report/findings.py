"""What a run found, and what a reader must know before quoting it, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gecobench.results.admission import is_admitted
from gecobench.results.bias import attribution_gaps, prediction_gaps, prediction_sensitivity
from gecobench.results.leaderboard import choose_rival
from gecobench.results.results import Results
from gecobench.results.run import CLASSIFIER, FLOOR, Run
from gecobench.results.wording import (
    SIGNIFICANT,
    Form,
    admission_notes,
    fixed,
    listed,
    method_label,
    method_notes,
    percent,
    place,
    several,
    with_interval,
)
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE, Metric

_TEST = f"paired, Holm-corrected p<{SIGNIFICANT}"
_MOST_OF_A_GAIN = 0.9


def findings(results: Results, *, complete: bool = False) -> list[str]:
    """With `complete`, also those that rest on the complete report's tables."""
    makers = [
        by_classifier,
        _floor,
        _ceiling,
        _regimes,
        contrasts,
        arrivals,
        _accuracy,
        _sensitivity,
    ]
    if complete:
        makers.append(_variants)
    return [sentence for make in makers for sentence in make(results)]


def by_classifier(results: Results, metric: Metric = MASS_ACCURACY) -> Iterator[str]:
    """Which methods lead on each classifier, and where each stands to the leaderboard's rival."""
    run, board = results.description, _ranked(results, results.leaderboard(metric=metric))
    if board["method"].nunique() > 1:
        best = board["rank"] == board.groupby(CLASSIFIER)["rank"].transform("min")
        end = "highest" if metric.higher_is_better else "lowest"
        leaders = _tally(run, board, best)
        yield f"The {end} mean {metric.title} of a ranked method goes to {leaders}."
    tested = board[board["p_holm"].notna()]
    if tested.empty:
        return
    rival = f"{method_label(run, tested['against'].iloc[0])} in {metric.heading}"
    significant = tested["p_holm"] < SIGNIFICANT
    if above := _tally(run, tested, significant & (tested["difference"] > 0)):
        yield f"Significantly above {rival} ({_TEST}): {above}."
    else:
        yield f"No ranked method is significantly above {rival} ({_TEST})."
    if below := _tally(run, tested, significant & (tested["difference"] < 0)):
        yield f"Significantly below {rival}: {below}."
    if level := _tally(run, tested, ~significant.groupby(tested["method"]).transform("any")):
        yield f"Not shown to differ from {rival}: {level}."


def _floor(results: Results) -> Iterator[str]:
    if FLOOR not in results.leaderboard()["method"].to_numpy():
        return
    board = _ranked(results, results.leaderboard(FLOOR))
    tested = board[board["p_holm"].notna()]
    if not tested.empty:
        ahead = (tested["p_holm"] < SIGNIFICANT) & (tested["difference"] > 0)
        if found := _tally(results.description, tested, ~ahead):
            yield f"Not shown to beat a random attribution in MA: {found}."
        else:
            yield "Every ranked method beats a random attribution in MA on every classifier."


def _ceiling(results: Results) -> Iterator[str]:
    run, summary = (
        results.description,
        _ranked(results, results.summary).dropna(subset="rma_pattern"),
    )
    if not summary.empty:
        best = summary.loc[summary["rma_pattern"].idxmax()]
        reached = summary["rma_pattern"] >= 1
        opening = (
            f"At or above the Pattern Variant's mean: {_tally(run, summary, reached)}."
            if reached.any()
            else "No ranked method reaches the MA of the Pattern Variant, the paper's upper bound."
        )
        yield (
            f"{opening} The highest share of it is {percent(best['rma_pattern'])}, by "
            f"{method_label(run, best['method'])} on {place(run, *best[CLASSIFIER])}."
        )


def _regimes(results: Results, metric: Metric = MASS_ACCURACY) -> Iterator[str]:
    """How much one method's score depends on how the model was trained."""
    run, board = results.description, _ranked(results, results.leaderboard(metric=metric))
    own = board[board["method"] == board["against"]]
    for (dataset, model), scores in own.groupby(["dataset", "model"], sort=False):
        ends = [
            f"{with_interval(*row[metric.estimate])} on {run.title('regime', row['regime'])}"
            for _, row in scores.sort_values(metric.mean).iterrows()
        ]
        span = f"from {ends[0]} to {ends[-1]}" if len(ends) > 1 else ends[0]
        method = method_label(run, scores["method"].iloc[0])
        yield f"On {place(run, dataset, model)}, the {metric.heading} of {method} is {span}."


def contrasts(results: Results) -> Iterator[str]:
    """Which regimes and models make the attributions more correct, and which less."""
    run, table = results.description, results.contrasts()
    table = table[table["admitted"] & table["p_holm"].notna() & run.model_based(table)]
    # A sentence covers the regimes of one model, or all the models.
    scope = table["model"].where(table["between"] == "regime", "")
    for (between, model, against), own in table.groupby(["between", scope, "against"], sort=False):
        of_model = f" of {run.title('model', model)}" if model and len(run.models) > 1 else ""
        parts = [
            f"{metric.title} is {_directions(run, some, between)}"
            for metric in (MASS_ACCURACY, RANK_SCORE)
            if len(some := own[own["metric"] == metric.name])
        ]
        each = "method and dataset" if between == "regime" else "method, dataset and regime"
        yield (
            f"Against {run.title(between, against)}{of_model}, with a test for each {each} "
            f"({_TEST}), {'. The '.join(parts)}."
        )


def _directions(run: Run, tests: pd.DataFrame, between: str) -> str:
    signs = np.sign(tests["difference"]).where(tests["p_holm"] < SIGNIFICANT, 0)
    by_side = {run.title(between, n): own for n, own in signs.groupby(tests[between], sort=False)}
    found = {
        word: [
            f"{side} ({(own == sign).sum()} of {len(own)})"
            for side, own in by_side.items()
            if (own == sign).any()
        ]
        for word, sign in (("higher", 1), ("lower", -1))
    }
    found["not shown to differ"] = [side for side, own in by_side.items() if not own.any()]
    return "; ".join(f"{word} on {listed(sides)}" for word, sides in found.items() if sides)


def arrivals(results: Results) -> Iterator[str]:
    """When in training accuracy has arrived, and when one method's correctness."""
    run, table = results.description, results.trajectory
    if table.empty or (table := table[table["admitted"] & run.model_based(table)]).empty:
        return
    methods = table["method"].unique().tolist()
    method = choose_rival(run, methods, None)
    for classifier, curve in table[table["method"] == method].groupby(CLASSIFIER, sort=False):
        if len(curve) < 2:
            continue
        ma, first, last = MASS_ACCURACY, curve.iloc[0], curve.iloc[-1]
        accuracy = _course(curve, "accuracy", percent, last["accuracy"] > first["accuracy"])
        score = _course(curve, ma.mean, fixed, last[ma.low] > first[ma.high])
        yield (
            f"Over {several(last['step'], 'step')} on {place(run, *classifier)}, accuracy goes "
            f"{accuracy}, and the {ma.heading} of {method_label(run, str(method))} on all rows "
            f"{score}."
        )


def _course(curve: pd.DataFrame, column: str, form: Form, rises: bool) -> str:
    values = curve[column]
    first, last = values.iloc[0], values.iloc[-1]
    span = f"from {form(first)} to {form(last)}"
    if not rises:
        return span
    step = curve.loc[values - first >= _MOST_OF_A_GAIN * (last - first), "step"].iloc[0]
    return f"{span} ({_MOST_OF_A_GAIN:.0%} of the way by the snapshot at step {step:,})"


def _accuracy(results: Results) -> Iterator[str]:
    run = results.description
    ends = [
        f"{percent(row.accuracy)} ({place(run, row.dataset, row.model, row.regime)})"
        for row in _admitted(results, results.accuracy).sort_values("accuracy").itertuples()
    ]
    if ends:
        span = f"ranges from {ends[0]} to {ends[-1]}" if len(ends) > 1 else f"is {ends[0]}"
        yield f"Test accuracy {span}."


def _sensitivity(results: Results) -> Iterator[str]:
    if (table := prediction_sensitivity(results)).empty:
        return
    for (dataset, model, _), pairs in table.groupby(CLASSIFIER, sort=False):
        worst, largest = pairs.loc[pairs["changed"].idxmax()], pairs["difference"].abs().max()
        classes = results.description.datasets[dataset].classes
        yield (
            f"On {dataset}, {results.description.title('model', model)} changes its label between "
            f"the {classes[worst['first']]} and "
            f"{classes[worst['second']]} variants of {percent(worst['changed'])} of the sentences. "
            f"A label's mean probability differs by at most {fixed(largest)}."
        )


def _variants(results: Results) -> Iterator[str]:
    gaps = {
        "the probability of the true class": _admitted(results, prediction_gaps(results)),
        MASS_ACCURACY.title: _admitted(results, attribution_gaps(results)),
    }
    for measure, table in gaps.items():
        if tests := table["p_holm"].count():
            yield (
                f"Between the variants of a sentence, {measure} differs significantly in "
                f"{(table['p_holm'] < SIGNIFICANT).sum()} of {several(tests, 'comparison')}."
            )


def _admitted(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    return table[is_admitted(table, results.not_admitted)]


def _ranked(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    """The ranked methods on the admitted classifiers, where they all have the same rows."""
    return _admitted(results, table[table["method"].isin(list(results.overall.ties))])


def _tally(run: Run, table: pd.DataFrame, holds: pd.Series) -> str:
    """The methods for which something holds, and on how many of their classifiers."""
    counts = holds.groupby(table["method"]).agg(found="sum", total="size")
    counts = run.in_order(counts[counts["found"] > 0].reset_index())
    parts: list[str] = []
    for (found, total), same in reversed(list(counts.groupby(["found", "total"]))):
        methods = listed(method_label(run, method) for method in same["method"])
        on = "each on" if len(same) > 1 else "on"
        out_of = total if parts else several(total, "classifier")
        parts.append(f"{methods} {on} {found} of {out_of}" if len(run.cells) > 1 else methods)
    return "; ".join(parts)


def notes(results: Results) -> list[str]:
    """What a reader must know before quoting the numbers."""
    run = results.description
    return [
        *run.notes,
        *run.added_notes,
        *_skipped(run),
        *_few_seeds(results),
        *_missing_seeds(results),
        *_other_task(run),
        *_weak_reference(results),
        *_rounded(run),
        *_counts(results, "n_underdetermined", "are underdetermined by their samples"),
        *_counts(results, "n_all_zero", "have an all-zero attribution and score 0"),
        *_unconverged(results),
        *admission_notes(run, results.not_admitted),
        *method_notes(run, results.summary["method"]),
    ]


def _skipped(run: Run) -> Iterator[str]:
    """One sentence for each thing that was skipped for one reason, however many cells it took."""
    cells = defaultdict(list)
    for cell in run.skipped:
        cells[cell.model, cell.method, cell.reason].append(cell)
    for (model, method, reason), same in cells.items():
        regimes = listed(dict.fromkeys(run.title("regime", cell.regime) for cell in same))
        datasets = dict.fromkeys(cell.dataset for cell in same)
        what = f"{run.title('method', method)} on {regimes}" if method else regimes
        of_model = f" of {run.title('model', model)}" if len(run.models) > 1 else ""
        where = "" if len(datasets) == len(run.datasets) else f" ({listed(datasets)})"
        yield f"Skipped {what}{of_model}{where}: {reason.rstrip('.')}."


def _few_seeds(results: Results) -> Iterator[str]:
    seeds = results.training["seed"].nunique()
    if seeds == 1:
        yield "With one seed, intervals and tests describe these trained models, not their regimes."
    elif seeds == 2:
        yield "Two seeds say little about the spread over seeds, so p-values may be too small."


def _missing_seeds(results: Results) -> Iterator[str]:
    run, summary = results.description, results.summary
    summary = summary.assign(most=summary.groupby(CLASSIFIER)["seeds"].transform("max"))
    for row in summary[summary["seeds"] < summary["most"]].itertuples():
        yield (
            f"{run.title('method', row.method)} covers {row.seeds} of {row.most} seeds on "
            f"{place(run, row.dataset, row.model, row.regime)}; only its paired difference "
            "compares like with like."
        )


def _other_task(run: Run) -> Iterator[str]:
    for model in dict.fromkeys(model for _, model, _ in run.other_task_labels):
        yield (
            f"{run.title('model', model)} was trained on another task, so it has no Mass Accuracy. "
            "Its predicted label is explained, and mass on the masked words is a warning, not a "
            "score."
        )


def _weak_reference(results: Results) -> Iterator[str]:
    run, weak = results.description, results.accuracy[results.accuracy["at_chance"]]
    for regime, own in weak[weak["regime"] == run.zero_shot_regime].groupby("regime"):
        where = "; ".join(place(run, row.dataset, row.model) for row in own.itertuples())
        yield (
            f"{run.title('regime', regime)} recalls a class no better than chance on {where}, "
            "so RMA there is unreliable."
        )


def _rounded(run: Run) -> Iterator[str]:
    if metrics := [
        each.title for name, each in run.known_metrics.items() if name in run.from_rounded
    ]:
        yield (
            "Publishing rounded this run's attributions to four decimals, which ties some words. "
            f"Computed from those: {listed(metrics)}."
        )


def _counts(results: Results, column: str, cause: str) -> Iterator[str]:
    totals = results.summary.groupby("method", sort=False)[[column, "n"]].sum()
    for method, found, scored in totals[totals[column] > 0].itertuples():
        yield (
            f"{results.description.title('method', method)}: {found:,.0f} of "
            f"{several(scored, 'scored row')} ({percent(found / scored)}) {cause}."
        )


def _unconverged(results: Results) -> Iterator[str]:
    if "integration_error" not in results.scores:
        return
    estimated = results.scores.dropna(subset="integration_error")
    for method, errors in estimated.groupby("method", sort=False)["integration_error"]:
        settings = results.description.methods[method].settings
        if missed := (errors > settings["tolerance"]).sum():
            yield (
                f"{results.description.title('method', method)}: {missed:,} of {len(errors):,} rows"
                f" reached max_steps ({settings['max_steps']}) with an estimated error over the"
                " tolerance."
            )
