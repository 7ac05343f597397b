"""Lays sequences end to end in micro-batches, with no padding, and with shared beginnings laid out once.

A group's rollouts start from one prompt, and a causal model's states for it are the same in all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor

from faraday.trainer.spec import TokenSequence


@dataclass(frozen=True)
class Strand:
    """One sequence's way through a micro-batch."""

    path: Tensor  # [its tokens]: where each one is in the micro-batch's `ids`.
    shared: int  # How many of them, from the start, an earlier strand has laid out.


@dataclass(frozen=True)
class MicroBatch:
    members: list[int]  # Indices into the step's sequences, in the order in which they are laid out.
    strands: list[Strand]  # One for each member.
    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]: each one's place in its sequences.
    predictors: Tensor  # [policy tokens]: the index in `ids` of the token before each policy token.
    targets: Tensor  # [policy tokens]: the policy's tokens.


def pack(sequences: Sequence[TokenSequence], max_tokens: int, device: torch.device) -> Iterator[MicroBatch]:
    """Micro-batches that hold each sequence with a policy token once. Only a lone one passes `max_tokens`."""
    # The last policy token and all that follows it predict nothing that we train on.
    inputs = {i: list(s.ids[: s.policy_positions[-1]]) for i, s in enumerate(sequences) if s.policy_positions}
    for shares in _fill(inputs, max_tokens):
        ids: list[int] = []
        positions: list[int] = []
        predictors: list[int] = []
        targets: list[int] = []
        path: list[int] = []
        strands = []
        for i, shared in shares.items():
            own = inputs[i][shared:]
            path = [*path[:shared], *range(len(ids), len(ids) + len(own))]
            ids += own
            positions += range(shared, len(path))
            predictors += [path[position - 1] for position in sequences[i].policy_positions]
            targets += [sequences[i].ids[position] for position in sequences[i].policy_positions]
            strands.append(Strand(torch.tensor(path, device=device), shared))
        tensors = (torch.tensor(values, device=device) for values in (ids, positions, predictors, targets))
        yield MicroBatch(list(shares), strands, *tensors)


def _fill(inputs: dict[int, list[int]], capacity: int) -> Iterator[dict[int, int]]:
    """For each micro-batch, its members and how many tokens each shares with the one before it.

    In sorted order, no earlier sequence shares more with one than its neighbour does.
    """
    shares: dict[int, int] = {}
    previous: list[int] = []
    used = 0
    for i in sorted(inputs, key=inputs.__getitem__):
        shared = sum(takewhile(bool, map(eq, previous, inputs[i])))
        if shares and used + len(inputs[i]) - shared > capacity:
            yield shares
            shares, used, shared = {}, 0, 0
        shares[i], previous = shared, inputs[i]
        used += len(inputs[i]) - shared
    if shares:
        yield shares
