"""All that one machine needs to play and judge rollouts: slots, sandboxes, a gateway and the environment."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from faraday.cluster.slots import JUDGES, Slots
from faraday.config.settings import Settings
from faraday.envs.base import Env, load_env
from faraday.gateway.server import Gateway
from faraday.judge.panel import JudgeConfig, Panel
from faraday.judge.rubrics import read_rubric
from faraday.records.ledger import Ledger
from faraday.records.rollout import Rollout, RolloutFolder, Submission
from faraday.records.run_folder import RunFolder
from faraday.rollout.desk import kept_home, release_home
from faraday.rollout.player import EpisodeConfig, EpisodeRunner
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
        self.runner = EpisodeRunner(EpisodeConfig.of(settings), self.sandboxes, self.gateway)

    @cached_property
    def env(self) -> Env:
        return load_env(self.settings)

    @cached_property
    def panel(self) -> Panel:
        config = replace(JudgeConfig.of(self.settings), samples=self.env.samples)
        return Panel(self.env.judge, config, self.sandboxes, self.gateway, self.env.restore)

    @property
    def is_costly(self) -> bool:
        """Whether a rollout is worth waiting for the disk. Any other is played again if a crash loses it."""
        return self.env.uses_sandbox or self.env.uses_model

    async def judge(self, submission: Submission, folder: RolloutFolder, *, keep: bool = False) -> Rollout:
        """`keep` stores each sample in the folder as it comes, for a caller that is interrupted."""
        if self.panel.judge.uses_rubric:
            submission = replace(submission, rubric=read_rubric(self.run.rubric(submission.task.id)))
        slot = partial(self.slots.lease, JUDGES)
        if has_workspace := submission.episode.has_workspace:
            submission = replace(submission, home=await asyncio.to_thread(kept_home, folder))
        purpose = folder.purpose(self.run.path)
        rollout = await self.panel.score(
            submission, slot, purpose, folder if keep and self.is_costly else None
        )
        if rollout.verdicts and has_workspace:
            await asyncio.to_thread(release_home, folder)
        return rollout
