"""Which figures a report has."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from gecobench.report.figures import bias, classifiers, scores
from gecobench.report.figures.grid import Chart, Grid
from gecobench.report.figures.style import house_style
from gecobench.report.saving import Picture, picture
from gecobench.results.admission import refused_in
from gecobench.results.results import Results
from gecobench.results.wording import NOT_ADMITTED, admission_notes

_FIGURES: list[Callable[[Results], Iterator[Grid]]] = [
    scores.mass_accuracy,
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


def pictures(results: Results, *, complete: bool) -> list[Picture]:
    """Every figure that the results allow, or only the first."""
    with house_style():
        drawn = charts(results, complete=complete)
        return [picture(each.name, each.title, each.caption, each.figure) for each in drawn]


def charts(results: Results, *, complete: bool) -> Iterator[Chart]:
    for plan in _FIGURES if complete else _FIGURES[:1]:
        for grid in plan(results):
            yield from _marked(grid, results).charts()


def _marked(grid: Grid, results: Results) -> Grid:
    """With a mark on each panel that shows a classifier which is not admitted, and a note."""
    panels = []
    refused: dict[tuple[str, ...], str] = {}
    for panel in grid.panels:
        own = refused_in(panel.data, results.not_admitted)
        panels.append(replace(panel, title=panel.title + NOT_ADMITTED * bool(own)))
        refused |= own
    return replace(
        grid, panels=panels, notes=[*admission_notes(results.description, refused), *grid.notes]
    )
