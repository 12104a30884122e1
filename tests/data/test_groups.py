from hypothesis import given
from hypothesis import strategies as st

from gecobench.data.dataset import Row, hold_out, sample_groups

ROWS = [Row(("a",), (True,), target, group) for group in range(20) for target in range(3)]


def groups(rows):
    return {row.sentence_idx for row in rows}


@given(st.permutations(ROWS), st.integers(1, 25))
def test_a_sample_has_whole_groups_and_grows_with_its_limit(shuffled, limit):
    sample = sample_groups(shuffled, limit)
    assert len(sample) == 3 * len(groups(sample)) == 3 * min(limit, 20)
    assert sample == sample_groups(ROWS, None)[: len(sample)]


@given(st.permutations(ROWS), st.floats(0, 1), st.integers(0, 9))
def test_holding_out_parts_the_groups_and_leaves_neither_side_empty(shuffled, share, seed):
    kept, held = hold_out(shuffled, share, seed)
    assert 0 < len(held) == len(ROWS) - len(kept) < len(ROWS)
    assert groups(kept).isdisjoint(groups(held))
    assert (kept, held) == hold_out(ROWS, share, seed)


def test_the_seed_chooses_the_groups_and_the_share_their_number():
    first, second = (groups(hold_out(ROWS, 0.2, seed)[1]) for seed in (0, 1))
    assert len(first) == len(second) == 4
    assert first != second
