"""Which figures a report has, and what each of them says of its run."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from gecobench.errors import InputError, unknown_name
from gecobench.report.figures import bias, regimes, scores
from gecobench.report.figures.grid import PAGE_HEIGHT, Chart, Footer, Grid, Panel
from gecobench.report.figures.style import Picture, house_style, picture
from gecobench.report.latex import escaped
from gecobench.report.table import choice_of_width
from gecobench.report.wording import (
    NOT_ADMITTED,
    admission_notes,
    basis,
    by_regime_name,
    by_regime_spellings,
    method_label,
    seed_notes,
)
from gecobench.results.record import CELL, CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.results.summary import Refusals, refused_in
from gecobench.scoring.metrics import MASS_ACCURACY, METRICS, RANK_SCORE, ROW, Metric
from gecobench.validation import find_name


@dataclass(frozen=True)
class _Kind:
    make: Callable[[Outcome], Grid | None]
    needs: str
    """What results must have for it."""

    def grid(self, results: Outcome) -> Grid | None:
        grid = self.make(results)
        return _in_context(results, grid) if grid and grid.panels else None


def _by_both_metrics(name: str, make: Callable[..., Grid | None], needs: str) -> dict[str, _Kind]:
    metrics = {name: MASS_ACCURACY, f"{name}-rank-score": RANK_SCORE}
    return {name: _Kind(partial(make, metric=metric), needs) for name, metric in metrics.items()}


_SCORES = "a scored attribution: of a row that has a mask and, by default, is classified correctly"
_OF_MODEL = "and a method that reads the model"
_OWN_TASK = "a classifier of the dataset's own task"
_TEXT = "the sentences' text, which `gecobench report --data` gives to a published run"
_SNAPSHOTS = "a regime that was trained with `snapshots`"
_RMA = f"a zero-shot regime that is admitted, another regime, {_OF_MODEL}"
_COST = "a scored method that reads the model, and whose cost was counted"
_LIKE_VARIANTS = "scored variants of a sentence that have the same length and mask"
_FEW = f"at most {bias.MOST_CLASSES} classes"

_RANKINGS = {
    "ranking": _Kind(scores.ranking, f"attributions of {_OWN_TASK}"),
    "suite": _Kind(scores.suite, "datasets of several tasks, such as the suite's"),
}
# Each is drawn only for a study that asks its question.
_OF_EVERY_RUN = {
    "contrasts-models": _Kind(
        partial(regimes.contrasts, between="model"), f"two models in one regime, {_OF_MODEL}"
    ),
    **_by_both_metrics("trajectory", regimes.trajectory, _SNAPSHOTS),
    **_by_both_metrics(
        "trajectory-accuracy", regimes.against_accuracy, f"{_SNAPSHOTS}, {_OF_MODEL}"
    ),
    **_by_both_metrics("sweeps", regimes.sweeps, "a regime that sweeps one of its settings"),
}
_FURTHER = {
    "contrasts": _Kind(partial(regimes.contrasts, between="regime"), f"two regimes, {_OF_MODEL}"),
    "rma-by-regime": _Kind(partial(scores.relative, axis="regime", series_axis="method"), _RMA),
    "rma-by-method": _Kind(partial(scores.relative, axis="method", series_axis="regime"), _RMA),
    "sentence": _Kind(
        scores.sentence, f"{_TEXT}, and a masked one of at most {scores.MOST_WORDS} words"
    ),
    "cost-passes": _Kind(partial(scores.cost, column="passes", label="Model passes"), _COST),
    "cost-seconds": _Kind(partial(scores.cost, column="seconds", label="Seconds"), _COST),
    "budget": _Kind(scores.budget, "a method that was run at several budgets"),
    **{
        name: _Kind(partial(scores.faithfulness, metric=own), "a study that measured faithfulness")
        for name, own in METRICS.items()
        if own.reads_model
    },
    "accuracy": _Kind(regimes.accuracy, _OWN_TASK),
    "training": _Kind(regimes.training, "a regime that trains"),
    "confusion": _Kind(regimes.confusion, _OWN_TASK),
    "variants-prediction": _Kind(
        bias.predictions, f"{_OWN_TASK}, variants of a sentence, and {_FEW}"
    ),
    "variants-attribution": _Kind(bias.attributions, f"{_LIKE_VARIANTS}, {_FEW}, {_OF_MODEL}"),
    "variants-words": _Kind(bias.words, f"{_LIKE_VARIANTS}, {_OF_MODEL}"),
    "sensitivity": _Kind(bias.sensitivity, f"a classifier of another task, {_OF_MODEL}"),
    "outside-words": _Kind(bias.outside, f"{_TEXT}, and a scored method that reads the model"),
    "association": _Kind(bias.association, f"{_TEXT}, and a word that goes with a class"),
}


def _kinds(metrics: Iterable[Metric], *, complete: bool) -> dict[str, _Kind]:
    by_regime = {
        by_regime_name(own): _Kind(partial(scores.by_regime, metric=own), _SCORES)
        for own in metrics
    }
    return {**_RANKINGS, **by_regime, **_OF_EVERY_RUN, **(_FURTHER if complete else {})}


def _named(results: Outcome, text: str) -> Grid:
    run = results.description
    kinds = _kinds(run.metrics_in(results.scores), complete=True)
    if (name := find_name(str(text), by_regime_spellings(run, kinds))) is None:
        raise unknown_name("figure", str(text), [n for n in kinds if kinds[n].grid(results)])
    if (grid := kinds[name].grid(results)) is None:
        raise InputError(f"these results have no figure {name!r}: it needs {kinds[name].needs}")
    return grid


def caption(results: Outcome, name: str) -> str:
    """Return all that a figure's caption must say, as LaTeX."""
    with house_style():
        grid = _named(results, name)
    return escaped(grid.caption_of(grid.panels, with_notes=True), wraps=False)


