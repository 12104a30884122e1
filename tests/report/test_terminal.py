import io
import sys

import pytest
from rich.cells import cell_len

from gecobench.report.findings import findings, notes
from gecobench.report.terminal import print_results, results_text
from tests.results.synthetic import REGIMES, make_dataset, make_results, select


def test_the_table_shows_each_mean_under_its_regime(capsys):
    results = make_results()
    print_results(results)
    lines = capsys.readouterr().out.splitlines()
    lines = lines[lines.index("toy: mean rank score on correctly classified rows") :]
    means = select(results.summary, method="saliency")["rank_score"]
    assert lines[2].split() == ["method", "BERT-ZS", "BERT-C", "BERT-CE"]
    assert lines[4].split() == ["saliency*", *(f"{mean:.3f}" for mean in means)]
    assert lines[lines.index("Notes") + 1] == "- These results are made up."
    assert lines[-1] == "* Saliency: Takes the gradient's size."


def test_the_ranking_and_the_verdict_come_first():
    results = make_results(methods=["integrated-gradients", "saliency", "mine", "pattern"])
    ranking, verdict, *_ = results_text(results).split("\n\n")
    for row in results.ranking().itertuples():
        (line,) = (
            line
            for line in ranking.splitlines()
            if row.method in line.replace("*", "").split()[1:2]
        )
        assert f"{row.score:.3f} [{row.score_low:.2f}, {row.score_high:.2f}]" in line
        assert f" {row.ma_mean:.3f} " in line
    assert "Pattern Variant: not ranked; takes no model; given the whole split" in ranking
    assert verdict.replace("\n- ", " ").split() == ["Verdict", *results.verdict().split()]


@pytest.mark.parametrize("width", [50, 80])
def test_long_and_wide_names_fit(width):
    methods = ["x" * 90 + "_v1", "x" * 90 + "_v2", "方法", "red\x1b[31m"]
    text = results_text(make_results(regimes=REGIMES, methods=methods, faithfulness=True), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert "\x1b" not in text
    for expected in ("_v1 ", "_v2 ", "OLA-CEA", "mean sufficiency", "Sensitivity of predictions"):
        assert expected in text


def test_an_ascii_pipe_gets_escapes_and_no_error(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    print_results(make_results(regimes=["c"], methods=["méthode"]))
    assert rb"m\xe9thode" in pipe.buffer.getvalue()


def test_findings_state_the_planted_order():
    results = make_results([make_dataset(groups=150)], ["c", "ce"]).using(rank_by="ma")
    leader, floor, training, accuracy = findings(results)
    assert leader == "Integrated Gradients has the best mean Mass Accuracy on all 2 classifiers."
    assert floor.startswith("Every ranked method beats a random attribution")
    assert training.endswith(
        "Compared with BERT-C, scores are mostly higher on BERT-CE "
        "(in Mass Accuracy and rank score)."
    )
    assert accuracy.index("BERT-C)") < accuracy.index("BERT-CE)")
    assert findings(results.select(methods="saliency"))[:2] == [leader, floor]


def test_findings_claim_nothing_for_a_copy_of_the_random_method():
    results = make_results(regimes=["c", "ce"], methods=["lime", "mine", "random"])
    scores = results.scores
    for method, regime in ("lime", "c"), ("lime", "ce"), ("mine", "c"):
        copy = select(scores, method="random", regime=regime)[["ma", "rank_score"]]
        scores.loc[select(scores, method=method, regime=regime).index, [*copy]] = copy.to_numpy()
    assert findings(results)[1] == (
        "On 2 of 2 classifiers, LIME is not shown to beat a random attribution in rank score. "
        "The same holds less often for 1 other method (mine on 1)."
    )
    assert findings(results)[2].startswith("Compared with BERT-C, no other regime is shown to")


def test_a_method_that_fails_against_random_on_one_classifier_is_said_to_beat_it_overall():
    results = make_results(methods=["integrated-gradients", "random"])
    scores = results.scores
    scores.loc[select(scores, method="integrated-gradients").index, "rank_score"] = 1.0
    copy = select(scores, method="random", regime="c")["rank_score"].to_numpy()
    scores.loc[select(scores, method="integrated-gradients", regime="c").index, "rank_score"] = copy
    alone = "Integrated Gradients is not shown to beat a random attribution in rank score."
    overall = "Over all classifiers together, every ranked method beats it."
    both = f"On 1 of 3 classifiers, {alone} {overall}"
    assert both in findings(results)
    assert both in findings(results.select(methods="integrated-gradients"))
    assert alone in findings(results.select(regimes="c"))


def test_findings_name_the_rankings_leader_though_another_is_best_more_often():
    results = make_results(methods=["lime", "saliency"]).using(rank_by="ma")
    results.scores.loc[select(results.scores, method="saliency", regime="c").index, "ma"] += 3
    assert results.leaderboard().query("rank == 1")["method"].tolist().count("lime") == 2
    assert findings(results)[0] == (
        "Saliency* ranks first overall, and has the best mean Mass Accuracy on 1 of 3 classifiers."
    )


def test_notes_name_skipped_cells_once_and_count_doubtful_rows():
    results = make_results([make_dataset("a", 40), make_dataset("b")], methods=["kernel-shap"])
    results.run["skipped"] = [
        {"dataset": d, "model": "tiny", "regime": r, "method": "rollout", "reason": "no attention"}
        for d in "ab"
        for r in ("c", "ce")
    ]
    results.predictions.loc[
        select(results.predictions, dataset="b", regime="zs").index, "prediction"
    ] = 0
    results = results.using(rows="all")
    assert select(results.summary, dataset="b")["rma"].isna().all()
    assert select(results.summary, dataset="a")["rma"].notna().all()
    assert notes(results)[1:] == [
        "Skipped rollout on BERT-C and BERT-CE: no attention.",
        "There is no Relative Mass Accuracy on b, as its reference, the zero-shot model, recalls a"
        " class no better than chance.",
        "kernel-shap: 120 of 300 scored rows (40.0%) are underdetermined by their samples.",
        "† In no ranking or finding, as it recalls a class no better than chance: b, BERT-ZS.",
    ]
