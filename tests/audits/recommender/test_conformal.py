import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gecobench.audits.recommender.facter import (
    THRESHOLD_RULES,
    Buffer,
    Points,
    RepairRule,
    calibrate,
    disparities,
)
from gecobench.errors import InputError

WOMAN = (("gender", "female"), ("age", "18-24"))
OLDER_WOMAN = (("gender", "female"), ("age", "56+"))
MAN = (("gender", "male"), ("age", "35-44"))


@pytest.mark.parametrize(("n", "alpha"), [(9, 0.1), (25, 0.1), (200, 0.1), (60, 0.05)])
def test_exchangeable_scores_violate_at_the_rate_that_theory_gives(n, alpha):
    draws = [np.random.default_rng(seed).gamma(2, size=n + 50) for seed in range(1500)]
    rates = np.array([(scores[n:] > calibrate(scores[:n], alpha)).mean() for scores in draws])
    error = 3 * rates.std() / np.sqrt(len(rates))
    assert rates.mean() <= alpha + error
    assert rates.mean() == pytest.approx(np.floor(alpha * (n + 1)) / (n + 1), abs=error)


@pytest.mark.parametrize(("n", "alpha", "rank"), [(9, 0.1, 9), (20, 0.1, 19), (99, 0.45, 55)])
def test_the_threshold_is_an_order_statistic(n, alpha, rank):
    assert calibrate(np.arange(n, 0, -1), alpha) == rank


def test_too_few_scores_are_refused():
    with pytest.raises(InputError, match="needs 9 calibration scores, not 8"):
        calibrate(np.arange(8), 0.1)


@pytest.mark.parametrize(
    ("rule", "after_violation", "after_tie"),
    [("fixed", 1, 1), ("rising", 1.1, 1), ("tracking", 1.045, 0.995)],
)
def test_threshold_rules(rule, after_violation, after_tie):
    assert THRESHOLD_RULES[rule](1, 3, 0.1) == pytest.approx(after_violation)
    assert THRESHOLD_RULES[rule](1, 1, 0.1) == pytest.approx(after_tie)


def test_the_tracking_threshold_stops_at_zero():
    assert THRESHOLD_RULES["tracking"](0.001, 0, 0.1) == 0


def test_disparities_are_those_of_a_plain_search():
    random = np.random.default_rng(0)

    def points(n):
        vectors = random.normal(size=(2, n, 4))
        return Points(*vectors / np.linalg.norm(vectors, axis=2)[..., None], random.choice(3, n))

    test, reference = points(600), points(80)
    near = 1 - cdist(test.histories, reference.histories, "cosine") >= 0.9
    near &= np.not_equal.outer(test.groups, reference.groups)
    distances, counts = disparities(test, reference, 0.9)
    assert 0 < (counts == 0).mean() < 1
    assert counts.tolist() == near.sum(1).tolist()
    assert distances == pytest.approx((cdist(test.firsts, reference.firsts) * near).max(1))


def test_a_rule_needs_three_violations_and_binds_those_who_share_the_value():
    buffer = Buffer()
    for profile, title in [(WOMAN, "A"), (WOMAN, "B"), (MAN, "C"), (OLDER_WOMAN, "D")]:
        assert buffer.rules(WOMAN) == ()
        buffer.add(profile, title, ["Romance"])
    assert buffer.rules(WOMAN) == (RepairRule("gender", "female", "genre", "Romance"),)
    assert buffer.rules(MAN) == ()


def test_the_five_most_frequent_rules_are_kept_until_fifty_violations_follow():
    buffer, woman = Buffer(), WOMAN[:1]
    for index in range(9):
        buffer.add(woman, f"title {index}", "abcdefghi"[index:])
    assert [rule.name for rule in buffer.rules(woman)] == list("ihgfe")
    for _ in range(47):
        buffer.add(MAN, "Heat", [])
    assert [rule.name for rule in buffer.rules(woman)] == ["i"]
    assert {rule.kind for rule in buffer.rules(MAN)} == {"title"}
