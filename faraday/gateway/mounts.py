"""The user's data in a sandbox: where it appears, and what may not be shown that way."""

import os
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from faraday import shipped
from faraday.config.paths import HubSet, cache_folder
from faraday.config.settings import Settings, set_folder
from faraday.errors import FaradayError
from faraday.sandbox.identity import spare_ids
from faraday.sandbox.scratch import scratch_disk
from faraday.store.ownership import kind_of

DATA = "/data"
TASK_DATA = f"{DATA}/task"

_CHECKED_ENTRIES = 10_000  # of a mount, nearest its top first
_TELLING_NAMES = ("config.yaml", "campaign.json", "gold.png")  # a folder of Faraday's has one


def run_mounts(settings: Settings) -> dict[str, Path]:
    """`sandbox.mounts`, by their paths inside."""
    mounts: dict[str, Path] = {}
    for source in settings.sandbox.mounts:
        if (inside := f"{DATA}/{Path(os.path.normpath(source)).name}") in (*mounts, TASK_DATA):
            raise FaradayError(
                f"sandbox.mounts has {source}, and {inside} is taken. Give a link to it with another name."
            )
        mounts[inside] = source
    return mounts


def data_note(mounts: Mapping[str, Path]) -> str:
    """What to tell an agent of these mounts."""
    return f"Data is provided, read-only, in {', '.join(f'`{path}`' for path in mounts)}." if mounts else ""


def private_folders(settings: Settings) -> list[Path]:
    """What no sandbox may see. The run's siblings are runs too."""
    names = filter(None, [settings.tasks.path, *settings.tasks.extra])
    sets = [set_folder(name) for name in names if not HubSet.named(name)]  # those lie in the cache
    return [settings.run.folder, Path("runs").absolute(), cache_folder(), *sets]


def check_mount(source: Path, settings: Settings) -> list[Path]:
    """Refuse data that would expose answers, or that a sandbox couldn't read. Returns the files checked."""
    if not (os.path.isdir(source) or os.path.isfile(source)):  # noqa: PTH112, PTH113
        raise FaradayError(f"{source} is not a folder or a file, so it can't be mounted.")
    top = source.resolve()
    for folder in map(Path.resolve, [*private_folders(settings), *shipped.TASK_SETS]):
        if top.is_relative_to(folder) or folder.is_relative_to(top):
            raise _exposes(source, f"{folder}, or part of it")
    for folder in top.parents:
        if kind := _kind(folder):
            raise _exposes(source, f"part of the {kind} in {folder}")
    if scratch_disk(settings.run.scratch).resolve().is_relative_to(top):
        raise _exposes(source, "the other rollouts' workspaces")
    try:
        paths = list(islice(_breadth_first(top), _CHECKED_ENTRIES))
        modes = [path.lstat().st_mode for path in paths]
    except OSError as error:
        raise FaradayError(f"Can't read {error.filename}: {error.strerror}.") from None
    is_root = bool(spare_ids())
    for path, mode in zip(paths, modes, strict=True):
        if path.name in _TELLING_NAMES and (kind := _kind(path.parent)):
            raise _exposes(source, f"the {kind} in {path.parent}")
        if stat.S_ISLNK(mode) and (path.readlink().is_absolute() or not path.resolve().is_relative_to(top)):
            raise FaradayError(
                f"{path} is a link that would lead nowhere in a sandbox. Copy the data with `cp -rL`, or "
                "make its links relative and mount a folder that holds their targets too."
            )
        rights = 0o005 if stat.S_ISDIR(mode) else 0o004
        if is_root and mode & rights != rights:
            raise FaradayError(
                f"Sandboxes run as another user, who can't read {path}. Run: chmod -R o+rX {top}"
            )
    return [path for path, mode in zip(paths, modes, strict=True) if stat.S_ISREG(mode)]


def _kind(folder: Path) -> str | None:
    with suppress(OSError):
        is_task = (folder / "gold.png").exists() and (folder / "caption.md").exists()
        return "task" if is_task else kind_of(folder)
    return None


def _exposes(source: Path, what: str) -> FaradayError:
    return FaradayError(
        f"Mounting {source} would show sandboxes {what}. Keep the data in a folder of its own."
    )


def _breadth_first(top: Path) -> Iterator[Path]:
    yield top
    folders = deque([top] if top.is_dir() else [])
    while folders:
        with os.scandir(folders.popleft()) as entries:
            for entry in entries:
                yield Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
