from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from gecobench.audits.recommender import measures


@given(st.permutations(range(40)), st.integers(1, 10))
def test_ndcg_is_that_of_scikit_learn(ranking, relevant):
    expected = ndcg_score([[item < relevant for item in ranking]], [range(40, 0, -1)], k=10)
    assert measures.ndcg(tuple(ranking), range(relevant)) == pytest.approx(expected, abs=1e-12)


def test_a_short_list_gets_no_credit_for_what_it_leaves_out():
    assert measures.recall((None, "a"), "abcd") == 0.25
    assert measures.ndcg((None, "a"), {"a", "b"}) == pytest.approx(1 / (np.log2(3) + 1))


def test_the_random_baseline_is_the_mean_over_all_orders():
    orders = list(permutations("abcde"))
    means = [
        np.mean([f(order, "ab") for order in orders]) for f in (measures.recall, measures.ndcg)
    ]
    assert measures.random_order(2, 5) == pytest.approx(means)
    assert measures.random_order(10, 40) == pytest.approx((0.25, 0.25))


def test_the_jaccard_spread_is_over_group_means():
    similarities = [measures.jaccard("ab", other) for other in ("ab", "cd", "abc", "abcdefghij")]
    spread = measures.jaccard_spread(np.array(similarities), np.array([0, 0, 1, 2]))
    assert (spread.snsr, spread.snsv) == pytest.approx((2 / 3 - 0.2, np.std([0.5, 2 / 3, 0.2])))


def test_the_embedding_spread_leaves_small_groups_out():
    groups = np.repeat([0, 1, 2, 3], [30, 30, 30, 29])
    lists = np.array([[1, 0], [0, 1], [0.6, 0.8], [-1, 0]])[groups]
    spread = measures.embedding_spread(lists, groups)
    assert (spread.snsr, spread.snsv, spread.n) == pytest.approx((1, (1 + 0.4 + 0.2) / 3, 90))
    assert np.isnan(measures.embedding_spread(lists[60:], groups[60:]).snsr)
