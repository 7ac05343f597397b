"""LoRA on Megatron's fused layers, with one fp32 A/B pair for each Hugging Face projection."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from faraday.trainer.layout import FusedLinear


class Projection(nn.Module):
    """The update scale · BA to one projection's weight. It starts at zero, with A drawn as PEFT draws it."""

    def __init__(self, inputs: int, outputs: int, rank: int, scale: float, random: torch.Generator) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.A = nn.Parameter(torch.empty(rank, inputs).uniform_(-bound, bound, generator=random))
        self.B = nn.Parameter(torch.zeros(outputs, rank))
        self.scale = scale

    def merged_into(self, weight: Tensor) -> Tensor:
        a, b = self.A.detach().to(weight.device), self.B.detach().to(weight.device)
        return weight.float().addmm(b, a, alpha=self.scale).to(weight.dtype)


class _AdaptedLinear(nn.Module):
    def __init__(self, base: nn.Module, layout: FusedLinear, projections: dict[str, Projection]) -> None:
        super().__init__()
        self.base = base
        self.projections = nn.ModuleList(projections.values())
        self.enabled = True
        self._updates = [(projection, layout.spans(name)) for name, projection in projections.items()]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """`x` is [tokens, 1, inputs]."""
        output, bias = self.base(x)
        if not self.enabled:
            return output, bias
        if output._is_view():  # As a row-parallel layer's is. Autograd forbids changing it in place.
            output = output.clone()
        all_a = torch.cat([projection.A * projection.scale for projection, _ in self._updates])
        codes = F.linear(x[:, 0], all_a.to(x.dtype)).chunk(len(self._updates), dim=-1)
        for code, (projection, spans) in zip(codes, self._updates, strict=True):
            output = _AddToSpans.apply(output, code, projection.B.to(x.dtype), spans)
        return output, bias


class _AddToSpans(torch.autograd.Function):
    """Adds code · Bᵀ to one projection's spans of a fused output, in place.

    Plain autograd would copy the whole output for each projection, which costs more than LoRA's arithmetic.
    """

    @staticmethod
    def forward(ctx: Any, output: Tensor, code: Tensor, b: Tensor, spans: list[slice]) -> Tensor:
        for span, rows in zip(spans, b.chunk(len(spans)), strict=True):
            output[:, 0, span].addmm_(code, rows.T)
        ctx.mark_dirty(output)
        ctx.save_for_backward(code, b)
        ctx.spans = spans
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        code, b = ctx.saved_tensors
        pieces = [grad[:, 0, span] for span in ctx.spans]
        own = pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=-1)
        return grad, own @ b, own.T @ code, None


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
            layer = _AdaptedLinear(model.get_submodule(linear.path), linear, projections)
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
