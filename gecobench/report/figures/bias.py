"""Figures of bias: differences between a sentence's variants, and words that should not count."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report.figures import marks
from gecobench.report.figures.grid import (
    ROW_HEIGHT,
    Footer,
    Grid,
    Key,
    Panel,
    by_classifier,
    by_dataset,
    data_of,
)
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import FAINT, Look, series_look, told_apart
from gecobench.report.wording import class_names, counted_rows, variant_pairs
from gecobench.results.bias import (
    AMONG,
    TOP_WORDS,
    associations,
    attribution_gaps,
    attribution_sensitivity,
    outside_words,
    prediction_gaps,
    unlike_groups,
    word_gaps,
)
from gecobench.results.record import Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import MASS_ACCURACY, Metric
from gecobench.text import SIGNIFICANT, listed

_TESTS = f"Lines are 95% intervals. Filled: Holm-corrected p < {SIGNIFICANT} on that classifier."

MOST_CLASSES = 4
"""More have too many pairs for a line, and are left to the tables."""

_WORD_ROOM = 0.8
_SIDES = {True: "Inside the mask", False: "Outside the mask"}


def predictions(results: Outcome) -> Grid | None:
    grid = _gaps(results.description, prediction_gaps(results), "regime", by_dataset)
    return grid(
        "Predictions between variants",
        "The mean difference between two variants of a sentence in the probability that the model "
        "gives to each one's own class, on the whole test split.",
        x_label="Difference in the probability of the true class",
        of_whole_split=True,
    )


def attributions(results: Outcome, metric: Metric = MASS_ACCURACY) -> Grid | None:
    run, gaps = results.description, attribution_gaps(results, metric)
    return _gaps(run, gaps, "method", by_classifier, partial(_left_out, results))(
        "Attributions between variants",
        f"The mean difference in {metric.title} between two variants of a sentence, on "
        f"{counted_rows(run.rows)}.",
        x_label=f"Difference in {metric.title}",
    )


def words(results: Outcome) -> Grid | None:
    run, table = results.description, word_gaps(results)
    if table.empty:
        return None
    methods = Levels.of(run, "method", table)
    looks = {inside: series_look(index) for index, inside in enumerate(_SIDES)}

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table[["gap", "gap_high"]].max())
        marks.stripe(axes, len(methods))
        for index, (inside, look) in enumerate(looks.items()):
            some = own[own["inside"] == inside]
            y = methods.rows(some) + marks.stacked(index, len(looks))
            axes.hlines(y, some["gap_low"], some["gap_high"], color=look.colour, lw=0.6)
            axes.plot(some["gap"], y, **marks.marker(look, 2.8))
        methods.mark_absent(axes, own)

    return Grid(
        "Words between variants",
        "How much a word's share of the attribution differs between two variants of a sentence: "
        "the mean absolute difference over the words inside the mask, and over those outside it, "
        f"on {counted_rows(run.rows)}. A method that samples differs by its noise alone.",
        by_classifier(run, table),
        paint,
        x_label="Absolute difference in a word's share",
        rows=methods.labels,
        row_height=0.16,
        narrowest=0.65,
        footer=lambda panels: [
            *marks.legend((_SIDES[inside], look) for inside, look in looks.items()),
            "Lines are 95% intervals.",
            *_left_out(results, panels),
            *methods.notes,
        ],
    )


def _left_out(results: Outcome, panels: Sequence[Panel]) -> Iterator[str]:
    unlike, run = unlike_groups(results), results.description
    shown = [name for name in data_of(panels)["dataset"].unique() if name in unlike]
    if counts := [f"{unlike[name]:,} in {run.title('dataset', name)}" for name in shown]:
        yield (
            "Variants that differ in length or in their mask are not compared. Groups that have "
            f"such: {listed(counts)}."
        )


def sensitivity(results: Outcome) -> Grid | None:
    run, table = results.description, attribution_sensitivity(results)
    if table.empty:
        return None
    methods = Levels.of(run, "method", table)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table[["masked_mass", "masked_mass_high", "masked_share"]].max())
        axes.axvline(own["masked_share"].mean(), **marks.CHANCE)
        for row in own.itertuples():
            y, look = methods.row_of[row.method], methods.looks[row.method]
            axes.hlines(y, row.masked_mass_low, row.masked_mass_high, color=look.colour, lw=0.8)
            axes.plot(row.masked_mass, y, **marks.marker(look))
        methods.mark_absent(axes, own)

    return Grid(
        "Mass on words that should not matter",
        "For a classifier of another task, the mean share of the attribution on the masked words, "
        "with its 95% interval. More than chance is a warning, not a score.",
        by_dataset(run, table),
        paint,
        x_label="Share of the attribution on masked words",
        rows=methods.labels,
        narrowest=1,
        footer=lambda _: [("Chance", marks.key(**marks.CHANCE)), *methods.notes],
    )


def _gaps(
    run: Run,
    gaps: pd.DataFrame,
    axis: str,
    panels: Callable[[Run, pd.DataFrame], list[Panel]],
    notes: Callable[[Sequence[Panel]], Footer] = lambda _: (),
) -> partial[Grid]:
    """A figure of `gaps` that lacks only its words. The pairs are stacked within each row."""
    few = [name for name, dataset in run.datasets.items() if len(dataset.classes) <= MOST_CLASSES]
    gaps = gaps[gaps["dataset"].isin(few)]
    lines = Levels.of(run, axis, gaps)

    gaps = gaps.assign(pair=variant_pairs(run, gaps))
    looks = {pair: series_look(i) for i, pair in enumerate(gaps["pair"].unique())}
    reach = gaps[["difference", "difference_low", "difference_high"]].abs().max().max()

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, pd.Series([-reach - 1e-12, reach]))
        marks.stripe(axes, len(lines))
        # A single group has no interval, and would look like the most exact point of all.
        pairs = own.dropna(subset="difference_low").groupby("pair", sort=False)
        for index, (pair, some) in enumerate(pairs):
            y = lines.rows(some) + marks.stacked(index, pairs.ngroups)
            marks.forest(axes, y, some, ["difference_low", "difference_high"], looks[pair])
        lines.mark_absent(axes, own)

    def footer(shown: Sequence[Panel]) -> Footer:
        yield from _legend(looks, shown, "pair")
        yield _TESTS
        if data_of(shown)["difference_low"].isna().any():
            yield "A difference that rests on one group is not drawn."
        yield from notes(shown)
        yield from lines.notes

    most = max(gaps.groupby("dataset")["pair"].nunique(), default=1)
    return partial(
        Grid,
        panels=panels(run, gaps),
        paint=paint,
        rows=lines.labels,
        row_height=min(max(ROW_HEIGHT, 0.055 * most), 0.3),
        narrowest=marks.ROOM_FOR_DIFFERENCES,
        footer=footer,
    )


def outside(results: Outcome) -> Grid | None:
    run, table = results.description, outside_words(results)
    regimes = Levels.of(run, "regime", table)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        pooled = own.groupby("word")["pooled_mass"].first()
        pooled = pooled.sort_values(ascending=False, kind="stable")
        mass = 100 * own.pivot(index="word", columns="regime", values="mass").fillna(0)
        mass = mass.loc[pooled.index]
        axes.barh(range(len(mass)), 100 * pooled, height=0.75, color=FAINT)
        for regime in mass:
            axes.plot(mass[regime], range(len(mass)), **marks.marker(regimes.looks[regime], 3))
        marks.linear_x(axes, 100 * table["mass"])
        _label(axes, mass.index)

    classes = table.groupby(["dataset", "model", "target"], sort=False)
    return Grid(
        "Words outside the mask",
        "The unmasked words that draw most of each class's attribution, averaged over the "
        f"methods that are not known to ignore the model, on {counted_rows(run.rows)}.",
        [
            Panel(run.place(dataset, model), run.datasets[dataset].classes[target], own)
            for (dataset, model, target), own in classes
        ],
        paint,
        x_label="Percentage of the class's attribution",
        height=TOP_WORDS * ROW_HEIGHT,
        narrowest=0.9,
        label_room=_WORD_ROOM,
        footer=lambda shown: [
            *regimes.legend(shown),
            "A bar is the mean over the rows of all regimes.",
        ],
    )


def association(results: Outcome) -> Grid | None:
    run, table = results.description, associations(results)
    table["class"] = class_names(run, table)
    looks = {name: series_look(i) for i, name in enumerate(sorted(set(table["class"])))}

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table["difference"])
        own = own.reset_index()
        axes.hlines(own.index, 0, own["difference"], color=[looks[c].colour for c in own["class"]])
        for (name, filled), some in own.groupby(["class", own["p_holm"] < SIGNIFICANT]):
            axes.plot(some["difference"], some.index, **marks.marker(looks[name], filled=filled))
        _label(axes, own["word"])
        if own.empty:
            marks.remark(axes, 0, "None differs between the classes.")

    panels = [
        Panel(run.title("dataset", name), among.capitalize(), own[own["among"] == among])
        for name, own in table.groupby("dataset", sort=False)
        for among in AMONG
    ]
    return Grid(
        "Word-label association",
        "The words most tied to a class in the explained rows. In a sound dataset, no word "
        "outside the mask is.",
        panels,
        paint,
        x_label="Share of the class's rows that hold the word, minus that of other rows",
        height=TOP_WORDS * ROW_HEIGHT,
        label_room=_WORD_ROOM,
        narrowest=1.8,
        footer=lambda shown: [
            *_legend(looks, shown, "class"),
            f"Filled: p < {SIGNIFICANT} in an exact test, Holm-corrected over the words.",
        ],
    )


def _legend(looks: dict[str, Look], panels: Sequence[Panel], column: str) -> list[Key]:
    shown = set(data_of(panels)[column])
    return marks.legend((name, look) for name, look in looks.items() if name in shown)


def _label(axes: Axes, words: Sequence[str]) -> None:
    labels = told_apart(list(words), _WORD_ROOM - 0.06)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(TOP_WORDS - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
