"""The little that the host does to a workspace. It goes one name at a time, and never through a link."""

import itertools
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from faraday.sandbox.guest.wire import WORKSPACE
from faraday.sandbox.types import SandboxError


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A fresh private folder, removed afterwards whatever sandboxed code has left in it."""
    if parent is not None:
        parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="faraday-", dir=parent)).resolve()
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_tree(folder: Path, last: str = "") -> None:
    """Remove a folder of any depth. Each subfolder is moved to the top first, so no stack or path grows."""
    prefix = uuid.uuid4().hex
    spare_names = (f"{prefix}-{number}" for number in itertools.count())
    with _opened(str(folder)) as top:
        waiting = sorted(os.listdir(top), key=lambda name: name != last)  # noqa: PTH208 (it is a descriptor)
        while waiting:
            name = waiting.pop()
            if not stat.S_ISDIR(os.lstat(name, dir_fd=top).st_mode):
                os.unlink(name, dir_fd=top)
                continue
            with _opened(name, top) as inner:
                for child in os.listdir(inner):  # noqa: PTH208
                    if stat.S_ISDIR(os.lstat(child, dir_fd=inner).st_mode):
                        os.chmod(child, stat.S_IRWXU, dir_fd=inner)  # Moving a folder writes to it.
                        waiting.append(next(spare_names))
                        os.rename(child, waiting[-1], src_dir_fd=inner, dst_dir_fd=top)
                    else:
                        os.unlink(child, dir_fd=inner)
            os.rmdir(name, dir_fd=top)
    folder.rmdir()


@contextmanager
def mount_points(workspace: Path, read_only: Mapping[str, Path]) -> Iterator[None]:
    """Makes the workspace's mount points, and removes them afterwards.

    Left to itself, a runtime would follow a link that an earlier sandbox had put in the place of one.
    """
    with ExitStack() as stack:
        top = stack.enter_context(_opened(str(workspace.resolve())))
        for inside, source in read_only.items():
            path = PurePosixPath(inside)
            if path.root != "/" or ".." in path.parts or PurePosixPath(WORKSPACE).is_relative_to(path):
                raise SandboxError(
                    f"Can't mount at {inside}: give an absolute path that leaves {WORKSPACE} in view."
                )
            if not source.exists():
                raise SandboxError(f"Can't mount {source} at {inside}: it does not exist.")
            if not path.is_relative_to(WORKSPACE):
                continue
            *folders, name = path.relative_to(WORKSPACE).parts
            parent = top
            for folder in folders:
                _ensure(folder, parent, is_folder=True)
                parent = stack.enter_context(_opened(folder, parent))
            if _ensure(name, parent, is_folder=source.is_dir()):
                stack.callback(_remove_mount_point, name, parent, source.is_dir())
        yield


def _ensure(name: str, parent: int, *, is_folder: bool) -> bool:
    """Puts a real folder or file at `name`, renaming anything else that is there. True if it made one."""
    with suppress(FileNotFoundError):
        mode = os.lstat(name, dir_fd=parent).st_mode
        if stat.S_ISDIR(mode) if is_folder else stat.S_ISREG(mode):
            return False
        os.rename(name, f"{name}.displaced-{uuid.uuid4().hex[:8]}", src_dir_fd=parent, dst_dir_fd=parent)
    if is_folder:
        os.mkdir(name, dir_fd=parent)
    else:
        os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent))
    return True


def _remove_mount_point(name: str, parent: int, is_folder: bool) -> None:
    with suppress(OSError):  # Sandboxed code may have locked the folder. An empty leftover does no harm.
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)


@contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    """Opens a folder, giving its owner back any rights that sandboxed code took away."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=parent)
    fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield fd
    finally:
        os.close(fd)
