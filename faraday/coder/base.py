"""The `Coder` base class. Subclass it to bring your own coding agent."""

from abc import ABC, abstractmethod
from typing import Any

from faraday.config.endpoints import Provider
from faraday.config.settings import Settings
from faraday.gateway.door import Door
from faraday.gateway.server import Handler


class Coder(ABC):
    provider: Provider | None = "openai"
    """The API that its model speaks, which the sandbox finds at $FARADAY_API. None if it has no model."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def program(self) -> bytes:
        """The `coding_agent.py` that the policy finds in its workspace."""

    def prepare(self) -> None:
        """Installs what the coder needs, or raises FaradayError. Called once before a run, in the driver."""
        return

    def door(self) -> Door:
        """Read-only mounts and environment variables that the program needs in the sandbox."""
        return Door()

    def conversation(self, task: Any) -> Handler | None:
        """The host's side of one rollout's coder, if it has one: it answers POST /coder at the gateway."""
        return None


class NoCoder(Coder):
    """No coder: the policy writes its own code, as in the published ablation."""

    provider = None

    def program(self) -> bytes:
        return b""  # so the workspace gets no coding_agent.py
