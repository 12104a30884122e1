"""Writing a run's figures, tables and page into its folder."""

from contextlib import ExitStack
from pathlib import Path

from gecobench.data.sources import load_datasets
from gecobench.files import replacing
from gecobench.hashing import digest, file_sha256
from gecobench.report.latex import as_latex
from gecobench.report.markdown import as_markdown
from gecobench.report.tables import bias_tables, score_tables
from gecobench.results import derived
from gecobench.results.csv import as_csv
from gecobench.results.folder import check_writable, locked, read_run
from gecobench.results.results import Results
from gecobench.results.text import with_text


def report(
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
    results = read_run(run_folder)
    check_writable(run_folder)
    if data is not None:
        source = str(data) if isinstance(data, str | Path) else "data"
        results = with_text(results, load_datasets(data), source)
    results = results.using(rows=rows, against=against)
    write_report(results, run_folder, complete=True)
    return results


def write_report(results: Results, out: str | Path, *, complete: bool = False) -> None:
    """Write the page, the tables of scores and the Mass Accuracy figure, unless they are current.

    With `complete`, write every figure and table, current or not.
    """
    folder, key = Path(out), _key(results)
    with locked(folder), ExitStack() as stack:
        last_key, old_names = derived.recorded(folder)
        # Only results that were saved or read have their tables' checksums in the key.
        if not complete and key == last_key and "tables" in results.run:
            return
        files = _files(results, complete)
        # No file takes its place until all are written, so a full disk changes nothing.
        for name, content in files.items():
            stack.enter_context(replacing(folder / name)).write_bytes(content)
        derived.record(folder, "", {*old_names, *files})
        stack.close()
        for name in set(old_names) - set(files):
            (folder / name).unlink()
        derived.record(folder, key, files)


def _key(results: Results) -> str:
    package = Path(__file__).parent.parent
    sources = [
        path for part in ("report", "results", "scoring") for path in (package / part).rglob("*.*")
    ]
    code = sorted(file_sha256(path) for path in sources if path.suffix != ".pyc")
    return digest(results.run, results.words is None, code)


def _files(results: Results, complete: bool) -> dict[str, bytes]:
    # Matplotlib takes a second to import, which a current report need not pay.
    from gecobench.report.figures.drawing import pictures
    from gecobench.report.page.render import render_page

    tables = score_tables(results) + (bias_tables(results) if complete else [])
    drawn = pictures(results, complete=complete)
    texts = {"report.html": render_page(results, tables, drawn, complete=complete)}
    for table in tables:
        texts[f"tables/{table.name}.csv"] = as_csv(table.data)
        texts[f"tables/{table.name}.md"] = as_markdown(table)
        texts[f"tables/{table.name}.tex"] = as_latex(table)
    return {name: text.encode() for name, text in texts.items()} | {
        f"figures/{picture.name}.{suffix}": content
        for picture in drawn
        for suffix, content in picture.files.items()
    }
