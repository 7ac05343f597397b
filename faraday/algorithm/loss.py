"""What a loss is given, and the default: the clipped policy gradient with IcePop's mask and a KL penalty."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Tensor methods are enough here, and importing torch takes seconds.
    from torch import Tensor

_MAX_LOG_RATIO = 20.0
_MAX_KL_TERM = 10.0


@dataclass(frozen=True)
class LossBatch:
    """The policy tokens of some whole sequences, end to end. Every value is finite.

    A loss returns a sum over these sequences. To average, it divides by the step's totals, so that the
    gradient does not depend on how the step is divided into micro-batches and ranks.
    """

    logprobs: Tensor  # [tokens], under the policy. Only these have a gradient.
    sampler_logprobs: Tensor  # [tokens]
    base_logprobs: Tensor  # [tokens], with the adapter off
    advantages: Tensor  # [tokens]
    lengths: list[int]  # each sequence's tokens, which are at least 1
    total_tokens: int  # in the whole step
    total_sequences: int

    @property
    def log_ratio(self) -> Tensor:
        """[tokens]: ln ρ, the policy's log-probability less the sampler's, clamped to ±20."""
        return _log_ratio(self.logprobs, self.sampler_logprobs)

    @property
    def kl(self) -> Tensor:
        """[tokens]: the k3 estimate of the KL divergence from the base model, clamped to 10."""
        return _kl(self.logprobs, self.base_logprobs)

    def sequence_means(self, per_token: Tensor) -> Tensor:
        """From [tokens] to [sequences]."""
        import torch

        return torch.stack([own.mean() for own in per_token.split(self.lengths)])

    def drift(self) -> dict[str, Tensor]:
        """How far the policy is from the base model and the sampler, as shares of the step's means."""
        gap = _gap(self.logprobs, self.sampler_logprobs)
        terms = {"policy/kl": self.kl, "sampler/js_divergence": _js(gap), "sampler/logprob_gap": gap}
        return {name: term.detach().sum() / self.total_tokens for name, term in terms.items()}


# It returns a scalar, or a scalar and metrics. The metrics are summed over the step, like the loss.
Loss = Callable[[LossBatch], "Tensor | tuple[Tensor, Mapping[str, Tensor]]"]


def grpo_loss(
    batch: LossBatch,
    *,
    clip_low: float = 0.15,
    clip_high: float = 0.35,
    icepop: tuple[float, float] = (0.3, 4.0),
    kl_coef: float = 3e-3,
) -> tuple[Tensor, dict[str, Tensor]]:
    """The default loss, which is `policy_loss` on a batch."""
    result = policy_loss(
        batch.logprobs,
        batch.sampler_logprobs,
        batch.base_logprobs,
        batch.advantages,
        total_tokens=batch.total_tokens,
        clip_low=clip_low,
        clip_high=clip_high,
        icepop=icepop,
        kl_coef=kl_coef,
    )
    return result.loss, {
        "loss/clip_fraction": result.clip_fraction,
        "icepop/masked_fraction": result.masked_fraction,
    }


def needs_base_model(loss: Loss) -> bool:
    """False for the default loss with no KL term. Any other loss may read `base_logprobs`."""
    return not (isinstance(loss, partial) and loss.func is grpo_loss and loss.keywords.get("kl_coef") == 0)


@dataclass(frozen=True)
class PolicyLoss:
    """Scalar tensors that add up over micro-batches and ranks. Only `loss` has a gradient.

    All but the last are sums over these tokens divided by `total_tokens`.
    """

    loss: Tensor
    clip_fraction: Tensor  # Kept tokens whose policy gradient the clip removed.
    masked_fraction: Tensor  # Tokens whose ratio is outside the IcePop range.
    kl: Tensor  # e^d − 1 − d, clamped as in the loss.
    js_divergence: Tensor  # ½ ln(m² / pq), for the trainer's p, the sampler's q and their mean m.
    logprob_gap: Tensor  # |ln p − ln q|
    non_finite_tokens: Tensor  # A count. These tokens add nothing to the other fields.


