"""All that one machine needs to play and judge rollouts: slots, sandboxes, a gateway, a coder and a judge."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from faraday.cluster.slots import JUDGES, Slots
from faraday.coder.choose import choose_coder
from faraday.coder.protocol import Coder
from faraday.config.settings import Settings
from faraday.gateway.server import Gateway
from faraday.judge.choose import choose_judge
from faraday.judge.panel import Panel
from faraday.judge.rubric_store import read_rubric
from faraday.records.ledger import Ledger
from faraday.records.rollout import Rollout, RolloutFolder, Submission
from faraday.records.run_folder import RunFolder
from faraday.rollout.desk import kept_home, release_home
from faraday.rollout.player import Player
from faraday.rollout.sandboxes import node_sandboxes
from faraday.sandbox import Gpu


class Node:
    """Use it within `gateway.serving()`. The ledger and the rubrics are those of `run.dir`."""

    def __init__(self, settings: Settings, scratch: Path, seats: Sequence[Gpu] = ()) -> None:
        self.settings, self.run = settings, RunFolder(settings.run.folder)
        self.slots = Slots(min(settings.rollout.slots, len(seats) or settings.rollout.slots))
        self.sandboxes = node_sandboxes(settings, scratch, seats)
        self.ledger = Ledger(self.run.ledger)
        socket = scratch / f"{uuid.uuid4().hex[:8]}.sock"
        self.gateway = Gateway(socket, self.ledger, settings.api, *settings.run.limits)

    @cached_property
    def coder(self) -> Coder:
        return choose_coder(self.settings)

    @cached_property
    def panel(self) -> Panel:
        return Panel(choose_judge(self.settings), self.settings, self.sandboxes, self.gateway)

    def player(self, coder: Coder | None = None, prompt: str | None = None) -> Player:
        rollout = self.settings.rollout.model_copy(update={"prompt": prompt} if prompt else {})
        settings = self.settings.model_copy(update={"rollout": rollout})
        return Player(settings, self.sandboxes, self.gateway, coder or self.coder)

    async def judge(self, submission: Submission, folder: RolloutFolder, *, keep: bool = False) -> Rollout:
        """`keep` stores each sample in the folder as it comes, for a caller that is interrupted."""
        if self.panel.judge.uses_rubric:
            submission = replace(submission, rubric=read_rubric(self.run.rubric(submission.task.id)))
        slot = partial(self.slots.lease, JUDGES)
        submission = replace(submission, home=await asyncio.to_thread(kept_home, folder))
        purpose = folder.purpose(self.run.path)
        rollout = await self.panel.score(submission, slot, purpose, folder if keep else None)
        if rollout.verdicts:
            await asyncio.to_thread(release_home, folder)
        return rollout
