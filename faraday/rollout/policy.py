"""What the harness needs of a policy."""

from collections.abc import Sequence
from typing import Protocol

from faraday.records.episode import Ending, Message, Reply


class CutShort(Exception):
    """The policy ran out of tokens. What it had written is kept and trained on, but not carried out."""

    def __init__(self, ending: Ending, reply: Reply | None = None) -> None:
        super().__init__(ending)
        self.ending, self.reply = ending, reply


class Policy(Protocol):
    """The researcher of one episode."""

    async def reply(self, news: Sequence[Message]) -> Reply:
        """Take a turn, given what has been said since the last one."""
