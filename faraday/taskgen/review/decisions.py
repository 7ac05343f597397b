"""Accepting, rejecting and fixing tasks, in the set itself or in a copy that becomes a revision of it.

Each decision holds the set's lock, and happens whole or not at all.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from faraday import shipped
from faraday.config.paths import is_snapshot
from faraday.envs.replication.dedup import Thumbnail, same_plot, thumbnail
from faraday.envs.replication.paper import read_paper
from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import INDEX, lines_with, make_task
from faraday.errors import FaradayError
from faraday.store.files import atomic_folder, write_atomically
from faraday.store.ownership import discard
from faraday.store.task import content_hash
from faraday.taskgen.box import Box
from faraday.taskgen.cut import TaskCutter, box_on_page
from faraday.taskgen.review.entries import (
    DECISIONS,
    FIGURE,
    FORMAT,
    REJECTED,
    SOURCES,
    Entry,
    read_decisions,
    read_entries,
    read_listed,
)

_LOCK_SECONDS = 30
_KEPT_FIGURE = ".figure.json.kept"  # a task's own file of that name, while the task is rejected


def accept(entry: Entry, *, accepted: bool) -> None:
    """Accept a task, or take that back.

    An acceptance is of the task as it is now, and lapses if it changes.
    """
    if entry.rejection or not (entry.is_cut and entry.caption):
        raise FaradayError(f"{entry.task.id} is not a whole task of the set. Fix it or take it in first.")
    with _unchanged(entry) as root:
        decisions = read_decisions(root)
        decisions["accepted"].pop(entry.task.id, None)
        if accepted:
            decisions["accepted"][entry.task.id] = content_hash([entry.task])
        write_atomically(root / DECISIONS, _json(decisions))


def reject(entry: Entry, reason: str) -> None:
    if entry.rejection:
        raise FaradayError(f"{entry.task.id} is already rejected.")
    with _unchanged(entry) as root:
        listed = read_listed(root)
        figure = entry.task.model_dump() | {
            "format": FORMAT,
            "caption": entry.caption,
            "kind": json.loads(entry.line).get("kind", "results_plot"),
            "reason": reason.strip() or "rejected in review",
            "by": "review",
            "line": entry.line,
            "position": [other.task.id for other in listed].index(entry.task.id),
        }
        with _copied(entry.folder, entry.rejected_folder, {FIGURE: _json(figure)}, {FIGURE: _KEPT_FIGURE}):
            _write_index(root, [other.line for other in listed if other.task.id != entry.task.id])
        shutil.rmtree(entry.folder, ignore_errors=True)


def restore(entry: Entry) -> None:
    """Take a rejected figure in as it is. One that was never cut is cut now."""
    if not entry.rejection:
        raise FaradayError(f"{entry.task.id} is already in the set.")
    if not entry.is_cut:
        fix(entry, entry.caption, Box(*entry.task.bbox))
        return
    with _unchanged(entry) as root:
        _store(root, entry, {}, {})


def fix(entry: Entry, caption: str, box: Box) -> None:
    """Change a task's caption or box. It's cut again only for a new box. A rejected figure is taken in."""
    if not (caption := caption.strip()):
        raise FaradayError("The caption is empty. Give the figure's caption as the paper has it.")
    if box == entry.task.bbox and all((entry.folder / name).is_file() for name in ("paper.pdf", "gold.png")):
        files = {"caption.md": f"{caption}\n".encode()}
    else:
        box, files = _cut(entry, caption, box)
    with _unchanged(entry) as root:
        decisions = read_decisions(root)
        if (caption, box) != (entry.caption, entry.task.bbox):  # first, so that the old caption can't be lost
            decisions["mended"].setdefault(entry.task.id, {"caption": entry.caption, "bbox": entry.task.bbox})
            write_atomically(root / DECISIONS, _json(decisions))
        _store(root, entry, {"bbox": list(box)} if box != entry.task.bbox else {}, files)


def _cut(entry: Entry, caption: str, box: Box) -> tuple[Box, dict[str, bytes]]:
    task = entry.task
    if not entry.source:
        raise FaradayError(
            f"Cutting {task.label} takes the whole paper. Put it at "
            f"{task.folder.parent / SOURCES / task.paper_id}.pdf."
        )
    paper = read_paper(entry.source)
    box = box_on_page(paper, task.page, box)
    try:
        return box, TaskCutter(paper).cut(task.page, box, caption)
    except FaradayError as error:
        raise FaradayError(f"Can't cut {task.label}: {str(error).rstrip('.')}.") from None


def _store(root: Path, entry: Entry, changes: dict[str, Any], files: Mapping[str, bytes]) -> None:
    listed = read_listed(root)
    others = [other for other in listed if other.task.id != entry.task.id]
    for other in others:
        # The paper may have changed sides while this figure was out.
        if other.task.paper_id == entry.task.paper_id and other.task.split != entry.task.split:
            changes = changes | {"split": other.task.split}
    line = json.dumps(json.loads(entry.line) | changes, ensure_ascii=False) if changes else entry.line
    task = make_task(root, json.loads(line), f"Can't store {entry.task.id}")
    lines_with(task, replace=True)  # raises if the task doesn't fit
    lines = [other.line for other in others]
    lines.insert(next((e.position for e in listed if e.task.id == entry.task.id), entry.position), line)
    renamed = {FIGURE: None, _KEPT_FIGURE: FIGURE} if entry.rejection else {}
    with _copied(entry.folder, entry.task.folder, files, renamed):
        if entry.rejection:
            _refuse_duplicate(task, others)
        _write_index(root, lines)
    # A rejected figure's files have just been copied. Beside a listed task, they are an older rejection's.
    discard(entry.rejected_folder, lambda file: bool(entry.rejection) or file.name in ("gold.png", FIGURE))


def _refuse_duplicate(task: FigureTask, others: list[Entry]) -> None:
    """Refuse a figure that another split has. A build compared only the figures that were in the set."""
    own = thumbnail(task.gold_plot)
    for other in (other for other in others if other.task.split != task.split and other.is_cut):
        if same_plot(own, _thumbnail(other.task.gold_plot, other.version)):
            raise FaradayError(
                f"{task.id} would be in {task.split}, and is the same figure as {other.task.id}, which is in "
                f"{other.task.split}. Reject that one first."
            )


@lru_cache(maxsize=4096)
def _thumbnail(plot: Path, version: str) -> Thumbnail:
    return thumbnail(plot)


@contextmanager
def locked(root: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(root / ".lock", timeout=_LOCK_SECONDS))
        except Timeout:
            raise FaradayError(
                f"Another command is writing to {root}. Try again when it has ended."
            ) from None
        yield


@contextmanager
def _unchanged(entry: Entry) -> Iterator[Path]:
    """Lock the set. A cut takes seconds, in which a build or another review may have written the task."""
    root = entry.task.folder.parent
    try:
        with locked(root):
            now = read_entries(root).get(entry.task.id)
            if now is None or now.version != entry.version:
                raise FaradayError(f"{entry.task.id} has changed since the page showed it. Look at it again.")
            yield root
    except OSError as error:
        raise FaradayError(f"Can't write to {root}: {error.strerror or error}.") from None


@contextmanager
def _copied(
    source: Path, target: Path, files: Mapping[str, bytes], renamed: Mapping[str, str | None]
) -> Iterator[None]:
    """Make `target` a copy of `source` with these files, and put back what was there if the block fails.

    The block writes the index, so that a line never names a folder that is gone or half written.
    """
    old = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.old")
    try:
        with atomic_folder(target) as draft:
            if source.exists():
                shutil.copytree(source, draft, symlinks=True, dirs_exist_ok=True)
            for name, new_name in renamed.items():
                if (draft / name).exists():
                    (draft / name).rename(draft / new_name) if new_name else (draft / name).unlink()
            for name, content in files.items():
                write_atomically(draft / name, content)  # which replaces a link, and doesn't follow it
            if target.exists():
                target.rename(old)
        try:
            yield
        except BaseException:
            shutil.rmtree(target)
            raise
    except BaseException:
        if old.exists():
            old.rename(target)
        raise
    if source == target:
        shutil.rmtree(old, ignore_errors=True)
    else:  # it was in the way, and is in no copy
        was_rejected = target.parent.name == REJECTED
        discard(old, lambda file: was_rejected and file.name in ("gold.png", FIGURE), target.name)


def _write_index(root: Path, lines: list[str]) -> None:
    write_atomically(root / INDEX, "".join(f"{line}\n" for line in lines))


def _json(record: Mapping[str, Any]) -> bytes:
    return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()


def folder_to_review(source: Path, out: Path | None) -> Path:
    """`source`, or its copy at `out`. A copy that an earlier review made is taken up where it was left."""
    source = source.resolve()
    if not (source / INDEX).is_file():
        raise FaradayError(f"{source} is not a task set: it has no {INDEX}. `faraday tasks build` makes one.")
    read_entries(source)
    decisions = read_decisions(source)
    is_read_only = is_snapshot(source) or source in map(Path.resolve, shipped.TASK_SETS)
    is_writable = not is_read_only and os.access(source, os.W_OK)
    if out is None:
        if not is_writable:
            raise FaradayError(f"{source} can't be changed where it is. Review a copy, with --out NEW.")
        return source

    if (out := out.resolve()).is_relative_to(source):
        raise FaradayError(f"--out must lie outside {source}. Leave it out to review the set itself.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        if read_decisions(out).get("copy_of") != str(source):
            raise FaradayError(f"{out} exists, and is not a copy of {source}. Give another --out.")
        return out
    try:
        with locked(source) if is_writable else nullcontext(), atomic_folder(out) as draft:
            _copy(source, draft)
            write_atomically(draft / DECISIONS, json.dumps(decisions | {"copy_of": str(source)}, indent=2))
    except OSError as error:
        raise FaradayError(f"Can't copy {source} to {out}: {error.strerror or error}.") from None
    return out


def missing_from_copy(source: Path, copy: Path) -> list[str]:
    """The tasks that a set has gained since it was copied."""
    copied = read_entries(copy)
    return [entry.task.id for entry in read_listed(source) if entry.task.id not in copied]


def _copy(source: Path, target: Path) -> None:
    """Copy content alone, since a snapshot's files are links into a cache, and may be read-only."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if not (path.name.startswith(".") and path.name.endswith((".lock", ".draft", ".old", ".git"))):
            (_copy if path.is_dir() else shutil.copyfile)(path, target / path.name)
