"""Divides a step's tokens over ranks: sequences over data-parallel ones, and tokens over the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from faraday.trainer.packing import MicroBatch, pack
from faraday.trainer.spec import TokenSequence
from faraday.trainer.world import World


class Sequences:
    """A micro-batch's tokens as whole sequences, end to end, which is how tokens must meet each other."""

    def __init__(self, batch: MicroBatch, padding: int) -> None:
        strands = [strand for strand in batch.strands if strand.shared < len(strand.path)]
        self.lengths = [len(strand.path) for strand in strands]
        self._paths = torch.cat([strand.path for strand in strands])
        self.bounds = self._paths.new_tensor([0, *accumulate(self.lengths)])
        self.own_lengths = [len(strand.path) - strand.shared for strand in strands]  # not laid out before
        self._is_as_laid_out = not padding and self.lengths == self.own_lengths
        places = torch.arange(len(self._paths), device=self._paths.device).split(self.lengths)
        first_seen = [own[strand.shared :] for own, strand in zip(places, strands, strict=True)]
        self._places = torch.cat([*first_seen, self._paths.new_zeros(padding)])

    def unfold(self, x: Tensor) -> Tensor:
        """From a row for each token to a row for each token of each sequence. Padding is left out."""
        return x if self._is_as_laid_out else x.index_select(0, self._paths)

    def fold(self, x: Tensor) -> Tensor:
        """The inverse of `unfold`. Padding gets the first token's row."""
        return x if self._is_as_laid_out else x.index_select(0, self._places)


@dataclass(frozen=True)
class Share:
    """One context-parallel rank's run of a micro-batch's tokens. Its tensor-parallel group has the same."""

    sequences: Sequences  # Of the whole micro-batch.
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


def deal(sequences: Sequence[TokenSequence], hands: int) -> list[list[int]]:
    """The indices of each data-parallel rank's sequences. Longest first, each goes to the least loaded."""
    costs = {i: s.policy_positions[-1] for i, s in enumerate(sequences) if s.policy_positions}
    dealt: list[list[int]] = [[] for _ in range(hands)]
    loads = [0] * hands
    for i in sorted(costs, key=costs.__getitem__, reverse=True):
        hand = loads.index(min(loads))
        dealt[hand].append(i)
        loads[hand] += costs[i]
    return [sorted(hand) for hand in dealt]


def shares(sequences: Sequence[TokenSequence], max_tokens: int, world: World) -> Iterator[Share]:
    """This rank's share of each of its micro-batches."""
    starts = [0, *accumulate(len(s.policy_positions) for s in sequences)]
    hand = deal(sequences, world.data.size())[world.data.rank()]
    for batch in pack([sequences[i] for i in hand], max_tokens, world.device):
        members = [hand[member] for member in batch.members]
        slots = torch.cat([torch.arange(starts[i], starts[i + 1], device=world.device) for i in members])
        padding = -len(batch.ids) % (world.tensor.size() * world.context.size())
        length = (len(batch.ids) + padding) // world.context.size()
        start = world.context.rank() * length
        # Padding repeats the first token. No token sees it, and it can't be the only one that isn't finite.
        ids, positions = (
            torch.cat([x, x[:1].expand(padding)])[start : start + length]
            for x in (batch.ids, batch.positions)
        )
        ours = (start <= batch.predictors) & (batch.predictors < start + length)
        predictors, targets = batch.predictors[ours] - start, batch.targets[ours]
        lengths = [starts[i + 1] - starts[i] for i in members]
        yield Share(Sequences(batch, padding), ids, positions, predictors, targets, slots, ours, lengths)
