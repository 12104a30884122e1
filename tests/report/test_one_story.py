"""No two outputs of a run name different winners without naming different metrics."""

import re

import numpy as np
import pandas as pd
import pytest

from gecobench.report.findings import findings, notes
from gecobench.report.page import render_page
from gecobench.report.tables import report_tables
from gecobench.report.terminal import print_outcome, results_text
from gecobench.scoring.metrics import add_metrics
from tests.report.test_figures import texts
from tests.results.synthetic import as_model, combined, make_dataset, make_results

WINNERS = {"rank_score": ("orderly", "sharp"), "ma": ("sharp", "orderly")}


@pytest.fixture(scope="module")
def planted():
    """One method has the right order, and another more mass. The Pattern Variant has both."""
    results = make_results([make_dataset(groups=40)], ["c", "ce"], ["orderly", "sharp", "pattern"])
    tops = {"orderly": (1.1, 1), "sharp": (40, 50), "pattern": (999, 1)}
    raw = [
        np.array([*tops[row.method], *[1] * (len(row.attribution) - 2)], float)
        for row in results.scores.itertuples()
    ]
    results.scores.update(add_metrics(results.scores.assign(attribution=raw), results.masks))
    return results


@pytest.mark.parametrize("metric", WINNERS)
def test_the_terminal_page_figures_and_latex_have_one_winner(planted, metric, capsys, tmp_path):
    results, (winner, loser) = planted.using(rank_by=metric), WINNERS[metric]
    title = results.description.rank_by.title
    print_outcome(results, tmp_path)
    for printed in (capsys.readouterr().out, results_text(results)):
        assert re.findall(r"^1 +(\w+)", printed, re.MULTILINE) == [winner]
        assert f"{winner} ranks first of 2 methods by {title}" in printed
    assert findings(results)[0].startswith(f"{winner} has the best mean {title} on all 2")
    labels = results.figure("ranking").axes[0].get_yticklabels()
    assert [label.get_text() for label in labels[:2]] == [f"1. {winner}", f"2. {loser}"]

    tables = report_tables(results)
    page = render_page(results, tables, [], complete=False)
    assert re.findall(r'>1</td><td class="name">([^<]*)', page) == [winner] * 3
    for table in tables:
        lines = [line for line in table.to_latex().splitlines() if r"\textbf" in line]
        assert not any("Pattern" in line for line in lines)
        if table.name in ("ranking", "leaderboard"):
            firsts = re.findall(r"^1 & (\w+)", table.to_latex(), re.MULTILINE)
            assert set(firsts) == {winner}
        elif len(table.columns) == 3 and any(loser in line for line in lines):
            assert table.title.lower() in {"rank score", "mass accuracy"} - {title.lower()}


def test_the_leaderboard_spans_the_methods_that_it_cannot_tell_apart():
    results = make_results(regimes=["c"], methods=["integrated-gradients", "copy", "saliency"])
    scores = results.scores
    for method, values in ("integrated-gradients", 1), ("copy", 1), ("saliency", 0):
        scores.loc[(scores["method"] == method) & scores["ma"].notna(), "rank_score"] = values
    assert results.table("leaderboard").columns[0].cells == ["1-2", "1-2", "3"]


def test_a_tie_is_no_win():
    results = make_results(methods=["lime", "saliency"])
    scores = results.scores
    scores["rank_score"] = 1.0 - ((scores["method"] == "saliency") & (scores["regime"] == "c"))
    assert findings(results)[0] == (
        "LIME ranks first overall, and has the best mean rank score on 1 of 3 classifiers."
        " On 2, several methods share it."
    )


def test_a_selection_keeps_each_contrast_under_one_heading(tmp_path):
    first = make_results(regimes=["c", "ce"], methods=["lime", "saliency"])
    both = combined(tmp_path, first, as_model(first, "other"))
    view = both.select(methods=["saliency", "lime"])
    headings = [section for section, _ in view.table("contrasts").by_section()]
    assert headings == [section for section, _ in both.table("contrasts").by_section()]


def test_a_contrast_shows_each_sides_accuracy_and_steps():
    results = make_results(regimes=["zs", "c"], methods=["lime"])
    results.training["steps"] = 10 * results.training["epoch"]
    right = results.predictions.eval("prediction == target").groupby(results.predictions["regime"])
    zs, c = (f"{right.mean()[regime]:.1%}" for regime in ("zs", "c"))
    (heading,) = set(results.table("contrasts").sections)
    assert heading.endswith(f"accuracy {zs} against {c}, 0 steps against 60")


def test_any_metric_has_a_figure_and_a_table_by_regime(planted):
    means = planted.summary.pivot(index="method", columns="regime", values="roc_auc")
    table = planted.table("roc-auc")
    assert table.title == "ROC-AUC"
    pd.testing.assert_series_equal(
        table.data.set_index("method")["roc_auc_ce"].sort_index(), means["ce"], check_names=False
    )
    drawn = [
        bar.vertices[1, 0] for bar in planted.figure("ROC-AUC").axes[1].collections[0].get_paths()
    ]
    assert sorted(drawn) == pytest.approx(sorted(means["ce"]))


def test_a_figures_caption_can_be_left_out_and_had_as_latex():
    results = make_results([make_dataset("a_b")], ["c"], ["saliency"])
    for caption in (True, False):
        drawn = " ".join(texts(results.figure("ranking", "page", caption=caption)))
        assert ("24 test sentences" in drawn) == caption
    assert r"on a\_b, 24 test sentences" in results.caption("ranking")


def test_only_a_study_of_the_papers_data_is_told_that_its_model_is_another():
    results = as_model(make_results(regimes=["c"], methods=["lime"]), "small")
    assert "paper's model" not in " ".join(notes(results))
    run = results.run
    run["datasets"]["toy"]["provenance"] = "GECO, by Wilming"
    assert "not the paper's model" in notes(type(results)(run, **results.tables))[0]
