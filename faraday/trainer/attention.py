"""The attention layer, and its rotary position embedding."""

import math
from dataclasses import asdict

import torch
from torch import Tensor, nn

from faraday.trainer import mcore
from faraday.trainer.architecture import Architecture
from faraday.trainer.attention_kernels import attend, repeat_heads
from faraday.trainer.blocks import Blocks, NormWeight
from faraday.trainer.cpu_attention import attend_in_blocks, is_faster_in_blocks
from faraday.trainer.elementwise import norm_and_rotate, sigmoid_gate
from faraday.trainer.layout import FusedLinear
from faraday.trainer.packing import Sequences

Rotation = tuple[Tensor, Tensor]  # Cosines and sines: [tokens, 1, rotary size / 2].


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
        self.q_norm, self.k_norm = (
            blocks.norm(self.shape.head_size) if self.shape.qk_norm else None for _ in "qk"
        )
        self._widths = [outputs // self.parallel.tensor.size() for outputs in into.outputs.values()]
        # Every context-parallel rank needs a whole number of key-value heads.
        kv_heads, ranks = self.shape.kv_heads // self.parallel.tensor.size(), self.parallel.context.size()
        self._kv_copies = ranks // math.gcd(kv_heads, ranks)

    def forward(self, x: Tensor, sequences: Sequences, rotation: Rotation) -> Tensor:
        projected, _bias = self.into(x)
        q, k, v = (y.unflatten(1, (-1, self.shape.head_size)) for y in projected.split(self._widths, dim=1))
        if self.shape.attention_gate:
            q, gate = q.unflatten(1, (-1, 2)).unbind(2)
        q, k = self._rotated(q, self.q_norm, rotation), self._rotated(k, self.k_norm, rotation)
        k, v = (repeat_heads(y, self._kv_copies) for y in (k, v))

        q, k, v = (self.parallel.to_heads(y) for y in (q, k, v))
        k, v = sequences.unfold(k), sequences.unfold(v).contiguous()  # A view would keep all of `projected`.
        if is_faster_in_blocks(q, max(sequences.lengths)):
            mixed = attend_in_blocks(q, k, v, sequences.own_lengths, sequences.lengths)
        else:
            mixed = sequences.fold(attend(sequences.unfold(q), k, v, sequences))
        mixed = self.parallel.to_tokens(mixed)

        if self.shape.attention_gate:
            mixed = sigmoid_gate(mixed, gate.unflatten(1, mixed.shape[1:3]))
        output: Tensor = self.out(mixed.flatten(1))[0]
        return output

    def _rotated(self, x: Tensor, norm: NormWeight | None, rotation: Rotation) -> Tensor:
        return norm_and_rotate(x, *rotation, norm.scale if norm else None, self.shape.norm_eps)
