"""The `Judge` base class, and what each of its samples is given: a clock, a model and sandboxes."""

import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel

from faraday.clock import Clock
from faraday.config.settings import Settings
from faraday.gateway.account import Account
from faraday.gateway.client import open_client
from faraday.gateway.door import Door
from faraday.gateway.experiment import ExperimentModels
from faraday.gateway.mounts import data_note
from faraday.gateway.sandboxes import Sandboxes
from faraday.gateway.server import Gateway
from faraday.sandbox import Gpu, Sandbox, SandboxError, SandboxLost, ToolError
from faraday.store.rollout import Submission
from faraday.store.task import Resources, resources_of
from faraday.store.verdict import Verdict

T = TypeVar("T", bound=BaseModel)
Restore = Callable[[Submission, Sandbox], Awaitable[None]]  # finishes a copy of a stored workspace

_HOST_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)
# Git would run what a rollout put in these. A .git that isn't a folder could lead to others like them.
_REMOVE_GIT_HOOKS = """\
if [ -d .git ] && [ ! -L .git ]; then rm -rf .git/hooks .git/config .git/commondir; else rm -f .git; fi"""
_KEPT_HOME = "/opt/faraday/rollout-home"
_COPY_SECONDS = 600
_FULL_DISK_BYTES = 16 << 20
# With -p, no program runs from the folders that are being copied.
_COPY_HOME = f"""command -p find ~ -mindepth 1 -delete && command -p cp -a {_KEPT_HOME}/. ~
status=$?
command -p rm -rf ~/.coding_agent ~/.gitconfig ~/.config/git
exit $status"""
_HOME_COPIED = (
    "~ is a copy of the researcher's home folder, with its data and the packages that it installed, so those "
    "need no installing. Trust it no more than the workspace: results may be cached there, and its programs "
    "come first on the PATH (`command -p cat` runs the system's)."
)
_HOME_IN_PART = "The researcher's home folder could be copied only in part."
_HOME_GONE = "The researcher's home folder is no longer stored, so ~ is empty."
_NOT_AT_FAULT = (
    "Install the packages and fetch the data that the code needs. That they are missing is not the "
    "researcher's fault."
)
_MODELS = (
    "The code can call the same language models as the researcher's could, on a budget of the same size for "
    "all your commands together. Their answers may differ from run to run."
)


class Judge(ABC):
    """Scores a finished rollout. Subclass it and write `judge` to bring your own."""

    uses_model = True
    """Whether it calls `judge.model`, so that a run needs its key."""
    uses_rubric = False
    """Whether each task needs a rubric first. It's then in `submission.rubric`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def fallback(self) -> "Judge | None":
        """A sturdier judge on the same scale, for a rollout on which every sample of this one has failed."""
        return None

    def prepare(self) -> None:  # noqa: B027 (few judges need it)
        """Called once before a run. Raise FaradayError for what the user must fix."""

    @abstractmethod
    async def judge(self, submission: Submission, sitting: "Sitting") -> Verdict:
        """One independent sample. Raise if the judge fails; bad work gets a verdict like any other."""


@dataclass(frozen=True)
class Sitting:
    """What one sample of a judge is given: a clock, a model and sandboxes."""

    number: int
    """Which of the rollout's samples this is, from 0."""
    may_execute: bool
    """False once a try has failed. The judge should then read the rollout's code, and not run it."""
    clock: Clock
    account: Account
    gateway: Gateway
    sandboxes: Sandboxes
    restore: Restore
    data: Door = field(default_factory=Door)
    """The task's own mounts. `workspace` has them."""
    gpu: Gpu | None = None
    """What the rollout had, held for this sample from its start. `workspace` has it."""
    experiment: ExperimentModels | None = None
    """The models that code in `workspace` may call, on a budget of this sample's own."""

    async def ask(
        self,
        instructions: str,
        parts: Sequence[str | bytes],
        schema: type[T],
        check: Callable[[T], None] | None = None,
    ) -> T:
        """Ask `judge.model` about texts and PNG images. `check` raises ValueError to send an answer back."""
        async with open_client(self.gateway, self.account) as client:
            return await client.ask(instructions, parts, schema, check)

    @asynccontextmanager
    async def sandbox(self, resources: Resources) -> AsyncIterator[Sandbox]:
        """A new sandbox that holds nothing of the rollout's, with this image, hardware and network."""
        gpu = None if resources.gpus == 0 else self.gpu
        async with (
            self.sandboxes.internet(self.clock, self.account.fail, resources) as (internet, _),
            self.sandboxes.fresh(internet, gpu, resources) as sandbox,
        ):
            yield sandbox

    @asynccontextmanager
    async def workspace(self, submission: Submission) -> AsyncIterator[Sandbox]:
        """A copy of the workspace, on the rollout's compute. It holds no evidence.

        Its home folder is a copy of the rollout's, unless `submission.home` is None.
        """
        async with self.workspace_with_note(submission) as (sandbox, _):
            yield sandbox

    @asynccontextmanager
    async def workspace_with_note(self, submission: Submission) -> AsyncIterator[tuple[Sandbox, str]]:
        """`workspace`, and what a judge should know of its home folder and its data."""
        home = Door({_KEPT_HOME: submission.home} if submission.home else {})
        resources = resources_of(submission.task)
        with self.experiment.door(self.gateway) if self.experiment else nullcontext(Door()) as models:
            async with (
                self.sandboxes.internet(self.clock, self.account.fail, resources) as (internet, _),
                self.sandboxes.fresh(internet | models | home | self.data, self.gpu, resources) as sandbox,
            ):
                with self.clock.paused():
                    await unpack(sandbox, submission)
                    await sandbox.run(_REMOVE_GIT_HOOKS, timeout=60)
                    await self.restore(submission, sandbox)
                    # Last, since from then on the rollout's programs come first on the PATH.
                    note = (
                        await self._copy_home(sandbox) if submission.home else f"{_HOME_GONE} {_NOT_AT_FAULT}"
                    )
                notes = [
                    note,
                    data_note(self.sandboxes.mounts | self.data.mounts),
                    _MODELS * bool(models.env),
                ]
                yield sandbox, " ".join(filter(None, notes))

    async def _copy_home(self, sandbox: Sandbox) -> str:
        if (await sandbox.run(_COPY_HOME, timeout=_COPY_SECONDS)).exit_code == 0:
            return _HOME_COPIED
        if shutil.disk_usage(self.sandboxes.scratch).free < _FULL_DISK_BYTES:
            raise OSError(errno.ENOSPC, "run.scratch is full", str(self.sandboxes.disk))
        return f"{_HOME_IN_PART} {_NOT_AT_FAULT}"


@asynccontextmanager
async def trusted(opening: AbstractAsyncContextManager[Sandbox]) -> AsyncIterator[Sandbox]:
    """A sandbox that runs nothing of the rollout's, so that losing it is the host's fault."""
    try:
        async with opening as sandbox:
            yield sandbox
    except SandboxLost as error:
        raise SandboxError(f"A sandbox of the judge's was lost. {error}") from None


async def unpack(sandbox: Sandbox, submission: Submission) -> bool:
    """Unpack a workspace. False means a bad archive, which is the rollout's doing. A failing disk raises."""
    try:
        await sandbox.unpack(submission.workspace)
    except ToolError as error:
        if any(os.strerror(code) in str(error) for code in _HOST_ERRORS):
            raise OSError(str(error)) from None
        return False
    return True
