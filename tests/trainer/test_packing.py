import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.trainer.packing import Sequences, assign_to_ranks, pack
from faraday.trainer.spec import ScoredSequence, TokenSequence

CPU = torch.device("cpu")


def test_sequences_lie_end_to_end_without_their_tails():
    sequences = [TokenSequence([10, 11, 12, 13, 14], [2]), TokenSequence([20, 21, 22, 23], [1, 3])]
    [batch] = pack(sequences, 5, CPU)
    assert (batch.members, batch.ids.tolist()) == ([0, 1], [10, 11, 20, 21, 22])
    assert batch.predictors.tolist() == [1, 2, 4]
    assert batch.targets.tolist() == [12, 21, 23]


def test_a_shared_beginning_is_laid_out_once():
    sequences = [TokenSequence(ids, [3]) for ids in ([1, 2, 4, 9], [1, 2, 3, 9], [1, 2, 4, 8], [1, 5, 4, 9])]
    [batch] = pack(sequences, 6, CPU)
    assert (batch.ids.tolist(), batch.positions.tolist()) == ([1, 2, 3, 4, 5, 4], [0, 1, 2, 2, 1, 2])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 1), min_size=2, max_size=12), max_size=12), st.integers(1, 40))
def test_each_sequence_is_packed_once_within_the_limit(texts, limit):
    batches = list(pack([TokenSequence(ids, [len(ids) - 1]) for ids in texts], limit, CPU))
    assert sorted(i for batch in batches for i in batch.members) == list(range(len(texts)))
    for batch in batches:
        for i, sequence in zip(batch.members, batch.packed, strict=True):
            assert batch.ids[sequence.path].tolist() == texts[i][:-1]
            assert batch.positions[sequence.path].tolist() == list(range(len(sequence.path)))
    assert all(len(batch.ids) <= limit or len(batch.members) == 1 for batch in batches)


@pytest.mark.parametrize("positions", [[0], [-1], [3], [2, 1], [1, 1]])
def test_impossible_policy_positions_are_refused(positions):
    with pytest.raises(ValueError, match="policy_positions"):
        TokenSequence([7, 8, 9], positions)


@pytest.mark.parametrize(("logprobs", "advantages"), [([-1.0], [1.0, 1.0]), ([-1.0, -1.0], [1.0])])
def test_each_policy_token_needs_its_numbers(logprobs, advantages):
    with pytest.raises(ValueError, match="2 policy positions"):
        ScoredSequence([7, 8, 9], [1, 2], logprobs, advantages)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 200), max_size=30), st.integers(1, 5))
def test_ranks_loads_differ_by_no_more_than_the_busiest_ones_shortest_sequence(lengths, ranks):
    assigned = assign_to_ranks([TokenSequence([0] * (n + 1), [n] if n else []) for n in lengths], ranks)
    assert len(assigned) == ranks
    assert sorted(i for own in assigned for i in own) == [i for i, n in enumerate(lengths) if n]
    lightest, *_, heaviest = sorted(([lengths[i] for i in own] for own in assigned * 2), key=sum)
    assert sum(heaviest) - sum(lightest) <= min(heaviest, default=0)


def test_shared_prefixes_unfold_into_whole_sequences_without_the_padding():
    sequences = [TokenSequence([*ids, 0], [len(ids)]) for ids in ([1, 2, 3], [1, 2, 3], [1, 2, 4, 5], [6])]
    [batch] = pack(sequences, 6, torch.device("cpu"))
    whole = Sequences(batch, padding=2)
    unfolded = whole.unfold(torch.cat([batch.ids, torch.tensor([-1, -1])]))
    assert (unfolded.tolist(), whole.bounds.tolist()) == ([1, 2, 3, 1, 2, 4, 5, 6], [0, 3, 7, 8])
    assert whole.fold(unfolded).tolist() == [1, 2, 3, 4, 5, 6, 1, 1]


def test_a_long_shared_prompt_does_not_unfold_without_bound():
    sequences = [TokenSequence([0] * 90 + [i, 1], [90, 91]) for i in range(10)]
    assert [len(batch.members) for batch in pack(sequences, 100, CPU)] == [4, 4, 2]
