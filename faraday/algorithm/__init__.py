"""The learning rule as three pure functions. Importing them does not import torch."""

from faraday.algorithm.advantage import leave_one_out
from faraday.algorithm.credit import turn_credit
from faraday.algorithm.loss import PolicyLoss, policy_loss

__all__ = ["PolicyLoss", "leave_one_out", "policy_loss", "turn_credit"]
