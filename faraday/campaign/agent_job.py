"""What an agent is sent to do, and what it brings back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from faraday.store.rollout import read_workspace

SHOWN = "/campaign"
TOOL = (Path(__file__).with_name("inside") / "tool.py").read_bytes()

WORKSPACE, CONVERSATION = "workspace.tar.gz", "conversation.tar.gz"


class Refused(Exception):
    """The host won't take the file that the agent handed over."""


class NotDelivered(Exception):
    """The agent left nothing usable, however often it was asked."""


@dataclass(frozen=True)
class AgentJob:
    folder: Path  # where the sitting is stored
    prompt: str
    shown: Mapping[str, bytes]  # read-only under /campaign: all that it sees of the campaign
    has_data: bool = True
    takes_over: Path | None = None  # the sitting whose workspace it starts from
    message: str | None = None  # with one, that sitting's conversation goes on too
    # The host's answer to a file that the agent hands over with its tool. It may raise Refused.
    service: Callable[[bytes], Awaitable[str]] | None = field(default=None, repr=False)

    def again(self, folder: Path, message: str) -> "AgentJob":
        return replace(self, folder=folder, takes_over=self.folder, message=message)


def files_left_by(folder: Path) -> dict[str, bytes]:
    """The plain files in a sitting's workspace. A link counts as no file."""
    entries = read_workspace((folder / WORKSPACE).read_bytes())
    return {entry.path: entry.content for entry in entries if entry.link is None}


def delivered(files: Mapping[str, bytes], name: str) -> bytes:
    if name not in files:
        raise ValueError(f"There is no plain file /workspace/{name}.")
    return files[name]
