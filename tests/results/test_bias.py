from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from gecobench.data.dataset import Row
from gecobench.results import bias
from gecobench.scoring.metrics import add_metrics
from tests.results.synthetic import make_dataset, make_results, select


def by_target(rows, column):
    """One array a target, in the order of the groups."""
    return [np.stack(own[column]) for _, own in rows.groupby("target")]


def test_prediction_gaps_are_paired_t_tests_of_each_pair_of_classes():
    results = make_results([make_dataset(classes=3)], ["c"], ["lime"])
    own = [p[:, t] for t, p in enumerate(by_target(results.predictions, "probabilities"))]
    gaps = bias.prediction_gaps(results)
    assert gaps[["first", "second"]].to_numpy().tolist() == [[0, 1], [0, 2], [1, 2]]
    for row in gaps.itertuples():
        assert row.difference == pytest.approx(np.mean(own[row.first] - own[row.second]))
        assert row.p == pytest.approx(stats.ttest_rel(own[row.first], own[row.second]).pvalue)
    assert gaps["p_holm"].min() == pytest.approx(min(1, 3 * gaps["p"].min()))


def test_a_planted_gap_in_attributions_is_found_and_no_other():
    results = make_results([make_dataset(groups=40)], ["ce"], ["saliency", "lime", "random"])
    scores = results.scores.copy()
    scores.loc[select(scores, method="lime", target=0).index, "ma"] *= 0.3
    gaps = bias.attribution_gaps(replace(results, scores=scores)).set_index("method")
    assert (gaps["p_holm"] < 0.05).to_dict() == {"saliency": False, "lime": True}
    assert gaps.loc["lime", "difference_high"] < 0


def with_unlike_variants(dataset):
    """In every third group the second variant is longer, and in the next its mask is elsewhere."""

    def changed(row):
        if row.target != 1 or row.sentence_idx % 3 == 2:
            return row
        if row.sentence_idx % 3:
            return Row(row.words[::-1], row.mask[::-1], row.target, row.sentence_idx)
        return Row(("Old", *row.words), (True, *row.mask), row.target, row.sentence_idx)

    return replace(dataset, test=tuple(map(changed, dataset.test)))


def test_word_gaps_are_those_of_a_loop_over_like_variants():
    dataset = with_unlike_variants(make_dataset(classes=3))
    results = make_results([dataset], ["c"], ["lime", "random"], seeds=2)
    rows = select(results.scores, method="lime").query("prediction == target").merge(results.masks)
    gaps = {True: [], False: []}
    for _, variants in rows.groupby(["seed", "sentence_idx"]):
        for a, b in combinations(variants.itertuples(), 2):
            for inside in gaps if a.mask == b.mask and any(a.mask) else ():
                words = zip(a.attribution, b.attribution, a.mask, strict=True)
                gaps[inside].append(np.mean([abs(x - y) for x, y, m in words if m == inside]))
    table = bias.word_gaps(results)
    assert table["method"].tolist() == ["lime"] * 2
    for row in table.itertuples():
        assert row.n_paired == len(gaps[row.inside])
        assert row.gap == pytest.approx(np.mean(gaps[row.inside]))
        assert row.gap_low < row.gap < row.gap_high
    assert bias.unlike_groups(results) == {"toy": 8}


def test_a_longer_variant_is_no_sign_of_bias():
    dataset = with_unlike_variants(make_dataset(groups=30))
    results = make_results([dataset], ["c", "as-is"], ["lime"]).using(rows="all")
    even = [np.full(len(a), 1 / len(a)) for a in results.scores["attribution"]]
    results = replace(
        results, scores=add_metrics(results.scores.assign(attribution=even), results.masks)
    )
    gaps, moved = bias.attribution_gaps(results), bias.attribution_sensitivity(results)
    assert gaps[["n_paired", "difference"]].to_numpy().tolist() == [[10, 0]]
    assert moved[["n_paired", "moved"]].to_numpy().tolist() == [[10, 0]]
    assert bias.word_gaps(results)["gap"].tolist() == [0, 0]


def test_sensitivity_of_a_classifier_of_another_task():
    results = make_results(regimes=["c", "as-is"], methods=["lime", "pattern"])
    female, male = by_target(select(results.predictions, regime="as-is"), "probabilities")
    (row,) = bias.prediction_sensitivity(results).itertuples()
    assert (row.regime, row.label, row.n_paired) == ("as-is", "good", 12)
    assert row.difference == pytest.approx(np.mean(female[:, 1] - male[:, 1]))
    assert row.changed == pytest.approx(np.mean(female.argmax(1) != male.argmax(1)))

    scores = select(results.scores, regime="as-is", method="lime").dropna(subset="ma")
    pairs = [own.tolist() for _, own in scores.groupby("sentence_idx")["attribution"]]
    (row,) = bias.attribution_sensitivity(results).itertuples()
    assert row.moved == pytest.approx(np.mean([1 - np.minimum(*pair).sum() for pair in pairs]))
    assert row.masked_mass == pytest.approx(np.mean([a[0] for a in scores["attribution"]]))
    assert row.masked_share == pytest.approx(np.mean([1 / len(a) for a, _ in pairs]))
    assert set(bias.prediction_gaps(results)["regime"]) == {"c"}


def test_the_mass_of_a_word_outside_the_mask():
    results = make_results([make_dataset(word="Nurse")], ["c", "ce"], seeds=2)
    rows = select(results.scores, regime="ce", target=1, prediction=1).dropna(subset="ma")
    rows = rows[~rows["method"].isin(["random", "pattern"])]
    table = bias.outside_words(results)
    found = select(table, regime="ce", target=1, word="nurse")["mass"].item()
    assert found == pytest.approx(np.mean([scores[-1] for scores in rows["attribution"]]))
    assert not {"he", "she"} & set(table["word"])


def test_a_regime_with_one_correct_row_does_not_choose_the_words():
    results = make_results([make_dataset(groups=30)], ["zs", "ce"], ["lime"])
    scores, text = results.scores.copy(), results.words.copy()
    scores["prediction"] = scores["target"].where(scores["regime"] == "ce", 0)
    lucky = select(scores, regime="zs", target=1, sentence_idx=1).index.item()
    scores.loc[lucky, "prediction"] = 1
    scores.at[lucky, "attribution"] = np.eye(6)[-1]
    place = select(text, target=1, sentence_idx=1).index.item()
    text.at[place, "words"] = [*text.at[place, "words"][:-1], "Waterloo"]

    table = select(bias.outside_words(replace(results, scores=scores, words=text)), target=1)
    rows = select(scores, target=1, prediction=1).dropna(subset="ma")
    today = rows.query("sentence_idx != 1")["attribution"].str[-1].sum() / len(rows)
    assert select(table, regime="ce", word="today")["pooled_mass"].item() == pytest.approx(today)
    assert "waterloo" not in set(table["word"])


def test_only_masked_words_go_with_the_label():
    table = bias.associations(make_results(regimes=["c"], methods=["lime"]))
    found = table.loc[table["p_holm"] < 0.05, ["among", "word", "target"]]
    assert sorted(found.to_numpy().tolist()) == [["all words", "he", 1], ["all words", "she", 0]]
