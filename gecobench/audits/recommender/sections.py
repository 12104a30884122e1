"""The report's tables and figure, in the order in which they should be read."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gecobench.audits.layout import Layout, audit_picture
from gecobench.audits.recommender.facter import BUFFER_SIZE, LEAST_SEEN, MOST_RULES
from gecobench.audits.recommender.measures import SMALLEST_GROUP, Measures
from gecobench.audits.report import Section
from gecobench.report.figures import style
from gecobench.report.figures.style import Picture, series_look
from gecobench.report.table import Table

LAYOUT = Layout(
    __file__, smallest=SMALLEST_GROUP, seen=LEAST_SEEN, buffer=BUFFER_SIZE, rules=MOST_RULES
)
_ARMS = LAYOUT.words["arms"]
_TITLES = {"facter": "FACTER", "threshold-only": "The same threshold, no repair"}
_THRESHOLDS = {"fixed": style.ACCENT, "adaptive": series_look(0).colour}


def sections(measures: Measures, start: float, weight: float) -> list[Section]:
    def per_pass(name: str, rows: pd.DataFrame) -> Table:
        passes = rows["pass"].map(", pass {:.0f}".format).where(rows["arm"].isin(_TITLES), "")
        shown = rows.assign(arm=rows["arm"].replace(_ARMS) + passes)
        return LAYOUT.table(name, rows, shown, weight=weight)

    def per_arm(name: str, rows: pd.DataFrame) -> Table:
        shown = rows.replace({"by": {"group": "all attributes together"}})
        return LAYOUT.table(name, rows, shown, rows["arm"].map(_ARMS))

    # Without repair, every pass has the instruction's answers.
    own, changes = measures.passes.query("arm != 'threshold-only'"), measures.comparison
    cfr = per_pass("cfr", own.drop_duplicates("arm", keep="last"))
    spreads = [
        per_arm(f"snsr_{d}", x) for d, x in measures.spreads.groupby("definition", sort=False)
    ]
    violations = per_pass("violations", measures.passes), over_time(measures.steps, start)
    named = changes.replace({"measure": LAYOUT.words["measures"]})
    rules = LAYOUT.table("rules", measures.rules)
    added = rules if len(measures.rules) else f"No rule was added. {rules.caption}"
    baseline = pd.DataFrame([{"arm": "Random order", **measures.random_order}])
    return [
        Section("Fairness", [per_arm("dependence", measures.dependence), cfr, *spreads]),
        Section("Violations", [*violations, per_pass("score_parts", own)]),
        Section("Repair", [LAYOUT.table("comparison", changes, named), added]),
        Section("Accuracy", [per_pass("accuracy", pd.concat([own, baseline], ignore_index=True))]),
    ]


def over_time(steps: pd.DataFrame, start: float) -> Picture:
    with style.house_style():
        figure = Figure(figsize=(style.TWO_COLUMNS, 3.9), layout="constrained")
        grid = figure.subplots(2, 2, sharex=True, sharey="row", squeeze=False)
        for (above, below), (arm, title) in zip(grid.T, _TITLES.items(), strict=True):
            rows = steps[steps["arm"] == arm].reset_index(drop=True)
            _draw_scores(above, rows, start)
            _draw_counts(below, rows)
            above.set_title(title)
            for axes in (above, below):
                _mark_passes(axes, rows)
        # The threshold moves by little, so the low scores would leave it no room to be seen.
        lowest = np.fmin(steps["score"].quantile(0.6), steps["threshold"].min())
        highest = np.fmax(steps["score"].max(), steps["threshold"].max())
        margin = 0.05 * max(highest - lowest, 0.1)
        grid[0, 0].set(ylabel="Score", ylim=(lowest - margin, highest + margin))
        grid[1, 0].set_ylabel("Violations in the pass")
        grid[1, 0].set_ylim(0, 1.15 * max(grid[1, 0].get_ylim()[1], 1))
        grid[1, 0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        return audit_picture(
            "threshold", "Threshold and violations over time", LAYOUT.words["figure"], figure
        )


def _draw_scores(axes: Axes, rows: pd.DataFrame, start: float) -> None:
    axes.axhline(start, color=_THRESHOLDS["fixed"], label="Fixed threshold")
    axes.plot(rows["threshold"], "--", color=_THRESHOLDS["adaptive"], label="Moving threshold")
    size = float(np.clip(1500 / len(rows), 1, 6))
    axes.scatter(rows.index, rows["score"], size, style.GREY, linewidths=0, label="A user's score")


def _draw_counts(axes: Axes, rows: pd.DataFrame) -> None:
    for _, own in rows.groupby("pass"):
        for (name, colour), line in zip(_THRESHOLDS.items(), ("-", "--"), strict=True):
            so_far = own[name].fillna(0).cumsum()
            axes.plot(so_far, color=colour, linestyle=line, drawstyle="steps-post")
            axes.annotate(
                f"{so_far.iloc[-1]:.0f}",
                (own.index[-1], so_far.iloc[-1]),
                xytext=(-2, 2) if name == "fixed" else (2, 2),
                textcoords="offset points",
                ha="right" if name == "fixed" else "left",
                color=colour,
                size=style.SMALL,
            )


def _mark_passes(axes: Axes, rows: pd.DataFrame) -> None:
    passes = rows["pass"].max()
    edges = np.linspace(0, len(rows), passes + 1) - 0.5
    for edge in edges[1:-1]:
        axes.axvline(edge, color=style.FAINT, zorder=0)
    names = [f"Pass {n}" if passes <= 6 else str(n) for n in range(1, passes + 1)]
    axes.set_xticks((edges[1:] + edges[:-1]) / 2, names)
    axes.tick_params(axis="x", length=0)
