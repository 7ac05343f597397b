"""What Harbor does to a new container before an agent or a verifier works in it."""

import asyncio
import time
from pathlib import Path

from faraday.envs.harbor import files
from faraday.envs.harbor.schema import Healthcheck
from faraday.errors import FaradayError
from faraday.sandbox import Sandbox, SandboxError
from faraday.sandbox.task_images import ENTRYPOINT

ARTIFACTS = "/logs/artifacts"
VERIFIER_LOGS = "/logs/verifier"

_SECONDS = 60
_MAKE_LOGS = (
    f"mkdir -p /logs/agent {VERIFIER_LOGS} {ARTIFACTS} && chmod 777 /logs/agent {VERIFIER_LOGS} {ARTIFACTS}"
)
# An entrypoint starts its services and then runs its arguments, which under Harbor never end.
_START_ENTRYPOINT = f"""[ -z "${ENTRYPOINT}" ] || eval "${ENTRYPOINT} sh -c 'sleep infinity'" &>/dev/null &"""


async def start_container(
    sandbox: Sandbox, task_id: str, loose_files: Path | None, healthcheck: Healthcheck | None
) -> None:
    await sandbox.raise_if_disk_full()
    await sandbox.switch_user("root")
    if (made := await sandbox.run(_MAKE_LOGS, timeout=_SECONDS)).timed_out:
        raise SandboxError(f"A container of {task_id} ran no command in {_SECONDS} s.")
    if made.exit_code != 0:
        raise FaradayError(
            f"An image of {task_id} can't run /bin/bash, mkdir and chmod ({made.output.strip()}). "
            "Add them, or leave the task out with env.exclude."
        )
    if loose_files:
        await upload(sandbox, loose_files, ".")
    await sandbox.switch_user(None)
    await sandbox.run(_START_ENTRYPOINT, timeout=_SECONDS)
    if healthcheck:
        await _wait_until_healthy(sandbox, healthcheck)


async def upload(sandbox: Sandbox, folder: Path, inside: str) -> None:
    await sandbox.unpack(await asyncio.to_thread(files.packed, folder), folder=inside)


async def _wait_until_healthy(sandbox: Sandbox, check: Healthcheck) -> None:
    grace_ends, failures = time.monotonic() + check.start_period_sec, 0
    while (result := await sandbox.run(check.command, timeout=check.timeout_sec)).exit_code != 0:
        is_starting = time.monotonic() < grace_ends
        failures += not is_starting
        if failures >= max(check.retries, 1):
            raise SandboxError(f"The task's healthcheck failed {failures} times: {result.output[-500:]}")
        await asyncio.sleep(check.start_interval_sec if is_starting else check.interval_sec)
