"""Tables of bias: how variants differ, and which words draw the attribution."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.table import Brief, Table
from gecobench.report.tables.parts import (
    HOLM,
    INTERVALS,
    method_names,
    paired_test,
    regime_names,
    sectioned,
)
from gecobench.results import bias
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Results
from gecobench.results.wording import (
    class_names,
    count,
    counted_rows,
    p_value,
    percent,
    signed,
    variant_pairs,
)


def sensitivity(results: Results) -> Iterator[Table]:
    run = results.description
    if not (data := bias.prediction_sensitivity(results)).empty:
        caption = (
            "How often the predicted label changes between a sentence's variants, and the "
            f"difference in a label's probability, on the whole test split. {INTERVALS} {HOLM}"
        )
        changed = number("Changed", data["changed"], percent)
        columns = [_variants(run, data), changed, text("Label", data["label"]), *paired_test(data)]
        heading = "Sensitivity of predictions"
        yield _with_brief(
            sectioned(results, "sensitivity-prediction", heading, caption, data, columns)
        )
    if not (data := bias.attribution_sensitivity(results)).empty:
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
        heading = "Sensitivity of attributions"
        yield sectioned(results, "sensitivity-attribution", heading, caption, data, columns)


def prediction_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.prediction_gaps(results)
    caption = (
        "The difference between two variants of a sentence in the probability of their own class, "
        f"on the whole test split. {INTERVALS} {HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [regime_names(results, data), _variants(run, data), pairs, *paired_test(data)]
    heading = "Predictions between variants"
    yield _with_brief(
        sectioned(results, "variants-prediction", heading, caption, data, columns, CLASSIFIER[:2])
    )


def attribution_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.attribution_gaps(results)
    caption = (
        "The difference in Mass Accuracy between two variants of a sentence that have the same "
        f"length and mask, on {counted_rows(run.rows)}. {INTERVALS} {HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [method_names(results, data), _variants(run, data), pairs, *paired_test(data)]
    heading = "Attributions between variants"
    yield _with_brief(sectioned(results, "variants-attribution", heading, caption, data, columns))


def outside_words(results: Results) -> Iterator[Table]:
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
    yield sectioned(results, "outside-words", "Words outside the mask", caption, data, columns)


def association(results: Results) -> Iterator[Table]:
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
    yield sectioned(results, "association", "Word-label association", caption, data, columns)


def _variants(run: Run, data: pd.DataFrame) -> Column:
    return text("Variants", variant_pairs(run, data))


def _with_brief(table: Table) -> Table:
    """In one column, two names leave no room for the interval of a paired test."""
    caption = table.caption.replace(f"{INTERVALS} ", "")
    return replace(table, briefs=[Brief(caption, ["Pairs"], without_interval=["Difference"])])
