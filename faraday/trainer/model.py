"""The decoder, from Megatron's parallel layers and parts that need neither Transformer Engine nor a GPU.

Between sublayers a rank holds 1 / (TP × CP) of a micro-batch's tokens. Inside one it holds 1 / TP of the
width for 1 / CP of the tokens, and in attention, 1 / (TP × CP) of the heads for all of them.
"""

import torch
from torch import Tensor, nn

from faraday.trainer import layout
from faraday.trainer.architecture import Architecture
from faraday.trainer.attention import Attention, Rotary, Rotation
from faraday.trainer.blocks import Blocks, recomputed
from faraday.trainer.delta_net import GatedDeltaNet
from faraday.trainer.elementwise import swiglu
from faraday.trainer.packing import BatchShard, Sequences
from faraday.trainer.parallel import ParallelContext


class Decoder(nn.Module):
    """One rank's slices of a frozen model, its weights not yet loaded, that stops before the LM head."""

    def __init__(
        self, shape: Architecture, parallel: ParallelContext, dtype: torch.dtype, recompute: bool
    ) -> None:
        super().__init__()
        blocks = Blocks(shape, parallel, dtype)
        self.parallel, self.recompute = parallel, recompute
        self.embedding = blocks.embedding()
        self.rotary = Rotary(shape, parallel.device, dtype)
        self.layers = nn.ModuleList(_Layer(blocks, index) for index in range(shape.layers))
        self.norm = blocks.norm(shape.hidden_size)
        table = self.embedding.get_parameter("weight")
        self.head_weight = table if shape.tied_embeddings else blocks.weight(*table.shape)
        self.requires_grad_(False)

    def forward(self, shard: BatchShard) -> Tensor:
        """The final hidden states of the shard's tokens: [tokens, hidden size]."""
        x = self.embedding(shard.ids[None])[:, 0]
        where = shard.sequences, self.rotary(shard.positions)
        for layer in self.layers:
            x = recomputed(layer, x, *where) if self.recompute else layer(x, *where)
        return self.parallel.gather(self.norm(x))


class _Layer(nn.Module):
    def __init__(self, blocks: Blocks, index: int) -> None:
        super().__init__()
        into, out, mlp_into, mlp_out = layout.layer_linears(blocks.shape, index)
        net = blocks.shape.delta_net_at(index)
        self.mixer_norm = blocks.norm(blocks.shape.hidden_size)
        self.mixer = GatedDeltaNet(blocks, net, into, out) if net else Attention(blocks, into, out)
        self.mlp_norm = blocks.norm(blocks.shape.hidden_size)
        self.mlp = _SwiGLU(blocks.linear(mlp_into), blocks.linear(mlp_out))

    def forward(self, x: Tensor, sequences: Sequences, rotation: Rotation) -> Tensor:
        x = x + self.mixer(self.mixer_norm(x), sequences, rotation)
        output: Tensor = x + self.mlp(self.mlp_norm(x))
        return output


class _SwiGLU(nn.Module):
    def __init__(self, into: nn.Module, out: nn.Module) -> None:
        super().__init__()
        self.into, self.out = into, out

    def forward(self, x: Tensor) -> Tensor:
        gate_up, _bias = self.into(x)
        output: Tensor = self.out(swiglu(gate_up))[0]
        return output
