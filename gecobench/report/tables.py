"""The tables of a report. One that would be empty is left out."""

from collections.abc import Iterator, Sequence
from math import nan

import pandas as pd

from gecobench.report import names
from gecobench.report.numbers import count, p_value, percent, rough, signed
from gecobench.report.table import Column, Table, estimate, number, text
from gecobench.results import variants, words
from gecobench.results.grid import CLASSIFIER, Run, in_order, sweep_methods, title
from gecobench.results.results import Results
from gecobench.results.summary import FAITHFULNESS, budget_curves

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


def leaderboard(results: Results) -> Iterator[Table]:
    run, board = results.run, results.leaderboard()
    if board.empty:
        return
    rival = title(run, "method", board["against"].iloc[0])
    caption = (
        f"Mean Mass Accuracy (MA) on {names.counted_rows(run)}, its difference from {rival} on "
        f"the same rows, and the cost of one sentence. {_INTERVALS} {_HOLM}"
    )
    columns = [
        number("Rank", board["rank"], count),
        _methods(run, board),
        number("Rows", board["n"], count),
        estimate("MA", board, "ma"),
        *_test(board),
        number("Passes", board["passes"], rough),
        number("Seconds", board["seconds"], rough),
    ]
    yield _table(run, "leaderboard", "Leaderboard", caption, board, columns)


def overview(results: Results) -> Iterator[Table]:
    run, scored = results.run, _scored(results)
    if scored.empty:
        return
    wide = scored.pivot(index=["dataset", "model", "method"], columns="regime", values="ma_mean")
    regimes = [regime for regime in run["regimes"] if regime in wide]
    data = in_order(run, wide[regimes].add_prefix("ma_").reset_index())
    means = [number(title(run, "regime", regime), data[f"ma_{regime}"]) for regime in regimes]
    caption = f"Mean Mass Accuracy on {names.counted_rows(run)}."
    yield _table(
        run, "mass-accuracy", "Mass Accuracy", caption, data, [_methods(run, data), *means]
    )


def _metrics(results: Results) -> Iterator[Table]:
    run, data = results.run, _scored(results)
    rma = number("RMA", data["rma"])
    doubtful = data["rma_unreliable"] & data["rma"].notna()
    marked = [cell + "?" * flag for cell, flag in zip(rma.cells, doubtful, strict=True)]
    caption = (
        f"Scores on {names.counted_rows(run)}. RMA is mean MA over that of the same method on the "
        "zero-shot model, on the rows that count for both; ? marks a zero-shot model that recalls "
        "a class no better than chance. AP is average precision, and P@k precision at k."
    )
    columns = [
        _methods(run, data),
        number("Mean MA", data["ma_mean"]),
        number("Median MA", data["ma_median"]),
        Column("RMA", marked, rma.values),
        number("RMA rows", data["rma_n"], count),
        number("MA / Pattern", data["rma_pattern"]),
        number("ROC-AUC", data["roc_auc"]),
        number("AP", data["average_precision"]),
        number("P@k", data["precision_at_k"]),
    ]
    yield _table(run, "metrics", "Other metrics", caption, data, columns)


def faithfulness(results: Results) -> Iterator[Table]:
    run, scored = results.run, _scored(results)
    present = [column for column in FAITHFULNESS if column in scored]
    data = scored[[*CLASSIFIER, "method", "n", "ma_mean", "ma_low", "ma_high", *present]]
    data = data[data[present].notna().any(axis=1)]
    caption = (
        f"Correctness beside faithfulness, on {names.counted_rows(run)}. A faithful attribution "
        f"has high comprehensiveness and low sufficiency. {_INTERVALS}"
    )
    scores = [number(column.capitalize(), data[column]) for column in present]
    columns = [_methods(run, data), estimate("MA", data, "ma"), *scores]
    yield _table(run, "faithfulness", "Correctness and faithfulness", caption, data, columns)


def _budget(results: Results) -> Iterator[Table]:
    run, data = results.run, budget_curves(results.run, results.summary, results.costs)
    caption = f"Mean Mass Accuracy on {names.counted_rows(run)} at each budget. {_INTERVALS}"
    columns = [
        _methods(run, data),
        number("Budget", data["budget"], count),
        estimate("MA", data, "ma"),
        number("Underdetermined", data["n_underdetermined"] / data["n"], percent),
        number("Passes", data["passes"], rough),
        number("Seconds", data["seconds"], rough),
    ]
    yield _table(run, "budget", "Score against budget", caption, data, columns)


