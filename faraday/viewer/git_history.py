"""A workspace's commits, read from its archive in memory. Git never runs on the host.

Only loose objects are read, each to a bounded size, since a rollout chose every byte.
"""

import difflib
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

MAX_COMMITS = 200

_OBJECT_BYTES = 1 << 20
_TREE_ENTRIES = 5000  # a few small trees can name one another into billions
_DIFF_LINES = 1500  # of one file, since difflib takes quadratic time
_DIFFED_FILES = 40
_TREE_ENTRY = re.compile(rb"([0-7]{5,6}) ([^\0]{1,255})\0(.{20})", re.DOTALL)


@dataclass(frozen=True)
class Commit:
    name: str
    tree: str
    parent: str | None
    message: str


@dataclass(frozen=True)
class Change:
    path: str
    how: str
    lines: list[str] | None  # of its diff. None if it's binary, long or one of too many


class GitHistory:
    """The commits in a workspace's `.git` folder, given the workspace's files."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    @property
    def is_packed(self) -> bool:
        return any(path.startswith(".git/objects/pack/pack-") for path in self._files)

    def commits(self) -> list[Commit]:
        """The commits from HEAD back by first parents, the latest first."""
        name: str | None = self._text(".git/HEAD")
        if name and name.startswith("ref: "):
            name = self._text(f".git/{name.removeprefix('ref: ')}")
        found: dict[str, Commit] = {}
        while name and name not in found and len(found) < MAX_COMMITS and (commit := self.commit(name)):
            found[name], name = commit, commit.parent
        return list(found.values())

    def commit(self, name: str) -> Commit | None:
        header, _, message = (self._object(name, b"commit") or b"").decode(errors="replace").partition("\n\n")
        if match := re.match(r"tree ([0-9a-f]{40})\n(?:parent ([0-9a-f]{40})\n)?", header):
            return Commit(name, match[1], match[2], message[:2000].strip())
        return None

    def changes(self, commit: Commit) -> tuple[list[Change], bool]:
        """The files that a commit changed, and whether that list is complete."""
        parent = self.commit(commit.parent) if commit.parent else None
        before, is_before_whole = self._listing(parent.tree) if parent else ({}, commit.parent is None)
        after, is_whole = self._listing(commit.tree)
        paths = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        return [
            Change(
                path,
                "deleted" if path not in after else "changed" if path in before else "added",
                self._diff(before.get(path), after.get(path)) if n < _DIFFED_FILES else None,
            )
            for n, path in enumerate(paths)
        ], is_whole and is_before_whole

    def _diff(self, before: str | None, after: str | None) -> list[str] | None:
        sides = []
        for name in (before, after):
            content = self._object(name, b"blob") if name else b""
            if content is None or b"\0" in content:
                return None
            sides.append(content.decode(errors="replace").splitlines())
        if max(map(len, sides)) > _DIFF_LINES:
            return None
        return list(difflib.unified_diff(sides[0], sides[1], lineterm=""))[2:]

    def _listing(self, tree: str) -> tuple[dict[str, str], bool]:
        files: dict[str, str] = {}
        folders, seen = [("", tree)], 0
        for prefix, folder in folders:  # which grows
            for is_folder, name, target in self._entries(folder):
                if (seen := seen + 1) > _TREE_ENTRIES or len(prefix) > 1000:
                    return files, False
                if is_folder:
                    folders.append((f"{prefix}{name}/", target))
                else:
                    files[prefix + name] = target
        return files, True

    def _entries(self, tree: str) -> Iterator[tuple[bool, str, str]]:
        content, at = self._object(tree, b"tree") or b"", 0
        while entry := _TREE_ENTRY.match(content, at):
            yield entry[1] == b"40000", entry[2].decode(errors="replace"), entry[3].hex()
            at = entry.end()

    def _object(self, name: str, kind: bytes) -> bytes | None:
        packed, inflater = self._files.get(f".git/objects/{name[:2]}/{name[2:]}", b""), zlib.decompressobj()
        try:
            header, _, content = inflater.decompress(packed, _OBJECT_BYTES).partition(b"\0")
        except zlib.error:
            return None
        return content if inflater.eof and header.startswith(kind + b" ") else None

    def _text(self, path: str) -> str:
        return self._files.get(path, b"")[:1000].decode(errors="replace").strip()
