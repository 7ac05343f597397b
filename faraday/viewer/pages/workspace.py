"""A rollout's files and commits. A path is only ever looked up in its archive, in memory."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from faraday.store.rollout import read_workspace
from faraday.viewer.git_history import MAX_COMMITS, GitHistory
from faraday.viewer.rollouts import RolloutId, read_stored_rollout, rollout_folder
from faraday.viewer.site import NotFound
from faraday.viewer.sources import Source

_LISTED_FILES = 2000
_FILE_CHARS = 400_000
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff")


@dataclass(frozen=True)
class Workspace:
    files: dict[str, bytes]
    links: dict[str, str]
    is_kept: bool = True


def open_workspace(source: Source, place: RolloutId) -> Workspace:
    archive = rollout_folder(source, place).path / "workspace.tar.gz"
    return (
        _read(archive, archive.stat().st_mtime_ns) if archive.exists() else Workspace({}, {}, is_kept=False)
    )


def file_content(source: Source, place: RolloutId, path: str) -> bytes:
    if (content := open_workspace(source, place).files.get(path)) is None:
        raise NotFound("The workspace had no such file when the episode ended.")
    return content


def files_page(source: Source, place: RolloutId, path: str | None) -> dict[str, Any]:
    workspace = open_workspace(source, place)
    names = [name for name in workspace.files | workspace.links if not name.startswith(".git/")]
    names.sort(key=lambda name: (name.count("/"), name))
    path = path or next((name for name in ("writeup.md", *names) if name in workspace.files), None)
    content = file_content(source, place, path) if path else b""
    return {
        "workspace": workspace,
        "names": names[:_LISTED_FILES],
        "unlisted": max(0, len(names) - _LISTED_FILES),
        "omitted": read_stored_rollout(source, place).omitted[:_LISTED_FILES],
        "path": path,
        "size": len(content),
        "is_picture": content.startswith(_PICTURES),
        "text": None if b"\0" in content[:8000] else content.decode(errors="replace"),
        "chars": _FILE_CHARS,
    }


def commits_page(source: Source, place: RolloutId, name: str | None) -> dict[str, Any]:
    workspace = open_workspace(source, place)
    history = GitHistory(workspace.files)
    commits = history.commits()
    chosen = history.commit(name) if name else next(iter(commits), None)
    if name and not chosen:
        raise NotFound("The workspace has no such commit that can be read.")
    changes, is_whole = history.changes(chosen) if chosen else ([], True)
    sightings = read_stored_rollout(source, place).activity.commits or []
    return {
        "workspace": workspace,
        "commits": commits,
        "is_cut": len(commits) == MAX_COMMITS,
        "is_packed": history.is_packed,
        "seen": {sighting.commit: sighting.seconds for sighting in sightings},
        "chosen": chosen,
        "changes": changes,
        "is_whole": is_whole,
    }


@lru_cache(2)
def _read(archive: Path, _modified: int) -> Workspace:
    entries = read_workspace(archive.read_bytes())
    return Workspace(
        {entry.path: entry.content for entry in entries if entry.link is None},
        {entry.path: entry.link for entry in entries if entry.link is not None},
    )
