"""A sandbox as the host sees it. Paths in these calls are the sandbox's, and only the guest resolves them."""

import math
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from faraday.clock import Clock
from faraday.sandbox.channel import Channel, open_channel, printable
from faraday.sandbox.closing import closed_in_thread
from faraday.sandbox.folders import mount_points
from faraday.sandbox.interior import thread_variables
from faraday.sandbox.types import (
    Archive,
    CommandResult,
    Launcher,
    Limits,
    SandboxError,
    SandboxLost,
    ToolError,
)

_CGROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in versions 2 and 1
_MACHINE_PARTS = 4

T = TypeVar("T")

_TOOL_SECONDS = 300
# JSON spells a byte in at most 6, and a reply may also list 1,000 paths of up to 4,096 bytes.
_JSON_GROWTH, _PATH_LIST_BYTES = 6, 5_000_000
_EMPTY_ARCHIVE_BYTES = 1024
_FULL_DISK_BYTES = 16 << 20


class Sandbox:
    """A running sandbox.

    Any number of calls may be in flight, and each may raise ToolError or SandboxLost.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def run(
        self, command: str, *, timeout: float, clock: Clock | None = None, terminal: bool = False
    ) -> CommandResult:
        """Run a command in bash. A timeout, or cancelling the call, kills everything that it started.

        With a clock, the timeout is in its seconds, and ends no later than it does. With `terminal`, the
        output is the lines that a terminal would show, so a redrawn progress bar appears once.
        """
        if not timeout >= 0:
            raise ToolError("The timeout must be zero or more.")
        until = partial(clock.sleep, timeout) if clock else None
        timeout = min(math.inf if clock else timeout, sys.float_info.max)
        return await self._command("run", timeout, until, command=command, timeout=timeout, terminal=terminal)

    async def start_job(self, command: str, *, terminal: bool = False) -> int:
        """Start a command in the background, and return its number. Jobs are numbered from 1."""
        return await self._ask(int, "start_job", command=command, terminal=terminal)

    async def job_output(self, job: int) -> CommandResult:
        return await self._command("job_output", _TOOL_SECONDS, job=job)

    async def wait_job(self, job: int) -> CommandResult:
        """Wait for a job to end. Cancelling the wait leaves it running."""
        return await self._command("wait_job", math.inf, job=job)

    async def kill_job(self, job: int) -> CommandResult:
        return await self._command("kill_job", _TOOL_SECONDS, job=job)

    async def read_file(self, path: str, *, offset: int = 1, limit: int = 2000) -> str:
        """Lines of a text file, each after its number and a tab, with a note if more remain."""
        return printable(await self._ask(str, "read_file", path=path, offset=offset, limit=limit))

    async def list_dir(self, path: str, *, depth: int = 2) -> str:
        """A folder as an indented tree, with / after folders and @ after links."""
        return printable(await self._ask(str, "list_dir", path=path, depth=depth))

    async def grep_files(
        self, pattern: str, path: str = ".", *, include: str | None = None, limit: int = 100
    ) -> str:
        """Lines that match a Python regular expression, as path:line:text. `include` is a glob."""
        found = await self._ask(str, "grep_files", pattern=pattern, path=path, include=include, limit=limit)
        return printable(found)

    async def apply_patch(self, patch: str) -> str:
        """Applies all of a patch in the Codex format, or none of it."""
        return printable(await self._ask(str, "apply_patch", patch=patch))

    async def write_files(self, files: Mapping[str, bytes], *, executable: Collection[str] = ()) -> None:
        """Write files, making folders as needed. A link is replaced, and not followed."""
        sizes = {path: len(content) for path, content in files.items()}
        arguments = {"sizes": sizes, "executable": list(executable)}
        await self._channel.call(
            "write_files", arguments, seconds=_TOOL_SECONDS, data=b"".join(files.values())
        )

    async def read_bytes(self, path: str, *, limit: int, links_within: str | None = None) -> bytes | None:
        """The content of a regular file within the limit, or else None.

        A link counts only if it leads to a file in the folder `links_within`, and on no read-only mount.
        """
        arguments = {"path": path, "limit": limit, "links_within": links_within}
        found, data = await self._channel.call(
            "read_bytes", arguments, seconds=_TOOL_SECONDS, data_limit=limit
        )
        return data if found else None

    async def changed_files(self) -> list[str]:
        """Up to 1,000 paths created, changed or deleted since the last call, or since the sandbox opened.

        Read-only mounts and __pycache__ are skipped. Of .git, only .git/logs/HEAD is watched.
        """
        return self._paths(await self._ask(list, "changed_files"))

    async def oom_seconds(self) -> float:
        """The age of the oldest process that the machine's lack of memory has killed since the last call.

        Zero if there is none, or if this sandbox held more than its share of the memory.
        """
        return await self._ask(float, "oom_seconds")

    async def raise_if_oom_killed(self) -> None:
        """Raises SandboxError if `oom_seconds` finds a process, for work that can simply be done again."""
        if await self.oom_seconds():
            raise SandboxError("The machine ran out of memory, and killed a process in a sandbox.")

    async def raise_if_disk_full(self) -> None:
        """Raises SandboxError if writes may have failed because the host's disk is full."""
        if await self._ask(int, "free_bytes") < _FULL_DISK_BYTES:
            raise SandboxError("The disk that holds a sandbox's files is full.")

    async def stop_processes(self) -> None:
        """Ends everything but the guest, so that the workspace is still."""
        await self._channel.call("stop_processes", {}, seconds=_TOOL_SECONDS)

    async def archive(self, *, limit: int, exclude: Collection[str] = (), folder: str = ".") -> Archive:
        """The workspace or another folder, less its read-only mounts and the files and folders in `exclude`.

        Large files and crowded folders are left out until the rest fit in `limit` bytes before compression.
        Source and the git history come first.
        """
        arguments = {"limit": limit, "exclude": list(exclude), "folder": folder}
        omitted, data = await self._channel.call(
            "archive", arguments, seconds=_TOOL_SECONDS, data_limit=max(limit, _EMPTY_ARCHIVE_BYTES)
        )
        return Archive(data, self._paths(omitted))

    async def unpack(self, data: bytes, *, folder: str = ".") -> None:
        """Unpacks a tar.gz into `folder`. What would land on a read-only mount is skipped."""
        await self._channel.call("unpack", {"folder": folder}, seconds=_TOOL_SECONDS, data=data)

    async def pack_paths(self, paths: Mapping[str, Sequence[str]], *, limit: int) -> Archive:
        """Files and folders by absolute path, each less its patterns to exclude, for `unpack(folder="/")`.

        One that doesn't exist is skipped. Links that leave their folder are left out, as is what doesn't fit.
        """
        arguments = {"paths": dict(paths), "limit": limit}
        omitted, data = await self._channel.call(
            "pack_paths", arguments, seconds=_TOOL_SECONDS, data_limit=max(limit, _EMPTY_ARCHIVE_BYTES)
        )
        return Archive(data, self._paths(omitted))

    async def empty_folder(self, path: str) -> None:
        """Put an empty folder that anyone can write to in place of whatever is there. It runs no program."""
        await self._channel.call("empty_folder", {"path": path}, seconds=_TOOL_SECONDS)

    async def switch_user(self, user: str | None) -> None:
        """In a task's own image, make later calls as this user. None is the one that its Dockerfile names."""
        await self._channel.call("switch_user", {"user": user}, seconds=_TOOL_SECONDS)

    async def _ask(self, kind: type[T], tool: str, **arguments: Any) -> T:
        value, _ = await self._channel.call(tool, arguments, seconds=_TOOL_SECONDS)
        if not isinstance(value, kind):
            raise self._malformed()
        return value

    async def _command(
        self, tool: str, seconds: float, until: Callable[[], Awaitable[None]] | None = None, **arguments: Any
    ) -> CommandResult:
        value, _ = await self._channel.call(tool, arguments, seconds=seconds, until=until)
        match value:
            case {
                "output": str(output),
                "exit_code": int() | None as exit_code,
                "timed_out": bool(timed_out),
                "seconds": float(took),
            }:
                return CommandResult(printable(output), exit_code, timed_out, took)
        raise self._malformed()

    def _paths(self, value: object) -> list[str]:
        if not isinstance(value, list) or not all(isinstance(path, str) for path in value):
            raise self._malformed()
        return [printable(path) for path in value]

    def _malformed(self) -> SandboxLost:
        return self._channel.give_up("The sandbox's guest sent a malformed reply.")


