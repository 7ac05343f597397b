"""What the ways of writing a tool call have in common."""

from typing import Protocol

from faraday.records.episode import MalformedCall, ToolCall

CALL, END_CALL = "<tool_call>", "</tool_call>"
MAX_DEPTH = 32  # far enough below the limit of the parser that reads episodes back


class CallSyntax(Protocol):
    @property
    def gap(self) -> str:
        """What stands between prose and the first call."""

    @property
    def form(self) -> str:
        """The words that tell a model how to write a call."""

    def read(self, text: str, start: int) -> tuple[ToolCall | MalformedCall, int]:
        """The call whose opening tag ends at `start`, and where its closing tag ends."""

    def write(self, call: ToolCall) -> str:
        """What stands between the call's tags."""


def depth(value: object) -> int:
    level, levels = [value], 0
    while level:
        containers = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        level, levels = [x for container in containers for x in container], levels + 1
    return levels
