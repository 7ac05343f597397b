"""All that the host must know, besides the files, to go on with an episode that was interrupted."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from faraday.records.activity import Activity
from faraday.records.episode import Ending, Turn
from faraday.records.ledger import Spending


class Jobs(BaseModel):
    """What the tools have numbered so far."""

    started: int = 0
    open: dict[int, str] = {}  # those whose end the policy hasn't heard of, with their commands
    cuts: int = 0


class Bookmark(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    format: Literal[1] = 1
    turns: int = 0
    last: Turn | None = None  # the bookmark is written first, so the episode's file may lack this turn
    ending: Ending | None = None
    seconds: float = 0
    jobs: Jobs = Jobs()
    begun: list[str] = []  # the calls that were made since the last whole turn
    policy: JsonValue = None
    scenario: JsonValue = None
    inputs: list[str] = []  # the files that the scenario supplies, which no archive holds
    coder_spent: Spending = Spending()
    activity: Activity = Activity()
    coder_seen: list[int] = []  # of the coder's history, which it sends again with each request
    resumed: int = 0
    lost_sandboxes: int = 0  # those that the policy may have wrecked
    outside_kills: int = 0  # of its sandbox or its processes, by the machine
    refunded: float = 0  # seconds added to its limit for those
    lost_files: list[str] | None = None  # what a snapshot left out. None unless it came back from one

    @property
    def holds_work(self) -> bool:
        return bool(self.turns or self.activity.steps)
