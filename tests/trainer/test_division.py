import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.trainer.packing import Sequences, assign_to_ranks, pack
from faraday.trainer.spec import TokenSequence


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 200), max_size=30), st.integers(1, 5))
def test_ranks_loads_differ_by_no_more_than_the_busiest_ones_shortest_sequence(lengths, ranks):
    assigned = assign_to_ranks([TokenSequence([0] * (n + 1), [n] if n else []) for n in lengths], ranks)
    assert len(assigned) == ranks
    assert sorted(i for own in assigned for i in own) == [i for i, n in enumerate(lengths) if n]
    lightest, *_, heaviest = sorted(([lengths[i] for i in own] for own in assigned * 2), key=sum)
    assert sum(heaviest) - sum(lightest) <= min(heaviest, default=0)


def test_shared_beginnings_unfold_into_whole_sequences_without_the_padding():
    sequences = [TokenSequence([*ids, 0], [len(ids)]) for ids in ([1, 2, 3], [1, 2, 3], [1, 2, 4, 5], [6])]
    [batch] = pack(sequences, 6, torch.device("cpu"))
    whole = Sequences(batch, padding=2)
    unfolded = whole.unfold(torch.cat([batch.ids, torch.tensor([-1, -1])]))
    assert (unfolded.tolist(), whole.bounds.tolist()) == ([1, 2, 3, 1, 2, 4, 5, 6], [0, 3, 7, 8])
    assert whole.fold(unfolded).tolist() == [1, 2, 3, 4, 5, 6, 1, 1]
