"""Which figures a report has, and their files."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from matplotlib.figure import Figure

from gecobench.report.figures import classifiers, relative, sentence, trade_offs, variants, words
from gecobench.report.figures.grid import Chart
from gecobench.report.figures.mass_accuracy import mass_accuracy
from gecobench.report.figures.style import house_style
from gecobench.results.results import Results

_FURTHER = [
    relative.by_regime,
    relative.by_method,
    sentence.sentence,
    trade_offs.cost,
    trade_offs.budget,
    trade_offs.faithfulness,
    classifiers.accuracy,
    classifiers.training,
    classifiers.confusion,
    variants.predictions,
    variants.attributions,
    variants.sensitivity,
    words.outside,
    words.association,
]
# Without a date, the same results give the same bytes.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    inches: tuple[float, float]
    files: dict[str, bytes]
    """The content for each suffix."""


def pictures(results: Results, *, complete: bool) -> list[Picture]:
    """Every figure that the results allow, or only that of Mass Accuracy."""
    with house_style():
        return [_picture(chart) for chart in charts(results, complete=complete)]


def charts(results: Results, *, complete: bool) -> Iterator[Chart]:
    for plan in [mass_accuracy, *_FURTHER] if complete else [mass_accuracy]:
        for grid in plan(results):
            yield from grid.charts()


def _picture(chart: Chart) -> Picture:
    files = {suffix: _saved(chart.figure, suffix) for suffix in _METADATA}
    width, height = chart.figure.get_size_inches()
    return Picture(chart.name, chart.title, chart.caption, (width, height), files)


def _saved(figure: Figure, suffix: str) -> bytes:
    file = BytesIO()
    figure.savefig(file, format=suffix, metadata=_METADATA[suffix])
    return file.getvalue()
