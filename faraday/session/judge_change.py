"""Noticing that the judge has changed, and setting aside the scores that the earlier one gave."""

import logging
from collections.abc import Callable
from pathlib import Path

from faraday.config.settings import Settings
from faraday.config.user_code import read_again, with_imports
from faraday.envs.base import load_env
from faraday.judge.rubrics import read_rubric
from faraday.session.provenance import hash_prompts, users_files
from faraday.store.episode import read_start
from faraday.store.judge_history import (
    JudgeVersion,
    ShippedPrompts,
    read_judges,
    short_digest,
    write_judges,
)
from faraday.store.ownership import unused_path
from faraday.store.rollout import SUPERSEDED, RolloutFolder, find_rollouts
from faraday.store.run_folder import RunFolder
from faraday.store.versioned import read_fields

_log = logging.getLogger(__name__)

_SCORING = ("env", "judge")  # the sections whose files give the scores
# What runs, evaluations and the rounds of a prompt rewriting compare, and the rollouts behind it.
_ROUNDS = ("", "generations/*/", "final_after_*/*/")
_SCORES = ("held_out.jsonl", "evaluations/*/*/results.json", *(f"{r}results.json" for r in _ROUNDS))
_STEPS = tuple(f"{r}rollouts/*/step_*" for r in _ROUNDS)


def has_judge_changed(settings: Settings) -> bool:
    """Whether the judge differs from the one that `track_judge` last recorded."""
    versions = read_judges(settings.run.folder)
    return bool(versions and _changes(settings, versions[-1], _present_version(settings)))


