"""Which figures a report has."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from matplotlib.figure import Figure

from gecobench.errors import unknown_name
from gecobench.report.figures import bias, classifiers, regimes, scores
from gecobench.report.figures.grid import Chart, Grid
from gecobench.report.figures.style import house_style
from gecobench.report.saving import Picture, picture
from gecobench.results.admission import refused_in
from gecobench.results.results import Results
from gecobench.results.wording import NOT_ADMITTED, admission_notes

Plan = Callable[[Results], Iterator[Grid]]

_OF_EVERY_RUN: list[Plan] = [
    scores.mass_accuracy,
    regimes.between_models,
    regimes.trajectory,
    regimes.against_accuracy,
    regimes.sweeps,
]
"""After the first, each is drawn only for a study that asks its question."""

_OTHERS: list[Plan] = [
    regimes.between_regimes,
    scores.relative,
    scores.sentence,
    scores.cost,
    scores.budget,
    scores.faithfulness,
    classifiers.accuracy,
    classifiers.training,
    classifiers.confusion,
    bias.predictions,
    bias.attributions,
    bias.sensitivity,
    bias.outside,
    bias.association,
]


def figure(results: Results, name: str, width: str | None = None) -> Figure:
    """The whole figure `name`, as wide as a "column" or a "page", or as its panels ask."""
    with house_style():
        grids = (grid for plan in [*_OF_EVERY_RUN, *_OTHERS] for grid in plan(results))
        names = []
        for grid in filter(lambda grid: grid.panels, grids):
            if grid.name == name:
                return _marked(grid, results).whole(width)
            names.append(grid.name)
    raise unknown_name("figure", name, names)


def pictures(results: Results, *, complete: bool, width: str | None = None) -> list[Picture]:
    """Every figure that the results allow, or only those that `gecobench run` draws."""
    with house_style():
        drawn = charts(results, complete=complete, width=width)
        return [picture(each.name, each.title, each.caption, each.figure) for each in drawn]


def charts(results: Results, *, complete: bool, width: str | None = None) -> Iterator[Chart]:
    for plan in [*_OF_EVERY_RUN, *_OTHERS] if complete else _OF_EVERY_RUN:
        for grid in plan(results):
            yield from _marked(grid, results).charts(width)


def _marked(grid: Grid, results: Results) -> Grid:
    """With a mark on each panel that shows a classifier which is not admitted, and a note."""
    panels = []
    refused: dict[tuple[str, ...], str] = {}
    for panel in grid.panels:
        own = refused_in(panel.data, results.not_admitted)
        if panel.against is not None:
            own = {**own, **refused_in(panel.against, results.not_admitted)}
        panels.append(replace(panel, title=panel.title + NOT_ADMITTED * bool(own)))
        refused |= own
    return replace(
        grid, panels=panels, notes=[*admission_notes(results.description, refused), *grid.notes]
    )
