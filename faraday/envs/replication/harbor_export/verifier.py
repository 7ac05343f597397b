"""The program in an exported task's verifier. It has the attempt judged, and writes the reward.

Where Faraday would give no reward, it writes none and fails.
"""

import asyncio
import hashlib
import json
import sys
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from faraday.config.settings import Settings
from faraday.envs.replication.env import PAPER_FILES, choose_judge, read_plot
from faraday.envs.replication.harbor_export.trajectory import read_turns
from faraday.envs.replication.harbor_export.user_sandbox import UserSandboxes
from faraday.envs.replication.harbor_export.verifier_config import (
    CONFIG,
    RUBRIC,
    TASK,
    TESTS,
    TRAJECTORY,
    VERIFIER_LOGS,
    VerifierConfig,
)
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.gateway.server import Gateway
from faraday.judge.ensemble import JudgeConfig, JudgeEnsemble
from faraday.judge.rubrics import read_rubric
from faraday.sandbox import Limits, Sandbox, ToolError, scratch_folder
from faraday.store.episode import Ending, Episode, Message
from faraday.store.ledger import Ledger
from faraday.store.rollout import Rollout, Submission, read_workspace
from faraday.store.verdict import DIMENSIONS, mean_scores


async def judge_attempt(config: VerifierConfig, scratch: Path) -> Rollout:
    settings = Settings.model_validate(config.settings)
    judge, judge_config, wanted = choose_judge(settings), JudgeConfig.of(settings), settings.sandbox
    if judge.uses_model:
        judge_config.endpoint.key()
    sandboxes = UserSandboxes(Limits(processes=wanted.processes, file_mb=wanted.file_mb, threads=wanted.cpus))
    async with sandboxes.fresh() as sandbox:
        try:
            submission = await _collect(sandbox, config, wanted.archive_mb)
        except ToolError as error:
            return Rollout(failure=f"its workspace can't be read: {error}", broke_judge=True)

    # A sample that waited for another's rerun would lose that time from its own.
    one_at_a_time = asyncio.Lock()

    def slot() -> AbstractAsyncContextManager[None]:
        return nullcontext() if judge.uses_model else one_at_a_time

    ledger = Ledger(VERIFIER_LOGS / "ledger")
    gateway = Gateway(scratch / "gateway.sock", ledger, settings.api, *settings.run.limits)
    ensemble = JudgeEnsemble(judge, judge_config, sandboxes, gateway, _restore_nothing)
    async with gateway.serving():
        return await ensemble.score(submission, slot, f"harbor/{submission.task.id}/")


async def _collect(sandbox: Sandbox, config: VerifierConfig, archive_mb: int) -> Submission[FigureTask]:
    task = FigureTask.model_validate({**config.task, "folder": TESTS / TASK})
    files = await read_plot(sandbox)
    archive = await sandbox.archive(limit=archive_mb << 20, exclude=PAPER_FILES)
    *turns, last = read_turns(TRAJECTORY)
    # A judge isn't shown the materials unless a turn changed them, and ATIF doesn't say what a turn changed.
    edited = [
        entry.path
        for entry in read_workspace(archive.data)
        if config.materials.get(entry.path) != hashlib.sha256(entry.content).hexdigest()
        and entry.path in (*config.materials, "coding_agent.py")
    ]
    episode = Episode(
        task_id=task.id,
        split=task.split,
        prompt=[Message(role="user", content=config.instruction)],
        turns=[*turns, last.model_copy(update={"changed_files": edited})],
        ending=Ending.FINISHED,
        seconds=last.seconds,
    )
    rubric = read_rubric(TESTS / RUBRIC) if (TESTS / RUBRIC).exists() else None
    return Submission(task, episode, archive.data, files, archive.omitted, rubric=rubric)


async def _restore_nothing(submission: Submission, sandbox: Sandbox) -> None:
    """Only an agent judge asks for a workspace to be restored."""


def rewards_of(rollout: Rollout) -> dict[str, float]:
    """The headline and the five scores. Breaking the judge scores 0, and a fault of the host raises."""
    if rollout.reward is not None:
        return {"reward": rollout.reward, **mean_scores(verdict.scores for verdict in rollout.verdicts)}
    if rollout.broke_judge:
        return dict.fromkeys(("reward", *DIMENSIONS), 0.0)
    raise FaradayError(str(rollout.failure))


def main() -> None:
    config = VerifierConfig.model_validate_json((TESTS / CONFIG).read_bytes())
    try:
        with scratch_folder() as scratch:
            rollout = asyncio.run(judge_attempt(config, scratch))
        rewards = json.dumps(rewards_of(rollout))
    except FaradayError as error:
        sys.exit(f"No reward: {error}")
    verdicts = [verdict.model_dump(mode="json") for verdict in rollout.verdicts]
    (VERIFIER_LOGS / "verdicts.json").write_text(json.dumps(verdicts, indent=2))
    (VERIFIER_LOGS / "reward.json").write_text(rewards)
    print(f"Scored 0, since {rollout.failure}" if rollout.broke_judge else rewards)


if __name__ == "__main__":
    main()
