"""Training again on another run's stored rollouts, with no sampler, sandbox or API call."""

from collections.abc import Iterator, Sequence

from faraday import console
from faraday.config.keys import flatten
from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.session.audits import due_audits
from faraday.session.models import copy_model
from faraday.store.rollout import Group
from faraday.store.run_folder import RunFolder, input_hashes
from faraday.store.task import Task, content_hash

# The first three decide which rollouts a step has, and the others what their log-probabilities mean.
_MUST_MATCH = ("seed", "train.tasks_per_step", "train.group_size", "sampler.temperature", "init_from")


class Replay:
    """Reads batches from another run's folder, in place of the collector."""

    def __init__(self, settings: Settings, model_hash: str) -> None:
        assert settings.train.replay
        self.run = RunFolder(settings.train.replay)
        self._was_audited = read_settings(self.run.config).auditor.enabled
        if input_hashes(self.run)["model"] != model_hash:
            raise FaradayError(f"{self.run.path} was sampled from another base model than this run's.")
        # A user's ids are often row numbers, so other tasks would pass for these, also in the lineage.
        own = None if settings.is_replication else content_hash(load_env(settings).checked_tasks)
        if own and input_hashes(self.run).get("tasks", own) != own:
            raise FaradayError(f"{self.run.path} was sampled on other tasks. Give the same env settings.")

    async def collect(self, tasks: Sequence[Task], step: int, group_size: int, first: int = 0) -> list[Group]:
        groups = []
        for task in tasks:
            folders = [self.run.rollout("train", step, task.id, first + index) for index in range(group_size)]
            rollouts = [folder.read() for folder in folders]
            pairs = zip(folders, rollouts, strict=True)
            # A crash can empty files that were never synced, so it's not enough that they exist.
            unfinished = [f.path for f, rollout in pairs if not (rollout.verdicts or f.has_failed)]
            unfinished += [folders[index].path for index in due_audits(rollouts, ()) if self._was_audited]
            if unfinished:
                raise FaradayError(
                    f"The replay ends after step {step - 1}, since {unfinished[0]} was never finished. "
                    f"Set train.steps={step - 1}, or check tasks.path."
                )
            groups.append(Group(task, rollouts, first))
            console.advance(group_size)
        if not any(group.rewards for group in groups):
            raise FaradayError(f"The replay ends after step {step - 1}, since the next has no verdict.")
        return groups

    def key_number(self, step: int, key: str) -> int:
        if key not in (keys := self.run.collect_keys(step)):
            raise FaradayError(f"Step {step} of {self.run.path} collected nothing under the key {key!r}.")
        return keys.index(key) + 1


def replay_problems(settings: Settings) -> Iterator[str]:
    assert settings.train.replay
    source = RunFolder(settings.train.replay)
    if not source.begun:
        yield f"train.replay={source.path} is not a run."
    elif source.path.resolve() == settings.run.folder.resolve():
        yield "A replay needs a folder of its own. Give it a new run.dir."
    else:
        then, now = (flatten(s.model_dump()) for s in (read_settings(source.config), settings))
        for key in _MUST_MATCH:
            if then[key] != now[key]:
                yield f"The rollouts in {source.path} were made with {key}={then[key]}. Set that."


def adopt_base_model(run: RunFolder, origin: RunFolder) -> None:
    """Copy the replayed run's warm start. One made anew would differ from it in its last bits."""
    if origin.base_model.exists() and not run.base_model.exists():
        copy_model(origin.base_model, run.base_model)
