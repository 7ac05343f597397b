"""Rollouts and updates, overlapped, and restarted when an actor dies. Version v has had v steps."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from faraday.algorithm import Loss
from faraday.config.settings import Settings
from faraday.errors import ActorDied, FaradayError
from faraday.sampler.protocol import Sampler
from faraday.session.budget import Budget
from faraday.session.checkpoints import Checkpoints
from faraday.session.collector import Collector
from faraday.session.replay import Replay
from faraday.session.schedule import Schedule
from faraday.store.rollout import Group
from faraday.store.run_folder import Metrics, RunFolder
from faraday.store.task import Task
from faraday.trainer.spec import ScoredSequence

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its environment
    from faraday.cluster.trainers import RemoteTrainer

_log = logging.getLogger(__name__)


class Update(NamedTuple):
    sequences: Sequence[ScoredSequence]
    loss: Loss


@dataclass
class Pipeline:
    """The running actors, and the batches that they are working on. Leaving its block cancels those."""

    settings: Settings
    schedule: Schedule[Task]
    source: Collector | Replay
    sampler: Sampler | None
    trainer: "RemoteTrainer"
    checkpoints: Checkpoints
    budget: Budget
    evaluate_up_to: Callable[[int], None] | None = None
    _batches: dict[int, asyncio.Task[list[Group]]] = field(default_factory=dict)  # by step
    _applied: int | None = 0  # the trainer's updates since `version`. None after a call that didn't finish
    _metrics: Metrics = field(default_factory=dict)  # of the last of those

    def __post_init__(self) -> None:
        self.version = len(self.checkpoints.run.metrics())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for unfinished in self._batches.values():
            unfinished.cancel()
        await asyncio.gather(*self._batches.values(), return_exceptions=True)

    async def admit(self, history: list[Metrics]) -> None:
        """Start the batches that the sampler's version allows, as far as the cap does.

        Nothing admitted is ever dropped for being slow, so there's no bias against long rollouts.
        """
        train, first = self.settings.train, self.version + 1
        for step in range(first, min(first + train.staleness, train.steps) + 1):
            if step not in self._batches:
                has_failed = any(batch.done() and batch.exception() for batch in self._batches.values())
                if has_failed or not await self.budget.affords(range(first, step + 1), history):
                    return
                collecting = self.source.collect(self.schedule.batch(step - 1), step, train.group_size)
                self._batches[step] = asyncio.create_task(collecting)

    async def next_groups(self, history: list[Metrics]) -> list[Group]:
        await self.admit(history)
        if self.version + 1 not in self._batches:
            raise self.budget.exhausted(self.version)
        return await self._batches[self.version + 1]

    async def more_groups(self, tasks: Sequence[Task], key: str) -> list[Group]:
        """Further groups for the step under way. Each key has its own range of rollout indexes."""
        step, size = self.version + 1, self.settings.train.group_size
        return await self.source.collect(tasks, step, size, size * self.source.key_number(step, key))

    async def affords_more(self, share: float) -> bool:
        """Whether the step under way may spend this share of its cost again. A replay can play nothing."""
        return isinstance(self.source, Collector) and await self.budget.affords_more(self.version + 1, share)

    async def train(self, updates: Sequence[Update]) -> Metrics:
        """Bring the trainer to `version` with these updates on top. Returns the last one's metrics."""
        applied, self._applied = self._applied, None
        if applied is None:
            version, applied = self.version, 0
            await self.trainer.restart(
                self.checkpoints.resumable(version) if version else self.settings.init_from
            )
        for update in updates[applied:]:
            self._metrics = await self.trainer.step(*update)
        self._applied = len(updates)
        return self._metrics

    async def save(self, updates: Sequence[Update]) -> None:
        """Write the next version's checkpoint."""
        await self.train(updates)
        self._applied = None
        await self.checkpoints.save(self.trainer, self.version + 1)
        self._applied = len(updates)

    async def advance(self, version: int) -> None:
        """Give the sampler a committed step's weights. With no others sampled, stored rollouts stay valid."""
        if self.version == version:  # the actors were started from it
            return
        self.version, self._applied = version, 0
        self._batches.pop(version, None)
        if self.sampler:
            await self.sampler.load(self.checkpoints.run.checkpoint(version), version)
        if self.evaluate_up_to:
            self.evaluate_up_to(version)  # in the background


T = TypeVar("T")
StartPipeline = Callable[[bool], AbstractAsyncContextManager[Pipeline]]  # it's told whether a death is why

_MOST_DEATHS = 3  # within one step


class Supervisor:
    """Runs work on the pipeline, and restarts its actors when one dies."""

    def __init__(self, start: StartPipeline, run: RunFolder) -> None:
        self._start, self._run = start, run
        self._stack = AsyncExitStack()
        self._pipeline: Pipeline | None = None
        self._deaths: Counter[int] = Counter()
        self._has_died = self._is_aborted = False
        self._restarting = asyncio.Lock()
        self._calls: set[asyncio.Event] = set()  # one for each call in flight, set when it ends

    async def run(self, work: Callable[[Pipeline], Awaitable[T]]) -> T:
        """Do this work, and after a death do it again, with new actors. It must be safe to repeat.

        Calls may overlap. Those that meet the same death share one restart.
        """
        while True:
            ended = asyncio.Event()
            try:
                try:
                    async with self._restarting:
                        known = self._deaths.total()
                        pipeline = await self._started()
                        self._calls.add(ended)
                    return await self._attempt(work, pipeline)
                finally:
                    self._calls.discard(ended)
                    ended.set()
            except ActorDied as death:
                if self._is_aborted:
                    raise
                await self._stop_after(death, known)

    async def _stop_after(self, death: ActorDied, known: int) -> None:
        """Stop the actors and count the death, unless another call has done so since `known` deaths."""
        async with self._restarting:
            step = len(self._run.metrics())
            if is_new := self._deaths.total() == known:
                for ended in list(self._calls):
                    await ended.wait()
                self._has_died = True
                await self._stop(death)
                self._deaths[step] += 1
        if self._deaths[step] >= _MOST_DEATHS:
            raise FaradayError(
                f"{death}\nThat makes {_MOST_DEATHS} deaths since step {step}. Check the machines' "
                "memory. The same command resumes."
            ) from None
        if is_new:
            _log.warning(f"  {death} The run restarts its actors, after step {step}.")

    async def start(self) -> None:
        await self.run(lambda _: self._started())

    async def finish(self) -> None:
        """Stop in good order, which includes the scoring that is due."""
        await self.run(lambda _: self._stop(None))

    async def abort(self, error: BaseException) -> None:
        """Stop for good. A call that is still in flight then restarts nothing."""
        self._is_aborted = True
        await self._stop(error)

    async def _stop(self, error: BaseException | None) -> None:
        self._pipeline = None
        await self._stack.__aexit__(
            type(error) if error else None, error, error.__traceback__ if error else None
        )

    async def _started(self) -> Pipeline:
        if self._pipeline is None:
            if self._is_aborted:
                raise FaradayError("The session has ended.")
            self._pipeline = await self._stack.enter_async_context(self._start(self._has_died))
            self._has_died = False
        return self._pipeline

    async def _attempt(self, work: Callable[[Pipeline], Awaitable[T]], pipeline: Pipeline) -> T:
        """Do the work. If the trainer dies, restart only it, once, so that rollouts in flight continue."""
        try:
            return await work(pipeline)
        except ActorDied as death:
            if death.role != "trainer":
                raise
            _log.warning(f"  {death} It starts again from step {pipeline.version}.")
            return await work(pipeline)
