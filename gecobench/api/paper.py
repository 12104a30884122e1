"""The paper's figures, from the BERT-base study that comes with the package."""

from pathlib import Path

from gecobench.api.results import Results
from gecobench.errors import InputError
from gecobench.report.figures import named_charts, pictures
from gecobench.report.table import choice_of_width
from gecobench.results.folder import (
    check_writable,
    load_results,
    read_description,
    replace_report,
    write_run,
)
from gecobench.study.presets import GROUPS, PAPER_REGIMES

STUDY = Path(__file__).with_name("paper-study")
FIGURES = ("mass-accuracy", "rank-score-by-regime", "rma-by-regime", "rma-by-method")


def paper_figures(out: str | Path, *, width: str | None = None) -> Results:
    """Save the stored study of GECO with BERT-base, and the paper's figures. No model is needed.

    Args:
        out: A new folder. It is a run folder, so `write_report` can add the other figures, and
            the methods and regimes that the paper does not have.
        width: A paper's "column" or "page".
    """
    width, folder = None if width is None else choice_of_width(width), Path(out)
    check_writable(folder)
    results = load_results(STUDY)
    if (folder / "run.json").exists():
        there, ours = read_description(folder), results.description
        if (there.cells, there.methods) != (ours.cells, ours.methods):
            raise InputError(f"{out}: holds another run, which would be lost; choose another")
    results = write_run(results, folder)
    papers = results.select(methods=GROUPS["paper"], regimes=PAPER_REGIMES)
    drawn = pictures(named_charts(papers, FIGURES, width))
    files = {name: own for picture in drawn for name, own in picture.by_path.items()}
    replace_report(folder, results, files, complete=False)
    return Results.of(results)
