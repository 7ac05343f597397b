"""Who is evaluated, and the files that it needs."""

from dataclasses import dataclass, field
from pathlib import Path

from faraday.cluster.assignment import Seat
from faraday.config.endpoints import Role
from faraday.orchestrator.lineage import Lessons
from faraday.records.evaluation import Agent


@dataclass(frozen=True)
class Subject:
    agent: Agent
    lessons: Lessons = field(default_factory=Lessons)
    model: str | None = None  # for our sampler: a folder, or a name on the Hub
    model_hash: str | None = None  # what it must be, where a run or a checkpoint says so
    trained_in: Path | None = None  # its run, which may still be training

    @property
    def seat(self) -> Seat:
        return "sampler" if self.model else "api" if self.agent.kind == "api" else "coder"

    @property
    def roles(self) -> tuple[Role, ...]:
        return roles_for(self.seat)


def roles_for(seat: Seat) -> tuple[Role, ...]:
    """The roles that take part in a rollout."""
    return ("researcher", "coder", "judge") if seat == "api" else ("coder", "judge")
