"""The policy that is evaluated, and the files that it needs."""

from dataclasses import dataclass, field
from pathlib import Path

from faraday.cluster.node import PolicyKind
from faraday.config.endpoints import Role
from faraday.session.lineage import TrainingData
from faraday.store.evaluation import Agent


@dataclass(frozen=True)
class PolicySpec:
    agent: Agent
    training_data: TrainingData = field(default_factory=TrainingData)
    model: str | None = None  # for our sampler: a folder, or a name on the Hub
    model_hash: str | None = None  # what it must be, where a run or a checkpoint says so
    trained_in: Path | None = None  # its run, which may still be training

    @property
    def policy_kind(self) -> PolicyKind:
        return "sampler" if self.model else "api" if self.agent.kind == "api" else "coder"

    @property
    def roles(self) -> tuple[Role, ...]:
        return roles_for(self.policy_kind)


def roles_for(policy_kind: PolicyKind) -> tuple[Role, ...]:
    """The roles that take part in a rollout."""
    return ("researcher", "coder", "judge") if policy_kind == "api" else ("coder", "judge")
