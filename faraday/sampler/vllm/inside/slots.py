"""Which part of an adapter's file belongs in each buffer that a rank's LoRA kernels read.

It's worked out from the base model's layers, and not by the code that fills the buffers, which it checks.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor
from vllm.lora.layers.base_linear import BaseLinearLayerWithLoRA
from vllm.lora.model_manager import LoRAModelManager
from vllm.model_executor.layers.linear import QKVParallelLinear, RowParallelLinear


@dataclass(frozen=True)
class Slot:
    projection: str
    is_a: bool
    held: Tensor
    features: int
    """The whole projection's inputs if this is its A, and its outputs if this is its B."""
    start: int
    """The first of those features that this buffer holds."""

    def file_shape(self, rank: int) -> tuple[int, int]:
        return (rank, self.features) if self.is_a else (self.features, rank)

    def shard(self, whole: Tensor) -> Tensor:
        dim = 1 if self.is_a else 0
        return whole.narrow(dim, self.start, self.held.shape[dim])


def slots(manager: LoRAModelManager, adapter_id: int) -> Iterator[Slot]:
    index = manager.lora_index_to_id.index(adapter_id)
    for name, layer in manager.modules.items():
        if isinstance(layer, BaseLinearLayerWithLoRA):
            yield from _layer_slots(layer, manager.packed_modules.get(name, [name]), index)


def _layer_slots(layer: BaseLinearLayerWithLoRA, projections: list[str], index: int) -> Iterator[Slot]:
    base = layer.base_layer
    by_row = isinstance(base, RowParallelLinear)
    if isinstance(base, QKVParallelLinear):
        heads = base.total_num_heads, base.total_num_kv_heads, base.total_num_kv_heads
        outputs = [count * base.head_size for count in heads]
    else:
        outputs = base.output_sizes if layer.n_slices > 1 else [base.output_size]
    # A packed layer has a slice for each projection, but delta-net's in_proj_qkv fills the first three.
    owners = projections[:1] * (len(outputs) - len(projections)) + projections
    slices = zip(owners, outputs, layer.lora_a_stacked, layer.lora_b_stacked, strict=True)
    done = dict.fromkeys(projections, 0)
    for owner, size, a_stack, b_stack in slices:
        a, b = a_stack[index, 0], b_stack[index, 0]
        yield Slot(owner, True, a, base.input_size, base.tp_rank * a.shape[1] if by_row else 0)
        # With fewer shards than ranks, as for few KV heads, neighbouring ranks hold the same one.
        shard = base.tp_rank * (size // len(b)) // base.tp_size
        features = sum(rows for other, rows in zip(owners, outputs, strict=True) if other == owner)
        yield Slot(owner, False, b, features, done[owner] + shard * len(b))
        done[owner] += size
