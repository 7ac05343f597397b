"""LoRA on Megatron's fused layers, with one fp32 A/B pair for each Hugging Face projection."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faraday.trainer.layout import FusedLinear


class Projection(nn.Module):
    """The update scale · BA to one projection's weight. It starts at zero, with A drawn as PEFT draws it."""

    def __init__(self, inputs: int, outputs: int, rank: int, scale: float, random: torch.Generator) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.A = nn.Parameter(torch.empty(rank, inputs).uniform_(-bound, bound, generator=random))
        self.B = nn.Parameter(torch.zeros(outputs, rank))
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(F.linear(x, self.A.to(x.dtype)) * self.scale, self.B.to(x.dtype))

    def merged_into(self, weight: Tensor) -> Tensor:
        a, b = self.A.detach().to(weight.device), self.B.detach().to(weight.device)
        return weight.float().addmm(b, a, alpha=self.scale).to(weight.dtype)


class _AdaptedLinear(nn.Module):
    def __init__(self, base: nn.Module, layout: FusedLinear, projections: list[Projection]) -> None:
        super().__init__()
        self.base = base
        self.layout = layout
        self.projections = nn.ModuleList(projections)
        self.enabled = True

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        output, bias = self.base(x)
        if self.enabled:
            output = output + self.layout.fuse([projection(x) for projection in self.projections])
        return output, bias


class Adapter:
    """Attaches itself to the given layers of `model`, whose weights must be loaded already."""

    def __init__(self, model: nn.Module, linears: Iterable[FusedLinear], rank: int, alpha: float, seed: int):
        self.rank = rank
        self.alpha = alpha
        self.projections: dict[str, Projection] = {}  # By Hugging Face name.
        self._layers: list[_AdaptedLinear] = []
        random = torch.Generator().manual_seed(seed)
        for linear in linears:
            projections = {
                name: Projection(linear.inputs, outputs, rank, alpha / rank, random)
                for name, outputs in linear.outputs.items()
            }
            layer = _AdaptedLinear(model.get_submodule(linear.path), linear, [*projections.values()])
            model.set_submodule(linear.path, layer.to(model.get_parameter(f"{linear.path}.weight").device))
            self.projections |= projections
            self._layers.append(layer)

    def parameters(self) -> dict[str, nn.Parameter]:
        """Every A and B, by the name that it has in a PEFT adapter's file."""
        return {
            f"base_model.model.{name}.lora_{matrix}.weight": parameter
            for name, projection in self.projections.items()
            for matrix, parameter in projection.named_parameters()
        }

    @contextmanager
    def disabled(self) -> Iterator[None]:
        """Make the model the base model for a while."""
        for layer in self._layers:
            layer.enabled = False
        try:
            yield
        finally:
            for layer in self._layers:
                layer.enabled = True