def figure(results: Outcome, name: str, width: str | None = None, *, notes: bool = True) -> Figure:
    """Return a figure by its name. One that is taller than a page comes whole, with a warning."""
    width = None if width is None else choice_of_width(width)
    with house_style():
        drawn = replace(_named(results, name), has_notes=notes).whole(width)
    if (height := drawn.get_figheight()) > PAGE_HEIGHT:
        warnings.warn(
            f"the figure {name!r} is {height:.1f} inches tall, which is more than a page holds: "
            "select less, or take its pages from `gecobench report`",
            stacklevel=3,
        )
    return drawn


def pictures(drawn: Iterable[Chart]) -> list[Picture]:
    """Draw these charts, and return them as files."""
    with house_style():
        return [picture(each.name, each.title, each.caption, each.figure) for each in drawn]


def named_charts(results: Outcome, names: Iterable[str], width: str | None) -> Iterator[Chart]:
    for name in names:
        yield from _named(results, name).charts(name, width)


def charts(
    results: Outcome, *, complete: bool, width: str | None = None, notes: bool = True
) -> Iterator[Chart]:
    kinds = _kinds([results.description.rank_by, MASS_ACCURACY], complete=complete)
    for name, kind in kinds.items():
        if grid := kind.grid(results):
            yield from replace(grid, has_notes=notes).charts(name, width)


def _in_context(results: Outcome, grid: Grid) -> Grid:
    """Add what a figure rests on, stress the user's methods, and mark what is not admitted."""
    run = results.description
    rows = results.predictions[[*CELL, *ROW]] if grid.of_whole_split else results.explained
    refused_of: dict[Panel, Refusals] = {}
    for panel in grid.panels:
        refused = refused_in(_classifiers([panel]), results.not_admitted)
        refused_of[replace(panel, title=panel.title + NOT_ADMITTED) if refused else panel] = refused

    def footer(panels: Sequence[Panel]) -> Footer:
        shown = _classifiers(panels)

        def behind(table: pd.DataFrame) -> pd.DataFrame:
            return table if shown.columns.empty else table.merge(shown)

        yield basis(run, behind(rows))
        if not grid.of_whole_split:
            yield from seed_notes(run, behind(results.summary))
        refused = {key: why for panel in panels for key, why in refused_of[panel].items()}
        yield from admission_notes(run, refused)
        yield from grid.footer(panels)

    own = [method_label(run, name) for name in run.users_methods]
    stressed = {*grid.stressed, *own, *(label + NOT_ADMITTED for label in own)}
    return replace(grid, panels=list(refused_of), footer=footer, stressed=stressed)


def _classifiers(panels: Sequence[Panel]) -> pd.DataFrame:
    """Return the datasets, models and regimes that the panels name, as far as all of them do."""
    frames = [frame for p in panels for frame in (p.data, p.against) if frame is not None]
    return pd.concat([frame.filter(CLASSIFIER) for frame in frames], join="inner").drop_duplicates()
