"""The learning rule as pure functions, and the types for a reward, advantage or loss of your own.

Importing them does not import torch.
"""

from faraday.algorithm.advantage import Advantage, JudgedGroup, leave_convicted_out, leave_one_out
from faraday.algorithm.credit import turn_credit
from faraday.algorithm.loss import Loss, LossBatch, PolicyLoss, grpo_loss, policy_loss
from faraday.algorithm.reward import JudgedRollout, Reward, penalised_score

__all__ = [
    "Advantage",
    "JudgedGroup",
    "JudgedRollout",
    "Loss",
    "LossBatch",
    "PolicyLoss",
    "Reward",
    "grpo_loss",
    "leave_convicted_out",
    "leave_one_out",
    "penalised_score",
    "policy_loss",
    "turn_credit",
]
