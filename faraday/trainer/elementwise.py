"""The steps between matmuls, with gradients written out.

They are bound by memory. Autograd would pass over their tensors two or three times as often.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

_CACHED_NUMBERS = 1 << 17


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply RoPE. With n angles, feature i rotates with feature n + i, and those from 2n on stay."""
    rotated: Tensor = _Rotate.apply(x, cos, sin)
    return rotated


def swiglu(gate_up: Tensor) -> Tensor:
    """SwiGLU that saves only its input for the backward pass. Megatron's fused one needs a C++ compiler."""
    product: Tensor = _SwiGLU.apply(gate_up)
    return product


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """RMSNorm in fp32, with a frozen weight. Torch has a fused kernel only for GPUs."""
    if not x.is_cpu:
        return F.rms_norm(x.to(weight.dtype), weight.shape, weight, eps).to(x.dtype)
    normed: Tensor = _CpuNorm.apply(x, weight.float(), eps)
    return normed


class _Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.angles = cos, sin
        return _rotate(x, cos, sin, 1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.angles
        return _rotate(grad, cos, sin, -1), None, None


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, sign: int) -> Tensor:
    rotated, n = x.new_empty(x.shape), cos.shape[-1]
    first, second = x[..., :n], x[..., n : 2 * n]
    torch.mul(first, cos, out=rotated[..., :n]).addcmul_(second, sin, value=-sign)
    torch.mul(second, cos, out=rotated[..., n : 2 * n]).addcmul_(first, sin, value=sign)
    rotated[..., 2 * n :] = x[..., 2 * n :]
    return rotated


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate_up: Tensor) -> Tensor:
        ctx.save_for_backward(gate_up)
        gate, up = gate_up.chunk(2, dim=-1)
        return F.silu(gate).mul_(up)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (gate_up,) = ctx.saved_tensors
        both = torch.empty_like(gate_up)
        (gate, up), (gate_grad, up_grad) = gate_up.chunk(2, dim=-1), both.chunk(2, dim=-1)
        torch.ops.aten.silu.out(gate, out=up_grad).mul_(grad)
        torch.ops.aten.silu_backward.grad_input(grad, gate, grad_input=gate_grad).mul_(up)
        return both


class _CpuNorm(torch.autograd.Function):
    """RMSNorm on a few tokens at a time, so that their fp32 copies stay in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        normed, scales = x.new_empty(x.shape), weight.new_empty(*x.shape[:-1], 1)
        for piece, scale, result in _pieces(x, scales, normed):
            exact = piece.to(torch.float32, copy=True)
            torch.linalg.vector_norm(exact, dim=-1, keepdim=True, out=scale)
            scale.square_().div_(len(weight)).add_(eps).rsqrt_()
            result.copy_(exact.mul_(scale).mul_(weight))
        ctx.save_for_backward(x, scales, weight)
        return normed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, scales, weight = ctx.saved_tensors
        x_grad = x.new_empty(x.shape)
        for piece, scale, upstream, result in _pieces(x, scales, grad, x_grad):
            exact, weighted = piece.float(), upstream.to(torch.float32, copy=True).mul_(weight)
            along = torch.linalg.vecdot(exact, weighted)[..., None].mul_(scale.square()).div_(-len(weight))
            result.copy_(weighted.addcmul_(exact, along).mul_(scale))
        return x_grad, None, None


def _pieces(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    tokens = max(1, _CACHED_NUMBERS // tensors[0].shape[1:].numel())
    return zip(*(tensor.split(tokens) for tensor in tensors), strict=True)
