"""Tables that put the methods in order: over all classifiers, and on each."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gecobench.report.column import Column, estimate, number
from gecobench.report.table import Brief, Table
from gecobench.report.tables.parts import (
    HOLM,
    INTERVALS,
    abbreviations,
    bare_mean,
    best,
    costs,
    has_fewer_rows,
    mean,
    method_names,
    paired_test,
    sectioned,
    with_best,
)
from gecobench.results.results import Results
from gecobench.results.wording import (
    count,
    counted_rows,
    listed,
    method_notes,
    rough,
    several,
)
from gecobench.scoring.metrics import (
    EFFECTIVE_WORDS,
    MASS_ACCURACY,
    RANK_SCORE,
    Metric,
)

_TEST = ("Difference", "p")
_SPANS = "A rank such as 1-3 spans the methods that cannot be told apart"


def ranking(results: Results) -> Iterator[Table]:
    run, overall = results.description, results.overall
    data, metric = results.ranking(), overall.metric
    if data.empty:
        return
    ranked = data["rank"].notna().tolist()

    def marked(column: Column, of: Metric) -> Column:
        return best(column, of, ranked, [0] * len(data))

    beside = [each for each in (RANK_SCORE, MASS_ACCURACY) if each != metric]
    # Three intervals and a difference would not fit on any page.
    written = mean if len(beside) == 1 else bare_mean
    columns = [
        Column("Rank", rank_spans(data), data["rank"].astype(float).tolist(), is_key=True),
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
    yield Table("ranking", "Ranking", caption, data, sections, columns, notes, briefs)


def ranking_caption(results: Results) -> str:
    run = results.description
    rivals = results.ranking()["against"].dropna().unique()
    rival = run.title("method", rivals[0]) if len(rivals) == 1 else "the best other ranked method"
    return f"{_what_is_ranked(results)}, and its difference from {rival}. {_SPANS}."


def _what_is_ranked(results: Results) -> str:
    metric, rows = results.overall.metric, counted_rows(results.description.rows)
    direction = "" if metric.higher_is_better else " (lower is better)"
    return f"Mean {metric.title}{direction} over {_ranked_classifiers(results)}, on {rows}"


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
    scores = f"Mean {metric.title} ({metric.heading}) on {counted_rows(run.rows)}"
    unranked = ~board["admitted"] | has_fewer_rows(results, board)
    caption = (
        f"{scores}, its difference from {rival} on the same rows, and the cost of one sentence. "
        f"{INTERVALS} {HOLM}"
    )
    columns = [
        number("Rank", board["rank"].mask(unranked), count, is_key=True),
        method_names(results, board),
        number("Rows", board["n"], count),
        with_best(results, board, metric, mean(metric, board)),
        *paired_test(board),
        *costs(board),
    ]
    table = sectioned(results, "leaderboard", "Leaderboard", caption, board, columns)
    brief = Brief(f"{scores}. {INTERVALS}", without=["Rows", *_TEST, "Passes", "Seconds"])
    yield replace(table, briefs=[brief])
