"""One start of a run's actors: the trainer, the sampler and the rollout workers, with held-out scoring."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from faraday import console
from faraday.cluster.actors import start_actors
from faraday.cluster.connection import Cluster
from faraday.cluster.placement import place
from faraday.cluster.samplers import RemoteSampler
from faraday.cluster.trainers import RemoteTrainer
from faraday.cluster.workers import RemoteWorkers
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.session.budget import Budget
from faraday.session.checkpoints import OPTIMIZER, Checkpoints, prune, read_stamp
from faraday.session.collector import Collector
from faraday.session.held_out import HeldOutScorer, PeriodicValidation
from faraday.session.judge_change import has_judge_changed, record_new_rubrics, track_judge
from faraday.session.models import copy_model, hash_model, trainer_spec
from faraday.session.pipeline import Pipeline
from faraday.session.plan.layouts import shares_for, with_card_shares
from faraday.session.plan.workload import played_tasks
from faraday.session.preflight import training_cap
from faraday.session.prepare import copy_rubrics, local_node
from faraday.session.provenance import record_inputs
from faraday.session.replay import Replay
from faraday.session.schedule import Schedule
from faraday.session.self_check import check_sampler, is_checked
from faraday.session.warm_start import warm_start
from faraday.store.judge_history import read_judges
from faraday.store.run_folder import RunFolder
from faraday.store.task import content_hash, held_out_tasks

_log = logging.getLogger(__name__)


@asynccontextmanager
async def start_pipeline(
    settings: Settings, model: Path, cluster: Cluster, after_a_death: bool
) -> AsyncIterator[Pipeline]:
    """Start the actors from the run's last step.

    Due scores come before the block, and the final one after.
    """
    run, tasks = RunFolder(settings.run.folder), load_env(settings).checked_tasks
    if settings.warm_start.steps:
        if not run.base_model.exists():
            copy_model(await warm_start(settings, model, cluster), run.base_model)
        model = run.base_model
    checkpoints = Checkpoints(run, hash_model(model))
    replay = Replay(settings, checkpoints.model_hash) if settings.train.replay else None
    done, steps = len(run.metrics()), settings.train.steps
    adapter = run.checkpoint(done) if done else settings.init_from
    if adapter:
        checkpoints.check(adapter)
    if 0 < done < steps:
        checkpoints.resumable(done)
    record_inputs(run, settings, model=checkpoints.model_hash, tasks=content_hash(tasks))
    run.discard_unfinished_step()
    # Taking up a changed judge withdraws verdicts, and after a death the loop may be holding some.
    if not replay and not (after_a_death and read_judges(run.path)):
        track_judge(settings)
    if not done and adapter and read_stamp(adapter) and not (adapter / OPTIMIZER).exists():
        _log.info(f"Note: {adapter} has only its adapter left, so Adam starts afresh.")
    schedule = Schedule(
        [t for t in tasks if t.split == "train"], settings.train.tasks_per_step, settings.seed
    )

    placement = place(settings, cluster.machines, sampling=not replay)
    slots, budget = sum(worker.slots for worker in placement.workers), Budget(run, training_cap(settings))
    shares = shares_for(settings, model, placement)
    spec = replace(trainer_spec(settings, model), memory_bytes=shares.trainer if shares else None)

    def training() -> AbstractContextManager[None]:
        if done:  # in case of a kill just after the step. Pruning spares scored steps, so they come first
            run.tidy_step("train", done)
            prune(settings, run, run.metrics())
        rollouts = (steps - done) * settings.train.tasks_per_step * settings.train.group_size
        return (
            console.phase(f"Training steps {done + 1} to {steps}", 2 * rollouts)
            if done < steps
            else nullcontext()
        )

    async with start_actors(settings, placement) as actors:
        starting = RemoteTrainer.start(actors, spec, adapter)
        if replay:
            async with Pipeline(
                settings, schedule, replay, None, await starting, checkpoints, budget
            ) as pipeline:
                with training():
                    yield pipeline
            return
        with console.phase("Starting the sampler, the trainer and the rollout workers"):
            trainer, sampler, workers = await asyncio.gather(
                starting,
                RemoteSampler.start(actors, with_card_shares(settings, shares), model),
                RemoteWorkers.start(actors, settings, model, cluster.scratch),
            )
        if is_checked(settings):
            with console.phase("Checking the sampler against the trainer"):
                await check_sampler(settings, model, sampler, trainer)
            async with local_node(settings, gpus=False) as node:
                await copy_rubrics(node, played_tasks(settings, tasks))
            record_new_rubrics(settings)
        collector = Collector(settings, run, workers, sampler)
        held_out = HeldOutScorer(collector, budget, held_out_tasks(tasks))
        await held_out.catch_up(sampler, done)
        phase, evaluations = training(), PeriodicValidation(collector, sampler.freeze, budget, tasks, slots)
        pipeline = Pipeline(
            settings, schedule, collector, sampler, trainer, checkpoints, budget, evaluations.up_to
        )
        async with evaluations.running(), pipeline:
            with phase:
                yield pipeline
        if done < steps == pipeline.version and not has_judge_changed(settings):
            await held_out.score(steps)