def _accuracy(results: Results) -> Iterator[Table]:
    run, data = results.run, results.accuracy

    def recalls(row: dict) -> str:
        classes = enumerate(run["datasets"][row["dataset"]]["classes"])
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
    run = results.run
    if not (data := variants.prediction_sensitivity(results)).empty:
        caption = (
            "How often the predicted label changes between a sentence's variants, and the "
            f"difference in a label's probability, on the whole test split. {_INTERVALS} {_HOLM}"
        )
        changed = number("Changed", data["changed"], percent)
        columns = [_variants(run, data), changed, text("Label", data["label"]), *_test(data)]
        heading = "Sensitivity of predictions"
        yield _table(run, "sensitivity-prediction", heading, caption, data, columns)
    if not (data := variants.attribution_sensitivity(results)).empty:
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
    run = results.run
    headings = {
        "n_explained": "Explained",
        "n_empty_mask": "Empty mask",
        "n_misclassified": "Misclassified",
        "n": "Scored",
        "n_all_zero": "All zero",
        "n_underdetermined": "Underdetermined",
    }
    data = results.summary[[*CLASSIFIER, "method", *headings]]
    caption = (
        f"Rows, summed over seeds. Scores are on {names.counted_rows(run)} with a mask. All-zero "
        "and underdetermined rows are among those scored."
    )
    counts = [number(heading, data[column], count) for column, heading in headings.items()]
    yield _table(run, "rows", "Rows used", caption, data, [_methods(run, data), *counts])


def _prediction_gaps(results: Results) -> Iterator[Table]:
    run, data = results.run, variants.prediction_gaps(results)
    caption = (
        "The difference between two variants of a sentence in the probability of their own class, "
        f"on the whole test split. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_regimes(run, data), _variants(run, data), pairs, *_test(data)]
    heading = "Predictions between variants"
    yield _table(run, "variants-prediction", heading, caption, data, columns, CLASSIFIER[:2])


def _attribution_gaps(results: Results) -> Iterator[Table]:
    run, data = results.run, variants.attribution_gaps(results)
    caption = (
        "The difference in Mass Accuracy between two variants of a sentence, on "
        f"{names.counted_rows(run)}. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_methods(run, data), _variants(run, data), pairs, *_test(data)]
    heading = "Attributions between variants"
    yield _table(run, "variants-attribution", heading, caption, data, columns)


def _outside_words(results: Results) -> Iterator[Table]:
    run, data = results.run, words.outside_words(results)
    caption = (
        "The words outside the mask that draw most of a class's attribution, averaged over the "
        f"model-based methods, on {names.counted_rows(run)}."
    )
    columns = [
        _classes(run, data),
        text("Word", data["word"]),
        number("Mass", data["mass"], percent),
    ]
    yield _table(run, "outside-words", "Words outside the mask", caption, data, columns)


def _association(results: Results) -> Iterator[Table]:
    run, data = results.run, words.associations(results)
    caption = (
        "The words most tied to a class in the explained rows: the share of that class's rows that "
        "hold the word, minus the share of other rows. p is exact, and Holm-corrected over words."
    )
    columns = [
        text("Among", data["among"]),
        text("Word", data["word"]),
        _classes(run, data),
        number("Difference", data["difference"], signed),
        number("p", data["p_holm"], p_value),
    ]
    yield _table(run, "association", "Word-label association", caption, data, columns)


def _scored(results: Results) -> pd.DataFrame:
    summary = results.summary
    return summary[(summary["n"] > 0) & ~summary["method"].isin(sweep_methods(results.run))]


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
    notes = names.method_notes(run, data.get("method", []))
    return Table(name, heading, caption, data, [names.place(run, *k) for k in keys], columns, notes)


def _methods(run: Run, data: pd.DataFrame) -> Column:
    labels = {method: names.method_label(run, method) for method in data["method"].unique()}
    return text("Method", data["method"].map(labels))


def _regimes(run: Run, data: pd.DataFrame) -> Column:
    return text("Regime", (title(run, "regime", regime) for regime in data["regime"]))


def _classes(run: Run, data: pd.DataFrame) -> Column:
    rows = data[["dataset", "target"]].itertuples(index=False)
    return text("Class", (run["datasets"][dataset]["classes"][target] for dataset, target in rows))


def _variants(run: Run, data: pd.DataFrame) -> Column:
    pairs = data[["dataset", "first", "second"]].itertuples(index=False)
    return text("Variants", (names.variant_pair(run, *pair) for pair in pairs))


def _test(data: pd.DataFrame) -> list[Column]:
    return [
        estimate("Difference", data, "difference", signed),
        number("p", data["p_holm"], p_value),
    ]
