"""What a run found, and what a reader must know before quoting it, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from math import isnan

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gecobench.migrations.runs import old_definitions
from gecobench.report.wording import (
    admission_notes,
    is_papers_task,
    method_label,
    method_notes,
    reference_notes,
    seed_notes,
)
from gecobench.results.bias import attribution_gaps, prediction_sensitivity, top_words_at_ends
from gecobench.results.ranking import Ranking, choose_rival, unchecked
from gecobench.results.record import CLASSIFIER, FLOOR, GROWING, PAPERS_MODEL, Run
from gecobench.results.results import Outcome
from gecobench.results.summary import is_admitted
from gecobench.scoring.metrics import EFFECTIVE_WORDS, MASS_ACCURACY, RANK_SCORE
from gecobench.scoring.statistics import holm
from gecobench.text import (
    SIGNIFICANT,
    Form,
    fixed,
    listed,
    p_value,
    percent,
    several,
    signed,
    with_interval,
)


def verdict(results: Outcome) -> list[str]:
    """Say which method leads, how each of the user's fares, and which leads are only sharpness."""
    run, ranking = results.description, results.overall
    if ranking.table.empty:
        return []
    if not ranking.classifiers:
        lacking = "No method is ranked, as no classifier has learnt its task and has rows to score."
        return [lacking, *_shortcuts(results)]
    lines = ranking.table.set_index("method", drop=False)
    own = [name for name in lines.index if not run.methods[name].built_in]
    return [
        *_at_chance(run, lines.loc[own]),
        _leader(run, ranking),
        *(_of_method(run, ranking, lines.loc[name]) for name in own),
        *_shortcuts(results),
        *_one_seed(run, ranking),
        *_between_tasks(run, ranking),
        *_sharpness(run, ranking, lines, own),
    ]


def _at_chance(run: Run, lines: pd.DataFrame) -> Iterator[str]:
    for method, line in lines[lines[RANK_SCORE.mean].notna()].iterrows():
        if not line[RANK_SCORE.low] > 0:
            yield (
                f"{run.title('method', str(method))} is not shown to beat chance: its rank score "
                f"is {with_interval(*line[RANK_SCORE.estimate])}, and a random order gets 0."
            )


def _shortcuts(results: Outcome) -> Iterator[str]:
    run, table = results.description, results.accuracy
    if "original_accuracy" not in table:
        return
    for row in table.dropna(subset="original_accuracy").itertuples():
        remedy = (
            "" if row.admitted else " To admit it, train longer or build with a larger --share."
        )
        yield (
            f"The classifier ({run.place(row.dataset, row.model, row.regime)}) follows the shortcut"
            f" on {percent(row.accuracy)} of the planted rows, and is right on"
            f" {percent(row.original_accuracy)} of the original ones.{remedy}"
        )


def _one_seed(run: Run, ranking: Ranking) -> Iterator[str]:
    single = [run.title("dataset", name) for name, seeds in run.training_runs.items() if seeds == 1]
    if not single:
        return
    if len(single) < len(run.training_runs):
        opening = f"With one seed on {listed(single)}, that part of this verdict is about those"
        opening += " classifiers"
    else:
        these = "this classifier" if ranking.classifiers == 1 else "these classifiers"
        opening = f"With one seed, this verdict is about {these}"
    yield f"{opening} only. Another training run may order the methods otherwise."


def _leader(run: Run, ranking: Ranking) -> str:
    if not ranking.ties:
        return "No method is ranked, as none both explains the classifiers and covers them all."
    first = ranking.table.iloc[0]
    name, tied = run.title("method", first["method"]), ranking.ties[first["method"]]
    score = with_interval(*first[["score", "score_low", "score_high"]])
    over = f"{ranking.metric.title} over {several(ranking.classifiers, 'classifier')}"
    if len(ranking.ties) == 1:
        return f"{name} is the only ranked method, with {score} in {over}."
    end = f"but cannot be told apart from {_titles(run, tied)}" if tied else "ahead of all others"
    return f"{name} ranks first of {len(ranking.ties)} methods by {over}, with {score}, {end}."


