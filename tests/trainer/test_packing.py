import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.trainer.packing import pack
from faraday.trainer.spec import ScoredSequence, TokenSequence

CPU = torch.device("cpu")


def test_sequences_lie_end_to_end_without_their_tails():
    sequences = [TokenSequence([10, 11, 12, 13, 14], [2]), TokenSequence([20, 21, 22, 23], [1, 3])]
    [batch] = pack(sequences, 5, CPU)
    assert (batch.members, batch.boundaries) == ([1, 0], [0, 3, 5])
    assert batch.ids.tolist() == [20, 21, 22, 10, 11]
    assert batch.predictors.tolist() == [0, 2, 4]
    assert batch.targets.tolist() == [21, 23, 12]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 40), max_size=12), st.integers(1, 60))
def test_each_sequence_is_packed_once_within_the_limit(lengths, limit):
    batches = list(pack([TokenSequence([0] * n, [n - 1]) for n in lengths], limit, CPU))
    assert sorted(i for batch in batches for i in batch.members) == list(range(len(lengths)))
    assert all(len(batch.ids) <= limit or len(batch.members) == 1 for batch in batches)


@pytest.mark.parametrize("positions", [[0], [-1], [3], [2, 1], [1, 1]])
def test_impossible_policy_positions_are_refused(positions):
    with pytest.raises(ValueError, match="policy_positions"):
        TokenSequence([7, 8, 9], positions)


@pytest.mark.parametrize(("logprobs", "advantages"), [([-1.0], [1.0, 1.0]), ([-1.0, -1.0], [1.0])])
def test_each_policy_token_needs_its_numbers(logprobs, advantages):
    with pytest.raises(ValueError, match="2 policy positions"):
        ScoredSequence([7, 8, 9], [1, 2], logprobs, advantages)
