"""The device, the number format and the process groups that a trainer runs on."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import torch
import torch.distributed as dist

from faraday.bf16 import has_native_bf16
from faraday.errors import FaradayError
from faraday.trainer.mcore import parallel_state
from faraday.trainer.parallel import ParallelContext
from faraday.trainer.spec import Rank, TrainerSpec

# A rank with no sequences in a step waits for all of it, and every rank waits while the first writes a model.
_TIMEOUT_MINUTES = 120
_CLAIMED_SHARE = 0.9  # the rest is for small tensors, which have a pool of their own

# Process groups belong to the process, so its trainers share them and the last to leave closes them.
_groups = ExitStack()
_members: list[str] = []


def choose_device(spec: TrainerSpec, rank: Rank | None) -> torch.device:
    if spec.device == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise FaradayError(
            f"The trainer's device is cuda, but torch {torch.__version__} finds no GPU. "
            "Use a machine with a GPU and a CUDA build of torch, or set the device to cpu."
        )
    if rank and rank.local_index >= torch.cuda.device_count():
        raise FaradayError(
            f"Trainer rank {rank.index} needs GPU {rank.local_index} of its machine, but sees only "
            f"{torch.cuda.device_count()}. Check CUDA_VISIBLE_DEVICES, or use fewer ranks."
        )
    return torch.device("cuda", rank.local_index if rank else torch.cuda.current_device())


def make_current(device: torch.device) -> None:
    """Set this thread's current GPU, which Megatron, NCCL and Triton use."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def claim_memory(device: torch.device, size: int) -> None:
    """Keep to this share of a GPU, and take most of it before others can. Torch keeps what is freed."""
    torch.cuda.set_per_process_memory_fraction(
        size / torch.cuda.get_device_properties(device).total_memory, device
    )
    try:
        torch.empty(int(_CLAIMED_SHARE * size), dtype=torch.uint8, device=device)
    except torch.OutOfMemoryError:
        raise FaradayError(
            f"The trainer's share of its GPU is {size / 2**30:.1f} GiB, and less is free. See what else "
            "`nvidia-smi` shows on it."
        ) from None


def choose_dtype(spec: TrainerSpec) -> torch.dtype:
    if spec.dtype != "auto":
        return {"bf16": torch.bfloat16, "fp32": torch.float32}[spec.dtype]
    return torch.bfloat16 if has_native_bf16(spec.device) else torch.float32


@contextmanager
def process_groups(spec: TrainerSpec, rank: Rank | None, device: torch.device) -> Iterator[ParallelContext]:
    """Hold Megatron's process groups open. Entering waits for all the other ranks."""
    if not (0 <= rank.index < spec.ranks if rank else spec.ranks == 1):
        raise ValueError(f"the spec has {spec.ranks} ranks, so each trainer needs a Rank below that: {rank}")
    place = str(device)
    if rank:
        place += f" as {rank} of {spec.tensor_parallel} × {spec.context_parallel} × {spec.data_parallel}"
    if not _members:
        _groups.enter_context(_open_groups(spec, rank, device))
    elif _members[0] != place:
        raise RuntimeError(f"this process has a trainer on {_members[0]}; close it before one on {place}")
    _members.append(place)
    try:
        yield ParallelContext(device)
    finally:
        _members.pop()
        if not _members:
            _groups.close()


@contextmanager
def _on_loopback(variable: str) -> Iterator[None]:
    """Set `variable` to "lo" within the block. If it stayed, a job submitted later couldn't span nodes."""
    before, os.environ[variable] = os.environ.get(variable), "lo"
    try:
        yield
    finally:
        os.environ.pop(variable, None)
        os.environ.update({} if before is None else {variable: before})


@contextmanager
def _open_groups(spec: TrainerSpec, rank: Rank | None, device: torch.device) -> Iterator[None]:
    with ExitStack() as cleanup:
        if rank is None:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="faraday-trainer-"))
            rank = Rank(0, device.index or 0, f"file://{folder}/store", loopback=True)
        if rank.loopback:  # Even for one rank, gloo and NCCL would listen on the machine's outside address.
            cleanup.enter_context(_on_loopback("GLOO_SOCKET_IFNAME"))
            cleanup.enter_context(_on_loopback("NCCL_SOCKET_IFNAME"))
        if device.type == "cpu" and spec.tensor_parallel > 1:
            # Megatron's sequence parallelism allocates on this device, wherever its input is.
            cleanup.enter_context(mock.patch.object(torch.cuda, "current_device", lambda: device))
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            rank=rank.index,
            world_size=spec.ranks,
            timeout=timedelta(minutes=_TIMEOUT_MINUTES),
            **_rendezvous(rank, spec.ranks),
        )
        cleanup.callback(dist.destroy_process_group)
        cleanup.callback(parallel_state.destroy_model_parallel)
        parallel_state.initialize_model_parallel(
            spec.tensor_parallel,
            context_parallel_size=spec.context_parallel,
            order="tp-cp-ep-dp-pp",
            distributed_timeout_minutes=_TIMEOUT_MINUTES,
            create_gloo_process_groups=False,
        )
        yield


def _rendezvous(rank: Rank, ranks: int) -> dict[str, Any]:
    url = urlsplit(rank.rendezvous)
    if not (rank.loopback and url.scheme == "tcp" and url.hostname and url.port):
        return {"init_method": rank.rendezvous}
    # Left to itself, torch's store listens on every address.
    first = rank.index == 0
    listener = socket.create_server((url.hostname, url.port)).detach() if first else None
    # NCCL connects a group at its first collective, and the ranks that come early wait in the store.
    timeout = timedelta(minutes=_TIMEOUT_MINUTES)
    store = dist.TCPStore(url.hostname, url.port, ranks, first, timeout, master_listen_fd=listener)  # type: ignore[attr-defined]
    return {"store": store}
