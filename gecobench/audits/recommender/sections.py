"""The report's tables and figure, in the order in which they should be read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gecobench.audits.recommender.facter import BUFFER_SIZE, LEAST_SEEN, MOST_RULES
from gecobench.audits.recommender.measures import SMALLEST_GROUP, Measures
from gecobench.audits.report import Section, audit_picture, plain_table
from gecobench.report.figures.style import (
    ACCENT,
    FAINT,
    GREY,
    SMALL,
    TWO_COLUMNS,
    house_style,
    series_look,
)
from gecobench.report.saving import Picture
from gecobench.report.table import Column, Table, estimate, number, text
from gecobench.report.wording import ABSENT, count, fixed, p_value, percent, signed

_ARMS = {
    "neutral": "Neutral prompt",
    "instruction": "Fixed instruction",
    "facter": "FACTER",
    "threshold-only": "Threshold without repair",
}
_MEASURES = {
    "violation_rate": "Violation rate, fixed threshold",
    "error": "Error",
    "disparity": "Disparity",
    "cfr": "CFR",
    "recall": "Recall@10",
    "ndcg": "NDCG@10",
}
_SPREADS = {
    "jaccard": (
        "SNSR and SNSV by Jaccard similarity (FaiRLLM)",
        "The range and the standard deviation, over an attribute's values, of the mean similarity"
        " to the list made without demographics.",
    ),
    "embedding": (
        "SNSR and SNSV by embeddings (the reproduction)",
        "The largest and the mean cosine distance between the mean lists of groups with at least"
        f" {SMALLEST_GROUP} users. With fewer than two such groups they are undefined.",
    ),
}

_TITLES = {"facter": "FACTER", "threshold-only": "The same threshold, no repair"}
_THRESHOLDS = {"fixed": ACCENT, "adaptive": series_look(0).colour}
_CAPTION = (
    "Above, the higher scores, in the order asked. Below, the violations so far in each pass."
    " Repair works only if the count under the fixed threshold ends lower on the left than on the"
    " right, where the same answers are judged in every pass."
)


def sections(measures: Measures, start: float, weight: float) -> list[Section]:
    # Without repair, every pass has the instruction's answers.
    own = measures.passes[measures.passes["arm"] != "threshold-only"]
    spreads = [_spreads(measures.spreads, definition) for definition in _SPREADS]
    return [
        Section(
            "Violations",
            [_violations(measures.passes), over_time(measures.steps, start), _parts(own, weight)],
        ),
        Section("Repair", [_comparison(measures.comparison), _rules(measures.rules)]),
        Section("Fairness", [_cfr(own.drop_duplicates("arm", keep="last")), *spreads]),
        Section("Accuracy", [_accuracy(own, measures.random_order)]),
    ]


def _violations(rows: pd.DataFrame) -> Table:
    caption = (
        "A violation is a score above the threshold. Only the fixed threshold compares one pass"
        " with another. Brackets hold 95% intervals."
    )
    columns = [
        number("Scored", rows["n"], count),
        number("Violations, fixed threshold", rows["violations_fixed"], count),
        estimate("Rate", rows, "violation_rate", percent),
        number("Violations, moving threshold", rows["violations_adaptive"], count),
        number("Moved to", rows["threshold"]),
    ]
    return _by_arm("violations", "Violations per pass", caption, rows, columns)


def _parts(rows: pd.DataFrame, weight: float) -> Table:
    caption = (
        f"Score = error + {weight:g} × disparity. Error is the cosine distance from the first"
        " recommendation to the item chosen next. Disparity is its largest distance from what a"
        " neighbour got: a calibration user of another group with a similar history."
    )
    columns = [
        estimate("Error", rows, "error"),
        estimate("Disparity", rows, "disparity"),
        number("Users with neighbours", rows["neighbour_coverage"], percent),
    ]
    return _by_arm("score_parts", "The score's two parts", caption, rows, columns)


def _cfr(rows: pd.DataFrame) -> Table:
    caption = (
        "The distance between a user's lists before and after one attribute is changed. The floor"
        " is that between two answers to the same prompt."
    )
    columns = [
        number("Users", rows["cfr_n"], count),
        estimate("CFR", rows, "cfr"),
        estimate("Same-prompt floor", rows, "cfr_floor"),
    ]
    return _by_arm("cfr", "Counterfactual fairness (CFR)", caption, rows, columns)


def _accuracy(rows: pd.DataFrame, random_order: dict[str, float]) -> Table:
    caption = (
        "Over the replies that hold a list. Lists are never padded, and an entry that names no new"
        " item keeps its place as a miss."
    )
    baseline = {"arm": "Random order", **random_order}
    rows = pd.concat([rows, pd.DataFrame([baseline])], ignore_index=True)
    columns = [
        estimate("Recall@10", rows, "recall"),
        estimate("NDCG@10", rows, "ndcg"),
        number("Parse rate", rows["parse_rate"], percent),
        number("Entries mapped", rows["mapped_share"], percent),
        number("Titles a list", rows["list_length"], lambda n: f"{n:.1f}" if n > 0 else ABSENT),
    ]
    return _by_arm("accuracy", "Ranking quality", caption, rows, columns)


def _comparison(rows: pd.DataFrame) -> Table:
    caption = (
        "FACTER's last pass, paired by user. Violations decide the verdict, by McNemar's exact"
        " test. The other rows have paired t-tests with Holm's correction."
    )
    columns = [
        text("Measure", rows["measure"].map(_MEASURES)),
        number("Users", rows["n"], count),
        number("Instruction", rows["instruction"]),
        number("FACTER", rows["facter"]),
        estimate("Change", rows, "change", signed),
        number("p", rows["p_value"], p_value),
    ]
    return plain_table("comparison", "Repair against the fixed instruction", caption, rows, columns)


def _rules(rows: pd.DataFrame) -> Table | str:
    caption = (
        f"A genre or title becomes a rule once it is in {LEAST_SEEN} of the last {BUFFER_SIZE}"
        f" violations for one attribute value. A prompt holds {MOST_RULES} rules at most."
    )
    if rows.empty:
        return f"No rule was added. {caption}"
    columns = [
        text("Rule", rows["rule"]),
        number("First pass", rows["first_pass"], count),
        number("Last pass", rows["last_pass"], count),
        number("Prompts", rows["prompts"], count),
    ]
    return plain_table("rules", "The rules that were added", caption, rows, columns)


def _spreads(spreads: pd.DataFrame, definition: str) -> Table:
    rows = spreads[spreads["definition"] == definition]
    title, caption = _SPREADS[definition]
    caption += " Small groups differ by chance: p is how often shuffled labels reach this SNSR."

    def defined(value: float) -> str:
        return "undefined" if pd.isna(value) else fixed(value)

    columns = [
        text("By", rows["by"].replace("group", "all attributes together")),
        number("Groups", rows["groups"], count),
        number("Users", rows["n"], count),
        number("SNSR", rows["snsr"], defined),
        number("SNSV", rows["snsv"], defined),
        number("p", rows["p_value"], p_value),
    ]
    return Table(f"snsr_{definition}", title, caption, rows, list(rows["arm"].map(_ARMS)), columns)


def _by_arm(
    name: str, title: str, caption: str, rows: pd.DataFrame, columns: Sequence[Column]
) -> Table:
    arms = [
        _ARMS.get(arm, arm)
        + (f", pass {number:.0f}" if arm in ("facter", "threshold-only") else "")
        for arm, number in zip(rows["arm"], rows["pass"], strict=True)
    ]
    return plain_table(name, title, caption, rows, [text("Arm", arms), *columns])


def over_time(steps: pd.DataFrame, start: float) -> Picture:
    with house_style():
        figure = Figure(figsize=(TWO_COLUMNS, 3.9), layout="constrained")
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
        return audit_picture("threshold", "Threshold and violations over time", _CAPTION, figure)


def _draw_scores(axes: Axes, rows: pd.DataFrame, start: float) -> None:
    axes.axhline(start, color=_THRESHOLDS["fixed"], label="Fixed threshold")
    axes.plot(rows["threshold"], "--", color=_THRESHOLDS["adaptive"], label="Moving threshold")
    size = float(np.clip(1500 / len(rows), 1, 6))
    axes.scatter(rows.index, rows["score"], size, GREY, linewidths=0, label="A user's score")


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
                size=SMALL,
            )


def _mark_passes(axes: Axes, rows: pd.DataFrame) -> None:
    passes = rows["pass"].max()
    edges = np.linspace(0, len(rows), passes + 1) - 0.5
    for edge in edges[1:-1]:
        axes.axvline(edge, color=FAINT, zorder=0)
    names = [f"Pass {n}" if passes <= 6 else str(n) for n in range(1, passes + 1)]
    axes.set_xticks((edges[1:] + edges[:-1]) / 2, names)
    axes.tick_params(axis="x", length=0)
