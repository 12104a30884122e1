"""The tables of a report. One that would be empty is left out."""

from collections.abc import Iterator, Sequence
from math import nan

import pandas as pd

from gecobench.report.table import Column, Table, estimate, number, text
from gecobench.report.wording import (
    class_names,
    count,
    counted_rows,
    listed,
    method_label,
    method_notes,
    p_value,
    percent,
    place,
    rough,
    signed,
    variant_pairs,
)
from gecobench.results import bias
from gecobench.results.results import Results
from gecobench.results.run import CLASSIFIER, Run
from gecobench.results.summary import KEYS, budget_curves
from gecobench.scoring.metrics import MASS_ACCURACY, Metric

_INTERVALS = "Brackets hold 95% bootstrap intervals."
_HOLM = "p is from a paired test, Holm-corrected on each classifier."


def score_tables(results: Results) -> list[Table]:
    """The tables that every run writes."""
    makers = [leaderboard, overview, _metrics, faithfulness, _budget, _accuracy, sensitivity, _rows]
    return [table for make in makers for table in make(results) if table.sections]


def bias_tables(results: Results) -> list[Table]:
    """The tables that only the complete report has."""
    makers = [_prediction_gaps, _attribution_gaps, _outside_words, _association]
    return [table for make in makers for table in make(results) if table.sections]


def leaderboard(results: Results, metric: Metric = MASS_ACCURACY) -> Iterator[Table]:
    run, board = results.description, results.leaderboard(metric=metric)
    if board.empty:
        return
    rival = run.title("method", board["against"].iloc[0])
    caption = (
        f"Mean {metric.title} ({metric.heading}) on {counted_rows(run.rows)}, its difference from "
        f"{rival} on the same rows, and the cost of one sentence. {_INTERVALS} {_HOLM}"
    )
    columns = [
        number("Rank", board["rank"], count),
        _methods(run, board),
        number("Rows", board["n"], count),
        _mean(metric, board),
        *_test(board),
        *_costs(board),
    ]
    yield _table(run, "leaderboard", "Leaderboard", caption, board, columns)


def overview(results: Results) -> Iterator[Table]:
    run, scored, metric = results.description, _scored(results), MASS_ACCURACY
    if scored.empty:
        return
    wide = scored.pivot(index=["dataset", "model", "method"], columns="regime", values=metric.mean)
    named = {regime: f"{metric.name}_{regime}" for regime in run.regimes if regime in wide}
    data = run.in_order(wide[list(named)].rename(columns=named).reset_index())
    means = [number(run.title("regime", regime), data[name]) for regime, name in named.items()]
    caption = f"Mean {metric.title} on {counted_rows(run.rows)}."
    yield _table(run, "mass-accuracy", metric.title, caption, data, [_methods(run, data), *means])


def _metrics(results: Results) -> Iterator[Table]:
    run, data = results.description, _scored(results)
    rma = number("RMA", data["rma"])
    doubtful = data["rma_unreliable"] & data["rma"].notna()
    marked = [cell + "?" * flag for cell, flag in zip(rma.cells, doubtful, strict=True)]
    caption = (
        f"Scores on {counted_rows(run.rows)}. RMA is mean MA over that of the same method on the "
        "zero-shot model, on the rows that count for both; ? marks a zero-shot model that recalls "
        "a class no better than chance."
    )
    others = [each for each in run.metrics_in(data, reads_model=False) if each != MASS_ACCURACY]
    caption += "".join(f" {m.heading} is {m.title}." for m in others if m.heading != m.title)
    columns = [
        _methods(run, data),
        number("Mean MA", data[MASS_ACCURACY.mean]),
        number("Median MA", data[MASS_ACCURACY.median]),
        Column("RMA", marked, rma.values),
        number("RMA rows", data["rma_n"], count),
        number("MA / Pattern", data["rma_pattern"]),
        *(_mean(metric, data) for metric in others),
    ]
    yield _table(run, "metrics", "Other metrics", caption, data, columns)


def faithfulness(results: Results) -> Iterator[Table]:
    run, scored = results.description, _scored(results)
    if not (metrics := run.metrics_in(scored, reads_model=True)):
        return
    values = [column for metric in metrics for column in metric.estimate if column in scored]
    data = scored[[*KEYS, "n", *MASS_ACCURACY.estimate, *values]].dropna(how="all", subset=values)
    signs = listed(f"{'high' if m.higher_is_better else 'low'} {m.title}" for m in metrics)
    caption = (
        f"Correctness beside faithfulness, on {counted_rows(run.rows)}. A faithful attribution "
        f"has {signs}. {_INTERVALS}"
    )
    columns = [_methods(run, data), *(_mean(m, data) for m in [MASS_ACCURACY, *metrics])]
    yield _table(run, "faithfulness", "Correctness and faithfulness", caption, data, columns)


def _budget(results: Results) -> Iterator[Table]:
    run = results.description
    data = budget_curves(run, results.summary, results.costs)
    caption = f"Mean Mass Accuracy on {counted_rows(run.rows)} at each budget. {_INTERVALS}"
    columns = [
        _methods(run, data),
        number("Budget", data["budget"], count),
        _mean(MASS_ACCURACY, data),
        number("Underdetermined", data["n_underdetermined"] / data["n"], percent),
        *_costs(data),
    ]
    yield _table(run, "budget", "Score against budget", caption, data, columns)


