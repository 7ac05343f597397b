"""Rollouts and updates, overlapped. Version v is the adapter after v steps."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from faraday.algorithm import Loss
from faraday.config.settings import Settings
from faraday.orchestrator.checkpoints import Checkpoints
from faraday.orchestrator.collector import Collector
from faraday.orchestrator.purse import Purse
from faraday.orchestrator.replay import Replay
from faraday.orchestrator.schedule import Schedule
from faraday.records.rollout import Group
from faraday.records.run_folder import Metrics
from faraday.records.task import Task
from faraday.sampler.protocol import Sampler
from faraday.trainer.spec import ScoredSequence

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its environment
    from faraday.cluster.trainers import RemoteTrainer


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
    purse: Purse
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
                is_doomed = any(batch.done() and batch.exception() for batch in self._batches.values())
                if is_doomed or not await self.purse.affords(range(first, step + 1), history):
                    return
                collecting = self.source.collect(self.schedule.batch(step - 1), step, train.group_size)
                self._batches[step] = asyncio.create_task(collecting)

    async def next_groups(self, history: list[Metrics]) -> list[Group]:
        await self.admit(history)
        if self.version + 1 not in self._batches:
            raise self.purse.empty(self.version)
        return await self._batches[self.version + 1]

    async def more_groups(self, tasks: Sequence[Task], key: str) -> list[Group]:
        """Further groups for the step under way. Each key has its own range of rollout indexes."""
        step, size = self.version + 1, self.settings.train.group_size
        return await self.source.collect(tasks, step, size, size * self.source.key_number(step, key))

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
        """Only a committed step's weights are sampled from, so every stored rollout stays valid on resume."""
        if self.version == version:  # the actors were started from it
            return
        self.version, self._applied = version, 0
        self._batches.pop(version, None)
        if self.sampler:
            await self.sampler.load(self.checkpoints.run.checkpoint(version), version)
        if self.evaluate_up_to:
            self.evaluate_up_to(version)  # in the background
