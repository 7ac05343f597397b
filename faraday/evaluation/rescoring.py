"""Judging without playing: a run's stored rollouts, again."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from faraday import console, shipped
from faraday.cluster.node import Node
from faraday.config.endpoints import Role
from faraday.config.resolve import to_yaml
from faraday.config.settings import Settings
from faraday.config.user_code import with_imports
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.judge.rubrics import read_rubric
from faraday.session.budget import RolloutBudget
from faraday.session.concurrency import all_of
from faraday.session.plan.cost import check_cap, rollouts_estimate
from faraday.session.preflight import check_rollouts, effective_cap
from faraday.session.prepare import find_rubrics, local_node, prepare
from faraday.session.provenance import users_files
from faraday.store.files import write_atomically
from faraday.store.rollout import Rollout, RolloutFolder
from faraday.store.run_folder import RunFolder, input_hashes
from faraday.store.task import Task, content_hash

_log = logging.getLogger(__name__)

_UNHASHED = {"key_env", "price"}


def judge_name(settings: Settings, material: str = "") -> str:
    """A name that changes with the judge's settings, code and prompts, and with the `material` to judge."""
    unhashed = _UNHASHED | settings.judge.unhashed
    roles = [role.model_dump(mode="json", exclude=unhashed) for role in (settings.judge, settings.rubric)]
    digest = hashlib.sha256(json.dumps([roles, material]).encode())
    own = with_imports(users_files(settings, ("env", "judge", "rubric")))
    for file in [*own, *sorted(shipped.JUDGE_PROMPTS.glob("*.md"))]:
        digest.update(file.read_bytes() if file.is_file() else b"")
    name = settings.judge.name if settings.is_replication else settings.env.name
    digest.update(b"" if settings.is_replication else settings.env.model_dump_json().encode())
    return f"{name.rpartition(':')[2].lower()}-{digest.hexdigest()[:6]}"


async def prepare_judge(
    node: Node, tasks: Sequence[Task], roles: Collection[Role], material: str = ""
) -> None:
    """Make the judge ready, unless `run.dir` holds verdicts that it would not have given."""
    run, name = node.run, judge_name(node.settings, material)
    stamp = run.path / "judge.txt"
    refusal = "{} holds verdicts from {}. Give these a new --name or --out."
    if stamp.exists() and stamp.read_text().strip() != name:
        raise FaradayError(refusal.format(run.path, "another judge, or from other prompts or probes"))
    write_atomically(run.config, to_yaml(node.settings))
    write_atomically(stamp, f"{name}\n")
    if node.env.judge.uses_rubric:
        for task, rubric in zip(tasks, await find_rubrics(node, tasks), strict=True):
            if (used := run.rubric(task.id)).exists() and read_rubric(used) != read_rubric(rubric):
                raise FaradayError(refusal.format(run.path, f"before {rubric} was changed"))
    await prepare(node, tasks, roles)


@dataclass(frozen=True)
class Rescored:
    folder: RolloutFolder
    before: float | None
    after: float | None
    failure: str | None


async def rescore(settings: Settings, run: RunFolder, folders: Iterable[RolloutFolder]) -> list[Rescored]:
    """Judge stored rollouts again. `run.dir` is the scoring's own folder, and gives it its name."""
    tasks = load_env(settings).checked_tasks
    source = settings.tasks.folder if settings.is_replication else settings.env.name
    if run.provenance.exists() and input_hashes(run)["tasks"] != content_hash(tasks):
        _log.info(f"Note: {source} has changed since the run was started.")
    work = _with_tasks(folders, {task.id: task for task in tasks}, source)
    needed = list(dict.fromkeys(work.values()))
    check_rollouts(settings, needed, ["judge"])
    check_cap(settings, rollouts_estimate(settings, ["judge"], len(work), needed))
    with RunFolder(settings.run.folder).claimed("scoring", "--name"):
        async with local_node(settings) as node:
            await prepare_judge(node, needed, ["judge"])
            in_memory = asyncio.Semaphore(settings.rollout.slots)  # a run's workspaces don't all fit
            rollout_budget = RolloutBudget(node.run, effective_cap(settings, ["judge"]), "scoring")
            name = settings.run.folder.name

            async def score(folder: RolloutFolder) -> Rescored:
                async with in_memory:
                    if not (rollout := folder.read(name)).verdicts:
                        judge = partial(judge_once, node, folder, work[folder], name)
                        rollout = await rollout_budget.spend(folder, judge)
                console.advance()
                return Rescored(folder, folder.read().reward, rollout.reward, rollout.failure)

            with console.phase(f"Scoring {len(work)} rollouts", len(work)):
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
