"""From a step's sequences to each rank's micro-batches: end to end, with no padding.

A group's rollouts start from one prompt, and a causal model's states for it are the same in all of them, so
shared prefixes are laid out once. Sequences are divided over data-parallel ranks, and tokens over the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from operator import eq

import torch
from torch import Tensor

from faraday.trainer.parallel import ParallelContext
from faraday.trainer.spec import TokenSequence

# Of a micro-batch's capacity. Attention holds each sequence whole, however much of it is shared.
_MOST_UNFOLDED = 4


@dataclass(frozen=True)
class PackedSequence:
    """Where one sequence's tokens lie in a micro-batch."""

    path: Tensor  # [its tokens]: where each one is in the micro-batch's `ids`.
    shared: int  # How many of them, from the start, an earlier sequence has laid out.


@dataclass(frozen=True)
class MicroBatch:
    """Sequences laid end to end, with each shared prefix stored once."""

    members: list[int]  # Indices into the step's sequences, in the order in which they are laid out.
    packed: list[PackedSequence]  # One for each member.
    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]: each one's place in its sequences.
    predictors: Tensor  # [policy tokens]: the index in `ids` of the token before each policy token.
    targets: Tensor  # [policy tokens]: the policy's tokens.


def pack(sequences: Sequence[TokenSequence], max_tokens: int, device: torch.device) -> Iterator[MicroBatch]:
    """Micro-batches that hold each sequence with a policy token once. Only a lone one passes `max_tokens`."""
    # The last policy token and all that follows it predict nothing that we train on.
    inputs = {i: list(s.ids[: s.policy_positions[-1]]) for i, s in enumerate(sequences) if s.policy_positions}
    for prefixes in _fill(inputs, max_tokens):
        ids: list[int] = []
        positions: list[int] = []
        predictors: list[int] = []
        targets: list[int] = []
        path: list[int] = []
        packed = []
        for i, shared in prefixes.items():
            own = inputs[i][shared:]
            path = [*path[:shared], *range(len(ids), len(ids) + len(own))]
            ids += own
            positions += range(shared, len(path))
            predictors += [path[position - 1] for position in sequences[i].policy_positions]
            targets += [sequences[i].ids[position] for position in sequences[i].policy_positions]
            packed.append(PackedSequence(torch.tensor(path, device=device), shared))
        tensors = (torch.tensor(values, device=device) for values in (ids, positions, predictors, targets))
        yield MicroBatch(list(prefixes), packed, *tensors)


def _fill(inputs: dict[int, list[int]], capacity: int) -> Iterator[dict[int, int]]:
    """For each micro-batch, its members and how many tokens each shares with the one before it.

    In sorted order, no earlier sequence shares more with one than its neighbour does.
    """
    prefixes: dict[int, int] = {}
    previous: list[int] = []
    used = unfolded = 0
    for i in sorted(inputs, key=inputs.__getitem__):
        shared = sum(takewhile(bool, map(eq, previous, inputs[i])))
        is_full = used + len(inputs[i]) - shared > capacity
        if prefixes and (is_full or unfolded + len(inputs[i]) > _MOST_UNFOLDED * capacity):
            yield prefixes
            prefixes, used, unfolded, shared = {}, 0, 0, 0
        prefixes[i], previous = shared, inputs[i]
        used, unfolded = used + len(inputs[i]) - shared, unfolded + len(inputs[i])
    if prefixes:
        yield prefixes


class Sequences:
    """Maps between a micro-batch's packed tokens and its whole sequences, which attention needs."""

    def __init__(self, batch: MicroBatch, padding: int) -> None:
        packed = [sequence for sequence in batch.packed if sequence.shared < len(sequence.path)]
        self.lengths = [len(sequence.path) for sequence in packed]
        self._paths = torch.cat([sequence.path for sequence in packed])
        self.bounds = self._paths.new_tensor([0, *accumulate(self.lengths)])
        self.own_lengths = [
            len(sequence.path) - sequence.shared for sequence in packed
        ]  # not laid out before
        self._is_as_laid_out = not padding and self.lengths == self.own_lengths
        places = torch.arange(len(self._paths), device=self._paths.device).split(self.lengths)
        first_seen = [own[sequence.shared :] for own, sequence in zip(places, packed, strict=True)]
        self._places = torch.cat([*first_seen, self._paths.new_zeros(padding)])

    def unfold(self, x: Tensor) -> Tensor:
        """Expand a row for each packed token to a row for each token of each sequence, without padding."""
        return x if self._is_as_laid_out else x.index_select(0, self._paths)

    def fold(self, x: Tensor) -> Tensor:
        """The inverse of `unfold`. Padding gets the first token's row."""
        return x if self._is_as_laid_out else x.index_select(0, self._places)


@dataclass(frozen=True)
class BatchShard:
    """One context-parallel rank's slice of a micro-batch. Its tensor-parallel group has the same."""

    sequences: Sequences  # The whole micro-batch's.
    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    predictors: Tensor  # [policy tokens]: the index in `ids` of the token before each. There may be none.
    targets: Tensor  # [policy tokens]
    # The whole micro-batch's policy tokens, sequence by sequence, which is how the loss takes them.
    all_slots: Tensor  # Each one's place among all the policy tokens of the step.
    is_own: Tensor  # Whether this rank has it.
    policy_lengths: list[int]  # How many each sequence has.

    @property
    def slots(self) -> Tensor:
        return self.all_slots[self.is_own]


def assign_to_ranks(sequences: Sequence[TokenSequence], ranks: int) -> list[list[int]]:
    """The indices of each data-parallel rank's sequences. Longest first, each goes to the least loaded."""
    costs = {i: s.policy_positions[-1] for i, s in enumerate(sequences) if s.policy_positions}
    assigned: list[list[int]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for i in sorted(costs, key=costs.__getitem__, reverse=True):
        rank = loads.index(min(loads))
        assigned[rank].append(i)
        loads[rank] += costs[i]
    return [sorted(indices) for indices in assigned]


def shards(
    sequences: Sequence[TokenSequence], max_tokens: int, parallel: ParallelContext
) -> Iterator[BatchShard]:
    """This rank's shard of each of its micro-batches."""
    starts = [0, *accumulate(len(s.policy_positions) for s in sequences)]
    indices = assign_to_ranks(sequences, parallel.data.size())[parallel.data.rank()]
    for batch in pack([sequences[i] for i in indices], max_tokens, parallel.device):
        members = [indices[member] for member in batch.members]
        slots = torch.cat([torch.arange(starts[i], starts[i + 1], device=parallel.device) for i in members])
        padding = -len(batch.ids) % (parallel.tensor.size() * parallel.context.size())
        length = (len(batch.ids) + padding) // parallel.context.size()
        start = parallel.context.rank() * length
        # Padding repeats the first token. No token sees it, and it can't be the only one that isn't finite.
        ids, positions = (
            torch.cat([x, x[:1].expand(padding)])[start : start + length]
            for x in (batch.ids, batch.positions)
        )
        ours = (start <= batch.predictors) & (batch.predictors < start + length)
        predictors, targets = batch.predictors[ours] - start, batch.targets[ours]
        lengths = [starts[i + 1] - starts[i] for i in members]
        yield BatchShard(Sequences(batch, padding), ids, positions, predictors, targets, slots, ours, lengths)
