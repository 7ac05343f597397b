"""One real group, played, judged and trained on, whose figures take the place of assumed ones."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.envs.replication.task_set import INDEX, load_tasks, store_task
from faraday.errors import FaradayError
from faraday.session.loop import launch_training
from faraday.session.plan.workload import Tokens
from faraday.session.provenance import record_settings
from faraday.session.schedule import Schedule
from faraday.store.ledger import Ledger, Spending
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import RunFolder


class Pilot:
    """A run of one step on one task. A replication gets a set of that task alone, to write one rubric."""

    def __init__(self, settings: Settings) -> None:
        if settings.train.replay:
            raise FaradayError("A pilot plays rollouts, and train.replay plays none. Leave one of them out.")
        self._full_settings = settings
        self.folder = Path(f"{settings.run.folder}-pilot")
        self.run = RunFolder(self.folder / "run")
        tasks = {"path": str(self.folder / "tasks"), "extra": ()} if settings.is_replication else {}
        self._settings = settings.in_folder(self.run.path).model_copy(
            update={
                "train": settings.train.model_copy(update={"steps": 1, "tasks_per_step": 1}),
                "eval": settings.eval.model_copy(update={"rollouts": 0}),
                "tasks": settings.tasks.model_copy(update=tasks),
            }
        )

    @property
    def finished(self) -> bool:
        return bool(self.run.metrics())

    def run_pilot(self) -> None:
        """Run the pilot, or resume one that was interrupted."""
        self._check_settings()
        if self._settings.is_replication and not (self._settings.tasks.folder / INDEX).exists():
            self._copy_task()
        launch_training(self._settings)

    def spent(self) -> Spending:
        return Ledger(self.run.ledger).total()

    def measured(self) -> dict[str, Any]:
        """What the finished pilot measured, by the field names of `PlanInputs`."""
        self._check_settings()
        [step], then = self.run.metrics(), read_settings(self.run.config)
        purpose = self.run.step_purpose("train", 1)
        rollouts = [folder.read() for folder in find_rollouts(self.run.path / purpose)]
        episodes = [rollout.episode for rollout in rollouts if rollout.episode]
        turns = [turn for rollout in rollouts for turn in rollout.turn_tokens]
        written, read = sum(len(turn.ids) for turn in turns), sum(len(turn.prompt_ids) for turn in turns)
        slowest = max(episode.seconds for episode in episodes) / 60
        inputs: dict[str, Any] = {
            "episode_tokens": (written + read) / len(episodes),
            "policy_share": written / (written + read),
            "episode_minutes": fmean(episode.seconds for episode in episodes) / 60,
            "slowest_minutes": slowest,
        }
        # The wait for the group is its slowest episode and then its judges, unless it queued or was resumed.
        slots, samples = then.rollout.slots, len(episodes) * then.judge.samples
        judging = (step["time/wait"] / 60 - slowest) / math.ceil(samples / slots)
        if len(episodes) <= slots and 0 < judging <= then.judge.minutes:
            inputs["judge_minutes"] = judging
        if step["tokens/total"]:
            inputs["trainer_rate"] = step["tokens/total"] / step["time/train"] / then.trainer.ranks

        ledger, audits = Ledger(self.run.ledger), sum(len(rollout.audits) for rollout in rollouts)
        for role, spent in (ledger.by_role(purpose) | ledger.by_role("rubrics/")).items():
            if count := {"coder": len(episodes), "judge": samples, "auditor": audits, "rubric": 1}.get(role):
                inputs[f"{role}_tokens"] = _each(spent, count)
        return inputs

    def _check_settings(self) -> None:
        if not self.run.begun:
            return
        try:
            record_settings(self.run, self._settings)  # which, once a run has begun, only compares
        except FaradayError as error:
            raise FaradayError(f"{error}\nFor a new pilot, delete {self.folder}.") from None

    def _copy_task(self) -> None:
        tasks = [task for task in load_tasks(self._full_settings.tasks.folder) if task.split == "train"]
        [task] = Schedule(tasks, 1, self._full_settings.seed).batch(0)
        files = {file.name: file.read_bytes() for file in task.folder.iterdir() if file.is_file()}
        copy = task.model_copy(update={"folder": self._settings.tasks.folder / task.id})
        try:
            store_task(copy, files, replace=True)
        except OSError as error:
            raise FaradayError(
                f"The pilot can't use {self.folder}: {error.strerror}. Move run.dir."
            ) from None


def _each(spent: Spending, count: int) -> Tokens:
    counts = spent.input_tokens, spent.cached_tokens, spent.output_tokens, spent.cache_write_tokens
    return Tokens(*(tokens / count for tokens in counts))
