"""Figures of the scores: the ranking, Mass Accuracy and its trade-offs, and one sentence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch, Rectangle

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Footer, Grid, Panel, by_classifier, by_dataset, data_of
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import (
    ACCENT,
    GREY,
    INK,
    method_looks,
    shortened,
    width_of,
)
from gecobench.report.wording import (
    by_task_caption,
    counted_rows,
    method_label,
    method_notes,
    metric_title,
    part_title,
    rank_spans,
    reference_notes,
    unranked_notes,
)
from gecobench.results.bias import sentences
from gecobench.results.record import CEILING, CLASSIFIER, Run
from gecobench.results.results import Outcome
from gecobench.results.summary import RELATIVE, budget_curves, log_ratio, masked_share, refused_in
from gecobench.scoring.metrics import DECOY_AUC, MASS_ACCURACY, RANK_SCORE, ROW, Metric, has_mask
from gecobench.text import fixed, hundredths, several

_UNRANKED = "Not ranked"
_CHANCE = {RANK_SCORE.name: 0, "roc_auc": 0.5, DECOY_AUC.name: 0.5}


def ranking(results: Outcome) -> Grid | None:
    run, overall = results.description, results.overall
    table = results.ranking().assign(ranked=lambda table: table["rank"].notna())
    if table.empty:
        return None
    table = table.sort_values("ranked", ascending=False, kind="stable", ignore_index=True)
    # An empty row parts the ranked from the others.
    table["row"] = table.index + ~table["ranked"]
    label_of = {
        line.method: (f"{span}. " if line.ranked else "") + method_label(run, line.method)
        for line, span in zip(table.itertuples(), rank_spans(table), strict=True)
    }
    labels = list(label_of.values())
    if not table["ranked"].all():
        labels.insert(table["ranked"].sum(), "")

    def panel(metric: Metric, columns: list[str], *, aside: bool) -> Panel:
        values = table[columns].set_axis(["mean", "low", "high"], axis=1).astype(float)
        data = table[["method", "ranked", "row"]].join(values).assign(metric=metric.name)
        title = metric.title if metric == MASS_ACCURACY else metric.heading
        return Panel(
            "",
            title if metric.higher_is_better else f"{title} (lower is better)",
            data,
            aside=aside,
        )

    beside = RANK_SCORE if overall.metric == MASS_ACCURACY else MASS_ACCURACY
    classifiers = several(overall.classifiers, "classifier")
    return Grid(
        "Ranking",
        f"Each method's mean {overall.metric.title} over {classifiers}, on "
        f"{counted_rows(run.rows)}, with its 95% interval. A rank such as 1-3 spans the methods "
        "that paired tests cannot tell apart; others differ even if their intervals overlap.",
        [
            panel(overall.metric, ["score", "score_low", "score_high"], aside=False),
            panel(beside, list(beside.estimate), aside=True),
        ],
        partial(_paint, run),
        x_label=f"Mean over {classifiers}, with 95% interval",
        rows=labels,
        row_height=0.135,
        narrowest=1.4,
        footer=lambda _: _notes(results, list(label_of)),
        stressed=[label for name, label in label_of.items() if not run.methods[name].built_in],
    )


def _paint(run: Run, axes: Axes, own: pd.DataFrame) -> None:
    scored, looks = own.dropna(subset="mean"), method_looks(run)
    extent = pd.Series([0.0, *scored["mean"], *scored["low"], *scored["high"]])
    texts = [fixed(mean).replace("-", "−") for mean in scored["mean"]]
    spare = max(map(width_of, texts), default=0) + 0.05
    _score_x(axes, run.known_metrics[own["metric"].iloc[0]], extent, spare)
    marks.write_values(axes, scored["row"], texts)
    axes.hlines(scored["row"], scored["low"], scored["high"], color=INK, lw=0.7, zorder=1.9)
    for line in scored.itertuples():
        axes.plot(line.mean, line.row, **marks.marker(looks[line.method], filled=line.ranked))
    for row in own.loc[own["mean"].isna(), "row"]:
        marks.remark(axes, row, "no score")
    if not own["ranked"].all():
        axes.axhline(own["ranked"].sum(), color=GREY, lw=0.5)
        marks.remark(axes, own["ranked"].sum(), f" {_UNRANKED} ")


def _notes(results: Outcome, methods: list[str]) -> Iterator[str]:
    run, overall = results.description, results.overall
    if not set(overall.ties) <= set(methods):
        yield f"Ranks are among {several(len(overall.ties), 'method')}, not all of them shown."
    yield from unranked_notes(
        run, {n: overall.obstacles[n] for n in methods if n in overall.obstacles}
    )
    if refused := len(refused_in(results.accuracy, results.not_admitted)):
        yield f"Left out: {several(refused, 'classifier')} not admitted."
    yield from method_notes(run, methods)
    yield from marks.skipped_notes(run, methods)


_DARK = 0.55


def suite(results: Outcome) -> Grid | None:
    run, overall = results.description, results.overall
    if not (run.has_several_tasks and overall.classifiers and (grid := ranking(results))):
        return None
    rows, table = grid.panels[0].data, overall.table.set_index("method")
    top = max(1, overall.by_part.abs().max(axis=None))

    def panel(title: str, values: pd.Series, faintest: float = 0, darkest: float = top) -> Panel:
        own = rows["method"].map(values).astype(float)
        depth = ((own - faintest) / (darkest - faintest)).clip(0, 1)
        return Panel("", title, rows[["row"]].assign(value=own, depth=depth, rows=len(grid.rows)))

    panels = [panel("Overall", table["score"])]
    models = [model for model in run.models if f"model_{model}" in table]
    panels += [panel(run.title("model", model), table[f"model_{model}"]) for model in models]
    panels += [panel(part_title(run, part), own) for part, own in overall.by_part.items()]
    if has_twins := table["twin_test"].notna().any():
        panels.append(panel("Twin test", table["twin_test"], 0.5, 1))
    return replace(
        grid,
        title="Ranking by task",
        caption=by_task_caption(run, overall.metric.title, has_twins=has_twins),
        panels=panels,
        paint=_paint_task,
        x_label=f"Mean {overall.metric.title}",
        narrowest=0.36,
        tick_room=0.06,
    )


def _paint_task(axes: Axes, own: pd.DataFrame) -> None:
    depths = np.full((own["rows"].iloc[0], 1), np.nan)
    depths[own["row"], 0] = own["depth"]
    marks.shade(axes, depths**4)  # Good methods crowd the top of the scale.
    axes.set_xticks([])
    for row, value, depth in own[["row", "value", "depth"]].itertuples(index=False):
        text = hundredths(value).replace("-", "−")
        colour = "white" if depth**2 > _DARK else INK
        axes.text(0, row, text, color=colour, ha="center", va="center_baseline")


_UPPER_BOUND: marks.Style = {"color": INK, "ls": (0, (4, 2)), "lw": 0.7}
_MEAN: marks.Style = {"marker": "o", "ms": 2, "mfc": "white", "mec": INK, "mew": 0.4, "ls": ""}

_MEDIAN: marks.Style = {"marker": "|", "ms": 8, "mew": 1.1, "color": INK, "ls": ""}
_RMA_ENDS = ["rma_low", "rma_high"]
_MASK: marks.Style = {"fill": False, "ec": ACCENT, "lw": 0.9}
_EASY_LENGTH = (6, 14)
MOST_WORDS = 45
_WORD_WIDTH, _WORDS_IN_PANEL = 0.11, 14
"""What fits into a column."""


def by_regime(results: Outcome, metric: Metric) -> Grid | None:
    """Mass Accuracy gets the paper's boxes. They would collapse where most rows are perfect."""
    return _boxes(results) if metric == MASS_ACCURACY else _bars(results, metric)


