"""The verdict: what a ranking says, in a few sentences."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from math import isnan

import pandas as pd

from gecobench.results.ranking import Ranking, unchecked
from gecobench.results.record import Run
from gecobench.results.wording import SIGNIFICANT, listed, p_value, several, signed, with_interval
from gecobench.scoring.metrics import EFFECTIVE_WORDS, MASS_ACCURACY


def verdict(run: Run, ranking: Ranking) -> list[str]:
    """Which method leads, how each of the user's fares, and which leads are only sharpness."""
    if ranking.table.empty:
        return []
    if not ranking.classifiers:
        return ["No method is ranked, as no classifier has learnt its task and has rows to score."]
    lines = ranking.table.set_index("method", drop=False)
    own = [name for name in lines.index if not run.methods[name].built_in]
    return [
        _leader(run, ranking),
        *(_of_method(run, ranking, lines.loc[name]) for name in own),
        *_between_tasks(run, ranking),
        *_sharpness(run, ranking, lines, own),
    ]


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
    """How a method stands to its rival: to follow "it"."""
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
    table = ranking.agreement
    pairs = pd.Series([table.at[pair] for pair in combinations(table, 2)], dtype=float).dropna()
    if len(pairs):
        extent = f" on average, from {pairs.min():.2f} to {pairs.max():.2f}" * (len(pairs) > 1)
        yield (
            f"The tasks' orders of the methods agree with a Kendall's tau of {pairs.mean():.2f}"
            f"{extent} (1 is the same order, and 0 an unrelated one)."
        )


def _sharpness(run: Run, ranking: Ranking, lines: pd.DataFrame, own: list[str]) -> Iterator[str]:
    """For the leader in Mass Accuracy, and for the user's methods."""
    leader = lines.loc[list(ranking.ties), MASS_ACCURACY.mean].nlargest(1).index
    words = lines[EFFECTIVE_WORDS.name]
    for method in dict.fromkeys([*leader, *own]):
        if flatter := ranking.only_sharper.get(method):
            yield (
                f"The lead of {run.title('method', method)} over {_titles(run, flatter)} in "
                f"{MASS_ACCURACY.title} is only sharpness: it puts its mass on fewer words "
                f"({words[method]:.1f} against {words[flatter].min():.1f}"
                f"{' or more' * (len(flatter) > 1)}), and is not shown to order them better."
            )


def _titles(run: Run, methods: Iterable[str]) -> str:
    return listed(run.title("method", method) for method in methods)
