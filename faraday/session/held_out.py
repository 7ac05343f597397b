"""Scoring a run's weights: on held-out tasks before and after training, and on validation tasks during it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from faraday import console
from faraday.analysis.report import publish
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.gateway.failures import CapReached
from faraday.sampler.protocol import Sampler, SamplerError
from faraday.session.budget import Budget
from faraday.session.collector import Collector
from faraday.session.lineage import held_out_warnings, run_lineage
from faraday.session.policy_spec import PolicySpec
from faraday.session.results import read_evaluation, read_outcomes, score_text
from faraday.store.evaluation import Agent, EvaluationFolder, HeldOutScore, Outcome, mean_score
from faraday.store.rollout import RolloutFolder
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task

_log = logging.getLogger(__name__)

_SHARE_OF_SLOTS = 0.25  # at most, until training is over


@dataclass(frozen=True)
class HeldOutScorer:
    """Keeps held_out.jsonl up to date. Each line is computed from the stored rollouts of its step."""

    collector: Collector
    budget: Budget
    tasks: list[Task]

    async def catch_up(self, sampler: Sampler, done: int) -> None:
        """Finish the score of step 0, of any other up to `done` that was begun, and of a finished run's last.

        The sampler must hold the base model, and is left with the weights of step `done`.
        """
        run, settings = self.collector.run, self.collector.settings
        # The validation split's rollouts may be those of `eval.every`, so they don't show a scoring.
        begun = [step for step in range(done + 1) if (run.path / run.step_purpose("test", step)).is_dir()]
        scored = {0, *begun, *run.held_out(), max(done, settings.train.steps)}
        for step in sorted(step for step in {*scored, done} if step <= done):
            is_due = step in scored and self._is_due(step)
            adapter = run.checkpoint(step) if step else settings.init_from
            if is_due and step < done and adapter and not adapter.is_dir():
                _log.info(f"Note: {adapter} is gone, so only step {step}'s finished episodes can be scored.")
                await self.score(step, may_play=False)
                continue
            if adapter and (is_due or step == done):
                await sampler.load(adapter, step)
            if is_due:
                await self.score(step)

    async def score(self, step: int, *, may_play: bool = True) -> None:
        """Score a step's weights, which the sampler must hold.

        With `may_play=False` it needn't, and only finished episodes are judged.
        """
        if not self._is_due(step):
            return
        collector, split = self.collector, self.tasks[0].split
        outcomes = await self._outcomes(step)
        if lacking := sum(not outcome.samples for outcome in outcomes):
            await self.budget.check_scoring(split, step)
            size = f"{len(self.tasks)} × {collector.settings.eval.rollouts} rollouts"
            size += f", of which {lacking} lack a verdict" * (lacking < len(outcomes))
            with console.phase(f"Scoring step {step} on held-out tasks ({size})", len(outcomes)):
                await collector.evaluate(self.tasks, step, only=None if may_play else _is_played)
            outcomes = await self._outcomes(step)
        if score := await self._record(step, outcomes):
            _log.info(f"  held-out reward at step {step}: {score}")

    def _is_due(self, step: int) -> bool:
        if not (self.tasks and self.collector.settings.eval.rollouts):
            return False
        score = self.collector.run.held_out().get(step)
        return score is None or score.failed > 0

    async def _outcomes(self, step: int) -> list[Outcome]:
        run, rollouts = self.collector.run, self.collector.settings.eval.rollouts
        return await asyncio.to_thread(read_outcomes, run, self.tasks, step, rollouts)

    async def _record(self, step: int, outcomes: list[Outcome]) -> HeldOutScore | None:
        if (mean := mean_score(outcomes)) is None:
            return None
        run, settings = self.collector.run, self.collector.settings
        warnings = await asyncio.to_thread(held_out_warnings, run, settings)
        run.add_held_out(score := HeldOutScore(step=step, doubts=warnings, **dict(mean)))
        if not score.failed:  # or else their episodes may still resume
            run.tidy_step(self.tasks[0].split, step)
        return score


def _is_played(folder: RolloutFolder) -> bool:
    return folder.is_played


def unevaluated(settings: Settings, run: RunFolder) -> list[int]:
    """The steps whose validation is due and incomplete, unless their checkpoints were pruned.

    Due are step 0, every `eval.every`th, the last, and any that was begun.
    """
    if not settings.eval.every or settings.train.replay:
        return []
    last = max(settings.train.steps, done := len(run.metrics()))
    begun = [step for step in range(done + 1) if run.evaluation("validation", step).path.is_dir()]
    due = sorted({*range(0, last, settings.eval.every), last, *begun})
    steps = [step for step in due if not 0 < step < done or run.checkpoint(step).exists()]
    return [step for step in steps if not _is_complete(run.evaluation("validation", step))]


def _is_complete(folder: EvaluationFolder) -> bool:
    return folder.results.exists() and folder.read().is_complete


class PeriodicValidation:
    """Evaluates checkpoints on the validation split, in the background of training.

    Only step numbers queue. The weights wait on disk, as checkpoints, which is also how they resume.
    """

    def __init__(
        self,
        collector: Collector,
        freeze: Callable[[Path | None, int], Awaitable[Sampler]],
        budget: Budget,
        tasks: list[Task],
        slots: int,
    ) -> None:
        self._collector, self._freeze, self._budget = collector, freeze, budget
        self._settings, self._run = collector.settings, collector.run
        self._tasks = [task for task in tasks if task.split == "validation"]
        self._to_come = unevaluated(self._settings, self._run)
        self._queue: asyncio.Queue[int] = asyncio.Queue()
        self._unfinished = 0
        share = max(1, int(_SHARE_OF_SLOTS * slots))
        self._limit, self._training_slots = asyncio.Semaphore(share), slots - share

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run evaluations during the block. If it ends, or reaches the cap, wait for the rest."""
        working = asyncio.create_task(self._work())
        done = len(self._run.metrics())
        if done or self._budget.cap is None:  # under a cap the first batch goes alone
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
        """Queue the evaluations that are due up to this step, whose checkpoint is saved."""
        while self._to_come and self._to_come[0] <= step:
            self._queue.put_nowait(self._to_come.pop(0))
            self._unfinished += 1

    async def _finish(self) -> None:
        for _ in range(self._training_slots):
            self._limit.release()
        if self._unfinished:
            with console.phase(f"Waiting for evaluations ({self._unfinished} to go)"):
                await self._queue.join()

    async def _work(self) -> None:
        while True:
            step = await self._queue.get()
            try:
                message = await self._evaluate(step)
            except Exception as error:  # none is worth stopping training for
                cause = str(error) if isinstance(error, FaradayError | SamplerError) else repr(error)
                message = f"FAILED. {cause}"
            _log.info(f"  validation of step {step}: {message}")
            self._unfinished -= 1
            self._queue.task_done()

    async def _evaluate(self, step: int) -> str:
        settings, train = self._settings, self._settings.train
        adapter = self._run.checkpoint(step) if step else settings.init_from
        batches = len(self._tasks) * settings.eval.rollouts / (train.tasks_per_step * train.group_size)
        async with self._budget.reserve(self._run.step_purpose("validation", step), batches):
            collector = replace(self._collector, sampler=await self._freeze(adapter, step))
            # After the batches that this version admits, and before later ones.
            priority = step + train.staleness + 1
            await collector.evaluate(self._tasks, step, background=(self._limit, priority))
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
        spec = PolicySpec(agent, run_lineage(run).whole)
        evaluation = read_evaluation(settings, spec, self._tasks, f"{run.path.name} step {step}", run)
        publish(run.evaluation("validation", step), evaluation)
        if evaluation.is_complete:  # or else their episodes may still resume
            run.tidy_step("validation", step)
        return score_text(evaluation)
