"""Check single GPU kernels against plain torch, at Qwen3.6-27B's widths. `scripts/gpu-check` runs each part.

Each result is printed at once, as JSON. With --device cpu the sizes are tiny, and Triton interprets.
"""

import argparse
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # Faraday need not be installed.

from faraday.trainer.architecture import QWEN3_6_27B, read_architecture

SHAPE = read_architecture(QWEN3_6_27B)
BOUND = 0.05
Results = Iterator[tuple[str, Any, bool]]  # a name, its figures, and whether they are acceptable


def error(found: Tensor, expected: Tensor) -> float:
    return float((found.float() - expected.float()).norm() / expected.float().norm())


def load_lora_expand(folder: Path | None) -> ModuleType:
    """vLLM's module, from three of its files. The rest of vLLM need not be there."""
    if folder is None:
        if not (spec := importlib.util.find_spec("vllm")) or not spec.origin:
            sys.exit("vLLM is not installed. Give --vllm a copy of its folder vllm/lora/ops/triton_ops.")
        folder = Path(spec.origin).parent / "lora/ops/triton_ops"
    import triton.language

    names = "envs logger platforms triton_utils utils utils.math_utils utils.torch_utils lora lora.ops"
    package = "vllm.lora.ops.triton_ops"
    sys.modules.update({name: mock.MagicMock() for name in ["vllm", *(f"vllm.{n}" for n in names.split())]})
    sys.modules["vllm"].envs.configure_mock(VLLM_LORA_ENABLE_DUAL_STREAM=False)
    sys.modules["vllm.triton_utils"].configure_mock(triton=triton, tl=triton.language)
    sys.modules["vllm.utils.torch_utils"].configure_mock(async_tensor_h2d=torch.tensor)
    sys.modules[package] = ModuleType(package)
    sys.modules[package].__path__ = [str(folder)]
    return importlib.import_module(f"{package}.lora_expand_op")


def lora_expand(device: torch.device, vllm: Path | None) -> Results:
    """With vLLM's default widths of block, which may fail, and with the one that Faraday sets on Hopper."""
    module, on_gpu = load_lora_expand(vllm), device.type == "cuda"
    tokens, rank, dtype = (2048, 128, torch.bfloat16) if on_gpu else (70, 32, torch.float16)
    layers = {"out_proj": [5120], "in_proj_qkvz": [2048, 2048, 6144, 6144], "in_proj_ba": [48, 48]}
    ints = partial(torch.tensor, dtype=torch.int32, device=device)
    one_adapter = [ints([0] * tokens), ints(range(tokens)), ints([tokens, 0]), ints([0, tokens, tokens])]
    one_adapter += [ints([0, -1]), torch.tensor([False]), torch.tensor([1])]
    kept = []  # vLLM caches a weight's strides by its address
    for layer, widths in layers.items():
        widths = widths if on_gpu else [min(width, 160) for width in widths]
        low_rank = torch.randn(len(widths), tokens, rank, device=device)
        kept.append(weights := [torch.randn(1, 1, width, rank, device=device).to(dtype) for width in widths])
        expected = torch.cat([x @ b[0, 0].float().T for x, b in zip(low_rank, weights, strict=True)], dim=1)
        for block in (128, 64, 32):
            config = {"block_m": 64, "block_n": block, "block_k": 32}
            config |= {"num_warps": 4, "num_ctas": 1, "num_stages": 2}
            with mock.patch.object(module, "get_lora_op_configs", return_value=config):
                output = torch.zeros_like(expected, dtype=dtype)
                module._lora_expand(low_rank, weights, output, *one_adapter, add_inputs=True)
            size = error(output, expected)
            yield f"{layer}, block_n={block}", size, block != 32 or size <= BOUND


def attention(device: torch.device, _: Path | None) -> Results:
    """Each backend, on the heads of one rank in eight. One that the trainer wouldn't take may fail to run."""
    from faraday.trainer.attention_kernels import attend, uses_flash_4

    short, long = (1024, 131_072) if device.type == "cuda" else (64, 128)
    heads, size = SHAPE.heads // 8, SHAPE.head_size

    def inputs(tokens: int) -> list[Tensor]:
        return [torch.randn(1, n, tokens, size, device=device).bfloat16() for n in (heads, 1, 1, heads)]

    def by_torch(backend: SDPBackend, *qkv: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)

    def by_flash_4(*qkv: Tensor) -> Tensor:
        tokens = qkv[0].shape[2]
        sequences = SimpleNamespace(lengths=[tokens], bounds=torch.tensor([0, tokens], device=device))
        return attend(*(x[0].transpose(0, 1).contiguous() for x in qkv), sequences).transpose(0, 1)[None]

    def both_ways(kernel: Callable[..., Tensor], *tensors: Tensor) -> tuple[list[Tensor], list[float]]:
        *leaves, upstream = (x.detach().requires_grad_() for x in tensors)
        times = [now(device)]
        output = kernel(*leaves)
        times.append(now(device))
        gradients = torch.autograd.grad(output, leaves, upstream)
        return [output.detach(), *gradients], [times[1] - times[0], now(device) - times[1]]

    small, large = inputs(short), inputs(long)
    expected, _times = both_ways(partial(by_torch, SDPBackend.MATH), *(x.float() for x in small))
    backends = (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION)
    kernels = {backend.name: partial(by_torch, backend) for backend in backends}
    kernels |= {"FLASH_ATTENTION_4": by_flash_4} if uses_flash_4(small[0][0]) else {}
    for name, kernel in kernels.items():
        try:
            worst = float(torch.tensor([*map(error, both_ways(kernel, *small)[0], expected)]).max())
            forward, back = [both_ways(kernel, *large)[1] for _ in range(3)][-1]
        except RuntimeError as refusal:
            yield name, str(refusal).splitlines()[0], not name.startswith("FLASH")
            continue
        flops = 2 * heads * size * long**2 / 1e12
        figures = {"error": worst, "forward_tflops": flops / forward, "backward_tflops": 2.5 * flops / back}
        yield name, figures, worst <= BOUND


def trainer(device: torch.device, _: Path | None) -> Results:
    """The kernels that the trainer checks as it starts, on 2K tokens."""
    from faraday.trainer.kernel_check import kernel_errors, kernels, tune_kernels

    lengths = (2000, 192) if device.type == "cuda" else (70, 20)
    if device.type == "cuda":
        start = now(device)
        tune_kernels(SHAPE, 1, device, torch.bfloat16)
        yield "seconds_to_tune", round(now(device) - start, 1), True
    for kernel in kernels(SHAPE, *((1, 1) if device.type == "cuda" else (4, 2)), sum(lengths)):
        try:
            errors = kernel_errors(kernel, lengths, device, torch.bfloat16)
        except (ImportError, RuntimeError) as failure:
            yield kernel.name, str(failure), False
        else:
            yield kernel.name, errors, all(size <= BOUND for size in errors.values())


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main() -> int:
    parts = {part.__name__: part for part in (lora_expand, attention, trainer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument(
        "--vllm", type=Path, help="a copy of vllm/lora/ops/triton_ops, if vLLM isn't installed"
    )
    args = parser.parse_args()
    if args.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    elif not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU.")
    torch.manual_seed(0)
    failed = []
    for name, figures, is_acceptable in parts[args.part](torch.device(args.device), args.vllm):
        print(json.dumps({name: figures}), flush=True)
        failed += [name] * (not is_acceptable)
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
