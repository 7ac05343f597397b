"""Walks folders without following links, and notices what has changed in the workspace."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from .ranking import least_crowded

MAX_NAMES = 1000
"""The most paths that one reply lists."""

MAX_WALKED = 1_000_000
"""The most names that are looked at, which is twice the default of `sandbox.files`."""

_MAX_WATCHED = 20_000
_REFLOG = ".git/logs/HEAD"
# Where the workspace is the root of an image, these aren't the policy's work.
_SYSTEM = {
    ".faraday",
    "bin",
    "boot",
    "dev",
    "etc",
    "lib",
    "lib64",
    "opt",
    "proc",
    "run",
    "sbin",
    "sys",
    "usr",
    "var",
}


def entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return sorted(islice(found, MAX_WALKED), key=lambda entry: entry.name)


def walk(
    top: str, skip: Callable[[str], bool], unreadable: Callable[[str, OSError], None] = lambda *_: None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every path under a folder, the shallow ones first. It reads folders alone, which is quick."""
    folders = deque([os.path.normpath(top)])
    while folders:
        folder = folders.popleft()
        try:
            for child in entries(folder):
                if not skip(path := child.path.removeprefix("./")):
                    if child.is_dir(follow_symlinks=False):
                        folders.append(path)
                    yield path, child
        except OSError as error:
            unreadable(folder, error)


def is_clutter(path: str) -> bool:
    return os.path.basename(path) in (".git", "__pycache__")


class Workspace:
    """The folder that the guest runs in."""

    def __init__(self, mounts: list[str]) -> None:
        self._mounts = [os.path.relpath(mount) + "/" for mount in mounts]
        self._system = _SYSTEM if os.getcwd() == "/" else set()
        self._seen = self._look()

    def is_mounted(self, path: str) -> bool:
        return any(f"{path}/".startswith(mount) for mount in self._mounts)

    def skips(self, path: str) -> bool:
        return path in self._system or self.is_mounted(path)

    def changed_files(self) -> list[str]:
        before, now = self._seen, self._look()
        self._seen = now
        changed = list(before.keys() ^ now.keys())
        changed += [path for path, state in now.items() if state and (before.get(path) or state) != state]
        return sorted(least_crowded(changed, MAX_NAMES))

    def _look(self) -> dict[str, tuple[int, ...] | None]:
        """Every file's name. Reading a state is slow, so the files of a large data set have None."""
        found = islice(walk(".", lambda path: is_clutter(path) or self.skips(path)), MAX_WALKED)
        names = [path for path, entry in found if not entry.is_dir(follow_symlinks=False)]
        states: dict[str, tuple[int, ...] | None] = dict.fromkeys(names)
        for path in [*least_crowded(names, _MAX_WATCHED), _REFLOG]:
            with suppress(OSError):
                status = os.lstat(path)
                # The change time is there because, unlike the modification time, it can't be set back.
                states[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return states
