"""Causal attention within each sequence of a micro-batch."""

import math
from dataclasses import asdict
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from faraday.trainer import mcore
from faraday.trainer.architecture import Architecture
from faraday.trainer.blocks import Blocks
from faraday.trainer.cpu_attention import attend_in_blocks, is_faster_in_blocks
from faraday.trainer.division import Sequences
from faraday.trainer.elementwise import rotate
from faraday.trainer.layout import FusedLinear

# Without the math backend, torch raises where it would fall back to a tokens × tokens matrix in silence.
_FUSED_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]

Rotation = tuple[Tensor, Tensor]  # Cosines and sines: [tokens, 1, rotary size / 2].


class Rotary:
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
    """Context-parallel ranks trade tokens for heads, so each has whole sequences and fewer heads."""

    def __init__(self, blocks: Blocks, into: FusedLinear, out: FusedLinear) -> None:
        super().__init__()
        self.shape, self.world = blocks.shape, blocks.world
        self.into, self.out = blocks.linear(into), blocks.linear(out)
        norm = partial(blocks.norm, self.shape.head_size) if self.shape.qk_norm else nn.Identity
        self.q_norm, self.k_norm = norm(), norm()
        self._widths = [outputs // self.world.tensor.size() for outputs in into.outputs.values()]
        # Every context-parallel rank needs a whole number of key-value heads.
        kv_heads, ranks = self.shape.kv_heads // self.world.tensor.size(), self.world.context.size()
        self._kv_copies = ranks // math.gcd(kv_heads, ranks)

    def forward(self, x: Tensor, sequences: Sequences, rotation: Rotation) -> Tensor:
        projected, _bias = self.into(x)
        q, k, v = (y.unflatten(1, (-1, self.shape.head_size)) for y in projected.split(self._widths, dim=1))
        if self.shape.attention_gate:
            q, gate = q.unflatten(1, (-1, 2)).unbind(2)
        q, k = rotate(self.q_norm(q), *rotation), rotate(self.k_norm(k), *rotation)
        k, v = (_repeat_heads(y, self._kv_copies) for y in (k, v))

        q, k, v = (self.world.to_heads(y) for y in (q, k, v))
        k, v = sequences.unfold(k), sequences.unfold(v).contiguous()  # A view would keep all of `projected`.
        if is_faster_in_blocks(q, max(sequences.lengths)):
            mixed = attend_in_blocks(q, k, v, sequences.own_lengths, sequences.lengths)
        else:
            mixed = sequences.fold(_attend(sequences.unfold(q), k, v, sequences.lengths))
        mixed = self.world.to_tokens(mixed)

        if self.shape.attention_gate:
            mixed = mixed * gate.sigmoid()
        output: Tensor = self.out(mixed.flatten(1))[0]
        return output


def _attend(q: Tensor, k: Tensor, v: Tensor, lengths: list[int]) -> Tensor:
    """All are [tokens, heads, head size]. Shared queries run again, since kernels want a square mask."""
    if q.is_cuda and q.dtype == torch.float32:  # The one fused kernel for fp32 has no grouped queries.
        k, v = (_repeat_heads(y, q.shape[1] // y.shape[1]) for y in (k, v))
    attend = partial(F.scaled_dot_product_attention, is_causal=True, enable_gqa=q.shape[1] > k.shape[1])
    each = zip(*(y.transpose(0, 1)[None].split(lengths, dim=2) for y in (q, k, v)), strict=True)
    with sdpa_kernel(_FUSED_KERNELS):
        return torch.cat([attend(*sequence)[0].transpose(0, 1) for sequence in each])


def _repeat_heads(x: Tensor, copies: int) -> Tensor:
    return x if copies == 1 else x.repeat_interleave(copies, dim=1)
