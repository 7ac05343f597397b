"""The gated delta-net layer of Qwen3.5 and 3.6. Megatron's own refuses packing and context parallelism."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faraday.trainer import delta_rule
from faraday.trainer.architecture import DeltaNet
from faraday.trainer.attention import Rotation
from faraday.trainer.blocks import Blocks
from faraday.trainer.elementwise import gated_norm
from faraday.trainer.layout import FusedLinear, conv_sections
from faraday.trainer.packing import Sequences


class GatedDeltaNet(nn.Module):
    """A gated delta-net layer. Context-parallel ranks exchange tokens for heads, as in attention.

    That works because each head has a state of its own.
    """

    def __init__(self, blocks: Blocks, net: DeltaNet, into: FusedLinear, out: FusedLinear) -> None:
        super().__init__()
        self.net, self.parallel, self.eps = net, blocks.parallel, blocks.shape.norm_eps
        ranks = self.parallel.tensor.size()
        self._sections = [width // ranks for width in conv_sections(net)]
        self._widths = [*self._sections, *(outputs // ranks for outputs in [*into.outputs.values()][1:])]
        self.into, self.out = blocks.linear(into), blocks.linear(out)
        self.conv = blocks.weight(sum(self._sections), 1, net.conv_width)
        self.A_log = blocks.weight(net.value_heads // ranks, dtype=torch.float32)
        self.dt_bias = blocks.weight(net.value_heads // ranks, dtype=torch.float32)
        self.norm = blocks.plain_norm(net.value_size)

    def forward(self, x: Tensor, sequences: Sequences, _rotation: Rotation) -> Tensor:
        net, parallel = self.net, self.parallel
        projected, _bias = self.into(x)
        *qkv, gate, b, a = projected.split(self._widths, dim=1)
        log_decay = -self.A_log.exp() * F.softplus(a.float() + self.dt_bias)

        *qkv, log_decay, beta = (
            sequences.unfold(parallel.to_heads(y)) for y in (*qkv, log_decay, b.sigmoid())
        )
        all_taps, sizes = self.conv[:, 0].split(self._sections), (net.key_size, net.key_size, net.value_size)
        own_taps = (taps.chunk(parallel.context.size())[parallel.context.rank()] for taps in all_taps)
        q, k, v = (
            delta_rule.convolve(y, taps, sequences).unflatten(1, (-1, size))
            for y, taps, size in zip(qkv, own_taps, sizes, strict=True)
        )
        mixed = parallel.to_tokens(sequences.fold(delta_rule.scan(q, k, v, log_decay, beta, sequences)))

        gated = gated_norm(mixed, gate.unflatten(1, mixed.shape[1:]), self.norm.scale, self.eps)
        output: Tensor = self.out(gated)[0]
        return output
