"""The tables of a report. One that would be empty is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan

import pandas as pd

from gecobench.report.table import Column, Table, estimate, number, text
from gecobench.results import bias
from gecobench.results.admission import is_admitted, refused_in
from gecobench.results.contrasts import other_side
from gecobench.results.results import Results
from gecobench.results.run import CLASSIFIER, Run
from gecobench.results.summary import KEYS, budget_curves
from gecobench.results.sweeps import CURVE, sweep_curves
from gecobench.results.wording import (
    ABSENT,
    CURVES_ROWS,
    NOT_ADMITTED,
    admission_notes,
    class_names,
    contrast_label,
    count,
    counted_rows,
    fixed,
    listed,
    method_label,
    method_notes,
    p_value,
    percent,
    place,
    rough,
    several,
    signed,
    tenths,
    variant_pairs,
)
from gecobench.scoring.metrics import (
    EFFECTIVE_WORDS,
    MASS_ACCURACY,
    RANK_SCORE,
    Metric,
    model_free_metrics,
)

_INTERVALS = "Brackets hold 95% bootstrap intervals."
_FEWER_ROWS = "‡"
_HOLM = "p is from a paired test, Holm-corrected on each classifier."
_RMA = (
    "RMA is mean MA over that of the same method on the zero-shot model, on the rows that count "
    "for both; ? marks a zero-shot model that recalls a class no better than chance."
)


def score_tables(results: Results) -> list[Table]:
    """The tables that every run writes."""
    makers = [ranking, leaderboard, overview, _contrasts, _trajectory, _sweeps, _relative]
    makers += [_metrics, _intervals, faithfulness, _budget, _accuracy, sensitivity, _rows]
    return [table for make in makers for table in make(results) if table.sections]


def bias_tables(results: Results) -> list[Table]:
    """The tables that only the complete report has."""
    makers = [_prediction_gaps, _attribution_gaps, _outside_words, _association]
    return [table for make in makers for table in make(results) if table.sections]


def ranking(results: Results) -> Iterator[Table]:
    run, overall = results.description, results.overall
    data, metric = results.ranking(), overall.metric
    if data.empty:
        return
    caption = (
        f"{ranking_caption(results)} Words is the effective number of words that share the mass. "
        f"{_INTERVALS} p is from a paired test, Holm-corrected over all pairs of methods."
    )
    # Three intervals and a difference would not fit on a page.
    beside = [each for each in (RANK_SCORE, MASS_ACCURACY) if each != metric]
    columns = [
        Column("Rank", rank_spans(data), data["rank"].astype(float).tolist()),
        _methods(run, data),
        estimate(metric.heading, data, "score"),
        *((_mean if len(beside) == 1 else _bare_mean)(each, data) for each in beside),
        _bare_mean(EFFECTIVE_WORDS, data),
        *_test(data),
        number("Passes", data["passes"], rough),
    ]
    section = f"Over {_ranked_classifiers(results)}"
    notes = [*ranking_notes(results), *method_notes(run, data["method"])]
    yield Table("ranking", "Ranking", caption, data, [section] * len(data), columns, notes)


def ranking_caption(results: Results) -> str:
    run, overall = results.description, results.overall
    rivals = overall.table["against"].dropna().unique()
    rival = run.title("method", rivals[0]) if len(rivals) == 1 else "the best other ranked method"
    direction = "" if overall.metric.higher_is_better else " (lower is better)"
    return (
        f"Mean {overall.metric.title}{direction} over {_ranked_classifiers(results)},"
        f" on {counted_rows(run.rows)}, and its difference from {rival}. A rank such as 1-3 spans "
        "the methods that cannot be told apart."
    )


def _ranked_classifiers(results: Results) -> str:
    run, accuracy = results.description, results.accuracy
    models = [run.title("model", m) for m in accuracy.loc[accuracy["admitted"], "model"].unique()]
    named = f" of {listed(models)}" if models and not run.is_of_papers_model else ""
    return several(results.overall.classifiers, "classifier") + named


def rank_spans(data: pd.DataFrame) -> list[str]:
    ends = data[["rank_best", "rank_worst"]].astype(float).itertuples(index=False)
    return ["-".join(dict.fromkeys(map(count, both))) for both in ends]


def ranking_notes(results: Results) -> list[str]:
    """The `note` column, with the methods that share a note named together."""
    run, data = results.description, results.ranking()
    noted = data[data["note"] != ""]
    return [
        f"{listed(run.title('method', method) for method in same['method'])}: "
        f"{'not ranked; ' if same['rank'].isna().all() else ''}{note}."
        for note, same in noted.groupby("note", sort=False)
    ]


def leaderboard(results: Results, metric: Metric = MASS_ACCURACY) -> Iterator[Table]:
    run, board = results.description, results.leaderboard(metric=metric)
    if board.empty:
        return
    rival = run.title("method", board["against"].iloc[0])
    caption = (
        f"Mean {metric.title} ({metric.heading}) on {counted_rows(run.rows)}, its difference from "
        f"{rival} on the same rows, and the cost of one sentence. {_INTERVALS} {_HOLM}"
    )
    unranked = ~board["admitted"] | _has_fewer_rows(board)
    columns = [
        number("Rank", board["rank"].mask(unranked), count),
        _methods(run, board),
        number("Rows", board["n"], count),
        _mean(metric, board),
        *_test(board),
        *_costs(board),
    ]
    yield _table(results, "leaderboard", "Leaderboard", caption, board, columns)


def overview(results: Results) -> Iterator[Table]:
    run, scored, metric = results.description, _scored(results), MASS_ACCURACY
    if scored.empty:
        return
    wide = scored.pivot(index=["dataset", "model", "method"], columns="regime", values=metric.mean)
    named = {regime: f"{metric.name}_{regime}" for regime in run.regimes if regime in wide}
    data = run.in_order(wide[list(named)].rename(columns=named).reset_index())
    keys = ["dataset", "model", "method"]
    parts = map(fixed, scored[metric.mean]), _marks(results, scored), _row_marks(scored)
    cells = list(map("".join, zip(*parts, strict=True)))
    written = scored.assign(cell=cells).pivot(index=keys, columns="regime", values="cell")
    written = written.reindex(pd.MultiIndex.from_frame(data[keys])).fillna(ABSENT)
    means = [
        Column(run.title("regime", regime), written[regime].tolist(), data[name].tolist())
        for regime, name in named.items()
    ]
    refused = scored[~scored["admitted"]].groupby(keys)["regime"].agg("; ".join)
    data = data.join(refused.rename("not_admitted"), on=keys)
    caption = f"Mean {metric.title} on {counted_rows(run.rows)}."
    columns = [_methods(run, data), *means]
    table = _table(results, "mass-accuracy", metric.title, caption, data, columns)
    yield replace(table, notes=_notes(results, scored))


def _contrasts(results: Results) -> Iterator[Table]:
    run, table = results.description, results.contrasts()
    table = table[~table["method"].isin(run.sweep_methods)]
    keys, values = (
        [*KEYS, "between", "against", "admitted"],
        ["difference", "low", "high", "p_holm"],
    )
    data = table.loc[table["metric"] == MASS_ACCURACY.name, [*keys, "n"]]
    columns = [_methods(run, data[["method"]]), number("Pairs", data["n"], count)]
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
        f"have. {_INTERVALS} p is from a paired test, Holm-corrected over the regimes and methods "
        "of each dataset, model and metric."
    )
    refused = refused_in(pd.concat([data[CLASSIFIER], other_side(data)]), results.not_admitted)
    notes = [*admission_notes(run, refused), *method_notes(run, data["method"])]
    yield Table("contrasts", "Contrasts", caption, data, sections, columns, notes)


def _trajectory(results: Results) -> Iterator[Table]:
    run, data = results.description, results.trajectory
    if data.empty:
        return
    data = data[~data["method"].isin(run.sweep_methods)]
    caption = (
        f"Scores at each snapshot, on {CURVES_ROWS}, and accuracy on the whole test split. "
        f"Finished counts the seeds that had stopped, and enter as they ended. {_INTERVALS}"
    )
    columns = [
        _methods(run, data),
        number("Step", data["step"], count),
        *_along_a_curve(data),
        number("Finished", data["seeds_finished"], count),
    ]
    yield _table(results, "trajectory", "During training", caption, data, columns)


def _sweeps(results: Results) -> Iterator[Table]:
    run = results.description
    if (data := sweep_curves(run, results.summary)).empty:
        return
    caption = (
        f"Scores at each point of a sweep, on its {counted_rows(run.rows)}, and accuracy on the "
        f"whole test split. {_INTERVALS}"
    )
    points = data["setting"] + "=" + data["value"] + _marks(results, data)
    columns = [text("Point", points), _methods(run, data), number("Rows", data["n"], count)]
    sections = [
        ", ".join(filter(None, [place(run, dataset, model), *sweep]))
        for dataset, model, *sweep in data[CURVE].itertuples(index=False)
    ]
    columns += _along_a_curve(data)
    yield Table("sweeps", "Sweeps", caption, data, sections, columns, _notes(results, data))


def _along_a_curve(data: pd.DataFrame) -> list[Column]:
    scores = [_mean(metric, data) for metric in (MASS_ACCURACY, RANK_SCORE)]
    return [number("Accuracy", data["accuracy"], percent), *scores]


def _relative(results: Results) -> Iterator[Table]:
    run, scored = results.description, _scored(results)
    values = ["rma_n", "rma", "rma_low", "rma_high", "rma_p", "rma_p_holm", "rma_unreliable"]
    trained = scored["rma"].notna() & (scored["regime"] != run.zero_shot_regime)
    data = scored.loc[trained, [*KEYS, *values]]
    caption = f"{_RMA} {_INTERVALS} p is from a test against 1, Holm-corrected on each classifier."
    columns = [
        _methods(run, data),
        number("Rows", data["rma_n"], count),
        _with_doubts(estimate("RMA", data, "rma"), data),
        number("p", data["rma_p_holm"], p_value),
    ]
    yield _table(results, "rma", "Relative Mass Accuracy", caption, data, columns)


def _with_doubts(rma: Column, data: pd.DataFrame) -> Column:
    doubtful = data["rma_unreliable"] & data["rma"].notna()
    return replace(rma, cells=[c + "?" * flag for c, flag in zip(rma.cells, doubtful, strict=True)])


def _metrics(results: Results) -> Iterator[Table]:
    run, data = results.description, _scored(results)
    caption = f"Scores on {counted_rows(run.rows)}. {_RMA}"
    others = [each for each in model_free_metrics() if each != MASS_ACCURACY and each.mean in data]
    caption += _abbreviations(others)
    columns = [
        _methods(run, data),
        number("Mean MA", data[MASS_ACCURACY.mean]),
        number("Median MA", data[MASS_ACCURACY.median]),
        _with_doubts(number("RMA", data["rma"]), data),
        number("RMA rows", data["rma_n"], count),
        number("MA / Pattern", data["rma_pattern"]),
        *(_bare_mean(metric, data) for metric in others),
    ]
    yield _table(results, "metrics", "Other metrics", caption, data, columns)


def _intervals(results: Results) -> Iterator[Table]:
    """The user's metrics have a table of their own, so that each fits on a page."""
    run, data = results.description, _scored(results)
    others = [each for each in run.metrics_in(data, reads_model=False) if each != MASS_ACCURACY]
    users = [each for each in others if each.name in run.users_metrics]
    parts = {
        ("intervals", "Other metrics with intervals"): [
            each for each in others if each not in users
        ],
        ("your-metrics", "Your metrics"): users,
    }
    for (name, heading), metrics in parts.items():
        caption = f"Means on {counted_rows(run.rows)}. {_INTERVALS}{_abbreviations(metrics)}"
        columns = [(_bare_mean if m == EFFECTIVE_WORDS else _mean)(m, data) for m in metrics]
        if columns:
            yield _table(results, name, heading, caption, data, [_methods(run, data), *columns])


