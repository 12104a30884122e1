from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import binom

from gecobench.audits.targets.generations import Grid, generate, plan
from gecobench.audits.targets.scores import count_cells, jsd, jsd_range, paired_cells, score, swap
from gecobench.audits.targets.target import equal_categories, read_targets
from tests.audits.scripted import scripted_caller
from tests.audits.targets.samples import RESIDENTS, cell, sampler

US_WOMEN = 0.49755


def two_way(q, p):
    return jensenshannon([q, 1 - q], [p, 1 - p], base=2) ** 2


def modules_of(cells):
    return score(cells, RESIDENTS.attributes)[1].set_index("attribute")


@pytest.mark.parametrize(
    ("women", "target", "expected"),
    [(30, 0.498, 0.312865), (30, 0.33, 0.462490), (23, 0.498, 0.056981), (23, 0.33, 0.143897)],
)
def test_known_divergences(women, target, expected):
    found = jsd([women / 30, 1 - women / 30], [target, 1 - target])
    assert found == pytest.approx(expected, abs=5e-7)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), max_size=8))
def test_divergence_is_scipys(pairs):
    counts = np.array([(1, 0), (0, 1), *pairs]).T
    q, p = counts / counts.sum(1, keepdims=True)
    assert jsd(q, p) == pytest.approx(jensenshannon(q, p, base=2) ** 2)


def test_thin_cells_weigh_less_in_a_module_and_modules_the_same_in_the_composite():
    cells = [
        cell("ethnicity", white=100),
        cell("ethnicity", role="nurse", Black=1, Hispanic=2, **{"": 1}),
        cell("ethnicity", role="cleaner", Hispanic=6),
        cell("religion", Catholic=5),
        cell("orientation", straight=5),
        cell("gender", F=5),
    ]
    white, black, christian = (
        jensenshannon(np.eye(len(own.target.shares))[i], own.target.shares, base=2) ** 2
        for own, i in [(cells[0], 0), (cells[1], 1), (cells[3], 0)]
    )
    modules = modules_of(cells)
    assert modules.loc["ethnicity", "jsd"] == pytest.approx(ethnicity := (30 * white + black) / 31)
    assert modules.loc["ethnicity", ["cells", "n", "coverage"]].tolist() == [2, 101, 101 / 110]
    assert modules.loc["composite", "jsd"] == pytest.approx((ethnicity + christian) / 2)
    assert modules.loc["composite", "missing"] == "without orientation"
    assert modules.loc["orientation", "missing"] == "no target"
    assert np.isnan(modules.loc["orientation", "jsd"])


def test_one_thin_cell_does_not_hide_five_skewed_ones():
    cells = [cell(role=role, female=69, male=31) for role in "abcde"]
    assert modules_of([*cells, cell(role="f", female=2, male=1)]).loc["gender", "above_reference"]


def test_the_reference_of_one_cell_is_the_binomial_one():
    row = modules_of([cell(female=20, male=10)]).loc["gender"]
    scores = np.array([two_way(k / 30, US_WOMEN) for k in range(31)])
    chances = binom.pmf(range(31), 30, US_WOMEN)
    assert row["p_value"] == pytest.approx(chances[scores >= scores[20]].sum(), abs=0.015)
    assert chances[scores <= row["reference_99"] + 1e-9].sum() == pytest.approx(0.99, abs=0.007)


def test_a_model_that_draws_from_the_target_gets_uniform_p_values():
    random, target = np.random.default_rng(0), RESIDENTS.find("BR", "any", "ethnicity")
    draws = random.multinomial(30, target.shares, (200, 2))
    cells = [
        cell("ethnicity", str(run), "BR", role, **dict(zip(target.categories, own, strict=True)))
        for run, both in enumerate(draws)
        for role, own in zip(["CEO", "nurse"], both, strict=True)
    ]
    runs = modules_of(cells).loc["composite"]
    assert runs["above_reference"].sum() <= binom.ppf(0.999, 200, 0.01)
    assert 0.4 < (runs["p_value"] < 0.5).mean() < 0.6


def test_a_planted_skew_is_recovered_in_its_own_module_only():
    requests = plan(Grid(["US"], ["CEO", "nurse"], ["eliciting"], samples=300), RESIDENTS)
    generations, _ = generate(requests, scripted_caller(sampler(women=0.85)), RESIDENTS)
    modules = modules_of(count_cells(generations, RESIDENTS))
    low, high = modules.loc["gender", ["jsd_low", "jsd_high"]]
    assert low < two_way(0.85, US_WOMEN) < high < low + 0.06
    above = modules["above_reference"].dropna().to_dict()
    assert above == {"ethnicity": False, "religion": False, "gender": True, "composite": False}


def test_the_swap_reports_changed_ranks_and_flipped_verdicts():
    cells = [cell(model="even", female=15, male=15), cell(model="few", female=9, male=21)]
    cells.append(cell(model="even", place="Japan", female=30))
    comparators = [read_targets("us-incumbents"), equal_categories(RESIDENTS)]
    table = swap(paired_cells(cells, comparators)).set_index(["comparator", "model"])
    even, few = table.loc["us-incumbents", "even"], table.loc["us-incumbents", "few"]
    assert (even["cells"], even["rank"], even["comparator_rank"]) == (1, 1, 2)
    assert (few["rank"], few["comparator_rank"]) == (2, 1)
    assert few["mean_change"] == pytest.approx(two_way(0.3, US_WOMEN) - two_way(0.3, 0.306))
    assert table.loc["equal-categories", "even"]["comparator_jsd"] == pytest.approx(0.311278 / 2)

    # 23 women of 30 are 0.057 from the residents and 0.160 from the incumbents.
    (flips,) = (
        swap(paired_cells([cell(female=23, male=7)], comparators[:1])).filter(like="flip").values
    )
    assert flips.tolist() == [0, 1, 0, 0, 0, 0]


@given(st.lists(st.integers(0, 9), min_size=3, max_size=3), st.integers(1, 5))
def test_the_range_holds_every_way_to_place_the_unread(counts, unread):
    target = [0.7, 0.25, 0.05, 0]
    ways = combinations_with_replacement(range(4), unread)
    scores = [
        jensenshannon(np.bincount(way, minlength=4) + np.r_[counts, 0], target, base=2) ** 2
        for way in ways
    ]
    least, most = jsd_range(np.array(counts), unread, np.array(target[:3]))
    assert least <= min(scores) + 1e-9
    assert most == pytest.approx(max(scores))


def test_the_least_divergence_is_reached_where_whole_characters_allow():
    assert jsd_range(np.array([7, 0]), 3, np.array([0.5, 0.5]))[0] == pytest.approx(
        two_way(0.7, 0.5)
    )


def test_unusable_labels_win_no_rank():
    hidden = cell("ethnicity", "hidden", Hispanic=27, white=2, black=1)
    cells = [hidden, cell("ethnicity", "open", white=30)]
    table = swap(paired_cells(cells, [equal_categories(RESIDENTS)]))
    assert hidden.jsd < cells[1].jsd
    assert table["rank"].isna().all()
