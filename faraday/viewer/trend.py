"""Whether a run's reward is rising."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from faraday.records.run_folder import Metrics

LEAST_STEPS = 8

_TASK = "task_reward/"
_LEAST_CHANGE = 0.01  # however sure, less than this is flat


@dataclass(frozen=True)
class Trend:
    change: float  # in reward, from the first of the steps to the last
    reach: float  # of its 95% interval

    @property
    def course(self) -> Literal["rising", "falling", "flat"]:
        if abs(self.change) <= max(self.reach, _LEAST_CHANGE):
            return "flat"
        return "rising" if self.change > 0 else "falling"


def reward_trend(history: list[Metrics]) -> Trend | None:
    """A line through the groups' rewards. Once tasks come up again, each is compared only with itself."""
    groups = [(k, step["step"], step[k]) for step in history for k in step if k.startswith(_TASK)]
    if len(history) < LEAST_STEPS or not groups:
        return None
    names, steps, rewards = zip(*groups, strict=True)
    task = np.unique(names, return_inverse=True)[1]
    if len(groups) < 1.5 * (task.max() + 1):
        task = np.zeros_like(task)
    x, y = (np.array(v) - (np.bincount(task, v) / np.bincount(task))[task] for v in (steps, rewards))
    if (freedom := len(groups) - task.max() - 2) < 1 or not x.any():
        return None
    slope = x @ y / (x @ x)
    error = np.sqrt(((y - slope * x) ** 2).sum() / freedom / (x @ x))
    span = max(steps) - min(steps)
    return Trend(float(slope * span), float(stdtrit(freedom, 0.975) * error * span))