def _bars(results: Outcome, metric: Metric) -> Grid | None:
    run, summary = results.description, results.summary
    means = summary.reindex(columns=list(metric.estimate)).set_axis(["mean", "low", "high"], axis=1)
    table = summary[[*CLASSIFIER, "method"]].join(means.astype(float)).dropna(subset="mean")
    if (table := table[~table["method"].isin(run.sweep_methods)]).empty:
        return None
    methods, chance = Levels.of(run, "method", table), _CHANCE.get(metric.name)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        y = methods.rows(own).to_numpy()
        _rectangles(axes, methods, own, own["mean"] * 0, own["mean"])
        axes.hlines(y, own["low"], own["high"], color=INK, lw=0.7, zorder=4)
        if chance is not None:
            axes.axvline(chance, **marks.CHANCE)
        _score_x(axes, metric, pd.concat([table["low"], table["high"], table["mean"]]))
        methods.mark_absent(axes, own)

    def footer(_: Sequence[Panel]) -> Footer:
        if chance is not None:
            yield "Chance", marks.key(**marks.CHANCE)
        yield from methods.notes
        yield from marks.skipped_notes(run, methods.row_of)

    return Grid(
        metric_title(metric),
        f"Each method's mean {metric.title}, on {counted_rows(run.rows)}, with its 95% interval.",
        by_classifier(run, table),
        paint,
        x_label=metric_title(metric) + ("" if metric.higher_is_better else " (lower is better)"),
        rows=methods.labels,
        footer=footer,
    )


