"""Sandboxes. A runtime starts the guest in isolation, and the guest executes every tool there."""

from faraday.sandbox.bubblewrap import Bubblewrap
from faraday.sandbox.client import Sandbox, open_sandbox
from faraday.sandbox.folders import scratch_folder
from faraday.sandbox.gpus import Gpu, GpuAllocation, divide_gpus
from faraday.sandbox.runtimes import RuntimeName, make_runtime
from faraday.sandbox.types import (
    Archive,
    CommandResult,
    Launch,
    Limits,
    Runtime,
    SandboxError,
    SandboxKilled,
    SandboxLost,
    ToolError,
)

__all__ = [
    "Archive",
    "Bubblewrap",
    "CommandResult",
    "Gpu",
    "GpuAllocation",
    "Launch",
    "Limits",
    "Runtime",
    "RuntimeName",
    "Sandbox",
    "SandboxError",
    "SandboxKilled",
    "SandboxLost",
    "ToolError",
    "divide_gpus",
    "make_runtime",
    "open_sandbox",
    "scratch_folder",
]
