"""Tables of each classifier's scores, and of the rows that they rest on."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan

import pandas as pd

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.table import Table
from gecobench.report.tables.parts import (
    INTERVALS,
    abbreviations,
    admission_marks,
    bare_mean,
    costs,
    footnotes,
    mean,
    method_names,
    regime_names,
    row_marks,
    scored_lines,
    sectioned,
    with_best,
)
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.summary import KEYS, budget_curves
from gecobench.results.wording import (
    ABSENT,
    count,
    counted_rows,
    fixed,
    listed,
    p_value,
    percent,
)
from gecobench.scoring.metrics import (
    EFFECTIVE_WORDS,
    MASS_ACCURACY,
    Metric,
    model_free_metrics,
)

_RMA = (
    "RMA is mean MA over that of the same method on the zero-shot model, on the rows that count "
    "for both; ? marks a zero-shot model that recalls a class no better than chance."
)


def overview(results: Results) -> Iterator[Table]:
    run, scored, metric = results.description, scored_lines(results), MASS_ACCURACY
    if scored.empty:
        return
    wide = scored.pivot(index=["dataset", "model", "method"], columns="regime", values=metric.mean)
    named = {regime: f"{metric.name}_{regime}" for regime in run.regimes if regime in wide}
    data = run.in_order(wide[list(named)].rename(columns=named).reset_index())
    keys = ["dataset", "model", "method"]
    parts = (
        map(fixed, scored[metric.mean]),
        admission_marks(results, scored),
        row_marks(results, scored),
    )
    cells = Column("", list(map("".join, zip(*parts, strict=True))), scored[metric.mean].tolist())
    places = scored[KEYS].itertuples(index=False, name=None)
    written = dict(zip(places, with_best(results, scored, metric, cells).cells, strict=True))
    means = [
        Column(
            run.title("regime", regime),
            [written.get((d, m, regime, method), ABSENT) for d, m, method in data[keys].to_numpy()],
            data[name].tolist(),
        )
        for regime, name in named.items()
    ]
    refused = scored[~scored["admitted"]].groupby(keys)["regime"].agg("; ".join)
    data = data.join(refused.rename("not_admitted"), on=keys)
    caption = f"Mean {metric.title} on {counted_rows(run.rows)}."
    columns = [method_names(results, data), *means]
    table = sectioned(results, "mass-accuracy", metric.title, caption, data, columns)
    yield replace(table, notes=footnotes(results, scored))


def relative(results: Results) -> Iterator[Table]:
    run, scored = results.description, scored_lines(results)
    values = ["rma_n", "rma", "rma_low", "rma_high", "rma_p", "rma_p_holm", "rma_unreliable"]
    trained = scored["rma"].notna() & (scored["regime"] != run.zero_shot_regime)
    data = scored.loc[trained, [*KEYS, *values]]
    caption = f"{_RMA} {INTERVALS} p is from a test against 1, Holm-corrected on each classifier."
    columns = [
        method_names(results, data),
        number("Rows", data["rma_n"], count),
        _with_doubts(estimate("RMA", data, "rma"), data),
        number("p", data["rma_p_holm"], p_value),
    ]
    yield sectioned(results, "rma", "Relative Mass Accuracy", caption, data, columns)


def _with_doubts(rma: Column, data: pd.DataFrame) -> Column:
    doubtful = data["rma_unreliable"] & data["rma"].notna()
    return replace(rma, cells=[c + "?" * flag for c, flag in zip(rma.cells, doubtful, strict=True)])


def other_metrics(results: Results) -> Iterator[Table]:
    run, data, ma = results.description, scored_lines(results), MASS_ACCURACY
    caption = f"Scores on {counted_rows(run.rows)}. {_RMA}"
    others = [each for each in model_free_metrics() if each != ma and each.mean in data]
    caption += abbreviations(others)
    columns = [
        method_names(results, data),
        with_best(results, data, ma, number("Mean MA", data[ma.mean])),
        with_best(results, data, ma, number("Median MA", data[ma.median])),
        _with_doubts(number("RMA", data["rma"]), data),
        number("RMA rows", data["rma_n"], count),
        number("MA / Pattern", data["rma_pattern"]),
        *(with_best(results, data, metric, bare_mean(metric, data)) for metric in others),
    ]
    yield sectioned(results, "metrics", "Other metrics", caption, data, columns)


def intervals(results: Results) -> Iterator[Table]:
    """The user's metrics have a table of their own, so that each fits on a page."""
    run, data = results.description, scored_lines(results)
    others = [each for each in run.metrics_in(data, reads_model=False) if each != MASS_ACCURACY]
    users = [each for each in others if each.name in run.users_metrics]
    parts = {
        ("intervals", "Other metrics with intervals"): [
            each for each in others if each not in users
        ],
        ("your-metrics", "Your metrics"): users,
    }
    for (name, heading), metrics in parts.items():
        caption = f"Means on {counted_rows(run.rows)}. {INTERVALS}{abbreviations(metrics)}"
        columns = [
            bare_mean(m, data) if m == EFFECTIVE_WORDS else _mean(results, m, data) for m in metrics
        ]
        if columns:
            yield sectioned(
                results, name, heading, caption, data, [method_names(results, data), *columns]
            )


