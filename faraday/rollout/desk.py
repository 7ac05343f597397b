"""An episode's live files on the scratch disk. They outlast its process, so that it can go on from them."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from faraday.records.bookmark import Bookmark
from faraday.records.episode import count_turns
from faraday.records.rollout import RolloutFolder
from faraday.sandbox import SandboxError
from faraday.sandbox.closing import finish
from faraday.sandbox.folders import remove_tree
from faraday.sandbox.scratch import clear_abandoned, held, new_tagged, remove_tagged, tagged_folders

_RELEASE_SECONDS = 30  # for a killed run's worker to notice, and end


@dataclass(frozen=True)
class Desk:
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

    def bookmark(self) -> Bookmark | None:
        try:
            return Bookmark.model_validate_json((self.path / "bookmark.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def mark(self, bookmark: Bookmark) -> None:
        """With no fsync, since a desk is not believed after a reboot."""
        (self.path / "bookmark.draft").write_text(bookmark.model_dump_json(), encoding="utf-8")
        (self.path / "bookmark.draft").replace(self.path / "bookmark.json")


@asynccontextmanager
async def open_desk(
    disk: Path, folder: RolloutFolder, *, lasting: bool, keep_home: bool
) -> AsyncIterator[Desk]:
    """The rollout's own if it's on this machine, or else an empty one.

    A `lasting` desk stays if the block fails or the process is killed. With `keep_home`, the home folder
    stays after the episode, until `release_home`.
    """
    async with AsyncExitStack() as stack:
        desk = await _earlier_desk(folder, stack) if lasting else None
        if desk is None:
            desk = Desk(stack.enter_context(new_tagged(disk, _tag(folder) if lasting or keep_home else b"")))
            for part in (desk.workspace, desk.home, desk.logs):
                part.mkdir(mode=0o700)
            if lasting:
                await finish(asyncio.to_thread(folder.save_desk, desk.path))
        desk.saved.unlink(missing_ok=True)
        is_over = False
        try:
            yield desk
            is_over = True
        finally:
            await finish(asyncio.to_thread(_leave, desk, folder, lasting, keep_home, is_over=is_over))


def _leave(desk: Desk, folder: RolloutFolder, lasting: bool, keep_home: bool, *, is_over: bool) -> None:
    if is_over:
        folder.snapshot.unlink(missing_ok=True)
    if is_over and keep_home:
        desk.keep_only_home()
        folder.save_desk(desk.path)
    elif is_over or not (lasting and _can_resume(desk, folder) and folder.read_desk()):
        folder.forget_desk()
        with suppress(FileNotFoundError):
            remove_tagged(desk.path)


def kept_home(folder: RolloutFolder) -> Path | None:
    """The home folder that the rollout's episode left, if it's still on this machine."""
    desk = _own_desk(folder)
    return desk.home if desk and desk.home.is_dir() else None


def _own_desk(folder: RolloutFolder) -> Desk | None:
    """A copy of a run names the original's desks, and a desk from before a reboot can't be believed."""
    path = folder.read_desk()
    return Desk(path) if path and (path, _tag(folder)) in tagged_folders(path.parent) else None


def release_home(folder: RolloutFolder) -> None:
    """Free its disk space. If that fails, or it's on another machine, `clear_desks` does so later."""
    if home := kept_home(folder):
        folder.forget_desk()
        with suppress(OSError), held(home.parent):
            remove_tagged(home.parent)


async def _earlier_desk(folder: RolloutFolder, stack: AsyncExitStack) -> Desk | None:
    if (desk := await asyncio.to_thread(_own_desk, folder)) is None:
        return None
    try:
        await take_hold(desk.path, stack)
    except OSError:
        return None
    return desk if await asyncio.to_thread(_can_resume, desk, folder) else None


def _can_resume(desk: Desk, folder: RolloutFolder) -> bool:
    return desk.is_whole and can_go_on(desk.bookmark(), folder)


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


def can_go_on(bookmark: Bookmark | None, folder: RolloutFolder) -> bool:
    if bookmark is None or not bookmark.holds_work:
        return False
    logged = count_turns(folder.episode)
    return logged is not None and logged >= bookmark.turns - 1


def waiting_rollouts(disk: Path, run: Path) -> list[RolloutFolder]:
    """Those of this run whose desks are on this disk."""
    found = [_owner(desk, tag) for desk, tag in tagged_folders(disk)]
    return [folder for folder in found if folder and folder.path.is_relative_to(run)]


def vacate(disk: Path, run: Path) -> None:
    """Before leaving a machine that others use: keep only the desks that hold more than their snapshots."""
    for folder in waiting_rollouts(disk, run):
        with suppress(FileNotFoundError):
            if (path := folder.read_desk()) and Desk(path).saved.read_text() == "0":
                folder.forget_desk()
    clear_desks(disk)


def clear_desks(disk: Path) -> None:
    """Remove what killed processes left, but for the desks that a rollout can still go on from."""
    clear_abandoned(disk, lambda desk, tag: _owner(desk, tag) is not None)


def _owner(desk: Path, tag: bytes) -> RolloutFolder | None:
    folder = RolloutFolder(Path(os.fsdecode(tag.partition(b"\n")[2])))
    return folder if tag == _tag(folder) and folder.read_desk() == desk else None


def _tag(folder: RolloutFolder) -> bytes:
    return _boot() + b"\n" + bytes(folder.path)


@cache
def _boot() -> bytes:
    """Files that were never synced may have holes after a crash. It also tells machines apart."""
    return Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
