"""Causal attention from plain matmuls, for CPUs on which that is faster than torch's fused kernel."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_BLOCK_QUERIES = 128
_SHORT_TOKENS = 512


def is_faster_in_blocks(q: Tensor, longest: int) -> bool:
    """Whether `attend_in_blocks` is faster than torch's fused kernel.

    On a CPU, matmuls gain from bf16. The fused kernel does only with AMX, and on long sequences.
    """
    is_fused_fast = torch.cpu._is_amx_tile_supported() and longest > _SHORT_TOKENS
    return q.is_cpu and q.dtype == torch.bfloat16 and not is_fused_fast


def attend_in_blocks(q: Tensor, k: Tensor, v: Tensor, queries: list[int], keys: list[int]) -> Tensor:
    """Causal attention from plain matmuls, a block of queries at a time.

    Tensors are [tokens, heads, head size], with sequences end to end. A sequence has `keys` tokens, of which
    the last `queries` are queries. Any further rows of `q` get zeros. Scores are rounded to the inputs' type,
    as in transformers' eager attention.
    """
    mixed: Tensor = _BlockwiseAttention.apply(q, k, v, queries, keys)
    return mixed


class _BlockwiseAttention(torch.autograd.Function):
    """Blockwise attention. The backward pass recomputes the weights, so no tokens × tokens matrix is kept."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, queries: list[int], keys: list[int]) -> Tensor:
        ctx.save_for_backward(q, k, v)
        ctx.blocks = list(_blocks(queries, keys))
        heads, scale, mixed = k.shape[1], q.shape[2] ** -0.5, torch.zeros_like(q)
        k, v = (x.transpose(0, 1).contiguous() for x in (k, v))
        for rows, seen in ctx.blocks:
            weights = _weights(_grouped(q[rows], heads), k[:, seen], len(q[rows]), scale)
            _put(mixed[rows], weights @ v[:, seen])
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        q, k, v = ctx.saved_tensors
        heads, scale, q_grad = k.shape[1], q.shape[2] ** -0.5, torch.zeros_like(q)
        k, v = (x.transpose(0, 1).contiguous() for x in (k, v))
        k_grad, v_grad = (torch.zeros_like(x, dtype=torch.float32) for x in (k, v))
        for rows, seen in ctx.blocks:
            q_block, upstream = _grouped(q[rows], heads), _grouped(grad[rows], heads)
            weights = _weights(q_block, k[:, seen], len(q[rows]), scale)
            v_grad[:, seen] += weights.mT @ upstream
            score_grad = torch._softmax_backward_data(upstream @ v[:, seen].mT, weights, -1, weights.dtype)
            k_grad[:, seen] += score_grad.mT @ q_block
            _put(q_grad[rows], score_grad @ k[:, seen])
        k_grad, v_grad = (x.transpose(0, 1).to(q.dtype) for x in (k_grad.mul_(scale), v_grad))
        return q_grad.mul_(scale), k_grad, v_grad, None, None


def _blocks(queries: list[int], keys: list[int]) -> Iterator[tuple[slice, slice]]:
    """For each block, its rows of the queries, and the rows of the keys that its last query sees."""
    query_start = key_start = 0
    for count, length in zip(queries, keys, strict=True):
        for first in range(0, count, _BLOCK_QUERIES):
            end = min(first + _BLOCK_QUERIES, count)
            yield (
                slice(query_start + first, query_start + end),
                slice(key_start, key_start + length - count + end),
            )
        query_start, key_start = query_start + count, key_start + length


def _weights(q_block: Tensor, k: Tensor, tokens: int, scale: float) -> Tensor:
    scores = torch.baddbmm(q_block.new_zeros(()), q_block, k.mT, beta=0, alpha=scale)
    future = scores.new_full((tokens, tokens), -torch.inf).triu_(1)[:, None]
    scores.unflatten(1, (tokens, -1))[..., -tokens:].add_(future)
    return scores.softmax(-1)


def _grouped(x: Tensor, kv_heads: int) -> Tensor:
    """Reshape to [key-value heads, tokens × the heads that share one, head size]."""
    return torch.unflatten(x, 1, (kv_heads, -1)).transpose(0, 1).flatten(1, 2)


def _put(target: Tensor, grouped: Tensor) -> None:
    """The inverse of `_grouped`."""
    target.unflatten(1, (len(grouped), -1)).copy_(grouped.unflatten(1, (len(target), -1)).transpose(0, 1))
