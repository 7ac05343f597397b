"""ATIF files as episodes for the warm start, each with its task and reward."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import atif
from pydantic import BaseModel, ConfigDict

from faraday.errors import FaradayError
from faraday.session.foreign_episode import foreign_episode
from faraday.store.dataset import first_fault
from faraday.store.episode import Episode, ToolSchema
from faraday.store.trajectory import own_episode, read_trajectory, text_of
from faraday.store.trajectory_files import read_trial, trial_folder
from faraday.store.verdict import reaches


class _Labels(BaseModel):
    """What a trajectory's `extra` may say of it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str | None = None
    split: str | None = None
    reward: float | None = None
    is_convicted: bool = False


@dataclass
class Attempt:
    """One attempt at a task: a trajectory, and the files in which it continues."""

    file: Path
    episodes: list[Episode] = field(default_factory=list)
    reward: float | None = None
    notes: list[str] = field(default_factory=list)  # what was changed or left out
    parts: set[Path] = field(default_factory=set)  # the other files that belong to it


@dataclass(frozen=True)
class TrajectoryReader:
    offered: Sequence[ToolSchema]
    held_out_ids: Collection[str]
    held_out_texts: Collection[str]  # without white space

    def read(self, files: Sequence[Path]) -> list[Attempt]:
        attempts = list(map(self._attempt, files))
        parts = {part for attempt in attempts for part in attempt.parts}
        return [attempt for attempt in attempts if attempt.file.resolve() not in parts]

    def _attempt(self, file: Path) -> Attempt:
        attempt = Attempt(file)
        try:
            trajectory = read_trajectory(file)
            labels = _Labels.model_validate(trajectory.extra or {})
            attempt.reward = 0 if labels.is_convicted else labels.reward
            if episode := own_episode(trajectory, file.parent):
                attempt.episodes.append(episode)
            else:
                self._add_foreign(attempt, _segments(attempt, trajectory), labels)
        except (ValueError, TypeError, AttributeError, OSError) as error:  # tool schemas are free-form
            raise _unreadable(file, error) from None
        return attempt

    def _add_foreign(self, attempt: Attempt, segments: list[atif.Trajectory], labels: _Labels) -> None:
        names, path = [labels.task_id] if labels.task_id else [], attempt.file.resolve()
        if folder := trial_folder(path):
            if not (trial := read_trial(folder)):
                attempt.notes.append("left out, since their trial has not finished")
                return
            names, attempt.reward = trial.task_names + names, trial.reward
        if not names:
            attempt.notes.append("with no task id, so only their path and text can show a held-out task")
            names = [f"{path.parent.name}/{path.stem}", path.stem, path.parent.name]
        if (labels.split or "train").lower() != "train" or self._is_held_out(names, segments[0]):
            attempt.notes.append("left out, since their task is held out")
            return
        episodes = (foreign_episode(each, names[0], self.offered, attempt.notes.append) for each in segments)
        attempt.episodes += filter(None, episodes)

    def _is_held_out(self, names: list[str], trajectory: atif.Trajectory) -> bool:
        """By its id or its words, since another harness may have another name for the same task."""
        asked = "".join(text_of(step.message) for step in trajectory.steps if step.source != "agent")
        asked = "".join(asked.split())
        return any(name in self.held_out_ids for name in names) or any(
            text in asked for text in self.held_out_texts
        )


def summary(attempts: Sequence[Attempt], min_reward: float | None) -> list[str]:
    """Lines that say what was changed or left out, how often, and in which file first."""
    files: dict[str, list[Path]] = {}
    for attempt in attempts:
        notes = attempt.notes
        if attempt.episodes and not reaches(attempt.reward, min_reward):
            why = "they have no reward for" if attempt.reward is None else "their reward is under"
            notes = [f"left out, since {why} warm_start.min_reward"]
        for note in dict.fromkeys(notes):
            files.setdefault(note, []).append(attempt.file)
    lines = [
        f"  {len(found):,} {note} ({found[0]}{', …' * (len(found) > 1)})" for note, found in files.items()
    ]
    return [f"ATIF trajectories: {len(attempts):,} found", *lines]


def _segments(attempt: Attempt, first: atif.Trajectory) -> list[atif.Trajectory]:
    """A trajectory and its continuations. Their files and their sub-agents' become the attempt's parts."""
    segments, folder, seen = [first], attempt.file.resolve().parent, {attempt.file.resolve()}
    while reference := segments[-1].continued_trajectory_ref:
        file = (folder / reference).resolve()
        if file in seen:
            raise ValueError(f"its continuations lead back to {file.name}")
        if not (file.is_relative_to(folder) and file.is_file()):
            attempt.notes.append("without their continuation, which is not in their folder")
            break
        seen.add(file)
        attempt.parts.add(file)
        try:
            segments.append(read_trajectory(file))
        except (ValueError, OSError) as error:
            raise _unreadable(file, error) from None
    for step in (step for segment in segments for step in segment.steps):
        for result in step.observation.results if step.observation else []:
            paths = filter(None, (each.trajectory_path for each in result.subagent_trajectory_ref or []))
            attempt.parts |= {(folder / path).resolve() for path in paths} - seen
    return segments


def _unreadable(file: Path, error: Exception) -> FaradayError:
    return FaradayError(
        f"{file} can't be read as an ATIF trajectory: {first_fault(error)}. "
        "Give one trajectory to a file, in ATIF 1.8 or earlier."
    )
