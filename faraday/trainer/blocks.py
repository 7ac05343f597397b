"""The tensor-parallel modules that every kind of layer is built from."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from faraday.trainer import mcore
from faraday.trainer.architecture import Architecture
from faraday.trainer.layout import FusedLinear
from faraday.trainer.parallel import ParallelContext


class NormWeight(nn.Module):
    """An RMSNorm's weight. `elementwise` applies it, together with the steps beside it."""

    def __init__(self, weight: nn.Parameter, *, is_zero_centred: bool = False) -> None:
        super().__init__()
        self.weight, self.is_zero_centred = weight, is_zero_centred

    @property
    def scale(self) -> Tensor:
        return 1 + self.weight if self.is_zero_centred else self.weight


class Blocks:
    """Makes one rank's slices of modules, on its device and with their weights unset."""

    def __init__(self, shape: Architecture, parallel: ParallelContext, dtype: torch.dtype) -> None:
        self.shape, self.parallel, self.dtype = shape, parallel, dtype
        config = mcore.ModelParallelConfig(
            tensor_model_parallel_size=parallel.tensor.size(),
            sequence_parallel=parallel.tensor.size() > 1,
            params_dtype=dtype,
            use_cpu_initialization=parallel.device.type == "cpu",
            perform_initialization=False,
        )
        self._megatron: dict[str, Any] = {"config": config, "init_method": None, "tp_group": parallel.tensor}

    def embedding(self) -> nn.Module:
        size = self.shape.vocab_size, self.shape.hidden_size
        table: nn.Module = mcore.VocabParallelEmbedding(
            *size, reduce_scatter_embeddings=True, **self._megatron
        )
        return table

    def linear(self, layout: FusedLinear) -> nn.Module:
        """A linear layer.

        Column-parallel ones gather their group's tokens, and row-parallel ones scatter them.
        """
        kind = mcore.ColumnParallelLinear
        if layout.row_parallel:
            kind = partial(mcore.RowParallelLinear, input_is_parallel=True, skip_bias_add=False)
        linear: nn.Module = kind(layout.inputs, sum(layout.outputs.values()), bias=False, **self._megatron)
        return linear

    def norm(self, size: int) -> NormWeight:
        if self.shape.zero_centred_norms:
            # In fp32, since bf16 would round away most of a small weight's digits on adding 1.
            return NormWeight(self.weight(size, dtype=torch.float32), is_zero_centred=True)
        return self.plain_norm(size)

    def plain_norm(self, size: int) -> NormWeight:
        return NormWeight(self.weight(size))

    def weight(self, *size: int, dtype: torch.dtype | None = None) -> nn.Parameter:
        return nn.Parameter(torch.empty(size, device=self.parallel.device, dtype=dtype or self.dtype))
