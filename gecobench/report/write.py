"""Writing a run's figures, tables and page into its folder."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gecobench.data.sources import load_datasets
from gecobench.output import locked
from gecobench.report.table import as_latex, as_markdown
from gecobench.report.tables import bias_tables, score_tables
from gecobench.results.folder import (
    as_csv,
    check_writable,
    last_report,
    load_results,
    read_description,
    replace_report,
    with_text,
    write_run,
)
from gecobench.results.rescoring import Wanted
from gecobench.results.results import Results


def write_report(
    run_folder: str | Path,
    *,
    data: object = None,
    rows: str | None = None,
    against: str | None = None,
    rank_by: Wanted | None = None,
    metrics: Wanted | Iterable[Wanted] | None = None,
) -> Results:
    """Write every figure, every table and `report.html` into a run's folder.

    `data` gives the sentences of a run that was published without them. `rows` ("correct" or
    "all"), `against` (a method) and `rank_by` (a metric) take the place of the run's own choices in
    this report. `metrics` are as in `Results.using`, and their values are saved with the run.
    """
    folder = Path(run_folder)
    read_description(folder)
    check_writable(folder)
    with locked(folder):
        stored = load_results(folder)
        results = stored.using(rows=rows, against=against, rank_by=rank_by, metrics=metrics)
        if data is not None:
            source = str(data) if isinstance(data, str | Path) else "data"
            results = with_text(results, load_datasets(data), source)
        if results.functions:
            own_choices = results.run | {"settings": stored.run["settings"]}
            write_run(replace(results, run=own_choices, words=stored.words), folder)
        write_files(results, folder, complete=True)
    return results


def write_files(results: Results, out: str | Path, *, complete: bool = False) -> None:
    """Write the page, the tables of scores and the figures that every run has.

    With `complete`, or if the folder has a complete report, write every figure and table.
    """
    folder = Path(out)
    with locked(folder):
        complete = complete or last_report(folder)[1]
        replace_report(folder, results, _files(results, complete), complete=complete)


def _files(results: Results, complete: bool) -> dict[str, str | bytes]:
    # Matplotlib takes a second to import, which `gecobench score` and workers need not pay.
    from gecobench.report.figures import pictures
    from gecobench.report.page import render_page

    tables = score_tables(results) + (bias_tables(results) if complete else [])
    drawn = pictures(results, complete=complete)
    files: dict[str, str | bytes] = {}
    files["report.html"] = render_page(results, tables, drawn, complete=complete)
    for table in tables:
        files[f"tables/{table.name}.csv"] = as_csv(table.data)
        files[f"tables/{table.name}.md"] = as_markdown(table)
        files[f"tables/{table.name}.tex"] = as_latex(table)
    for picture in drawn:
        files |= picture.by_path
    return files
