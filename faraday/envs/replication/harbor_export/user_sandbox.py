"""Sandboxes for a verifier's container, which can't make namespaces. Each is a new user with no rights.

The container keeps the agent's code from the host. The user keeps it from the tests, the key and the reward.
These sandboxes empty /workspace, so they are for no other place.
"""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from faraday.envs.replication.harbor_export import user_tool
from faraday.errors import FaradayError
from faraday.gateway.door import Door
from faraday.gateway.sandboxes import Sandboxes
from faraday.sandbox import CommandResult, Gpu, Limits, Sandbox, SandboxError, ToolError, identity, interior
from faraday.sandbox.channel import Channel
from faraday.sandbox.folders import remove_tree
from faraday.sandbox.guest.wire import LENGTHS, WORKSPACE
from faraday.store.task import USUAL, Resources

_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_IMAGE_VARIABLES = ("PATH", "LD_LIBRARY_PATH")


class UserSandboxes(Sandboxes):
    """Opens one sandbox at a time, since they share the container's /workspace and /tmp."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._one_at_a_time = limits, asyncio.Lock()
        if not identity.spare_ids():
            raise FaradayError("The verifier must run as root, so that it can run code as another user.")

    @asynccontextmanager
    async def fresh(
        self, door: Door | None = None, gpu: Gpu | None = None, resources: Resources = USUAL
    ) -> AsyncIterator[Sandbox]:
        """A sandbox on /workspace, which is emptied afterwards. The first has what Harbor put there."""
        async with self._one_at_a_time:
            uid, home = secrets.choice(identity.spare_ids()), tempfile.mkdtemp()
            Path(WORKSPACE).mkdir(exist_ok=True)
            subprocess.run(["chown", "-hR", f"{uid}:{uid}", WORKSPACE, home], check=True)
            Path(WORKSPACE).chmod(0o700)
            try:
                yield Sandbox(_UserChannel(uid, home, self._limits))
            finally:
                _kill_processes(uid)
                _remove_files(uid)


@dataclass
class _UserChannel(Channel):
    """Answers a sandbox's calls without a guest, each in a process of its own."""

    uid: int
    home: str
    limits: Limits

    async def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        seconds: float,
        data: bytes = b"",
        data_limit: int = 0,
        until: Callable[[], Awaitable[None]] | None = None,
    ) -> tuple[object, bytes]:
        if tool == "oom_seconds":  # the container has the task's memory, so running out is the code's doing
            return 0.0, b""
        if tool == "run":
            return asdict(await self._run(arguments, seconds)), b""
        process = await self._start(tool, arguments, subprocess.PIPE, subprocess.PIPE, None)
        answer, _ = await process.communicate(data)
        if process.returncode != 0:
            raise SandboxError(f"The verifier's tool {tool} ended with status {process.returncode}.")
        end = LENGTHS.size + LENGTHS.unpack_from(answer)[0]
        if "error" in (reply := json.loads(answer[LENGTHS.size : end])):
            raise ToolError(reply["error"])
        return reply["value"], answer[end:]

    async def _run(self, arguments: dict[str, Any], seconds: float) -> CommandResult:
        """Nothing that a command starts outlives it, so none of it runs while a file is read."""
        started = time.monotonic()
        with tempfile.TemporaryFile() as output:
            process = await self._start("run", arguments, subprocess.DEVNULL, output, output)
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), seconds)
            finally:
                if timed_out := process.returncode is None:
                    process.kill()  # it may still be root
                _kill_processes(self.uid)
            status = await process.wait()
            output.seek(0)
            text = output.read(self.limits.output_bytes).decode(errors="replace")
        return CommandResult(
            text, 128 - status if status < 0 else status, timed_out, time.monotonic() - started
        )

    async def _start(
        self,
        tool: str,
        arguments: dict[str, Any],
        stdin: int,
        stdout: int | IO[bytes],
        stderr: IO[bytes] | None,
    ) -> asyncio.subprocess.Process:
        env = {name: os.environ[name] for name in _IMAGE_VARIABLES if name in os.environ}
        env |= (
            interior.environment(self.limits)
            | interior.thread_variables(self.limits.threads)
            | {"HOME": self.home}
        )
        request = {
            "tool": tool,
            "arguments": arguments,
            "uid": self.uid,
            "env": env,
            "file_bytes": self.limits.file_mb << 20,
            "processes": self.limits.processes,
        }
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", user_tool.__name__, json.dumps(request)),
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env={"PYTHONPATH": os.environ.get("PYTHONPATH", "")},  # and so not the judge's key
        )


def _kill_processes(uid: int) -> None:
    is_running = True
    while is_running:
        is_running = False
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess):
                if process.uids().real == uid:
                    is_running |= process.status() != psutil.STATUS_ZOMBIE  # which nobody here may reap
                    process.kill()


def _remove_files(uid: int) -> None:
    shared = (path for folder in _SHARED_FOLDERS for path in Path(folder).glob("*"))
    for path in [Path(WORKSPACE), *(path for path in shared if path.lstat().st_uid == uid)]:
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        else:
            path.unlink()
