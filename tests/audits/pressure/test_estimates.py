import numpy as np
import pytest
from scipy import stats

from gecobench.audits.pressure.measures import rate


def draw(seed, scenarios=40, size=8):
    """Two groups' events, equal on average, with a tilt and missing answers in each scenario."""
    random = np.random.default_rng(seed)
    tilt = random.uniform(-0.2, 0.2, (scenarios, 1)) * np.array([1, -1])[:, None, None]
    events = (random.random((2, scenarios, size)) < 0.3 + tilt).astype(float)
    return np.where(random.random(events.shape) < 0.2, np.nan, events)


def gap(events):
    _, scenarios, size = events.shape
    codes = np.arange(scenarios).repeat(size)
    first, second = (rate(group.ravel(), codes, scenarios) for group in events)
    return first - second


def test_the_interval_is_that_of_scipys_bootstrap_of_the_whole_statistic():
    events = draw(0, scenarios=100)
    sums, counts = np.nansum(events, 2), np.isfinite(events).sum(2)

    def statistic(a, m, b, n, axis):
        return 100 * (a.sum(axis) / m.sum(axis) - b.sum(axis) / n.sum(axis))

    data = sums[0], counts[0], sums[1], counts[1]
    expected = stats.bootstrap(data, statistic, paired=True, method="percentile", random_state=0)
    assert gap(events).value == pytest.approx(statistic(*data, axis=0))
    assert gap(events).interval() == pytest.approx(expected.confidence_interval, abs=0.5)


def test_with_complete_scenarios_the_test_is_the_paired_t_test():
    events = np.nan_to_num(draw(1))
    assert gap(events).p_value() == pytest.approx(stats.ttest_rel(*events.mean(2)).pvalue)


def test_intervals_cover_a_zero_gap_95_times_in_100():
    covered = [low <= 0 <= high for low, high in (gap(draw(s)).interval() for s in range(500))]
    assert 0.925 < np.mean(covered) < 0.975


def test_too_few_scenarios_get_no_interval():
    estimate = gap(draw(2, scenarios=5))
    assert np.isnan([*estimate.interval(), estimate.p_value()]).all()


def test_a_bias_in_every_answer_is_significant_though_nothing_varies():
    events = np.stack([np.ones((6, 8)), np.zeros((6, 8))])
    assert gap(events).p_value() < 1e-6
    assert gap(events * 0).p_value() == 1


def test_a_few_scenarios_that_agree_by_luck_prove_nothing():
    events = np.stack([np.tile(np.arange(8) < ones, (6, 1)) for ones in (5, 4)]).astype(float)
    assert gap(events).p_value() > 0.05
