"""Walks folders without following links, and notices what has changed in the workspace."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from .wire import WORKSPACE

MAX_NAMES = 1000
"""The most paths that one reply lists."""

_MAX_WATCHED = 20_000
_MAX_FOLDER_ENTRIES = 200_000
_REFLOG = ".git/logs/HEAD"


def entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return sorted(islice(found, _MAX_FOLDER_ENTRIES), key=lambda entry: entry.name)


def walk(
    top: str, skip: Callable[[str], bool], unreadable: Callable[[str], None] = lambda _: None
) -> Iterator[tuple[str, os.stat_result]]:
    """Shallow paths come first, so a caller that stops early has seen the ones that matter most."""
    folders = deque([os.path.normpath(top)])
    while folders:
        folder = folders.popleft()
        try:
            children = entries(folder)
        except OSError:
            unreadable(folder)
            continue
        for child in children:
            path = child.path.removeprefix("./")
            if skip(path):
                continue
            try:
                status = os.lstat(path)
            except OSError:
                unreadable(path)
                continue
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)


def is_clutter(path: str) -> bool:
    return os.path.basename(path) in (".git", "__pycache__")


class Workspace:
    def __init__(self, mounts: list[str]) -> None:
        self._mounts = [os.path.relpath(mount, WORKSPACE) + "/" for mount in mounts]
        self._seen = self._look()

    def is_mounted(self, path: str) -> bool:
        return any(f"{path}/".startswith(mount) for mount in self._mounts)

    def changed_files(self) -> list[str]:
        before, now = self._seen, self._look()
        self._seen = now
        changed = [path for path in before.keys() | now.keys() if before.get(path) != now.get(path)]
        return sorted(sorted(changed, key=lambda path: (path.count("/"), path))[:MAX_NAMES])

    def _look(self) -> dict[str, tuple[int, ...]]:
        found = dict(islice(walk(".", lambda path: is_clutter(path) or self.is_mounted(path)), _MAX_WATCHED))
        with suppress(OSError):
            found[_REFLOG] = os.lstat(_REFLOG)
        # The change time is there because, unlike the modification time, it can't be set back.
        return {
            path: (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in found.items()
            if not stat.S_ISDIR(status.st_mode)
        }
