"""Scratch folders that may outlive their process, and are then cleared by a later one."""

import fcntl
import os
import socket
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
    """Lock a folder and yield its tag.

    Raises BlockingIOError if it's locked, FileNotFoundError if not ours.
    """
    tag = _read_tag(folder)
    with (folder / _TAG).open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield tag


def tagged_folders(parent: Path) -> list[tuple[Path, bytes]]:
    """This user's scratch folders and their tags, whether or not they are locked."""
    found = []
    for folder in sorted(parent.glob("faraday-*")):
        with suppress(OSError):
            found.append((folder.resolve(), _read_tag(folder)))
    return found


def clear_abandoned(parent: Path, is_wanted: Callable[[Path, bytes], bool]) -> None:
    for folder, _ in tagged_folders(parent):
        with suppress(OSError), held(folder) as tag:
            if _is_old(folder) or not (tag and is_wanted(folder, tag)):
                remove_tagged(folder)


@contextmanager
def process_scratch(parent: Path | None) -> Iterator[Path]:
    """A folder that is removed when the block ends or, after a kill, by `clear_abandoned`."""
    with new_tagged(scratch_disk(parent), b"") as folder:
        try:
            yield folder
        finally:
            remove_tagged(folder)


def remove_tagged(folder: Path) -> None:
    remove_tree(folder, last=_TAG)


def _read_tag(folder: Path) -> bytes:
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise FileNotFoundError(folder)
    host, _, tag = (folder / _TAG).read_bytes().partition(b"\n")
    if host != _host() and not _is_old(folder):  # on a shared disk, its lock may not reach this far
        raise FileNotFoundError(folder)
    return tag


def _is_old(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime > _LONGEST_IDLE_SECONDS


def _host() -> bytes:
    return socket.gethostname().encode()
