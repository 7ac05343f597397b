"""The folder that a review writes to: the set itself, or a copy that becomes its next revision."""

import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

from faraday import shipped
from faraday.config.hub_set import is_snapshot
from faraday.envs.replication.task_set import INDEX
from faraday.errors import FaradayError
from faraday.records.atomic import atomic_folder, write_atomically
from faraday.tasks.review.decisions import locked
from faraday.tasks.review.entries import DECISIONS, read_decisions, read_entries, read_listed


def folder_to_review(source: Path, out: Path | None) -> Path:
    """`source`, or its copy at `out`. A copy that an earlier review made is taken up where it was left."""
    source = source.resolve()
    if not (source / INDEX).is_file():
        raise FaradayError(f"{source} is not a task set: it has no {INDEX}. `faraday tasks build` makes one.")
    read_entries(source)
    decisions = read_decisions(source)
    is_lent = is_snapshot(source) or source.is_relative_to(shipped.PRACTICE_TASKS.resolve())
    is_writable = not is_lent and os.access(source, os.W_OK)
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
    """Content alone: a snapshot's files are links into a cache, and a read-only set's copy is not."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if not (path.name.startswith(".") and path.name.endswith((".lock", ".draft", ".old", ".git"))):
            (_copy if path.is_dir() else shutil.copyfile)(path, target / path.name)
