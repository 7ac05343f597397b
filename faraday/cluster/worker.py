"""A node's rollout worker: it plays and judges episodes in its slots, and retries the host's failures."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from faraday.clock import Clock
from faraday.cluster.node import Commit, Node, RolloutRequest
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer
from faraday.gateway.failures import ProviderDown
from faraday.rollout.episode_dir import clear_episode_dirs, release_home, save_waiting, waiting_rollouts
from faraday.rollout.policy import Policy, api_policy, sampled_policy
from faraday.rollout.renderer import Renderer
from faraday.rollout.rewind import LostCommit, rewind
from faraday.rollout.scenario import SandboxScenario, Scenario
from faraday.sampler.protocol import Sampler, SamplerError
from faraday.sandbox import Gpu, SandboxError, SandboxLost
from faraday.sandbox.closing import finish
from faraday.sandbox.gpus import require_devices
from faraday.sandbox.scratch import process_scratch
from faraday.store.episode import Ending, Episode
from faraday.store.rollout import Rollout, RolloutFolder, Submission
from faraday.store.task import Task, resources_of

T = TypeVar("T")

_CLEARING_SECONDS = 600
_SOCKET_BYTES = 107
_CANCEL_SECONDS = 60  # for hung work to close its sandbox
_PAUSES = (0.5, 2)  # seconds, before the second try and the third
# SandboxLost gets this far only from before the policy's first turn.
_HOST_FAULTS = (BadAnswer, ProviderDown, SamplerError, SandboxError, SandboxLost, OSError)


class _Hung(Exception):
    """An episode has worked for longer than `train.batch_minutes`."""


class RolloutWorker:
    def __init__(
        self, settings: Settings, model: Path | None, scratch: Path | None, gpu_slots: Sequence[Gpu] = ()
    ) -> None:
        self._settings = settings
        self._renderer = Renderer(model) if model else None
        self._services = AsyncExitStack()
        self._is_remote = scratch is None  # and so its sandboxes are yet to be checked
        self._node = Node(
            settings,
            scratch or self._services.enter_context(process_scratch(settings.run.scratch)),
            gpu_slots,
        )
        self._working: set[asyncio.Task[Any]] = set()

    async def start(self) -> list[RolloutFolder]:
        """Start the gateway, and return the rollouts whose unfinished episodes are on this machine."""
        await asyncio.to_thread(self._node.ledger.capped_usd)  # it may take seconds, and no clock runs yet
        require_devices(self._node.gpu_slots)
        has_sandboxes, task_images = self._node.env.uses_sandbox, self._node.env.uses_task_images
        is_unchecked = has_sandboxes and self._is_remote
        if is_unchecked and (problems := self._node.sandboxes.problems(task_images=task_images)):
            raise FaradayError(" ".join(problems))
        if len(bytes(socket := self._node.gateway.socket)) > _SOCKET_BYTES:
            raise FaradayError(f"{socket} is too long for a Unix socket. Give a shorter run.scratch.")
        if has_sandboxes and not task_images:
            await asyncio.to_thread(
                self._node.sandboxes.runtime.software
            )  # the first time, it runs the image
            await asyncio.to_thread(self._node.sandboxes.package_mounts)
        await self._services.enter_async_context(self._node.gateway.serving())
        await asyncio.to_thread(clear_episode_dirs, disk := self._node.sandboxes.disk)
        self._working.add(asyncio.create_task(self._keep_clearing()))
        return waiting_rollouts(disk, self._node.run.path)

    def ping(self) -> None:
        """Shows that the event loop is running."""

    async def _keep_clearing(self) -> None:
        while True:
            await asyncio.sleep(_CLEARING_SECONDS)
            await asyncio.to_thread(clear_episode_dirs, self._node.sandboxes.disk)

    async def close(self) -> list[str]:
        """Stop every episode where it is, and snapshot it. Returns why any could not be."""
        async with self._services:
            for task in (working := list(self._working)):
                task.cancel()
            await asyncio.gather(*working, return_exceptions=True)
            unsaved = await save_waiting(
                self._node.sandboxes, self._node.run.path, self._settings.run.snapshot_mb
            )
            await asyncio.to_thread(clear_episode_dirs, self._node.sandboxes.disk)
        return unsaved

    async def demonstrate(self, job: RolloutRequest) -> Episode:
        async def play() -> Submission:
            async with self._node.slots.lease(job.priority) as gpu:
                submission = await self._node.runner.run(
                    *self._node.env.demonstrations().episode(job.task, job.seed), job.folder, gpu=gpu
                )
            await asyncio.to_thread(release_home, job.folder)
            if submission.episode.ending != Ending.FINISHED:
                raise SandboxError(f"A demonstration ended with {submission.episode.ending}.")
            return submission

        try:
            return (await _with_retries(play, job.folder)).episode
        except _HOST_FAULTS as error:
            raise FaradayError(f"The warm start's demonstrations can't be recorded: {error}") from None

    async def roll_out(self, job: RolloutRequest, sampler: Sampler | None) -> Rollout:
        """Play and judge one rollout. If the infrastructure keeps failing, it gets no reward."""
        return await self._tracked(self._roll_out(job, sampler))

    async def perform(self, job: Callable[[Node, Renderer | None, Gpu | None], Awaitable[T]]) -> T:
        """Run a job that isn't a rollout in a slot, with the same retries after the host's failures."""

        async def attempt() -> T:
            async with self._node.slots.lease(0) as gpu:
                return await job(self._node, self._renderer, gpu)

        try:
            return await self._tracked(_with_retries(attempt))
        except _HOST_FAULTS as error:
            raise FaradayError(f"{type(error).__name__}: {error}\nThe same command resumes.") from None

    async def _tracked(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self._working.add(work := asyncio.create_task(coroutine))
        work.add_done_callback(self._working.discard)
        return await work

    async def _roll_out(self, job: RolloutRequest, sampler: Sampler | None) -> Rollout:
        if job.audit:
            return await self._node.audit(job.task, job.folder, job.audit == "random")
        is_new = not job.folder.path.exists()
        if not is_new and (stored := await asyncio.to_thread(job.folder.read)).verdicts:
            await asyncio.to_thread(_tidy, job.folder)  # by a worker that died before it could say so
            return stored
        try:
            submission: Submission | None
            if job.commit:
                submission = await self._rewind(job, job.commit)
            elif is_new or (submission := await _stored(job.folder, job.task)) is None:
                submission = await _with_retries(partial(self._play, job, sampler), job.folder)
        except (LostCommit, _Hung) as error:
            rollout = Rollout(failure=str(error))
        except _HOST_FAULTS as error:
            is_local = not isinstance(error, BadAnswer | ProviderDown | SamplerError)
            rollout = Rollout(failure=f"{type(error).__name__}: {error}", machine_failed=is_local)
        else:
            rollout = await self._node.judge(submission, job.folder, keep=True)
        if self._node.is_costly:
            await finish(asyncio.to_thread(_store, rollout, job.folder, sync=True))
        else:  # a thread would cost more than the writing
            _store(rollout, job.folder, sync=False)
        return rollout

    async def _rewind(self, job: RolloutRequest, commit: Commit) -> Submission:
        async with self._node.slots.lease(job.priority, gpus=0):
            if (whole := await _stored(commit.rollout, job.task)) is None:
                raise LostCommit("the rollout's workspace is no longer stored")
            scenario = self._node.env.new_scenario(job.task)
            assert isinstance(scenario, SandboxScenario), "only a workspace has commits"
            return await rewind(
                self._node.sandboxes, scenario, whole, commit.seen, self._settings.sandbox.archive_mb
            )

    async def _play(self, job: RolloutRequest, sampler: Sampler | None) -> Submission:
        resources, usual_minutes = resources_of(job.task), self._settings.rollout.minutes
        minutes = resources.minutes or usual_minutes
        clock = Clock(60 * minutes)

        async def play(gpu: Gpu | None) -> Submission:
            env = load_env(self._settings.with_prompt(job.prompt)) if job.prompt else self._node.env
            with env.user_code():
                scenario = env.new_scenario(job.task)
                if job.policy_kind == "api" and env.uses_sandbox:
                    scenario.sees_images = self._settings.researcher.images
                async with self._policy(job, scenario, sampler, clock) as policy:
                    return await self._node.runner.run(scenario, policy, job.folder, clock, gpu)

        async with self._node.slots.lease(job.priority, resources.gpus) as gpu:
            limit = 60 * (self._settings.train.batch_minutes + max(0, minutes - usual_minutes))
            submission = await _unless_hung(play(gpu), limit, clock) or await _stored(job.folder, job.task)
        if submission is None:
            raise _Hung("it hung: still unfinished after train.batch_minutes of its own working time")
        if not submission.episode.turns:
            await asyncio.to_thread(release_home, job.folder)
            await finish(asyncio.to_thread(shutil.rmtree, job.folder.path))
            who, fault = ("sampler", SamplerError) if sampler else ("researcher's model", ProviderDown)
            raise fault(f"The {who} finished no turn within rollout.minutes.")
        return submission

    @asynccontextmanager
    async def _policy(
        self, job: RolloutRequest, scenario: Scenario, sampler: Sampler | None, clock: Clock
    ) -> AsyncIterator[Policy | None]:
        tools = self._node.runner.toolbox(scenario).schemas
        if job.policy_kind == "coder":
            yield None
        elif job.policy_kind == "api":
            purpose = job.folder.purpose(self._node.run.path)
            async with api_policy(self._settings, self._node.gateway, tools, purpose, clock) as policy:
                yield policy
        else:
            assert sampler and self._renderer, "a sampled policy needs a sampler and a model"
            renderer, polls = self._renderer.with_tools(tools), isinstance(scenario, SandboxScenario)
            async with sampled_policy(
                sampler, renderer, self._settings.rollout, job.seed, clock, polls=polls
            ) as sampled:
                yield sampled


async def _stored(folder: RolloutFolder, task: Task) -> Submission | None:
    return await asyncio.to_thread(folder.read_submission, task)


def _store(rollout: Rollout, folder: RolloutFolder, *, sync: bool) -> None:
    if rollout.failure is None:
        folder.save_verdicts(rollout.verdicts, sync=sync)
        _tidy(folder)
    else:
        folder.save_failure(rollout.failure)


def _tidy(folder: RolloutFolder) -> None:
    release_home(folder)
    folder.tidy()


async def _unless_hung(work: Coroutine[Any, Any, T], seconds: float, clock: Clock) -> T | None:
    """The work's result, or None after this long, not counting outages that the clock has excused."""
    task, began = asyncio.create_task(work), time.monotonic()
    try:
        while (left := seconds + clock.excused - (time.monotonic() - began)) > 0:
            if (await asyncio.wait([task], timeout=left))[0]:
                return task.result()
        return None
    finally:
        if task.cancel():
            await finish(asyncio.wait([task], timeout=_CANCEL_SECONDS))


async def _with_retries(play: Callable[[], Awaitable[T]], folder: RolloutFolder | None = None) -> T:
    """Play until the host doesn't fail, and raise its last failure. Each try resumes the last."""
    pauses = list(_PAUSES)
    while True:
        if folder and folder.path.exists():
            await finish(asyncio.to_thread(folder.clear_results))
        try:
            return await play()
        except _HOST_FAULTS:
            if not pauses:
                raise
            await asyncio.sleep(pauses.pop(0))
