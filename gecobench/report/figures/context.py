"""What every figure says of its run: its basis, the user's methods, and what is not admitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from gecobench.report.figures.grid import Footer, Grid, Panel
from gecobench.results.admission import Refusals, refused_in
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Results
from gecobench.results.wording import NOT_ADMITTED, admission_notes, basis, method_label
from gecobench.scoring.metrics import ROW


@dataclass(frozen=True)
class Context:
    results: Results

    def around(self, grid: Grid) -> Grid:
        run = self.results.description

        rows = self._tested if grid.of_whole_split else self.results.explained
        refused_of = dict(map(self._marked, grid.panels))

        def footer(panels: Sequence[Panel]) -> Footer:
            yield basis(run, _behind(panels, rows))
            refused = {key: why for panel in panels for key, why in refused_of[panel].items()}
            yield from admission_notes(run, refused)
            yield from grid.footer(panels)

        own = [method_label(run, name) for name in run.users_methods]
        stressed = {*grid.stressed, *own, *(label + NOT_ADMITTED for label in own)}
        return replace(grid, panels=list(refused_of), footer=footer, stressed=stressed)

    def _marked(self, panel: Panel) -> tuple[Panel, Refusals]:
        """With a mark if it shows classifiers that are not admitted, and those."""
        refused: dict[tuple[str, ...], str] = {}
        for frame in _frames(panel):
            refused |= refused_in(frame, self.results.not_admitted)
        return replace(panel, title=panel.title + NOT_ADMITTED * bool(refused)), refused

    @cached_property
    def _tested(self) -> pd.DataFrame:
        return self.results.predictions[[*CELL, *ROW]]


def _frames(panel: Panel) -> list[pd.DataFrame]:
    return [panel.data] if panel.against is None else [panel.data, panel.against]


def _behind(panels: Sequence[Panel], rows: pd.DataFrame) -> pd.DataFrame:
    """Those of `rows` that belong to the classifiers which `panels` name, as far as they do."""
    frames = [frame for panel in panels for frame in _frames(panel)]
    axes = [axis for axis in CLASSIFIER if all(axis in frame for frame in frames)]
    return rows.merge(pd.concat(frames)[axes].drop_duplicates()) if axes else rows
