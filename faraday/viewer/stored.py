"""One rollout as its folder holds it now, whether it's under way, judged or damaged."""

import json
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from faraday.errors import FaradayError
from faraday.store.episode import Activity, End, Message, Turn, read_so_far
from faraday.store.rollout import RolloutFolder
from faraday.store.run_folder import RolloutCredit
from faraday.store.verdict import Verdict
from faraday.viewer.sources import Source, Step


class RolloutId(NamedTuple):
    """Which rollout of a run: its step, task and index."""

    step: Step
    task: str
    number: int

    @property
    def address(self) -> str:
        return f"{self.step.address}/{self.task}/{self.number}"


@dataclass(frozen=True)
class StoredRollout:
    """One rollout as its folder holds it now: under way, judged or damaged."""

    prompt: list[Message] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    end: End | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    activity: Activity = field(default_factory=Activity)
    omitted: list[str] = field(default_factory=list)
    has_plot: bool = False
    failure: str | None = None  # why it will get no verdict, or can't be read
    credit: RolloutCredit | None = None  # once it has been trained on
    is_replication: bool = True

    @property
    def question(self) -> str:
        """The prompt's last message, which is usually the one that differs between tasks."""
        return self.prompt[-1].content if self.prompt else ""

    @property
    def answer(self) -> str:
        """The text of the last reply, without its reasoning and tool calls."""
        return self.turns[-1].reply.content if self.turns else ""

    @property
    def reward(self) -> float | None:
        return fmean(verdict.score for verdict in self.verdicts) if self.verdicts else None


def rollout_folder(source: Source, place: RolloutId) -> RolloutFolder:
    """A rollout's folder, checked for links. Raises FileNotFoundError if there is none."""
    return RolloutFolder(source.plain(source.step_folder(place.step) / place.task / str(place.number)))


def read_stored_rollout(source: Source, place: RolloutId) -> StoredRollout:
    """Read a rollout. One that can't be read comes back with a `failure`."""
    try:
        folder = rollout_folder(source, place)
        verdicts = folder.read_verdicts()  # first, since they are written last
        prompt, turns, end = read_so_far(folder.episode)
        if verdicts and (end is None or any(len(v.turn_weights) != len(turns) for v in verdicts)):
            return StoredRollout(
                prompt, turns, failure="Its episode.jsonl is damaged: it doesn't fit its verdicts."
            )
        omitted, failure = folder.path / "omitted.json", folder.path / "failure.txt"
        return StoredRollout(
            prompt,
            turns,
            end,
            verdicts,
            folder.read_activity(),
            list(map(str, json.loads(omitted.read_bytes()))) if omitted.exists() else [],
            (folder.path / "plot.png").exists(),
            failure.read_text(errors="replace").strip() if failure.exists() and not verdicts else None,
            (source.credit(place.step, place.task) or {}).get(place.number),
            source.is_replication,
        )
    except (FaradayError, OSError, ValueError, TypeError) as error:
        return StoredRollout(failure=f"It can't be read: {error}")
