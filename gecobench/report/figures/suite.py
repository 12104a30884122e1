"""The ranking of a run with several tasks, with a column for each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Grid, Panel
from gecobench.report.figures.ranking import ranking
from gecobench.report.figures.style import INK
from gecobench.results.results import Results
from gecobench.results.wording import by_task_caption, hundredths, part_title

_DARK = 0.55


def suite(results: Results) -> Iterator[Grid]:
    run, overall = results.description, results.overall
    if not (run.has_several_tasks and overall.classifiers):
        return
    (grid,) = ranking(results)
    rows, table = grid.panels[0].data, overall.table.set_index("method")
    top = max(1, overall.by_part.abs().max(axis=None))

    def panel(title: str, values: pd.Series, faintest: float = 0, darkest: float = top) -> Panel:
        own = rows["method"].map(values).astype(float)
        depth = ((own - faintest) / (darkest - faintest)).clip(0, 1)
        return Panel("", title, rows[["row"]].assign(value=own, depth=depth, rows=len(grid.rows)))

    panels = [panel("Overall", table["score"])]
    panels += [panel(part_title(run, part), own) for part, own in overall.by_part.items()]
    if has_twins := table["twin_test"].notna().any():
        panels.append(panel("Twin test", table["twin_test"], 0.5, 1))
    yield replace(
        grid,
        name="suite",
        title="Ranking by task",
        caption=by_task_caption(run, overall.metric.title, has_twins=has_twins),
        panels=panels,
        paint=_paint,
        x_label=f"Mean {overall.metric.title}",
        narrowest=0.36,
        tick_room=0.06,
    )


def _paint(axes: Axes, own: pd.DataFrame) -> None:
    depths = np.full((own["rows"].iloc[0], 1), np.nan)
    depths[own["row"], 0] = own["depth"]
    marks.shade(axes, depths**4)  # Good methods crowd the top of the scale.
    axes.set_xticks([])
    for row, value, depth in own[["row", "value", "depth"]].itertuples(index=False):
        text = hundredths(value).replace("-", "−")
        colour = "white" if depth**2 > _DARK else INK
        axes.text(0, row, text, color=colour, ha="center", va="center_baseline")
