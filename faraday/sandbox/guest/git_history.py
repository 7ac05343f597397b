"""Fits a repository that is too large into an archive: commits and trees first, then source, then data.

Content that is left out is replaced by a placeholder under the same object name. So no commit's hash changes,
and git can still log, diff, check out and commit, none of which it can do with an object missing.
"""

import hashlib
import io
import os
import re
import struct
import subprocess
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from .files import raise_if_host_fault
from .ranking import crowding, is_source

PLACEHOLDER = b"[Faraday had no room to store this file.]\n"

_SECONDS = 20
_PACK_BYTES = 4096  # What the placeholders' pack and its index take in a tar, beside their entries.
_PLACEHOLDER_BYTES = 90
_FILE_BYTES = 1100  # The most that a tar's header and padding, and git's header, add to a kept object.
_HEADER = re.compile(rb"^([0-9a-f]{40}) (commit|tree|blob|tag) (\d+)$", re.MULTILINE)
# A pack's entries for an empty tree and for the placeholder: kind and size, then the content.
_STAND_INS = {
    b"tree": bytes([0x20]) + zlib.compress(b""),
    b"blob": bytes([0xB0 | len(PLACEHOLDER) & 15, len(PLACEHOLDER) >> 4]) + zlib.compress(PLACEHOLDER),
}


class _Object(NamedTuple):
    name: bytes
    kind: bytes
    size: int
    path: str  # Empty for a commit, a root tree, or a file that was only staged.

    @property
    def is_data(self) -> bool:
        return self.kind == b"blob" and not is_source(self.path)


def thin_history(folder: str, room: int) -> tuple[dict[str, bytes], list[str]]:
    """What fits of a folder of git objects, by paths under .git, and the files whose content it lacks."""
    objects = _list_objects(folder)
    if not objects or room < _PACK_BYTES:
        return {}, ["every commit"]
    reserved = min(len(objects) * _PLACEHOLDER_BYTES, (room - _PACK_BYTES) // 2)
    room -= _PACK_BYTES + reserved
    # Data is worth more in the workspace than in its history, so it leaves half of the room.
    spare, chosen = room // 2, []
    for found in objects:
        cost = _FILE_BYTES + found.size + found.size // 1000
        if cost <= room - spare * found.is_data:
            room -= cost
            chosen.append(found.name)
    kept = _read_objects(folder, chosen)
    lacking = [found for found in objects if found.name not in kept]
    replaced = [found for found in lacking if found.kind in _STAND_INS]
    # Kept objects are loose, as the viewer needs them. Placeholders take a tenth of the room in a pack.
    files = {f"objects/{name[:2].decode()}/{name[2:].decode()}": file for name, file in kept.items()}
    if replaced := replaced[: (room + reserved) // _PLACEHOLDER_BYTES]:
        files |= _pack({found.name: _STAND_INS[found.kind] for found in replaced})
    return files, [found.path or f"a {found.kind.decode()}" for found in lacking]


def _list_objects(folder: str) -> list[_Object]:
    """All of a repository's objects, the most important first."""
    headers = _HEADER.findall(_git(folder, "cat-file --batch-check --batch-all-objects --buffer"))
    commits = [name for name, kind, _ in headers if kind == b"commit"]
    named = _git(folder, "rev-list --objects --no-walk --missing=allow-any --stdin", commits)
    paths = {line[:40]: line[41:].decode(errors="replace") for line in named.split(b"\n")}
    crowd = crowding({"", *paths.values()})
    return sorted(
        (_Object(name, kind, int(size), paths.get(name, "")) for name, kind, size in headers),
        key=lambda found: (
            found.kind != b"commit",
            found.kind == b"blob",
            found.is_data,
            (found.size + _FILE_BYTES) * (crowd[found.path] if found.kind == b"blob" else 1),
        ),
    )


def _read_objects(folder: str, names: list[bytes]) -> dict[bytes, bytes]:
    """These objects, each as the content of a loose object's file."""
    files, output = {}, io.BytesIO(_git(folder, "cat-file --batch --buffer", names))
    for line in output:
        if (header := _HEADER.match(line)) and len(content := output.read(int(header[3]))) == int(header[3]):
            files[header[1]] = zlib.compress(b"%s %s\0%s" % (header[2], header[3], content), 1)
    return files


def _git(objects: str, command: str, names: Iterable[bytes] = ()) -> bytes:
    """What git prints, even if it fails part of the way. A damaged repository must not cost the archive."""
    # An empty repository borrows the objects, since the real one's settings could have git run a program.
    try:
        with tempfile.TemporaryDirectory() as empty:
            os.mkdir(f"{empty}/refs")
            with open(f"{empty}/HEAD", "w") as head:
                head.write("ref: refs/heads/main\n")
            return subprocess.run(
                ["git", *command.split()],
                input=b"".join(name + b"\n" for name in names),
                env={"PATH": os.environ["PATH"], "GIT_DIR": empty, "GIT_OBJECT_DIRECTORY": objects},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_SECONDS,
            ).stdout
    except subprocess.TimeoutExpired as late:
        return late.stdout or b""
    except OSError as error:
        raise_if_host_fault(error)
        return b""


def _pack(entries: dict[bytes, bytes]) -> dict[str, bytes]:
    """A pack and its index, as in gitformat-pack(5). Git would give a placeholder a name of its own."""
    names = [bytes.fromhex(name.decode()) for name in sorted(entries)]
    bodies = [entries[name] for name in sorted(entries)]
    pack = _with_checksum(b"PACK" + struct.pack(">II", 2, len(names)) + b"".join(bodies))
    first_bytes = Counter(name[0] for name in names)
    offsets = list(accumulate(map(len, bodies), initial=12))[:-1]
    index = [
        b"\xfftOc\0\0\0\2",
        struct.pack(">256I", *accumulate(first_bytes[byte] for byte in range(256))),
        *names,
        struct.pack(f">{2 * len(names)}I", *map(zlib.crc32, bodies), *offsets),
        pack[-20:],
    ]
    stem = f"objects/pack/placeholders-{pack[-20:].hex()}"
    return {f"{stem}.pack": pack, f"{stem}.idx": _with_checksum(b"".join(index))}


def _with_checksum(data: bytes) -> bytes:
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