def _of_method(run: Run, ranking: Ranking, line: pd.Series) -> str:
    method = line["method"]
    name, margin = run.title("method", method), _margin(run, ranking, line)
    doubt = f"; it {doubt}" if (doubt := unchecked(run, method)) else ""
    if method in ranking.ties:
        place = f"{name} ranks {line['rank']} of {len(ranking.ties)}"
        return f"{place} and {margin}{doubt}." if margin else f"{place}{doubt}."
    opening = f"{name} is not ranked, as it {listed(ranking.obstacles[method])}"
    only_lacks_rows = method not in ranking.barred
    return f"{opening}{f'; on those it {margin}' if margin and only_lacks_rows else ''}{doubt}."


def _margin(run: Run, ranking: Ranking, line: pd.Series) -> str | None:
    """Return how a method stands to its rival, as in "is better than LIME (...)"."""
    if isnan(line["difference"]):
        return None
    rival, p = run.title("method", line["against"]), line["p_holm"]
    if line["against"] == next((m for m in ranking.ties if m != line["method"]), None):
        rival = f"its best rival, {rival}"
    better = ranking.metric.sign * line["difference"] > 0
    stands = f"is {'better' if better else 'worse'} than"
    low, high = line["difference_low"], line["difference_high"]
    difference = with_interval(line["difference"], low, high, signed)
    test = "" if isnan(p) else f", corrected p {'' if p < 0.001 else '= '}{p_value(p)}"
    relation = stands if p < SIGNIFICANT else "cannot be told apart from"
    return f"{relation} {rival} ({difference} in {ranking.metric.title}{test})"


def _between_tasks(run: Run, ranking: Ranking) -> Iterator[str]:
    if not run.has_several_tasks:
        return
    table = ranking.order_correlations
    pairs = pd.Series([table.at[pair] for pair in combinations(table, 2)], dtype=float).dropna()
    if len(pairs):
        extent = (
            f" on average, from {pairs.min():.2f} to {pairs.max():.2f}" if len(pairs) > 1 else ""
        )
        yield (
            f"The tasks' orders of the methods agree with a Kendall's tau of {pairs.mean():.2f}"
            f"{extent} (1 is the same order, and 0 an unrelated one)."
        )


def _sharpness(run: Run, ranking: Ranking, lines: pd.DataFrame, own: list[str]) -> Iterator[str]:
    """Say where the leader in Mass Accuracy, or a user's method, leads only by sharpness."""
    leader = lines.loc[list(ranking.ties), MASS_ACCURACY.mean].nlargest(1).index
    words = lines[EFFECTIVE_WORDS.name]
    for method in dict.fromkeys([*leader, *own]):
        if flatter := ranking.only_sharper.get(method):
            yield (
                f"The lead of {run.title('method', method)} over {_titles(run, flatter)} in "
                f"{MASS_ACCURACY.title} is only sharpness: it puts its mass on fewer words "
                f"({words[method]:.1f} against {words[flatter].min():.1f}"
                f"{' or more' if len(flatter) > 1 else ''}), and orders them no better."
            )


def _titles(run: Run, methods: Iterable[str]) -> str:
    return listed(run.title("method", method) for method in methods)


_TEST = f"paired, Holm-corrected p<{SIGNIFICANT}"
_MOST_OF_A_GAIN = _NEARLY_ALWAYS = 0.9
_FEWEST_ROWS = 4
_CONTRASTED = (MASS_ACCURACY, RANK_SCORE)
_DIRECTIONS = {"higher": 1, "lower": -1}


def findings(results: Outcome, *, complete: bool = False) -> list[str]:
    """Return the findings that stand beside the verdict; if `complete`, also on the variants."""
    makers = [_leaders, _floor, _training, _accuracy, _sensitivity]
    found = [sentence for make in makers for sentence in make(results)]
    return [*found, *_variants(results)] if complete else found


