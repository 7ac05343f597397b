"""The errors, limits and results of sandboxes, and the interface of a runtime."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from faraday.sandbox.gpus import Gpu


class SandboxError(Exception):
    """The sandbox could not start. That is the infrastructure's fault."""


class SandboxLost(Exception):
    """The guest died or stopped answering after it was ready."""


class SandboxKilled(SandboxLost, SandboxError):
    """An outside signal ended the guest. No command can send one, so it's the infrastructure's fault."""


class ToolError(Exception):
    """A request failed for a reason that the policy can read. The sandbox is still usable."""


@dataclass(frozen=True)
class Limits:
    memory_mb: int = 2048
    """For all processes together, with what they keep in /tmp and /dev/shm."""
    processes: int = 128
    """Each thread counts as one."""
    file_mb: int = 256
    """For any one file."""
    disk_mb: int = 32_768
    """For the workspace and the home folder together."""
    files: int = 500_000
    output_bytes: int = 1_000_000
    """For any one tool's result."""
    threads: int = 1
    """How many OpenMP and BLAS are told to use."""
    gpu: Gpu | None = None


@dataclass(frozen=True)
class CommandResult:
    output: str
    """Standard output and error together. Past the limit, the middle is dropped with a note."""
    exit_code: int | None
    """None while a job is still running, and 128 + n after signal n."""
    timed_out: bool
    seconds: float


@dataclass(frozen=True)
class Archive:
    data: bytes
    """A tar.gz."""
    omitted: list[str]
    """What was too large, unreadable, or neither file, folder nor link."""


@dataclass(frozen=True)
class Launch:
    """A command line that runs the guest as process 1 of a new sandbox, speaking on stdin and stdout."""

    argv: Sequence[str]
    env: Mapping[str, str]
    """What commands inside need from the runtime, such as PATH."""
    fds: Sequence[int] = ()
    """Open files that the command line names."""
    user: tuple[int, int] | None = None
    """The uid and gid that the guest must change to, if it starts as root."""
    task_ceiling: int | None = None
    """A value for RLIMIT_NPROC, where that counts this sandbox's processes alone."""
    image: Mapping[str, str] | None = None
    """In a task's own image, its `user` and `workdir`. The guest then stays root, and acts for that user."""


class Launcher(Protocol):
    def launch(
        self, workspace: Path, read_only: Mapping[str, Path], limits: Limits, home: Path | None = None
    ) -> AbstractContextManager[Launch]:
        """The command line for one sandbox. The block ends once the sandbox has."""


class Runtime(Launcher, Protocol):
    def problems(self) -> list[str]:
        """Why sandboxes can't run on this machine, each with its fix. Empty when they can."""

    def software(self) -> str:
        """What is installed inside, as a phrase for a prompt: "Python 3.11 with numpy and pillow", say."""

    def python_version(self) -> str:
        """That of the Python inside, such as "3.12"."""
