"""LoRA on Megatron's fused layers, with one fp32 A/B pair for each Hugging Face projection.

Tensor-parallel ranks divide every A by its inputs and every B by its outputs, so no number is held twice.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from faraday.trainer.layout import FusedLinear, Partition
from faraday.trainer.parallel import ParallelContext

_PROBE_SIZE = 0.1  # of each layer's output. It moves log-probabilities far more than rounding does


@dataclass(frozen=True)
class Matrix:
    """One LoRA matrix, A or B, as this rank holds it."""

    own: nn.Parameter  # This rank's slice.
    shape: tuple[int, ...]  # The whole matrix's.
    partition: Partition


@dataclass(frozen=True)
class Update:
    """The whole update scale · BA to one projection's weight."""

    a: Tensor
    b: Tensor
    scale: float

    def merged_into(self, weight: Tensor) -> Tensor:
        return weight.float().addmm(self.b, self.a, alpha=self.scale).to(weight.dtype)


class _AdaptedLinear(nn.Module):
    """A linear layer with LoRA.

    It adds only rank-sized activations and one side's matrices to what is sent.
    """

    def __init__(
        self,
        base: nn.Module,
        row_parallel: bool,
        pairs: list[tuple[Matrix, Matrix]],
        scale: float,
        parallel: ParallelContext,
    ) -> None:
        super().__init__()
        self.base, self.row_parallel, self.scale, self.parallel = base, row_parallel, scale, parallel
        self.all_a = nn.ParameterList(a.own for a, _ in pairs)
        self.all_b = nn.ParameterList(b.own for _, b in pairs)
        self.enabled = True

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Map [tokens, inputs] to the output and bias, as Megatron's layers do."""
        if not self.enabled:
            return cast(tuple[Tensor, Tensor | None], self.base(x))
        a = torch.cat(list(self.all_a)).T * self.scale
        if self.row_parallel:
            x, low_rank = _LoraDownProjection.apply(x, a.to(x.dtype))
            low_rank, b = self.parallel.reduce_scatter(low_rank), self.parallel.gather(self.all_b[0])
            # What these save is small, and is kept through recompute. That then ends before a layer's last
            # matmul, since it stops once it has all that is saved.
            with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
                output, bias = self.base(x)
                add = output.addmm if output._is_view() else output.addmm_  # Autograd bars writing to a view.
                return add(low_rank, b.to(x.dtype).T), bias
        x, low_ranks = _LoraDownProjection.apply(x, self.parallel.gather(a).to(x.dtype))
        output, bias = self.base(x)
        low_ranks, start = self.parallel.gather(low_ranks).chunk(len(self.all_a), dim=1), 0
        for low_rank, b in zip(low_ranks, self.all_b, strict=True):
            output = _AddToSpan.apply(output, low_rank, b.to(x.dtype), slice(start, start + len(b)))
            start += len(b)
        return output, bias


class _LoraDownProjection(torch.autograd.Function):
    """Returns x, for the frozen layer, and x · a. So the matmul can add its term of x's gradient in place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, a)
        same = x.view_as(x)
        if not ctx.needs_input_grad[0]:
            ctx.mark_non_differentiable(same)
        return same, x @ a

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, x_grad: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        x, a = ctx.saved_tensors
        return x_grad.addmm_(grad, a.T) if ctx.needs_input_grad[0] else None, x.T @ grad


class _AddToSpan(torch.autograd.Function):
    """Adds low_rank · Bᵀ to one projection's span of a fused output, in place.

    Plain autograd would copy the whole output for each projection, which costs more than LoRA's arithmetic.
    """

    @staticmethod
    def forward(ctx: Any, output: Tensor, low_rank: Tensor, b: Tensor, span: slice) -> Tensor:
        output[:, span].addmm_(low_rank, b.T)
        ctx.mark_dirty(output)
        ctx.save_for_backward(low_rank, b)
        ctx.span = span
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        low_rank, b = ctx.saved_tensors
        own = grad[:, ctx.span]
        return grad, own @ b, own.T @ low_rank, None


class Adapter:
    """A LoRA adapter, which attaches itself to the given layers of a `model` whose weights are loaded.

    It starts at zero, with A drawn as PEFT draws it.
    """

    def __init__(
        self,
        model: nn.Module,
        linears: Iterable[FusedLinear],
        rank: int,
        alpha: float,
        seed: int,
        parallel: ParallelContext,
    ) -> None:
        self.rank = rank
        self.alpha = alpha
        self.projections: dict[str, tuple[Matrix, Matrix]] = {}  # A and B, by Hugging Face name.
        self._parallel = parallel
        self._layers: list[_AdaptedLinear] = []

        # Every rank draws all of each matrix, so that the values don't depend on the layout.
        def divided(whole: Tensor, partition: Partition) -> Matrix:
            return Matrix(
                nn.Parameter(parallel.own_slice(whole, partition).to(parallel.device)),
                tuple(whole.shape),
                partition,
            )

        random = torch.Generator().manual_seed(seed)
        for linear in linears:
            bound = linear.inputs**-0.5
            for name, outputs in linear.outputs.items():
                a = torch.empty(rank, linear.inputs).uniform_(-bound, bound, generator=random)
                b = torch.zeros(outputs, rank)
                self.projections[name] = (
                    divided(a, linear.input_partition),
                    divided(b, linear.output_partition(name)),
                )
            base, pairs = (
                model.get_submodule(linear.path),
                [self.projections[name] for name in linear.outputs],
            )
            self._layers.append(_AdaptedLinear(base, linear.row_parallel, pairs, alpha / rank, parallel))
            model.set_submodule(linear.path, self._layers[-1])

    def matrices(self) -> dict[str, Matrix]:
        """Every A and B, by the name that it has in a PEFT adapter's file."""
        return {
            f"base_model.model.{name}.lora_{letter}.weight": matrix
            for name, pair in self.projections.items()
            for letter, matrix in zip("AB", pair, strict=True)
        }

    def updates(self) -> dict[str, Update]:
        """On rank 0, each projection's update, by its Hugging Face name. The others help, and get none."""
        updates = {}
        for name, pair in self.projections.items():
            a, b = (self._parallel.assemble(matrix.own, matrix.partition) for matrix in pair)
            if a is not None and b is not None:
                updates[name] = Update(a, b, self.alpha / self.rank)
        return updates

    @contextmanager
    def randomised(self) -> Iterator[None]:
        """Make every B random for a while, and the same each time. Zeros would test nothing."""
        random = torch.Generator().manual_seed(self._parallel.tensor.rank())  # replicas must agree
        kept = {b: b.data for layer in self._layers for b in layer.all_b}
        for layer in self._layers:
            weight = layer.base.get_parameter("weight")
            for a, b in zip(layer.all_a, layer.all_b, strict=True):
                size = _PROBE_SIZE * weight.std().float() / (layer.scale * a.data.std() * self.rank**0.5)
                b.data = size * torch.randn(b.shape, generator=random).to(b.device)
        try:
            yield
        finally:
            for b, values in kept.items():
                b.data = values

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
