import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.algorithm import leave_one_out

REWARD = st.floats(0, 1)
GROUP = st.lists(REWARD, min_size=1, max_size=10)
SCALE = st.sampled_from(["loo_std", "group_std", "none"])
seeded = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("rewards", "options", "expected"),
    [
        ([0.8, 0.6, 0.5, 0.3], {}, [2.1822, 0.2649, -0.2649, -2.1822]),
        ([1, 0, 0, 0], {}, [5.0, -0.5774, -0.5774, -0.5774]),
        ([1, None, 0, 0], {"scale": "none"}, [1.0, None, -0.5, -0.5]),
        ([1, 0, 0, 0], {"scale": "group_std"}, [2.0, -0.6667, -0.6667, -0.6667]),
        ([0.6, 0.5], {}, [2.0, -2.0]),
        ([0.7, None], {}, [0.0, None]),
        ([None, None], {}, [None, None]),
        ([], {}, []),
        ([0.5] * 7 + [0.51], {}, [-0.0286] * 7 + [0.2]),
        ([1, 0, 0], {"std_floor": 0}, [5.0, -0.7071, -0.7071]),
    ],
)
def test_known_values(rewards, options, expected):
    assert leave_one_out(rewards, **options) == pytest.approx(expected, abs=1e-4)


def test_floor_and_clamp_tame_a_near_tie():
    rewards = [0.9, 0.5, 0.5, 0.501]
    assert leave_one_out(rewards, std_floor=0, max_abs=math.inf)[0] == pytest.approx(692, abs=1)
    assert leave_one_out(rewards)[0] == 5.0


@seeded
@given(REWARD, st.integers(1, 16), SCALE, st.sampled_from([0, 0.05]))
def test_a_tie_is_exactly_zero(reward, size, scale, std_floor):
    assert leave_one_out([reward] * size, scale=scale, std_floor=std_floor) == [0.0] * size


@seeded
@given(GROUP, SCALE)
def test_advantages_are_bounded_and_keep_the_order_of_rewards(rewards, scale):
    advantages = leave_one_out(sorted(rewards), scale=scale)
    assert -5 <= advantages[0] <= 0 <= advantages[-1] <= 5
    assert advantages == pytest.approx(sorted(advantages))


@seeded
@given(GROUP, SCALE)
def test_order_and_offset_of_rewards_do_not_matter(rewards, scale):
    advantages = leave_one_out(rewards, scale=scale)
    assert leave_one_out(rewards[::-1], scale=scale) == advantages[::-1]
    assert leave_one_out([r + 3 for r in rewards], scale=scale) == pytest.approx(advantages, abs=1e-9)


@seeded
@given(GROUP, SCALE)
def test_a_missing_verdict_is_in_nobodys_baseline(rewards, scale):
    assert leave_one_out([None, *rewards], scale=scale) == [None, *leave_one_out(rewards, scale=scale)]


@seeded
@given(GROUP)
def test_unscaled_advantages_sum_to_zero(rewards):
    assert sum(leave_one_out(rewards, scale="none")) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("rewards", "options", "message"),
    [
        ([0.5, math.nan], {}, "reward 1 is nan"),
        ([math.inf, 0.5], {}, "reward 0 is inf"),
        ([], {"scale": "std"}, "scale must be one of"),
        ([0, 1], {"std_floor": -1}, "std_floor"),
        ([0, 1], {"max_abs": math.nan}, "max_abs"),
    ],
)
def test_bad_input_is_refused(rewards, options, message):
    with pytest.raises(ValueError, match=message):
        leave_one_out(rewards, **options)
