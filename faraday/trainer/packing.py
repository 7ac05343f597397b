"""Lays sequences end to end in micro-batches, with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from faraday.trainer.spec import TokenSequence


@dataclass(frozen=True)
class MicroBatch:
    members: list[int]  # Indices into the step's sequences, in the order in which they are laid out.
    ids: Tensor  # [tokens]
    boundaries: list[int]  # Where each member starts in `ids`, and where the last one ends.
    predictors: Tensor  # [policy tokens]: the index in `ids` of the token before each policy token.
    targets: Tensor  # [policy tokens]: the policy's tokens.


def pack(sequences: Sequence[TokenSequence], max_tokens: int, device: torch.device) -> Iterator[MicroBatch]:
    """Micro-batches that hold each sequence with a policy token once. Only a lone one passes `max_tokens`."""
    # The last policy token and all that follows it predict nothing that we train on.
    lengths = {i: s.policy_positions[-1] for i, s in enumerate(sequences) if s.policy_positions}
    for members in _first_fit_decreasing(lengths, max_tokens):
        ids: list[int] = []
        predictors: list[int] = []
        targets: list[int] = []
        for i in members:
            sequence = sequences[i]
            predictors += [len(ids) + position - 1 for position in sequence.policy_positions]
            targets += [sequence.ids[position] for position in sequence.policy_positions]
            ids += sequence.ids[: lengths[i]]
        yield MicroBatch(
            members=members,
            ids=torch.tensor(ids, device=device),
            boundaries=[0, *accumulate(lengths[i] for i in members)],
            predictors=torch.tensor(predictors, device=device),
            targets=torch.tensor(targets, device=device),
        )


def _first_fit_decreasing(lengths: dict[int, int], capacity: int) -> list[list[int]]:
    bins: list[list[int]] = []
    for i in sorted(lengths, key=lambda i: -lengths[i]):
        for members in bins:
            if sum(lengths[j] for j in members) + lengths[i] <= capacity:
                members.append(i)
                break
        else:
            bins.append([i])
    return bins
