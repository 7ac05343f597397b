"""The gated delta-net layer of Qwen3.5 and 3.6. Megatron's own refuses packing and context parallelism."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faraday.trainer import delta_rule
from faraday.trainer.architecture import DeltaNet
from faraday.trainer.attention import Rotation
from faraday.trainer.blocks import Blocks, recomputed
from faraday.trainer.layout import FusedLinear, conv_sections
from faraday.trainer.packing import Sequences


class GatedDeltaNet(nn.Module):
    """A gated delta-net layer. Context-parallel ranks exchange tokens for heads, as in attention.

    That works because each head has a state of its own.
    """

    def __init__(self, blocks: Blocks, net: DeltaNet, into: FusedLinear, out: FusedLinear) -> None:
        super().__init__()
        self.net, self.parallel = net, blocks.parallel
        ranks = self.parallel.tensor.size()
        self._widths = [outputs // ranks for outputs in into.outputs.values()]
        self._sections = [width // ranks for width in conv_sections(net)]
        self._key_heads = net.key_heads // ranks
        self.into, self.out = blocks.linear(into), blocks.linear(out)
        self.conv = blocks.weight(sum(self._sections), 1, net.conv_width)
        self.A_log = blocks.weight(net.value_heads // ranks, dtype=torch.float32)
        self.dt_bias = blocks.weight(net.value_heads // ranks, dtype=torch.float32)
        self.norm = blocks.plain_norm(net.value_size)

    def forward(self, x: Tensor, sequences: Sequences, _rotation: Rotation) -> Tensor:
        net, context = self.net, self.parallel.context
        projected, _bias = self.into(x)
        qkv, gate, b, a = projected.split(self._widths, dim=1)
        log_decay = -self.A_log.exp() * F.softplus(a.float() + self.dt_bias)

        qkv, log_decay, beta = (
            sequences.unfold(self.parallel.to_heads(y))
            for y in (self._by_key_head(qkv), log_decay, b.sigmoid())
        )
        taps = self._by_key_head(self.conv[:, 0].T).chunk(context.size(), dim=1)[context.rank()]
        qkv = delta_rule.convolve(qkv.flatten(1), taps.flatten(1).T.contiguous(), sequences).view_as(qkv)
        q, k, v = qkv.tensor_split([net.key_size, 2 * net.key_size], dim=2)
        mixed = delta_rule.scan(q, k, v.reshape(len(v), -1, net.value_size), log_decay, beta, sequences)
        mixed = self.parallel.to_tokens(sequences.fold(mixed))

        output: Tensor = self.out(recomputed(self._gated_norm, mixed, gate))[0]
        return output

    def _by_key_head(self, qkv: Tensor) -> Tensor:
        """Reshape [rows, channels] to [rows, key heads, its query, its key and its value heads]."""
        return torch.cat([y.unflatten(1, (self._key_heads, -1)) for y in qkv.split(self._sections, 1)], 2)

    def _gated_norm(self, mixed: Tensor, gate: Tensor) -> Tensor:
        normed: Tensor = self.norm(mixed).flatten(1)
        return (normed * F.silu(gate.float())).to(mixed.dtype)
