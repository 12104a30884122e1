"""A study's outcome: its description and tables, and the statistics that follow from them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import pandas as pd

from gecobench.errors import InputError
from gecobench.results.leaderboard import leaderboard
from gecobench.results.ranking import (
    Ranking,
    TwinTest,
    choose_rival,
    rank,
    twin_tests,
)
from gecobench.results.record import CELL, CLASSIFIER, Run
from gecobench.results.regimes import (
    CONTRASTED,
    contrast_table,
    other_side,
    sides_of,
    trajectory_table,
)
from gecobench.results.rescoring import Wanted, find_metric, rescored, rescored_snapshots
from gecobench.results.selection import AXES, Names, Selection
from gecobench.results.summary import (
    KEYS,
    Refusals,
    accuracy_table,
    choice_of_rows,
    is_admitted,
    mark_rows,
    refusals,
    refused_in,
    summarise,
    with_references,
)
from gecobench.scoring.metrics import ROW, Metric, model_free_metrics


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """A run's description and tables, or a selection. docs/reference/results.md has them.

    A selection's statistics are lines of the whole run's, so that no test drops out of a
    correction.
    """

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
    controls: pd.DataFrame | None = None
    """The attributions of the user's methods on random weights."""
    sources: Mapping[str, bytes] = field(default_factory=dict)
    """The source files of those methods, by their SHA-256."""
    source: Self | None = None
    """For a selection, the whole run."""
    selection: Selection = field(default_factory=Selection)

    def __post_init__(self) -> None:
        if isinstance(self.run, Run):
            object.__setattr__(self, "run", self.run.to_json())

    @cached_property
    def description(self) -> Run:
        """`run`, typed."""
        return Run.model_validate(self.run)

    @property
    def whole(self) -> Self:
        """These results before any `select`."""
        return self.source or self

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The stored tables that it has, by name."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: table for name, table in values.items() if isinstance(table, pd.DataFrame)}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each dataset, model, regime and method."""
        if self.source:
            return self.shown(self.source.summary)
        return summarise(self.description, self.marked, self.accuracy)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """Each classifier's accuracy and recall on the whole test split."""
        if self.source:
            return self.shown(self.source.accuracy)
        table = accuracy_table(self.description, self.predictions)
        return table.assign(admitted=is_admitted(table, self.not_admitted))

    @cached_property
    def trajectory(self) -> pd.DataFrame:
        """Accuracy and each method's scores at each snapshot, on all rows that have a mask."""
        if self.source:
            return self.shown(self.source.trajectory)
        tables = self.snapshots, self.marked, self.predictions
        return trajectory_table(self.description, *tables, self.not_admitted)

    @cached_property
    def not_admitted(self) -> Refusals:
        """Why a classifier, by its dataset, model and regime, is in no ranking or finding."""
        if not self.source:
            return refusals(self.description, self.predictions, self._rows)
        # A shown classifier may be contrasted with a hidden one.
        named = pd.concat([self.accuracy[CLASSIFIER], other_side(self.contrasts())])
        return refused_in(named, self.source.not_admitted)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each method's mean model passes and seconds for one sentence."""
        costs = self.marked.groupby(KEYS).agg(
            n=("passes", "size"), passes=("passes", "mean"), seconds=("seconds", "mean")
        )
        return self.description.in_order(costs.reset_index())

    @cached_property
    def explained(self) -> pd.DataFrame:
        """Each cell's explained rows, once however many methods explained them."""
        return self.scores[[*CELL, *ROW]].drop_duplicates()

    @cached_property
    def marked(self) -> pd.DataFrame:
        """The scores without attributions, marked as `counted` and as `admitted` or not."""
        if self.source:
            held = self.selection.holds(self.source.scores).to_numpy()
            rows = self.source.marked[held[self.source.marked.index]]
            return rows.set_axis((held.cumsum() - 1)[rows.index])
        rows = self._rows.assign(admitted=is_admitted(self._rows, self.not_admitted))
        return with_references(self.description, rows)

    @cached_property
    def overall(self) -> Ranking:
        """The ranking of all methods on the selected classifiers, by the run's own choices."""
        if not self.source:
            return self._overall(self._twin_tests)
        if len(self.predictions) == len(self.source.predictions):
            return self.source.overall
        part = replace(self.source, **self.source._held(self.selection, CLASSIFIER))
        return part._overall(self.source._twin_tests)

    def ranking(
        self, metric: Wanted | Metric | None = None, against: str | None = None
    ) -> pd.DataFrame:
        """Return the methods in one order over all classifiers, as in `ranking.csv`.

        Args:
            metric: What to rank by. By default the run's choice, or else the rank score.
            against: The method to compare with. By default the run's, or each one's best rival.
        """
        return self.shown(self._asked(metric, against).overall.table)

    def leaderboard(
        self, against: str | None = None, metric: str | Metric | None = None
    ) -> pd.DataFrame:
        """Return the methods by rank on each classifier, with paired differences.

        Args:
            against: The method to compare with. By default the run's, or Integrated Gradients.
            metric: One of the run's metrics. By default, that of its ranking.
        """
        run = self.description
        metric = find_metric(metric or run.rank_by, run.known_metrics.values())
        if metric.name not in self.scores:
            return self.using(metrics=[metric]).leaderboard(against, metric)
        rival = self.whole._rival(self._named(against, "method"))
        return self.shown(self.whole._leaderboard(metric, rival, frozenset(self.overall.barred)))

    def contrasts(self, against: str | None = None) -> pd.DataFrame:
        """Return the paired differences between classifiers, for each method and metric.

        Args:
            against: A regime or a model. By default as in `contrasts.csv`: regimes against `c` or
                else the first, and models against the first.
        """
        table = self.whole._contrasts(self._named(against, "regime", "model"))
        kinds = {axis: place for place, axis in enumerate(CONTRASTED)}
        # A selection's order must not mix the contrasts of regimes with those of models.
        return self.shown(table).sort_values(
            "between", key=lambda own: own.map(kinds), kind="stable", ignore_index=True
        )

    def using(
        self,
        *,
        rows: str | None = None,
        against: str | None = None,
        rank_by: Wanted | Metric | None = None,
        metrics: Wanted | Iterable[Wanted | Metric] | None = None,
    ) -> Self:
        """Return the same results under other choices. No model is needed.

        Args:
            rows: Which rows count: "correct" or "all".
            against: The method that the others are compared with.
            rank_by: The ranking's metric.
            metrics: Further metrics to compute from the stored attributions. Each is a name, a
                function `(scores, mask) -> float` of one sentence, or "FILE.py:FUNCTION".
        """
        if self.source:
            against = self._named(against, "method")
            whole = self.source.using(rows=rows, against=against, rank_by=rank_by, metrics=metrics)
            return whole._view(self.selection)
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
    ) -> Self:
        """Return a view of part of the run. Ranks and corrections still cover all its methods.

        Args:
            methods, regimes, datasets, models: One name, or several in the order wanted.
            labels: What to call any of those in figures and tables, by name.
        """
        wanted = dict(zip(AXES, (datasets, models, regimes, methods), strict=True))
        selection = self.selection.narrowed(self.whole.description, wanted, labels)
        return self if selection == self.selection else self.whole._view(selection)

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the selected lines of a table that was computed from `whole`, in their order."""
        if not self.source:
            return table
        # Without a choice of methods, lines keep their order within a classifier, such as by rank.
        axes = AXES if "method" in self.selection.names else CLASSIFIER
        return self.description.in_order(table[self.selection.holds(table)], axes)

    def _view(self, selection: Selection) -> Self:
        tables = self._held(selection, AXES)
        if tables["scores"].empty:
            chosen = "; ".join(f"{axis}s {', '.join(own)}" for axis, own in selection.names.items())
            raise InputError(f"this run has no attributions for the selection ({chosen})")
        run = selection.described(self.description)
        return replace(self, run=run, source=self, selection=selection, **tables)

    def _held(self, selection: Selection, axes: Iterable[str]) -> dict[str, Any]:
        """Return the rows of each stored table that are selected on these axes."""
        return {
            name: table[selection.holds(table, axes)].reset_index(drop=True)
            for name, table in self.tables.items()
        }

    def _named(self, text: str | None, *axes: str) -> str | None:
        """Return the name behind a selection's label, or else `text`."""
        for axis in axes:
            text = text and self.selection.named(self.whole.description, axis, text)
        return text

    def _asked(self, metric: Wanted | Metric | None, against: str | None) -> Self:
        usual = metric is None and against is None
        return self if usual else self.using(rank_by=metric, against=against)

    def _overall(self, twins: dict[str, TwinTest]) -> Ranking:
        run, chosen = self.description, self.description.settings.get("against")
        needed = [*model_free_metrics(), run.rank_by]
        if any(metric.name not in self.scores for metric in needed):
            return self.using(metrics=needed)._overall(twins)
        against = chosen if chosen and chosen == self._rival(None) else None
        return rank(run, self.marked, self.words, twins, against)

    @cached_property
    def _twin_tests(self) -> dict[str, TwinTest]:
        return twin_tests(self.description, self.marked, self.scores, self.masks)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        run = self.description
        return mark_rows(self.scores, run.rows, run.on_other_task(self.scores))

    @cached_property
    def _leaderboard(self) -> Callable[..., pd.DataFrame]:
        return cache(partial(leaderboard, self.description, self.marked, self.summary, self.costs))

    @cached_property
    def _contrasts(self) -> Callable[[str | None], pd.DataFrame]:
        sides = sides_of(self.accuracy, self.training)
        return cache(
            partial(contrast_table, self.description, self.marked, self.not_admitted, sides)
        )

    def _rival(self, against: str | None) -> str | None:
        return choose_rival(self.description, self.scores["method"].unique().tolist(), against)

    def __repr__(self) -> str:
        sizes = [
            f"{axis}s={self.scores[axis].nunique() if self.source else len(self.run[f'{axis}s'])}"
            for axis in ("dataset", "regime", "method")
        ]
        end = ", selected" if self.source else ""
        return f"{type(self).__name__}({', '.join(sizes)}, attributions={len(self.scores)}{end})"
