"""The runs in evaluation/results, and the verdict's tables and the figures made from them."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import gecobench

ROOT = Path(__file__).parents[1]
EVALUATION = ROOT / "evaluation"
RUNS = sorted((EVALUATION / "results").iterdir())
IG, SUBJ = "integrated-gradients", "binary_gender_subj"
ROW = ["seed", "sentence_idx", "target"]


@pytest.fixture(scope="module", params=RUNS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(scope="module")
def correct(folder):
    scores = pd.read_parquet(folder / "scores.parquet")
    return scores[scores["prediction"] == scores["target"]].dropna(subset="ma")


@pytest.fixture(scope="module")
def verdict(folder):
    """Gives the text in a table's line and column."""
    tables = runpy.run_path(EVALUATION / "verdict.py")["tables"](gecobench.load_results(folder))

    def cell(title, line, column):
        header, *rows = (text.strip("|").split("|") for text in tables[title].splitlines())
        (row,) = (row for row in rows if row[0].strip() == line)
        return row[[name.strip() for name in header].index(column)].strip()

    return cell


def test_the_summary_is_that_of_the_stored_scores(folder, correct):
    keys = ["dataset", "regime", "method"]
    summary = pd.read_csv(folder / "summary.csv").set_index(keys)
    expected = correct.groupby(keys, observed=True)["ma"].median()
    assert summary["ma_median"].to_dict() == pytest.approx(expected.to_dict())


def test_the_ranking_is_that_of_the_stored_attributions(folder):
    saved, found = pd.read_csv(folder / "ranking.csv"), gecobench.load_results(folder).ranking()
    columns = ["method", "score", "score_low", "ma_mean", "difference", "p_holm"]
    pd.testing.assert_frame_equal(saved[columns], found[columns], check_dtype=False)


def test_a_finding_pairs_the_rows_that_both_models_get_right(correct, verdict):
    own = correct.query("dataset == @SUBJ and method == @IG")
    pairs = own.query("regime == 'ce'").merge(own.query("regime == 'c'"), on=ROW)
    gain = (pairs["ma_x"] - pairs["ma_y"]).mean()
    assert verdict("Finding 1", f"{SUBJ}: ce − c", IG).startswith(f"{gain:+.2f} [")


def test_the_published_contrasts_are_those_of_the_stored_run():
    table = gecobench.load_results(EVALUATION / "results" / "cpu").contrasts(against="c")
    table = table[table["method"] == IG].set_index(["metric", "dataset", "regime"])
    page = (ROOT / "docs" / "results" / "paper.md").read_text(encoding="utf-8")
    lines = re.findall(r"Over C, Integrated Gradients gains [^|]*", page)
    for metric, line in zip(["ma", "rank_score"], lines, strict=True):
        cells = [(metric, data, r) for data in ("binary_gender_all", SUBJ) for r in ("ce", "cef")]
        found = table.loc[cells, ["difference", "low", "high"]].to_numpy().ravel()
        assert re.findall(r"\d\.\d+", line) == [f"{value:.2f}" for value in found]


def test_the_published_ratios_are_those_of_the_stored_scores():
    folder = EVALUATION / "results" / "cpu"
    rows = pd.read_parquet(folder / "scores.parquet").query("prediction == target")
    rows = rows[rows["method"] == IG].dropna(subset="ma")
    pairs = rows.merge(rows.query("regime == 'zs'"), on=["dataset", *ROW])
    means = pairs.groupby(["dataset", "regime_x"])[["ma_x", "ma_y"]].mean()
    ratios = (means["ma_x"] / means["ma_y"]).unstack()[["c", "ce", "cef", "cefaf", "ola"]]
    assert len(ratios) == 4
    page = (ROOT / "docs" / "results" / "paper.md").read_text(encoding="utf-8")
    for dataset, own in ratios.iterrows():
        assert f"| `{dataset}` | {' | '.join(f'{ratio:.2f}' for ratio in own)} |" in page
    assert gecobench.load_results(folder).summary["rma"].notna().all()


def test_the_fourth_finding_pairs_datasets_with_the_same_classes(correct, verdict):
    own = correct.query("regime == 'c' and method == @IG")
    for dataset in {SUBJ, f"non_{SUBJ}"} & set(own["dataset"]):
        classes = dataset.removesuffix("_gender_subj")
        whole = own[own["dataset"] == f"{classes}_gender_all"]
        pairs = whole.merge(own[own["dataset"] == dataset], on=ROW)
        loss = (pairs["ma_x"] - pairs["ma_y"]).mean()
        assert verdict("Finding 4", f"{classes}: c", IG).startswith(f"{loss:+.2f} [")


def test_git_keeps_the_figures_that_a_page_shows_and_no_others():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    shown = re.findall(r"!\[.*\]\((?:\.\./)*(figures/.+)\)", pages)
    kept = re.findall(r"(?m)^!/(figures/.+)", (ROOT / ".gitignore").read_text())
    assert set(kept) == set(shown)
