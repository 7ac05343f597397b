"""A linear layer for sampling: frozen, quick on a few rows, and open to a change of adapter."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from faraday.sampler.adapter import LowRank

# Tells oneDNN which layout to choose. Any number of rows works with it.
_TYPICAL_ROWS = 16


class Projection(nn.Module):
    """Computes x @ weight.T + bias, plus the `unmerged` change if there is one."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = _packed(weight)
        self.bias = bias
        self.unmerged: LowRank | None = None

    def set_weight(self, weight: Tensor) -> None:
        # In place: malloc keeps what one thread allocated and another replaced, which doubles memory.
        self._weight.copy_(_packed(weight))

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor
        if self._weight.is_mkldnn:
            output = torch.ops.mkldnn._linear_pointwise(x, self._weight, self.bias, "none", [], "")
        else:
            output = linear(x, self._weight, self.bias)
        if (change := self.unmerged) is None:
            return output
        return (output + linear(linear(x.float(), change.a), change.b) * change.scale).to(output.dtype)


def _packed(weight: Tensor) -> Tensor:
    """The weight in oneDNN's layout, where that helps.

    On x86 the usual matmul lays the weight out again in every call, which is most of the work when a
    decode step has only a few rows.
    """
    x86 = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    has_kernels = weight.dtype == torch.float32 or torch.cpu._is_avx512_bf16_supported()
    if x86 and weight.is_cpu and has_kernels:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    return weight
