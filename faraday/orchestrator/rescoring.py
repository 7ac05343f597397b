"""Scoring a run's stored rollouts again. The earlier verdicts stay as they are."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from faraday.cluster.node import Node
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.orchestrator.allowance import Allowance
from faraday.orchestrator.judge_identity import seat_judge
from faraday.orchestrator.plan.estimate import check_cap, rollouts_estimate
from faraday.orchestrator.preflight import check_rollouts, effective_cap
from faraday.orchestrator.preparing import all_of, local_node
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.stored import input_hashes
from faraday.records.rollout import Rollout, RolloutFolder
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task, content_hash


@dataclass(frozen=True)
class Rescored:
    folder: RolloutFolder
    before: float | None
    after: float | None
    failure: str | None


async def rescore(
    settings: Settings, run: RunFolder, folders: Iterable[RolloutFolder], progress: Progress
) -> list[Rescored]:
    """`run.dir` is the scoring's own folder, and its name is the scoring's."""
    tasks = load_env(settings).checked_tasks
    source = settings.tasks.folder if settings.is_replication else settings.env.name
    if run.provenance.exists() and input_hashes(run)["tasks"] != content_hash(tasks):
        progress.say(f"Note: {source} has changed since the run was started.")
    work = _with_tasks(folders, {task.id: task for task in tasks}, source)
    needed = list(dict.fromkeys(work.values()))
    check_rollouts(settings, needed, ["judge"])
    check_cap(settings, rollouts_estimate(settings, ["judge"], len(work), needed), progress.say)
    with RunFolder(settings.run.folder).claimed("scoring", "--name"):
        async with local_node(settings) as node:
            await seat_judge(node, needed, progress)
            in_memory = asyncio.Semaphore(settings.rollout.slots)  # a run's workspaces don't all fit
            allowance = Allowance(node.run, effective_cap(settings, ["judge"]), "scoring")
            name = settings.run.folder.name

            async def score(folder: RolloutFolder) -> Rescored:
                async with in_memory:
                    if not (rollout := folder.read(name)).verdicts:
                        judge = partial(judge_once, node, folder, work[folder], name)
                        rollout = await allowance.spend(folder, judge)
                progress.advance()
                return Rescored(folder, folder.read().reward, rollout.reward, rollout.failure)

            with progress.phase(f"Scoring {len(work)} rollouts", len(work)):
                return await all_of(map(score, work))


async def judge_once(node: Node, folder: RolloutFolder, task: Task, scoring: str | None) -> Rollout:
    if (stored := folder.read(scoring)).verdicts:
        return stored
    submission = folder.read_submission(task)
    assert submission, "only finished episodes are scored"
    if scoring:
        folder = replace(folder, samples_name=f"samples.{scoring}.json")
    rollout = await node.judge(submission, folder, keep=True)
    if rollout.verdicts:
        folder.save_verdicts(rollout.verdicts, scoring)
        (folder.path / folder.samples_name).unlink(missing_ok=True)
    return rollout


def _with_tasks(
    folders: Iterable[RolloutFolder], tasks: dict[str, Task], task_set: Path | str
) -> dict[RolloutFolder, Task]:
    work = {}
    for folder in folders:
        if episode := folder.read().episode:
            if episode.task_id not in tasks:
                raise FaradayError(
                    f"{task_set} has no task {episode.task_id}. Give the run's set as tasks.path=."
                )
            work[folder] = tasks[episode.task_id]
    return work
