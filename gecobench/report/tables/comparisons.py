"""Tables that compare: methods overall, by task and on each classifier, and then regimes."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gecobench.report.column import Column, estimate, number, text
from gecobench.report.table import Brief, Table
from gecobench.report.tables.parts import (
    HOLM,
    INTERVALS,
    abbreviations,
    admission_marks,
    bare_mean,
    best,
    costs,
    exclusion_notes,
    footnotes,
    mean,
    method_names,
    paired_test,
    sectioned,
    with_best,
)
from gecobench.report.wording import (
    CURVES_ROWS,
    NOT_ADMITTED,
    admission_notes,
    by_task_caption,
    contrast_label,
    counted_rows,
    method_notes,
    part_title,
    rank_spans,
)
from gecobench.results.record import CLASSIFIER
from gecobench.results.regimes import CURVE, other_side, sweep_curves
from gecobench.results.results import Outcome
from gecobench.results.summary import KEYS, refused_in
from gecobench.scoring.metrics import DECOY_AUC, EFFECTIVE_WORDS, MASS_ACCURACY, RANK_SCORE, Metric
from gecobench.text import (
    count,
    hundredths,
    listed,
    p_value,
    percent,
    rough,
    several,
    signed,
)

_TEST = ("Difference", "p")
_SPANS = "A rank such as 1-3 spans the methods that cannot be told apart"


def ranking(results: Outcome) -> Table | None:
    run, overall = results.description, results.overall
    data, metric = results.ranking(), overall.metric
    if data.empty:
        return None
    ranked = data["rank"].notna().tolist()

    def marked(column: Column, of: Metric) -> Column:
        return best(column, of, ranked, [0] * len(data))

    beside = [each for each in (RANK_SCORE, MASS_ACCURACY) if each != metric]
    # Three intervals and a difference would not fit on any page.
    written = mean if len(beside) == 1 else bare_mean
    columns = [
        _ranks(data),
        method_names(results, data),
        marked(estimate(metric.heading, data, "score"), metric),
        *(marked(written(each, data), each) for each in beside),
        bare_mean(EFFECTIVE_WORDS, data),
        *paired_test(data),
        number("Passes", data["passes"], rough),
    ]
    compared = ranking_caption(results)
    tested = f"{INTERVALS} p is from a paired test, Holm-corrected over all pairs of methods."
    caption = f"{compared} Words is the effective number of words that share the mass. {tested}"
    short = f"{_what_is_ranked(results)}. {_SPANS} (paired tests, Holm-corrected). {INTERVALS}"
    others, minor = [each.heading for each in beside], [EFFECTIVE_WORDS.heading, "Passes"]
    briefs = [
        Brief(caption, without_interval=others),
        Brief(f"{compared} {tested}", minor, others),
        Brief(short + abbreviations(beside[-1:]), [*minor, *_TEST, *others[:-1]], others),
        Brief(short, [*minor, *_TEST, *others]),
    ]
    sections = [f"Over {_ranked_classifiers(results)}"] * len(data)
    notes = [*ranking_notes(results), *method_notes(run, data["method"])]
    return Table("ranking", "Ranking", caption, data, sections, columns, notes, briefs)


def ranking_caption(results: Outcome) -> str:
    run = results.description
    rivals = results.ranking()["against"].dropna().unique()
    rival = run.title("method", rivals[0]) if len(rivals) == 1 else "the best other ranked method"
    return f"{_what_is_ranked(results)}, and its difference from {rival}. {_SPANS}."


def _what_is_ranked(results: Outcome) -> str:
    metric, rows = results.overall.metric, counted_rows(results.description.rows)
    direction = "" if metric.higher_is_better else " (lower is better)"
    return f"Mean {metric.title}{direction} over {_ranked_classifiers(results)}, on {rows}"


def _ranked_classifiers(results: Outcome) -> str:
    run, accuracy = results.description, results.accuracy
    models = [run.title("model", m) for m in accuracy.loc[accuracy["admitted"], "model"].unique()]
    named = f" of {listed(models)}" if models and not run.is_of_papers_model else ""
    return several(results.overall.classifiers, "classifier") + named


def _ranks(data: pd.DataFrame) -> Column:
    return Column("Rank", rank_spans(data), data["rank"].astype(float).tolist(), is_key=True)


def ranking_notes(results: Outcome) -> list[str]:
    """The `note` column, with the methods that share a note named together."""
    run, data = results.description, results.ranking()
    noted = data[data["note"] != ""]
    return [
        f"{listed(run.title('method', method) for method in same['method'])}: "
        f"{'not ranked; ' if same['rank'].isna().all() else ''}{note}."
        for note, same in noted.groupby("note", sort=False)
    ]


def leaderboard(results: Outcome) -> Table | None:
    run, board = results.description, results.leaderboard()
    metric = run.rank_by
    if board.empty:
        return None
    rival = run.title("method", board["against"].iloc[0])
    scores = f"Mean {metric.title} on {counted_rows(run.rows)}"
    caption = (
        f"{scores}, its difference from {rival} on the same rows, and the cost of one sentence. "
        f"{_SPANS}. {INTERVALS} {HOLM}"
    )
    beside = [] if metric == MASS_ACCURACY else [MASS_ACCURACY]
    columns = [
        _ranks(board),
        method_names(results, board),
        with_best(results, board, metric, mean(metric, board)),
        number("Rows", board["n"], count),
        *paired_test(board),
        *costs(board),
        *(bare_mean(each, board) for each in beside),
    ]
    table = sectioned(results, "Leaderboard", caption + abbreviations(beside), board, columns)
    minor = ["Rows", *_TEST, "Passes", "Seconds", *(each.heading for each in beside)]
    notes = [*exclusion_notes(results, board["method"]), *table.notes]
    return replace(table, notes=notes, briefs=[Brief(f"{scores}. {_SPANS}. {INTERVALS}", minor)])


def by_task(results: Outcome) -> Table | None:
    run, overall = results.description, results.overall
    if not (run.has_several_tasks and overall.classifiers):
        return None
    ranking = results.ranking()
    data = ranking.filter(regex="^(rank|method|score|p_holm|twin_test.*|task_.*|model_.*)$")
    ranked = data["rank"].notna().tolist()

    def scores(heading: str, column: str) -> Column:
        return best(number(heading, data[column]), overall.metric, ranked, [0] * len(data))

    columns = [
        _ranks(ranking),
        method_names(results, data),
        scores("Overall", "score"),
        *(scores(run.title("model", m), f"model_{m}") for m in run.models if f"model_{m}" in data),
        *(scores(part_title(run, part), f"task_{part}") for part in overall.by_part),
    ]
    if has_twins := data["twin_test"].notna().any():
        columns.append(number("Twin test", data["twin_test"], hundredths))
    caption = by_task_caption(run, overall.metric.title, has_twins=has_twins)
    sections = [f"Over {several(overall.by_part.shape[1], 'task')}"] * len(data)
    notes = [*ranking_notes(results), *method_notes(run, data["method"])]
    return Table("suite", "Ranking by task", caption, data, sections, columns, notes)


def decoys(results: Outcome) -> Table | None:
    run, scores = results.description, results.overall.against_decoys
    if scores.empty:
        return None
    data = results.ranking()[["rank", "method"]].join(scores.add_prefix("task_"), on="method")
    ranked = data["rank"].notna().tolist()
    columns = (number(part_title(run, part), data[f"task_{part}"]) for part in scores)
    marked = [best(column, DECOY_AUC, ranked, [0] * len(data)) for column in columns]
    caption = (
        f"How often a masked word outscores a decoy, on {counted_rows(run.rows)}. The other words"
        " do not count, so a list of all planted words gets 0.5, as chance does."
    )
    sections = [DECOY_AUC.heading] * len(data)
    notes = [*ranking_notes(results), *method_notes(run, data["method"])]
    columns_shown = [method_names(results, data), *marked]
    return Table("decoys", "Against the decoys", caption, data, sections, columns_shown, notes)


def task_orders(results: Outcome) -> Table | None:
    run, overall = results.description, results.overall
    if (
        not run.has_several_tasks
        or len(taus := overall.order_correlations) < 2
        or len(overall.ties) < 3
    ):
        return None
    data = pd.DataFrame({"task": taus.index}).join(taus.add_prefix("task_"), on="task")
    columns = [
        text("Task", (part_title(run, part) for part in taus)),
        *(number(part_title(run, part), taus[part], hundredths) for part in taus),
    ]
    caption = (
        f"Kendall's tau between two tasks' orders of all {len(overall.ties)} ranked methods: 1 is "
        "the same order, 0 an unrelated one, and −1 the reverse."
    )
    sections = ["Kendall's tau"] * len(data)
    return Table("task-orders", "How far the tasks agree", caption, data, sections, columns)


def contrasts(results: Outcome) -> Table | None:
    run, table = results.description, results.contrasts()
    table = table[~table["method"].isin(run.sweep_methods)]
    keys = [*KEYS, "between", "against", "admitted"]
    sides = ["accuracy", "accuracy_against", "steps", "steps_against"]
    values = ["difference", "low", "high", "p_holm"]
    data = table.loc[table["metric"] == MASS_ACCURACY.name, [*keys, "n", *sides]]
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
        f"{run.place(row.dataset, row.model)}, "
        f"{contrast_label(run, row.regime, row.between, row.against)}"
        f"{'' if row.admitted else NOT_ADMITTED}, {_both_sides(row)}"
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
    return Table("contrasts", "Contrasts", caption, data, sections, columns, notes, briefs)


def _both_sides(row: Any) -> str:
    accuracy = f"accuracy {percent(row.accuracy)} against {percent(row.accuracy_against)}"
    if not row.steps + row.steps_against > 0:  # Nothing was trained, or the steps are not known.
        return accuracy
    return f"{accuracy}, {row.steps:,.0f} steps against {row.steps_against:,.0f}"


def trajectory(results: Outcome) -> Table | None:
    run, data = results.description, results.trajectory
    if data.empty:
        return None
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
    return sectioned(results, "During training", caption, data, columns)


def sweeps(results: Outcome) -> Table | None:
    run = results.description
    if (data := sweep_curves(run, results.summary)).empty:
        return None
    caption = (
        f"Scores at each point of a sweep, on its {counted_rows(run.rows)}, and accuracy on the "
        f"whole test split. {INTERVALS}"
    )
    points = data["setting"] + "=" + data["value"] + admission_marks(results, data)
    columns = [text("Point", points), method_names(results, data), number("Rows", data["n"], count)]
    sections = [
        ", ".join(filter(None, [run.place(dataset, model), *sweep]))
        for dataset, model, *sweep in data[CURVE].itertuples(index=False)
    ]
    columns += _along_a_curve(data)
    return Table("sweeps", "Sweeps", caption, data, sections, columns, footnotes(results, data))


def _along_a_curve(data: pd.DataFrame) -> list[Column]:
    scores = [mean(metric, data) for metric in (MASS_ACCURACY, RANK_SCORE)]
    return [number("Accuracy", data["accuracy"], percent), *scores]
