"""`Door`: what a sandbox is given from outside."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Door:
    """Read-only mounts, environment variables and forwarded ports for a sandbox. `|` merges two."""

    mounts: dict[str, Path] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    ports: dict[int, str] = field(default_factory=dict)  # on the sandbox's loopback, each to a mounted socket

    def __or__(self, other: "Door") -> "Door":
        return Door(self.mounts | other.mounts, self.env | other.env, self.ports | other.ports)
