"""The decoder, from Megatron's parallel layers and parts that need neither Transformer Engine nor a GPU.

Between sublayers a rank holds 1 / (TP × CP) of a micro-batch's tokens. Inside one it holds 1 / TP of the
width for 1 / CP of the tokens, and in attention, 1 / (TP × CP) of the heads for all of them.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from faraday.trainer import layout
from faraday.trainer.architecture import Architecture
from faraday.trainer.attention import Attention, Rotary, Rotation
from faraday.trainer.attention_kernels import FORWARD_OPS
from faraday.trainer.blocks import Blocks
from faraday.trainer.delta_net import GatedDeltaNet
from faraday.trainer.elementwise import add_and_norm, rms_norm, swiglu
from faraday.trainer.packing import BatchShard, Sequences
from faraday.trainer.parallel import ParallelContext
from faraday.trainer.spec import TrainerSpec

# They run a layer again in the backward pass instead of keeping its activations. Nothing here is random.
_recomputed = partial(checkpoint, use_reentrant=False, preserve_rng_state=False)
_recomputed_but_attention = partial(
    _recomputed, context_fn=partial(create_selective_checkpoint_contexts, FORWARD_OPS)
)


class Decoder(nn.Module):
    """One rank's slices of a frozen model, its weights not yet loaded, that stops before the LM head."""

    def __init__(
        self, shape: Architecture, parallel: ParallelContext, dtype: torch.dtype, spec: TrainerSpec
    ) -> None:
        super().__init__()
        blocks = Blocks(shape, parallel, dtype)
        self.parallel, self.spec, self.eps = parallel, spec, shape.norm_eps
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
        may_recompute = self.spec.recompute and torch.is_grad_enabled()
        for index, layer in enumerate(self.layers):
            if not may_recompute or index >= len(self.layers) - self.spec.keep_layers:
                x = layer(x, *where)
            elif self.spec.keep_attention and isinstance(layer.mixer, Attention):
                x = _recomputed_but_attention(layer, x, *where)
            else:
                x = _recomputed(layer, x, *where)
        return self.parallel.gather(rms_norm(x, self.norm.scale, self.eps))


class _Layer(nn.Module):
    def __init__(self, blocks: Blocks, index: int) -> None:
        super().__init__()
        into, out, mlp_into, mlp_out = layout.layer_linears(blocks.shape, index)
        net, self.eps = blocks.shape.delta_net_at(index), blocks.shape.norm_eps
        self.mixer_norm = blocks.norm(blocks.shape.hidden_size)
        self.mixer = GatedDeltaNet(blocks, net, into, out) if net else Attention(blocks, into, out)
        self.mlp_norm = blocks.norm(blocks.shape.hidden_size)
        self.mlp = _SwiGLU(blocks.linear(mlp_into), blocks.linear(mlp_out))

    def forward(self, x: Tensor, sequences: Sequences, rotation: Rotation) -> Tensor:
        mixed = self.mixer(rms_norm(x, self.mixer_norm.scale, self.eps), sequences, rotation)
        x, normed = add_and_norm(x, mixed, self.mlp_norm.scale, self.eps)
        output: Tensor = x + self.mlp(normed)
        return output


class _SwiGLU(nn.Module):
    def __init__(self, into: nn.Module, out: nn.Module) -> None:
        super().__init__()
        self.into, self.out = into, out

    def forward(self, x: Tensor) -> Tensor:
        gate_up, _bias = self.into(x)
        output: Tensor = self.out(swiglu(gate_up))[0]
        return output