def _leaders(results: Outcome) -> Iterator[str]:
    """On how many classifiers the leader of the ranking is best."""
    run, board = results.description, _ranked(results, results.whole.leaderboard())
    classifiers = board.groupby(CLASSIFIER)
    if classifiers.ngroups < 2 or board["method"].nunique() < 2:
        return
    first = board[board["rank"] == classifiers["rank"].transform("min")]
    alone = first[~first.duplicated(CLASSIFIER, keep=False)]
    best, of = f"the best mean {run.rank_by.title}", several(classifiers.ngroups, "classifier")
    if alone.empty:
        yield f"Several methods share {best} on each of the {of}."
        return
    leader = next(iter(results.overall.ties))
    name, times = method_label(run, leader), (alone["method"] == leader).sum()
    if times == classifiers.ngroups:
        yield f"{name} has {best} on all {of}."
    else:
        shared = classifiers.ngroups - len(alone)
        ties = f" On {shared}, several methods share it." if shared else ""
        yield f"{name} ranks first overall, and has {best} on {times} of {of}.{ties}"


def _floor(results: Outcome) -> Iterator[str]:
    """Which methods do no better than chance: the worst of them, and any of the user's."""
    if FLOOR not in results.whole.leaderboard()["method"].to_numpy():
        return
    run, board = results.description, _ranked(results, results.whole.leaderboard(FLOOR))
    if (tested := board[board["p_holm"].notna()]).empty:
        return
    # The rival is fixed here, so the correction need not count the other pairs.
    failed = tested[~_is_ahead(run, tested, tested.groupby(CLASSIFIER)["p"].transform(holm))]
    beat = f"a random attribution in {run.rank_by.title}"
    if failed.empty:
        yield f"Every ranked method beats {beat} on every classifier."
        return
    counts = failed["method"].value_counts(sort=False)
    times = counts.max()
    names = [method_label(run, name) for name in run.methods if counts.get(name) == times]
    classifiers = tested.groupby(CLASSIFIER).ngroups
    on = f"On {times} of {classifiers} classifiers, " if classifiers > 1 else ""
    text = f"{on}{listed(names)} {'is' if len(names) == 1 else 'are'} not shown to beat {beat}."
    if len(fewer := counts[counts < times]):
        own = [
            f"{method_label(run, m)} on {n}"
            for m, n in fewer.items()
            if not run.methods[m].built_in
        ]
        text += f" The same holds less often for {several(len(fewer), 'other method')}"
        text += f" ({listed(own)})." if own else "."
    if classifiers > 1:  # One classifier's rows may be too few to show even a large lead.
        overall = results.using(against=FLOOR).overall.table.dropna(subset="rank")
        if _is_ahead(run, overall, holm(overall["p"])).all():
            text += " Over all classifiers together, every ranked method beats it."
    yield text


def _is_ahead(run: Run, lines: pd.DataFrame, corrected: ArrayLike) -> pd.Series:
    return (run.rank_by.sign * lines["difference"] > 0) & np.less(corrected, SIGNIFICANT)


def _training(results: Outcome) -> Iterator[str]:
    """The regimes and models on which most comparisons are significant, and in one direction."""
    run = results.description
    for reference, between, tests in _contrasted(results):
        sides = defaultdict(list)
        for side, own in tests.groupby(between, sort=False):
            for word, sign in _DIRECTIONS.items():
                shares = (own["sign"] == sign).groupby(own["metric"]).mean()
                if moved := tuple(m.title for m in _CONTRASTED if shares.get(m.name, 0) > 0.5):
                    sides[word, moved].append(run.title(between, side))
        parts = [
            f"{word} on {listed(names)} "
            f"(in {listed(moved)}{' alone' if len(moved) < len(_CONTRASTED) else ''})"
            for (word, moved), names in sides.items()
        ]
        cause = "How the model is trained" if between == "regime" else "The model"
        yield (
            f"{cause} matters. Compared with {reference}, scores are mostly {listed(parts)}."
            if parts
            else f"Compared with {reference}, no other {between} is shown to raise or lower most "
            "methods' scores."
        )


def contrasts(results: Outcome) -> Iterator[str]:
    """How many tests find each regime or model to make attributions more correct, or less."""
    run = results.description
    for reference, between, tests in _contrasted(results):
        parts = [
            f"{metric.title} is {_directions(run, some, between)}"
            for metric in _CONTRASTED
            if len(some := tests[tests["metric"] == metric.name])
        ]
        each = "method and dataset" if between == "regime" else "method, dataset and regime"
        yield f"Against {reference}, with a test for each {each} ({_TEST}), {'. The '.join(parts)}."


