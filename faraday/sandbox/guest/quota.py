"""Holds a sandbox to its share of the disk. File systems' own quotas need root, so this one counts."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from .commands import Supervisor

_LEAST_PAUSE_SECONDS = 0.5
_IMAGE_PAUSE_SECONDS = 3
_NOT_ON_DISK = ("/proc", "/sys", "/dev", "/.faraday")
_PAUSE_FACTOR = 20  # so that counting takes a twentieth of a core at most


def watch(supervisor: Supervisor, folders: list[str], max_bytes: int, max_files: int, since: float) -> None:
    """Enforce the disk limits, on the files that changed after `since`.

    Past one, commands are killed when the count grows, so one that deletes runs.
    """
    limits = (max_bytes, max_files)
    names = (f"{max_bytes >> 20} MB on disk", f"{max_files} files")
    if since:  # An image takes long to walk, and holds nothing that counts at first.
        time.sleep(_IMAGE_PAUSE_SECONDS)
    started = time.monotonic()
    before = (0, 0) if since else _count(folders, since)
    while True:
        time.sleep(max(_LEAST_PAUSE_SECONDS, _PAUSE_FACTOR * (time.monotonic() - started)))
        counted, started = started, time.monotonic()
        if supervisor.last_busy < counted and (any(before) or not since):
            continue
        now = _count(folders, since)
        for limit, name, earlier, later in zip(limits, names, before, now, strict=True):
            if later > earlier > 2 * limit:  # by commands too brief to be caught
                os.write(2, f"It kept writing, at twice its limit of {name}.\n".encode())
                os._exit(1)
            if later > max(earlier, limit):
                supervisor.overflow = started, name
                while supervisor.overflow and supervisor.is_busy:
                    time.sleep(_LEAST_PAUSE_SECONDS / 10)
                now = _count(folders, since)  # What they wrote until they died is no new growth.
                break
        before = now


def _count(folders: list[str], since: float) -> tuple[int, int]:
    size = files = 0
    for status in _statuses(folders):
        if since and status.st_ctime < since:
            continue
        size += status.st_blocks * 512 // max(1, 1 if stat.S_ISDIR(status.st_mode) else status.st_nlink)
        files += 1
    return size, files


def _statuses(tops: list[str]) -> Iterator[os.stat_result]:
    folders = list(tops)
    with suppress(OSError), ExitStack() as opened:
        while folders:
            folder = folders.pop()
            with suppress(OSError):
                # A folder that can't be listed can still be filled.
                if (mode := stat.S_IMODE(os.lstat(folder).st_mode)) & 0o500 != 0o500:
                    os.chmod(folder, mode | 0o500)
                    opened.callback(os.chmod, folder, mode)
                with os.scandir(folder) as entries:
                    for entry in entries:
                        with suppress(OSError):
                            yield entry.stat(follow_symlinks=False)
                            if entry.is_dir(follow_symlinks=False) and entry.path not in _NOT_ON_DISK:
                                folders.append(entry.path)
