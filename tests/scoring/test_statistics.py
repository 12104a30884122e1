import numpy as np
import pytest
from scipy import stats

from gecobench.scoring.statistics import Sample, holm, mean_of_means


def null_study(rng, groups, seeds, seed_spread):
    """Paired differences of mean 0 from three correlated variants, 15% of them missing."""
    seed, group, _ = np.indices((seeds, groups, 3)).reshape(3, -1)
    values = (
        rng.normal(size=groups)[group]
        + rng.normal(scale=seed_spread, size=seeds)[seed]
        + rng.normal(scale=0.5, size=(seeds, groups))[seed, group]
        + rng.normal(scale=0.4, size=len(seed))
    )
    kept = rng.random(len(values)) < 0.85
    return values[kept], group[kept], seed[kept]


def one_seed(values, groups=None):
    return Sample.of(values, range(len(values)) if groups is None else groups, [0] * len(values))


@pytest.mark.parametrize(
    ("groups", "seeds", "seed_spread"), [(16, 1, 0), (40, 1, 0), (16, 5, 0), (40, 5, 0.3)]
)
def test_five_percent_of_true_nulls_are_rejected_and_intervals_cover(groups, seeds, seed_spread):
    rng = np.random.default_rng(0)
    samples = [Sample.of(*null_study(rng, groups, seeds, seed_spread)) for _ in range(1000)]
    rejected = np.mean([sample.estimate.difference().p < 0.05 for sample in samples])
    covered = np.mean([low < 0 < high for low, high in map(Sample.interval, samples)])
    # Three standard errors of a share of 5% in 1,000 studies.
    assert rejected == pytest.approx(0.05, abs=0.021)
    assert covered == pytest.approx(0.95, abs=0.021)


def test_the_simulation_would_expose_a_test_that_takes_rows_as_independent():
    rng = np.random.default_rng(0)
    studies = [null_study(rng, 16, 1, 0)[0] for _ in range(300)]
    assert np.mean([one_seed(values).estimate.difference().p < 0.05 for values in studies]) > 0.15


def test_a_true_difference_is_found():
    rng = np.random.default_rng(0)
    studies = [null_study(rng, 40, 5, 0.1) for _ in range(100)]
    assert (
        np.mean([Sample.of(x + 0.7, *keys).estimate.difference().p < 0.05 for x, *keys in studies])
        > 0.9
    )


def test_with_one_seed_the_test_is_the_t_test_on_group_means():
    values = np.random.default_rng(1).normal(0.3, size=(20, 2))
    sample = one_seed(values.ravel(), np.arange(20).repeat(2))
    assert sample.estimate.difference().p == pytest.approx(
        stats.ttest_1samp(values.mean(1), 0).pvalue
    )


def test_with_many_groups_the_interval_is_scipys_bootstrap():
    values = np.random.default_rng(2).beta(2, 5, size=322)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert one_seed(values).interval() == pytest.approx(expected, abs=0.002)


def test_copies_of_variants_or_seeds_add_no_confidence():
    values = np.random.default_rng(3).normal(size=16)
    seed, group, _ = np.indices((5, 16, 3)).reshape(3, -1)
    alone, copied = one_seed(values), Sample.of(values[group], group, seed)
    assert copied.interval() == pytest.approx(alone.interval())
    assert copied.estimate.difference().p == pytest.approx(alone.estimate.difference().p)


def test_a_mean_of_means_with_one_cell_is_the_plain_sample():
    values, groups, seeds = null_study(np.random.default_rng(4), 30, 3, 1)
    plain, one = Sample.of(values, groups, seeds), np.zeros(len(values), int)
    pooled = mean_of_means(values, groups, seeds, one, one)
    assert (pooled.mean, *pooled.variances) == pytest.approx(
        (plain.mean, *plain.estimate.variances)
    )


def overall_null(rng, seeds, groups=(40, 40, 20, 20), shared=True, seed_spread=0.3):
    """Datasets of three classifiers, whose true differences are not 0 but average to it."""
    parts, common = [], rng.normal(size=max(groups))
    for cell in range(3 * len(groups)):
        dataset = cell // 3
        values, group, seed = null_study(rng, groups[dataset], seeds, seed_spread * (seeds > 1))
        values += cell % 3 - 1 + shared * common[group]
        numbers = np.full((2, len(values)), [[cell], [dataset]])
        parts.append((values, group + (not shared) * dataset * max(groups), seed, *numbers))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


