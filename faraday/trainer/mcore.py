"""Everything that we use of Megatron-Core, imported quietly."""

import warnings

# Megatron warns at length that Transformer Engine and Apex are absent. We use neither.
with warnings.catch_warnings(action="ignore"):
    from megatron.core import parallel_state
    from megatron.core.models.common.embeddings.rotary_pos_embedding import RotaryEmbedding
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.transformer import TransformerConfig, TransformerLayer
    from megatron.core.transformer.torch_norm import WrappedTorchNorm
    from megatron.core.transformer.transformer_block import TransformerBlockSubmodules

__all__ = [
    "GPTModel",
    "RotaryEmbedding",
    "TransformerBlockSubmodules",
    "TransformerConfig",
    "TransformerLayer",
    "WrappedTorchNorm",
    "get_gpt_layer_local_spec",
    "parallel_state",
]
