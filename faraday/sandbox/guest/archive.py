"""Packs the workspace into a bounded tar.gz, and unpacks one into it."""

import io
import os
import shutil
import stat
import tarfile
import zlib
from collections import Counter
from itertools import islice

from .files import create, make_way, open_regular
from .wire import Refusal
from .workspace import MAX_NAMES, Workspace, walk

_MAX_ENTRIES = 100_000


def pack(workspace: Workspace, limit: int, exclude: list[str], folder: str) -> tuple[list[str], bytes]:
    """The limit counts bytes before compression, so that it also bounds what the archive unpacks to."""
    excluded = {os.path.relpath(path) for path in exclude}
    omitted: list[str] = []

    def omit(path: str) -> None:
        if os.path.lexists(folder):
            omitted.append(path.removeprefix(f"{folder}/"))

    found = walk(folder, lambda path: path in excluded or workspace.is_mounted(path), omit)
    members = []
    for path, status in islice(found, _MAX_ENTRIES):
        if member := _describe(path, status):
            member.name = path.removeprefix(f"{folder}/")
            members.append(member)
        else:
            omit(path)
    if next(found, None):
        omitted.append(f"[everything after the first {_MAX_ENTRIES} entries]")

    kept, too_large = [], []
    for member in _by_claim(members):
        limit -= len(member.tobuf(tarfile.GNU_FORMAT)) + member.size + -member.size % tarfile.BLOCKSIZE
        if limit >= 0:
            kept.append(member)
        else:
            too_large.append(member.name)
    too_large.reverse()
    omitted += sorted(too_large, key=lambda path: path.count("/"))

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3, format=tarfile.GNU_FORMAT) as tar:
        for member in sorted(kept, key=lambda member: member.name):
            if not member.isreg():
                tar.addfile(member)
                continue
            # Read first: a file that a running job shrinks or removes would leave the tar half written.
            try:
                with open_regular(os.path.join(folder, member.name)) as file:
                    content = file.read(member.size)
            except (OSError, Refusal):
                omitted.append(member.name)
                continue
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    if len(omitted) > MAX_NAMES:
        omitted[MAX_NAMES:] = [f"[and {len(omitted) - MAX_NAMES} more]"]
    return omitted, packed.getvalue()


def _by_claim(members: list[tarfile.TarInfo]) -> list[tarfile.TarInfo]:
    """The write-up, then the rest by size, as if each folder shared its room equally among its entries.

    By size alone, a data set of many small files would push the code out. The repository counts as one file,
    since a part of it is of little use.
    """
    siblings = Counter(os.path.dirname(member.name) for member in members)
    crowd = {"": siblings[""]}
    for member in members:  # A folder comes before what it holds.
        if member.isdir():
            crowd[member.name] = crowd[os.path.dirname(member.name)] * siblings[member.name]

    repository = sum(member.size + tarfile.BLOCKSIZE for member in members if member.name.startswith(".git/"))

    def claim(member: tarfile.TarInfo) -> tuple[bool, int, int]:
        own = (member.size + tarfile.BLOCKSIZE) * crowd[os.path.dirname(member.name)]
        return (
            member.name != "writeup.md",
            repository * crowd[""] if member.name.startswith(".git/") else own,
            own,
        )

    return sorted(members, key=claim)


def _describe(path: str, status: os.stat_result) -> tarfile.TarInfo | None:
    member = tarfile.TarInfo(path)
    member.mode = status.st_mode & 0o777
    member.mtime = min(max(int(status.st_mtime), 0), 2**32)
    if stat.S_ISREG(status.st_mode):
        member.size = status.st_size
    elif stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
    else:
        return None
    return member


def unpack(workspace: Workspace, data: bytes, folder: str) -> None:
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as tar:
            for member in tar:
                path = os.path.normpath(member.name)
                if path.split("/")[0] in ("", ".."):
                    raise Refusal(f"The archive's entry {member.name} lies outside the workspace.")
                if not workspace.is_mounted(path := os.path.normpath(os.path.join(folder, path))):
                    _extract(tar, member, path)
    except (tarfile.TarError, EOFError, KeyError, zlib.error) as error:
        raise Refusal(f"The archive is not a readable tar.gz: {error}.") from None


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    if member.isdir():
        os.makedirs(path, exist_ok=True)
    elif member.issym():
        make_way(path)
        os.symlink(member.linkname, path)
    elif content := tar.extractfile(member):
        with create(path, member.mode & 0o777) as file:
            shutil.copyfileobj(content, file)
        os.utime(path, (member.mtime, member.mtime))
