"""How many rollouts, rubrics and API models a stage takes."""

from contextlib import suppress
from dataclasses import dataclass

from faraday.config.endpoints import Endpoint, Role
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.orchestrator.preflight import TRAINING_ROLES, endpoints
from faraday.orchestrator.schedule import Schedule
from faraday.records.task import Task, held_out_tasks

_PUBLISHED_TRAIN, _PUBLISHED_HELD_OUT = 242, 68


@dataclass(frozen=True)
class Workload:
    batch: int  # rollouts in a step
    in_flight: int  # rollouts that staleness admits at once
    held_out: int  # rollouts in each of the two scorings
    rubrics: int  # that are yet to be written
    models: dict[Role, Endpoint]
    tasks_found: bool  # otherwise the set is taken to be as large as the published one


def played_tasks(settings: Settings, tasks: list[Task]) -> list[Task]:
    """Those that a run will train on or score. A short run meets few."""
    schedule = Schedule(
        [t for t in tasks if t.split == "train"], settings.train.tasks_per_step, settings.seed
    )
    played = [task for n in range(settings.train.steps) for task in schedule.batch(n)]
    played += held_out_tasks(tasks) if settings.eval.rollouts else []
    played += [task for task in tasks if task.split == "validation"] if settings.eval.every else []
    return list(dict.fromkeys(played))


def find_workload(settings: Settings) -> Workload:
    """Raises FaradayError if the coder or the judge can't be loaded."""
    train, scored = settings.train, settings.eval.rollouts
    models = {endpoint.role: endpoint for endpoint in endpoints(settings, TRAINING_ROLES)}
    tasks = []
    with suppress(FaradayError):
        tasks = load_env(settings).checked_tasks
    held_out = held_out_tasks(tasks) if scored else []
    if "rubric" not in models:
        rubrics = 0
    elif tasks:
        store, played = (
            load_env(settings).rubrics(),
            [task for task in tasks if task.split == "train"] + held_out,
        )
        rubrics = sum(store.find(task) is None for task in played)
    else:
        rubrics = _PUBLISHED_TRAIN + _PUBLISHED_HELD_OUT * bool(scored)
    batch = train.tasks_per_step * train.group_size
    return Workload(
        batch=batch,
        in_flight=batch * min(train.staleness + 1, train.steps),
        held_out=scored * (len(held_out) if tasks else _PUBLISHED_HELD_OUT),
        rubrics=rubrics,
        models=models,
        tasks_found=bool(tasks),
    )
