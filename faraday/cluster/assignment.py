"""One rollout, as the orchestrator asks a worker for it."""

from dataclasses import dataclass

from faraday.records.rollout import RolloutFolder
from faraday.records.task import Task


@dataclass(frozen=True)
class Assignment:
    task: Task
    folder: RolloutFolder
    seed: str
    priority: int = 0  # the lowest gets a slot first