@asynccontextmanager
async def open_sandbox(
    runtime: Launcher,
    workspace: Path,
    *,
    limits: Limits = Limits(),  # noqa: B008 (it is frozen)
    read_only: Mapping[str, Path] = {},
    env: Mapping[str, str] = {},
    ports: Mapping[int, str] = {},
    home: Path | None = None,
) -> AsyncIterator[Sandbox]:
    """Starts a sandbox, and ends every process in it when the block ends.

    `workspace` appears at /workspace. It is an empty folder, or one whose earlier sandbox has closed.
    `read_only` maps absolute paths inside to files, folders or Unix sockets of the host.
    `ports` leads ports of the sandbox's own loopback to such sockets, named by their paths inside.
    `home` is like `workspace`. Without it, the home folder is a new one that ends with the sandbox.
    """
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(mount_points(workspace, read_only))
            launch = await stack.enter_async_context(
                closed_in_thread(runtime.launch(workspace, read_only, limits, home))
            )
        except OSError as error:
            raise SandboxError(f"Could not prepare a sandbox: {error}") from error
        text_limit = _JSON_GROWTH * (limits.output_bytes + _PATH_LIST_BYTES)
        channel = await stack.enter_async_context(open_channel(launch, text_limit))
        settings = asdict(limits) | {
            "env": {**launch.env, **thread_variables(limits.threads), **env},
            "mounts": list(read_only),
            "ports": dict(ports),
            "memory_share": memory_share(limits.memory_mb),
            "user": launch.user,
            "task_ceiling": launch.task_ceiling,
            "image": launch.image,
        }
        try:
            await channel.call("configure", settings, seconds=0)
        except SandboxLost as error:
            raise SandboxError(f"The sandbox did not start. {error}") from None
        yield Sandbox(channel)


def memory_share(limit_mb: int) -> int:
    """The bytes that a sandbox can count on, which decides whose fault an out-of-memory kill is.

    On a small machine it's less than the limit, since one sandbox could exhaust the machine.
    """
    return min(limit_mb << 20, machine_bytes() // _MACHINE_PARTS)


@cache
def machine_bytes() -> int:
    """The machine's memory, or less if this process is in a container or a SLURM job with a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents) if controller in _LIMIT_FILES else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(
                        int((_CGROUPS / controller / folder / _LIMIT_FILES[controller]).read_text())
                    )
    return min(limits)
