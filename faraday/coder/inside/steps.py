"""The types through which Codex and Claude Code are started and their events are read."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

MAX_PROMPT_CHARS = 1_000_000  # Codex refuses a little more than this
# The gateway holds a request while it waits out a provider's outage, and the call has a deadline of its own.
TIMEOUT_MS = 24 * 3600 * 1000
RETRIES = 5  # more than the cut streams after which the gateway blames the provider
CRASHED = "The agent keeps crashing"  # how a failure begins when no restart has helped


class Step(NamedTuple):
    """One event of a call. The last is "answer", with the final message, or "failure", with the cause."""

    kind: Literal["command", "output", "action", "message", "notice", "answer", "failure"]
    text: str


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    stdin: str


class Agent(Protocol):
    def launch(self, prompt: str) -> Launch:
        """A command that works on the prompt, and prints one JSON event a line."""

    def read(self, event: dict[str, Any]) -> Iterator[Step]: ...
