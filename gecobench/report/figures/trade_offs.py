"""Mass Accuracy against cost, against budget and against faithfulness."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report import names
from gecobench.report.figures import marks
from gecobench.report.figures.grid import Grid, by_classifier, positions
from gecobench.report.figures.style import method_looks
from gecobench.results.grid import Run
from gecobench.results.results import Results
from gecobench.results.summary import FAITHFULNESS, budget_curves
from gecobench.results.variants import explains_model

_COSTS = {"passes": "Model passes", "seconds": "Seconds"}


def cost(results: Results) -> Iterator[Grid]:
    board = results.leaderboard()
    for column, label in _COSTS.items():
        points = board[explains_model(results.run, board) & (board[column] > 0)]
        grid = _against(results.run, points, column, marks.log_x)
        x_label = f"{label} a sentence (log scale)"
        yield replace(grid, name=f"cost-{column}", title=f"Score against {column}", x_label=x_label)


def budget(results: Results) -> Iterator[Grid]:
    points = budget_curves(results.run, results.summary, results.costs)
    grid = _against(results.run, points, "budget", marks.log_x)
    yield replace(grid, x_label="Budget: samples or steps (log scale)")


def faithfulness(results: Results) -> Iterator[Grid]:
    board = results.leaderboard()
    for column, better in zip(FAITHFULNESS, ("higher", "lower"), strict=True):
        if column in board:
            grid = _against(results.run, board[board[column].notna()], column, marks.linear_x)
            yield replace(grid, x_label=f"{column.capitalize()} ({better} is more faithful)")


def _against(
    run: Run, points: pd.DataFrame, column: str, scale: Callable[[Axes, pd.Series], None]
) -> Grid:
    looks, methods = method_looks(run["methods"]), points["method"]
    crowded = methods.nunique() > 10

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        scale(axes, points[column])
        marks.unit_y(axes)
        colours = [looks[method].colour for method in own["method"]]
        axes.vlines(own[column], own["ma_low"], own["ma_high"], colors=colours, lw=0.6)
        for method, some in own.groupby("method", sort=False):
            style: marks.Style = marks.marker(looks[method]) | {
                "ls": "-",
                "color": looks[method].colour,
            }
            axes.plot(some[column], some["ma_mean"], lw=0.8, **style)

    return Grid(
        column,
        f"Score against {column}",
        f"Mean Mass Accuracy on {names.counted_rows(run)}, with its 95% bootstrap interval.",
        by_classifier(run, points),
        paint,
        x_label=column,
        y_label="Mass Accuracy",
        height=1.5 if crowded else 1.1,
        most_columns=3 if crowded else 6,
        legend=marks.method_legend(run, positions(run["methods"], methods)),
        notes=names.method_notes(run, methods),
    )