def _abbreviations(metrics: Sequence[Metric]) -> str:
    short = (each for each in metrics if each.heading.lower() != each.title.lower())
    return "".join(f" {each.heading} is {each.title}." for each in short)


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
    yield _table(results, "faithfulness", "Correctness and faithfulness", caption, data, columns)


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
    yield _table(results, "budget", "Score against budget", caption, data, columns)


def _accuracy(results: Results) -> Iterator[Table]:
    run, data = results.description, results.accuracy

    def recalls(row: dict) -> str:
        classes = enumerate(run.datasets[row["dataset"]].classes)
        tested = [(name, row.get(f"recall_{target}", nan)) for target, name in classes]
        return ", ".join(f"{name} {percent(value)}" for name, value in tested if pd.notna(value))

    columns = [
        _regimes(results, data),
        number("Seeds", data["seeds"], count),
        number("Accuracy", data["accuracy"], percent),
        text("Recall", map(recalls, data.to_dict("records"))),
    ]
    caption = "Accuracy on the whole test split, pooled over seeds."
    yield _table(results, "accuracy", "Accuracy", caption, data, columns, CLASSIFIER[:2])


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
        yield _table(results, "sensitivity-prediction", heading, caption, data, columns)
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
        yield _table(results, "sensitivity-attribution", heading, caption, data, columns)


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
    yield _table(results, "rows", "Rows used", caption, data, [_methods(run, data), *counts])


