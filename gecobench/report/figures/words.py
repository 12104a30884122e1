"""Words that draw attribution they should not, and words that go with the label."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report import names
from gecobench.report.figures import marks
from gecobench.report.figures.grid import ROW_HEIGHT, Grid, Panel, positions
from gecobench.report.figures.lettering import shortened
from gecobench.report.figures.style import FAINT, FONT_SIZE, GREY, series_look
from gecobench.report.numbers import SIGNIFICANT
from gecobench.results.results import Results
from gecobench.results.words import AMONG, TOP_WORDS, associations, outside_words

_WORD_ROOM = 0.8


def outside(results: Results) -> Iterator[Grid]:
    run, table = results.run, outside_words(results)
    looks = marks.regime_looks(run)

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        pooled = own.groupby("word")["pooled_mass"].first()
        pooled = pooled.sort_values(ascending=False, kind="stable")
        mass = 100 * own.pivot(index="word", columns="regime", values="mass").fillna(0)
        mass = mass.loc[pooled.index]
        axes.barh(range(len(mass)), 100 * pooled, height=0.75, color=FAINT)
        for regime in mass:
            axes.plot(mass[regime], range(len(mass)), ms=3, **marks.marker(looks[regime]))
        marks.linear_x(axes, 100 * table["mass"])
        _label(axes, mass.index)

    classes = table.groupby(["dataset", "model", "target"], sort=False)
    yield Grid(
        "outside-words",
        "Words outside the mask",
        "The unmasked words that draw most of each class's attribution, averaged over the "
        f"model-based methods, on {names.counted_rows(run)}.",
        [
            Panel(
                names.place(run, dataset, model), run["datasets"][dataset]["classes"][target], own
            )
            for (dataset, model, target), own in classes
        ],
        paint,
        x_label="Percentage of the class's attribution",
        height=TOP_WORDS * ROW_HEIGHT,
        most_columns=3,
        label_room=_WORD_ROOM,
        legend=marks.regime_legend(run, positions(run["regimes"], table["regime"])),
        notes=["A bar is the mean over the rows of all regimes."],
    )


def association(results: Results) -> Iterator[Grid]:
    run, table = results.run, associations(results)
    rows = table[["dataset", "target"]].itertuples(index=False)
    table["class"] = [run["datasets"][dataset]["classes"][target] for dataset, target in rows]
    looks = {name: series_look(i) for i, name in enumerate(sorted(set(table["class"])))}

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table["difference"])
        own = own.reset_index()
        axes.hlines(own.index, 0, own["difference"], color=[looks[c].colour for c in own["class"]])
        for (name, filled), some in own.groupby(["class", own["p_holm"] < SIGNIFICANT]):
            axes.plot(some["difference"], some.index, **marks.marker(looks[name], filled=filled))
        _label(axes, own["word"])
        if own.empty:
            axes.text(
                0.04,
                0,
                "None differs between the classes.",
                color=GREY,
                va="center",
                transform=axes.get_yaxis_transform(),
            )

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
        legend=[(name, marks.key(**marks.marker(look))) for name, look in looks.items()],
        notes=[f"Filled: p < {SIGNIFICANT} in an exact test, Holm-corrected over the words."],
    )


def _label(axes: Axes, words: Sequence[str]) -> None:
    labels = [shortened(word, _WORD_ROOM - 0.06) for word in words]
    axes.set_yticks(range(len(labels)), labels, size=FONT_SIZE)
    axes.set_ylim(TOP_WORDS - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
