"""Starting a run or a warm start: check first, then start Ray, and leave nothing running."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from faraday import console
from faraday.cluster.connection import connect
from faraday.cluster.placement import Placement, place, reserved
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.session.checkpoints import in_use, name_base_model
from faraday.session.lineage import held_out_warnings, record_lineage
from faraday.session.models import fetch_model, model_config
from faraday.session.pipeline import StartPipeline
from faraday.session.plan import layout_problems
from faraday.session.plan.cost import check_cap, training_estimate
from faraday.session.plan.forecast import Plan
from faraday.session.plan.hardware import Hardware
from faraday.session.plan.workload import assume, find_workload, played_tasks
from faraday.session.preflight import (
    TRAINING_ROLES,
    check_resources,
    check_training,
    check_warm_start,
    local_placement,
    refuse,
)
from faraday.session.prepare import build_packages, prepare_on_driver
from faraday.session.provenance import check_same_run, record_settings, users_files
from faraday.session.recovery import Recovery
from faraday.session.replay import adopt_base_model, replay_problems
from faraday.session.self_check import is_checked
from faraday.session.sft_data import warm_start_warnings
from faraday.session.wandb_sync import separate_copy, synced_to_wandb
from faraday.store.ownership import check_usable
from faraday.store.run_folder import RunFolder

_log = logging.getLogger(__name__)

# The modules that use actors import Ray, so they are imported once `connect` has set its environment.


@asynccontextmanager
async def open_run(settings: Settings) -> AsyncIterator[StartPipeline]:
    """Check everything, claim the run's folder and connect to Ray. Yields the way to start its actors."""
    run, sampling = RunFolder(settings.run.folder), settings.train.replay is None
    with ExitStack() as while_closing, ExitStack() as stack:
        with _interruptible():
            stack.enter_context(in_use(settings.init_from))
            model = _check_and_fetch(settings)
            stack.enter_context(run.claimed())
            _begin(settings)
            stack.enter_context(synced_to_wandb(settings, run))
            shared = [
                run.config,
                model,
                *load_env(settings).shared_files(),
                *settings.sandbox.mounts,
                *filter(None, [settings.sandbox.packages]),
                *users_files(settings),
            ]
            cluster = stack.enter_context(connect(settings, shared))
            placement = place(settings, cluster.machines, sampling=sampling)
            _check_plan(settings, placement, model)
            for warning in warm_start_warnings(settings, model):
                _log.warning(f"Warning: {warning}")
        stack.callback(while_closing.enter_context, _interruptible())
        if sampling:  # only the tasks that will be played, so that a short run pays for few rubrics
            played = played_tasks(settings, load_env(settings).checked_tasks)
            check_resources(played, placement.workers)
            await asyncio.to_thread(build_packages, settings, played)
            # One rubric shows a wrong key. In a new run, the rest wait until it has checked its numerics.
            is_waiting = is_checked(settings) and not (run.path / "rollouts").exists()
            await prepare_on_driver(settings, played[:1] if is_waiting else played, TRAINING_ROLES)
        from faraday.session.startup import start_pipeline

        with reserved(placement, run.path):
            yield partial(start_pipeline, settings, model, cluster)
        if run.metrics():
            from faraday.session.curves import plot_curves  # matplotlib would slow every start

            plot_curves(run)
        if not settings.warm_start.steps:  # model.name may have moved, and its content is now checked
            name_base_model(run, model)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C interrupt blocking work in a coroutine. asyncio would wait for the next `await`."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _check_and_fetch(settings: Settings) -> Path:
    """Run the checks, repair a run that resumes, and fetch the model. Returns the model's folder."""
    run, sampling = RunFolder(settings.run.folder), settings.train.replay is None
    check_usable(run.path, "run", "run.dir")  # before a model is downloaded
    if run.begun:
        if not sampling:  # a replay into its own source would be reported as a changed setting
            refuse(list(replay_problems(settings)))
        with run.claimed():
            check_same_run(run, settings)  # a command that is refused changes nothing
            Recovery(run).repair(settings.train.steps)
    check_training(settings)
    check_cap(settings, training_estimate(settings))
    # A warm start that is already made, by this run or by the one that it replays, needs no Hub.
    if (origin := _origin(settings)).begun and origin.base_model.exists():
        return origin.base_model
    return _find_model(settings, sampling=sampling)


def _origin(settings: Settings) -> RunFolder:
    run = RunFolder(settings.run.folder)
    return RunFolder(settings.train.replay) if settings.train.replay and not run.begun else run


def _begin(settings: Settings) -> None:
    """Record and log what the run starts or resumes with."""
    run, origin = RunFolder(settings.run.folder), _origin(settings)
    separate_copy(run)
    record_settings(run, settings)
    adopt_base_model(run, origin)
    record_lineage(run, settings)
    done = len(run.metrics())
    _log.info(f"Resuming {run.path} after step {done}" if done else f"Run folder: {run.path}")
    for note in load_env(settings).notes(load_env(settings).checked_tasks):
        _log.info(note)
    for warning in held_out_warnings(run, settings):
        _log.warning(f"Warning about the held-out score. {warning}")


def launch_warm_start(settings: Settings) -> Path:
    check_warm_start(settings)
    model = _find_model(settings, sampling=False)
    with connect(settings, [model]) as cluster:
        from faraday.session.warm_start import warm_start

        return asyncio.run(warm_start(settings, model, cluster))


def _find_model(settings: Settings, *, sampling: bool) -> Path:
    with console.phase(f"Model: {settings.model.name}"):
        check_layout(settings, sampling=sampling)  # before the weights download
        return fetch_model(settings)


def check_layout(settings: Settings, *, sampling: bool = True) -> None:
    """Refuse a parallel layout that can't work, as far as is known without joining a cluster."""
    placement = None if settings.cluster.joined else local_placement(settings, sampling=sampling)
    refuse(layout_problems(settings, model_config(settings), placement))


def _check_plan(settings: Settings, placement: Placement, model: Path) -> None:
    config = model_config(settings, model)
    refuse(layout_problems(settings, config, placement))
    if settings.model.device == "cuda" and not settings.train.replay:
        hardware = Hardware(placement, is_here=True)
        what = "Sandboxes" if load_env(settings).uses_sandbox else "Episodes"
        _log.info(f"Machines: {len(placement.machines)}. {what} at once: {hardware.slots}")
        for warning in Plan(
            settings, config, hardware, find_workload(settings), assume(settings, None)
        ).warnings():
            _log.warning(f"Warning: {warning}")
