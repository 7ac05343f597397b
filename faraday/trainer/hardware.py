"""The device, the number format and the process groups that a trainer runs on."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch.distributed as dist

from faraday.errors import FaradayError
from faraday.trainer.mcore import parallel_state
from faraday.trainer.spec import TrainerSpec

# Process groups belong to the process, so its trainers share them and the last to leave closes them.
_groups = ExitStack()
_members: list[torch.device] = []


def choose_device(spec: TrainerSpec) -> torch.device:
    if spec.device == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise FaradayError(
            f"The trainer's device is cuda, but torch {torch.__version__} finds no GPU. "
            "Use a machine with a GPU and a CUDA build of torch, or set the device to cpu."
        )
    return torch.device("cuda", torch.cuda.current_device())


def choose_dtype(spec: TrainerSpec) -> torch.dtype:
    if spec.dtype != "auto":
        return {"bf16": torch.bfloat16, "fp32": torch.float32}[spec.dtype]
    # Emulated bf16 is slower than fp32.
    if spec.device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def process_groups(device: torch.device) -> Iterator[None]:
    """Hold Megatron's process groups open, for a world of one rank."""
    if not _members:
        _groups.enter_context(_world(device))
    elif _members[0] != device:
        raise RuntimeError(f"this process has a trainer on {_members[0]}; close it before one on {device}")
    _members.append(device)
    try:
        yield
    finally:
        _members.pop()
        if not _members:
            _groups.close()


@contextmanager
def _world(device: torch.device) -> Iterator[None]:
    # Even for one rank, gloo and NCCL would listen on the machine's outside address.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    with tempfile.TemporaryDirectory(prefix="faraday-trainer-") as folder, ExitStack() as cleanup:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, init_method=f"file://{folder}/store", rank=0, world_size=1)
        cleanup.callback(dist.destroy_process_group)
        parallel_state.initialize_model_parallel(create_gloo_process_groups=False)
        cleanup.callback(parallel_state.destroy_model_parallel)
        yield
