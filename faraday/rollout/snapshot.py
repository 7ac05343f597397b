"""A copy of a desk in the run folder, from which an episode goes on after losing its machine."""

import asyncio
import io
import zipfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from faraday.errors import FaradayError
from faraday.gateway.sandboxes import Sandboxes
from faraday.records.atomic import write_atomically
from faraday.records.bookmark import Bookmark
from faraday.records.rollout import RolloutFolder
from faraday.rollout.desk import Desk, can_go_on, take_hold, waiting_rollouts
from faraday.sandbox import Sandbox, SandboxError, SandboxKilled, SandboxLost, ToolError
from faraday.sandbox.closing import finish
from faraday.sandbox.interior import HOME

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
class Snapshot:
    bookmark: Bookmark
    parts: dict[str, bytes]

    @classmethod
    def read(cls, folder: RolloutFolder) -> "Snapshot | None":
        """None unless the episode can go on from it."""
        try:
            with zipfile.ZipFile(folder.snapshot) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            bookmark = Bookmark.model_validate_json(parts["bookmark.json"])
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, KeyError, ValueError):
            raise FaradayError(
                f"{folder.snapshot} is damaged, or from a newer Faraday. Delete it to play that episode anew."
            ) from None
        return cls(bookmark, parts) if can_go_on(bookmark, folder) else None

    async def restore(self, sandbox: Sandbox, desk: Desk) -> None:
        try:
            await sandbox.unpack(self.parts["workspace.tar.gz"])
            await sandbox.unpack(self.parts["conversations.tar.gz"], folder=CONVERSATIONS)
        except ToolError as error:
            raise SandboxError(f"A snapshot can't be unpacked: {error}") from None
        for name, content in self.parts.items():
            if name.startswith("logs/"):
                (desk.logs / Path(name).name).write_bytes(content)


async def take_snapshot(sandbox: Sandbox, desk: Desk, folder: RolloutFolder, limit_mb: int) -> list[str]:
    """Returns what it left out. The bookmark is read first, so the files hold at least its turns' work."""
    if (bookmark := await asyncio.to_thread(desk.bookmark)) is None or not bookmark.holds_work:
        return []
    workspace = await sandbox.archive(limit=limit_mb << 20, exclude=bookmark.inputs)
    conversations = await sandbox.archive(limit=limit_mb << 20, folder=CONVERSATIONS)
    lost = [*workspace.omitted, *(f"~/.coding_agent/{path}" for path in conversations.omitted)]
    bookmark.lost_files = list(dict.fromkeys([*(bookmark.lost_files or ()), *lost]))

    def write() -> None:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("bookmark.json", bookmark.model_dump_json(), zipfile.ZIP_DEFLATED)
            archive.writestr("workspace.tar.gz", workspace.data)
            archive.writestr("conversations.tar.gz", conversations.data)
            for output in desk.logs.glob("output_*"):
                archive.write(output, f"logs/{output.name}", zipfile.ZIP_DEFLATED)
        write_atomically(folder.snapshot, packed.getvalue())

    await finish(asyncio.to_thread(write))
    return lost


@asynccontextmanager
async def taking_snapshots(
    sandbox: Sandbox, desk: Desk, folder: RolloutFolder, minutes: float, limit_mb: int
) -> AsyncIterator[None]:
    async def keep_taking() -> None:
        while True:
            await asyncio.sleep(60 * minutes)
            with suppress(*_FAILURES):  # the last one stands, and the episode will meet the fault itself
                await take_snapshot(sandbox, desk, folder, limit_mb)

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
    sandboxes: Sandboxes, desk: Desk, read: Callable[[Sandbox], Awaitable[T]]
) -> T | None:
    """What `read` gets from a finished episode's files, in a sandbox where nothing of the policy's runs.

    None if the files themselves keep defeating it, on a machine that can read others. That is the policy's
    doing, and is judged. The machine's faults are raised.
    """
    for _ in range(_READINGS):
        try:
            async with sandboxes.open(desk.workspace, home=desk.home) as sandbox:
                await settle(sandbox)
                return await read(sandbox)
        except SandboxKilled:
            raise
        except (SandboxLost, ToolError):
            continue
    try:
        async with sandboxes.fresh() as sandbox:
            await sandbox.write_files({"control.txt": b"control"})
            await read(sandbox)
    except (SandboxLost, ToolError) as error:
        raise SandboxError(f"This machine can't pack a workspace: {error}") from None
    return None


async def save_waiting(sandboxes: Sandboxes, run: Path, limit_mb: int) -> list[str]:
    """Snapshot the run's interrupted episodes on this machine. Returns why any could not be."""
    room = asyncio.Semaphore(_RESCUES_AT_ONCE)

    async def save(folder: RolloutFolder) -> str | None:
        try:
            if (path := folder.read_desk()) is None or (desk := Desk(path)).saved.exists():
                return None
            if not desk.is_whole:  # its episode is over, and only the home folder is kept
                return None
            async with AsyncExitStack() as stack:
                await take_hold(path, stack)
                async with room, sandboxes.open(desk.workspace, home=desk.home) as sandbox:
                    lost = await take_snapshot(sandbox, desk, folder, limit_mb)
                desk.saved.write_text(str(len(lost)))
        except _FAILURES as error:
            return f"{folder.path}: {error}"
        return None

    waiting = waiting_rollouts(sandboxes.disk, run)
    return list(filter(None, await asyncio.gather(*map(save, waiting))))
