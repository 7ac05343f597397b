"""DAPO's dynamic sampling: a group whose rollouts all tie teaches nothing, so another takes its place."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice

from faraday.config.settings import MIN_GROUP
from faraday.session.pipeline import Pipeline
from faraday.store.rollout import Group
from faraday.store.run_folder import Metrics
from faraday.store.task import Task

_KEY = re.compile(r"dynamic sampling, round \d+ of size (\d+)")


async def fill_batch(
    pipeline: Pipeline, tasks: Sequence[Task], scheduled: list[Group]
) -> tuple[list[Group], Metrics]:
    """The groups to train on, after drawing up to `train.extra_groups` more of these tasks.

    The draws follow from the seed, the step and the scores, so a resumed run repeats them and reuses their
    rollouts. If the bound or the budget ends first, tied groups make up the batch.
    """
    settings, size, played = pipeline.settings, len(scheduled), list(scheduled)
    draws = _draws(tasks, [group.task for group in scheduled], f"{settings.seed}/{pipeline.version + 1}")
    # A rollout that had failed may have a verdict by now, so the rounds that were begun keep their sizes.
    keys = map(_KEY.fullmatch, pipeline.source.run.collect_keys(pipeline.version + 1))
    begun = [int(key[1]) for key in keys if key]
    for number in count():
        useful = sum(map(is_informative, played))
        if number < len(begun):
            wanted = begun[number]
        else:
            # Each round takes a whole episode's time, so it allows for as many ties as there have been.
            wanted = (size - useful) * (len(played) + 1) // (useful + 1)
            wanted = min(wanted, size, size + settings.train.extra_groups - len(played))
            if wanted <= 0 or not await pipeline.affords_more(wanted / len(played)):
                break
        drawn = list(dict.fromkeys(islice(draws, wanted)))
        played += await pipeline.more_groups(drawn, f"dynamic sampling, round {number + 1} of size {wanted}")
    groups = sorted(played, key=lambda group: not is_informative(group))[: max(size, useful)]
    return groups, {"groups/extra": len(played) - size, "groups/dropped": len(played) - len(groups)}


def is_informative(group: Group) -> bool:
    outcomes = [(each.reward, each.is_convicted) for each in group.rollouts if each.verdicts]
    return len(outcomes) >= MIN_GROUP and len(set(outcomes)) > 1


def _draws(tasks: Sequence[Task], scheduled: Sequence[Task], seed: str) -> Iterator[Task]:
    """Tasks in random order, without end. None comes again before all have been played in this step."""
    order, tasks = random.Random(seed), sorted(tasks, key=lambda task: task.id)
    yield from (task for task in order.sample(tasks, len(tasks)) if task not in scheduled)
    while True:
        yield from order.sample(tasks, len(tasks))
