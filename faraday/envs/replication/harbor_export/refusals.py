"""What can't be exported to Harbor, each by its name and with what to do instead."""

import re
from collections.abc import Iterator, Sequence

from faraday.config.settings import Settings
from faraday.envs.replication.data import task_data
from faraday.envs.replication.judges.rubrics import RubricStore
from faraday.envs.replication.task import FigureTask

_IMAGE_NAME = re.compile(r"[a-z0-9][\w./:@-]*", re.ASCII)


def refusals(settings: Settings, tasks: Sequence[FigureTask]) -> Iterator[str]:
    yield from _of_judge(settings, tasks)
    sandbox = settings.sandbox
    if having := [task.id for task in tasks if task_data(settings, task)]:
        yield f"tasks.data has a folder for {_some(having)}, and an exported task has no mounts. Unset it."
    if sandbox.mounts:
        yield "sandbox.mounts can't be exported. Put the data in an image, and give that as sandbox.image."
    if sandbox.packages and sandbox.packages.is_dir():
        yield f"sandbox.packages={sandbox.packages} is a virtual environment. Give a requirements file."
    if sandbox.image and (sandbox.name == "apptainer" or not _IMAGE_NAME.fullmatch(sandbox.image)):
        yield f"sandbox.image={sandbox.image!r} is not the name of a Docker image."
    if settings.experiment.models:
        yield "experiment.models can't be exported, since Harbor has no gateway to them. Unset it."
    if settings.rollout.tools:
        yield "rollout.tools can't be exported, since a Harbor agent brings its own tools. Unset it."
    if settings.rollout.prompt == "short":
        yield "rollout.prompt=short doesn't say what to deliver. Give rollout.prompt=full, or a file."


def _of_judge(settings: Settings, tasks: Sequence[FigureTask]) -> Iterator[str]:
    match settings.judge.name:
        case "evidence":
            if bare := [task.id for task in tasks if not task.experiment.is_file()]:
                yield f"There is no experiment.py for {_some(bare)}. Give judge=single, not judge=evidence."
        case "single":
            if settings.judge.passes > 1:
                yield (
                    "judge.passes=2 can't be exported: it can't hide the write-up in the trace of an agent "
                    "with other tools. Give judge.passes=1."
                )
            store = RubricStore(settings)
            if lacking := [task.id for task in tasks if not store.find(task)]:
                yield (
                    f"There is no rubric by {store.endpoint.model} for {_some(lacking)}. Run `faraday judge "
                    f"rubrics {settings.tasks.path}`, with the same judge.* and rubric.* settings."
                )
        case "rubric" | "baseline" as name:
            yield (
                f"judge={name} is an agent, whose sandboxes can't start in a verifier's container. Give "
                "judge=single, or judge=evidence for practice tasks."
            )
        case name:
            yield f"judge={name} is your own, and only judge=single and judge=evidence can be exported."


def _some(ids: list[str]) -> str:
    return ids[0] if len(ids) == 1 else f"{len(ids)} tasks, such as {ids[0]}"
