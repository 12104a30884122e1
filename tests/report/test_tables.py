import html
import io
import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from gecobench import InputError
from gecobench.report.column import Best, number, text
from gecobench.report.table import Table
from gecobench.report.tables import report_tables
from gecobench.results.folder import as_csv
from tests.report.awkward import METHOD, WORD
from tests.results.synthetic import make_results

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
    tokens = MarkdownIt().enable("table").parse(TABLE.to_markdown())
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = [child.content for (child,) in inline]
    assert shown[:5] == [METHOD, WORD, "#1 & co", "a_b", "%"]
    assert shown[5::2] == [*CELLS, "* 100% of $5"]


def test_csv_keeps_numbers_whole_and_formulas_inert(awkward_run):
    folder, results = awkward_run
    saved, board = pd.read_csv(folder / "tables" / "leaderboard.csv"), results.leaderboard()
    board = board.astype(dict.fromkeys(board.filter(regex="^rank(_best|_worst)?$"), float))
    pd.testing.assert_frame_equal(saved, board, check_dtype=False, rtol=1e-12)
    assert as_csv(pd.DataFrame({"word": ["=1+1", "-"], "x": [-1, 2]})) == "word,x\n'=1+1,-1\n-,2\n"


def test_a_note_follows_its_method_into_every_table(awkward_run):
    paths = [path for path in (awkward_run[0] / "tables").iterdir() if path.suffix != ".csv"]
    texts = [text for path in paths if "Saliency" in (text := path.read_text(encoding="utf-8"))]
    assert len(texts) > 8
    assert all("Takes the gradient's size." in text for text in texts)


def test_html_shows_the_same_text():
    shown = [html.unescape(text) for text in re.findall(">([^<>]+)<", TABLE._repr_html_())]
    assert shown[:5] == [f"{METHOD}.", f" {WORD}", "a_b", "%", "#1 & co"]
    assert shown[5::2] == [*CELLS, "* 100% of $5"]


def test_every_table_says_what_it_rests_on(awkward_run):
    folder, _ = awkward_run
    basis = r"BERT-base on d\&\<b\>\|\_, 24 test sentences, 2 seeds."
    assert all(basis in path.read_text(encoding="utf-8") for path in folder.glob("tables/*.md"))
    assert pd.read_csv(folder / "tables" / "ranking.csv")["basis"][0] == basis.replace("\\", "")


def best_cells(table):
    return [
        (column.heading, table.data["method"].iloc[row])
        for column in table.columns
        for row, cell in enumerate(column.cells)
        if isinstance(cell, Best)
    ]


def test_a_selections_table_is_renamed_and_says_what_it_hides(awkward_run):
    results = awkward_run[1]
    view = results.select(methods=["pattern", "saliency", "lime"], labels={"lime": "L & co"})
    table = view.table("Ranking", width="column")
    assert table.columns[1].cells == ["Pattern Variant", "Saliency*", "L & co"]
    assert best_cells(table) == [("Rank score", "lime"), ("MA", "lime")]
    written = table.to_latex()
    assert "This shows 3 of 5 methods; ranks and corrections count them all." in written
    score = results.ranking().set_index("method").loc["lime", "score"]
    assert rf"L \& co & \textbf{{{score:.3f}}}" in written
    assert f"**{score:.3f}**" in table.to_markdown()
    assert r"\begin{table}" in written
    assert r"\begin{table*}" in table.to_latex("page")
    assert ("Passes" in written, "Passes" in table.to_latex("page")) == (False, True)
    assert view.figure("mass-accuracy", width="column").get_figwidth() == 3.03
    saved = pd.read_csv(io.StringIO(table.to_csv()))
    assert saved[["method", "method_label"]].iloc[2].tolist() == ["lime", "L & co"]


def test_the_best_follows_the_metrics_direction_and_needs_the_same_rows():
    results = make_results(regimes=["ce"], faithfulness=True)
    best = best_cells(results.table("faithfulness"))
    assert [method for _, method in best] == ["integrated-gradients"] * 3
    lacking = results.scores.query("method != 'integrated-gradients' or sentence_idx > 3")
    results = replace(results, scores=lacking)
    assert best_cells(results.table("mass-accuracy")) == [("BERT-CE", "lime")]
    alone = results.select(methods="integrated-gradients").table("leaderboard")
    assert [column.cells for column in alone.columns[:2]] == [["-"], ["Integrated Gradients‡"]]


def test_an_unknown_table_or_width_lists_the_known(awkward_run):
    results = awkward_run[1]
    with pytest.raises(InputError, match=r"Did you mean 'ranking'\? Choices: ranking, suite"):
        results.table("rankings")
    with pytest.raises(InputError, match="nothing for the table sweeps"):
        results.table("sweeps")
    with pytest.raises(InputError, match="Choices: column, page"):
        TABLE.to_latex(width="half")


def test_a_very_long_table_lets_its_floats_out():
    written = replace(TABLE, sections=["s"] * 900, columns=[text("n", "x" * 900)]).to_latex()
    first, rest = (part.count(r"\caption") for part in written.split(r"\clearpage"))
    assert 0 < rest <= first == 16


def test_a_table_in_parts_loses_no_number():
    values = pd.DataFrame([[row + column / 100 for column in range(9)] for row in range(70)])
    columns = [text("n", map(str, range(70))), *(number(f"c{i}", values[i]) for i in values)]
    written = replace(TABLE, sections=["s"] * 70, columns=columns).to_latex("column")
    assert written.count(r"\begin{table}") > 3
    found = sorted(map(float, re.findall(r"& (\d+\.\d{3})", written)))
    assert found == pytest.approx(sorted(values.to_numpy().flat))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(("size", "text_width"), [(11, 160), (10, 130)])
def test_latex_compiles_and_fits_a_column_and_a_page(in_a_paper, tmp_path, size, text_width):
    preamble = (
        rf"\documentclass[twocolumn,{size}pt]{{article}}\usepackage{{booktabs,graphicx}}"
        rf"\textwidth={text_width}mm\columnsep=6mm\textheight=200mm\extrafloats{{200}}"
    )
    source = rf"{preamble}\begin{{document}}{in_a_paper}\end{{document}}"
    (tmp_path / "all.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert "Overfull" not in log.stdout
    assert "too large" not in log.stdout


@pytest.fixture(scope="module")
def in_a_paper(awkward_run):
    folder, results = awkward_run
    written = [path.read_text(encoding="utf-8") for path in folder.glob("tables/*.tex")]
    assert len(written) == 18
    assert r"a\_b\$\% &" in "".join(written)
    labels = {"lime": "LRP-ε with a label that goes on " * 2, "random": "W" * 40, "c": "Head " * 9}
    view = results.select(labels=labels)
    long = replace(
        TABLE, name="long", sections=["s"] * 200, columns=[text("n", ["[1]", "*"] * 100)]
    )
    tables = [*report_tables(view, complete=True), TABLE, long]
    return "\n".join([*written, *(t.to_latex(w) for w in ("column", "page") for t in tables)])
