from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from gecobench.errors import InputError
from gecobench.scoring.metrics import METRICS, add_metrics, normalised


def scored(*sentences, kind="any"):
    """The metrics of (scores, mask) pairs. The masks come in the opposite order."""
    keys = pd.DataFrame({"dataset": "d", "sentence_idx": range(len(sentences)), "target": 0})
    masks = keys.assign(mask=[mask for _, mask in sentences])[::-1]
    rows = keys.assign(attribution=[scores for scores, _ in sentences])
    return add_metrics(rows, masks, {"d": kind})


def sentences(longest):
    """Few distinct scores make ties common."""
    words = st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=2, max_size=longest)
    mixed = words.filter(lambda pairs: len({masked for _, masked in pairs}) == 2)
    return mixed.map(lambda pairs: tuple(map(list, zip(*pairs, strict=True))))


@pytest.mark.parametrize(
    ("scores", "mask", "ma"),
    [
        ([2, -1, 1], [1, 0, 0], 0.5),
        ([1, 1, 1, 1], [0, 1, 0, 0], 0.25),
        ([0, -7, 0], [0, 1, 0], 1),
        ([1e308, 1e308, 1e308, 1e308], [1, 1, 1, 0], 0.75),
        ([1e-320, 1e-320], [1, 0], 0.5),
    ],
)
def test_mass_accuracy_is_the_masked_share_of_absolute_scores(scores, mask, ma):
    assert scored((scores, mask))["ma"].item() == pytest.approx(ma)


@given(st.lists(sentences(12), min_size=1, max_size=3))
def test_ranking_metrics_equal_scikit_learn(batch):
    for (scores, mask), row in zip(batch, scored(*batch).itertuples(), strict=True):
        assert row.roc_auc == pytest.approx(roc_auc_score(mask, np.abs(scores)))
        assert row.average_precision == pytest.approx(average_precision_score(mask, np.abs(scores)))


@given(sentences(5))
def test_precision_at_k_averages_over_every_way_to_break_ties(sentence):
    scores, mask = sentence
    orders = (sorted(p, key=lambda i: -abs(scores[i])) for p in permutations(range(len(mask))))
    expected = np.mean([[mask[i] for i in order[: sum(mask)]] for order in orders])
    assert scored(sentence)["precision_at_k"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "mask", "expected"),
    [([2, 1, 3, 0], [1, 0, 0, 0], -0.043478), ([5, 4, 3, 2, 1], [0, 1, 0, 1, 0], -0.395349)],
)
def test_the_rank_score_of_worked_examples(scores, mask, expected):
    assert scored((scores, mask))["rank_score"].item() == pytest.approx(expected, abs=1e-6)


def value_of_order(hits, kind):
    places = np.flatnonzero(hits) + 1
    return 1 / places[0] if kind == "any" else np.mean(np.arange(1, len(places) + 1) / places)


@pytest.mark.parametrize("kind", ["any", "all"])
@given(sentence=sentences(5))
def test_the_rank_score_and_its_chance_term_equal_enumeration(sentence, kind):
    scores, mask = sentence
    orders = list(permutations(range(len(mask))))
    ranked = [sorted(order, key=lambda i: -abs(scores[i])) for order in orders]
    value, chance = (
        np.mean([value_of_order([mask[i] for i in order], kind) for order in some])
        for some in (ranked, orders)
    )
    found = scored(sentence, kind=kind)["rank_score"].item()
    assert found == pytest.approx((value - chance) / (1 - chance), abs=1e-12)


@pytest.mark.parametrize("kind", ["any", "all"])
@given(sentence=sentences(30), steps=st.lists(st.floats(1e-3, 1e3), min_size=4, max_size=4))
def test_no_increasing_transformation_changes_the_rank_score(sentence, steps, kind):
    scores, mask = sentence
    changed = np.cumsum(steps)[np.abs(scores)]
    rows = scored(sentence, (changed, mask), ([2] * len(mask), mask), (mask, mask), kind=kind)
    own, transformed, equal, perfect = rows["rank_score"]
    assert (transformed, equal, perfect) == (own, 0, pytest.approx(1))


def test_effective_words_counts_the_words_that_share_the_mass():
    rows = scored(*((scores, [1, 0, 0, 0]) for scores in ([0, 5, 0, 0], [2, -2, 2, 0], [0] * 4)))
    assert rows["effective_words"].tolist() == pytest.approx([1, 3, 4])


def test_an_all_zero_attribution_scores_zero_and_is_marked():
    rows = scored(([0, 0], [1, 0]), ([0, 1], [1, 0]))
    assert rows["ma"].tolist() == [0, 0]
    assert rows["all_zero"].tolist() == [True, False]
    assert normalised(np.zeros(2)).tolist() == [0, 0]


def test_an_empty_mask_is_not_scored_and_a_full_one_has_no_roc_auc():
    rows = scored(([1, 2], [0, 0]), ([1, 2], [1, 1]))
    names = ["ma", "roc_auc", "average_precision", "precision_at_k", "rank_score"]
    assert rows.loc[0, names].isna().all()
    np.testing.assert_array_equal(rows.loc[1, names].astype(float), [1, np.nan, 1, 1, np.nan])


