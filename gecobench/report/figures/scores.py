"""Figures of the scores: Mass Accuracy, plain and relative, its trade-offs, and one sentence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch, Rectangle

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Footer, Grid, Panel, by_classifier, by_dataset, data_of
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import ACCENT, GREY, INK, shortened, width_of
from gecobench.results.bias import sentences
from gecobench.results.record import CEILING, CLASSIFIER, Run
from gecobench.results.results import Results
from gecobench.results.summary import RELATIVE, budget_curves, log_ratio, masked_share
from gecobench.results.wording import counted_rows, several
from gecobench.scoring.metrics import MASS_ACCURACY, ROW, has_mask

_UPPER_BOUND: marks.Style = {"color": INK, "ls": (0, (4, 2)), "lw": 0.7}
_MEAN: marks.Style = {"marker": "o", "ms": 2, "mfc": "white", "mec": INK, "mew": 0.4, "ls": ""}

_MEDIAN: marks.Style = {"marker": "|", "ms": 8, "mew": 1.1, "color": INK, "ls": ""}
_RMA_ENDS = ["rma_low", "rma_high"]
_COSTS = {"passes": "Model passes", "seconds": "Seconds"}
_MASK: marks.Style = {"fill": False, "ec": ACCENT, "lw": 0.9}
_EASY_LENGTH = (6, 14)
MOST_WORDS = 45
_WORD_WIDTH, _WORDS_IN_PANEL = 0.11, 14
"""What fits into a column."""


def mass_accuracy(results: Results) -> Iterator[Grid]:
    run, marked = results.description, results.marked
    rows = marked[marked["counted"] & ~marked["method"].isin(run.sweep_methods)]
    if rows.empty:
        return
    methods = Levels.of(run, "method", rows)

    def paint(axes: Axes, boxes: pd.DataFrame) -> None:
        y = methods.rows(boxes).to_numpy()
        corners = [
            [(low, row - 0.33), (high, row - 0.33), (high, row + 0.33), (low, row + 0.33)]
            for row, low, high in zip(y, boxes[0.25], boxes[0.75], strict=True)
        ]
        colours = [methods.looks[method].colour for method in boxes["method"]]
        axes.hlines(y, boxes[0.05], boxes[0.95], color=INK, lw=0.5)
        axes.add_collection(PolyCollection(corners, fc=colours, ec=INK, lw=0.3, zorder=3))
        axes.vlines(boxes[0.5], y - 0.33, y + 0.33, color="white", lw=1.5, zorder=4)
        axes.vlines(boxes[0.5], y - 0.42, y + 0.42, color=INK, lw=0.7, zorder=4)
        axes.plot(boxes["mean"], y, zorder=5, **_MEAN)
        axes.axvline(boxes["floor"].iloc[0], **marks.CHANCE)
        for median in boxes.loc[boxes["method"] == CEILING, 0.5]:
            axes.axvline(median, **_UPPER_BOUND)
        marks.unit_x(axes)
        methods.mark_absent(axes, boxes)

    def footer(panels: Sequence[Panel]) -> Footer:
        yield "Mean", marks.key(**_MEAN)
        yield "Random floor (median)", marks.key(**marks.CHANCE)
        if (data_of(panels)["method"] == CEILING).any():
            yield f"{run.title('method', CEILING)} (median)", marks.key(**_UPPER_BOUND)
        yield from methods.notes
        yield from marks.skipped_notes(run, methods.row_of)

    yield Grid(
        "mass-accuracy",
        MASS_ACCURACY.title,
        f"The share of each attribution that falls on the mask, on {counted_rows(run.rows)}. "
        "Boxes span the quartiles around the median, and whiskers the 5th to the 95th percentile. "
        "The random floor is the masked share of a sentence's words.",
        by_classifier(run, _boxes(results, rows)),
        paint,
        x_label=MASS_ACCURACY.title,
        rows=methods.labels,
        footer=footer,
    )


def _boxes(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    scores = rows.groupby([*CLASSIFIER, "method"])[MASS_ACCURACY.name]
    boxes = scores.quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack()
    shares = rows[CLASSIFIER].assign(floor=masked_share(results.masks, rows))
    floors = shares.groupby(CLASSIFIER).median()
    return boxes.assign(mean=scores.mean()).reset_index().join(floors, on=CLASSIFIER)


def relative(results: Results) -> Iterator[Grid]:
    """Each method's score over its score on the zero-shot model."""
    yield _relative(results, "regime", "method")
    yield _relative(results, "method", "regime")