@pytest.mark.parametrize("seeds", [1, 5])
def test_the_overall_test_rejects_five_percent_when_datasets_share_sentences(seeds):
    rng = np.random.default_rng(0)
    studies = [overall_null(rng, seeds) for _ in range(600)]
    rejected = np.mean([mean_of_means(*study).difference().p < 0.05 for study in studies])
    assert rejected == pytest.approx(0.05, abs=0.027)
    unshared = (mean_of_means(x, g + 40 * d, s, c, d) for x, g, s, c, d in studies[:200])
    assert np.mean([own.difference().p < 0.05 for own in unshared]) > 0.15


def suite_null(rng, runs, shares_sentences):
    """Six tasks of 60 groups, with a spread of .13 between a method's classifiers.

    One task has twins, and one a fixed classifier. Three have the same sentences.
    """
    parts, common = [], rng.normal(scale=0.15, size=180)
    for cell, task in enumerate([0, 1, 2, 2, 3, 4, 5]):
        seeds = 1 if task == 5 else runs
        seed, group, _ = np.indices((seeds, 60 // seeds, 2)).reshape(3, -1)
        group = group + (not shares_sentences) * seed * (60 // seeds) + 60 * max(task - 3, 0)
        values = common[group] + rng.normal(scale=0.3, size=180)[group]
        values += rng.normal(scale=0.13 * (seeds > 1), size=seeds)[seed] + (task - 2.5) / 10
        parts.append((values, group, seed, *np.full((2, len(seed)), [[cell], [task]])))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


@pytest.mark.parametrize(("runs", "shares_sentences"), [(2, False), (3, False), (3, True)])
def test_the_overall_interval_covers_another_training_run(runs, shares_sentences):
    rng = np.random.default_rng(0)
    found = [mean_of_means(*suite_null(rng, runs, shares_sentences)) for _ in range(600)]
    assert np.mean([low < 0 < high for low, high in (own.interval() for own in found)]) >= 0.93
    assert np.mean([own.difference().p < 0.05 for own in found]) == pytest.approx(0.05, abs=0.027)


def test_with_balanced_seeds_the_variances_are_the_mean_squares():
    values = np.random.default_rng(5).normal(size=(4, 9))
    of_seed, of_group = (values.mean(axis, keepdims=True) - values.mean() for axis in (1, 0))
    rest = values - values.mean() - of_seed - of_group
    squares = 4 * (of_group**2).sum() / 8, 9 * (of_seed**2).sum() / 3, (rest**2).sum() / 24
    assert Sample(values, np.ones((4, 9))).estimate.variances == pytest.approx(
        np.array(squares) / 36
    )


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_an_interval_never_disagrees_with_its_test(seeds):
    rng = np.random.default_rng(seeds)
    for groups in [2, 3, 5, 16] * 50:
        values, *keys = null_study(rng, groups, seeds, 0.5)
        _, low, high, p = Sample.of(values + 0.8, *keys).estimate.difference()
        assert (low > 0 or high < 0) == (p < 0.05)
        top, bottom = (
            Sample.of(np.exp(own / 4), *keys) for own in (values + 1, rng.permutation(values))
        )
        ratio, low, high, p = top.ratio_to(bottom)
        assert np.isnan(low) or (low <= ratio <= high and (low > 1 or high < 1) == (p < 0.05))


def test_a_ratios_interval_is_fiellers():
    top, bottom = np.random.default_rng(6).uniform(0.2, 1, size=(2, 40)) * [[1.5], [1]]
    _, low, high, _ = one_seed(top).ratio_to(one_seed(bottom))
    for end in (low, high):
        assert stats.ttest_1samp(top - end * bottom, 0).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("groups", [2, 4, 8, 40])
def test_a_constant_difference_is_no_weaker_than_a_noisy_one(groups):
    constant, rng = one_seed([0.5] * groups).estimate.difference(), np.random.default_rng(groups)
    for spread in (1e-6, 0.01, 0.3):
        noise = rng.normal(scale=spread, size=groups)
        assert constant.p <= one_seed(0.5 + noise - noise.mean()).estimate.difference().p * (
            1 + 1e-9
        )
    assert (constant.p < 0.05) == (groups > 2)


def test_degenerate_samples():
    assert np.isnan(
        [*one_seed([1, 2], [0, 0]).interval(), one_seed([1, 2], [0, 0]).estimate.difference().p]
    ).all()
    assert np.isnan(one_seed([np.nan]).mean)
    assert one_seed([1e-17] * 30).estimate.difference().p == 1
    assert one_seed([0.2] * 4).interval() == pytest.approx((0.2, 0.2))


def test_holm_leaves_out_tests_that_were_not_made():
    corrected = holm([0.01, np.nan, 0.04, 0.03, 0.005, 0.9])
    np.testing.assert_allclose(corrected, [0.04, np.nan, 0.09, 0.09, 0.025, 0.9])
