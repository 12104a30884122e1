"""Writing a run's figures, tables and page into its folder."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gecobench.output import locked
from gecobench.report.latex import escaped
from gecobench.report.table import choice_of_width
from gecobench.report.tables import report_tables
from gecobench.results.folder import (
    check_writable,
    last_report,
    load_results,
    read_description,
    replace_report,
    write_run,
)
from gecobench.results.rescoring import Wanted
from gecobench.results.results import Outcome
from gecobench.results.selection import Names
from gecobench.results.texts import with_text


def write_report(
    run_folder: str | Path,
    *,
    data: object = None,
    encoding: str | None = None,
    rows: str | None = None,
    against: str | None = None,
    rank_by: Wanted | None = None,
    metrics: Wanted | Iterable[Wanted] | None = None,
    methods: Names = None,
    regimes: Names = None,
    datasets: Names = None,
    models: Names = None,
    labels: Mapping[str, str] | None = None,
    width: str | None = None,
    captions: bool = True,
) -> Outcome:
    """Write every figure, every table and `report.html` into a run's folder.

    Args:
        run_folder: The run. Only the values of new `metrics` are saved with it.
        data, encoding: The sentences of a run that was published without them.
        rows, against, rank_by, metrics: As in `Results.using`.
        methods, regimes, datasets, models, labels: As in `Results.select`.
        width: Of figures and LaTeX tables: "column" or "page".
        captions: Whether to draw text below the figures. If not, it is in `figures/NAME.tex`.
    """
    width = None if width is None else choice_of_width(width)
    folder = Path(run_folder)
    read_description(folder)
    check_writable(folder)
    with locked(folder):
        stored = load_results(folder)
        results = stored.using(rows=rows, against=against, rank_by=rank_by, metrics=metrics)
        if data is not None:
            results = with_text(results, data, encoding)
        view = results.select(
            methods=methods, regimes=regimes, datasets=datasets, models=models, labels=labels
        )
        if results.functions:
            own_choices = results.run | {"settings": stored.run["settings"]}
            write_run(replace(results, run=own_choices, words=stored.words), folder)
        write_files(view, folder, complete=True, width=width, captions=captions)
    return view


def write_files(
    results: Outcome,
    out: str | Path,
    *,
    complete: bool = False,
    width: str | None = None,
    captions: bool = True,
) -> None:
    """Write the page, the tables of scores and the figures that every run has.

    With `complete`, or if the folder has a complete report, write every figure and table.
    """
    folder = Path(out)
    with locked(folder):
        complete = complete or last_report(folder)[1]
        files = _files(results, width, complete=complete, captions=captions)
        replace_report(folder, results.whole, files, complete=complete)


def _files(
    results: Outcome, width: str | None, *, complete: bool, captions: bool
) -> dict[str, str | bytes]:
    # Matplotlib takes a second to import, which `gecobench score` and workers need not pay.
    from gecobench.report.figures import charts, pictures
    from gecobench.report.page import render_page

    tables = report_tables(results, complete=complete)
    tables = [replace(table, width=width or table.width) for table in tables]
    drawn = pictures(charts(results, complete=complete, width=width, notes=captions))
    files: dict[str, str | bytes] = {}
    files["report.html"] = render_page(results, tables, drawn, complete=complete)
    for table in tables:
        files[f"tables/{table.name}.csv"] = table.to_csv()
        files[f"tables/{table.name}.md"] = table.to_markdown()
        files[f"tables/{table.name}.tex"] = table.to_latex()
    for picture in drawn:
        files |= picture.by_path
        if not captions:
            files[f"figures/{picture.name}.tex"] = escaped(picture.caption, wraps=False) + "\n"
    return files
