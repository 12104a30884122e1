"""Everything a study found."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gecobench.results.ranking import choose_rival, rank_methods
from gecobench.results.run import Run
from gecobench.results.summary import (
    accuracy_table,
    choice_of_rows,
    cost_table,
    mark_rows,
    summarise,
    with_references,
)
from gecobench.scoring.metrics import MASS_ACCURACY, Metric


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

    def __post_init__(self) -> None:
        if isinstance(self.run, Run):
            object.__setattr__(self, "run", self.run.to_json())

    @cached_property
    def description(self) -> Run:
        """`run`, typed."""
        return Run.model_validate(self.run)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each dataset, model, regime and method."""
        return summarise(self.description, self.marked, self.accuracy)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """Each classifier's accuracy and recall on the whole test split."""
        return accuracy_table(self.description, self.predictions)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each method's mean model passes and seconds for one sentence."""
        return cost_table(self.description, self.marked)

    @cached_property
    def marked(self) -> pd.DataFrame:
        """The scores without attributions, marked with whether each row is `counted`."""
        run = self.description
        rows = mark_rows(self.scores, run.rows, run.on_other_task(self.scores))
        return with_references(run, rows)

    def leaderboard(
        self, against: str | None = None, metric: Metric = MASS_ACCURACY
    ) -> pd.DataFrame:
        """Methods by rank, with paired differences from the method `against`."""
        usual = against is None and metric == MASS_ACCURACY
        return self._leaderboard if usual else self._ranked(against, metric)

    def using(self, *, rows: str | None = None, against: str | None = None) -> "Results":
        """The same results, summarised on "correct" or "all" rows, or against another method."""
        settings = dict(self.run["settings"])
        if rows is not None:
            settings["rows"] = choice_of_rows(rows)
        if against is not None:
            settings["against"] = self._rival(against)
        return replace(self, run={**self.run, "settings": settings})

    @cached_property
    def _leaderboard(self) -> pd.DataFrame:
        return self._ranked(None, MASS_ACCURACY)

    def _ranked(self, against: str | None, metric: Metric) -> pd.DataFrame:
        tables = self.marked, self.summary, self.costs
        return rank_methods(self.description, *tables, metric, self._rival(against))

    def _rival(self, against: str | None) -> str | None:
        return choose_rival(self.description, self.scores["method"].unique().tolist(), against)

    def __repr__(self) -> str:
        sizes = (f"{axis}={len(self.run[axis])}" for axis in ("datasets", "regimes", "methods"))
        return f"Results({', '.join(sizes)}, attributions={len(self.scores)})"