def _contrasted(results: Outcome) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For the regimes of each model, and for the models: the reference, the axis and the tests."""
    run, table = results.description, results.contrasts()
    table = table[table["admitted"] & table["p_holm"].notna() & run.model_based(table)]
    table = table.assign(sign=np.sign(table["difference"]).where(table["p_holm"] < SIGNIFICANT, 0))
    scope = table["model"].where(table["between"] == "regime", "")
    for (between, model, against), own in table.groupby(["between", scope, "against"], sort=False):
        of_model = f" of {run.title('model', model)}" if model and run.has_several_models else ""
        yield run.title(between, against) + of_model, between, own


def _directions(run: Run, tests: pd.DataFrame, between: str) -> str:
    signs = tests.groupby(between, sort=False)["sign"]
    by_side = {run.title(between, name): own for name, own in signs}
    found = {
        word: [
            f"{side} ({(own == sign).sum()} of {len(own)})"
            for side, own in by_side.items()
            if (own == sign).any()
        ]
        for word, sign in _DIRECTIONS.items()
    }
    found["not shown to differ"] = [side for side, own in by_side.items() if not own.any()]
    return "; ".join(f"{word} on {listed(sides)}" for word, sides in found.items() if sides)


def arrivals(results: Outcome) -> Iterator[str]:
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
            f"Over {several(last['step'], 'step')} on {run.place(*classifier)}, accuracy goes "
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


def _accuracy(results: Outcome) -> Iterator[str]:
    run = results.description
    ends = [
        f"{percent(row.accuracy)} ({run.place(row.dataset, row.model, row.regime)})"
        for row in _admitted(results, results.accuracy).sort_values("accuracy").itertuples()
    ]
    if ends:
        span = f"ranges from {ends[0]} to {ends[-1]}" if len(ends) > 1 else f"is {ends[0]}"
        yield f"Test accuracy {span}."


def _sensitivity(results: Outcome) -> Iterator[str]:
    run, table = results.description, prediction_sensitivity(results)
    if table.empty:
        return
    for (dataset, model, _), pairs in table.groupby(CLASSIFIER, sort=False):
        worst, largest = pairs.loc[pairs["changed"].idxmax()], pairs["difference"].abs().max()
        classes = run.datasets[dataset].classes
        yield (
            f"On {run.place(dataset)}, {run.title('model', model)} changes its label between "
            f"the {classes[worst['first']]} and "
            f"{classes[worst['second']]} variants of {percent(worst['changed'])} of the sentences. "
            f"A label's mean probability differs by at most {fixed(largest)}."
        )


def _variants(results: Outcome) -> Iterator[str]:
    tests = _admitted(results, attribution_gaps(results))["p_holm"].dropna()
    if len(tests):
        yield (
            f"A method's {MASS_ACCURACY.title} is significantly higher for one class than for "
            f"another in {(tests < SIGNIFICANT).sum():,} of {several(len(tests), 'comparison')}."
        )


def _admitted(results: Outcome, table: pd.DataFrame) -> pd.DataFrame:
    return table[is_admitted(table, results.not_admitted)]


def _ranked(results: Outcome, table: pd.DataFrame) -> pd.DataFrame:
    """The ranked methods on the admitted classifiers, where they all have the same rows.

    `table` is the whole run's, so that a selection cannot hide a better method.
    """
    kept = table["method"].isin(list(results.overall.ties))
    return _admitted(results, table[kept & results.selection.holds(table, CLASSIFIER)])


def notes(results: Outcome) -> list[str]:
    """The cautions, and the footnotes to the methods."""
    return [*cautions(results), *method_notes(results.description, results.summary["method"])]


def cautions(results: Outcome) -> list[str]:
    """What a reader must know before quoting the numbers."""
    run = results.description
    return [
        *_other_model(run),
        *deviations(run),
        *_two_seeds(results),
        *seed_notes(run, results.summary),
        *_other_task(run),
        *reference_notes(results),
        *_rounded(run),
        *old_definitions(run.metrics),
        *_counts(results, "n_underdetermined", "are underdetermined by their samples"),
        *_counts(results, "n_all_zero", "have an all-zero attribution and score 0"),
        *_unconverged(results),
        *_grown_budgets(run),
        *_stuck_at_an_end(results),
        *admission_notes(run, results.not_admitted),
    ]


def deviations(run: Run) -> list[str]:
    """Return what was not done, or not as a user would expect."""
    return [*run.notes, *run.added_notes, *_skipped(run)]


def _other_model(run: Run) -> Iterator[str]:
    titles = [model.title for model in run.models.values()]
    if PAPERS_MODEL not in titles and is_papers_task(run):
        verb = "These are" if run.has_several_models else "This is"
        yield f"{verb} {listed(titles)}, not the paper's model, which is {PAPERS_MODEL}."


def _skipped(run: Run) -> Iterator[str]:
    """One sentence for each thing that was skipped for one reason, however many cells it took."""
    cells = defaultdict(list)
    for cell in run.skipped:
        cells[cell.model, cell.method, cell.reason].append(cell)
    for (model, method, reason), same in cells.items():
        regimes = listed(dict.fromkeys(run.title("regime", cell.regime) for cell in same))
        datasets = dict.fromkeys(cell.dataset for cell in same)
        what = f"{run.title('method', method)} on {regimes}" if method else regimes
        of_model = f" of {run.title('model', model)}" if run.has_several_models else ""
        where = "" if len(datasets) == len(run.datasets) else f" ({listed(datasets)})"
        yield f"Skipped {what}{of_model}{where}: {reason.rstrip('.')}."


def _two_seeds(results: Outcome) -> Iterator[str]:
    run = results.description
    if 2 in run.training_runs.values() and not run.has_several_tasks:
        yield "Two seeds say little about the spread over seeds, so p-values may be too small."


def _other_task(run: Run) -> Iterator[str]:
    for model in dict.fromkeys(model for _, model, _ in run.other_task_labels):
        yield (
            f"{run.title('model', model)} was trained on another task, so it has no Mass Accuracy. "
            "Its predicted label is explained, and mass on the masked words is a warning, not a "
            "score."
        )


def _rounded(run: Run) -> Iterator[str]:
    if metrics := [
        each.title for name, each in run.known_metrics.items() if name in run.from_rounded
    ]:
        yield (
            "Publishing rounded this run's attributions to four digits, which ties some words. "
            f"Computed from those: {listed(metrics)}."
        )


def _counts(results: Outcome, column: str, cause: str) -> Iterator[str]:
    totals = results.summary.groupby("method", sort=False)[[column, "n"]].sum()
    for method, found, scored in totals[totals[column] > 0].itertuples():
        yield (
            f"{results.description.title('method', method)}: {found:,.0f} of "
            f"{several(scored, 'scored row')} ({percent(found / scored)}) {cause}."
        )


def _grown_budgets(run: Run) -> Iterator[str]:
    grown = {name: own.samples_a_word for name, own in run.datasets.items() if own.samples_a_word}
    if grown and any(own.original in GROWING for own in run.methods.values()):
        yield (
            f"On {listed(run.place(name) for name in grown)}, the default budgets of LIME and SHAP "
            f"grow with a long text, to {max(grown.values())} samples a word."
        )


def _stuck_at_an_end(results: Outcome) -> Iterator[str]:
    """Name the methods whose top word follows its position, on any model and dataset."""
    run, table = results.description, top_words_at_ends(results)
    stuck = table[(table["share"] >= _NEARLY_ALWAYS) & (table["n"] >= _FEWEST_ROWS)]
    alike: dict[tuple[str, str, str], dict[str, float]] = {}
    for (dataset, model, end), own in stuck.groupby(["dataset", "model", "end"], sort=False):
        methods = listed(
            f"{run.title('method', row.method)} ({row.share:.0%})" for row in own.itertuples()
        )
        alike.setdefault((str(model), str(end), methods), {})[str(dataset)] = own["masked"].mean()
    for (model, end, methods), masked in alike.items():
        first, *others = masked
        where = several(len(masked), "dataset") if others else run.place(first)
        shares = dict.fromkeys([f"{min(masked.values()):.0%}", f"{max(masked.values()):.0%}"])
        yield (
            f"With {run.title('model', model)} on {where}, the top word is nearly always the {end} "
            f"for {methods}. The mask has that word in {' to '.join(shares)} of the rows."
        )


def _unconverged(results: Outcome) -> Iterator[str]:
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
