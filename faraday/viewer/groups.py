"""A group's rollouts with the advantages that the trainer gives them."""

from dataclasses import replace

from faraday.config.plugins import FunctionSettings
from faraday.config.settings import Settings
from faraday.session.credit import group_advantages
from faraday.viewer.sources import Source, Step
from faraday.viewer.stored import RolloutId, StoredRollout, read_stored_rollout
from faraday.viewer.summary import Summary, summarise


def is_trained_on(source: Source, step: Step) -> bool:
    return step.split == "train" and not source.is_evaluation


def split_groups(source: Source, rows: list[Summary]) -> dict[str | None, list[Summary]]:
    """One task's rollouts in a step, by the key that `batch.collect` gave their group. The first has None."""
    if not (rows and (keys := source.collect_keys(rows[0].place.step))):
        return {None: rows}
    names, size, groups = [None, *keys], source.settings.train.group_size, dict[str | None, list[Summary]]()
    for row in rows:
        groups.setdefault(names[min(row.place.number // size, len(keys))], []).append(row)
    return groups


def advantages(source: Source, group: list[Summary], settings: Settings) -> list[Summary]:
    """These rollouts of one task, with their advantages.

    Until the step is trained on they come from the rewards so far, or are None under a user's function.
    """
    if not (group and is_trained_on(source, (place := group[0].place).step)):
        return group
    if (stored := source.credit(place.step, place.task)) is not None:
        values = [stored[row.place.number].advantage if row.place.number in stored else None for row in group]
    elif isinstance(settings.reward, FunctionSettings) or isinstance(settings.advantage, FunctionSettings):
        values = [None] * len(group)
    else:
        rewards = ([row.reward for row in rows] for rows in split_groups(source, group).values())
        values = [value for each in rewards for value in group_advantages(each, settings.advantage)]
    return [replace(row, advantage=value) for row, value in zip(group, values, strict=True)]


def read_group(source: Source, step: Step, task: str) -> list[tuple[Summary, StoredRollout]]:
    """One task's rollouts in a step, read from the folder without the index."""
    places = [RolloutId(step, task, number) for number in source.indexes(step, task)]
    rollouts = [read_stored_rollout(source, place) for place in places]
    rows = advantages(source, list(map(summarise, places, rollouts)), source.settings)
    return list(zip(rows, rollouts, strict=True))