def policy_loss(
    logprobs: Tensor,
    sampler_logprobs: Tensor,
    base_logprobs: Tensor,
    advantages: Tensor,
    *,
    total_tokens: int,
    clip_low: float = 0.15,
    clip_high: float = 0.35,
    icepop: tuple[float, float] = (0.3, 4.0),
    kl_coef: float = 3e-3,
) -> PolicyLoss:
    """The loss of some of a step's policy tokens, given as 1-D tensors.

        ρ = exp(logprobs − sampler_logprobs)        keep = 1 where ρ is in the IcePop range, else 0
        d = base_logprobs − logprobs
        loss = Σ [−keep · min(ρA, clip(ρ, 1 − clip_low, 1 + clip_high) · A) + β (e^d − 1 − d)] / total_tokens

    `total_tokens` counts every policy token of the step, masked ones too, so the gradient does not depend on
    how the step is divided. ln ρ and d are clamped to ±20 and each KL term to 10. A token with any non-finite
    input is left out and counted.
    """
    inputs = (logprobs, sampler_logprobs.detach(), base_logprobs.detach(), advantages.detach())
    _check(inputs, total_tokens, clip_low, clip_high, icepop, kl_coef)

    # 0 × NaN is NaN, in the gradient too, so a mask would come too late. Zeros give ρ = 1, A = 0 and d = 0.
    finite = logprobs.isfinite() & sampler_logprobs.isfinite() & base_logprobs.isfinite()
    finite &= advantages.isfinite()
    policy, sampler, base, advantage = (_at_least_fp32(x).where(finite, 0.0) for x in inputs)

    ratio = _log_ratio(policy, sampler).exp()
    keep = (icepop[0] <= ratio) & (ratio <= icepop[1])
    unclipped = ratio * advantage
    clipped = ratio.clamp(1 - clip_low, 1 + clip_high) * advantage
    gain = unclipped.minimum(clipped).where(keep, 0.0)
    kl, gap = _kl(policy, base), _gap(policy, sampler)

    def share(per_token: Tensor) -> Tensor:
        return per_token.detach().sum() / total_tokens

    return PolicyLoss(
        loss=(kl_coef * kl - gain).sum() / total_tokens,
        clip_fraction=share(keep & (clipped < unclipped)),
        masked_fraction=share(finite & ~keep),
        kl=share(kl),
        js_divergence=share(_js(gap)),
        logprob_gap=share(gap),
        non_finite_tokens=(~finite).sum(),
    )


def _log_ratio(logprobs: Tensor, others: Tensor) -> Tensor:
    return (logprobs - others).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)


def _kl(policy: Tensor, base: Tensor) -> Tensor:
    d = _log_ratio(base, policy)
    return (d.expm1() - d).clamp(max=_MAX_KL_TERM)


def _gap(policy: Tensor, sampler: Tensor) -> Tensor:
    return (policy.detach().double() - sampler).abs()


def _js(gap: Tensor) -> Tensor:
    """½ ln(m² / pq) = ln cosh(gap / 2), written so that a large gap does not overflow."""
    return gap / 2 + ((-gap).expm1() / 2).log1p()


def _at_least_fp32(x: Tensor) -> Tensor:
    return x if x.is_floating_point() and x.element_size() >= 4 else x.float()


def _check(
    inputs: tuple[Tensor, ...],
    total_tokens: int,
    clip_low: float,
    clip_high: float,
    icepop: tuple[float, float],
    kl_coef: float,
) -> None:
    shapes = [tuple(x.shape) for x in inputs]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ValueError(f"log-probabilities and advantages must be 1-D and of one length, not {shapes}")
    if not total_tokens > 0:
        raise ValueError(f"total_tokens must be above 0, not {total_tokens}")
    if not (clip_low >= 0 and clip_high >= 0):
        raise ValueError(f"clip_low and clip_high must be at least 0, not {clip_low} and {clip_high}")
    if not 0 <= icepop[0] <= icepop[1]:
        raise ValueError(f"icepop must be (low, high) with 0 ≤ low ≤ high, not {icepop}")
    if not 0 <= kl_coef < math.inf:
        raise ValueError(f"kl_coef must be finite and at least 0, not {kl_coef}")
