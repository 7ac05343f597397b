"""Where each Hugging Face tensor lives in Megatron's model. Weight loading and LoRA both follow this map."""

from collections.abc import Iterator
from dataclasses import dataclass

from faraday.trainer.architecture import Architecture


@dataclass(frozen=True)
class FusedLinear:
    """One Megatron linear layer, which computes one or more Hugging Face projections of the same input.

    Its outputs form `groups` equal blocks, and each block holds one slice of every projection, in order.
    For QKV a block is a key-value head with its query heads.
    """

    path: str  # Of the module, in Megatron's model.
    inputs: int
    outputs: dict[str, int]  # By the projection's Hugging Face name.
    groups: int = 1

    def spans(self, projection: str) -> list[slice]:
        """Where the projection's outputs lie among the layer's: one equal span for each group."""
        widths = [outputs // self.groups for outputs in self.outputs.values()]
        place = list(self.outputs).index(projection)
        starts = [group * sum(widths) + sum(widths[:place]) for group in range(self.groups)]
        return [slice(start, start + widths[place]) for start in starts]


def linears(shape: Architecture) -> Iterator[FusedLinear]:
    hidden, mlp = shape.hidden_size, shape.mlp_size
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    for ours, theirs in _layers(shape):
        attention = f"{theirs}.self_attn"
        qkv = {f"{attention}.q_proj": queries, f"{attention}.k_proj": keys, f"{attention}.v_proj": keys}
        gate_up = {f"{theirs}.mlp.gate_proj": mlp, f"{theirs}.mlp.up_proj": mlp}
        yield FusedLinear(f"{ours}.self_attention.linear_qkv", hidden, qkv, groups=shape.kv_heads)
        yield FusedLinear(f"{ours}.self_attention.linear_proj", queries, {f"{attention}.o_proj": hidden})
        yield FusedLinear(f"{ours}.mlp.linear_fc1", hidden, gate_up)
        yield FusedLinear(f"{ours}.mlp.linear_fc2", mlp, {f"{theirs}.mlp.down_proj": hidden})


def plain_modules(shape: Architecture) -> Iterator[tuple[str, str]]:
    """The Megatron and Hugging Face names of the modules whose weights are the same in both."""
    yield "embedding.word_embeddings", "model.embed_tokens"
    for ours, theirs in _layers(shape):
        yield f"{ours}.input_layernorm", f"{theirs}.input_layernorm"
        yield f"{ours}.pre_mlp_layernorm", f"{theirs}.post_attention_layernorm"
        if shape.qk_norm:
            yield f"{ours}.self_attention.q_layernorm", f"{theirs}.self_attn.q_norm"
            yield f"{ours}.self_attention.k_layernorm", f"{theirs}.self_attn.k_norm"
    yield "decoder.final_layernorm", "model.norm"
    if not shape.tied_embeddings:
        yield "output_layer", "lm_head"


def _layers(shape: Architecture) -> list[tuple[str, str]]:
    return [(f"decoder.layers.{i}", f"model.layers.{i}") for i in range(shape.layers)]