def _boxes(results: Outcome) -> Grid | None:
    run, marked, metric = results.description, results.marked, MASS_ACCURACY
    rows = marked[marked["counted"] & ~marked["method"].isin(run.sweep_methods)]
    if (rows := rows.dropna(subset=metric.name)).empty:
        return None
    scores = rows.groupby([*CLASSIFIER, "method"])[metric.name]
    quantiles = scores.quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95])).unstack()
    floors = rows[CLASSIFIER].assign(floor=masked_share(results.masks, rows))
    table = quantiles.assign(mean=scores.mean()).reset_index()
    table = table.join(floors.groupby(CLASSIFIER).median(), on=CLASSIFIER)
    methods = Levels.of(run, "method", rows)

    def paint(axes: Axes, boxes: pd.DataFrame) -> None:
        y = methods.rows(boxes).to_numpy()
        axes.hlines(y, boxes[0.05], boxes[0.95], color=INK, lw=0.5)
        _rectangles(axes, methods, boxes, boxes[0.25], boxes[0.75])
        axes.vlines(boxes[0.5], y - 0.33, y + 0.33, color="white", lw=1.5, zorder=4)
        axes.vlines(boxes[0.5], y - 0.42, y + 0.42, color=INK, lw=0.7, zorder=4)
        axes.plot(boxes["mean"], y, zorder=5, **_MEAN)
        for floor in boxes["floor"].dropna().unique():
            axes.axvline(floor, **marks.CHANCE)
        for median in boxes.loc[boxes["method"] == CEILING, 0.5]:
            axes.axvline(median, **_UPPER_BOUND)
        _score_x(axes, metric, table[0.05])
        methods.mark_absent(axes, boxes)

    def footer(panels: Sequence[Panel]) -> Footer:
        yield "Mean", marks.key(**_MEAN)
        yield "Random floor (median)", marks.key(**marks.CHANCE)
        if (data_of(panels)["method"] == CEILING).any():
            yield f"{run.title('method', CEILING)} (median)", marks.key(**_UPPER_BOUND)
        yield from methods.notes
        yield from marks.skipped_notes(run, methods.row_of)

    return Grid(
        metric_title(metric),
        f"Each attribution's {metric.title}, on {counted_rows(run.rows)}. Boxes span the quartiles "
        "around the median, and whiskers the 5th to the 95th percentile. The random floor is the "
        "masked share of a sentence's words.",
        by_classifier(run, table),
        paint,
        x_label=metric_title(metric),
        rows=methods.labels,
        footer=footer,
    )


def _rectangles(
    axes: Axes, methods: Levels, own: pd.DataFrame, left: pd.Series, right: pd.Series
) -> None:
    corners = [
        [(low, row - 0.33), (high, row - 0.33), (high, row + 0.33), (low, row + 0.33)]
        for row, low, high in zip(methods.rows(own), left, right, strict=True)
    ]
    colours = [methods.looks[method].colour for method in own["method"]]
    axes.add_collection(PolyCollection(corners, fc=colours, ec=INK, lw=0.3, zorder=3))


