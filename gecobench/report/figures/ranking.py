"""The overall ranking, with each method's interval."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report.figures import marks
from gecobench.report.figures.grid import Grid, Panel
from gecobench.report.figures.style import GREY, INK, Look, method_looks, width_of
from gecobench.results.admission import refused_in
from gecobench.results.results import Results
from gecobench.results.wording import (
    counted_rows,
    fixed,
    listed,
    method_label,
    method_notes,
    several,
)
from gecobench.scoring.metrics import MASS_ACCURACY, RANK_SCORE, Metric

_UNRANKED = "Not ranked"
_UP_TO_ONE = (MASS_ACCURACY.name, RANK_SCORE.name)


def ranking(results: Results) -> Iterator[Grid]:
    run, overall = results.description, results.overall
    table = results.ranking().assign(ranked=lambda table: table["rank"].notna())
    if table.empty:
        return
    table = table.sort_values("ranked", ascending=False, kind="stable", ignore_index=True)
    # An empty row parts the ranked from the others.
    table["row"] = table.index + ~table["ranked"]
    label_of = {
        line.method: f"{line.rank}. " * line.ranked + method_label(run, line.method)
        for line in table.itertuples()
    }
    labels = list(label_of.values())
    if not table["ranked"].all():
        labels.insert(table["ranked"].sum(), "")

    def panel(metric: Metric, columns: list[str], *, aside: bool) -> Panel:
        values = table[columns].set_axis(["mean", "low", "high"], axis=1).astype(float)
        data = table[["method", "ranked", "row"]].join(values).assign(metric=metric.name)
        title = metric.title if metric == MASS_ACCURACY else metric.heading
        title += " (lower is better)" * (not metric.higher_is_better)
        return Panel("", title, data, aside=aside)

    beside = RANK_SCORE if overall.metric == MASS_ACCURACY else MASS_ACCURACY
    classifiers = several(overall.classifiers, "classifier")
    yield Grid(
        "ranking",
        "Ranking",
        f"Each method's mean {overall.metric.title} over {classifiers}, on "
        f"{counted_rows(run.rows)}, with its 95% interval. Ranks rest on paired differences, so "
        "two methods may differ although their intervals overlap.",
        [
            panel(overall.metric, ["score", "score_low", "score_high"], aside=False),
            panel(beside, list(beside.estimate), aside=True),
        ],
        partial(_paint, method_looks(run)),
        x_label=f"Mean over {classifiers}, with 95% interval",
        rows=labels,
        row_height=0.135,
        narrowest=1.4,
        footer=lambda _: _notes(results, list(label_of)),
        stressed=[label for name, label in label_of.items() if not run.methods[name].built_in],
    )


def _paint(looks: dict[str, Look], axes: Axes, own: pd.DataFrame) -> None:
    scored = own.dropna(subset="mean")
    extent = pd.Series([0.0, *scored["mean"], *scored["low"], *scored["high"]])
    texts = [fixed(mean).replace("-", "−") for mean in scored["mean"]]
    spare = max(map(width_of, texts), default=0) + 0.05
    if own["metric"].iloc[0] in _UP_TO_ONE:
        marks.x_axis(axes, extent.min(), 1, [0, 0.5, 1], spare)
    else:
        marks.linear_x(axes, extent, spare)
    marks.write_values(axes, scored["row"], texts)
    axes.hlines(scored["row"], scored["low"], scored["high"], color=INK, lw=0.7, zorder=1.9)
    for line in scored.itertuples():
        axes.plot(line.mean, line.row, **marks.marker(looks[line.method], filled=line.ranked))
    for row in own.loc[own["mean"].isna(), "row"]:
        marks.remark(axes, row, "no score")
    if not own["ranked"].all():
        axes.axhline(own["ranked"].sum(), color=GREY, lw=0.5)
        marks.remark(axes, own["ranked"].sum(), f" {_UNRANKED} ")


def _notes(results: Results, methods: list[str]) -> Iterator[str]:
    run, overall = results.description, results.overall
    if not set(overall.ties) <= set(methods):
        yield f"Ranks are among {several(len(overall.ties), 'method')}, not all of them shown."
    titles = defaultdict(list)
    for name in methods:
        if obstacles := overall.obstacles.get(name):
            titles[listed(obstacles)].append(run.title("method", name))
    for reason, same in titles.items():
        yield f"{_UNRANKED}, as {'it' if len(same) == 1 else 'each'} {reason}: {listed(same)}."
    if refused := len(refused_in(results.accuracy, results.not_admitted)):
        yield f"Left out: {several(refused, 'classifier')} not admitted."
    yield from method_notes(run, methods)
    yield from marks.skipped_notes(run, methods)
