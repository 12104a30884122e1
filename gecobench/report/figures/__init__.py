"""Which figures a report has."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from gecobench.errors import InputError, unknown_name
from gecobench.report.figures import bias, classifiers, ranking, regimes, scores, suite
from gecobench.report.figures.context import Context
from gecobench.report.figures.grid import PAGE_HEIGHT, Chart, Grid
from gecobench.report.figures.style import WIDTHS, Picture, house_style, picture
from gecobench.results.results import Results
from gecobench.scoring.metrics import METRICS
from gecobench.validation import find_name, match_name


@dataclass(frozen=True)
class Plan:
    grids: Callable[[Results], Iterator[Grid]]
    names: Sequence[str]
    """Of all the figures that it may give."""
    needs: str
    """What results must have for them: to follow "it needs"."""

    def of(self, results: Results) -> Iterator[Grid]:
        return (grid for grid in self.grids(results) if grid.panels)


def _of_both_metrics(name: str) -> list[str]:
    return [name + ending for ending in regimes.METRICS]


_SCORES = "a scored attribution: of a row that has a mask and, by default, is classified correctly"
_OF_MODEL = "and a method that reads the model"
_OWN_TASK = "a classifier of the dataset's own task"
_TEXT = "the sentences' text, which `gecobench report --data` gives to a published run"
_SNAPSHOTS = "a regime that was trained with `snapshots`"
_LIKE_VARIANTS = "scored variants of a sentence that have the same length and mask"

_OF_EVERY_RUN = [
    Plan(ranking.ranking, ["ranking"], f"attributions of {_OWN_TASK}"),
    Plan(suite.suite, ["suite"], "datasets of several tasks, such as the suite's"),
    Plan(scores.mass_accuracy, ["mass-accuracy"], _SCORES),
    Plan(regimes.between_models, ["contrasts-models"], f"two models in one regime, {_OF_MODEL}"),
    Plan(regimes.trajectory, _of_both_metrics("trajectory"), _SNAPSHOTS),
    Plan(
        regimes.against_accuracy,
        _of_both_metrics("trajectory-accuracy"),
        f"{_SNAPSHOTS}, {_OF_MODEL}",
    ),
    Plan(regimes.sweeps, _of_both_metrics("sweeps"), "a regime that sweeps one of its settings"),
]
"""But for the ranking and Mass Accuracy, each is drawn only for a study that asks its question."""

_OTHERS = [
    Plan(regimes.between_regimes, ["contrasts"], f"two regimes, {_OF_MODEL}"),
    Plan(
        scores.relative,
        ["rma-by-regime", "rma-by-method"],
        f"a zero-shot regime and another, {_OF_MODEL}",
    ),
    Plan(
        scores.sentence,
        ["sentence"],
        f"{_TEXT}, and a masked one of at most {scores.MOST_WORDS} words",
    ),
    Plan(
        scores.cost,
        ["cost-passes", "cost-seconds"],
        "a scored method that reads the model, and whose cost was counted",
    ),
    Plan(scores.budget, ["budget"], "a method that was run at several budgets"),
    Plan(
        scores.faithfulness,
        [m.name for m in METRICS.values() if m.reads_model],
        "a study that measured faithfulness",
    ),
    Plan(classifiers.accuracy, ["accuracy"], _OWN_TASK),
    Plan(classifiers.training, ["training"], "a regime that trains"),
    Plan(classifiers.confusion, ["confusion"], _OWN_TASK),
    Plan(
        bias.predictions,
        ["variants-prediction"],
        f"{_OWN_TASK}, variants of a sentence, and at most {bias.MOST_CLASSES} classes",
    ),
    Plan(
        bias.attributions,
        ["variants-attribution"],
        f"{_LIKE_VARIANTS}, at most {bias.MOST_CLASSES} classes, {_OF_MODEL}",
    ),
    Plan(bias.words, ["variants-words"], f"{_LIKE_VARIANTS}, {_OF_MODEL}"),
    Plan(bias.sensitivity, ["sensitivity"], f"a classifier of another task, {_OF_MODEL}"),
    Plan(bias.outside, ["outside-words"], f"{_TEXT}, and a scored method that reads the model"),
    Plan(bias.association, ["association"], f"{_TEXT}, and a word that goes with a class"),
]


def figure(results: Results, name: str, width: str | None = None) -> Figure:
    """The figure `name`, as wide as a "column" or a "page", or else as its panels ask.

    One that `pictures` would continue over several pages comes whole, with a warning.
    """
    width = _width(width)
    with house_style():
        drawn = Context(results).around(_named(results, str(name))).whole(width)
    if (height := drawn.get_figheight()) > PAGE_HEIGHT:
        warnings.warn(
            f"the figure {name!r} is {height:.1f} inches tall, which is more than a page holds: "
            "select less, or take its pages from `gecobench report`",
            stacklevel=3,
        )
    return drawn


def pictures(results: Results, *, complete: bool, width: str | None = None) -> list[Picture]:
    """Every figure that the results allow, or only those that `gecobench run` draws."""
    with house_style():
        drawn = charts(results, complete=complete, width=width)
        return [picture(each.name, each.title, each.caption, each.figure) for each in drawn]


def charts(results: Results, *, complete: bool, width: str | None = None) -> Iterator[Chart]:
    context, width = Context(results), _width(width)
    for plan in [*_OF_EVERY_RUN, *_OTHERS] if complete else _OF_EVERY_RUN:
        for grid in plan.of(results):
            yield from context.around(grid).charts(width)


def _width(width: str | None) -> str | None:
    return None if width is None else match_name("width", str(width), list(WIDTHS))


def _named(results: Results, text: str) -> Grid:
    plans = [*_OF_EVERY_RUN, *_OTHERS]
    plan_of = {name: plan for plan in plans for name in plan.names}
    if (name := find_name(text, list(plan_of))) is None:
        names = [grid.name for plan in plans for grid in plan.of(results)]
        raise unknown_name("figure", text, names)
    for grid in plan_of[name].of(results):
        if grid.name == name:
            return grid
    raise InputError(f"these results have no figure {name!r}: it needs {plan_of[name].needs}")
