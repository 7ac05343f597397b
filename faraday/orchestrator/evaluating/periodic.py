"""Evaluating checkpoints on the validation split, one at a time, while training goes on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.evaluation.report import publish
from faraday.gateway.faults import CapReached
from faraday.orchestrator.collector import Collector
from faraday.orchestrator.evaluating.arena import conclude
from faraday.orchestrator.evaluating.best import score_text
from faraday.orchestrator.evaluating.subject import Subject
from faraday.orchestrator.lineage import run_lineage
from faraday.orchestrator.purse import Purse
from faraday.records.evaluation import Agent, EvaluationFolder
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task
from faraday.sampler.protocol import Sampler, SamplerError

_SHARE_OF_SLOTS = 0.25  # at most, until training is over


def unevaluated(settings: Settings, run: RunFolder) -> list[int]:
    """Those of step 0, every `eval.every`th, the last and any begun that lack verdicts, unless pruned."""
    if not settings.eval.every or settings.train.replay:
        return []
    last = max(settings.train.steps, done := len(run.metrics()))
    begun = [step for step in range(done + 1) if run.evaluation("validation", step).path.is_dir()]
    due = sorted({*range(0, last, settings.eval.every), last, *begun})
    steps = [step for step in due if not 0 < step < done or run.checkpoint(step).exists()]
    return [step for step in steps if not _is_complete(run.evaluation("validation", step))]


def _is_complete(folder: EvaluationFolder) -> bool:
    return folder.results.exists() and folder.read().is_complete


class Periodic:
    """Only step numbers queue. The weights wait on disk, as checkpoints, which is also how they resume."""

    def __init__(
        self,
        collector: Collector,
        freeze: Callable[[Path | None, int], Awaitable[Sampler]],
        purse: Purse,
        tasks: list[Task],
        slots: int,
    ) -> None:
        self._collector, self._freeze, self._purse = collector, freeze, purse
        self._settings, self._run, self._progress = collector.settings, collector.run, collector.progress
        self._tasks = [task for task in tasks if task.split == "validation"]
        self._to_come = unevaluated(self._settings, self._run)
        self._queue: asyncio.Queue[int] = asyncio.Queue()
        self._unfinished = 0
        share = max(1, int(_SHARE_OF_SLOTS * slots))
        self._room, self._trainings_slots = asyncio.Semaphore(share), slots - share

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Around the training loop. When that ends, or runs out of money, this waits for the evaluations."""
        working = asyncio.create_task(self._work())
        done = len(self._run.metrics())
        if done or self._purse.cap is None:  # under a cap the first batch goes alone
            self.up_to(done)
        try:
            yield
        except CapReached:
            await self._finish()
            raise
        else:
            await self._finish()
        finally:
            working.cancel()
            await asyncio.wait([working])

    def up_to(self, step: int) -> None:
        """This step's checkpoint is saved."""
        while self._to_come and self._to_come[0] <= step:
            self._queue.put_nowait(self._to_come.pop(0))
            self._unfinished += 1

    async def _finish(self) -> None:
        for _ in range(self._trainings_slots):
            self._room.release()
        if self._unfinished:
            with self._progress.phase(f"Waiting for evaluations ({self._unfinished} to go)"):
                await self._queue.join()

    async def _work(self) -> None:
        while True:
            step = await self._queue.get()
            try:
                news = await self._evaluate(step)
            except Exception as error:  # none is worth stopping training for
                cause = str(error) if isinstance(error, FaradayError | SamplerError) else repr(error)
                news = f"FAILED. {cause}"
            self._progress.say(f"  validation of step {step}: {news}")
            self._unfinished -= 1
            self._queue.task_done()

    async def _evaluate(self, step: int) -> str:
        settings, train = self._settings, self._settings.train
        adapter = self._run.checkpoint(step) if step else settings.init_from
        batches = len(self._tasks) * settings.eval.rollouts / (train.tasks_per_step * train.group_size)
        async with self._purse.reserve(self._run.step_purpose("validation", step), batches):
            collector = replace(self._collector, sampler=await self._freeze(adapter, step))
            # After the batches that this version admits, and before later ones.
            priority = step + train.staleness + 1
            await collector.evaluate(self._tasks, step, background=(self._room, priority))
        return await asyncio.to_thread(self._publish, step, adapter)

    def _publish(self, step: int, adapter: Path | None) -> str:
        settings, run = self._settings, self._run
        agent = Agent(
            kind="checkpoint" if adapter else "warm_start" if settings.warm_start.steps else "base",
            model=settings.model.name,
            checkpoint=adapter,
            step=step,
            seed=settings.seed,
        )
        subject = Subject(agent, run_lineage(run).whole)
        evaluation = conclude(settings, subject, self._tasks, f"{run.path.name} step {step}", run)
        publish(run.evaluation("validation", step), evaluation)
        if evaluation.is_complete:  # or else their episodes may yet go on
            run.tidy_step("validation", step)
        return score_text(evaluation)
