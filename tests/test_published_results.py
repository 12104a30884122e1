"""The runs in evaluation/results, and the verdict's tables and the figures made from them."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import gecobench
from gecobench.study.presets import GROUPS

ROOT = Path(__file__).parents[1]
EVALUATION = ROOT / "evaluation"
STORED = EVALUATION / "results"
IG, SUBJ = "integrated-gradients", "binary_gender_subj"
ROW = ["seed", "sentence_idx", "target"]


@pytest.fixture(scope="module", params=["cpu", "tiny"])
def folder(request):
    return STORED / request.param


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


def test_the_two_class_datasets_have_three_seeds_that_were_trained_apart():
    studies = [gecobench.load_results(STORED / name) for name in ("cpu", "lora_base")]
    cells = pd.DataFrame([cell for own in studies for cell in own.run["cells"]])
    trained = cells[cells["dataset"].str.startswith("binary") & (cells["regime"] != "zs")]
    assert trained.groupby(["dataset", "regime"])["weights"].nunique().tolist() == [3] * 11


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


def test_the_published_gains_are_those_of_the_stored_scores():
    rows = pd.read_parquet(STORED / "cpu" / "scores.parquet").query("prediction == target")
    rows = rows[rows["method"].isin(set(GROUPS["paper"]) - {"random", "pattern"})]
    pairs = rows.merge(rows.query("regime == 'c'"), on=["dataset", "method", *ROW])
    page = (ROOT / "docs" / "results" / "paper.md").read_text(encoding="utf-8")
    lines = re.findall(r"Over C, eight methods gain [^|]*", page)
    cells = [(data, regime) for data in ("binary_gender_all", SUBJ) for regime in ("ce", "cef")]
    for metric, line in zip(["ma", "rank_score"], lines, strict=True):
        pairs["gain"] = pairs[f"{metric}_x"] - pairs[f"{metric}_y"]
        table = gecobench.estimate(pairs, "gain", by=["dataset", "regime_x"])
        found = table.loc[cells, ["mean", "low", "high"]].to_numpy().ravel()
        assert re.findall(r"\d\.\d+", line) == [f"{value:.2f}" for value in found]


def test_the_published_ratios_are_those_of_the_stored_scores():
    folder = STORED / "cpu"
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


def test_the_table_on_lora_is_that_of_the_stored_scores():
    scores = [pd.read_parquet(STORED / name / "scores.parquet") for name in ("cpu", "lora_base")]
    rows = pd.concat(scores).query("prediction == target and dataset == @SUBJ")
    means = rows.groupby(["regime", "method"])[["ma", "rank_score"]].mean()
    page = (ROOT / "docs" / "results" / "fine-tuning.md").read_text(encoding="utf-8")
    for title in ("C", "CEf", "CEfAf", "LoRA"):
        (line,) = re.findall(rf"(?m)^\| {title} \| (\S+ / .*)", page)
        expected = means.loc[title.lower()].loc[[IG, "input-x-gradient"]].to_numpy().ravel()
        written = list(map(float, re.findall(r"-?\d*\.\d+", line.replace("−", "-"))))
        assert written == pytest.approx(expected, abs=0.005)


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
