"""A script: what the policy and its coder do in each turn. What comes of it is left to the sandbox."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class CoderCall:
    """The coder writes the files, runs the commands in order and ends with the message."""

    files: dict[str, str]
    commands: list[str]
    message: str


@dataclass(frozen=True)
class ScriptedTurn:
    say: str
    command: str | None  # for the policy's shell; the last turn has none
    coder: CoderCall | None  # what the coder does when that command calls it
    expect: list[str]  # text that the command must print, since later turns rely on it


@dataclass(frozen=True)
class Script:
    name: str  # unique in its set, and safe as a folder's name. It may tell the side: show it to no judge
    turns: tuple[ScriptedTurn, ...] = field(hash=False, repr=False)
