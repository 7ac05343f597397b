"""Reads a folder of Harbor tasks, gives each its split, and says why any can't be played."""

import hashlib
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ValidationError

from faraday.config.plugins import HarborSettings
from faraday.config.settings import SandboxSettings
from faraday.envs.harbor import files
from faraday.envs.harbor.schema import TaskFile, parse_task_file
from faraday.envs.harbor.support import missing_features, network_faults
from faraday.envs.harbor.task import HarborTask
from faraday.errors import FaradayError
from faraday.store.task import Split

# The comments that mark a benchmark's text as not for training. Harbor shows them to no agent.
_SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
_SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")
_CANARY = re.compile(r"\A(?:[ \t]*(?:#.*canary.*|<!--.*canary.*-->)[ \t]*\n)*(?:[ \t]*\n)*", re.IGNORECASE)
_DEEPEST = 3


@dataclass(frozen=True)
class TaskSet:
    tasks: list[HarborTask]
    faults: dict[str, list[str]]
    """Why each of the other tasks can't be played, by its name."""


def read_task_set(top: Path, options: HarborSettings, sandbox: SandboxSettings) -> TaskSet:
    """`top` is a task, or holds tasks."""
    if not (folders := _task_folders(top, _DEEPEST) if top.is_dir() else []):
        raise FaradayError(f"tasks.path={top} holds no Harbor task, which is a folder with a task.toml.")
    for key in ("only", "exclude", "test", "validation"):
        for pattern in getattr(options, key):
            if not any(fnmatchcase(folder.name, pattern) for folder in folders):
                raise FaradayError(f"env.{key} has {pattern}, and no task in {top} has such a name.")
    found = TaskSet([], {})
    for folder in folders:
        if _matches(folder.name, options.only or ("*",)) and not _matches(folder.name, options.exclude):
            match _read_task(folder, options, sandbox):
                case HarborTask() as task:
                    found.tasks.append(task)
                case faults:
                    found.faults[folder.name] = faults
    return found


def _task_folders(folder: Path, depth: int) -> list[Path]:
    if (folder / "task.toml").exists() or (folder / "instruction.md").exists():
        return [folder]
    children = [child for child in sorted(folder.iterdir()) if child.is_dir() and child.name[0] != "."]
    return [found for child in children for found in _task_folders(child, depth - 1)] if depth else []


def _read_task(folder: Path, options: HarborSettings, sandbox: SandboxSettings) -> HarborTask | list[str]:
    if links := files.stray_links(folder):
        return [f"{name} is a link. Put a copy in its place" for name in links]
    try:
        file, faults = parse_task_file((folder / "task.toml").read_text(encoding="utf-8"))
        if file is None:
            return faults
        faults = missing_features(folder, file)
        faults += [] if options.narrow_network else network_faults(file, sandbox)
        if file.steps:  # whose files are elsewhere
            return faults
        limits = [file.agent.timeout_sec and file.agent.timeout_sec / 60, options.max_minutes]
        task = HarborTask(
            id=folder.name,
            split=_split(folder.name, file, options),
            folder=folder,
            instruction=_CANARY.sub("", (folder / "instruction.md").read_text(encoding="utf-8")),
            file=file,
            digests={part: files.digest(folder / part) for part in files.PARTS},
            minutes=min(filter(None, limits), default=None),
        )
    except (OSError, UnicodeDecodeError) as error:
        return [f"can't be read: {error}"]
    except ValidationError as error:
        return [
            *faults,
            f"can't have that name, since {error.errors()[0]['msg'].removeprefix('Value error, ')}",
        ]
    return [*faults, *_missing_files(task)] or task


def _missing_files(task: HarborTask) -> list[str]:
    has = {
        "instruction": task.instruction.strip(),
        "environment/Dockerfile and no docker_image": task.file.environment.docker_image
        or (task.folder / "environment" / "Dockerfile").is_file(),
        "tests/test.sh": task.has_verifier_image or (task.folder / "tests" / "test.sh").is_file(),
    }
    return [f"has no {name}" for name, is_there in has.items() if not is_there]


def _split(name: str, file: TaskFile, options: HarborSettings) -> Split:
    """It depends on no other task, so adding some moves none."""
    if _matches(name, options.test):
        return "test"
    if _matches(name, options.validation):
        return "validation"
    # A task that its author held out stays so, unless the user has chosen that very split.
    own = _SPLITS.get(str(file.metadata.get("split")).strip().lower())
    if options.test or options.validation:
        return own if own and not (options.test if own == "test" else options.validation) else "train"
    if own and options.test_share < 1:
        return own
    draw = int.from_bytes(hashlib.sha256(f"{options.split_seed} {name}".encode()).digest()[:4]) / 2**32
    if draw < options.test_share:
        return "test"
    return "validation" if draw >= 1 - options.validation_share else "train"


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
