"""What the harness needs of a coder."""

from typing import Protocol

from faraday.gateway.server import Handler
from faraday.records.task import Task


class Coder(Protocol):
    def program(self) -> bytes:
        """The `coding_agent.py` that the policy finds in its workspace."""

    def conversation(self, task: Task) -> Handler:
        """The host's side of one rollout's coder, which `coding_agent.py` reaches through the gateway."""
