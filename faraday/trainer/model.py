"""Megatron's GPTModel for packed sequences, from parts that need neither Transformer Engine nor a GPU."""

from dataclasses import asdict
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from faraday.trainer import mcore
from faraday.trainer.architecture import Architecture
from faraday.trainer.packing import MicroBatch, Strand

# Runs a function again in the backward pass instead of keeping its activations. Nothing here is random.
_recomputed = partial(checkpoint, use_reentrant=False, preserve_rng_state=False)


class Decoder(mcore.GPTModel):  # type: ignore[misc]
    """A frozen model, its weights not yet loaded, that stops before the LM head."""

    def __init__(
        self, shape: Architecture, device: torch.device, dtype: torch.dtype, recompute: bool
    ) -> None:
        layer = mcore.get_gpt_layer_local_spec(qk_layernorm=shape.qk_norm, normalization="RMSNorm")
        layer.submodules.self_attention.submodules.core_attention = _PackedAttention
        if recompute:
            layer.module = _RecomputedLayer
        super().__init__(
            _transformer_config(shape, device, dtype),
            mcore.TransformerBlockSubmodules([layer] * shape.layers, layer_norm=mcore.WrappedTorchNorm),
            vocab_size=shape.vocab_size,
            max_sequence_length=shape.max_positions,
            share_embeddings_and_output_weights=shape.tied_embeddings,
            position_embedding_type="rope",
        )
        self.rotary_pos_emb = _Rotary(shape, device)
        for block in self.decoder.layers:
            block.mlp = _LeanMLP(block.mlp)
        self.to(device, dtype).requires_grad_(False)

    @property
    def head_weight(self) -> Tensor:
        tied = self.share_embeddings_and_output_weights
        weight: Tensor = (self.embedding.word_embeddings if tied else self.output_layer).weight
        return weight

    def states(self, batch: MicroBatch) -> Tensor:
        """The final hidden states: [tokens, hidden size]. Megatron's forward would go on to the logits."""
        states: Tensor = self.decoder(
            self.embedding(batch.ids[None], position_ids=None),
            attention_mask=batch.strands,  # Megatron hands it to the attention unread.
            rotary_pos_emb=self.rotary_pos_emb(batch.positions),
        )
        return states[:, 0]


def _transformer_config(shape: Architecture, device: torch.device, dtype: torch.dtype) -> Any:
    return mcore.TransformerConfig(
        num_layers=shape.layers,
        hidden_size=shape.hidden_size,
        ffn_hidden_size=shape.mlp_size,
        num_attention_heads=shape.heads,
        num_query_groups=shape.kv_heads,
        kv_channels=shape.head_size,
        normalization="RMSNorm",
        layernorm_epsilon=shape.norm_eps,
        qk_layernorm=shape.qk_norm,
        gated_linear_unit=True,
        activation_func=F.silu,
        add_bias_linear=False,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        params_dtype=dtype,
        bf16=dtype == torch.bfloat16,
        use_cpu_initialization=device.type == "cpu",
        perform_initialization=False,
        transformer_impl="local",
        cuda_graph_scope=[],  # Megatron warns that its own default is deprecated.
    )


class _PackedAttention(nn.Module):
    """Causal attention within each sequence of a micro-batch. Megatron's own refuses packed sequences."""

    def __init__(self, **_: Any) -> None:
        super().__init__()

    def forward(self, query: Tensor, key: Tensor, value: Tensor, strands: list[Strand], **_: Any) -> Tensor:
        """From [tokens, 1, heads, head size] each to [tokens, 1, heads × head size]."""
        outputs = []
        for strand in strands:
            if strand.shared < len(strand.path):
                # Shared queries go in too and are then dropped, since fused kernels want a square mask.
                q, k, v = (x.index_select(0, strand.path).permute(1, 2, 0, 3) for x in (query, key, value))
                output = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
                outputs.append(output.permute(2, 0, 1, 3)[strand.shared :])
        return torch.cat(outputs).flatten(2)


class _LeanMLP(nn.Module):
    """SwiGLU that keeps only its input for the backward pass. Megatron's fused one needs a C++ compiler."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.linear_fc1, self.linear_fc2 = mlp.linear_fc1, mlp.linear_fc2

    def forward(self, x: Tensor, **_: Any) -> Any:
        gate_up, _bias = self.linear_fc1(x)
        return self.linear_fc2(_recomputed(self._swiglu, gate_up))

    @staticmethod
    def _swiglu(gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=-1)
        return F.silu(gate) * up


class _RecomputedLayer(mcore.TransformerLayer):  # type: ignore[misc]
    """Megatron's own recompute saves the CUDA random state, which needs a GPU."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return _recomputed(super().forward, *args, **kwargs)


class _Rotary(mcore.RotaryEmbedding):  # type: ignore[misc]
    """Megatron's own moves itself to a GPU, and fixes three of the four parameters of Llama 3's scaling."""

    inv_freq: Tensor

    def __init__(self, shape: Architecture, device: torch.device) -> None:
        super().__init__(shape.head_size, 1.0, rotary_base=shape.rope_theta, use_cpu_initialization=True)
        if shape.rope_scaling:
            self.inv_freq = self._apply_scaling(self.inv_freq, **asdict(shape.rope_scaling))
        self.inv_freq = self.inv_freq.to(device)

    def forward(self, positions: Tensor) -> Tensor:
        """The angles of these positions: [tokens, 1, 1, head size]."""
        return torch.outer(positions.float(), self.inv_freq).repeat(1, 2)[:, None, None]