def _score_x(axes: Axes, metric: Metric, values: pd.Series, spare: float = 0) -> None:
    if metric.limits[1] == 1 and not metric.reads_model:
        marks.x_axis(axes, min(values.min(), 0), 1, [0, 0.5, 1], spare)
    else:
        marks.linear_x(axes, values, spare)


def _compared(run: Run, table: pd.DataFrame, column: str) -> pd.DataFrame:
    trained = table["regime"] != run.zero_shot_regime
    return table[trained & run.model_based(table) & table[column].notna()]


def relative(results: Outcome, axis: str, series_axis: str) -> Grid:
    """Show each method's score over its score on the zero-shot model."""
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
        for name, some in own.groupby(series_axis):
            style = marks.marker(series.looks[name], 3)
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
        yield from reference_notes(results)
        if zeros := int((shown["rma"] == 0).sum()):
            yield f"Ratios of 0 lie off the axis ({zeros} of {len(shown)})."

    return Grid(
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


def cost(results: Outcome, column: str, label: str) -> Grid:
    run, board = results.description, results.leaderboard()
    board = board[run.model_based(board)]
    points = board[board[column] > 0]
    unknown = board["method"].nunique() - points["method"].nunique()
    notes = [f"Left out, for lack of {column}: {several(unknown, 'method')}."] if unknown else []
    x_label = f"{label} a sentence (log scale)"
    return _against(run, points, run.rank_by, column, x_label, marks.log_x, notes)


def budget(results: Outcome) -> Grid:
    run = results.description
    points = budget_curves(run, results.summary, results.costs)
    x_label = "Budget: samples or steps (log scale)"
    return _against(run, points, run.rank_by, "budget", x_label, marks.log_x)


def faithfulness(results: Outcome, metric: Metric) -> Grid | None:
    run = results.description
    correctness = RANK_SCORE if run.rank_by.reads_model else run.rank_by
    if metric.name not in results.scores:
        return None
    points = results.leaderboard(metric=correctness).dropna(subset=metric.mean)
    label = (
        f"{metric.heading} ({'higher' if metric.higher_is_better else 'lower'} is more faithful)"
    )
    return _against(run, points, correctness, metric.mean, label, marks.linear_x)


def _against(
    run: Run,
    points: pd.DataFrame,
    metric: Metric,
    column: str,
    x_label: str,
    scale: Callable[[Axes, pd.Series], None],
    notes: Sequence[str] = (),
) -> Grid:
    methods = Levels.of(run, "method", points)
    looks, crowded = methods.looks, len(methods) > 10

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        scale(axes, points[column])
        marks.score_y(axes, points, metric)
        colours = [looks[method].colour for method in own["method"]]
        axes.vlines(own[column], own[metric.low], own[metric.high], colors=colours, lw=0.6)
        for method, some in own.groupby("method", sort=False):
            look = looks[method]
            axes.plot(some[column], some[metric.mean], **marks.marker(look) | marks.line(look))

    return Grid(
        f"{metric_title(metric)} against {column}",
        f"Mean {metric.title} on {counted_rows(run.rows)}, with its 95% bootstrap interval.",
        by_classifier(run, points),
        paint,
        x_label=x_label,
        y_label=metric_title(metric),
        height=1.5 if crowded else 1.1,
        narrowest=1.6 if crowded else 0.65,
        footer=lambda panels: [*methods.legend(panels), *notes],
    )


def sentence(results: Outcome) -> Grid | None:
    run, chosen = results.description, _typical(results)
    if chosen.empty:
        return None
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
    return Grid(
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
        title = f"{panel.title}, words {start + 1} to {span.stop}" if each < length else panel.title
        yield replace(panel, title=title, data=panel.data.assign(span=[span] * len(panel.data)))


def _labels(words: list[str]) -> list[str]:
    return [shortened(word, 0.75) for word in words]


def _typical(results: Outcome) -> pd.DataFrame:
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
