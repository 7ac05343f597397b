"""An episode's live files on the scratch disk, and the snapshots from which it resumes on another machine."""

import asyncio
import os
import time
import zipfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from faraday.errors import FaradayError
from faraday.gateway.sandboxes import Sandboxes
from faraday.sandbox import Sandbox, SandboxError, SandboxKilled, SandboxLost, ToolError
from faraday.sandbox.closing import finish
from faraday.sandbox.folders import remove_tree
from faraday.sandbox.interior import HOME
from faraday.sandbox.scratch import clear_abandoned, held, new_tagged, remove_tagged, tagged_folders
from faraday.store.episode import EpisodeState, count_turns
from faraday.store.files import atomic_file
from faraday.store.rollout import RolloutFolder

_RELEASE_SECONDS = 30  # for a killed run's worker to notice, and end

T = TypeVar("T")

UNREADABLE = "[everything: the workspace could not be read]"

CONVERSATIONS = f"{HOME}/.coding_agent"
_RESCUES_AT_ONCE = 8
_READINGS = 2
# With -p, no program runs that the policy has put on its PATH. The group is that of the judge's sandboxes.
_UNLOCK = """command -p chmod -R u+rX /workspace
command -p chmod -R u+rwX,g+rX ~
command -p find ~ '(' -type p -o -type s ')' -delete"""
_FAILURES = (SandboxError, SandboxLost, ToolError, OSError)


