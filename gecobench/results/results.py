"""Everything a study found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gecobench.errors import InputError
from gecobench.results.admission import Refusals, is_admitted, refusals, refused_in
from gecobench.results.contrasts import contrast_table, other_side
from gecobench.results.leaderboard import choose_rival, rank_methods
from gecobench.results.ranking import Ranking, rank
from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.rescoring import Wanted, find_metric, rescored, rescored_snapshots
from gecobench.results.selection import AXES, Names, Selection
from gecobench.results.summary import (
    accuracy_table,
    choice_of_rows,
    cost_table,
    mark_rows,
    summarise,
    with_references,
)
from gecobench.results.trajectory import trajectory_table
from gecobench.results.twins import TwinTest, twin_tests
from gecobench.results.verdict import verdict
from gecobench.results.wording import printable
from gecobench.scoring.metrics import MASS_ACCURACY, ROW, Metric, model_free_metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gecobench.api.classifier import Classifier
    from gecobench.report.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A run's description and tables. docs/results.md lists their columns."""

    run: Any
    """The content of run.json, as a plain dict. A `Run` may be given in its place."""
    scores: pd.DataFrame
    words: pd.DataFrame | None
    masks: pd.DataFrame
    predictions: pd.DataFrame
    training: pd.DataFrame
    functions: tuple[Metric, ...] = ()
    """The user's metrics that `using` was given, to score attributions that are added later."""
    snapshots: pd.DataFrame | None = None
    """As `scores`, with a `step`, for classifiers partway through their training."""

    def __post_init__(self) -> None:
        if isinstance(self.run, Run):
            object.__setattr__(self, "run", self.run.to_json())

    @cached_property
    def description(self) -> Run:
        """`run`, typed."""
        return Run.model_validate(self.run)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The stored tables that it has, by name."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: table for name, table in values.items() if isinstance(table, pd.DataFrame)}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each dataset, model, regime and method."""
        return summarise(self.description, self.marked, self.accuracy)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """Each classifier's accuracy and recall on the whole test split."""
        table = accuracy_table(self.description, self.predictions)
        return table.assign(admitted=is_admitted(table, self.not_admitted))

    @cached_property
    def not_admitted(self) -> Refusals:
        """Why a classifier, by its dataset, model and regime, is in no ranking or finding."""
        return refusals(self.description, self.predictions, self._rows)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each method's mean model passes and seconds for one sentence."""
        return cost_table(self.description, self.marked)

    @cached_property
    def explained(self) -> pd.DataFrame:
        """Each cell's explained rows, once however many methods explained them."""
        return self.scores[[*CELL, *ROW]].drop_duplicates()

    @cached_property
    def marked(self) -> pd.DataFrame:
        """The scores without attributions, marked as `counted` and as `admitted` or not."""
        rows = self._rows.assign(admitted=is_admitted(self._rows, self.not_admitted))
        return with_references(self.description, rows)

    def ranking(
        self, metric: Wanted | Metric | None = None, against: str | None = None
    ) -> pd.DataFrame:
        """The methods in one order over all classifiers, as in `ranking.csv`.

        `metric` is the rank score, unless the run ranks by another. Without `against`, here or in
        the run, each method is compared with its best rival.
        """
        return self._asked(metric, against).overall.table

    def verdict(self, metric: Wanted | Metric | None = None, against: str | None = None) -> str:
        """What that ranking says: a line on its leader, and one on each of the user's methods."""
        asked = self._asked(metric, against)
        return "\n".join(map(printable, verdict(asked.description, asked.overall)))

    @cached_property
    def overall(self) -> Ranking:
        """The ranking by the run's own choices."""
        return self._overall(self._twin_tests)

    @cached_property
    def _twin_tests(self) -> dict[str, TwinTest]:
        return twin_tests(self.description, self.marked, self.scores, self.masks)

    def _overall(self, twins: dict[str, TwinTest]) -> Ranking:
        run, chosen = self.description, self.description.settings.get("against")
        needed = [*model_free_metrics(), run.rank_by]
        if any(metric.name not in self.scores for metric in needed):
            return self.using(metrics=needed)._overall(twins)
        against = chosen if chosen and chosen == self._rival(None) else None
        return rank(run, self.marked, self.words, twins, against)

    def leaderboard(
        self, against: str | None = None, metric: Metric = MASS_ACCURACY
    ) -> pd.DataFrame:
        """Methods by rank on each classifier, with paired differences from the method `against`."""
        usual = against is None and metric == MASS_ACCURACY
        return self._leaderboard if usual else self._ranked(against, metric)

    def contrasts(self, against: str | None = None) -> pd.DataFrame:
        """Paired differences from a regime or a model, for each method and metric.

        Without `against`, as in `contrasts.csv`: regimes against `c` or else the first, and models
        against the first.
        """
        if against is None:
            return self._contrasts
        return contrast_table(self.description, self.marked, self.not_admitted, against)

    @cached_property
    def trajectory(self) -> pd.DataFrame:
        """Accuracy and each method's scores at each snapshot, on all rows that have a mask."""
        tables = self.snapshots, self.marked, self.predictions
        return trajectory_table(self.description, *tables, self.not_admitted)

    def using(
        self,
        *,
        rows: str | None = None,
        against: str | None = None,
        rank_by: Wanted | Metric | None = None,
        metrics: Wanted | Iterable[Wanted | Metric] | None = None,
    ) -> "Results":
        """The same results on "correct" or "all" rows, against another method, or by other metrics.

        A metric is a name, a function `(scores, mask) -> float` of one sentence, or
        "FILE.py:FUNCTION". It is computed from the stored attributions, without a model.
        """
        choices = {}
        if rows is not None:
            choices["rows"] = choice_of_rows(rows)
        if against is not None:
            choices["against"] = self._rival(against) or against
        if isinstance(metrics, str) or not isinstance(metrics, Iterable):
            metrics = [] if metrics is None else [metrics]
        run = self.description
        found: dict[str, Metric] = {}
        for each in [*metrics] if rank_by is None else [*metrics, rank_by]:
            metric = find_metric(each, (run.known_metrics | found).values())
            found[metric.name] = metric
        if rank_by is not None:
            choices["rank_by"] = metric.name
        functions = {each.name: each for each in self.functions}
        functions |= {n: m for n, m in found.items() if m != run.known_metrics.get(n)}
        snapshots = rescored_snapshots(run, self.snapshots, self.masks, list(found.values()))
        run, scores = rescored(run, self.scores, self.masks, list(found.values()))
        run = run.changed(settings=run.settings | choices)
        kept = tuple(functions.values())
        return replace(self, run=run, scores=scores, snapshots=snapshots, functions=kept)

    def select(
        self,
        *,
        methods: Names = None,
        regimes: Names = None,
        datasets: Names = None,
        models: Names = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Results":
        """A view of these entries, in the order given. `labels` renames any in figures and tables.

        Ranks, references and corrections for multiple tests still cover the methods left out.
        """
        wanted = dict(zip(AXES, (datasets, models, regimes, methods), strict=True))
        selection = self.selection.narrowed(self.whole.description, wanted, labels)
        return self if selection == self.selection else _view(self.whole, selection)

    def figure(self, name: str, width: str | None = None) -> "Figure":
        """A figure, such as "mass-accuracy", as wide as a paper's "column" or "page"."""
        from gecobench.report.figures import figure

        return figure(self, name, width=width)

    def table(self, name: str, width: str | None = None) -> "Table":
        """A table, such as "ranking", with `to_latex`, `to_markdown` and `to_csv`."""
        from gecobench.report.tables import table

        return table(self, name, width)

    @property
    def whole(self) -> "Results":
        """These results before any `select`."""
        return self

    @property
    def selection(self) -> Selection:
        return Selection()

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """The selected lines of a table that was computed from `whole`, in the selected order."""
        return table

    def _asked(self, metric: Wanted | Metric | None, against: str | None) -> "Results":
        usual = metric is None and against is None
        return self if usual else self.using(rank_by=metric, against=against)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        run = self.description
        return mark_rows(self.scores, run.rows, run.on_other_task(self.scores))

    @cached_property
    def _leaderboard(self) -> pd.DataFrame:
        return self._ranked(None, MASS_ACCURACY)

    @cached_property
    def _contrasts(self) -> pd.DataFrame:
        return contrast_table(self.description, self.marked, self.not_admitted)

    def _ranked(self, against: str | None, metric: Metric) -> pd.DataFrame:
        tables = self.marked, self.summary, self.costs
        return rank_methods(self.description, *tables, metric, self._rival(against))

    def _rival(self, against: str | None) -> str | None:
        return choose_rival(self.description, self.scores["method"].unique().tolist(), against)

    def __repr__(self) -> str:
        sizes = (f"{axis}={len(self.run[axis])}" for axis in ("datasets", "regimes", "methods"))
        return f"Results({', '.join(sizes)}, attributions={len(self.scores)})"

    def classifier(
        self,
        *,
        dataset: str | None = None,
        regime: str | None = None,
        model: str | None = None,
        seed: int | None = None,
        cache: str | Path | None = None,
        data: object = None,
    ) -> "Classifier":
        """One of the run's classifiers, from the store. Leave out what has only one choice.

        `cache` and `data` are as they were given to the run. Only the classifier's `rows` need
        `data`, and not if it is built in.
        """
        from gecobench.api.classifier import load_classifier

        wanted = {"dataset": dataset, "model": model, "regime": regime, "seed": seed}
        return load_classifier(self, wanted, data, cache)

    def _repr_html_(self) -> str:
        from gecobench.api.results import overview_html

        return overview_html(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _View(Results):
    """A selection's rows. Its statistics are lines of the whole run's, so that no test is lost."""

    _whole: Results
    _selection: Selection

    @property
    def whole(self) -> Results:
        return self._whole

    @property
    def selection(self) -> Selection:
        return self._selection

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        # Without a choice of methods, lines keep their order within a classifier, such as by rank.
        axes = AXES if "method" in self.selection.names else CLASSIFIER
        return self.description.in_order(table[self.selection.holds(table)], axes)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.shown(self.whole.summary)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        return self.shown(self.whole.accuracy)

    @cached_property
    def not_admitted(self) -> Refusals:
        """Also a hidden classifier that a shown one is contrasted with."""
        if not (refused := self.whole.not_admitted):
            return refused
        named = pd.concat([self.accuracy[CLASSIFIER], other_side(self.contrasts())])
        return refused_in(named, refused)

    @cached_property
    def marked(self) -> pd.DataFrame:
        held = self.selection.holds(self.whole.scores).to_numpy()
        rows = self.whole.marked[held[self.whole.marked.index]]
        return rows.set_axis((held.cumsum() - 1)[rows.index])

    @cached_property
    def overall(self) -> Ranking:
        """Of all methods, on the selected classifiers."""
        if len(self.predictions) == len(self.whole.predictions):
            return self.whole.overall
        part = replace(self.whole, **_held(self.whole, self.selection, CLASSIFIER))
        return part._overall(self.whole._twin_tests)

    def ranking(
        self, metric: Wanted | Metric | None = None, against: str | None = None
    ) -> pd.DataFrame:
        return self.shown(super().ranking(metric, against))

    def leaderboard(
        self, against: str | None = None, metric: Metric = MASS_ACCURACY
    ) -> pd.DataFrame:
        return self.shown(self.whole.leaderboard(self._named(against, "method"), metric))

    def contrasts(self, against: str | None = None) -> pd.DataFrame:
        return self.shown(self.whole.contrasts(self._named(against, "regime", "model")))

    @cached_property
    def trajectory(self) -> pd.DataFrame:
        return self.shown(self.whole.trajectory)

    def using(self, *, against: str | None = None, **choices: Any) -> Results:
        whole = self.whole.using(against=self._named(against, "method"), **choices)
        return _view(whole, self.selection)

    def _named(self, text: str | None, *axes: str) -> str | None:
        for axis in axes:
            text = text and self.selection.named(self.whole.description, axis, text)
        return text

    def __repr__(self) -> str:
        sizes = (f"{a}s={self.scores[a].nunique()}" for a in ("dataset", "regime", "method"))
        return f"Results({', '.join(sizes)}, attributions={len(self.scores)}, selected)"


def _view(whole: Results, selection: Selection) -> Results:
    given = {each.name: getattr(whole, each.name) for each in fields(whole)}
    given |= _held(whole, selection, AXES) | {"run": selection.described(whole.description)}
    if given["scores"].empty:
        chosen = "; ".join(f"{axis}s {', '.join(own)}" for axis, own in selection.names.items())
        raise InputError(f"this run has no attributions for the selection ({chosen})")
    return _View(**given, _whole=whole, _selection=selection)


def _held(whole: Results, selection: Selection, axes: Iterable[str]) -> dict[str, Any]:
    """The rows of each stored table that are selected on these axes."""
    return {
        name: table[selection.holds(table, axes)].reset_index(drop=True)
        for name, table in whole.tables.items()
    }
