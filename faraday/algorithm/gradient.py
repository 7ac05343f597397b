"""Running any loss: its gradient with respect to the log-probabilities, and checks that it is sound."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from faraday.algorithm.loss import Loss, LossBatch
from faraday.errors import FaradayError

_TENSORS = ("logprobs", "sampler_logprobs", "base_logprobs", "advantages")


def loss_gradient(loss: Loss, batch: LossBatch) -> tuple[Tensor, dict[str, Tensor]]:
    """The gradient for each of the batch's tokens, and the batch's share of the step's metrics.

    This batch may hold values that aren't finite. Their tokens are counted and hidden from the loss. The
    drift is measured here too, so that no loss can turn off the collapse alarm.
    """
    leaf = batch.logprobs.detach().requires_grad_()
    is_finite = torch.stack([getattr(batch, name).isfinite() for name in _TENSORS]).all(0)
    finite = _select(replace(batch, logprobs=leaf), is_finite)
    measured = finite.drift() | {"loss/non_finite_tokens": (~is_finite).sum()}
    if not finite.lengths:
        return torch.zeros_like(leaf), measured | {"loss/total": leaf.new_zeros(())}

    result = loss(finite)
    value, metrics = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    if not _is_scalar(value):
        raise FaradayError(f"The loss {loss} returned {_describe(value)}. Return a scalar tensor.")
    if not (isinstance(metrics, Mapping) and all(map(_is_scalar, metrics.values()))):
        raise FaradayError(f"The loss {loss} returned metrics that are not a dict of scalar tensors.")
    (gradient,) = torch.autograd.grad(value, leaf, allow_unused=True) if value.requires_grad else [None]
    if gradient is None:
        raise FaradayError(f"The loss {loss} has no gradient. It must depend on batch.logprobs, undetached.")
    named = {name if "/" in name else f"loss/{name}": term for name, term in metrics.items()}
    return gradient, named | measured | {"loss/total": value}


def check_loss(loss: Loss) -> None:
    """Try a loss on invented tokens, and refuse one that would train wrongly without any error."""
    random, lengths = torch.Generator().manual_seed(0), [5, 1, 9, 3]
    logprobs = -0.5 - torch.rand(sum(lengths), generator=random)
    sampler, base = (logprobs + size * torch.randn(len(logprobs), generator=random) for size in (1e-5, 0.1))
    advantages = torch.tensor([1.0, -0.5, -1.5, 2.0]).repeat_interleave(torch.tensor(lengths))
    batch = LossBatch(logprobs, sampler, base, advantages, lengths, sum(lengths), len(lengths))

    together, _ = loss_gradient(loss, batch)
    if not together.isfinite().all():
        raise FaradayError(f"The loss {loss} has a gradient that isn't finite, on ordinary tokens.")
    if not together.any():
        raise FaradayError(f"The loss {loss} has a gradient of zero, on ordinary tokens.")
    is_first = torch.arange(len(logprobs)) < lengths[0]
    apart = torch.cat([loss_gradient(loss, _select(batch, part))[0] for part in (is_first, ~is_first)])
    if (apart - together).norm() > 1e-4 * together.norm():
        raise FaradayError(
            f"The loss {loss} gives another gradient when its sequences come in two micro-batches. It must "
            "be a deterministic sum over sequences: in place of a mean, divide by batch.total_tokens or "
            "batch.total_sequences."
        )


def _select(batch: LossBatch, keep: Tensor) -> LossBatch:
    lengths = torch.stack([own.sum() for own in keep.split(batch.lengths)]).tolist()
    tensors = {name: getattr(batch, name)[keep] for name in _TENSORS}
    return replace(batch, **tensors, lengths=[length for length in lengths if length])


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.dim() == 0


def _describe(value: object) -> str:
    return f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
