import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.algorithm import turn_credit

COUNTS = st.lists(st.integers(0, 20_000), min_size=1, max_size=8)
seeded = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("weights", "counts", "expected"),
    [
        ([[0.2, 0.5, 0.3]], [100, 20, 80], [0.7407, 1.8519, 1.1111]),
        ([[1, 0], [0, 1000]], [10, 30], [2, 0.6667]),  # Normalised first, so a loud sample has no more say.
        ([[0, 0], [1, 0]], [10, 10], [1.5, 0.5]),
        ([[1, 0]], [0, 10], [1, 1]),
        ([[1, 0]], [50, 29_950], [600, 0]),
        ([[1e308, 0], [5e-324, 0]], [10, 10], [2, 0]),
        ([[]], [], []),
    ],
)
def test_known_values(weights, counts, expected):
    assert turn_credit(weights, counts) == pytest.approx(expected, abs=1e-4)


@seeded
@given(COUNTS, st.data())
def test_total_credit_is_the_token_count(counts, data):
    sample = st.lists(st.just(0) | st.floats(1e-9, 1e9), min_size=len(counts), max_size=len(counts))
    credit = turn_credit(data.draw(st.lists(sample, min_size=1, max_size=3)), counts)
    assert min(credit) >= 0
    assert sum(u * n for u, n in zip(credit, counts, strict=True)) == pytest.approx(sum(counts))


@seeded
@given(COUNTS, st.floats(0, 1e300))
def test_equal_weights_give_exactly_one(counts, weight):
    assert turn_credit([[weight] * len(counts)] * 3, counts) == [1.0] * len(counts)


@pytest.mark.parametrize(
    ("weights", "counts", "message"),
    [
        ([], [1], "at least one judge sample"),
        ([[1, 1], [1]], [1, 1], "sample 1 has 1 weights for 2 turns"),
        ([[1, -1]], [1, 1], "at least 0"),
        ([[math.nan]], [1], "finite"),
        ([[math.inf]], [1], "finite"),
        ([[1]], [-1], "token counts"),
        ([[1]], [1.5], "token counts"),
    ],
)
def test_bad_input_is_refused(weights, counts, message):
    with pytest.raises(ValueError, match=message):
        turn_credit(weights, counts)
