"""A task's folders on the host: their hashes, and their copies for a sandbox. No link is followed."""

import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

PARTS = ("task.toml", "instruction.md", "environment", "tests", "solution")


def digest(top: Path) -> str:
    """A hash of the names, contents, links and executable bits at or under a path."""
    total = hashlib.sha256()
    for path in _walk(top):
        if path.is_symlink():
            content = f"link {path.readlink()}"
        elif path.is_file():
            with path.open("rb") as file:
                content = f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        else:
            content = "folder"
        total.update(os.fsencode(f"{path.relative_to(top)}\0{content}\0"))
    return total.hexdigest()


def stray_links(task: Path) -> list[str]:
    """Links through which the host would read other files, such as the task's tests for its image."""
    names = (*PARTS, "environment/Dockerfile", "tests/Dockerfile")
    return [name for name in names if (task / name).is_symlink()]


def packed(folder: Path) -> bytes:
    """A folder's content as a tar.gz, readable by every user."""

    def readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode = 0o755 if member.mode & 0o100 or member.name.endswith(".sh") else 0o644
        return member

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=1) as tar:
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=readable)
    return data.getvalue()


def _walk(path: Path) -> Iterator[Path]:
    if os.path.lexists(path):
        yield path
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _walk(child)
