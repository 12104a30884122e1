"""The page: one file that needs no network."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from gecobench.pages import template
from gecobench.report.column import text
from gecobench.report.figures.style import Picture
from gecobench.report.findings import arrivals, cautions, contrasts, findings, verdict
from gecobench.report.page.downloads import downloads
from gecobench.report.page.explorer import pack
from gecobench.report.page.frame import frame
from gecobench.report.page.terms import (
    regime_key,
    regime_meanings,
    section_meanings,
    tasks_in_words,
    terms_of,
)
from gecobench.report.table import Table
from gecobench.report.tables.comparisons import ranking_notes
from gecobench.report.wording import (
    admission_notes,
    basis,
    by_regime_name,
    method_label,
    method_notes,
)
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import ROW
from gecobench.text import several

_OPENED = ("suite", "mass-accuracy", "contrasts-models", "trajectory", "sweeps")
"""The figures that start open. Their continuations, of which a suite has dozens, do not."""


def render_page(
    results: Outcome, tables: Sequence[Table], pictures: Sequence[Picture], *, complete: bool
) -> str:
    run, methods = results.description, results.summary["method"]
    tasks = tasks_in_words(results)
    page = template(
        __name__,
        "page.html",
        setting=_setting,
        several=several,
        family=_family,
        downloads=downloads,
        on_page=partial(_on_page, results),
        section_meanings=partial(section_meanings, run),
    )
    return page.render(
        run=results.run,
        models=", ".join(dict.fromkeys(run.title("model", cell.model) for cell in run.cells)),
        basis=basis(run, results.explained),
        explained=_sentences(results.explained),
        tested=_sentences(results.predictions),
        verdict=verdict(results),
        findings=findings(results, complete=complete),
        cautions=cautions(results),
        details=[*contrasts(results), *arrivals(results)],
        regimes=regime_meanings(run),
        regime_key=regime_key(run, {cell.regime for cell in run.cells}),
        footnotes=[*admission_notes(run, results.not_admitted), *method_notes(run, methods)],
        users_methods={method_label(run, name) for name in run.users_methods},
        tables=tables,
        pictures=pictures,
        opened=[*_OPENED, by_regime_name(run.rank_by)],
        complete=complete,
        explorer=pack(results),
        tasks=tasks,
        rules={name: task.rule for name, task in tasks.items()},
        **frame("tables.js", "find.js", "explorer.js"),
    )


def _on_page(results: Outcome, table: Table) -> Table:
    """Return the table with its terms explained, and in the ranking each note beside its method."""
    if table.name == "ranking":
        columns = [*table.columns, text("Note", table.data["note"])]
        beside = ranking_notes(results)
        notes = [note for note in table.notes if note not in beside]
        table = replace(table, columns=columns, notes=notes)
    return replace(table, notes=[*terms_of(results.description, table), *table.notes])


def _sentences(rows: pd.DataFrame) -> int:
    return len(rows[["dataset", *ROW]].drop_duplicates())


def _family(picture: Picture) -> str:
    """The name of the figure that it is, or continues."""
    return re.sub(r"-\d+$", "", picture.name)


def _setting(value: object) -> str:
    if value in (None, "", {}, []):
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
