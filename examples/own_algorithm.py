"""A length-penalised reward, Dr. GRPO's advantage and GSPO's loss. Use any of them:

    faraday train recipe=stage_iv profile=laptop \\
        reward=examples/own_algorithm.py:length_penalised reward.per_thousand_tokens=0.5 \\
        advantage=examples/own_algorithm.py:dr_grpo advantage.credit=uniform \\
        loss=examples/own_algorithm.py:gspo

A function's keyword parameters are its settings.
"""

from statistics import mean

import torch

from faraday.algorithm import JudgedGroup, JudgedRollout, LossBatch


def length_penalised(rollout: JudgedRollout, per_thousand_tokens: float = 0.01) -> float:
    return rollout.score - per_thousand_tokens * rollout.tokens / 1000


def dr_grpo(group: JudgedGroup) -> list[float]:
    """The reward less the group's mean, not divided by its spread (arXiv 2503.20783)."""
    return [reward - mean(group.rewards) for reward in group.rewards]


def gspo(
    batch: LossBatch, clip_low: float = 3e-4, clip_high: float = 4e-4, kl_coef: float = 0.0
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """One ratio for each sequence, the geometric mean of its tokens' (arXiv 2507.18071)."""
    ratio = batch.sequence_means(batch.log_ratio).exp()  # [sequences]
    advantage = batch.sequence_means(batch.advantages)
    plain, clipped = ratio * advantage, ratio.clamp(1 - clip_low, 1 + clip_high) * advantage
    per_sequence = kl_coef * batch.sequence_means(batch.kl) - torch.minimum(plain, clipped)
    metrics = {"clip_fraction": (clipped < plain).sum() / batch.total_sequences}
    return per_sequence.sum() / batch.total_sequences, metrics
