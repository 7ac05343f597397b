"""How much better a rollout did than its siblings."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from faraday.algorithm.reward import JudgedRollout

Scale = Literal["loo_std", "group_std", "none"]


@dataclass(frozen=True)
class JudgedGroup:
    """A task's rollouts in one step, and their rewards. It has three or more, and none without a verdict."""

    rollouts: list[JudgedRollout]
    rewards: list[float]


# For each rollout: a number, which turn credit then shares out, or one for each turn, or one for each token.
Advantage = Callable[[JudgedGroup], Sequence[float | Sequence[float]]]


def leave_one_out(
    rewards: Sequence[float | None],
    *,
    scale: Scale = "loo_std",
    std_floor: float = 0.05,
    max_abs: float = 5.0,
) -> list[float | None]:
    """The advantage of each rollout in one group.

        A_i = (R_i − mean of the others) / max(sample std of the others, std_floor), clamped to ±max_abs

    `scale="group_std"` takes the std of the whole group instead, and `"none"` does not divide. A reward of
    None (no verdict) gets None and is in nobody's baseline. A lone reward gets 0.
    """
    if scale not in get_args(Scale):
        raise ValueError(f"scale must be one of {get_args(Scale)}, not {scale!r}")
    if not 0 <= std_floor < math.inf:
        raise ValueError(f"std_floor must be finite and at least 0, not {std_floor}")
    if not max_abs > 0:
        raise ValueError(f"max_abs must be above 0, not {max_abs}")
    group = {i: float(reward) for i, reward in enumerate(rewards) if reward is not None}
    for i, reward in group.items():
        if not math.isfinite(reward):
            raise ValueError(f"reward {i} is {reward}; give None for a rollout that has no verdict")

    def advantage(i: int) -> float:
        others = [reward for j, reward in group.items() if j != i]
        # statistics.mean is exact, so a tie gives 0 and not rounding noise for Adam to scale up.
        lead = group[i] - statistics.mean(others) if others else 0.0
        if lead == 0:
            return 0.0
        match scale:
            case "loo_std":
                spread = max(_sample_std(others), std_floor)
            case "group_std":
                spread = max(_sample_std([*group.values()]), std_floor)
            case "none":
                spread = 1.0
        size = abs(lead) / spread if spread else math.inf
        return math.copysign(min(size, max_abs), lead)

    return [advantage(i) if i in group else None for i in range(len(rewards))]


def leave_convicted_out(group: JudgedGroup, **options: Any) -> list[float]:
    """`leave_one_out`, but against only those siblings that are not convicted, if there are any.

    Against a large penalty every other rollout would look good, and turn credit would then reward the very
    turns that flawed it. A baseline still doesn't depend on its own rollout's reward.
    """
    advantages = []
    for i, reward in enumerate(group.rewards):
        others = [pair for j, pair in enumerate(zip(group.rollouts, group.rewards, strict=True)) if j != i]
        baseline = [own for rollout, own in others if not rollout.is_convicted] or [own for _, own in others]
        advantages.append(leave_one_out([reward, *baseline], **options)[0] or 0.0)
    return advantages


def _sample_std(values: list[float]) -> float:
    return statistics.stdev(values) if len(values) > 1 else 0.0
