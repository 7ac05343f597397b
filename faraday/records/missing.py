"""Rollouts that have no verdict, and how far they could move a score."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel, ConfigDict

# For each training seed, each task's rollouts. None is a rollout without a verdict.
Rewards = Sequence[Mapping[str, Sequence[float | None]]]


class Missing(BaseModel):
    """How many of a score's rollouts have no verdict, and the range in which the full score must lie."""

    model_config = ConfigDict(frozen=True)

    count: int
    rollouts: int  # with a verdict or without
    worst: float  # the mean over every task, if each missing rollout got the lowest score
    best: float  # and if each got the highest
    broke_judge: int = 0  # of `count`. The score takes these as 0, and leaves out the others

    @property
    def cases(self) -> str:
        return f"worst case {self.worst:.3f}, best case {self.best:.3f}"

    def __str__(self) -> str:
        zeros = f" ({self.broke_judge:,} broke the judge and scored 0)" if self.broke_judge else ""
        return f"no verdict for {self.count:,} of {self.rollouts:,} rollouts{zeros}: {self.cases}"


def find_missing(
    rewards: Rewards, scale: tuple[float, float] = (0, 1), broke_judge: int = 0
) -> Missing | None:
    """None if every rollout has a verdict. `scale` is the lowest and the highest possible score."""
    every = [reward for seed in rewards for rollouts in seed.values() for reward in rollouts]
    if None not in every:
        return None
    worst, best = (fmean(task_means(rewards, end).values()) for end in scale)
    return Missing(
        count=every.count(None), rollouts=len(every), worst=worst, best=best, broke_judge=broke_judge
    )


def task_means(rewards: Rewards, missing_as: float) -> dict[str, float]:
    """Each task's mean over its rollouts and then over the seeds, had the missing ones got this score."""
    by_task: dict[str, list[float]] = {}
    for seed in rewards:
        for task, rollouts in seed.items():
            by_task.setdefault(task, []).append(fmean(missing_as if r is None else r for r in rollouts))
    return {task: fmean(means) for task, means in by_task.items()}
