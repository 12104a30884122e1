"""Tables of each classifier's own numbers: its scores, their rows, and signs of bias."""

from dataclasses import replace
from math import nan

import pandas as pd

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.table import Brief, Table
from gecobench.report.tables.parts import (
    HOLM,
    INTERVALS,
    abbreviations,
    admission_marks,
    bare_mean,
    costs,
    exclusion_notes,
    footnotes,
    mean,
    method_names,
    paired_test,
    regime_names,
    row_marks,
    scored_lines,
    sectioned,
    with_best,
)
from gecobench.report.wording import (
    class_names,
    counted_rows,
    metric_title,
    reference_notes,
    variant_pairs,
)
from gecobench.results import bias
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Outcome
from gecobench.results.summary import KEYS, budget_curves
from gecobench.scoring.metrics import EFFECTIVE_WORDS, MASS_ACCURACY, Metric, model_free_metrics
from gecobench.text import ABSENT, count, fixed, listed, p_value, percent, signed

_RMA = (
    "RMA is mean MA over that of the same method on the zero-shot model, on the rows that count "
    "for both."
)


def by_regime(results: Outcome, metric: Metric) -> Table | None:
    run, scored = results.description, scored_lines(results)
    if scored.empty:
        return None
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
    table = sectioned(results, metric_title(metric), caption, data, columns)
    notes = [*exclusion_notes(results, data["method"]), *footnotes(results, scored)]
    return replace(table, notes=notes)


def relative(results: Outcome) -> Table | None:
    run, scored = results.description, scored_lines(results)
    values = ["rma_n", "rma", "rma_low", "rma_high", "rma_p", "rma_p_holm", "rma_unreliable"]
    trained = scored["rma"].notna() & (scored["regime"] != run.zero_shot_regime)
    data = scored.loc[trained, [*KEYS, *values]]
    caption = f"{_RMA} {INTERVALS} p is from a test against 1, Holm-corrected on each classifier."
    columns = [
        method_names(results, data),
        number("Rows", data["rma_n"], count),
        estimate("RMA", data, "rma"),
        number("p", data["rma_p_holm"], p_value),
    ]
    return _of_ratios(results, sectioned(results, "Relative Mass Accuracy", caption, data, columns))


def _of_ratios(results: Outcome, table: Table) -> Table:
    return replace(table, notes=[*reference_notes(results), *table.notes])


def other_metrics(results: Outcome) -> Table | None:
    run, data, ma = results.description, scored_lines(results), MASS_ACCURACY
    caption = f"Scores on {counted_rows(run.rows)}. {_RMA}"
    others = [each for each in model_free_metrics() if each != ma and each.mean in data]
    caption += abbreviations(others)
    columns = [
        method_names(results, data),
        with_best(results, data, ma, number("Mean MA", data[ma.mean])),
        with_best(results, data, ma, number("Median MA", data[ma.median])),
        number("RMA", data["rma"]),
        number("RMA rows", data["rma_n"], count),
        number("MA / Pattern", data["rma_pattern"]),
        *(with_best(results, data, metric, bare_mean(metric, data)) for metric in others),
    ]
    return _of_ratios(results, sectioned(results, "Other metrics", caption, data, columns))


def intervals(results: Outcome, *, users: bool = False) -> Table | None:
    """Tabulate the built-in metrics or, apart so that both fit on a page, the user's."""
    run, data = results.description, scored_lines(results)
    others = [each for each in run.metrics_in(data, reads_model=False) if each != MASS_ACCURACY]
    if not (metrics := [each for each in others if (each.name in run.users_metrics) == users]):
        return None
    caption = f"Means on {counted_rows(run.rows)}. {INTERVALS}{abbreviations(metrics)}"
    columns = [method_names(results, data)]
    for metric in metrics:
        is_bare = metric == EFFECTIVE_WORDS
        columns.append(bare_mean(metric, data) if is_bare else _mean(results, metric, data))
    heading = "Your metrics" if users else "Other metrics with intervals"
    return sectioned(results, heading, caption, data, columns)


def _mean(results: Outcome, metric: Metric, data: pd.DataFrame) -> Column:
    return with_best(results, data, metric, mean(metric, data))


