"""Lets one rank of a layout run alone, with copies of its own tensors in place of the other ranks'."""

import torch.distributed as dist
from torch import Tensor
from torch.testing._internal.distributed.fake_pg import FakeStore


def join_alone() -> None:
    """Process groups will open without the other ranks, and their collectives do nothing."""
    join = dist.init_process_group
    dist.init_process_group = lambda _, rank, world_size, **__: join(
        "fake", rank=rank, world_size=world_size, store=FakeStore()
    )
    dist.all_gather_object = lambda *_: None


def fill_outputs() -> None:
    """A GPU is faster on zeros, and unwritten memory may hold NaN. Call this before Megatron is imported."""

    def all_gather(output: Tensor, own: Tensor, **_: object) -> None:
        output.view(-1, *own.shape).copy_(own)

    def first_rows(output: Tensor, own: Tensor, **_: object) -> None:
        output.copy_(own[: len(output)])

    dist.all_gather_into_tensor = all_gather
    dist.reduce_scatter_tensor = dist.all_to_all_single = first_rows
