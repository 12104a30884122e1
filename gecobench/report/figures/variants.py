"""Paired differences between the variants of a sentence."""

from collections.abc import Callable, Iterator

import pandas as pd
from matplotlib.axes import Axes

from gecobench.report import names
from gecobench.report.figures import marks
from gecobench.report.figures.grid import ROW_HEIGHT, Grid, by_classifier, by_dataset, positions
from gecobench.report.figures.style import method_looks, series_look
from gecobench.report.numbers import SIGNIFICANT
from gecobench.results import variants
from gecobench.results.grid import Run, title
from gecobench.results.results import Results

_TESTS = f"Lines are 95% intervals. Filled: Holm-corrected p < {SIGNIFICANT} on that classifier."


def predictions(results: Results) -> Iterator[Grid]:
    run, gaps = results.run, _drawable(results.run, variants.prediction_gaps(results))
    row_of = positions(run["regimes"], gaps["regime"])
    paint, legend = _intervals(run, gaps, "regime", row_of)
    yield Grid(
        "variants-prediction",
        "Predictions between variants",
        "The mean difference between two variants of a sentence in the probability that the model "
        "gives to each one's own class, on the whole test split.",
        by_dataset(run, gaps),
        paint,
        x_label="Difference in the probability of the true class",
        rows=[title(run, "regime", regime) for regime in row_of],
        row_height=_row_height(legend),
        most_columns=4,
        legend=legend,
        notes=_notes(gaps),
    )


def attributions(results: Results) -> Iterator[Grid]:
    run, gaps = results.run, _drawable(results.run, variants.attribution_gaps(results))
    row_of = positions(run["methods"], gaps["method"])
    paint, legend = _intervals(run, gaps, "method", row_of)
    yield Grid(
        "variants-attribution",
        "Attributions between variants",
        "The mean difference in Mass Accuracy between two variants of a sentence, on "
        f"{names.counted_rows(run)}.",
        by_classifier(run, gaps),
        paint,
        x_label="Difference in Mass Accuracy",
        rows=[names.method_label(run, method) for method in row_of],
        row_height=_row_height(legend),
        legend=legend,
        notes=[*_notes(gaps), *names.method_notes(run, row_of)],
    )


def sensitivity(results: Results) -> Iterator[Grid]:
    run, table = results.run, variants.attribution_sensitivity(results)
    if table.empty:
        return
    row_of, looks = positions(run["methods"], table["method"]), method_looks(run["methods"])

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, table[["masked_mass", "masked_mass_high", "masked_share"]].max())
        axes.axvline(own["masked_share"].mean(), **marks.CHANCE)
        for row in own.itertuples():
            y, look = row_of[row.method], looks[row.method]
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
        rows=[names.method_label(run, method) for method in row_of],
        most_columns=4,
        legend=[("Chance", marks.key(**marks.CHANCE))],
        notes=names.method_notes(run, row_of),
    )


def _drawable(run: Run, gaps: pd.DataFrame) -> pd.DataFrame:
    """More than four classes have too many pairs for a line, and are left to the tables."""
    few = [name for name, dataset in run["datasets"].items() if len(dataset["classes"]) <= 4]
    return gaps[gaps["dataset"].isin(few)]


def _notes(gaps: pd.DataFrame) -> list[str]:
    lone = gaps["difference_low"].isna().any()
    return [_TESTS, *(["A difference that rests on one group is not drawn."] if lone else [])]


def _intervals(
    run: Run, gaps: pd.DataFrame, axis: str, row_of: dict[str, int]
) -> tuple[Callable[[Axes, pd.DataFrame], None], marks.Legend]:
    """How to paint a panel of `gaps`, with the pairs of variants stacked within each row."""

    def pair_names(table: pd.DataFrame) -> list[str]:
        keys = table[["dataset", "first", "second"]].itertuples(index=False)
        return [names.variant_pair(run, *key) for key in keys]

    looks = {pair: series_look(i) for i, pair in enumerate(dict.fromkeys(pair_names(gaps)))}
    reach = gaps[["difference", "difference_low", "difference_high"]].abs().max().max()

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        marks.linear_x(axes, pd.Series([-reach - 1e-12, reach]))
        marks.stripe(axes, len(row_of))
        # A single group has no interval, and would look like the most exact point of all.
        own = own.dropna(subset="difference_low")
        pairs = own.assign(pair=pair_names(own)).groupby("pair", sort=False)
        for place, (pair, some) in enumerate(pairs):
            y = some[axis].map(row_of) + marks.stacked(place, pairs.ngroups)
            ends = some["difference_low"], some["difference_high"]
            axes.hlines(y, *ends, color=looks[pair].colour, lw=0.6)
            for filled, points in some.groupby(some["p_holm"] < SIGNIFICANT):
                style = marks.marker(looks[pair], filled=filled)
                axes.plot(points["difference"], y[points.index], ms=2.6, **style)

    return paint, [(pair, marks.key(**marks.marker(look))) for pair, look in looks.items()]


def _row_height(pairs: marks.Legend) -> float:
    return min(max(ROW_HEIGHT, 0.055 * len(pairs)), 0.3)