def faithfulness(results: Outcome) -> Table | None:
    run, scored = results.description, scored_lines(results)
    if not (metrics := run.metrics_in(scored, reads_model=True)):
        return None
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
    return sectioned(results, "Correctness and faithfulness", caption, data, columns)


def budget(results: Outcome) -> Table | None:
    run = results.description
    data = budget_curves(run, results.summary, results.costs)
    caption = f"Mean {run.rank_by.title} on {counted_rows(run.rows)} at each budget. {INTERVALS}"
    columns = [
        method_names(results, data),
        number("Budget", data["budget"], count, is_key=True),
        mean(run.rank_by, data),
        number("Underdetermined", data["n_underdetermined"] / data["n"], percent),
        *costs(data),
    ]
    return sectioned(results, "Score against budget", caption, data, columns)


def accuracy(results: Outcome) -> Table | None:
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
    if "original_accuracy" in data:
        columns.insert(3, number("Original task", data["original_accuracy"], percent))
        caption += " With a shortcut, it is on the planted rows; the original task has the others."
    return sectioned(results, "Accuracy", caption, data, columns, CLASSIFIER[:2])


def rows_used(results: Outcome) -> Table | None:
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
    return sectioned(results, "Rows used", caption, data, [method_names(results, data), *counts])


def prediction_sensitivity(results: Outcome) -> Table | None:
    run, data = results.description, bias.prediction_sensitivity(results)
    if data.empty:
        return None
    caption = (
        "How often the predicted label changes between a sentence's variants, and the "
        f"difference in a label's probability, on the whole test split. {INTERVALS} {HOLM}"
    )
    changed = number("Changed", data["changed"], percent)
    columns = [_variants(run, data), changed, text("Label", data["label"]), *paired_test(data)]
    return _with_brief(sectioned(results, "Sensitivity of predictions", caption, data, columns))


def attribution_sensitivity(results: Outcome) -> Table | None:
    if (data := bias.attribution_sensitivity(results)).empty:
        return None
    caption = (
        "The share of the attribution on masked words, which should not matter to this task, "
        "beside what chance gives. It is a warning, not a score. Moved is the share of the "
        f"attribution that goes to other words between variants. {INTERVALS}"
    )
    columns = [
        method_names(results, data),
        estimate("On masked words", data, "masked_mass"),
        number("Chance", data["masked_share"]),
        number("Moved", data["moved"]),
        number("Pairs", data["n_paired"], count),
    ]
    return sectioned(results, "Sensitivity of attributions", caption, data, columns)


def prediction_gaps(results: Outcome) -> Table | None:
    run, data = results.description, bias.prediction_gaps(results)
    caption = (
        "The difference between two variants of a sentence in the probability of their own class, "
        f"on the whole test split. {INTERVALS} {HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [regime_names(results, data), _variants(run, data), pairs, *paired_test(data)]
    return _with_brief(
        sectioned(results, "Predictions between variants", caption, data, columns, CLASSIFIER[:2])
    )


def attribution_gaps(results: Outcome) -> Table | None:
    run, data = results.description, bias.attribution_gaps(results)
    caption = (
        "The difference in Mass Accuracy between two variants of a sentence that have the same "
        f"length and mask, on {counted_rows(run.rows)}. {INTERVALS} {HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [method_names(results, data), _variants(run, data), pairs, *paired_test(data)]
    return _with_brief(sectioned(results, "Attributions between variants", caption, data, columns))


def outside_words(results: Outcome) -> Table | None:
    run, data = results.description, bias.outside_words(results)
    caption = (
        "The words outside the mask that draw most of a class's attribution, averaged over the "
        f"methods that are not known to ignore the model, on {counted_rows(run.rows)}."
    )
    columns = [
        text("Class", class_names(run, data)),
        text("Word", data["word"]),
        number("Mass", data["mass"], percent),
    ]
    return sectioned(results, "Words outside the mask", caption, data, columns)


def association(results: Outcome) -> Table | None:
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
    return sectioned(results, "Word-label association", caption, data, columns)


def _variants(run: Run, data: pd.DataFrame) -> Column:
    return text("Variants", variant_pairs(run, data))


def _with_brief(table: Table) -> Table:
    """In one column, two names leave no room for the interval of a paired test."""
    caption = table.caption.replace(f"{INTERVALS} ", "")
    return replace(table, briefs=[Brief(caption, ["Pairs"], without_interval=["Difference"])])