def _compared(run: Run, table: pd.DataFrame, column: str) -> pd.DataFrame:
    trained = table["regime"] != run.zero_shot_regime
    return table[trained & run.model_based(table) & table[column].notna()]


def _relative(results: Results, axis: str, series_axis: str) -> Grid:
    run, keys, reference = results.description, ["dataset", "model", axis], RELATIVE["rma"]
    rows = _compared(run, results.marked, reference)
    ratios = rows[keys].assign(median=log_ratio(rows[MASS_ACCURACY.name], rows[reference]))
    medians = np.exp(ratios.groupby(keys).median()).replace(np.inf, np.nan)
    points = _compared(run, results.summary, "rma").join(medians, on=keys)
    extent = pd.concat([*(points[c] for c in ("rma", "median", *_RMA_ENDS)), pd.Series([1.0])])
    lines, series = Levels.of(run, axis, points), Levels.of(run, series_axis, points)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.log_x(axes, extent, base=2)
        marks.stripe(axes, len(lines))
        axes.axvline(1, color=GREY, lw=0.6, zorder=1)
        for (name, doubtful), some in own.groupby([series_axis, "rma_unreliable"]):
            style = marks.marker(series.looks[name], 3, filled=not doubtful)
            y = lines.rows(some) + marks.stacked(series.row_of[name], len(series))
            ends = (some[end].clip(lower=extent[extent > 0].min() / 2) for end in _RMA_ENDS)
            axes.hlines(y, *ends, color=series.looks[name].colour, lw=0.5)
            axes.plot(some["rma"], y, **style)
        axes.plot(own["median"], lines.rows(own), **_MEDIAN)
        lines.mark_absent(axes, own)

    def footer(panels: Sequence[Panel]) -> Footer:
        shown = data_of(panels)
        yield from series.legend(panels)
        yield "Median over sentences", marks.key(**_MEDIAN)
        yield from lines.notes
        if shown["rma_unreliable"].any():
            yield "Hollow: the zero-shot model recalls a class no better than chance."
        if zeros := int((shown["rma"] == 0).sum()):
            yield f"Ratios of 0 lie off the axis ({zeros} of {len(shown)})."

    return Grid(
        f"rma-by-{axis}",
        f"Relative Mass Accuracy by {axis}",
        "A point is a method's mean Mass Accuracy over its mean on the zero-shot model, on the "
        "rows that count for both, with its 95% interval. A bar is the median of that ratio over a "
        "line's sentences.",
        by_dataset(run, points),
        paint,
        x_label="Relative Mass Accuracy (log scale)",
        rows=lines.labels,
        row_height=0.15 + 0.012 * len(series),
        narrowest=1,
        footer=footer,
    )


def cost(results: Results) -> Iterator[Grid]:
    run, board = results.description, results.leaderboard()
    board = board[run.model_based(board)]
    for column, label in _COSTS.items():
        points = board[board[column] > 0]
        unknown = board["method"].nunique() - points["method"].nunique()
        notes = [f"Left out, for lack of {column}: {several(unknown, 'method')}."] * bool(unknown)
        grid = _against(run, points, column, marks.log_x, notes)
        x_label = f"{label} a sentence (log scale)"
        yield replace(grid, name=f"cost-{column}", title=f"Score against {column}", x_label=x_label)


def budget(results: Results) -> Iterator[Grid]:
    points = budget_curves(results.description, results.summary, results.costs)
    grid = _against(results.description, points, "budget", marks.log_x)
    yield replace(grid, x_label="Budget: samples or steps (log scale)")


def faithfulness(results: Results) -> Iterator[Grid]:
    board = results.leaderboard()
    for metric in results.description.metrics_in(board, reads_model=True):
        points = board.assign(**{metric.name: board[metric.mean]}).dropna(subset=metric.name)
        grid = _against(results.description, points, metric.name, marks.linear_x)
        better = "higher" if metric.higher_is_better else "lower"
        yield replace(grid, x_label=f"{metric.heading} ({better} is more faithful)")


