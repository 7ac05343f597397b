"""The steps between matmuls. They are bound by memory, so on a GPU each is compiled into one kernel."""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHED_NUMBERS = 1 << 17
_MOST_VARIANTS = 64  # of one function: for each width, with and without gradients


def _fused(function: Function) -> Function:
    """Compile a function on GPUs, for any number of tokens. A CPU would need a C++ compiler, and minutes."""

    @wraps(function)
    def call(*args: Any) -> Any:
        if not _is_compiled(args[0]) or torch._dynamo.config.disable:  # by TORCH_COMPILE_DISABLE
            return function(*args)
        for x in args:
            if isinstance(x, Tensor) and x.dim() > 1:
                torch._dynamo.maybe_mark_dynamic(x, 0)
        with torch._dynamo.config.patch(recompile_limit=_MOST_VARIANTS):
            return _compile(function)(*args)

    return cast(Function, call)


@cache
def _compile(function: Function) -> Callable[..., Any]:
    return torch.compile(function, fullgraph=True, dynamic=False)


def _is_compiled(x: Tensor) -> bool:
    return x.is_cuda


@_fused
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """RMSNorm in fp32, with a frozen weight."""
    return _normed(x, weight, eps)


@_fused
def add_and_norm(x: Tensor, update: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The residual stream with a sublayer's output added, and its RMSNorm."""
    x = x + update
    return x, _normed(x, weight, eps)


@_fused
def gated_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float) -> Tensor:
    return (_normed(x, weight, eps) * F.silu(gate.float())).to(x.dtype).flatten(1)


@_fused
def norm_and_rotate(x: Tensor, cos: Tensor, sin: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    """RMSNorm, if there is a weight, and RoPE: with n angles, feature i < n rotates with feature n + i."""
    x, n = x if weight is None else _normed(x, weight, eps), cos.shape[-1]
    first, second, rest = x.split([n, n, x.shape[-1] - 2 * n], dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)


@_fused
def swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, dim=-1)
    return F.silu(gate) * up


@_fused
def sigmoid_gate(x: Tensor, gate: Tensor) -> Tensor:
    return (x * gate.sigmoid()).flatten(1)


@_fused
def softmax_terms(
    logits: Tensor, top: Tensor, dtype: torch.dtype | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """With x = logits − top, each row's sums of eˣ and of x eˣ, and eˣ itself if it has a `dtype`."""
    shifted = logits - top
    terms = shifted.exp()
    sums = terms.sum(-1, keepdim=True), shifted.mul_(terms).sum(-1, keepdim=True)
    return *sums, terms.to(dtype) if dtype else None


def _normed(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    if not _is_compiled(x):
        return cast(Tensor, _CpuNorm.apply(x, weight.float(), eps))
    exact = x.float()
    return (exact * (exact.square().mean(-1, keepdim=True) + eps).rsqrt() * weight).to(x.dtype)


class _CpuNorm(torch.autograd.Function):
    """RMSNorm on a few tokens at a time, so that their fp32 copies stay in the cache.

    On a CPU it's two or three times as fast as autograd's.
    """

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
