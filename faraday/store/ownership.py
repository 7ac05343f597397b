"""Which files are Faraday's. No command overwrites or deletes any other.

A command writes only in an empty folder, or one that the same kind of command made (`claim`). Within it,
whatever is replaced goes through `discard`, which keeps the files that someone else put there.
"""

import filecmp
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from faraday.errors import FaradayError
from faraday.store.files import is_draft, remove_drafts

Kind = Literal["run", "evaluation", "replication", "campaign", "scoring"]

CONFIG = "config.yaml"
_LOCK = ".lock"
# What is written before any file that tells the kind.
_FIRST_FILES = {CONFIG, "base_model", "rubrics", "ledger", "desk.json"}


def kind_of(folder: Path) -> Kind | None:
    """What Faraday stored in this folder, going by content: anyone may have a file of the same name."""
    if _has_key(folder / "campaign.json", "origin_hash"):
        return "campaign"
    if _has_key(folder / "evaluation.json", "identity"):
        return "evaluation"
    if _has_key(folder / "provenance.json", "hashes"):
        return "run"
    if not _has_resolved_settings(folder):
        return None
    if (folder / "provenance.json").exists():  # which is damaged
        return "run"
    # Without that file. A copied checkpoint or a model, with settings beside it, has no lock.
    is_locked, has_metrics = (folder / _LOCK).exists(), (folder / "metrics.jsonl").exists()
    if any(folder.glob("checkpoints/step_*/faraday.json")) and (is_locked or has_metrics):
        return "run"
    if is_locked and (folder / "trained_on.json").exists():
        return "run"
    if (folder / "episode.jsonl").exists():
        return "replication"
    if is_locked and (folder / "evaluation.json").exists():  # which is damaged
        return "evaluation"
    return "scoring" if (folder / "judge.txt").exists() else None


def check_usable(folder: Path, kind: Kind, option: str) -> None:
    """Refuse a folder that holds anything but this kind of work. `option` is how the user named it."""
    try:
        if (found := kind_of(folder)) == kind or not folder.exists():
            return
        names = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
    except OSError as error:
        raise _unusable(folder, option, error) from None
    # Settings without the lock are a copy, which someone keeps as a recipe.
    is_barely_started = names <= _FIRST_FILES and (folder / _LOCK).exists() and _has_resolved_settings(folder)
    if names and not is_barely_started:
        content = f"another command's {found}" if found else f"files but no {kind}"
        raise FaradayError(f"{folder} holds {content}. Give {option} a new or empty folder.")


def new_folder(given: Path) -> Path:
    """The full path for an `--out` that is written once and whole. It must be new or empty."""
    out = given.expanduser().resolve()
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise FaradayError(f"{given} already exists. Give --out a new folder.")
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(given, "--out", error) from None
    return out


@contextmanager
def claim(folder: Path, kind: Kind, option: str) -> Iterator[None]:
    """Become the folder's one writer, and clear what a killed one left half done."""
    check_usable(folder, kind, option)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK, blocking=False).acquire()
    except Timeout:
        raise FaradayError(f"Another process is working in {folder}.") from None
    except OSError as error:
        raise _unusable(folder, option, error) from None
    with held:
        remove_drafts(folder)
        yield


def discard(path: Path, is_own: Callable[[Path], bool] = lambda file: False, name: str | None = None) -> None:
    """Clear a path: delete the files that `is_own` knows as Faraday's, and keep the rest as NAME.kept.

    `name` is the path's usual one, if it has been renamed to take it out of use.
    """
    if not path.is_symlink():
        _delete_own(path, is_own)
    if os.path.lexists(path):
        usual = path.with_name(name or path.name)
        kept = path.rename(unused_path(usual.with_name(f"{usual.name}.kept")))
        print(f"Kept in {kept}: what {usual} held that may not be Faraday's.", file=sys.stderr)


def unused_path(path: Path) -> Path:
    """The path itself, or else with -2, -3 and so on."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def is_copy(file: Path, original: Path) -> bool:
    """Whether deleting the file would lose nothing."""
    return original.is_file() and (file.samefile(original) or filecmp.cmp(file, original, shallow=False))


def is_generated_rubric(file: Path) -> bool:
    """Whether a model wrote it. A person's own has no header."""
    return file.suffix == ".md" and file_start(file).startswith(b"<!-- faraday rubric ")


def file_start(file: Path, size: int = 4096) -> bytes:
    """A file's first bytes, or all with a size of -1, by which to tell its maker. Empty if unreadable."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(size)
    except OSError:
        return b""


def _delete_own(path: Path, is_own: Callable[[Path], bool]) -> None:
    if path.is_dir() and not path.is_symlink():
        for entry in list(path.iterdir()):
            _delete_own(entry, is_own)
        if not any(path.iterdir()):
            path.rmdir()
    elif path.is_file() and (is_draft(path) or is_own(path)):
        path.unlink()


def _has_key(file: Path, key: str) -> bool:
    try:
        fields = json.loads(file_start(file, 16 << 20))
    except ValueError:
        return False
    return isinstance(fields, dict) and fields.keys() >= {"format", key}


def _has_resolved_settings(folder: Path) -> bool:
    text = file_start(folder / CONFIG, 1 << 20)
    return all(re.search(line, text, re.MULTILINE) for line in (rb"^format: \d+$", rb"^run:$", rb"^lora:$"))


def _unusable(folder: Path, option: str, error: OSError) -> FaradayError:
    return FaradayError(f"{folder} can't be used: {error.strerror}. Give {option} another folder.")