def track_judge(
    settings: Settings,
    *,
    own_files_changed: bool = False,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Record the judge in `run.dir`. After a change, what is yet to be compared has no verdicts again.

    `own_files_changed` is what the caller knows of an evaluation from before judges were recorded. `check`
    raises if the new judge couldn't score them, and then no verdict is withdrawn.
    """
    read_again(users_files(settings, ["judge"]))  # so that the workers run the judge that is recorded
    run, now = RunFolder(settings.run.folder), _present_version(settings)
    *earlier, last = read_judges(run.path) or [_first_version(settings, now, own_files_changed)]
    last.rubrics = now.rubrics | last.rubrics  # a task's first rubric is no change
    if not (changed := _changes(settings, last, now)):
        write_judges(run.path, [*earlier, last])
        return
    check()
    # A scoring by `faraday judge score` may have the name, and so verdict files of that name.
    name, done = unused_path(run.scoring(f"judge-{len(earlier) + 1}")).name, len(run.metrics())
    trained_on = {run.path / run.step_purpose("train", step) for step in range(1, done + 1)}
    rewritten = _rewritten_rubrics(last, now)
    every_task = bool(_changes(settings, last, now.model_copy(update={"rubrics": {}})))
    for file in [file for pattern in _SCORES for file in run.path.glob(pattern)]:
        _set_aside(file, name)
    steps = {step for pattern in _STEPS for step in run.path.glob(pattern)} - trained_on
    folders = {folder for step in steps for folder in find_rollouts(step)}
    for folder in (outdated := _begun_otherwise(settings, folders)):
        _supersede(folder, run, name)
    count = sum(
        _withdraw_verdicts(folder, run, name)
        for folder in folders - outdated
        if every_task or folder.path.parent.name in rewritten
    )
    # Last, so that a kill before this line only repeats the above.
    now.step, now.changed, now.rubrics = done, changed, last.rubrics | now.rubrics
    now.shipped.task = last.shipped.task
    write_judges(run.path, [*earlier, last, now])
    _log.warning(
        f"The judge has changed: {', '.join(changed)}. {count:,} stored rollouts are scored again, and "
        f"their old verdicts stay in verdicts.{name}.json."
    )
    if outdated:
        _log.warning(
            f"{len(outdated):,} episodes began with another prompt or other tools, and are played again. The "
            f"old ones are in {run.path / SUPERSEDED / name}."
        )


def record_new_rubrics(settings: Settings) -> None:
    """Add the rubrics that were written since `track_judge`, so that a later edit to one is noticed."""
    *earlier, last = read_judges(settings.run.folder)
    last.rubrics = _present_version(settings).rubrics | last.rubrics
    write_judges(settings.run.folder, [*earlier, last])


def _begun_otherwise(settings: Settings, folders: set[RolloutFolder]) -> set[RolloutFolder]:
    """The episodes whose prompt or tools a user's environment no longer gives."""
    if settings.is_replication:
        return set()
    env = load_env(settings)
    tasks = {task.id: task for task in env.checked_tasks}
    return {
        folder
        for folder in folders
        if (start := read_start(folder.episode))
        and start.task_id in tasks
        and not env.starts_as(tasks[start.task_id], start)
    }


def _judge_files(settings: Settings) -> list[Path]:
    return with_imports(users_files(settings, _SCORING))


def _present_version(settings: Settings) -> JudgeVersion:
    run, env = RunFolder(settings.run.folder), load_env(settings)
    # An environment also plays the episodes, so an edit to it waits for the next command.
    files = short_digest(map(Path.read_bytes, _judge_files(settings))) if settings.is_replication else None
    return JudgeVersion(
        files=files or env.source_hash(),
        shipped=env.prompt_hashes(),
        rubrics={file.stem: short_digest([read_rubric(file).encode()]) for file in run.rubrics.glob("*.md")},
    )


def _first_version(settings: Settings, now: JudgeVersion, own_files_changed: bool) -> JudgeVersion:
    """The first judge to record: the present one, unless an older release left verdicts here."""
    run = RunFolder(settings.run.folder)
    if not any(run.path.rglob("verdicts.json")) and not run.held_out():
        return now.model_copy(deep=True)
    if run.begun:  # it has one hash of all its prompts and parts, which can't say which of them changed
        if read_fields(run.provenance, "hashes")["hashes"].get("prompts") == hash_prompts(settings):
            return now.model_copy(deep=True)
        own_files_changed = bool(users_files(settings, _SCORING))
    files = "unknown" if own_files_changed else now.files
    return JudgeVersion(files=files, shipped=ShippedPrompts(), rubrics=now.rubrics)


def _changes(settings: Settings, then: JudgeVersion, now: JudgeVersion) -> list[str]:
    changes = []
    if then.files != now.files:
        changes.append(" or ".join(file.name for file in _judge_files(settings)))
    if then.shipped.of_judge(settings.judge.name) != now.shipped.of_judge(settings.judge.name):
        changes.append(
            f"the {'rules' if settings.judge.name == 'evidence' else 'prompts'} that come with Faraday"
        )
    if tasks := _rewritten_rubrics(then, now):
        changes.append(f"the rubric of {tasks[0]}" + f" and of {len(tasks) - 1} more" * (len(tasks) > 1))
    return changes


def _rewritten_rubrics(then: JudgeVersion, now: JudgeVersion) -> list[str]:
    return sorted(task for task, digest in now.rubrics.items() if then.rubrics.get(task, digest) != digest)


def _withdraw_verdicts(folder: RolloutFolder, run: RunFolder, name: str) -> bool:
    """Set aside a rollout's verdicts, its commits' and any unfinished samples. Returns whether it had any."""
    verdicts = [*folder.path.glob("verdicts.json"), *folder.commits.glob("*/verdicts.json")]
    if verdicts and not folder.is_played:
        _supersede(folder, run, name)  # without its workspace it must be played again
        return True
    for file in [*folder.path.rglob("samples.json"), *folder.path.rglob("failure.txt")]:
        file.unlink()
    for file in [*folder.path.glob("audits.json"), *verdicts]:
        _set_aside(file, name)
    return bool(verdicts)


def _supersede(folder: RolloutFolder, run: RunFolder, name: str) -> None:
    """Move a rollout out of the way, since playing it again would overwrite it."""
    kept = run.path / SUPERSEDED / name / folder.purpose(run.path)
    kept.parent.mkdir(parents=True, exist_ok=True)
    folder.path.rename(kept)


def _set_aside(file: Path, name: str) -> None:
    file.replace(file.with_name(f"{file.stem}.{name}{file.suffix}"))