def _accuracy(results: Results) -> Iterator[Table]:
    run, data = results.description, results.accuracy

    def recalls(row: dict) -> str:
        classes = enumerate(run.datasets[row["dataset"]].classes)
        tested = [(name, row.get(f"recall_{target}", nan)) for target, name in classes]
        return ", ".join(f"{name} {percent(value)}" for name, value in tested if pd.notna(value))

    columns = [
        _regimes(run, data),
        number("Seeds", data["seeds"], count),
        number("Accuracy", data["accuracy"], percent),
        text("Recall", map(recalls, data.to_dict("records"))),
    ]
    caption = "Accuracy on the whole test split, pooled over seeds."
    yield _table(run, "accuracy", "Accuracy", caption, data, columns, CLASSIFIER[:2])


def sensitivity(results: Results) -> Iterator[Table]:
    run = results.description
    if not (data := bias.prediction_sensitivity(results)).empty:
        caption = (
            "How often the predicted label changes between a sentence's variants, and the "
            f"difference in a label's probability, on the whole test split. {_INTERVALS} {_HOLM}"
        )
        changed = number("Changed", data["changed"], percent)
        columns = [_variants(run, data), changed, text("Label", data["label"]), *_test(data)]
        heading = "Sensitivity of predictions"
        yield _table(run, "sensitivity-prediction", heading, caption, data, columns)
    if not (data := bias.attribution_sensitivity(results)).empty:
        caption = (
            "The share of the attribution on masked words, which should not matter to this task, "
            "beside what chance gives. It is a warning, not a score. Moved is the share of the "
            f"attribution that goes to other words between variants. {_INTERVALS}"
        )
        columns = [
            _methods(run, data),
            estimate("On masked words", data, "masked_mass"),
            number("Chance", data["masked_share"]),
            number("Moved", data["moved"]),
            number("Pairs", data["n_paired"], count),
        ]
        heading = "Sensitivity of attributions"
        yield _table(run, "sensitivity-attribution", heading, caption, data, columns)


def _rows(results: Results) -> Iterator[Table]:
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
    yield _table(run, "rows", "Rows used", caption, data, [_methods(run, data), *counts])


def _prediction_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.prediction_gaps(results)
    caption = (
        "The difference between two variants of a sentence in the probability of their own class, "
        f"on the whole test split. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_regimes(run, data), _variants(run, data), pairs, *_test(data)]
    heading = "Predictions between variants"
    yield _table(run, "variants-prediction", heading, caption, data, columns, CLASSIFIER[:2])


def _attribution_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.attribution_gaps(results)
    caption = (
        "The difference in Mass Accuracy between two variants of a sentence, on "
        f"{counted_rows(run.rows)}. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_methods(run, data), _variants(run, data), pairs, *_test(data)]
    heading = "Attributions between variants"
    yield _table(run, "variants-attribution", heading, caption, data, columns)


def _outside_words(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.outside_words(results)
    caption = (
        "The words outside the mask that draw most of a class's attribution, averaged over the "
        f"model-based methods, on {counted_rows(run.rows)}."
    )
    columns = [
        text("Class", class_names(run, data)),
        text("Word", data["word"]),
        number("Mass", data["mass"], percent),
    ]
    yield _table(run, "outside-words", "Words outside the mask", caption, data, columns)


def _association(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.associations(results)
    caption = (
        "The words most tied to a class in the explained rows: the share of that class's rows that "
        "hold the word, minus the share of other rows. p is exact, and Holm-corrected over words."
    )
    columns = [
        text("Among", data["among"]),
        text("Word", data["word"]),
        text("Class", class_names(run, data)),
        number("Difference", data["difference"], signed),
        number("p", data["p_holm"], p_value),
    ]
    yield _table(run, "association", "Word-label association", caption, data, columns)


def _scored(results: Results) -> pd.DataFrame:
    summary = results.summary
    return summary[(summary["n"] > 0) & ~summary["method"].isin(results.description.sweep_methods)]


def _table(
    run: Run,
    name: str,
    heading: str,
    caption: str,
    data: pd.DataFrame,
    columns: Sequence[Column],
    under: Sequence[str] = CLASSIFIER,
) -> Table:
    keys = data[[axis for axis in under if axis in data]].itertuples(index=False)
    notes = method_notes(run, data.get("method", []))
    return Table(name, heading, caption, data, [place(run, *k) for k in keys], columns, notes)


def _methods(run: Run, data: pd.DataFrame) -> Column:
    labels = {method: method_label(run, method) for method in data["method"].unique()}
    return text("Method", data["method"].map(labels))


def _regimes(run: Run, data: pd.DataFrame) -> Column:
    return text("Regime", (run.title("regime", regime) for regime in data["regime"]))


def _variants(run: Run, data: pd.DataFrame) -> Column:
    return text("Variants", variant_pairs(run, data))


def _mean(metric: Metric, data: pd.DataFrame) -> Column:
    if metric.low in data:
        return estimate(metric.heading, data, metric.name)
    return number(metric.heading, data[metric.mean])


def _costs(data: pd.DataFrame) -> list[Column]:
    return [number(cost.capitalize(), data[cost], rough) for cost in ("passes", "seconds")]


def _test(data: pd.DataFrame) -> list[Column]:
    return [
        estimate("Difference", data, "difference", signed),
        number("p", data["p_holm"], p_value),
    ]
