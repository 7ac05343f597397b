"""The rewards and advantages that a step trained on. They are stored so that no reader runs a user's code."""

from typing import Literal

from pydantic import BaseModel


class RolloutCredit(BaseModel):
    """A turn's tokens have, on average, `advantage` times that turn's credit."""

    reward: float
    advantage: float
    turns: list[float]


class StepCredit(BaseModel):
    format: Literal[1] = 1
    code: str | None = None  # the hash of the user's own files, which names their copy in the run's code/
    tasks: dict[str, list[RolloutCredit | None]]  # by rollout. None for one that was not trained on
