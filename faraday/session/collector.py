"""Getting rollouts from the workers: a batch's groups for training, and the rollouts of an evaluation.

Nothing here has a deadline. Only a worker can tell a rollout's own time from queues and outages, so it is
the worker that gives up on one that hangs.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from faraday import console
from faraday.cluster.node import RolloutRequest, Workers
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.judge.ensemble import SCORED_ZERO, zero_verdict
from faraday.sampler.protocol import Sampler
from faraday.session.audits import audit_group, random_audits
from faraday.session.concurrency import all_of
from faraday.session.results import read_failure
from faraday.store.rollout import Group, Rollout, RolloutFolder
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Collector:
    """Requests rollouts from the workers, and reuses those that the run has stored."""

    settings: Settings
    run: RunFolder
    workers: Workers
    sampler: Sampler | None

    async def collect(self, tasks: Sequence[Task], step: int, group_size: int, first: int = 0) -> list[Group]:
        """A group for each task of a training batch. Rollouts that failed are in it, with no reward."""
        groups = await all_of(self._group(task, step, range(first, first + group_size)) for task in tasks)
        self._report_failures([each.failure for group in groups for each in group.rollouts], f"step {step}")
        return [self._penalise_broken_judge(group, step) for group in groups]

    def key_number(self, step: int, key: str) -> int:
        """Which of the step's `batch.collect` calls has this key, from 1."""
        if key not in self.run.collect_keys(step):
            self.run.add_collect_key(step, key)
        return self.run.collect_keys(step).index(key) + 1

    async def evaluate(
        self,
        tasks: Sequence[Task],
        step: int,
        *,
        background: tuple[asyncio.Semaphore, int] | None = None,
        only: Callable[[RolloutFolder], bool] | None = None,
    ) -> None:
        """Get a verdict for each of `eval.rollouts` rollouts a task that lacks one. The folders keep them.

        Beside training, `background` is the bound on rollouts at once and their priority.
        """
        limit, priority = background or (nullcontext(), step)

        async def failure_of(task: Task, index: int) -> str | None:
            """Run one rollout, and return only its failure, so that episodes don't stay in memory."""
            folder = self.run.rollout(task.split, step, task.id, index)
            if only and not only(folder):
                return None
            async with limit:
                earlier = read_failure(folder)
                rollout = await self._rollout(task, step, index, priority)
            if rollout.broke_judge:
                folder.save_failure(f"{SCORED_ZERO}{rollout.failure}")
            elif rollout.failure and earlier.startswith(SCORED_ZERO):  # an outage doesn't lift its zero
                folder.save_failure(earlier)
            if not background:
                console.advance()
            return rollout.failure

        indexes = range(self.settings.eval.rollouts)
        failures = await all_of(failure_of(task, index) for index in indexes for task in tasks)
        self._report_failures(failures, f"the {tasks[0].split} split at step {step}")

    async def _group(self, task: Task, step: int, indexes: range) -> Group:
        async def counted(index: int) -> Rollout:
            rollout = await self._rollout(task, step, index, priority=step)
            console.advance()
            return rollout

        async def audit(place: int, at_random: bool) -> Rollout:
            folder = self.run.rollout(task.split, step, task.id, indexes[place])
            job = RolloutRequest(task, folder, seed="", audit="random" if at_random else "chosen")
            return await self.workers.roll_out(job, None)

        rollouts = await all_of(map(counted, indexes))
        if (auditor := self.settings.auditor).enabled:
            seed = f"{self.settings.seed}/{step}/{task.id}/{indexes.start}"
            rollouts = await audit_group(
                rollouts, random_audits(len(indexes), auditor.random_share, seed), audit
            )
        return Group(task, rollouts, indexes.start)

    def _penalise_broken_judge(self, group: Group, step: int) -> Group:
        """Give a rollout that broke the judge zero, so that doing so never pays."""
        rollouts = list(group.rollouts)
        for index, rollout in enumerate(rollouts):
            if rollout.broke_judge and group.rewards:
                rollouts[index] = Rollout(rollout.episode, [zero_verdict(group, rollout)])
                self.run.rollout("train", step, group.task.id, group.first_index + index).save_verdicts(
                    rollouts[index].verdicts
                )
        return Group(group.task, rollouts, group.first_index)

    async def _rollout(self, task: Task, step: int, index: int, priority: int) -> Rollout:
        folder = self.run.rollout(task.split, step, task.id, index)
        # It may have been finished before the run was interrupted.
        if folder.read_verdicts() and (stored := await asyncio.to_thread(folder.read)).verdicts:
            return stored
        job = RolloutRequest(
            task, folder, seed=f"{self.settings.seed}/{step}/{task.id}/{index}", priority=priority
        )
        return await self.workers.roll_out(job, self.sampler)

    def _report_failures(self, failures: Sequence[str | None], purpose: str) -> None:
        """Log the commonest failure, or raise if too many failed.

        `failures` has an entry for each rollout.
        """
        causes = Counter(filter(None, failures))
        if not (failed := causes.total()):
            return
        cause, count = causes.most_common(1)[0]
        message = f"{failed} of {len(failures)} rollouts for {purpose} got no verdict. For {count}: {cause}"
        if failed > self.settings.run.max_failure_rate * len(failures) or failed == len(failures):
            raise FaradayError(
                f"{message}\nThat is past run.max_failure_rate. Fix it, and the same command resumes."
            )
        _log.warning(f"  {message}")
