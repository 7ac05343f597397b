"""Everything that would stop a run, found in seconds and said at once. Nothing is swapped silently."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.records.run_folder import RunFolder
from faraday.records.task import Task
from faraday.rollout.sandboxes import node_sandboxes
from faraday.tasks.experiment import Experiment
from faraday.tasks.task_set import load_tasks

_SCRATCH_CHARS = 70  # a Unix socket's path has 107 bytes at most, and the gateway's lies two levels down


def check_training(settings: Settings) -> None:
    scale = [*_gpu_problems(settings), *_unavailable_parts(settings)]
    _refuse(
        [*scale, *_task_problems(settings), *_file_problems(settings), *_sandbox_problems(settings)], scale
    )


def check_warm_start(settings: Settings) -> None:
    scale = list(_gpu_problems(settings))
    problems = [*scale, *_file_problems(settings)]
    if not settings.warm_start.steps:
        problems.append("warm_start.steps is 0. Say how many supervised steps to take.")
    if settings.warm_start.episodes is None:
        problems += _sandbox_problems(settings)
    _refuse(problems, scale)


def count_gpus(settings: Settings) -> int:
    """The GPUs that the run will use: one each for the sampler and the trainer, or one between them."""
    if settings.model.device == "cpu" or not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    cards = sum(line.startswith("GPU ") for line in listing.splitlines())
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return min(2, cards, cards if allowed is None else len([x for x in allowed.split(",") if x]))


def _refuse(problems: list[str], of_scale: list[str]) -> None:
    if len(problems) == 1 and not of_scale:
        raise FaradayError(problems[0])
    if problems:
        hint = "\nTo run the whole loop with no GPU and no key, add profile=laptop." if of_scale else ""
        raise FaradayError("This can't run here:\n" + "\n".join(f"  - {p}" for p in problems) + hint)


def _gpu_problems(settings: Settings) -> Iterator[str]:
    if settings.model.device == "cuda" and not count_gpus(settings):
        yield "model.device=cuda, but this machine shows no NVIDIA GPU."


def _unavailable_parts(settings: Settings) -> Iterator[str]:
    """The stage recipes name the published set-up in full, which is more than this version can drive."""
    for key, wanted, available in [
        ("sampler", settings.sampler.name, "in_process"),
        ("coder", settings.coder.name, "practice"),
        ("judge", settings.judge.name, "evidence"),
    ]:
        if wanted != available:
            yield f"{key}={wanted} is not in this version of Faraday, which has {key}={available}."
    if settings.sampler.name == "in_process" and settings.sampler.precision == "fp8":
        yield "The in-process sampler has no fp8. Set sampler.precision=auto."


def _task_problems(settings: Settings) -> Iterator[str]:
    try:
        tasks = load_tasks(settings.tasks.folder)
        if settings.coder.name == "practice" or settings.judge.name == "evidence":
            _check_experiments(tasks)
    except FaradayError as error:
        yield f"tasks.path: {error}"
        return
    wanted, count = settings.train.tasks_per_step, sum(task.split == "train" for task in tasks)
    if count < wanted:
        cure = f"Set train.tasks_per_step={count}, or add tasks." if count else "Add some."
        yield f"A step takes {wanted} different tasks, but the train split has {count}. {cure}"


def _check_experiments(tasks: list[Task]) -> None:
    if bare := [task.id for task in tasks if not task.experiment.is_file()]:
        raise FaradayError(
            f"The practice coder and the evidence judge need an experiment.py in every task, and "
            f"{len(bare)} have none, such as {bare[0]}. `faraday tasks add --experiment` gives a task one."
        )
    for task in tasks:
        Experiment.read(task.experiment)


def _file_problems(settings: Settings) -> Iterator[str]:
    run = RunFolder(settings.run.folder)  # one that resumes no longer needs what it started from
    if (
        settings.init_from
        and not run.metrics()
        and not (settings.init_from / "adapter_config.json").is_file()
    ):
        yield f"init_from={settings.init_from} is not a checkpoint, such as RUN/checkpoints/step_000012."
    if settings.warm_start.episodes and not run.begun and not settings.warm_start.episodes.is_dir():
        yield f"warm_start.episodes={settings.warm_start.episodes} is not a folder."
    scratch = settings.run.scratch or Path(gettempdir())
    if not scratch.is_dir():
        yield f"run.scratch={scratch} is not a folder."
    elif len(bytes(scratch)) > _SCRATCH_CHARS:
        yield f"{scratch} is too long for a Unix socket. Give run.scratch {_SCRATCH_CHARS} bytes at most."


def _sandbox_problems(settings: Settings) -> list[str]:
    return node_sandboxes(settings, settings.run.scratch or Path(gettempdir())).runtime.problems()
