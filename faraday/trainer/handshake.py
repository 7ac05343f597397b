"""`python -m faraday.trainer.handshake BACKEND RANK RANKS FILE`: tests an all-reduce across machines."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist

_NUMBERS = 1 << 22  # enough to leave the path that small messages take


def all_reduce_once(backend: str, rank: int, ranks: int, rendezvous: str) -> None:
    dist.init_process_group(
        backend, f"file://{rendezvous}", rank=rank, world_size=ranks, timeout=timedelta(minutes=3)
    )
    numbers = torch.full([_NUMBERS], rank + 1.0, device="cuda" if backend == "nccl" else "cpu")
    dist.all_reduce(numbers)
    is_right = bool((numbers == ranks * (ranks + 1) / 2).all())
    dist.destroy_process_group()
    if not is_right:
        sys.exit("The sum is wrong.")


if __name__ == "__main__":
    all_reduce_once(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
