"""A rollout worker on each machine that has sandboxes, behind one handle."""

import asyncio
import ctypes
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from faraday.cluster.actors import Actor, ActorGroup
from faraday.cluster.node import RolloutRequest
from faraday.cluster.placement import WorkerPlacement, resource_problem
from faraday.config.settings import Settings
from faraday.errors import ActorDied, FaradayError
from faraday.sampler.protocol import Sampler
from faraday.store.episode import Episode
from faraday.store.rollout import Rollout, RolloutFolder
from faraday.store.task import resources_of

_log = logging.getLogger(__name__)

T = TypeVar("T")

_ROLE = "rollout worker"
_PAUSE_SECONDS = 600
_PING_SECONDS, _SILENT_SECONDS = 60.0, 600.0
_MOST_DEATHS = 4  # of one machine's worker, with no rollout finished between them


@dataclass
class _Worker:
    actor: Actor
    placement: WorkerPlacement
    busy: int = 0
    paused_until: float = 0
    deaths: int = 0
    watch: asyncio.Task[None] | None = None  # while it's busy
    replacing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_healthy(self) -> bool:
        return time.monotonic() >= self.paused_until


class RemoteWorkers:
    def __init__(
        self,
        actors: Sequence[Actor],
        places: Sequence[WorkerPlacement],
        start_one: Callable[[WorkerPlacement], Awaitable[Actor]],
        live_dirs: dict[RolloutFolder, WorkerPlacement],
    ) -> None:
        """`live_dirs` says where each unfinished episode's live files are."""
        self._workers = list(map(_Worker, actors, places))
        self._start_one, self._live_dirs = start_one, live_dirs

    @classmethod
    async def start(
        cls,
        actors: ActorGroup,
        settings: Settings,
        model: Path | None,
        scratch: Path | None,
    ) -> Self:
        """Start a worker on each machine. Without `scratch`, each makes its own folder and removes it."""
        places = actors.placement.workers
        slots = sum(placement.slots for placement in places)
        live_dirs: dict[RolloutFolder, WorkerPlacement] = {}

        async def close(actor: Actor) -> None:
            if unsaved := await actor.call("close"):
                _log.warning(f"{len(unsaved)} episodes in flight got no last snapshot. One is {unsaved[0]}")

        async def start_one(placement: WorkerPlacement) -> Actor:
            actor = await actors.actor(_ROLE, placement.machine)
            try:
                await actor.build(
                    partial(_worker, _share(settings, placement.slots, slots), model, scratch, placement)
                )
                actors.closers.append(partial(close, actor))
                live_dirs.update(dict.fromkeys(await actor.call("start"), placement))
            except ActorDied:
                raise
            except FaradayError as error:
                raise (
                    FaradayError(f"On {placement.machine.address}: {error}")
                    if placement.machine.node
                    else error
                ) from None
            return actor

        return cls(await asyncio.gather(*map(start_one, places)), places, start_one, live_dirs)

    async def roll_out(self, job: RolloutRequest, sampler: Sampler | None) -> Rollout:
        """Run a rollout on the idlest worker.

        A machine that fails its rollouts looks the idlest, so it's paused, and they go elsewhere.
        """
        wanted = resources_of(job.task)
        able = [w for w in self._workers if not w.placement.lacks(wanted)]
        if not able:
            raise FaradayError(resource_problem([job.task], [w.placement for w in self._workers]))
        while True:
            previous = self._live_dirs.pop(job.folder, None)
            worker = next((w for w in able if w.placement is previous and w.is_healthy), _idlest(able))
            rollout = cast(Rollout, await self._call(worker, "roll_out", job, sampler))
            if not rollout.machine_failed or not any(w.is_healthy for w in able if w is not worker):
                return rollout
            if worker.is_healthy:
                pause = (
                    f"{worker.placement.machine.address} gets no rollouts for {_PAUSE_SECONDS // 60} minutes"
                )
                _log.warning(f"  {pause}. It failed with {rollout.failure}")
            worker.paused_until = time.monotonic() + _PAUSE_SECONDS

    async def demonstrate(self, job: RolloutRequest) -> Episode:
        return cast(Episode, await self._call(_idlest(self._workers), "demonstrate", job))

    async def perform(self, job: Callable[..., Awaitable[T]]) -> T:
        return cast(T, await self._call(_idlest(self._workers), "perform", job))

    async def _call(self, worker: _Worker, method: str, *args: Any) -> Any:
        """Call a worker. If it dies, a new one on its machine resumes its episodes."""
        worker.busy += 1
        worker.watch = worker.watch or asyncio.create_task(self._watch(worker))
        try:
            while True:
                try:
                    answer = await (actor := worker.actor).call(method, *args)
                except ActorDied as death:
                    if death.role != _ROLE:
                        raise
                    await self._replace(worker, actor, death)
                else:
                    worker.deaths = 0
                    return answer
        finally:
            worker.busy -= 1
            if worker.watch and not worker.busy:
                worker.watch.cancel()
                worker.watch = None

    async def _watch(self, worker: _Worker) -> None:
        """Kill a worker that stops answering, so that it is replaced. It can't time its own rollouts."""
        while True:
            await asyncio.sleep(_PING_SECONDS)
            try:
                await asyncio.wait_for((actor := worker.actor).call("ping"), _SILENT_SECONDS)
            except TimeoutError:
                _log.warning(f"  The {_ROLE} on {worker.placement.machine.address} has stopped answering.")
                actor.kill()
            except ActorDied:
                continue

    async def _replace(self, worker: _Worker, dead: Actor, death: ActorDied) -> None:
        async with worker.replacing:
            while worker.actor is dead:
                worker.deaths += 1
                if worker.deaths >= _MOST_DEATHS:
                    raise FaradayError(
                        f"{death}\nThat makes {_MOST_DEATHS} in a row on {worker.placement.machine.address}. "
                        "Check its memory, or lower rollout.slots. The same command resumes."
                    )
                _log.warning(f"  {death} A new worker resumes its episodes.")
                dead.kill()
                with suppress(ActorDied):
                    worker.actor = await self._start_one(worker.placement)


def _idlest(workers: Sequence[_Worker]) -> _Worker:
    return min(workers, key=lambda each: (not each.is_healthy, (each.busy + 1) / each.placement.slots))


def _share(settings: Settings, slots: int, total: int) -> Settings:
    """The settings for one machine. Each has its own gateway, and so its part of the provider's limits."""
    api, part = settings.api, slots / total
    limits = {
        "concurrency": max(1, int(api.concurrency * part)),
        "requests_per_minute": api.requests_per_minute and api.requests_per_minute * part,
    }
    rollout = settings.rollout.model_copy(update={"slots": slots})
    return settings.model_copy(update={"api": api.model_copy(update=limits), "rollout": rollout})


def _worker(settings: Settings, model: Path | None, scratch: Path | None, placement: WorkerPlacement) -> Any:
    from faraday.cluster.worker import RolloutWorker

    # A scheduler's SIGTERM also reaches the sandboxes. A worker that lingered, as Ray's do, would record what
    # it did to them as the policy's work. `signal.signal` is for the main thread only.
    ctypes.CDLL(None).signal(signal.SIGTERM, None)
    return RolloutWorker(settings, model, scratch, placement.gpu_slots)
