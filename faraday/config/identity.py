"""Whether two sets of settings are the same experiment, also after their project's folder has moved."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from faraday.config.keys import flatten, is_logistics
from faraday.config.settings import Settings
from faraday.config.user_code import is_part, part_file

# With the prompts, these are made absolute. `model.name` and `tasks.path` stay as they were typed.
_PATH_KEYS: tuple[str, ...] = ("init_from", "train.replay", "warm_start.episodes", "rollout.tools")
_PATH_KEYS += (
    "sandbox.mounts",
    "sandbox.packages",
    "tasks.data",
    "env.name",
    "coder.name",
    "judge.name",
    "reward.name",
    "advantage.name",
    "loss.name",
    "train.loop",
)


def fingerprint(settings: Settings, project: Path) -> str:
    """The hash in a default folder's name. Paths within the `project` folder count as relative to it."""
    values = flatten(settings.model_dump(mode="json", exclude_defaults=True))
    identity = {
        key: each_text(value, lambda text: text.removeprefix(f"{project}/")) if _is_path(key) else value
        for key, value in values.items()
        if not is_logistics(key)
    }
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]


def _is_path(key: str) -> bool:
    return key in _PATH_KEYS or key.endswith(".prompt")


def changed_keys(then: Settings, now: Settings) -> list[str]:
    """The settings that make `now` another experiment. A file that has only moved is no change."""
    ours, theirs = (flatten(settings.model_dump(mode="json")) for settings in (then, now))

    def is_same(key: str, old: Any, new: Any) -> bool:
        if old == new or not _is_path(key):
            return bool(old == new)
        if isinstance(old, list):
            return len(old) == len(new) and all(is_same(key, *pair) for pair in zip(old, new, strict=True))
        return all(str(path).startswith("/") for path in (old, new)) and _has_moved(old, new, then, now)

    keys = [key for key in ours | theirs if not is_logistics(key)]  # a user's function has keys of its own
    return [key for key in keys if not is_same(key, ours.get(key), theirs.get(key))]


def _has_moved(old: str, new: str, then: Settings, now: Settings) -> bool:
    """Whether a file only moved: it has its name, and went with the run, left its place, or is a copy."""
    if Path(old).name != Path(new).name:
        return False
    if then.run.dir and os.path.relpath(old, then.run.dir) == os.path.relpath(new, now.run.folder):
        return True
    source, target = (part_file(path) if is_part(Path(path).name) else Path(path) for path in (old, new))
    try:
        return not source.exists() or source.read_bytes() == target.read_bytes()
    except OSError:
        return False


def moved(settings: Settings, old: Path, new: Path) -> Settings:
    """The same settings, with every path within `old` now within `new`."""

    def move(text: str) -> str:
        return str(new) + text.removeprefix(str(old)) if text.startswith(f"{old}/") else text

    return Settings.model_validate(each_text(settings.model_dump(mode="json"), move))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: each_text(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [each_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
