"""A group's rollouts with the advantages that the trainer gives them."""

from dataclasses import replace

from faraday.config.plugins import FunctionSettings
from faraday.config.settings import Settings
from faraday.session.credit import group_advantages
from faraday.viewer.sources import Source, Step
from faraday.viewer.stored import Place, Stored, read_stored_rollout
from faraday.viewer.summary import Summary, summarise


def is_trained_on(source: Source, step: Step) -> bool:
    return step.split == "train" and not source.is_evaluation


def advantages(source: Source, group: list[Summary], settings: Settings) -> list[Summary]:
    """Until the step is over they are of the rewards so far, or unknown if a user's function makes them."""
    if not (group and is_trained_on(source, (place := group[0].place).step)):
        return group
    if (stored := source.credit(place.step, place.task)) is not None:
        leads = [stored[row.place.number].advantage if row.place.number in stored else None for row in group]
    elif isinstance(settings.reward, FunctionSettings) or isinstance(settings.advantage, FunctionSettings):
        leads = [None] * len(group)
    else:
        leads = group_advantages([row.reward for row in group], settings.advantage)
    return [replace(row, advantage=lead) for row, lead in zip(group, leads, strict=True)]


def read_group(source: Source, step: Step, task: str) -> list[tuple[Summary, Stored]]:
    """Straight from the folder, with no index."""
    places = [Place(step, task, number) for number in source.indexes(step, task)]
    rollouts = [read_stored_rollout(source, place) for place in places]
    rows = advantages(source, list(map(summarise, places, rollouts)), source.settings)
    return list(zip(rows, rollouts, strict=True))
