"""A training run as a library: the public calls that `faraday train` and a user's own loop are made of."""

import asyncio
import gc
import logging
import math
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self, SupportsFloat

from faraday import console
from faraday.algorithm import Advantage, Loss, Reward
from faraday.config.resolve import resolve
from faraday.config.settings import Settings
from faraday.config.user_code import read_again, read_code
from faraday.envs.base import Env, load_env
from faraday.errors import FaradayError
from faraday.session.alarm import check_health
from faraday.session.checkpoints import prune
from faraday.session.credit import LearningRule, assign_credit
from faraday.session.dynamic_sampling import fill_batch
from faraday.session.judge_change import has_judge_changed
from faraday.session.launch import open_run
from faraday.session.metrics import latest_rewards, rollout_metrics, step_line
from faraday.session.pipeline import StartPipeline, Supervisor, Update
from faraday.session.plugins import store_code
from faraday.session.provenance import users_files
from faraday.store.rollout import Group
from faraday.store.run_folder import Metrics, RolloutCredit, RunFolder, StepCredit
from faraday.store.task import Task
from faraday.trainer.spec import ScoredSequence

_log = logging.getLogger(__name__)

_NON_FINITE = "loss/non_finite_tokens"
_NO_UPDATE = {"optim/skipped": 1.0, "optim/updates": 0.0, "tokens/policy": 0.0, "time/train": 0.0}


@dataclass
class Batch:
    """One step's judged rollouts, in a group for each task."""

    step: int  # from 1
    groups: list[Group]
    _rule: LearningRule
    _began: float
    _metrics: Metrics
    _collect: Callable[[Sequence[Task], str], Awaitable[list[Group]]]
    _credit: dict[str, list[RolloutCredit | None]] = field(default_factory=dict)
    _collected: set[tuple[str, str]] = field(default_factory=set)  # keys with task ids

    async def collect(self, tasks: Sequence[Task], *, key: str) -> list[Group]:
        """Play and judge a further group for each of these training tasks. Add to `groups` what you train on.

        `key` names the call within this step, so that a resumed run finds these rollouts again.
        """
        return await self._collect(tasks, key)

    async def sequences(
        self, *, reward: Reward | None = None, advantage: Advantage | None = None
    ) -> list[ScoredSequence]:
        """Each rollout's tokens with their advantages. A function that isn't given is the settings' own."""
        rule = replace(
            self._rule, reward=reward or self._rule.reward, advantage=advantage or self._rule.advantage
        )
        sequences, metrics, self._credit = await asyncio.to_thread(assign_credit, self.groups, rule)
        self._metrics |= metrics
        return sequences


class SessionTrainer:
    """The policy's trainer. It keeps the updates since the last commit, to repeat them if a rank dies."""

    def __init__(self, supervisor: Supervisor, loss: Loss, open_batch: Callable[[], Batch | None]) -> None:
        self._supervisor, self._loss, self._open_batch = supervisor, loss, open_batch
        self._updates: list[Update] = []
        self._metrics = _NO_UPDATE
        self._stepping = asyncio.Lock()

    async def step(self, sequences: Sequence[ScoredSequence], *, loss: Loss | None = None) -> Metrics:
        """One optimiser step. Returns its metrics."""
        from faraday.cluster.trainers import snapshot  # it imports Ray, whose environment is set by now

        update = Update(list(sequences), snapshot(loss or self._loss))
        async with self._stepping:
            if (batch := self._open_batch()) is None:  # a resumed run would lose this update, or repeat it
                raise FaradayError(
                    "trainer.step() must come after a batch is yielded, and before its commit."
                )
            return await self._apply(update, batch)

    async def _apply(self, update: Update, batch: Batch) -> Metrics:
        updates = [*self._updates, update]
        began, earlier = time.monotonic(), self._metrics
        metrics = await self._supervisor.run(lambda pipeline: pipeline.train(updates))
        if taken := [name for name in metrics if _is_reserved(name, batch)]:
            raise FaradayError(
                f"The loss {update.loss} returns the metric {taken[0]}, which is one of Faraday's own. "
                "Give yours another name."
            )
        made = earlier["optim/updates"] + (not metrics["optim/skipped"])
        self._updates = updates
        self._metrics = (earlier if made and metrics["optim/skipped"] else metrics) | {
            "optim/updates": made,
            _NON_FINITE: earlier.get(_NON_FINITE, 0) + metrics.get(_NON_FINITE, 0),
            "time/train": earlier["time/train"] + time.monotonic() - began,
        }
        return dict(metrics)

    async def _save(self) -> Metrics:
        """Write the next checkpoint. Returns the metrics of the last update in it."""
        async with self._stepping:
            await self._supervisor.run(lambda pipeline: pipeline.save(self._updates))
            metrics, self._updates, self._metrics = self._metrics, [], _NO_UPDATE
        return metrics


