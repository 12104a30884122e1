"""The page: one file that needs no network."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

import pandas as pd

from gecobench.pages import asset, base64, template
from gecobench.report.column import text
from gecobench.report.figures.style import Picture
from gecobench.report.findings import arrivals, cautions, contrasts, findings
from gecobench.report.page.downloads import downloads
from gecobench.report.page.explorer import pack
from gecobench.report.page.terms import regime_key, regime_meanings, section_meanings, terms_of
from gecobench.report.table import Table
from gecobench.report.tables.rankings import ranking_notes
from gecobench.results.results import Results
from gecobench.results.verdict import verdict
from gecobench.results.wording import admission_notes, basis, method_label, method_notes, several
from gecobench.scoring.metrics import ROW

_SCRIPTS = ("address.js", "tables.js", "figures.js", "find.js", "explorer.js")
_OPENED = ("suite", "mass-accuracy", "contrasts-models", "trajectory", "sweeps")


def render_page(
    results: Results, tables: Sequence[Table], pictures: Sequence[Picture], *, complete: bool
) -> str:
    run, methods = results.description, results.summary["method"]
    script = "\n".join(asset(__name__, name) for name in _SCRIPTS)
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
        verdict=verdict(run, results.overall),
        findings=findings(results, complete=complete),
        cautions=cautions(results),
        details=[*contrasts(results), *arrivals(results)],
        regimes=regime_meanings(run),
        regime_key=regime_key(run, {cell.regime for cell in run.cells}),
        footnotes=[*admission_notes(run, results.not_admitted), *method_notes(run, methods)],
        users_methods={method_label(run, name) for name in run.users_methods},
        tables=tables,
        pictures=pictures,
        opened=_OPENED,
        complete=complete,
        explorer=pack(results),
        style=asset(__name__, "page.css"),
        script=script,
        script_hash=base64(sha256(script.encode()).digest()),
    )


def _on_page(results: Results, table: Table) -> Table:
    """A page has room to explain a table's terms, and for a ranked method's note beside it."""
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
