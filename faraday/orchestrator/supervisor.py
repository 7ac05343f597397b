"""Keeps a run's actors up. Resuming loses next to nothing, so it's also the cure for an actor's death."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TypeVar

from faraday.errors import ActorDied, FaradayError
from faraday.orchestrator.pipeline import Pipeline
from faraday.orchestrator.progress import Progress
from faraday.records.run_folder import RunFolder

T = TypeVar("T")
StartActors = Callable[[bool], AbstractAsyncContextManager[Pipeline]]  # it's told whether a death is why

_MOST_DEATHS = 3  # within one step


class Supervisor:
    def __init__(self, start: StartActors, run: RunFolder, progress: Progress) -> None:
        self._start, self._run, self._progress = start, run, progress
        self._stack = AsyncExitStack()
        self._pipeline: Pipeline | None = None
        self._deaths: Counter[int] = Counter()
        self._has_died = False

    async def run(self, work: Callable[[Pipeline], Awaitable[T]]) -> T:
        """Do this work, and after a death do it again, with new actors. It must be safe to repeat."""
        while True:
            try:
                return await self._attempt(work, await self._started())
            except ActorDied as death:
                self._has_died = True
                await self.stop(death)
                self._deaths[step := len(self._run.metrics())] += 1
                if self._deaths[step] >= _MOST_DEATHS:
                    raise FaradayError(
                        f"{death}\nThat makes {_MOST_DEATHS} deaths since step {step}. Check the machines' "
                        "memory. The same command resumes."
                    ) from None
                self._progress.say(f"  {death} The run starts its parts again, after step {step}.")

    async def start(self) -> None:
        await self.run(lambda _: self._started())

    async def finish(self) -> None:
        """Stop in good order, which includes the scoring that is due."""
        await self.run(lambda _: self.stop(None))

    async def stop(self, error: BaseException | None) -> None:
        self._pipeline = None
        await self._stack.__aexit__(
            type(error) if error else None, error, error.__traceback__ if error else None
        )

    async def _started(self) -> Pipeline:
        if self._pipeline is None:
            self._pipeline = await self._stack.enter_async_context(self._start(self._has_died))
            self._has_died = False
        return self._pipeline

    async def _attempt(self, work: Callable[[Pipeline], Awaitable[T]], pipeline: Pipeline) -> T:
        """At its first death only the trainer starts again, so that the rollouts in flight needn't notice."""
        try:
            return await work(pipeline)
        except ActorDied as death:
            if death.role != "trainer":
                raise
            self._progress.say(f"  {death} It starts again from step {pipeline.version}.")
            return await work(pipeline)
