"""A node's rollout worker: it plays and judges episodes in its slots, and retries the host's failures."""

import shutil
import uuid
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from faraday.cluster.assignment import Assignment
from faraday.cluster.slots import JUDGES, Slots
from faraday.coder.practice.coder import PracticeCoder
from faraday.config.settings import Settings
from faraday.gateway.server import Gateway
from faraday.judge.evidence.judge import EvidenceJudge
from faraday.judge.panel import Panel
from faraday.records.episode import Episode
from faraday.records.rollout import Rollout, Submission
from faraday.rollout.chat_format import ChatFormat
from faraday.rollout.demonstrator import Demonstrator
from faraday.rollout.player import Player
from faraday.rollout.sandboxes import node_sandboxes
from faraday.rollout.transcript import SampledPolicy
from faraday.sampler.protocol import Sampler, SamplerError
from faraday.sandbox import SandboxError, SandboxLost

_ATTEMPTS = 3


class RolloutWorker:
    def __init__(self, settings: Settings, model: Path, scratch: Path) -> None:
        self._settings = settings
        self._chat = ChatFormat(model)
        self._slots = Slots(settings.rollout.slots)
        sandboxes = node_sandboxes(settings, scratch)
        self._gateway = Gateway(scratch / f"{uuid.uuid4().hex[:8]}.sock")
        self._player = Player(settings, sandboxes, self._gateway, PracticeCoder())
        self._panel = Panel(EvidenceJudge(sandboxes.fresh), settings.judge.samples, settings.judge.minutes)
        self._services = AsyncExitStack()

    async def start(self) -> None:
        await self._services.enter_async_context(self._gateway.serving())

    async def close(self) -> None:
        await self._services.aclose()

    async def demonstrate(self, job: Assignment) -> Episode:
        async with self._slots.lease(job.priority):
            return (await self._player.play(job.task, Demonstrator(job.seed), job.folder)).episode

    async def roll_out(self, job: Assignment, sampler: Sampler) -> Rollout:
        """A failure of the infrastructure never becomes a reward. If it persists, the rollout has none."""
        for _ in range(_ATTEMPTS):
            shutil.rmtree(job.folder.path, ignore_errors=True)
            try:
                submission = await self._play(job, sampler)
            # SandboxLost gets this far only from before the policy's first turn.
            except (SamplerError, SandboxError, SandboxLost, OSError) as error:
                rollout = Rollout(failure=f"{type(error).__name__}: {error}")
            else:
                rollout = await self._panel.score(submission, partial(self._slots.lease, JUDGES))
                break
        if rollout.failure is None:
            job.folder.save_verdicts(rollout.verdicts)
        else:
            job.folder.save_failure(rollout.failure)
        return rollout

    async def _play(self, job: Assignment, sampler: Sampler) -> Submission:
        limits, episode = self._settings.rollout, uuid.uuid4().hex
        policy = SampledPolicy(
            sampler,
            self._chat,
            episode,
            context_tokens=limits.context_tokens,
            turn_tokens=limits.turn_tokens,
            seed=job.seed,
        )
        async with self._slots.lease(job.priority):
            try:
                return await self._player.play(job.task, policy, job.folder)
            finally:
                with suppress(SamplerError):
                    await sampler.release(episode)
