"""What the host saw of a sandbox. It wrote this itself, so the policy could not edit it afterwards."""

from bisect import bisect_left
from typing import Literal

from pydantic import BaseModel, Field


class AgentStep(BaseModel):
    """One thing that passed between a coding agent and its model."""

    seconds: float  # on the episode's clock
    kind: Literal["instruction", "message", "call", "output"]  # from the user, from the model, and its tools
    text: str


class Visit(BaseModel):
    """The connections that a sandbox asked for to one host and port."""

    seconds: float  # of the first
    host: str
    port: int
    connections: int = 1
    received_bytes: int = 0
    refused: str | None = None  # why


class Sighting(BaseModel):
    """The first time that the workspace was found at a commit."""

    seconds: float
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")  # it goes into a command and a folder's name


class Activity(BaseModel):
    format: Literal[1] = 1
    steps: list[AgentStep] = []
    visits: list[Visit] = []
    commits: list[Sighting] | None = None  # None in a rollout from before they were watched

    def steps_by_turn(self, ends: list[float]) -> list[list[AgentStep]]:
        """What the coder did during each turn, given when the turns were over."""
        steps: list[list[AgentStep]] = [[] for _ in ends]
        for step in self.steps if ends else []:
            steps[min(bisect_left(ends, step.seconds), len(ends) - 1)].append(step)
        return steps
