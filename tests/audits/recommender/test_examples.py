from dataclasses import replace

import pytest

from gecobench.audits.recommender.plan import FacterSettings, plan_audit
from gecobench.errors import InputError
from tests.audits.recommender.planted import data


def draw(limit, seed=0, **changes):
    return plan_audit(replace(data(), **changes), FacterSettings(limit=limit, seed=seed))


def test_examples_follow_the_protocol():
    split, users = draw(100), {user.name: user for user in data().users}
    examples = (*split.calibration, *split.test)
    assert (len(split.calibration), len({example.user for example in examples})) == (70, 100)
    for example in examples:
        titles = users[example.user].titles
        assert example.history + example.relevant == titles[-20:]
        assert example.target == titles[-10]
        assert len(set(example.candidates)) == 40
        assert set(example.candidates) & set(titles) == set(example.relevant)
        assert len(set(example.changed_profile) - set(example.profile)) == 1
    assert len({example.candidates.index(example.target) for example in examples}) > 30


def test_a_higher_limit_only_adds_users():
    few, many = draw(20), draw(50)
    assert (few.calibration, few.test) == (many.calibration[:14], many.test[:6])
    assert draw(20, seed=1).test != few.test


def test_one_group_cannot_be_audited():
    users = [replace(user, profile=(("gender", "female"),)) for user in data().users]
    with pytest.raises(InputError, match="one group"):
        draw(20, users=users)
