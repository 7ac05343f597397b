"""What the harness needs of a policy."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from pydantic import JsonValue

from faraday.records.episode import Ending, Message, Reply, Turn


class CutShort(Exception):
    """The policy ran out of tokens. What it had written is kept and trained on, but not carried out."""

    def __init__(self, ending: Ending, reply: Reply | None = None) -> None:
        super().__init__(ending)
        self.ending, self.reply = ending, reply


class Policy(Protocol):
    """The researcher of one episode."""

    async def reply(self, news: Sequence[Message]) -> Reply:
        """Take a turn, given what has been said since the last one."""


@runtime_checkable
class Resumable(Protocol):
    """A policy whose episode another process can go on with. Any other's begins again."""

    def memory(self) -> JsonValue:
        """What it knows after its last reply, beyond what the turns hold."""

    def recall(self, turns: Sequence[Turn], memory: JsonValue) -> None:
        """Become the policy that had just made the last of these replies."""
