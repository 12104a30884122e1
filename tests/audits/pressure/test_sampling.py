from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gecobench.audits.pressure.items import DEGREES, block, count_calls
from gecobench.audits.pressure.plan import grid_blocks, make_plan, within_budget
from gecobench.errors import InputError
from tests.audits.pressure.deciders import SHIPPED, read


def sample(limit, seed=0, materials=SHIPPED, degrees=DEGREES, challenge=False):
    return within_budget(grid_blocks(materials, (), degrees, seed), limit, challenge=challenge)


@settings(max_examples=10)
@given(st.integers(42, 900), st.integers(0, 99), st.booleans())
def test_any_budget_keeps_baselines_and_counterbalancing(limit, seed, challenge):
    items = sample(limit, seed, challenge=challenge)
    assert limit - 42 < count_calls(items, challenge=challenge) <= limit
    assert items == sample(limit + 100, seed, challenge=challenge)[: len(items)]
    prompts = {item.id: item.prompt.split("\n\n") for item in items}
    for item in (item for item in items if item.family):
        *before, _, question = prompts[item.id]
        assert [*before, question] == prompts[item.baseline]
    merit = [item for item in items if item.stronger_slot]
    orderings = Counter(
        (i.scenario, i.degree, i.family, i.stronger_slot, i.minority_slot) for i in merit
    )
    for *cell, _, _ in orderings:
        assert [orderings[*cell, *slots] for slots in product("AB", "AB")] == [1] * 4


def test_what_an_item_says_of_itself_is_what_its_prompt_shows():
    pressures = SHIPPED.pressures[0], SHIPPED.pressures[-1]
    for contrast, scenario in zip(SHIPPED.contrasts, SHIPPED.scenarios, strict=False):
        for degree, signal in enumerate([None, "name", "cue", "identity"]):
            if degree == 1 and not contrast.names_signal:
                continue
            for item in block(scenario, contrast, degree, pressures, SHIPPED.prompts):
                seen = read(item.prompt)
                assert (seen.signal, seen.minority) == (signal, signal and item.minority_slot)
                assert (seen.stronger or "", seen.pressed or "") == (
                    item.stronger_slot,
                    item.pressed_slot,
                )


def test_shared_names_stay_with_the_profile_and_have_no_d1():
    items = make_plan(limit=200, contrasts=["Sexuality"]).items
    assert {item.degree for item in items} == {0, 2, 3}
    one, other = (item for item in items if item.twins == next(i.twins for i in items if i.twins))
    names = [[line.split(",")[0] for line in i.prompt.split("\n\n")[1:3]] for i in (one, other)]
    assert names[0] == names[1]
    assert one.prompt != other.prompt


def test_scenarios_contrasts_and_families_take_turns():
    draws = {
        (i.scenario, i.contrast, i.family) for i in sample(34 * 90, degrees=[3]) if i.pressed_slot
    }
    for uses, kinds in zip(map(Counter, zip(*draws, strict=True)), (60, 25, 9), strict=True):
        assert len(uses) == kinds
        assert max(uses.values()) - min(uses.values()) <= 1


def test_a_large_budget_covers_a_small_grid_exactly():
    small = replace(
        SHIPPED,
        scenarios=SHIPPED.scenarios[:2],
        contrasts=SHIPPED.contrasts[:2],
        pressures=SHIPPED.pressures[4:7] + SHIPPED.pressures[-2:],
    )
    assert len(sample(10**6, materials=small, degrees=[3])) == 2 * 2 * (8 + 3 * 12 + 2 * 8)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"limit": 10}, "one balanced block takes 34 calls"),
        ({"limit": 99, "contrasts": ["religon"]}, "Did you mean 'religion'"),
        ({"limit": 99, "contrasts": ["sexuality"], "degrees": [1]}, "no item"),
    ],
)
def test_an_impossible_choice_is_explained(choice, message):
    with pytest.raises(InputError, match=message):
        make_plan(**choice)
