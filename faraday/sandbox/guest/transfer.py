"""Takes chosen paths out of one sandbox, and makes room for them in another."""

import os
import shutil
from fnmatch import fnmatchcase
from itertools import dropwhile, islice

from .archive import Packer
from .workspace import MAX_NAMES, MAX_WALKED, walk


def pack_paths(paths: dict[str, list[str]], limit: int) -> tuple[list[str], bytes]:
    """Files and folders as a tar.gz to unpack at /, after a list of what was left out."""
    packer = Packer("/", limit)
    names = [name for path, exclude in paths.items() for name in _names(path, exclude, packer)]
    packer.omitted += [member.name for member in packer.keep(packer.rank(list(dict.fromkeys(names))))]
    data = packer.write()
    return [os.path.join("/", name) for name in packer.omitted[:MAX_NAMES]], data


def empty_folder(path: str) -> None:
    """Put an empty folder that anyone can write to in place of whatever is there."""
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    os.makedirs(path)
    os.chmod(path, 0o777)


def _names(top: str, exclude: list[str], packer: Packer) -> list[str]:
    def is_excluded(path: str) -> bool:
        tails = [path.removeprefix(f"{top}/"), f".{path.removeprefix(top)}", os.path.basename(path)]
        return any(fnmatchcase(tail, pattern.rstrip("/")) for tail in tails for pattern in exclude)

    if os.path.islink(top):
        packer.omitted.append(top)
        return []
    if not os.path.isdir(top):
        return [top[1:]] * os.path.exists(top)
    names = [f"{top[1:]}/"]
    for path, entry in islice(walk(top, is_excluded, packer.omit_unreadable), MAX_WALKED):
        if entry.is_symlink() and not _stays_within(path, top):
            packer.omitted.append(path)
        else:
            names.append(path[1:] + "/" * entry.is_dir(follow_symlinks=False))
    return names


def _stays_within(link: str, top: str) -> bool:
    """In another sandbox, a link that leaves the folder could lead to files that this one never saw."""
    target = os.readlink(link)
    # After another link, .. goes somewhere else than it seems to.
    if ".." in dropwhile("..".__eq__, target.split("/")):
        return False
    start = os.path.relpath(os.path.dirname(link), top)
    return os.path.normpath(os.path.join(start, target)).split("/")[0] not in ("", "..")
