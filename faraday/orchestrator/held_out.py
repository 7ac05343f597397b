"""The score on tasks that the run never trains on: before training, after it, and again on resuming."""

import asyncio
from dataclasses import dataclass

from faraday.orchestrator.collector import Collector
from faraday.orchestrator.evaluating.results import read_outcomes
from faraday.orchestrator.lineage import held_out_doubts
from faraday.orchestrator.purse import Purse
from faraday.records.evaluation import Outcome, mean_score
from faraday.records.held_out import HeldOutScore
from faraday.records.rollout import RolloutFolder
from faraday.records.task import Task
from faraday.sampler.protocol import Sampler


@dataclass(frozen=True)
class HeldOutScorer:
    """Keeps held_out.jsonl up to date. Each line is computed from the stored rollouts of its step."""

    collector: Collector
    purse: Purse
    tasks: list[Task]

    async def catch_up(self, sampler: Sampler, done: int) -> None:
        """Finish the score of step 0, of any other up to `done` that was begun, and of a finished run's last.

        The sampler must hold the base model, and is left with the weights of step `done`.
        """
        run, settings, say = self.collector.run, self.collector.settings, self.collector.progress.say
        # The validation split's rollouts may be those of `eval.every`, so they don't show a scoring.
        begun = [step for step in range(done + 1) if (run.path / run.step_purpose("test", step)).is_dir()]
        scored = {0, *begun, *run.held_out(), max(done, settings.train.steps)}
        for step in sorted(step for step in {*scored, done} if step <= done):
            is_due = step in scored and self._is_due(step)
            adapter = run.checkpoint(step) if step else settings.init_from
            if is_due and step < done and adapter and not adapter.is_dir():
                say(f"Note: {adapter} is gone, so only step {step}'s finished episodes can be scored.")
                await self.score(step, may_play=False)
                continue
            if adapter and (is_due or step == done):
                await sampler.load(adapter, step)
            if is_due:
                await self.score(step)

    async def score(self, step: int, *, may_play: bool = True) -> None:
        """The sampler must hold the step's weights. Without them, only finished episodes can be judged."""
        if not self._is_due(step):
            return
        collector, progress, split = self.collector, self.collector.progress, self.tasks[0].split
        outcomes = await self._outcomes(step)
        if lacking := sum(not outcome.samples for outcome in outcomes):
            await self.purse.check_scoring(split, step)
            size = f"{len(self.tasks)} × {collector.settings.eval.rollouts} rollouts"
            size += f", of which {lacking} lack a verdict" * (lacking < len(outcomes))
            with progress.phase(f"Scoring step {step} on held-out tasks ({size})", len(outcomes)):
                await collector.evaluate(self.tasks, step, only=None if may_play else _is_played)
            outcomes = await self._outcomes(step)
        if score := await self._record(step, outcomes):
            progress.say(f"  held-out reward at step {step}: {score}")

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
        doubts = await asyncio.to_thread(held_out_doubts, run, settings)
        run.add_held_out(score := HeldOutScore(step=step, doubts=doubts, **dict(mean)))
        if not score.failed:  # or else their episodes may yet go on
            run.tidy_step(self.tasks[0].split, step)
        return score


def _is_played(folder: RolloutFolder) -> bool:
    return folder.is_played
