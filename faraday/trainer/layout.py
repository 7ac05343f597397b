"""Where each Hugging Face tensor lives in our model, and how tensor-parallel ranks divide it.

The model, weight loading and LoRA all follow this map.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from faraday.trainer.architecture import Architecture, DeltaNet


@dataclass(frozen=True)
class Partition:
    """How tensor-parallel ranks divide a tensor.

    Along `dim` a tensor consists of `sections`, and each rank holds an equal part of every section.
    """

    dim: int
    sections: tuple[int, ...]

    def spans(self, rank: int, ranks: int) -> list[slice]:
        return [
            slice(start + rank * size // ranks, start + (rank + 1) * size // ranks)
            for start, size in zip(accumulate(self.sections, initial=0), self.sections, strict=False)
        ]


@dataclass(frozen=True)
class PlainWeight:
    """A tensor that has no adapter."""

    path: str  # In our model.
    name: str  # In Hugging Face's.
    shape: tuple[int, ...]
    partition: Partition | None = None  # None if every rank holds all of it.


@dataclass(frozen=True)
class FusedLinear:
    """One Megatron linear layer, which computes one or more Hugging Face projections of the same input.

    A column-parallel one gives each rank its part of every projection's outputs, in order. A row-parallel one
    takes each rank's part of the inputs.
    """

    path: str  # The module's path in our model.
    inputs: int
    outputs: dict[str, int]  # By the projection's Hugging Face name.
    row_parallel: bool = False
    sections: dict[str, tuple[int, ...]] = field(default_factory=dict)  # For a fused projection.

    @property
    def input_partition(self) -> Partition:
        return Partition(1, (self.inputs,))

    def output_partition(self, projection: str) -> Partition:
        return Partition(0, self.sections.get(projection, (self.outputs[projection],)))

    def weight_partition(self, projection: str) -> Partition:
        return self.input_partition if self.row_parallel else self.output_partition(projection)


def linears(shape: Architecture) -> Iterator[FusedLinear]:
    for layer in range(shape.layers):
        yield from layer_linears(shape, layer)


def layer_linears(shape: Architecture, layer: int) -> Iterator[FusedLinear]:
    """A layer's four linears: into and out of its attention or delta-net, then into and out of its MLP."""
    ours, theirs = _names(shape, layer)
    hidden, mlp = shape.hidden_size, shape.mlp_size
    if net := shape.delta_net_at(layer):
        into, sections = f"{theirs}.linear_attn.in_proj", conv_sections(net)
        width, last = net.value_heads * net.value_size, f"{theirs}.linear_attn.out_proj"
        outputs = {f"{into}_qkv": sum(sections), f"{into}_z": width}
        outputs |= {f"{into}_b": net.value_heads, f"{into}_a": net.value_heads}
        yield FusedLinear(f"{ours}.mixer.into", hidden, outputs, sections={f"{into}_qkv": sections})
    else:
        attention, keys = f"{theirs}.self_attn", shape.kv_heads * shape.head_size
        width, last = shape.heads * shape.head_size, f"{attention}.o_proj"
        outputs = {f"{attention}.q_proj": 2 * width if shape.attention_gate else width}
        outputs |= {f"{attention}.k_proj": keys, f"{attention}.v_proj": keys}
        yield FusedLinear(f"{ours}.mixer.into", hidden, outputs)
    yield FusedLinear(f"{ours}.mixer.out", width, {last: hidden}, row_parallel=True)
    yield FusedLinear(f"{ours}.mlp.into", hidden, {f"{theirs}.mlp.{x}_proj": mlp for x in ("gate", "up")})
    yield FusedLinear(f"{ours}.mlp.out", mlp, {f"{theirs}.mlp.down_proj": hidden}, row_parallel=True)


def conv_sections(net: DeltaNet) -> tuple[int, int, int]:
    """The widths of a delta-net's queries, keys and values, which pass through its convolution together."""
    return net.key_heads * net.key_size, net.key_heads * net.key_size, net.value_heads * net.value_size


def embeddings(shape: Architecture) -> PlainWeight:
    size, partition = (shape.vocab_size, shape.hidden_size), Partition(0, (shape.vocab_size,))
    return PlainWeight("embedding.weight", f"{_root(shape)}.embed_tokens.weight", size, partition)


def plain_weights(shape: Architecture) -> Iterator[PlainWeight]:
    def norm(ours: str, theirs: str, size: int = shape.hidden_size) -> PlainWeight:
        return PlainWeight(f"{ours}.weight", f"{theirs}.weight", (size,))

    yield (table := embeddings(shape))
    for layer in range(shape.layers):
        ours, theirs = _names(shape, layer)
        yield norm(f"{ours}.mixer_norm", f"{theirs}.input_layernorm")
        yield norm(f"{ours}.mlp_norm", f"{theirs}.post_attention_layernorm")
        if net := shape.delta_net_at(layer):
            ours, theirs, channels = f"{ours}.mixer", f"{theirs}.linear_attn", conv_sections(net)
            kernels = (sum(channels), 1, net.conv_width)
            yield PlainWeight(f"{ours}.conv", f"{theirs}.conv1d.weight", kernels, Partition(0, channels))
            for name in ("A_log", "dt_bias"):
                heads = (net.value_heads,)
                yield PlainWeight(f"{ours}.{name}", f"{theirs}.{name}", heads, Partition(0, heads))
            yield norm(f"{ours}.norm", f"{theirs}.norm", net.value_size)
        elif shape.qk_norm:
            for name in ("q_norm", "k_norm"):
                yield norm(f"{ours}.mixer.{name}", f"{theirs}.self_attn.{name}", shape.head_size)
    yield norm("norm", f"{_root(shape)}.norm")
    if not shape.tied_embeddings:
        yield PlainWeight("head_weight", "lm_head.weight", table.shape, table.partition)


def _root(shape: Architecture) -> str:
    return "model.language_model" if shape.multimodal else "model"


def _names(shape: Architecture, layer: int) -> tuple[str, str]:
    return f"layers.{layer}", f"{_root(shape)}.layers.{layer}"
