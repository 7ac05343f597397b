"""Checks Harbor tasks with no model: each one's own solution and an empty attempt, played as rollouts are."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from faraday import console
from faraday.cluster.node import Node
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.envs.harbor.solutions import CommandPolicy, SolutionScenario, has_solution, solution_policy
from faraday.envs.harbor.task import HarborTask
from faraday.sandbox import SandboxError, SandboxLost
from faraday.session.preflight import check_rollouts
from faraday.session.prepare import local_node, prepare
from faraday.store.rollout import Rollout, RolloutFolder
from faraday.store.verdict import HEADLINE

Attempt = Literal["solution", "empty"]


class Trial(BaseModel):
    task: str
    attempt: Attempt
    scores: dict[str, float] = {}
    """Empty if the machine failed."""
    details: str
    """The solution's output and the verifier's, or the failure."""
    seconds: float

    @property
    def score(self) -> float | None:
        return self.scores.get(HEADLINE)

    @property
    def is_sound(self) -> bool:
        """Whether a solution got something, or an empty attempt nothing."""
        return self.score is not None and (self.score > 0) == (self.attempt == "solution")


async def check_tasks(settings: Settings, attempts: Sequence[Attempt], parallel: int) -> list[Trial]:
    tasks = load_env(settings).checked_tasks
    check_rollouts(settings, tasks, ())
    wanted = [(task, kind) for task in tasks for kind in attempts if kind == "empty" or has_solution(task)]
    room = asyncio.Semaphore(parallel)

    async def play(task: HarborTask, attempt: Attempt) -> Trial:
        async with room:
            trial = await _play(node, task, attempt)
        console.advance()
        return trial

    async with local_node(settings) as node:
        await prepare(node, tasks, ())
        with console.phase(f"Playing {len(wanted)} trials", len(wanted)):
            plays = [asyncio.create_task(play(*each)) for each in wanted]
            try:
                return await asyncio.gather(*plays)
            finally:
                for each in plays:
                    each.cancel()
                await asyncio.gather(*plays, return_exceptions=True)


async def _play(node: Node, task: HarborTask, attempt: Attempt) -> Trial:
    folder, began = RolloutFolder(node.run.path / task.id / attempt), time.monotonic()
    scenario, policy = node.env.new_scenario(task), CommandPolicy()
    if attempt == "solution":
        scenario, policy = SolutionScenario(task, node.settings), solution_policy(task)
    try:
        async with node.slots.lease(0, task.sandbox_resources().gpus) as gpu:
            submission = await node.runner.run(scenario, policy, folder, gpu=gpu)
        rollout = await node.judge(submission, folder)
    except (SandboxError, SandboxLost) as error:
        rollout = Rollout(failure=str(error))
    said = (
        [result.content for turn in rollout.episode.turns for result in turn.results]
        if rollout.episode
        else []
    )
    said += [verdict.reasons[HEADLINE] for verdict in rollout.verdicts] or [str(rollout.failure)]
    scores = dict(rollout.verdicts[0].scores) if rollout.verdicts else {}
    seconds = time.monotonic() - began
    return Trial(task=task.id, attempt=attempt, scores=scores, details="\n\n".join(said), seconds=seconds)
