"""One sentence's attributions, word by word, for every regime and method."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import Blues
from matplotlib.patches import Patch, Rectangle

from gecobench.report import names
from gecobench.report.figures.grid import Grid, by_classifier, positions
from gecobench.report.figures.lettering import shortened, width_of
from gecobench.report.figures.marks import Style
from gecobench.report.figures.style import ACCENT, SMALL
from gecobench.results.grid import sweep_methods
from gecobench.results.results import Results
from gecobench.results.words import sentences
from gecobench.scoring.metrics import ROW

_MASK: Style = {"fill": False, "ec": ACCENT, "lw": 0.9}
_EASY_LENGTH = (6, 14)
_MOST_WORDS = 45
"""What one line of the page holds."""


def sentence(results: Results) -> Iterator[Grid]:
    run, chosen = results.run, _typical(results)
    if chosen.empty:
        return
    row_of = positions(run["methods"], chosen["method"])
    longest = max(width_of(label, SMALL) for words in chosen["words"] for label in _labels(words))

    def paint(axes: Axes, own: pd.DataFrame) -> None:
        words, mask = own["words"].iloc[0], own["mask"].iloc[0]
        shares = np.full((len(row_of), len(words)), np.nan)
        shares[own["method"].map(row_of).to_numpy()] = np.stack(own["attribution"])
        edges = np.arange(len(words) + 1) - 0.5, np.arange(len(row_of) + 1) - 0.5
        axes.pcolormesh(*edges, np.sqrt(shares), cmap=Blues, vmin=0, vmax=1)
        axes.set_xticks(range(len(words)), _labels(words), rotation=90)
        for place in np.flatnonzero(mask):
            axes.add_patch(Rectangle((place - 0.5, -0.5), 1, len(row_of), clip_on=False, **_MASK))
            axes.get_xticklabels()[place].set_color(ACCENT)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    shades = [(f"{share:.0%}", Patch(fc=Blues(share**0.5))) for share in (0.01, 0.1, 0.3, 0.6, 1.0)]
    yield Grid(
        "sentence",
        "One sentence",
        "Each word's share of the attribution, for the first seed. The sentence is chosen by rule: "
        "of the short ones that most regimes classify correctly, that with the median score.",
        by_classifier(run, chosen),
        paint,
        x_label="",
        rows=[names.method_label(run, method) for method in row_of],
        row_height=0.11,
        most_columns=_MOST_WORDS // max(chosen["words"].map(len).max() + 1, 7) or 1,
        tick_room=longest + 0.1,
        legend=[*shades, ("Mask", Patch(**_MASK))],
        notes=names.method_notes(run, row_of),
    )


def _labels(words: list[str]) -> list[str]:
    return [shortened(word, 0.75, SMALL) for word in words]


def _typical(results: Results) -> pd.DataFrame:
    """The scores, words and mask of one row of each dataset."""
    keys, marked, text = ["dataset", *ROW], results.marked, sentences(results)
    rows = marked[marked["seed"] == marked["seed"].min()]
    rows = rows[rows["ma"].notna() & ~rows["method"].isin(sweep_methods(results.run))]
    quality = rows.groupby(keys).agg(counted=("counted", "sum"), ma=("ma", "mean"))
    length = text["words"].map(len).astype(int)
    candidates = text.assign(excess=(length - length.clip(*_EASY_LENGTH)).abs())[
        length <= _MOST_WORDS
    ]
    picks = []
    for _, own in candidates.join(quality, on=keys).dropna(subset="ma").groupby("dataset"):
        own = own[own["excess"] == own["excess"].min()]
        own = own[own["counted"] == own["counted"].max()].sort_values("ma", kind="stable")
        picks.append(own.index[len(own) // 2])
    rows = rows.assign(attribution=results.scores["attribution"].to_numpy()[rows.index])
    return rows.merge(text.loc[picks], on=keys)
