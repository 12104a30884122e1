import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from gecobench.report.table import Table, as_latex, as_markdown, number, text
from gecobench.results.folder import as_csv
from tests.report.awkward import METHOD, WORD

CELLS = [METHOD, WORD, "[x](y)", "*a* _b_ `c`", r"\input{x} ~^#&", "a|b", "中 é 🤗 ą", "--", "&lt;"]
TABLE = Table(
    "awkward",
    METHOD,
    WORD,
    pd.DataFrame({"name": CELLS}),
    sections=["#1 & co"] * len(CELLS),
    columns=[text("a_b", CELLS), number("%", pd.Series(-0.5, range(len(CELLS))))],
    notes=["* 100% of $5"],
)


def test_markdown_renders_back_to_the_same_text():
    tokens = MarkdownIt().enable("table").parse(as_markdown(TABLE))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = [child.content for (child,) in inline]
    assert shown[:5] == [METHOD, WORD, "#1 & co", "a_b", "%"]
    assert shown[5::2] == [*CELLS, "* 100% of $5"]


def test_csv_keeps_numbers_whole_and_formulas_inert(awkward_run):
    folder, results = awkward_run
    saved, board = pd.read_csv(folder / "tables" / "leaderboard.csv"), results.leaderboard()
    pd.testing.assert_frame_equal(saved, board, check_dtype=False, rtol=1e-12)
    assert as_csv(pd.DataFrame({"word": ["=1+1", "-"], "x": [-1, 2]})) == "word,x\n'=1+1,-1\n-,2\n"


def test_a_note_follows_its_method_into_every_table(awkward_run):
    paths = [path for path in (awkward_run[0] / "tables").iterdir() if path.suffix != ".csv"]
    texts = [text for path in paths if "Saliency" in (text := path.read_text(encoding="utf-8"))]
    assert len(texts) > 8
    assert all("Takes the gradient's size." in text for text in texts)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_a_journal_page(awkward_run, tmp_path):
    long = replace(
        TABLE, name="long", sections=["s"] * 200, columns=[text("n", ["[1]", "*"] * 100)]
    )
    tables = [path.read_text(encoding="utf-8") for path in awkward_run[0].glob("tables/*.tex")]
    preamble = r"\documentclass{article}\usepackage{booktabs}\textwidth=180mm\textheight=230mm"
    body = "\n".join([*tables, as_latex(TABLE), as_latex(long)])
    source = rf"{preamble}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert len(tables) == 17
    assert "Overfull" not in log.stdout
    assert "too large" not in log.stdout
    assert r"a\_b\$\% &" in body
