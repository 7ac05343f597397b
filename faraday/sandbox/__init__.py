"""Sandboxes. A runtime starts the guest in isolation, and the guest executes every tool there."""

from faraday.sandbox.bubblewrap import Bubblewrap
from faraday.sandbox.client import Sandbox, open_sandbox
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.types import (
    Archive,
    CommandResult,
    Launch,
    Limits,
    Runtime,
    SandboxError,
    SandboxLost,
    ToolError,
)

__all__ = [
    "Archive",
    "Bubblewrap",
    "CommandResult",
    "Launch",
    "Limits",
    "Runtime",
    "Sandbox",
    "SandboxError",
    "SandboxLost",
    "ToolError",
    "open_sandbox",
    "scratch_folder",
]