@dataclass(frozen=True)
class EpisodeDir:
    path: Path

    @property
    def workspace(self) -> Path:
        return self.path / "workspace"

    @property
    def home(self) -> Path:
        return self.path / "home"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def saved(self) -> Path:
        """It exists while the rollout's snapshot is up to date, and counts the files that were left out."""
        return self.path / "saved"

    @property
    def is_whole(self) -> bool:
        """No sandbox can remove these folders, but a cleaner of the scratch disk can."""
        return all(part.is_dir() for part in (self.workspace, self.home, self.logs))

    def keep_only_home(self) -> None:
        (self.path / "bookmark.json").unlink(missing_ok=True)
        remove_tree(self.workspace)
        remove_tree(self.logs)

    def state(self) -> EpisodeState | None:
        try:
            return EpisodeState.model_validate_json((self.path / "bookmark.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save_state(self, state: EpisodeState) -> None:
        """With no fsync, since a live folder is not believed after a reboot."""
        (self.path / "bookmark.draft").write_text(state.model_dump_json(), encoding="utf-8")
        (self.path / "bookmark.draft").replace(self.path / "bookmark.json")


@asynccontextmanager
async def open_episode_dir(
    disk: Path, folder: RolloutFolder, *, lasting: bool, keep_home: bool
) -> AsyncIterator[EpisodeDir]:
    """The rollout's own if it's on this machine, or else an empty one.

    A `lasting` folder stays if the block fails or the process is killed. With `keep_home`, the home folder
    stays after the episode, until `release_home`.
    """
    async with AsyncExitStack() as stack:
        directory = await _earlier_dir(folder, stack) if lasting else None
        if directory is None:
            directory = EpisodeDir(
                stack.enter_context(new_tagged(disk, _tag(folder) if lasting or keep_home else b""))
            )
            for part in (directory.workspace, directory.home, directory.logs):
                part.mkdir(mode=0o700)
            if lasting:
                await finish(asyncio.to_thread(folder.save_live_dir, directory.path))
        directory.saved.unlink(missing_ok=True)
        is_over = False
        try:
            yield directory
            is_over = True
        finally:
            await finish(asyncio.to_thread(_leave, directory, folder, lasting, keep_home, is_over=is_over))


def _leave(
    directory: EpisodeDir, folder: RolloutFolder, lasting: bool, keep_home: bool, *, is_over: bool
) -> None:
    if is_over:
        folder.snapshot.unlink(missing_ok=True)
    if is_over and keep_home:
        directory.keep_only_home()
        folder.save_live_dir(directory.path)
    elif is_over or not (lasting and _can_resume(directory, folder) and folder.read_live_dir()):
        folder.forget_live_dir()
        with suppress(FileNotFoundError):
            remove_tagged(directory.path)


def kept_home(folder: RolloutFolder) -> Path | None:
    """The home folder that the rollout's episode left, if it's still on this machine."""
    directory = _own_dir(folder)
    return directory.home if directory and directory.home.is_dir() else None


def _own_dir(folder: RolloutFolder) -> EpisodeDir | None:
    """A copy of a run names the original's live folders, and one from before a reboot can't be believed."""
    path = folder.read_live_dir()
    return EpisodeDir(path) if path and (path, _tag(folder)) in tagged_folders(path.parent) else None


def release_home(folder: RolloutFolder) -> None:
    """Free its disk space. If that fails, or it's on another machine, `clear_episode_dirs` does so later."""
    if home := kept_home(folder):
        folder.forget_live_dir()
        with suppress(OSError), held(home.parent):
            remove_tagged(home.parent)


async def _earlier_dir(folder: RolloutFolder, stack: AsyncExitStack) -> EpisodeDir | None:
    if (directory := await asyncio.to_thread(_own_dir, folder)) is None:
        return None
    try:
        await take_hold(directory.path, stack)
    except OSError:
        return None
    return directory if await asyncio.to_thread(_can_resume, directory, folder) else None


def _can_resume(directory: EpisodeDir, folder: RolloutFolder) -> bool:
    return directory.is_whole and can_go_on(directory.state(), folder)


async def take_hold(path: Path, stack: AsyncExitStack) -> bytes:
    """Returns its tag. A dying worker may still hold it, and any other job on the node does for a moment."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        try:
            return stack.enter_context(held(path))
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise SandboxError(f"Another process still holds the workspace in {path}.") from None
            await asyncio.sleep(0.1)


def can_go_on(state: EpisodeState | None, folder: RolloutFolder) -> bool:
    if state is None or not state.holds_work:
        return False
    logged = count_turns(folder.episode)
    return logged is not None and logged >= state.turns - 1


def waiting_rollouts(disk: Path, run: Path) -> list[RolloutFolder]:
    """Those of this run whose live folders are on this disk."""
    found = [_owner(directory, tag) for directory, tag in tagged_folders(disk)]
    return [folder for folder in found if folder and folder.path.is_relative_to(run)]


def remove_snapshotted(disk: Path, run: Path) -> None:
    """Before leaving a machine that others use: keep only the folders that hold more than their snapshots."""
    for folder in waiting_rollouts(disk, run):
        with suppress(FileNotFoundError):
            if (path := folder.read_live_dir()) and EpisodeDir(path).saved.read_text() == "0":
                folder.forget_live_dir()
    clear_episode_dirs(disk)


def clear_episode_dirs(disk: Path) -> None:
    """Remove what killed processes left, but for the live folders that a rollout can still go on from."""
    clear_abandoned(disk, lambda directory, tag: _owner(directory, tag) is not None)


def _owner(directory: Path, tag: bytes) -> RolloutFolder | None:
    folder = RolloutFolder(Path(os.fsdecode(tag.partition(b"\n")[2])))
    return folder if tag == _tag(folder) and folder.read_live_dir() == directory else None


def _tag(folder: RolloutFolder) -> bytes:
    return _boot() + b"\n" + bytes(folder.path)


@cache
def _boot() -> bytes:
    """Files that were never synced may have holes after a crash. It also tells machines apart."""
    return Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()


@dataclass(frozen=True)
class Snapshot:
    state: EpisodeState
    parts: dict[str, bytes]

    @classmethod
    def read(cls, folder: RolloutFolder) -> "Snapshot | None":
        """None unless the episode can go on from it."""
        try:
            with zipfile.ZipFile(folder.snapshot) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            state = EpisodeState.model_validate_json(parts["bookmark.json"])
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, KeyError, ValueError):
            raise FaradayError(
                f"{folder.snapshot} is damaged, or from a newer Faraday. Delete it to play that episode anew."
            ) from None
        return cls(state, parts) if can_go_on(state, folder) else None

    async def restore(self, sandbox: Sandbox, directory: EpisodeDir) -> None:
        try:
            await sandbox.unpack(self.parts["workspace.tar.gz"])
            await sandbox.unpack(self.parts["conversations.tar.gz"], folder=CONVERSATIONS)
        except ToolError as error:
            raise SandboxError(f"A snapshot can't be unpacked: {error}") from None
        for name, content in self.parts.items():
            if name.startswith("logs/"):
                (directory.logs / Path(name).name).write_bytes(content)


async def take_snapshot(
    sandbox: Sandbox, directory: EpisodeDir, folder: RolloutFolder, limit_mb: int
) -> list[str]:
    """Returns what it left out. The state is read first, so the files hold at least its turns' work."""
    if (state := await asyncio.to_thread(directory.state)) is None or not state.holds_work:
        return []
    workspace = await sandbox.archive(limit=limit_mb << 20, exclude=state.inputs)
    conversations = await sandbox.archive(limit=limit_mb << 20, folder=CONVERSATIONS)
    lost = [*workspace.omitted, *(f"~/.coding_agent/{path}" for path in conversations.omitted)]
    state.lost_files = list(dict.fromkeys([*(state.lost_files or ()), *lost]))

    def write() -> None:
        # Straight to disk, since a copy in memory would hold the GIL, and so the event loop.
        with atomic_file(folder.snapshot) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr("bookmark.json", state.model_dump_json(), zipfile.ZIP_DEFLATED)
            archive.writestr("workspace.tar.gz", workspace.data)
            archive.writestr("conversations.tar.gz", conversations.data)
            for output in directory.logs.glob("output_*"):
                archive.write(output, f"logs/{output.name}", zipfile.ZIP_DEFLATED)

    await finish(asyncio.to_thread(write))
    return lost


@asynccontextmanager
async def taking_snapshots(
    sandbox: Sandbox, directory: EpisodeDir, folder: RolloutFolder, minutes: float, limit_mb: int
) -> AsyncIterator[None]:
    async def keep_taking() -> None:
        while True:
            await asyncio.sleep(60 * minutes)
            with suppress(*_FAILURES):  # the last one stands, and the episode will meet the fault itself
                await take_snapshot(sandbox, directory, folder, limit_mb)

    taking = asyncio.create_task(keep_taking())
    try:
        yield
    finally:
        taking.cancel()
        await finish(asyncio.wait([taking]))


async def settle(sandbox: Sandbox) -> None:
    """End all of the policy's processes, and make readable the files that it has locked."""
    await sandbox.stop_processes()
    await sandbox.run(_UNLOCK, timeout=120)


async def read_finished(
    sandboxes: Sandboxes, directory: EpisodeDir, read: Callable[[Sandbox], Awaitable[T]]
) -> T | None:
    """What `read` gets from a finished episode's files, in a sandbox where nothing of the policy's runs.

    None if the files themselves keep defeating it, on a machine that can read others. That is the policy's
    doing, and is judged. The machine's faults are raised.
    """
    for _ in range(_READINGS):
        try:
            async with sandboxes.open(directory.workspace, home=directory.home) as sandbox:
                await settle(sandbox)
                return await read(sandbox)
        except SandboxKilled:
            raise
        except (SandboxLost, ToolError):
            continue
    try:
        async with sandboxes.fresh() as sandbox:
            await sandbox.write_files({"control.txt": b"control"})
            await sandbox.archive(limit=1 << 20)
            try:
                await read(sandbox)
            except ToolError as error:  # as a fault of the machine, it would spare the policy its low score
                raise FaradayError(
                    f"The scenario's collect() failed, and does so in an empty workspace too: {error}\n"
                    "It must allow for files that the policy never wrote."
                ) from None
    except (SandboxLost, ToolError) as error:
        raise SandboxError(f"This machine can't pack a workspace: {error}") from None
    return None


async def save_waiting(sandboxes: Sandboxes, run: Path, limit_mb: int) -> list[str]:
    """Snapshot the run's interrupted episodes on this machine. Returns why any could not be."""
    room = asyncio.Semaphore(_RESCUES_AT_ONCE)

    async def save(folder: RolloutFolder) -> str | None:
        try:
            if (path := folder.read_live_dir()) is None or (directory := EpisodeDir(path)).saved.exists():
                return None
            if not directory.is_whole:  # its episode is over, and only the home folder is kept
                return None
            async with AsyncExitStack() as stack:
                await take_hold(path, stack)
                async with room, sandboxes.open(directory.workspace, home=directory.home) as sandbox:
                    lost = await take_snapshot(sandbox, directory, folder, limit_mb)
                directory.saved.write_text(str(len(lost)))
        except _FAILURES as error:
            return f"{folder.path}: {error}"
        return None

    waiting = waiting_rollouts(sandboxes.disk, run)
    return list(filter(None, await asyncio.gather(*map(save, waiting))))
