"""`Results`, which users hold, and the functions that give it for a run folder."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, Self

from gecobench.report import findings, scorecard, tables, write
from gecobench.report.table import Table
from gecobench.results import combining, folder
from gecobench.results.rescoring import Wanted
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import Metric
from gecobench.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gecobench.models.classifier import Classifier

P = ParamSpec("P")


class Results(Outcome):
    """Everything that a study found, with its verdict, figures, tables and classifiers."""

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        given = {each.name: getattr(outcome, each.name) for each in fields(outcome)}
        given["source"] = outcome.source and cls.of(outcome.source)
        return cls(**given)

    def verdict(self, metric: Wanted | Metric | None = None, against: str | None = None) -> str:
        """Return what the ranking says: a line on its leader, and one on each of your methods.

        Args:
            metric, against: As in `ranking`.
        """
        return "\n".join(map(printable, findings.verdict(self._asked(metric, against))))

    def figure(self, name: str, width: str | None = None, *, caption: bool = True) -> "Figure":
        """Return a Matplotlib figure, without showing or saving it.

        Args:
            name: Such as "ranking", or a metric's. docs/reference/results.md has them.
            width: A paper's "column" or "page". By default, as wide as its panels ask.
            caption: Whether to draw the lines of text below it. `caption` gives them as text.
        """
        from gecobench.report.figures import figure

        return figure(self, name, width, notes=caption)

    def caption(self, name: str) -> str:
        """Return a figure's whole caption, escaped for LaTeX.

        Args:
            name: As in `figure`.
        """
        from gecobench.report.figures import caption

        return caption(self, name)

    def table(self, name: str, width: str | None = None) -> Table:
        """Return a table, which has `to_latex`, `to_markdown` and `to_csv`.

        Args:
            name: Such as "ranking" or "contrasts". docs/reference/results.md has them.
            width: That of its LaTeX: "column" or, by default, "page".
        """
        return tables.table(self, name, width)

    def classifier(
        self,
        *,
        dataset: str | None = None,
        regime: str | None = None,
        model: str | None = None,
        seed: int | None = None,
        cache: str | Path | None = None,
        data: object = None,
        encoding: str | None = None,
    ) -> "Classifier":
        """Load one of the run's classifiers from the store.

        Args:
            dataset, regime, model, seed: Which one. Leave out what has only one choice.
            cache: The store's folder, as it was given to the run.
            data, encoding: The run's data. Only `rows` needs it, and not if it is built in.
        """
        from gecobench.api.classifier import load_classifier

        wanted = {"dataset": dataset, "model": model, "regime": regime, "seed": seed}
        return load_classifier(self, wanted, data, encoding, cache)

    def _repr_html_(self) -> str:
        """Return the verdict and the ranking, without colours, to follow a notebook's theme."""
        if self.ranking().empty:
            lines, table = [repr(self)], ""
        else:
            lines, table = self.verdict().splitlines(), self.table("ranking")._repr_html_()
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
        # The classes stop MathJax from reading a name with dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


def _giving_results(function: Callable[P, Outcome]) -> Callable[P, Results]:
    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> Results:
        return Results.of(function(*args, **kwargs))

    return public


def _with_results(function: Callable[P, scorecard.Scorecard]) -> Callable[P, scorecard.Scorecard]:
    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> scorecard.Scorecard:
        card = function(*args, **kwargs)
        return replace(card, results=card.results and Results.of(card.results))

    return public


load_results = _giving_results(folder.load_results)
combine = _giving_results(combining.combine)
write_report = _giving_results(write.write_report)
score = _with_results(scorecard.score)
