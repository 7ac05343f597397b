"""Score against time: which of a rollout's commits are judged, and what they scored."""

from collections.abc import Sequence
from itertools import product

from faraday.cluster.node import Commit, RolloutRequest
from faraday.config.settings import Settings
from faraday.store.episode import Sighting
from faraday.store.evaluation import Moment
from faraday.store.rollout import Rollout, RolloutFolder
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task


def spread(sightings: Sequence[Sighting], most: int) -> list[Sighting]:
    """Choose up to `most` commits, spread out in time.

    The last comes first, and then always the one furthest from those taken. So a larger `most` only adds.
    """
    taken, left = list(sightings[-1:]), list(sightings[:-1])
    while left and len(taken) < most:
        furthest = max(left, key=lambda seen: min(abs(seen.seconds - other.seconds) for other in taken))
        left.remove(furthest)
        taken.append(furthest)
    return taken


def choose_commits(settings: Settings, tasks: Sequence[Task], step: int) -> list[RolloutRequest]:
    """Give each chosen commit its folder, and return the work for those that have no verdict yet."""
    store, jobs = RunFolder(settings.run.folder), []
    for task, index in product(tasks, range(settings.eval.rollouts)):
        rollout = store.rollout(task.split, step, task.id, index)
        if (sightings := rollout.read_activity().commits) is None:
            continue
        rollout.commits.mkdir(exist_ok=True)
        for seen in spread(sightings, settings.eval.commits):
            folder = rollout.commit(seen.commit)
            folder.path.mkdir(exist_ok=True)
            if not folder.read_verdicts():
                jobs.append(RolloutRequest(task, folder, seed="", commit=Commit(rollout, seen)))
    return jobs


def read_timeline(rollout: RolloutFolder) -> list[Moment] | None:
    """The scores of every commit that was ever chosen, so that they outlast a change of `eval.commits`."""
    if not rollout.commits.is_dir():
        return None
    return [
        Moment(
            seconds=seen.seconds, commit=seen.commit, score=Rollout(verdicts=folder.read_verdicts()).reward
        )
        for seen in rollout.read_activity().commits or []
        if (folder := rollout.commit(seen.commit)).path.is_dir()
    ]