def _mean(results: Results, metric: Metric, data: pd.DataFrame) -> Column:
    return with_best(results, data, metric, mean(metric, data))


def faithfulness(results: Results) -> Iterator[Table]:
    run, scored = results.description, scored_lines(results)
    if not (metrics := run.metrics_in(scored, reads_model=True)):
        return
    values = [column for metric in metrics for column in metric.estimate if column in scored]
    data = scored[[*KEYS, "n", *MASS_ACCURACY.estimate, *values]].dropna(how="all", subset=values)
    signs = listed(f"{'high' if m.higher_is_better else 'low'} {m.title}" for m in metrics)
    caption = (
        f"Correctness beside faithfulness, on {counted_rows(run.rows)}. A faithful attribution "
        f"has {signs}. {INTERVALS}"
    )
    columns = [
        method_names(results, data),
        *(_mean(results, m, data) for m in [MASS_ACCURACY, *metrics]),
    ]
    yield sectioned(results, "faithfulness", "Correctness and faithfulness", caption, data, columns)


def budget(results: Results) -> Iterator[Table]:
    run = results.description
    data = budget_curves(run, results.summary, results.costs)
    caption = f"Mean Mass Accuracy on {counted_rows(run.rows)} at each budget. {INTERVALS}"
    columns = [
        method_names(results, data),
        number("Budget", data["budget"], count, is_key=True),
        mean(MASS_ACCURACY, data),
        number("Underdetermined", data["n_underdetermined"] / data["n"], percent),
        *costs(data),
    ]
    yield sectioned(results, "budget", "Score against budget", caption, data, columns)


def accuracy(results: Results) -> Iterator[Table]:
    run, data = results.description, results.accuracy

    def recalls(row: dict) -> str:
        classes = enumerate(run.datasets[row["dataset"]].classes)
        tested = [(name, row.get(f"recall_{target}", nan)) for target, name in classes]
        return ", ".join(f"{name} {percent(value)}" for name, value in tested if pd.notna(value))

    columns = [
        regime_names(results, data),
        number("Seeds", data["seeds"], count),
        number("Accuracy", data["accuracy"], percent),
        text("Recall", map(recalls, data.to_dict("records"))),
    ]
    caption = "Accuracy on the whole test split, pooled over seeds."
    yield sectioned(results, "accuracy", "Accuracy", caption, data, columns, CLASSIFIER[:2])


def rows_used(results: Results) -> Iterator[Table]:
    run = results.description
    headings = {
        "n_explained": "Explained",
        "n_empty_mask": "Empty mask",
        "n_misclassified": "Misclassified",
        "n": "Scored",
        "n_all_zero": "All zero",
        "n_underdetermined": "Underdetermined",
    }
    data = results.summary[[*KEYS, *headings]]
    caption = (
        f"Rows, summed over seeds. Scores are on {counted_rows(run.rows)} with a mask. All-zero "
        "and underdetermined rows are among those scored."
    )
    counts = [number(heading, data[column], count) for column, heading in headings.items()]
    yield sectioned(
        results, "rows", "Rows used", caption, data, [method_names(results, data), *counts]
    )
