"""What one rank of the trainer holds, worked out from the model's shape. It needs no torch."""

import math
from dataclasses import dataclass

from faraday.trainer import layout
from faraday.trainer.architecture import Architecture

_ADAPTER_COPIES = 4  # Its values, their gradients, and Adam's two moments, all in fp32.
_HEAD_CHUNK_LOGITS = 256_000_000  # As in `head`, on a GPU.
_BYTES_PER_LOGIT = 10  # Log-probabilities and probabilities in fp32, and the latter again in bf16.


@dataclass(frozen=True)
class RankMemory:
    """One rank's memory use, in bytes."""

    weights: int
    adapter: int  # With its gradient and Adam's state.
    activations: int  # What the backward pass needs, when there is most of it.
    workspace: int  # What comes and goes beside that. Only this is a guess.

    @property
    def least(self) -> int:
        return self.weights + self.adapter + self.activations

    @property
    def likely(self) -> int:
        return self.least + self.workspace


def rank_memory(
    shape: Architecture,
    *,
    lora_rank: int,
    tokens: int,
    number_bytes: int,
    recompute: bool,
    keep_attention: bool = False,
    keep_layers: int = 0,
    tensor_parallel: int = 1,
    context_parallel: int = 1,
) -> RankMemory:
    """Estimate the memory for a micro-batch of `tokens`, with numbers of `number_bytes` each."""
    own_tokens = math.ceil(tokens / (tensor_parallel * context_parallel))
    layers = [own_tokens * _saved_per_token(shape, i, lora_rank, number_bytes) for i in range(shape.layers)]
    states = own_tokens * shape.hidden_size * number_bytes
    recomputed = range(shape.layers - keep_layers if recompute else 0)
    kept = len(recomputed) * (shape.hidden_size + 2 * lora_rank)  # Inputs, and two adapters' low-rank images.
    if keep_attention:
        kept += sum(not shape.delta_net_at(i) for i in recomputed) * shape.heads * shape.head_size
    # A tensor-parallel group gathers its tokens' states, into a layer and out of the model.
    gathered = states * tensor_parallel
    logits = min(_HEAD_CHUNK_LOGITS, own_tokens * shape.vocab_size)
    mlp_gradients = own_tokens * 3 * shape.mlp_size * number_bytes  # Of its product, and of both factors.
    return RankMemory(
        weights=frozen_parameters(shape, tensor_parallel) * number_bytes,
        adapter=adapter_parameters(shape, lora_rank) // tensor_parallel * 4 * _ADAPTER_COPIES,
        activations=own_tokens * kept * number_bytes + max(*layers, sum(layers[len(recomputed) :])),
        workspace=2 * gathered + max(mlp_gradients, logits * _BYTES_PER_LOGIT),
    )


def frozen_parameters(shape: Architecture, tensor_parallel: int = 1) -> int:
    """How many of the base model's parameters one rank holds. A vision tower is never loaded."""
    plain = sum(
        math.prod(w.shape) // (tensor_parallel if w.partition else 1) for w in layout.plain_weights(shape)
    )
    return plain + projection_parameters(shape) // tensor_parallel


def projection_parameters(shape: Architecture) -> int:
    return sum(linear.inputs * sum(linear.outputs.values()) for linear in layout.linears(shape))


def adapter_parameters(shape: Architecture, lora_rank: int) -> int:
    sides = (linear.inputs + n for linear in layout.linears(shape) for n in linear.outputs.values())
    return lora_rank * sum(sides)


def _saved_per_token(shape: Architecture, layer: int, lora_rank: int, number_bytes: int) -> int:
    """The bytes that a layer saves for its backward pass, with kernels that save no more than they must.

    A frozen projection saves nothing. Its adapter saves the input and its low-rank image.
    """
    linears = into, out, _, _ = list(layout.layer_linears(shape, layer))
    numbers = sum(linear.inputs + lora_rank * len(linear.outputs) for linear in linears)
    numbers += 2 * shape.mlp_size  # The activation's input.
    if net := shape.delta_net_at(layer):
        # The projections, of which the gate is a view; the inputs of both kernels; the recurrence's output.
        numbers += sum(into.outputs.values()) + 2 * sum(layout.conv_sections(net)) + out.inputs
    else:
        keys = shape.kv_heads * shape.head_size
        numbers += 2 * (out.inputs + keys)  # The kernel's inputs and output.
        numbers += (out.inputs + keys) * shape.qk_norm + 2 * out.inputs * shape.attention_gate
    return (numbers + 2 * shape.hidden_size) * number_bytes  # With the two norms' inputs.
