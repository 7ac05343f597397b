"""Fused causal attention: FlashAttention-4 on Hopper cards if it's installed, and otherwise torch's."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from faraday.trainer.packing import Sequences

# Without the math backend, torch raises where it would fall back to a tokens × tokens matrix in silence.
_TORCH_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
_FLASH_4_HEAD_SIZES = (64, 128, 256)


def attend(q: Tensor, k: Tensor, v: Tensor, sequences: Sequences) -> Tensor:
    """Causal attention within each sequence, on [tokens, heads, head size].

    Queries of a shared prefix run again, since torch's kernels need a square mask.
    """
    if uses_flash_4(q):
        mixed: Tensor = _flash_4_forward(q, k, v, sequences.bounds.int(), max(sequences.lengths))[0]
        return mixed
    if q.is_cuda and q.dtype == torch.float32:  # The one fused kernel for fp32 has no grouped queries.
        k, v = (repeat_heads(y, q.shape[1] // y.shape[1]) for y in (k, v))
    fused = partial(F.scaled_dot_product_attention, is_causal=True, enable_gqa=q.shape[1] > k.shape[1])
    each = zip(*(y.transpose(0, 1)[None].split(sequences.lengths, dim=2) for y in (q, k, v)), strict=True)
    with sdpa_kernel(_TORCH_BACKENDS):
        return torch.cat([fused(*sequence).squeeze(0).transpose(0, 1) for sequence in each])


def repeat_heads(x: Tensor, copies: int) -> Tensor:
    return x if copies == 1 else x.repeat_interleave(copies, dim=1)


def uses_flash_4(q: Tensor) -> bool:
    is_hopper = q.is_cuda and torch.cuda.get_device_capability(q.device)[0] == 9
    return is_hopper and q.dtype == torch.bfloat16 and q.shape[2] in _FLASH_4_HEAD_SIZES and bool(_flash_4())


@cache
def _flash_4() -> ModuleType | None:
    try:
        return import_module("flash_attn.cute.interface")
    except ModuleNotFoundError as error:
        if error.name in ("flash_attn", "flash_attn.cute"):
            return None
        raise


def _call_flash_4(name: str, bounds: Tensor, longest: int, *tensors: Tensor, **options: Any) -> Any:
    lengths = {
        "cu_seqlens_q": bounds,
        "cu_seqlens_k": bounds,
        "max_seqlen_q": longest,
        "max_seqlen_k": longest,
    }
    return getattr(_flash_4(), name)(*tensors, **lengths, causal=True, **options)


# An operator, unlike the library's own autograd function, can have its outputs kept through recompute.
@torch.library.custom_op("faraday::flash_attention_4", mutates_args=())
def _flash_4_forward(q: Tensor, k: Tensor, v: Tensor, bounds: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    mixed, log_sums, *_ = _call_flash_4("_flash_attn_fwd", bounds, longest, q, k, v, return_lse=True)
    return mixed, log_sums


def _save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.longest = inputs
    ctx.save_for_backward(*tensors, *output)


def _flash_4_backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, bounds, mixed, log_sums = ctx.saved_tensors
    gradients = _call_flash_4("_flash_attn_bwd", bounds, ctx.longest, q, k, v, mixed, grad, log_sums)
    return *gradients[:3], None, None


_flash_4_forward.register_autograd(_flash_4_backward, setup_context=_save_for_backward)

# The operators whose outputs `keep_attention` keeps.
FORWARD_OPS = [
    torch.ops.faraday.flash_attention_4.default,
    torch.ops.aten._scaled_dot_product_flash_attention.default,
    torch.ops.aten._scaled_dot_product_efficient_attention.default,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default,
]
