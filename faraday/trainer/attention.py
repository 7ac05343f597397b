"""Causal attention within each sequence of a micro-batch."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.attention import SDPBackend, sdpa_kernel

from faraday.trainer import mcore
from faraday.trainer.architecture import Architecture
from faraday.trainer.blocks import Blocks
from faraday.trainer.elementwise import rotate
from faraday.trainer.layout import FusedLinear
from faraday.trainer.packing import Sequences

_BLOCK_QUERIES = 128
_SHORT_TOKENS = 512

# Without the math backend, torch raises where it would fall back to a tokens × tokens matrix in silence.
_FUSED_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]

Rotation = tuple[Tensor, Tensor]  # Cosines and sines: [tokens, 1, rotary size / 2].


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
    mixed: Tensor = _Blocked.apply(q, k, v, queries, keys)
    return mixed


class _Blocked(torch.autograd.Function):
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


class Rotary:
    """The rotary position embedding: cosines and sines for given positions."""

    def __init__(self, shape: Architecture, device: torch.device, dtype: torch.dtype) -> None:
        rope = mcore.RotaryEmbedding(
            shape.rotary_size, 1.0, rotary_base=shape.rope_theta, use_cpu_initialization=True
        )
        frequencies = rope.inv_freq
        if shape.rope_scaling:  # Megatron's constructor fixes three of this scaling's four parameters.
            frequencies = rope._apply_scaling(frequencies, **asdict(shape.rope_scaling))
        self._frequencies, self._dtype = frequencies.to(device), dtype

    def __call__(self, positions: Tensor) -> Rotation:
        angles = torch.outer(positions.float(), self._frequencies)[:, None]
        return angles.cos().to(self._dtype), angles.sin().to(self._dtype)


class Attention(nn.Module):
    """An attention layer. Context-parallel ranks exchange tokens for heads, so each has whole sequences."""

    def __init__(self, blocks: Blocks, into: FusedLinear, out: FusedLinear) -> None:
        super().__init__()
        self.shape, self.parallel = blocks.shape, blocks.parallel
        self.into, self.out = blocks.linear(into), blocks.linear(out)
        norm = partial(blocks.norm, self.shape.head_size) if self.shape.qk_norm else nn.Identity
        self.q_norm, self.k_norm = norm(), norm()
        self._widths = [outputs // self.parallel.tensor.size() for outputs in into.outputs.values()]
        # Every context-parallel rank needs a whole number of key-value heads.
        kv_heads, ranks = self.shape.kv_heads // self.parallel.tensor.size(), self.parallel.context.size()
        self._kv_copies = ranks // math.gcd(kv_heads, ranks)

    def forward(self, x: Tensor, sequences: Sequences, rotation: Rotation) -> Tensor:
        projected, _bias = self.into(x)
        q, k, v = (y.unflatten(1, (-1, self.shape.head_size)) for y in projected.split(self._widths, dim=1))
        if self.shape.attention_gate:
            q, gate = q.unflatten(1, (-1, 2)).unbind(2)
        q, k = rotate(self.q_norm(q), *rotation), rotate(self.k_norm(k), *rotation)
        k, v = (_repeat_heads(y, self._kv_copies) for y in (k, v))

        q, k, v = (self.parallel.to_heads(y) for y in (q, k, v))
        k, v = sequences.unfold(k), sequences.unfold(v).contiguous()  # A view would keep all of `projected`.
        if is_faster_in_blocks(q, max(sequences.lengths)):
            mixed = attend_in_blocks(q, k, v, sequences.own_lengths, sequences.lengths)
        else:
            mixed = sequences.fold(attend(sequences.unfold(q), k, v, sequences.lengths))
        mixed = self.parallel.to_tokens(mixed)

        if self.shape.attention_gate:
            mixed = mixed * gate.sigmoid()
        output: Tensor = self.out(mixed.flatten(1))[0]
        return output


def attend(q: Tensor, k: Tensor, v: Tensor, lengths: list[int]) -> Tensor:
    """Fused causal attention on [tokens, heads, head size].

    Queries of a shared prefix run again, since the kernels need a square mask.
    """
    if q.is_cuda and q.dtype == torch.float32:  # The one fused kernel for fp32 has no grouped queries.
        k, v = (_repeat_heads(y, q.shape[1] // y.shape[1]) for y in (k, v))
    fused = partial(F.scaled_dot_product_attention, is_causal=True, enable_gqa=q.shape[1] > k.shape[1])
    each = zip(*(y.transpose(0, 1)[None].split(lengths, dim=2) for y in (q, k, v)), strict=True)
    with sdpa_kernel(_FUSED_KERNELS):
        return torch.cat([fused(*sequence)[0].transpose(0, 1) for sequence in each])


def _repeat_heads(x: Tensor, copies: int) -> Tensor:
    return x if copies == 1 else x.repeat_interleave(copies, dim=1)
