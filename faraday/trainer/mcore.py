"""Everything that we use of Megatron-Core, imported quietly."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _as_if_absent(package: str) -> Iterator[None]:
    """Importing the package fails within the block, unless it's loaded already."""
    if package in sys.modules:
        yield
        return
    sys.modules[package] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[package]


# Megatron warns at length that Transformer Engine and Apex are absent. We use neither.
# It also imports wandb for its inference server, which takes a sixth of the trainer's start-up.
with warnings.catch_warnings(action="ignore"), _as_if_absent("wandb"):
    from megatron.core import ModelParallelConfig, parallel_state
    from megatron.core.models.common.embeddings.rotary_pos_embedding import RotaryEmbedding
    from megatron.core.tensor_parallel import (
        ColumnParallelLinear,
        RowParallelLinear,
        VocabParallelEmbedding,
        all_to_all,
        gather_from_sequence_parallel_region,
        reduce_scatter_to_sequence_parallel_region,
    )

# Megatron calls two collectives by names that torch 2.13 deprecates.
warnings.filterwarnings("ignore", ".*(all_gather_into|reduce_scatter)_tensor` is deprecated", FutureWarning)

__all__ = [
    "ColumnParallelLinear",
    "ModelParallelConfig",
    "RotaryEmbedding",
    "RowParallelLinear",
    "VocabParallelEmbedding",
    "all_to_all",
    "gather_from_sequence_parallel_region",
    "parallel_state",
    "reduce_scatter_to_sequence_parallel_region",
]
