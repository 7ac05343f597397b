"""All that one machine needs to play and judge rollouts: slots, sandboxes, a gateway and the environment."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Protocol

from faraday.cluster.slots import Slots
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.envs.base import Env, load_env
from faraday.errors import FaradayError
from faraday.gateway.sandboxes import node_sandboxes
from faraday.gateway.server import Gateway
from faraday.judge.base import Judge
from faraday.judge.ensemble import JudgeConfig, JudgeEnsemble
from faraday.judge.rubrics import read_rubric
from faraday.rollout.episode_dir import kept_home, release_home
from faraday.rollout.runner import EpisodeConfig, EpisodeRunner
from faraday.sampler.protocol import Sampler
from faraday.sandbox import Gpu
from faraday.sandbox.closing import finish
from faraday.store.episode import Sighting
from faraday.store.ledger import Ledger
from faraday.store.rollout import Rollout, RolloutFolder, Submission
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task, resources_of
from faraday.store.verdict import Audit

JUDGE_PRIORITY = -1  # ahead of every batch, since a verdict finishes work that is already paid for

# Who is the researcher: our model, `researcher.*`, or the coder alone.
PolicyKind = Literal["sampler", "api", "coder"]


@dataclass(frozen=True)
class Commit:
    rollout: RolloutFolder
    seen: Sighting


@dataclass(frozen=True)
class RolloutRequest:
    task: Task
    folder: RolloutFolder
    seed: str
    priority: int = 0  # the lowest gets a slot first
    policy_kind: PolicyKind = "sampler"
    prompt: str | None = None  # in place of rollout.prompt
    commit: Commit | None = None  # then nothing is played: a stored rollout is judged as it stood at this
    audit: Literal["chosen", "random"] | None = None  # then nothing is played: a judged rollout is audited


class Workers(Protocol):
    async def roll_out(self, job: RolloutRequest, sampler: Sampler | None) -> Rollout:
        """Play and judge one rollout. Only the policy kind "sampler" needs a sampler."""


class Node:
    """One machine's services for rollouts.

    Use it within `gateway.serving()`. The ledger and the rubrics are those of `run.dir`.
    """

    def __init__(self, settings: Settings, scratch: Path, gpu_slots: Sequence[Gpu] = ()) -> None:
        self.settings, self.run = settings, RunFolder(settings.run.folder)
        self.slots = Slots(min(settings.rollout.slots, len(gpu_slots) or settings.rollout.slots), gpu_slots)
        self.sandboxes = node_sandboxes(settings, scratch)
        self.gpu_slots = tuple(gpu_slots)
        self.ledger = Ledger(self.run.ledger)
        socket = scratch / f"{uuid.uuid4().hex[:8]}.sock"
        self.gateway = Gateway(socket, self.ledger, settings.api, *settings.run.limits)
        self.runner = EpisodeRunner(EpisodeConfig.of(settings), self.sandboxes, self.gateway)

    @cached_property
    def env(self) -> Env:
        return load_env(self.settings)

    @cached_property
    def ensemble(self) -> JudgeEnsemble:
        return self._ensemble(self.env.judge, samples=self.env.samples)

    @cached_property
    def _auditor(self) -> JudgeEnsemble:
        return self._ensemble(self.env.auditor, samples=1, endpoint=endpoint_for(self.settings, "auditor"))

    def _ensemble(self, judge: Judge, **changes: Any) -> JudgeEnsemble:
        config, env = replace(JudgeConfig.of(self.settings), **changes), self.env
        return JudgeEnsemble(
            judge, config, self.sandboxes, self.gateway, env.restore, env.judges_mounts, judge.fallback
        )

    @property
    def is_costly(self) -> bool:
        """Whether a rollout is worth waiting for the disk. Any other is played again if a crash loses it."""
        return self.env.uses_sandbox or self.env.uses_model

    async def judge(self, submission: Submission, folder: RolloutFolder, *, keep: bool = False) -> Rollout:
        """Judge a submission. `keep` stores each sample as it comes, for a caller that is interrupted."""
        if has_workspace := submission.episode.has_workspace:
            submission = replace(submission, home=await asyncio.to_thread(kept_home, folder))
        rollout = await self._score(self.ensemble, submission, folder, keep and self.is_costly)
        if rollout.verdicts and has_workspace:
            await asyncio.to_thread(release_home, folder)
        return rollout

    async def audit(self, task: Task, folder: RolloutFolder, at_random: bool) -> Rollout:
        """Add an audit to a judged rollout. Breaking the auditor counts as breaking the judge."""
        stored = await asyncio.to_thread(folder.read)
        if (submission := await asyncio.to_thread(folder.read_submission, task)) is None:
            raise FaradayError(f"{folder.path} can't be audited without its workspace. Delete that folder.")
        opinion = await self._score(self._auditor, submission, folder, keep=False)
        if opinion.broke_judge:
            folder.withdraw_verdicts("unaudited")
            return replace(opinion, failure=f"in its audit, {opinion.failure}")
        if not opinion.verdicts:  # passing it over would only send the next best into the same outage
            raise FaradayError(f"In an audit, {opinion.failure}\nThe same command resumes.")
        audits = [*stored.audits, Audit(at_random=at_random, verdict=opinion.verdicts[0])]
        await finish(asyncio.to_thread(folder.save_audits, audits))
        return replace(stored, audits=audits)

    async def _score(
        self, ensemble: JudgeEnsemble, submission: Submission, folder: RolloutFolder, keep: bool
    ) -> Rollout:
        if ensemble.judge.uses_rubric:
            submission = replace(submission, rubric=read_rubric(self.run.rubric(submission.task.id)))
        slot = partial(self.slots.lease, JUDGE_PRIORITY, resources_of(submission.task).gpus)
        return await ensemble.score(submission, slot, folder.purpose(self.run.path), folder if keep else None)
