"""Tables of fine-tuning itself: contrasts, correctness during training, and sweeps."""

from collections.abc import Iterator

import pandas as pd

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.table import Brief, Table
from gecobench.report.tables.parts import (
    INTERVALS,
    admission_marks,
    footnotes,
    mean,
    method_names,
    sectioned,
)
from gecobench.results.admission import refused_in
from gecobench.results.contrasts import other_side
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.summary import KEYS
from gecobench.results.sweeps import CURVE, sweep_curves
from gecobench.results.wording import (
    CURVES_ROWS,
    NOT_ADMITTED,
    admission_notes,
    contrast_label,
    count,
    counted_rows,
    method_notes,
    p_value,
    percent,
    place,
    signed,
)
from gecobench.scoring.metrics import (
    MASS_ACCURACY,
    RANK_SCORE,
)


def contrasts(results: Results) -> Iterator[Table]:
    run, table = results.description, results.contrasts()
    table = table[~table["method"].isin(run.sweep_methods)]
    keys, values = (
        [*KEYS, "between", "against", "admitted"],
        ["difference", "low", "high", "p_holm"],
    )
    data = table.loc[table["metric"] == MASS_ACCURACY.name, [*keys, "n"]]
    columns = [method_names(results, data[["method"]]), number("Pairs", data["n"], count)]
    for metric in (MASS_ACCURACY, RANK_SCORE):
        name = f"{metric.name}_difference"
        names = [name, f"{name}_low", f"{name}_high", f"{metric.name}_p_holm"]
        own = table[table["metric"] == metric.name].set_index(keys)[values]
        data = data.join(own.set_axis(names, axis=1), on=keys)
        columns += [
            estimate(metric.heading, data, name, signed),
            number("p", data[names[-1]], p_value),
        ]
    sections = [
        f"{place(run, row.dataset, row.model)}, "
        f"{contrast_label(run, row.regime, row.between, row.against)}"
        f"{'' if row.admitted else NOT_ADMITTED}"
        for row in data.itertuples()
    ]
    caption = (
        f"Differences between two classifiers, on the pairs of {counted_rows(run.rows)} that both "
        f"have. {INTERVALS} p is from a paired test, Holm-corrected over the regimes and methods "
        "of each dataset, model and metric."
    )
    refused = refused_in(pd.concat([data[CLASSIFIER], other_side(data)]), results.not_admitted)
    notes = [*admission_notes(run, refused), *method_notes(run, data["method"])]
    briefs = [Brief(caption, without=["Pairs"])]
    yield Table("contrasts", "Contrasts", caption, data, sections, columns, notes, briefs)


def trajectory(results: Results) -> Iterator[Table]:
    run, data = results.description, results.trajectory
    if data.empty:
        return
    data = data[~data["method"].isin(run.sweep_methods)]
    caption = (
        f"Scores at each snapshot, on {CURVES_ROWS}, and accuracy on the whole test split. "
        f"Finished counts the seeds that had stopped, and enter as they ended. {INTERVALS}"
    )
    columns = [
        method_names(results, data),
        number("Step", data["step"], count, is_key=True),
        *_along_a_curve(data),
        number("Finished", data["seeds_finished"], count),
    ]
    yield sectioned(results, "trajectory", "During training", caption, data, columns)


def sweeps(results: Results) -> Iterator[Table]:
    run = results.description
    if (data := sweep_curves(run, results.summary)).empty:
        return
    caption = (
        f"Scores at each point of a sweep, on its {counted_rows(run.rows)}, and accuracy on the "
        f"whole test split. {INTERVALS}"
    )
    points = data["setting"] + "=" + data["value"] + admission_marks(results, data)
    columns = [text("Point", points), method_names(results, data), number("Rows", data["n"], count)]
    sections = [
        ", ".join(filter(None, [place(run, dataset, model), *sweep]))
        for dataset, model, *sweep in data[CURVE].itertuples(index=False)
    ]
    columns += _along_a_curve(data)
    yield Table("sweeps", "Sweeps", caption, data, sections, columns, footnotes(results, data))


def _along_a_curve(data: pd.DataFrame) -> list[Column]:
    scores = [mean(metric, data) for metric in (MASS_ACCURACY, RANK_SCORE)]
    return [number("Accuracy", data["accuracy"], percent), *scores]