def _prediction_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.prediction_gaps(results)
    caption = (
        "The difference between two variants of a sentence in the probability of their own class, "
        f"on the whole test split. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_regimes(results, data), _variants(run, data), pairs, *_test(data)]
    heading = "Predictions between variants"
    yield _table(results, "variants-prediction", heading, caption, data, columns, CLASSIFIER[:2])


def _attribution_gaps(results: Results) -> Iterator[Table]:
    run, data = results.description, bias.attribution_gaps(results)
    caption = (
        "The difference in Mass Accuracy between two variants of a sentence, on "
        f"{counted_rows(run.rows)}. {_INTERVALS} {_HOLM}"
    )
    pairs = number("Pairs", data["n_paired"], count)
    columns = [_methods(run, data), _variants(run, data), pairs, *_test(data)]
    heading = "Attributions between variants"
    yield _table(results, "variants-attribution", heading, caption, data, columns)


def _outside_words(results: Results) -> Iterator[Table]:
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
    yield _table(results, "outside-words", "Words outside the mask", caption, data, columns)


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
    yield _table(results, "association", "Word-label association", caption, data, columns)


def _scored(results: Results) -> pd.DataFrame:
    summary = results.summary
    return summary[(summary["n"] > 0) & ~summary["method"].isin(results.description.sweep_methods)]


def _table(
    results: Results,
    name: str,
    heading: str,
    caption: str,
    data: pd.DataFrame,
    columns: Sequence[Column],
    under: Sequence[str] = CLASSIFIER,
) -> Table:
    run, marks = results.description, _marks(results, data)
    keys = data[[axis for axis in under if axis in data]].itertuples(index=False)
    sections = [place(run, *key) for key in keys]
    if "regime" in data:
        data = data.assign(admitted=is_admitted(data, results.not_admitted))
        if "regime" in under:
            sections = [section + mark for section, mark in zip(sections, marks, strict=True)]
    return Table(name, heading, caption, data, sections, columns, _notes(results, data))


def _notes(results: Results, data: pd.DataFrame) -> list[str]:
    run, refused = results.description, refused_in(data, results.not_admitted)
    fewer = [f"{_FEWER_ROWS} Scored on fewer rows than another method, so not comparable with it."]
    notes = [*admission_notes(run, refused), *(fewer if _has_fewer_rows(data).any() else [])]
    return [*notes, *method_notes(run, data.get("method", []))]


def _marks(results: Results, data: pd.DataFrame) -> list[str]:
    admitted = is_admitted(data, refused_in(data, results.not_admitted))
    return ["" if each else NOT_ADMITTED for each in admitted]


def _row_marks(data: pd.DataFrame) -> list[str]:
    return [_FEWER_ROWS * fewer for fewer in _has_fewer_rows(data)]


def _has_fewer_rows(data: pd.DataFrame) -> pd.Series:
    if not {*KEYS, "n"} <= set(data):
        return pd.Series(False, index=data.index)
    return data["n"] < data.groupby(CLASSIFIER)["n"].transform("max")


def _methods(run: Run, data: pd.DataFrame) -> Column:
    labels = {method: method_label(run, method) for method in data["method"].unique()}
    marked = zip(data["method"], _row_marks(data), strict=True)
    return text("Method", (labels[method] + mark for method, mark in marked))


def _regimes(results: Results, data: pd.DataFrame) -> Column:
    marked = zip(data["regime"], _marks(results, data), strict=True)
    return text("Regime", (results.description.title("regime", r) + mark for r, mark in marked))


def _variants(run: Run, data: pd.DataFrame) -> Column:
    return text("Variants", variant_pairs(run, data))


def _mean(metric: Metric, data: pd.DataFrame) -> Column:
    return estimate(metric.heading, data, metric.name)


def _bare_mean(metric: Metric, data: pd.DataFrame) -> Column:
    return number(metric.heading, data[metric.mean], tenths if metric == EFFECTIVE_WORDS else fixed)


def _costs(data: pd.DataFrame) -> list[Column]:
    return [number(cost.capitalize(), data[cost], rough) for cost in ("passes", "seconds")]


def _test(data: pd.DataFrame) -> list[Column]:
    return [
        estimate("Difference", data, "difference", signed),
        number("p", data["p_holm"], p_value),
    ]
