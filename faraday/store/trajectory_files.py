"""Where ATIF trajectories are in a folder, and what a Harbor trial says of the ones that it holds."""

import os
import re
from pathlib import Path, PurePosixPath
from statistics import fmean

from pydantic import BaseModel

from faraday.errors import FaradayError
from faraday.store.dataset import first_fault
from faraday.store.verdict import HEADLINE

_IS_ATIF = re.compile(rb'"schema_version"\s*:\s*"ATIF')
_TRIAL_RESULT = "result.json"
_IN_A_TRIAL = ("agent/trajectory.json", "steps/*/agent/trajectory.json")
_FARADAYS_OWN = {"episode.jsonl", "provenance.json", "evaluation.json"}


class _TaskId(BaseModel):
    path: str = ""  # of a task in a folder or a repository
    name: str = ""  # of a published one


class _VerifierResult(BaseModel):
    rewards: dict[str, float] | None = None


class HarborTrial(BaseModel):
    """The part of a trial's result.json that says which task it was, and how it went."""

    task_name: str
    task_id: _TaskId = _TaskId()
    verifier_result: _VerifierResult | None = None
    reward_valid: bool = True

    @property
    def task_names(self) -> list[str]:
        """The ids that its task may have here. The first is that of its folder, if it had one."""
        names = (self.task_id.path, self.task_id.name, self.task_name)
        return [name for name in (PurePosixPath(each).name for each in names) if name]

    @property
    def reward(self) -> float | None:
        if not (self.reward_valid and self.verifier_result and (rewards := self.verifier_result.rewards)):
            return None
        return rewards.get("reward", rewards.get(HEADLINE, fmean(rewards.values())))


def find_trajectories(source: Path) -> list[Path]:
    """The trajectories at or below this path. Of a trial, only the agent's: not files that it left."""
    if source.is_file():
        return [source] if _is_trajectory(source) else []
    found: list[Path] = []
    for path, subfolders, files in os.walk(source):
        folder = Path(path)
        if _is_trial(folder):
            found += [file for pattern in _IN_A_TRIAL for file in folder.glob(pattern)]
            subfolders.clear()
        elif _FARADAYS_OWN.intersection(files):
            subfolders.clear()
        else:
            found += filter(_is_trajectory, (folder / name for name in files if name.endswith(".json")))
    return sorted(found)


def trial_folder(trajectory: Path) -> Path | None:
    """The Harbor trial that this file is in, if any."""
    return next(filter(_is_trial, trajectory.resolve().parents[:4]), None)


def read_trial(folder: Path) -> HarborTrial | None:
    """A trial's result, or None until it has finished."""
    file = folder / _TRIAL_RESULT
    try:
        return HarborTrial.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, OSError) as error:
        raise FaradayError(f"{file} is not the result of a Harbor trial: {first_fault(error)}.") from None


def _is_trial(folder: Path) -> bool:
    has_logs = (folder / "agent").is_dir() or (folder / "steps").is_dir()
    return has_logs and ((folder / "trial.log").is_file() or (folder / _TRIAL_RESULT).is_file())


def _is_trajectory(file: Path) -> bool:
    try:
        return file.match("trajectory*.json") or bool(_IS_ATIF.search(_ends(file)))
    except OSError as error:
        raise FaradayError(f"{file} can't be read: {error.strerror}.") from None


def _ends(file: Path, size: int = 1 << 20) -> bytes:
    """The start and the end of a file, which may be a large dataset."""
    with file.open("rb") as opened:
        start = opened.read(size)
        opened.seek(max(len(start), file.stat().st_size - size))
        return start + opened.read()
