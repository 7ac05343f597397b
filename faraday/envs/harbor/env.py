"""The Harbor environment: each task's instruction in its own container, scored by its own verifier."""

import logging
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

from faraday.config.endpoints import Role
from faraday.config.plugins import HarborSettings
from faraday.config.settings import Settings
from faraday.envs.base import Env
from faraday.envs.harbor import verifier
from faraday.envs.harbor.rewards import NoReward, read_rewards, verifier_scores
from faraday.envs.harbor.startup import start_container
from faraday.envs.harbor.task import HarborTask
from faraday.envs.harbor.task_set import TaskSet, read_task_set
from faraday.errors import FaradayError
from faraday.judge.base import Sitting
from faraday.rollout.scenario import SandboxScenario
from faraday.sandbox import Sandbox, ToolError
from faraday.store.rollout import Submission
from faraday.store.verdict import HEADLINE, Verdict

_log = logging.getLogger(__name__)

_ARTIFACTS, _LEFT_OUT, _VERIFIER = "artifacts.tar.gz", "artifacts_left_out.txt", "verifier.json"
_SCORING_VERSION = "1"  # Raise it when the same verifier's output would get another score.
_QUOTED_CHARS = 4000
_ROOT = (None, "root", 0, "0")  # an image's own user is nearly always root


class HarborScenario(SandboxScenario[HarborTask]):
    def __init__(self, task: HarborTask, settings: Settings) -> None:
        super().__init__(task)
        self._artifact_bytes = settings.sandbox.archive_mb << 20

    def prompt(self) -> str:
        return self.task.instruction

    async def setup(self, sandbox: Sandbox) -> None:
        task = self.task
        await start_container(sandbox, task.id, task.loose_files, task.file.environment.healthcheck)
        try:
            await sandbox.switch_user(task.file.agent.user)
        except ToolError as error:
            raise FaradayError(f"agent.user in the task.toml of {task.id}: {error}") from None

    async def collect(self, sandbox: Sandbox) -> dict[str, bytes]:
        await sandbox.raise_if_disk_full()
        with self.context.clock.paused():  # The task limits these steps itself.
            await verifier.run_collect_hooks(sandbox, self.task)
            if not self.task.file.verifier.is_separate:
                run = await verifier.verify_in_place(sandbox, self.task)
                return {_VERIFIER: run.model_dump_json(indent=1).encode()}
            artifacts = await verifier.take_artifacts(sandbox, self.task, self._artifact_bytes)
        left_out = {_LEFT_OUT: "\n".join(artifacts.omitted).encode()} if artifacts.omitted else {}
        return {_ARTIFACTS: artifacts.data, **left_out}


class Harbor(Env[HarborTask]):
    uses_sandbox = uses_task_images = True

    @property
    def options(self) -> HarborSettings:
        return cast(HarborSettings, self.settings.env)

    def tasks(self) -> list[HarborTask]:
        found = self._task_set
        if found.faults and not (self.options.skip_unsupported and found.tasks):
            lines = [f"  - {name}: {fault}." for name, faults in found.faults.items() for fault in faults]
            fix = ["To play only the others, set env.skip_unsupported=true."] * bool(found.tasks)
            raise FaradayError("\n".join(["These Harbor tasks can't be played:", *lines, *fix]))
        if not found.tasks:
            raise FaradayError("env.only and env.exclude leave no task.")
        return found.tasks

    def scenario(self, task: HarborTask) -> HarborScenario:
        return HarborScenario(task, self.settings)

    async def score(self, submission: Submission[HarborTask], sitting: Sitting) -> Verdict:
        output = ""
        try:
            run = await self._verifier_run(submission, sitting)
            output, rewards = run.output[-_QUOTED_CHARS:], read_rewards(run)
            scores = verifier_scores(run, self.options)
            reason = "The verifier gave " + ", ".join(
                f"{name} = {value:g}" for name, value in rewards.items()
            )
        except NoReward as cause:
            scores, reason = {HEADLINE: 0.0}, f"Zero, because {cause}"
        if left_out := submission.files.get(_LEFT_OUT, b"")[:_QUOTED_CHARS].decode(errors="replace"):
            output += f"\nThese artifacts were links, or didn't fit in sandbox.archive_mb:\n{left_out}"
        return Verdict(
            judge="harbor",
            scores=scores,
            turn_weights=[1.0] * len(submission.episode.turns),
            reasons={HEADLINE: f"{reason}.\n\n{output}".strip()},
        )

    def prepare(self) -> None:
        for name, faults in self._task_set.faults.items():
            _log.warning(f"Skipping {name}: {'; '.join(faults)}.")

    def check(self, roles: Collection[Role]) -> None:
        super().check(roles)
        settings = self.settings
        unusable = {
            "tasks.extra": settings.tasks.extra,
            "tasks.data": settings.tasks.data,
            "sandbox.image": settings.sandbox.image,
            "sandbox.packages": settings.sandbox.packages,
            "eval.commits": settings.eval.commits,
        }
        if keys := [key for key, value in unusable.items() if value]:
            raise FaradayError(f"env=harbor has no use for {' or '.join(keys)}. Leave that unset.")

    def check_splits(self, tasks: Sequence[HarborTask]) -> None:
        super().check_splits(tasks)
        exposed = [
            task.id
            for task in tasks
            if task.split == "train" and not task.file.verifier.is_separate and task.file.agent.user in _ROOT
        ]
        if exposed and not self.options.trust_shared_verifiers:
            raise FaradayError(
                f"In {len(exposed)} training tasks, such as {exposed[0]}, the verifier shares a container "
                "with a policy that may be root, and so can replace bash and write its own reward. Give them "
                "a separate verifier or an agent.user, or set env.trust_shared_verifiers=true."
            )

    def notes(self, tasks: Sequence[HarborTask]) -> list[str]:
        skipped = self._task_set.faults
        notes = [f"These Harbor tasks were skipped: {', '.join(skipped)}."] * bool(skipped)
        narrowed = "With env.narrow_network, a task may have had less of the network than it asks for."
        online = (
            "With sandbox.internet, a policy may download a published task's tests and solution. Put their "
            "hosts, such as github.com and huggingface.co, in sandbox.blocked_hosts."
        )
        sandbox = self.settings.sandbox
        is_open = bool(sandbox.internet and not sandbox.blocked_hosts)
        return notes + [narrowed] * self.options.narrow_network + [online] * is_open

    def shared_files(self) -> list[Path]:
        return [self.settings.tasks.folder]

    def source_hash(self) -> str:
        return _SCORING_VERSION

    @cached_property
    def _task_set(self) -> TaskSet:
        return read_task_set(self.settings.tasks.folder, self.options, self.settings.sandbox)

    async def _verifier_run(
        self, submission: Submission[HarborTask], sitting: Sitting
    ) -> verifier.VerifierRun:
        task, files = submission.task, submission.files
        if _VERIFIER in files:
            return verifier.VerifierRun.model_validate_json(files[_VERIFIER])
        if _ARTIFACTS not in files:
            raise NoReward("the policy left its container in no state to be verified")
        with sitting.clock.paused():  # The task limits its verifier, and judge.minutes doesn't.
            async with sitting.sandbox(task.verifier_resources()) as sandbox:
                return await verifier.verify_artifacts(sandbox, task, files[_ARTIFACTS])
