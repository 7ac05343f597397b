"""A rank's process groups, and the collectives that run over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from faraday.errors import FaradayError
from faraday.trainer import mcore
from faraday.trainer.layout import Partition

T = TypeVar("T")


class ParallelContext:
    """Megatron's process groups, which must be open. With one rank, nothing here communicates or copies."""

    def __init__(self, device: torch.device) -> None:
        state = mcore.parallel_state
        self.device = device
        self.index, self.size = dist.get_rank(), dist.get_world_size()
        self.tensor: dist.ProcessGroup = state.get_tensor_model_parallel_group()
        self.context: dist.ProcessGroup = state.get_context_parallel_group()
        self.data: dist.ProcessGroup = state.get_data_parallel_group()
        # The ranks that hold the same slices of the weights, and see different tokens.
        self.replicas: dist.ProcessGroup = state.get_data_parallel_group(with_context_parallel=True)

    def gather(self, x: Tensor) -> Tensor:
        """The tensor-parallel ranks' `x`, end to end. Its gradient is summed over them."""
        if self.tensor.size() > 1:
            x = mcore.gather_from_sequence_parallel_region(x, group=self.tensor)
        return x

    def reduce_scatter(self, x: Tensor) -> Tensor:
        """This rank's rows of the sum of the tensor-parallel ranks' `x`."""
        if self.tensor.size() > 1:
            x = mcore.reduce_scatter_to_sequence_parallel_region(x, group=self.tensor)
        return x

    def to_heads(self, x: Tensor) -> Tensor:
        """Exchange [tokens / CP, heads, ...] for [tokens, heads / CP, ...] over context-parallel ranks."""
        if (ranks := self.context.size()) > 1:
            x = mcore.all_to_all(self.context, x.unflatten(1, (ranks, -1)).transpose(0, 1)).flatten(0, 1)
        return x

    def to_tokens(self, x: Tensor) -> Tensor:
        """The inverse of `to_heads`, as a view [tokens / CP, CP, heads / CP, ...] of what arrives."""
        x = x.unflatten(0, (self.context.size(), -1))
        if self.context.size() > 1:
            x = mcore.all_to_all(self.context, x)
        return x.transpose(0, 1)

    def gather_tokens(self, own: Tensor, is_own: Tensor) -> Tensor:
        """A row for each of a micro-batch's tokens, from each context-parallel rank's. It has no gradient."""
        whole = own.new_zeros(len(is_own), *own.shape[1:])
        whole[is_own] = own.detach()
        return all_reduce(whole, self.context)

    def sum_over_micro_batches(self, metrics: dict[str, float]) -> dict[str, float]:
        """The sums of numbers that each data-parallel group has for its own. Their names may differ."""
        is_first = self.tensor.rank() == self.context.rank() == 0
        gathered = self._all_gather(metrics if is_first else {})
        return {name: sum(each.get(name, 0.0) for each in gathered) for own in gathered for name in own}

    def sum_over_tokens(self, x: Tensor) -> Tensor:
        """The sum of a number that each rank has for its own tokens, and that tensor-parallel ranks share."""
        return self._sum(x if self.tensor.rank() == 0 else torch.zeros_like(x))

    def sum_over_weights(self, x: Tensor) -> Tensor:
        """The sum of a number that each rank has for its own slices of weights, and that replicas share."""
        return self._sum(x if self.replicas.rank() == 0 else torch.zeros_like(x))

    def largest(self, number: float) -> float:
        return all_reduce(
            torch.tensor(number, device=self.device), dist.group.WORLD, dist.ReduceOp.MAX
        ).item()

    def own_slice(self, whole: Tensor, partition: Partition) -> Tensor:
        """A copy of this rank's slice. `whole` may be a tensor in a file, of which only that part is read."""
        spans = partition.spans(self.tensor.rank(), self.tensor.size())
        return torch.cat([whole[(slice(None),) * partition.dim + (span,)] for span in spans], partition.dim)

    def assemble(self, own: Tensor, partition: Partition) -> Tensor | None:
        """The whole tensor on the CPU of rank 0, from each rank's slice. The other ranks get None."""
        if self.replicas.rank() > 0:
            return None
        ranks = self.tensor.size()
        slices = self.gather(own.detach()[None])
        if self.index > 0:
            return None
        sections = slices.cpu().split([size // ranks for size in partition.sections], partition.dim + 1)
        return torch.cat([part for section in sections for part in section], partition.dim)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If the block raises on one rank, raise on all, so that none waits. It must not communicate."""
        try:
            yield
        except Exception as error:
            self._all_gather(
                str(error) if isinstance(error, FaradayError) else f"{type(error).__name__}: {error}"
            )
            raise
        for index, failure in enumerate(self._all_gather(None)):
            if failure is not None:
                raise FaradayError(f"On trainer rank {index}: {failure}")

    def _all_gather(self, value: T) -> list[T]:
        gathered = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(gathered, value)
        return gathered

    def _sum(self, x: Tensor) -> Tensor:
        # Over all ranks, with the copies left out, so that every rank ends with the same bits.
        return all_reduce(x, dist.group.WORLD)


def all_reduce(
    x: Tensor, group: dist.ProcessGroup | None, op: dist.ReduceOp.RedOpType = dist.ReduceOp.SUM
) -> Tensor:
    """Reduce `x` in place over `group`, if there is one, and return it."""
    if group is not None and group.size() > 1 and x.numel():
        dist.all_reduce(x, op, group)
    return x
