"""Reads, lists and writes files. Sandboxed code may have put anything at any path."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from .wire import MACHINE_ERRORS, Refusal
from .workspace import MAX_NAMES, Workspace, entries, is_clutter

_MAX_LINE_BYTES = 2000
_MAX_DEPTH = 20


def raise_if_host_fault(error: Exception) -> None:
    """Raise a failing machine's error, which must not pass for a file that the policy locked or removed."""
    if isinstance(error, OSError) and error.errno in MACHINE_ERRORS:
        raise error


def open_regular(path: str, flags: int = 0) -> io.BufferedReader:
    # Opening a FIFO would wait for a writer, and the path can change between a check and an open.
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        os.close(fd)
        raise Refusal(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}.")
    return open(fd, "rb")


def open_text(path: str) -> io.BufferedReader:
    file = open_regular(path)
    if b"\0" in file.peek():
        file.close()
        raise Refusal(f"{path} is a binary file.")
    return file


def shown(line: bytes) -> str:
    line = line.removesuffix(b"\n").removesuffix(b"\r")
    text = line[:_MAX_LINE_BYTES].decode(errors="replace")
    return text if len(line) <= _MAX_LINE_BYTES else f"{text} [... line cut]"


def read_file(path: str, offset: int, limit: int, max_bytes: int) -> str:
    if offset < 1 or limit < 1:
        raise Refusal("offset and limit must be at least 1.")
    lines: list[str] = []
    number = 0
    with open_text(path) as file:
        for number, line in enumerate(_line_starts(file), 1):
            if number < offset:
                continue
            numbered = f"{number}\t{shown(line)}"
            max_bytes -= len(numbered.encode()) + 1
            if len(lines) == limit or (lines and max_bytes < 0):
                lines.append(f"[More lines follow. Continue with offset={number}.]")
                break
            lines.append(numbered)
    if offset > max(number, 1):
        raise Refusal(f"offset {offset} is past the end of {path}, which has {number} lines.")
    return "\n".join(lines) or "[The file is empty.]"


def _line_starts(file: io.BufferedReader) -> Iterator[bytes]:
    """The start of each line, in bounded memory however long the line is."""
    while start := file.readline(_MAX_LINE_BYTES + 2):
        rest = start
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 20)
        yield start


def list_dir(path: str, depth: int, max_bytes: int) -> str:
    if depth < 1:
        raise Refusal("depth must be at least 1.")
    lines: list[str] = []
    for line in _tree(path, min(depth, _MAX_DEPTH), ""):
        max_bytes -= len(line) + 1
        if len(lines) == MAX_NAMES or max_bytes < 0:
            lines.append("[More entries follow. List a smaller folder, or to a smaller depth.]")
            break
        lines.append(line)
    return "\n".join(lines) or "[The folder is empty.]"


def _tree(folder: str, depth: int, indent: str) -> Iterator[str]:
    for entry in islice(entries(folder), MAX_NAMES + 1):
        if entry.is_dir(follow_symlinks=False):
            yield f"{indent}{entry.name}/"
            if depth > 1 and not is_clutter(entry.path):
                with suppress(OSError):
                    yield from _tree(entry.path, depth - 1, indent + "  ")
        else:
            yield f"{indent}{entry.name}{'@' if entry.is_symlink() else ''}"


def read_bytes(path: str, limit: int, links_within: str | None, workspace: Workspace) -> bytes | None:
    with suppress(OSError, Refusal), open_regular(path) as file:
        # The kernel's own name for the open file shows a link anywhere along the path, without a race.
        real = os.readlink(f"/proc/self/fd/{file.fileno()}")
        is_allowed = real == os.path.abspath(path) or (
            links_within is not None
            and real.startswith(os.path.abspath(links_within) + "/")
            and not workspace.is_mounted(os.path.relpath(real))
        )
        if is_allowed and (size := os.fstat(file.fileno()).st_size) <= limit:
            return file.read(size)
    return None


def write_files(sizes: dict[str, int], executable: list[str], data: bytes) -> None:
    contents = io.BytesIO(data)
    for path, size in sizes.items():
        with create(path, 0o755 if path in executable else 0o644) as file:
            file.write(contents.read(size))


def make_way(path: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(path)


def create(path: str, mode: int) -> io.BufferedWriter:
    """A new file in place of whatever was there. It never writes through a link or into a FIFO."""
    make_way(path)
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")