@pytest.mark.parametrize(
    ("scores", "cause"),
    [([1, np.nan], "NaN"), ([np.inf, 1], "infinite"), ([1, 2, 3], "one score for each word")],
)
def test_a_faulty_row_is_named(scores, cause):
    with pytest.raises(InputError, match=f"sentence_idx 1, target 0: .*{cause}"):
        scored(([1, 2], [1, 0]), (scores, [1, 0]))


def additive(weights):
    """A model whose probability is the sum of the kept words' weights."""
    return lambda kept: kept @ weights


def test_only_masked_words_and_decoys_count_against_the_decoys():
    keys = {"dataset": "", "sentence_idx": [0, 1], "target": 0}
    masks = keys | {
        "mask": [[1, 1, 0, 0, 0]] * 2,
        "decoys": [[False, False, True, True, False], None],
    }
    scores = pd.DataFrame(keys | {"attribution": [[3, -2, 2, 1, 9]] * 2})
    found = add_metrics(scores, pd.DataFrame(masks))["decoy_auc"]
    assert found.tolist() == pytest.approx([3.5 / 4, np.nan], nan_ok=True)


def test_faithfulness_of_an_additive_model():
    # Of four words, the top 1, 5, 10 and 20% are one word, and 50% two. Two words tie.
    scores, probability = np.array([1.0, 3, 3, 0]), additive(np.array([0.1, 0.4, 0.2, 0.05]))
    top = (4 * (0.4 + 0.2) / 2 + 0.6) / 5
    assert METRICS["comprehensiveness"].function(scores, probability) == pytest.approx(top)
    assert METRICS["sufficiency"].function(scores, probability) == pytest.approx(0.75 - top)


def of_passages(*rows):
    keys = pd.DataFrame({"dataset": "d", "sentence_idx": range(len(rows)), "target": 0})
    scores, masks, passages = map(list, zip(*rows, strict=True))
    found = add_metrics(keys.assign(attribution=scores), keys.assign(mask=masks, passage=passages))
    return found["passage_accuracy"].tolist()


def test_a_passage_scores_the_sum_of_its_words_and_a_negative_number_is_none():
    found = of_passages(
        ([3, -2, 2, 9], [0, 1, 0, 0], [5, 1, 1, -1]),
        ([5, 2, 2, 0], [0, 1, 0, 0], [5, 1, 1, 5]),
        ([1, 2], [1, 1], [0, 1]),
        ([1, 2], [1, 0], None),
    )
    assert found == pytest.approx([1, 0, np.nan, np.nan], nan_ok=True)


PINNED_ROWS = [
    ([2, 1, 3, 0], [1, 0, 0, 0]),
    ([5, 4, 4, 4, 1], [0, 1, 0, 1, 0]),
    ([0, 0, 0], [0, 1, 0]),
    ([i * 7 % 31 for i in range(120)], [i % 9 == 4 for i in range(120)]),
]
GOLDEN = {
    ("ma", 1): [0.3333333333, 0.4444444444, 0.0, 0.073089701],
    ("roc_auc", 1): [0.6666666667, 0.5, 0.5, 0.3242271747],
    ("average_precision", 1): [0.5, 0.5, 0.3333333333, 0.1198023362],
    ("precision_at_k", 1): [0.0, 0.3333333333, 0.3333333333, 0.2307692308],
    ("rank_score", 1): [-0.0434782609, -0.5503875969, 0.0, 0.3411541924],
    ("effective_words", 1): [2.5714285714, 4.3783783784, 3.0, 88.5207620909],
    ("passage_accuracy", 1): [0.5, 1.0, 0.5, 0.0],
    ("decoy_auc", 1): [0.6666666667, 0.5, 0.5, 0.3242271747],
    ("comprehensiveness", 2): [0.2666666667, 0.2148148148, 0.4, 0.1726027397],
    ("sufficiency", 2): [0.7333333333, 0.7851851852, 0.6, 0.8273972603],
    ("comprehensiveness", 1): [0.2666666667, 0.2, 0.32, 0.1753424658],
    ("sufficiency", 1): [0.7333333333, 0.8, 0.68, 0.8246575342],
}
"""Stored results are found by a metric's version. Add a line for a new one; never edit a line."""


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_a_metric_gives_the_values_of_its_version(metric):
    if metric.reads_model:
        found = [
            metric.function(np.array(scores, float), additive(normalised(np.array(mask) + 0.5)))
            for scores, mask in PINNED_ROWS
        ]
    elif metric.needs == "decoys":  # With every other word a decoy, it is the ROC-AUC.
        found = [metric.function(np.array([s]), np.array([m], bool))[0] for s, m in PINNED_ROWS]
    elif metric.needs:
        found = of_passages(*((*row, np.arange(len(row[0])) // 2) for row in PINNED_ROWS))
    else:
        found = scored(*PINNED_ROWS)[metric.name].tolist()
    assert found == pytest.approx(GOLDEN[metric.name, metric.version], abs=1e-9)
