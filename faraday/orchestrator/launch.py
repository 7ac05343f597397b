"""Starting a run or a warm start: check first, then raise Ray, and leave nothing running."""

import asyncio
from collections import Counter
from pathlib import Path

from faraday.cluster.connection import Cluster, connect
from faraday.cluster.placement import Placement, place
from faraday.cluster.reservation import reserved
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.orchestrator.checkpoints import name_base_model
from faraday.orchestrator.lineage import held_out_doubts, record_lineage
from faraday.orchestrator.mirroring import mirrored, separate_copy
from faraday.orchestrator.models import fetch_model, model_config
from faraday.orchestrator.plan import layout_problems
from faraday.orchestrator.plan.estimate import check_cap, training_estimate
from faraday.orchestrator.plan.figures import assume
from faraday.orchestrator.plan.forecast import Plan
from faraday.orchestrator.plan.hardware import Hardware
from faraday.orchestrator.plan.workload import find_workload, played_tasks
from faraday.orchestrator.preflight import (
    TRAINING_ROLES,
    check_training,
    check_warm_start,
    local_placement,
    refuse,
    rehearsal_notes,
)
from faraday.orchestrator.preparing import local_node, prepare
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.provenance import check_same_run, record_settings, users_files
from faraday.orchestrator.recovery import Recovery
from faraday.orchestrator.replay import adopt_base_model, replay_problems
from faraday.orchestrator.retention import in_use
from faraday.records.ownership import check_usable
from faraday.records.run_folder import RunFolder
from faraday.tasks.task_set import load_tasks

_MOST_DEATHS = 3

# The modules that use actors import Ray, so they are imported once `connect` has set its environment.


def launch_training(settings: Settings, progress: Progress) -> RunFolder:
    with in_use(settings.init_from):
        return _launch_training(settings, progress)


def _launch_training(settings: Settings, progress: Progress) -> RunFolder:
    run, sampling = RunFolder(settings.run.folder), settings.train.replay is None
    check_usable(run.path, "run", "run.dir")  # before a model is downloaded
    if run.begun:
        if not sampling:  # a replay into its own source would be reported as a changed setting
            refuse(list(replay_problems(settings)))
        with run.claimed():
            check_same_run(run, settings)  # a command that is refused changes nothing
            Recovery(run, progress.say).repair(settings.train.steps)
    check_training(settings)
    check_cap(settings, training_estimate(settings), progress.say)
    # A warm start that is already made, by this run or by the one that it replays, needs no Hub.
    origin = RunFolder(settings.train.replay) if settings.train.replay and not run.begun else run
    is_made = origin.begun and origin.base_model.exists()
    model = origin.base_model if is_made else _find_model(settings, progress, sampling=sampling)
    with run.claimed():
        separate_copy(run)
        record_settings(run, settings)
        adopt_base_model(run, origin)
        record_lineage(run, settings)
        done = len(run.metrics())
        progress.say(f"Resuming {run.path} after step {done}" if done else f"Run folder: {run.path}")
        for note in rehearsal_notes(settings, load_tasks(settings.tasks.folder)):
            progress.say(note)
        for doubt in held_out_doubts(run, settings):
            progress.say(f"Warning about the held-out score. {doubt}")
        shared = [run.config, model, settings.tasks.folder, *users_files(settings)]
        with mirrored(settings, run, progress), connect(settings, shared) as cluster:
            placement = place(settings, cluster.machines, sampling=sampling)
            _check_plan(settings, placement, model, progress)
            if sampling:
                asyncio.run(_prepare(settings, progress))
            with reserved(placement, run.path):
                _train_on(settings, model, cluster, progress)
        if not settings.warm_start.steps:  # model.name may have moved, and its content is now checked
            name_base_model(run, model)
    return run


def _train_on(settings: Settings, model: Path, cluster: Cluster, progress: Progress) -> None:
    """Resuming loses next to nothing, so it's also the cure for a death that has no gentler one."""
    from faraday.cluster.actor import ActorDied
    from faraday.orchestrator.training import train

    deaths: Counter[int] = Counter()
    while True:
        try:
            return asyncio.run(train(settings, model, cluster, progress))
        except ActorDied as death:
            deaths[step := len(RunFolder(settings.run.folder).metrics())] += 1
            if deaths[step] == _MOST_DEATHS:
                raise FaradayError(
                    f"{death}\nThat makes {_MOST_DEATHS} deaths since step {step}. Check the machines' "
                    "memory. The same command resumes."
                ) from None
            progress.say(f"  {death} The run starts its parts again, after step {step}.")
            Recovery(RunFolder(settings.run.folder), progress.say).repair(settings.train.steps)


def launch_warm_start(settings: Settings, progress: Progress) -> Path:
    check_warm_start(settings)
    model = _find_model(settings, progress, sampling=False)
    with connect(settings, [model]) as cluster:
        from faraday.orchestrator.warm_start import warm_start

        return asyncio.run(warm_start(settings, model, cluster, progress))


async def _prepare(settings: Settings, progress: Progress) -> None:
    """Before the models start, so that a wrong key costs seconds. A short run pays for few rubrics."""
    played = played_tasks(settings, load_tasks(settings.tasks.folder))
    async with local_node(settings, gpus=False) as node:
        await prepare(node, played, TRAINING_ROLES, progress)


def _find_model(settings: Settings, progress: Progress, *, sampling: bool) -> Path:
    with progress.phase(f"Model: {settings.model.name}"):
        check_layout(settings, sampling=sampling)  # before the weights download
        return fetch_model(settings)


def check_layout(settings: Settings, *, sampling: bool = True) -> None:
    """As far as it can be known before another cluster's machines have been seen."""
    placement = None if settings.cluster.joined else local_placement(settings, sampling=sampling)
    refuse(layout_problems(settings, model_config(settings), placement))


def _check_plan(settings: Settings, placement: Placement, model: Path, progress: Progress) -> None:
    config = model_config(settings, model)
    refuse(layout_problems(settings, config, placement))
    if settings.model.device == "cuda" and not settings.train.replay:
        hardware = Hardware(placement, is_here=True)
        progress.say(f"Machines: {len(placement.machines)}. Sandboxes at once: {hardware.slots}")
        for warning in Plan(
            settings, config, hardware, find_workload(settings), assume(settings, None)
        ).warnings():
            progress.say(f"Warning: {warning}")
