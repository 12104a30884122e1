"""Which tables a report has. One that would be empty is left out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gecobench.errors import InputError
from gecobench.report.table import Table, choice_of_width
from gecobench.report.tables import bias, context, rankings, regimes, scores, suite
from gecobench.results.results import Results
from gecobench.validation import match_name

Maker = Callable[[Results], Iterator[Table]]

_OF_EVERY_RUN: dict[str, Maker] = {
    "ranking": rankings.ranking,
    "suite": suite.by_task,
    "task-orders": suite.agreement,
    "leaderboard": rankings.leaderboard,
    "mass-accuracy": scores.overview,
    "contrasts": regimes.contrasts,
    "trajectory": regimes.trajectory,
    "sweeps": regimes.sweeps,
    "rma": scores.relative,
    "metrics": scores.other_metrics,
    "intervals": scores.intervals,
    "your-metrics": scores.intervals,
    "faithfulness": scores.faithfulness,
    "budget": scores.budget,
    "accuracy": scores.accuracy,
    "sensitivity-prediction": bias.sensitivity,
    "sensitivity-attribution": bias.sensitivity,
    "rows": scores.rows_used,
}
_OF_BIAS: dict[str, Maker] = {
    "variants-prediction": bias.prediction_gaps,
    "variants-attribution": bias.attribution_gaps,
    "outside-words": bias.outside_words,
    "association": bias.association,
}


def table(results: Results, name: str, width: str | None = None) -> Table:
    """The table `name`, whose LaTeX is as wide as a "column" or, by default, a "page"."""
    makers = _OF_EVERY_RUN | _OF_BIAS
    name = match_name("table", str(name), list(makers))
    width = choice_of_width("page" if width is None else width)
    for each in _made(results, {name: makers[name]}):
        return replace(each, width=width)
    raise InputError(f"these results have nothing for the table {name}")


def score_tables(results: Results) -> list[Table]:
    """The tables that every run writes."""
    return _made(results, _OF_EVERY_RUN)


def bias_tables(results: Results) -> list[Table]:
    """The tables that only the complete report has."""
    return _made(results, _OF_BIAS)


def _made(results: Results, makers: Mapping[str, Maker]) -> list[Table]:
    found = (each for make in dict.fromkeys(makers.values()) for each in make(results))
    return [
        context.around(results, each) for each in found if each.sections and each.name in makers
    ]
