"""Writing a run's figures, tables and page into its folder."""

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
    replace_report,
    with_text,
)
from gecobench.results.results import Results


def write_report(
    run_folder: str | Path,
    *,
    data: object = None,
    rows: str | None = None,
    against: str | None = None,
) -> Results:
    """Write every figure, every table and `report.html` into a run's folder.

    `data` gives the sentences of a run that was published without them. `rows` ("correct" or
    "all") and `against` (a method) take the place of the run's own choices in this report.
    """
    results = load_results(run_folder)
    check_writable(run_folder)
    if data is not None:
        source = str(data) if isinstance(data, str | Path) else "data"
        results = with_text(results, load_datasets(data), source)
    results = results.using(rows=rows, against=against)
    write_files(results, run_folder, complete=True)
    return results


def write_files(results: Results, out: str | Path, *, complete: bool = False) -> None:
    """Write the page, the tables of scores and the Mass Accuracy figure.

    With `complete`, or if the folder has a complete report, write every figure and table.
    """
    folder = Path(out)
    with locked(folder):
        complete = complete or last_report(folder)[1]
        replace_report(folder, _files(results, complete), complete=complete)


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
