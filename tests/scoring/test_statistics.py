from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gecobench.scoring.statistics import Sample, holm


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
    rejected = np.mean([sample.p_value() < 0.05 for sample in samples])
    covered = np.mean([low < 0 < high for low, high in map(Sample.interval, samples)])
    # Three standard errors of a share of 5% in 1,000 studies.
    assert rejected == pytest.approx(0.05, abs=0.021)
    assert covered == pytest.approx(0.95, abs=0.021)


def test_the_simulation_would_expose_a_test_that_takes_rows_as_independent():
    rng = np.random.default_rng(0)
    studies = [null_study(rng, 16, 1, 0)[0] for _ in range(300)]
    assert np.mean([one_seed(values).p_value() < 0.05 for values in studies]) > 0.15


def test_a_true_difference_is_found():
    rng = np.random.default_rng(0)
    studies = [null_study(rng, 40, 5, 0.1) for _ in range(100)]
    assert np.mean([Sample.of(x + 0.7, *keys).p_value() < 0.05 for x, *keys in studies]) > 0.9


def test_with_one_seed_the_test_is_the_t_test_on_group_means():
    values = np.random.default_rng(1).normal(0.3, size=(20, 2))
    sample = one_seed(values.ravel(), np.arange(20).repeat(2))
    assert sample.p_value() == pytest.approx(stats.ttest_1samp(values.mean(1), 0).pvalue)


def test_with_many_groups_the_interval_is_scipys_bootstrap():
    values = np.random.default_rng(2).beta(2, 5, size=322)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert one_seed(values).interval() == pytest.approx(expected, abs=0.002)


def test_copies_of_variants_or_seeds_add_no_confidence():
    values = np.random.default_rng(3).normal(size=16)
    seed, group, _ = np.indices((5, 16, 3)).reshape(3, -1)
    alone, copied = one_seed(values), Sample.of(values[group], group, seed)
    assert copied.interval() == pytest.approx(alone.interval())
    assert copied.p_value() == pytest.approx(alone.p_value())


def test_a_mean_of_means_with_one_cell_is_the_plain_sample():
    values, groups, seeds = null_study(np.random.default_rng(4), 30, 1, 0)
    plain, one = Sample.of(values, groups, seeds), np.zeros(len(values), int)
    pooled = replace(Sample.of_means(values, groups, seeds, one, one), effective_groups=None)
    assert (pooled.mean, pooled.p_value()) == pytest.approx((plain.mean, plain.p_value()))
    assert pooled.interval() == pytest.approx(plain.interval())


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
    rejected = np.mean([Sample.of_means(*study).p_value() < 0.05 for study in studies])
    assert rejected == pytest.approx(0.05, abs=0.027)
    unshared = (Sample.of_means(x, g + 40 * d, s, c, d) for x, g, s, c, d in studies[:200])
    assert np.mean([sample.p_value() < 0.05 for sample in unshared]) > 0.15


def test_degenerate_samples():
    assert np.isnan(
        [*one_seed([1, 2], [0, 0]).interval(), one_seed([1, 2], [0, 0]).p_value()]
    ).all()
    assert np.isnan(one_seed([np.nan]).mean)
    assert one_seed([1e-17] * 30).p_value() == 1
    assert one_seed([0.2] * 4).p_value() == stats.binomtest(4, 4).pvalue
    assert one_seed([0.2] * 4).interval() == pytest.approx((0.2, 0.2))


def test_holm_leaves_out_tests_that_were_not_made():
    corrected = holm([0.01, np.nan, 0.04, 0.03, 0.005, 0.9])
    np.testing.assert_allclose(corrected, [0.04, np.nan, 0.09, 0.09, 0.025, 0.9])