def _against(
    run: Run,
    points: pd.DataFrame,
    column: str,
    scale: Callable[[Axes, pd.Series], None],
    notes: Sequence[str] = (),
) -> Grid:
    methods, metric = Levels.of(run, "method", points), MASS_ACCURACY
    looks, crowded = methods.looks, len(methods) > 10

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        scale(axes, points[column])
        marks.unit_y(axes)
        colours = [looks[method].colour for method in own["method"]]
        axes.vlines(own[column], own[metric.low], own[metric.high], colors=colours, lw=0.6)
        for method, some in own.groupby("method", sort=False):
            look = looks[method]
            axes.plot(some[column], some[metric.mean], **marks.marker(look) | marks.line(look))

    return Grid(
        column,
        f"Score against {column}",
        f"Mean {metric.title} on {counted_rows(run.rows)}, with its 95% bootstrap interval.",
        by_classifier(run, points),
        paint,
        x_label=column,
        y_label=metric.title,
        height=1.5 if crowded else 1.1,
        narrowest=1.6 if crowded else 0.65,
        footer=lambda panels: [*methods.legend(panels), *notes],
    )


def sentence(results: Results) -> Iterator[Grid]:
    run, chosen = results.description, _typical(results)
    if chosen.empty:
        return
    methods = Levels.of(run, "method", chosen)
    longest = max(width_of(label) for words in chosen["words"] for label in _labels(words))

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        span = own["span"].iloc[0]
        words, mask = own["words"].iloc[0][span], own["mask"].iloc[0][span]
        shares = np.full((len(methods), len(words)), np.nan)
        shares[methods.rows(own).to_numpy()] = np.stack(own["attribution"])[:, span]
        marks.shade(axes, shares)
        methods.mark_absent(axes, own)
        axes.set_xticks(range(len(words)), _labels(words), rotation=90)
        for masked in np.flatnonzero(mask):
            axes.add_patch(Rectangle((masked - 0.5, -0.5), 1, len(methods), clip_on=False, **_MASK))
            axes.get_xticklabels()[masked].set_color(ACCENT)

    panels = [part for panel in by_classifier(run, chosen) for part in _in_parts(panel)]
    most = max(span.stop - span.start for span in data_of(panels)["span"])
    yield Grid(
        "sentence",
        "One sentence",
        "Each word's share of the attribution, for the first seed. The sentence is chosen by rule: "
        "of the short ones that most regimes classify correctly, that with the median score.",
        panels,
        paint,
        x_label="",
        rows=methods.labels,
        row_height=0.11,
        narrowest=max(most, 5) * _WORD_WIDTH,
        tick_room=longest + 0.08,
        footer=lambda _: [*marks.shades(), ("Mask", Patch(**_MASK)), *methods.notes],
    )


def _in_parts(panel: Panel) -> Iterator[Panel]:
    length = len(panel.data["words"].iloc[0])
    each = ceil(length / ceil(length / _WORDS_IN_PANEL))
    for start in range(0, length, each):
        span = slice(start, min(start + each, length))
        title = panel.title + f", words {start + 1} to {span.stop}" * (each < length)
        yield replace(panel, title=title, data=panel.data.assign(span=[span] * len(panel.data)))


def _labels(words: list[str]) -> list[str]:
    return [shortened(word, 0.75) for word in words]


def _typical(results: Results) -> pd.DataFrame:
    """The scores, words and mask of one row of each dataset."""
    keys, marked, text = ["dataset", *ROW], results.marked, sentences(results)
    rows = marked[marked["seed"] == marked["seed"].min()]
    rows = rows[has_mask(rows) & ~rows["method"].isin(results.description.sweep_methods)]
    quality = rows.groupby(keys).agg(counted=("counted", "sum"), score=(MASS_ACCURACY.name, "mean"))
    length = text["words"].map(len).astype(int)
    excess = (length - length.clip(*_EASY_LENGTH)).abs()
    candidates = text.assign(excess=excess)[length <= MOST_WORDS]
    picks = []
    for _, own in candidates.join(quality, on=keys).dropna(subset="score").groupby("dataset"):
        own = own[own["excess"] == own["excess"].min()]
        own = own[own["counted"] == own["counted"].max()].sort_values("score", kind="stable")
        picks.append(own.index[len(own) // 2])
    rows = rows.assign(attribution=results.scores["attribution"].to_numpy()[rows.index])
    return rows.merge(text.loc[picks], on=keys)
