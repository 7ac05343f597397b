"""Scratch folders that may outlive their process, and are then cleared by a later one."""

import fcntl
import os
import socket
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from faraday.sandbox.folders import remove_tree

_TAG = ".tag"  # it says whose the folder is and what for, and is locked by the process that uses it
_LONGEST_IDLE_SECONDS = 14 * 24 * 3600


def scratch_disk(setting: Path | None) -> Path:
    return setting or Path(tempfile.gettempdir())


@contextmanager
def new_tagged(parent: Path, tag: bytes) -> Iterator[Path]:
    """A fresh private folder, held until the block ends. It is not removed."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="faraday-", dir=parent)).resolve()
    with (folder / f"{_TAG}.draft").open("wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(_host() + b"\n" + tag)
        Path(file.name).rename(folder / _TAG)
        yield folder


@contextmanager
def held(folder: Path) -> Iterator[bytes]:
    """Its tag. Raises BlockingIOError if another holds it, and FileNotFoundError unless it's ours."""
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise FileNotFoundError(folder)
    with (folder / _TAG).open("r+b") as file:
        host, _, tag = file.read().partition(b"\n")
        if host != _host() and not _is_old(folder):  # on a shared disk, its lock may not reach this far
            raise FileNotFoundError(folder)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield tag


def idle_folders(parent: Path) -> Iterator[tuple[Path, bytes]]:
    """This user's tagged folders that no process holds. Each is held until the next is asked for."""
    for folder in sorted(parent.glob("faraday-*")):
        with ExitStack() as stack:
            try:
                tag = stack.enter_context(held(folder))
            except OSError:
                continue
            yield folder.resolve(), tag


def clear_abandoned(parent: Path, is_wanted: Callable[[Path, bytes], bool]) -> None:
    for folder, tag in idle_folders(parent):
        with suppress(OSError):
            if _is_old(folder) or not (tag and is_wanted(folder, tag)):
                remove_tagged(folder)


@contextmanager
def process_scratch(parent: Path | None) -> Iterator[Path]:
    """Removed when the block ends or, if the process is killed, by `clear_abandoned`."""
    with new_tagged(scratch_disk(parent), b"") as folder:
        try:
            yield folder
        finally:
            remove_tagged(folder)


def remove_tagged(folder: Path) -> None:
    remove_tree(folder, last=_TAG)


def _is_old(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime > _LONGEST_IDLE_SECONDS


def _host() -> bytes:
    return socket.gethostname().encode()