class Session:
    """A run that is checked, started and resumed on entering, and leaves nothing running on exit.

    `settings` are the `key=value` words of `faraday train`. See docs/extending.md.
    """

    trainer: SessionTrainer

    def __init__(self, settings: Settings | Sequence[str]) -> None:
        console.log_to_stdout()
        self._scripts: list[Path] = []
        if not isinstance(settings, Settings):
            settings = resolve(settings, needs_folder=True)
            if script := getattr(sys.modules["__main__"], "__file__", None):
                self._scripts = [path for path in [Path(script).absolute()] if path.is_file()]
        self.settings = settings
        self.history: list[Metrics] = []  # of each committed step, also from before this session
        self._run = RunFolder(settings.run.folder)
        self._rule = LearningRule.of(settings)
        self._batch: Batch | None = None  # the one that is waiting for its commit

    @property
    def tasks(self) -> list[Task]:
        """The environment's tasks, of every split."""
        return self._env.checked_tasks

    @cached_property
    def _env(self) -> Env:
        return load_env(self.settings)

    @cached_property
    def _train(self) -> set[Task]:
        return {task for task in self.tasks if task.split == "train"}

    async def __aenter__(self) -> Self:
        read_again(users_files(self.settings))
        for script in self._scripts:  # so that the trainer can import a loss from a module beside it
            read_code(script)
        async with AsyncExitStack() as stack:
            self._supervisor = Supervisor(await stack.enter_async_context(self._open()), self._run)
            await self._supervisor.start()
            stack.push_async_exit(self._leave)
            self.trainer = SessionTrainer(self._supervisor, self._rule.loss, lambda: self._batch)
            self.history = self._run.metrics()
            self._resumed_at = len(self.history)
            self._code = store_code(self._run, [*users_files(self.settings), *self._scripts])
            self._stack = stack.pop_all()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: object
    ) -> None:
        await self._stack.__aexit__(kind, error, error.__traceback__ if error else None)

    async def batches(self) -> AsyncIterator[Batch]:
        """Each remaining step's batch, in order. Later ones are played meanwhile, up to `train.staleness`."""
        check_health(self.settings, self.history, self._resumed_at)
        latest = latest_rewards(self.history)
        gc.freeze()  # or each full collection would stop the loop to walk all that was imported
        while len(self.history) < self.settings.train.steps:
            if self._batch:
                raise FaradayError(
                    f"Step {self._batch.step} was never committed. Call `await session.commit(batch)` for "
                    "each batch, also for one that you don't train on."
                )
            began = time.monotonic()
            groups = await self._supervisor.run(lambda pipeline: pipeline.next_groups(self.history))
            metrics = rollout_metrics(groups, len(self.history), latest)
            if self.settings.train.extra_groups:  # after the metrics, which would be biased by it
                fill = partial(fill_batch, tasks=list(self._train), scheduled=groups)
                groups, counts = await self._supervisor.run(fill)
                metrics |= counts
            metrics["time/wait"] = time.monotonic() - began
            self._batch = Batch(
                len(self.history) + 1, list(groups), self._rule, began, metrics, self._collect
            )
            yield self._batch

    async def commit(self, batch: Batch, metrics: Mapping[str, SupportsFloat] = {}) -> None:
        """Finish the step: its checkpoint, then its line of metrics, then the sampler's new weights.

        The line has Faraday's own metrics and these. Until it's written, a resumed run repeats the step.
        """
        if batch is not self._batch:
            raise FaradayError(f"Step {batch.step} has been committed already.")
        given, run, step = _checked(metrics, batch), self._run, batch.step
        line = {"step": step, **batch._metrics, **await self.trainer._save()}
        line |= await self._supervisor.run(lambda pipeline: pipeline.budget.metrics(step))
        line |= given | {"step": step, "time/step": time.monotonic() - batch._began}
        await asyncio.to_thread(run.save_credit, step, StepCredit(code=self._code, tasks=batch._credit))
        await asyncio.to_thread(run.finish_step, line)
        self.history.append(line)
        self._batch = None
        # On the bar, a step counts as much as its rollouts do.
        console.advance(int(line["rollouts/judged"] + line["rollouts/failed"]))
        _log.info(step_line(line, self.settings.train.steps))
        check_health(self.settings, self.history, self._resumed_at)

        await self._supervisor.run(lambda pipeline: pipeline.advance(step))
        await asyncio.to_thread(run.tidy_step, "train", step)
        await asyncio.to_thread(prune, self.settings, run, self.history)

    async def _collect(self, tasks: Sequence[Task], key: str) -> list[Group]:
        if self._batch is None:
            raise FaradayError("batch.collect() must come before the batch's commit.")
        if unknown := [task for task in tasks if not isinstance(task, Task) or task not in self._train]:
            raise FaradayError(
                f"batch.collect() takes training tasks from session.tasks, not {unknown[0]!r:.80}."
            )
        # A repeat would get the same rollouts again, and they would be trained on twice.
        if len(asked := {(key, task.id) for task in tasks} - self._batch._collected) < len(tasks):
            raise FaradayError(
                "batch.collect() takes each task once. For a second group, call it with another key."
            )
        self._batch._collected |= asked
        return await self._supervisor.run(lambda pipeline: pipeline.more_groups(tasks, key)) if tasks else []

    def _open(self) -> AbstractAsyncContextManager[StartPipeline]:
        return open_run(self.settings)

    async def _leave(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error:
            await self._supervisor.abort(error)
            return
        await self._supervisor.finish()
        # Workers read the judge's prompts as they go, so after an edit the scores are made again.
        while len(self.history) >= self.settings.train.steps and has_judge_changed(self.settings):
            await self._supervisor.finish()


def _is_reserved(name: str, batch: Batch) -> bool:
    return name in batch._metrics or name.startswith(("cost/", "task_reward/"))


def _checked(metrics: Mapping[str, SupportsFloat], batch: Batch) -> Metrics:
    for name, value in metrics.items():
        if not (isinstance(name, str) and isinstance(value, SupportsFloat) and math.isfinite(value)):
            raise FaradayError(f"The metric {name!r} is {value!r:.80}. Give commit finite numbers by name.")
        if _is_reserved(name, batch):
            raise FaradayError(f"The metric {name} is one of Faraday's own. Give yours another name.")
    return {name: float(value) for name, value in metrics.items()}
