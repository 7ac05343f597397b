"""Runs a task's tests: in the policy's container, or on its artifacts in a fresh one."""

import io
import shlex
import tarfile
from collections.abc import Mapping

from pydantic import BaseModel

from faraday.envs.harbor.startup import ARTIFACTS, VERIFIER_LOGS, start_container, upload
from faraday.envs.harbor.task import HarborTask
from faraday.sandbox import Archive, Sandbox

_TESTS = "/tests"
_REWARD_FILES = ("reward.json", "reward.txt")  # the first that exists counts
_REWARD_BYTES = 1 << 20
_OUTPUT_CHARS = 20_000


class VerifierRun(BaseModel):
    """What a verifier left, before any of it is interpreted."""

    output: str
    exit_code: int | None
    timed_out: bool
    reward_file: str | None = None
    reward_text: str = ""
    other_reward_text: str | None = None  # of a reward.txt beside a reward.json


def with_variables(command: str, variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items()) + command


async def run_collect_hooks(sandbox: Sandbox, task: HarborTask) -> None:
    """One that fails leaves its files missing, which is for the verifier to score."""
    for hook in task.file.verifier.collect:
        await sandbox.switch_user(hook.user)
        await sandbox.run(hook.command, timeout=hook.timeout_sec)
    await sandbox.stop_processes()


async def take_artifacts(sandbox: Sandbox, task: HarborTask, limit: int) -> Archive:
    await sandbox.switch_user("root")
    paths = {ARTIFACTS: (), **{artifact.source: artifact.exclude for artifact in task.file.artifacts}}
    return await sandbox.pack_paths(paths, limit=limit)


async def verify_in_place(sandbox: Sandbox, task: HarborTask) -> VerifierRun:
    """For a sandbox in which nothing of the policy's runs any more."""
    run = await _run_tests(sandbox, task)
    await sandbox.empty_folder(_TESTS)  # or they would be stored with a workspace that is the root
    return run


async def verify_artifacts(sandbox: Sandbox, task: HarborTask, artifacts: bytes) -> VerifierRun:
    """For a new sandbox with the verifier's image."""
    loose_files = None if task.has_verifier_image else task.loose_files
    await start_container(sandbox, task.id, loose_files, task.file.verifier_environment.healthcheck)
    await sandbox.switch_user("root")
    with tarfile.open(fileobj=io.BytesIO(artifacts)) as tar:
        folders = {f"/{member.name}" for member in tar if member.isdir()}
    for artifact in task.file.artifacts:
        if artifact.source in folders:  # so that a file which the policy deleted is gone here too
            await sandbox.empty_folder(artifact.source)
    await sandbox.unpack(artifacts, folder="/")
    return await _run_tests(sandbox, task)


async def _run_tests(sandbox: Sandbox, task: HarborTask) -> VerifierRun:
    verifier = task.file.verifier
    await sandbox.switch_user("root")
    await sandbox.empty_folder(VERIFIER_LOGS)
    if task.has_verifier_image:
        await sandbox.run(f"chmod +x {_TESTS}/test.sh", timeout=60)
    else:
        await sandbox.empty_folder(_TESTS)
        await upload(sandbox, task.folder / "tests", _TESTS)
    await sandbox.switch_user(verifier.user)
    await sandbox.oom_seconds()  # An earlier kill was the policy's loss, and it has been refunded.
    result = await sandbox.run(
        with_variables(f"{_TESTS}/test.sh", verifier.env), timeout=verifier.timeout_sec
    )
    await sandbox.raise_if_oom_killed()
    await sandbox.raise_if_disk_full()
    await sandbox.stop_processes()
    await sandbox.switch_user("root")
    found = {
        name: content.decode(errors="replace")
        for name in _REWARD_FILES
        if (content := await sandbox.read_bytes(f"{VERIFIER_LOGS}/{name}", limit=_REWARD_BYTES)) is not None
    }
    name, text = next(iter(found.items()), (None, ""))
    return VerifierRun(
        output=result.output[-_OUTPUT_CHARS:],
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        reward_file=name,
        reward_text=text,
        other_reward_text=found["reward.txt"] if len(found) > 1 else None,
    )
