"""Figures of bias: differences between a sentence's variants, and words that should not count."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report.figures import marks
from gecobench.report.figures.grid import ROW_HEIGHT, Grid, Panel, by_classifier, by_dataset
from gecobench.report.figures.marks import Levels
from gecobench.report.figures.style import FAINT, FONT_SIZE, GREY, series_look, shortened
from gecobench.results.bias import (
    AMONG,
    TOP_WORDS,
    associations,
    attribution_gaps,
    attribution_sensitivity,
    outside_words,
    prediction_gaps,
)
from gecobench.results.results import Results
from gecobench.results.run import Run
from gecobench.results.wording import SIGNIFICANT, class_names, counted_rows, place, variant_pairs
from gecobench.scoring.metrics import MASS_ACCURACY, Metric

_TESTS = f"Lines are 95% intervals. Filled: Holm-corrected p < {SIGNIFICANT} on that classifier."

_WORD_ROOM = 0.8


def predictions(results: Results) -> Iterator[Grid]:
    grid = _gaps(results.description, prediction_gaps(results), "regime", by_dataset)
    yield grid(
        "variants-prediction",
        "Predictions between variants",
        "The mean difference between two variants of a sentence in the probability that the model "
        "gives to each one's own class, on the whole test split.",
        x_label="Difference in the probability of the true class",
        most_columns=4,
    )


def attributions(results: Results, metric: Metric = MASS_ACCURACY) -> Iterator[Grid]:
    run = results.description
    yield _gaps(run, attribution_gaps(results, metric), "method", by_classifier)(
        "variants-attribution",
        "Attributions between variants",
        f"The mean difference in {metric.title} between two variants of a sentence, on "
        f"{counted_rows(run.rows)}.",
        x_label=f"Difference in {metric.title}",
    )


def sensitivity(results: Results) -> Iterator[Grid]:
    run, table = results.description, attribution_sensitivity(results)
    if table.empty:
        return
    methods = Levels.of(run, "method", table)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table[["masked_mass", "masked_mass_high", "masked_share"]].max())
        axes.axvline(own["masked_share"].mean(), **marks.CHANCE)
        for row in own.itertuples():
            y, look = methods.row_of[row.method], methods.looks[row.method]
            axes.hlines(y, row.masked_mass_low, row.masked_mass_high, color=look.colour, lw=0.8)
            axes.plot(row.masked_mass, y, **marks.marker(look))

    yield Grid(
        "sensitivity",
        "Mass on words that should not matter",
        "For a classifier of another task, the mean share of the attribution on the masked words, "
        "with its 95% interval. More than chance is a warning, not a score.",
        by_dataset(run, table),
        paint,
        x_label="Share of the attribution on masked words",
        rows=methods.labels,
        most_columns=4,
        legend=[("Chance", marks.key(**marks.CHANCE))],
        notes=methods.notes,
    )


def _gaps(
    run: Run, gaps: pd.DataFrame, axis: str, panels: Callable[[Run, pd.DataFrame], list[Panel]]
) -> partial[Grid]:
    """A figure of `gaps` that lacks only its words. The pairs are stacked within each row."""
    # More than four classes have too many pairs for a line, and are left to the tables.
    few = [name for name, dataset in run.datasets.items() if len(dataset.classes) <= 4]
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

    lone = ["A difference that rests on one group is not drawn."]
    return partial(
        Grid,
        panels=panels(run, gaps),
        paint=paint,
        rows=lines.labels,
        row_height=min(max(ROW_HEIGHT, 0.055 * len(looks)), 0.3),
        legend=marks.legend(looks.items()),
        notes=[_TESTS, *(lone if gaps["difference_low"].isna().any() else []), *lines.notes],
    )


def outside(results: Results) -> Iterator[Grid]:
    run, table = results.description, outside_words(results)
    regimes = Levels.of(run, "regime", table)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        pooled = own.groupby("word")["pooled_mass"].first()
        pooled = pooled.sort_values(ascending=False, kind="stable")
        mass = 100 * own.pivot(index="word", columns="regime", values="mass").fillna(0)
        mass = mass.loc[pooled.index]
        axes.barh(range(len(mass)), 100 * pooled, height=0.75, color=FAINT)
        for regime in mass:
            axes.plot(mass[regime], range(len(mass)), ms=3, **marks.marker(regimes.looks[regime]))
        marks.linear_x(axes, 100 * table["mass"])
        _label(axes, mass.index)

    classes = table.groupby(["dataset", "model", "target"], sort=False)
    yield Grid(
        "outside-words",
        "Words outside the mask",
        "The unmasked words that draw most of each class's attribution, averaged over the "
        f"methods that are not known to ignore the model, on {counted_rows(run.rows)}.",
        [
            Panel(place(run, dataset, model), run.datasets[dataset].classes[target], own)
            for (dataset, model, target), own in classes
        ],
        paint,
        x_label="Percentage of the class's attribution",
        height=TOP_WORDS * ROW_HEIGHT,
        most_columns=3,
        label_room=_WORD_ROOM,
        legend=regimes.legend,
        notes=["A bar is the mean over the rows of all regimes."],
    )


def association(results: Results) -> Iterator[Grid]:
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
            style = {"color": GREY, "va": "center", "transform": axes.get_yaxis_transform()}
            axes.text(0.04, 0, "None differs between the classes.", style)

    panels = [
        Panel(name, among.capitalize(), own[own["among"] == among])
        for name, own in table.groupby("dataset", sort=False)
        for among in AMONG
    ]
    yield Grid(
        "association",
        "Word-label association",
        "The words most tied to a class in the explained rows. In a sound dataset, no word "
        "outside the mask is.",
        panels,
        paint,
        x_label="Share of the class's rows that hold the word, minus that of other rows",
        height=TOP_WORDS * ROW_HEIGHT,
        label_room=_WORD_ROOM,
        legend=marks.legend(looks.items()),
        notes=[f"Filled: p < {SIGNIFICANT} in an exact test, Holm-corrected over the words."],
    )


def _label(axes: Axes, words: Sequence[str]) -> None:
    labels = [shortened(word, _WORD_ROOM - 0.06) for word in words]
    axes.set_yticks(range(len(labels)), labels, size=FONT_SIZE)
    axes.set_ylim(TOP_WORDS - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
