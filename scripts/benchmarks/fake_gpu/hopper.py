"""Makes torch, Triton and the trainer believe in an H100. Kernels are counted in place of being launched."""

import ctypes
import os
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.distributed._tools.fake_collectives
import triton
from lone_rank import join_alone
from torch import Tensor
from torch._dynamo.device_interface import CudaInterface
from torch._inductor.graph import GraphLowering
from torch.utils._triton import has_triton
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, JITFunction

from fake_gpu.ledger import Ledger, size, tensors
from faraday.trainer import attention_kernels, hardware, trainer

DEVICE = torch.device("cuda", 0)
_CARD = SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    total_memory=80 << 30,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65_536,
    warp_size=32,
    shared_memory_per_block=49_152,
    shared_memory_per_block_optin=232_448,
    is_integrated=False,
)


def pretend(ledger: Ledger, *, has_flash_4: bool) -> None:
    """This lasts as long as the process."""
    ctypes.CDLL(os.environ.pop("LD_PRELOAD")).register_card()
    _pretend_to_torch()
    _pretend_to_triton(ledger)
    _pretend_to_inductor(ledger)
    hardware.choose_device = lambda *_: DEVICE
    trainer.check_kernels = lambda *_: None  # it compares values
    attention_kernels.F = SimpleNamespace(scaled_dot_product_attention=_flash_2)
    attention_kernels._flash_4 = lambda: _flash_4(ledger) if has_flash_4 else None
    attention_kernels._flash_4_forward.register_fake(
        lambda q, *_: (q.new_empty(q.shape), q.new_empty(q.shape[1], len(q), dtype=torch.float32))
    )


def _pretend_to_torch() -> None:
    answers = {
        "current_device": 0,
        "device_count": 1,
        "get_device_capability": (_CARD.major, _CARD.minor),
        "get_device_name": _CARD.name,
        "get_device_properties": _CARD,
        "is_bf16_supported": True,
        "max_memory_allocated": 0,
        "reset_peak_memory_stats": None,
        "set_device": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.current_device = lambda: DEVICE
    join_alone()


def _pretend_to_triton(ledger: Ledger) -> None:
    def launch(kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **options: Any) -> None:
        named = dict(zip(kernel.arg_names, args, strict=False)) | options
        first, *others = grid(named) if callable(grid) else grid
        assert first < 2**31 and max(others, default=0) < 2**16, f"CUDA would refuse the grid of {kernel}"
        assert all(x.is_cuda for x in tensors(named)), f"{kernel} has a tensor that is not on the GPU"
        ledger.triton_bytes += size(named)
        ledger.scans += "blockdim" in kernel.__name__  # these take a sequence's chunks one after another

    limits = {"max_shared_mem": _CARD.shared_memory_per_block_optin, "multiprocessor_count": 132}
    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", 90, _CARD.warp_size)
    driver.get_active_torch_device.return_value = DEVICE
    driver.get_current_device.return_value = 0
    driver.utils.get_device_properties.return_value = limits
    triton.runtime.driver.set_active(driver)
    JITFunction.run = launch
    Autotuner._bench = lambda *_, **__: [1.0, 1.0, 1.0]
    Autotuner.check_disk_cache = lambda _tuner, _key, _configs, tune: tune()

    import fla.utils.decorators

    fla.utils.custom_device_ctx = fla.utils.decorators.custom_device_ctx = lambda _: nullcontext()


def _flash_2(q: Tensor, k: Tensor, v: Tensor, *, is_causal: bool, enable_gqa: bool) -> Tensor:
    """Torch would ask the driver which kernel to take."""
    assert q.dtype == torch.bfloat16 and q.shape[3] <= 256 and all(x.stride(3) == 1 for x in (q, k, v))
    assert enable_gqa or q.shape[1] == k.shape[1]
    return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, is_causal=is_causal)[0]


def _flash_4(ledger: Ledger) -> SimpleNamespace:
    def backward(
        q: Tensor, k: Tensor, v: Tensor, *_: Tensor, cu_seqlens_q: Tensor, **__: Any
    ) -> list[Tensor]:
        ledger.count_attention("4", "back", ledger.lengths(cu_seqlens_q), q[0].numel())
        sums = [x.new_zeros(x.shape, dtype=torch.float32) for x in (q, k, v)]
        return [x.to(q.dtype) for x in sums]

    return SimpleNamespace(_flash_attn_bwd=backward)


def _pretend_to_inductor(ledger: Ledger) -> None:
    """Inductor fuses each graph and writes its Triton code. Its count of bytes stands for a run."""

    def compile_to_module(lowering: GraphLowering) -> SimpleNamespace:
        lowering.codegen()
        moved, _kernels, _times = lowering.count_bytes()
        graph, name = lowering.orig_gm, "compiled, " + ("back" if lowering.is_backward else "forward")

        def call(args: list[Any]) -> list[Any]:
            ledger.eager_bytes[name] += moved
            with ledger.paused():
                outputs = graph(*args)
            return [_as_if_new(x, args) for x in outputs]

        lowering.cache_key, lowering.cache_path, lowering.cache_linemap = "", "", []
        return SimpleNamespace(call=call)

    CudaInterface.get_device_properties = CudaInterface.Worker.get_device_properties = lambda *_: _CARD
    CudaInterface.is_available = lambda: True
    CudaInterface.is_bf16_supported = torch.cuda.is_bf16_supported
    has_triton.cache_clear()
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
    torch._inductor.config.compile_threads = 1
    torch._inductor.config.joint_graph_constant_folding = False  # it makes real tensors
    GraphLowering.compile_to_module = compile_to_module


def _as_if_new(output: Any, inputs: list[Any]) -> Any:
    """A kernel allocates its outputs, and nothing in between."""
    if not isinstance(output, Tensor) or any(
        output.untyped_storage() is x.untyped_storage() for x in tensors(inputs)
    ):
        return output
    return torch.empty_strided(output.shape, output.stride(), dtype=output.dtype, device=output.device)
