"""A training run from start to end: bring up the parts, score, train, and score again."""

import asyncio
import math
from collections.abc import Callable
from pathlib import Path

from faraday.cluster.connection import Cluster
from faraday.cluster.crew import hire
from faraday.cluster.placement import place
from faraday.cluster.samplers import RemoteSampler
from faraday.cluster.trainers import RemoteTrainer
from faraday.cluster.workers import RemoteWorkers
from faraday.config.settings import Settings
from faraday.orchestrator.checkpoints import OPTIMIZER, Checkpoints, read_stamp
from faraday.orchestrator.collector import Collector
from faraday.orchestrator.curves import plot_curves
from faraday.orchestrator.evaluating.periodic import Periodic
from faraday.orchestrator.held_out import score_held_out
from faraday.orchestrator.lineage import held_out_doubts
from faraday.orchestrator.loop import train_loop
from faraday.orchestrator.models import copy_model, hash_model, trainer_spec
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.provenance import record_inputs
from faraday.orchestrator.purse import Purse
from faraday.orchestrator.replay import Replay
from faraday.orchestrator.retention import prune
from faraday.orchestrator.warm_start import warm_start
from faraday.records.run_folder import RunFolder
from faraday.tasks.schedule import Schedule
from faraday.tasks.task_set import content_hash, held_out_tasks, load_tasks


async def train(settings: Settings, model: Path, cluster: Cluster, progress: Progress) -> None:
    run, tasks = RunFolder(settings.run.folder), load_tasks(settings.tasks.folder)
    if settings.warm_start.steps:
        if not run.base_model.exists():
            copy_model(await warm_start(settings, model, cluster, progress), run.base_model)
        model = run.base_model
    checkpoints = Checkpoints(run, hash_model(model))
    replay = Replay(settings, checkpoints.model_hash, progress) if settings.train.replay else None
    done, steps = len(run.metrics()), settings.train.steps
    adapter = run.checkpoint(done) if done else settings.init_from
    if adapter:
        checkpoints.check(adapter)
    record_inputs(run, settings, progress, model=checkpoints.model_hash, tasks=content_hash(tasks))
    run.discard_unfinished_step()
    if done:  # in case of a kill just after the step
        run.tidy_step("train", done)
        prune(settings, run, run.metrics())
    elif adapter and read_stamp(adapter) and not (adapter / OPTIMIZER).exists():
        progress.say(f"Note: {adapter} has only its adapter left, so Adam starts afresh.")
    schedule = Schedule(
        [t for t in tasks if t.split == "train"], settings.train.tasks_per_step, settings.seed
    )

    placement = place(settings, cluster.machines, sampling=not replay)
    slots, purse = sum(yard.slots for yard in placement.yards), Purse(run, settings.run.max_usd)

    async def learn(
        trainer: RemoteTrainer,
        source: Collector | Replay,
        sampler: RemoteSampler | None,
        evaluate_up_to: Callable[[int], None] | None = None,
    ) -> None:
        if done < steps:
            rollouts = (steps - done) * settings.train.tasks_per_step * settings.train.group_size
            with progress.phase(f"Training steps {done + 1} to {steps}", 2 * rollouts):
                await train_loop(
                    settings,
                    run,
                    schedule,
                    source,
                    sampler,
                    trainer,
                    checkpoints,
                    purse,
                    progress,
                    evaluate_up_to,
                )

    async def score(collector: Collector, step: int) -> None:
        held_out, rollouts = held_out_tasks(tasks), settings.eval.rollouts
        if held_out and rollouts and step not in run.held_out():
            await purse.check_scoring(held_out[0].split, step)
            # However long they queue: with one batch's deadline, the last tasks would drop out of the score.
            waves = math.ceil(len(held_out) * rollouts / slots)
            title = f"Scoring step {step} on held-out tasks ({len(held_out)} × {rollouts} rollouts)"
            with progress.phase(title, len(held_out) * rollouts):
                result = await score_held_out(collector, held_out, step, rollouts, waves)
                result.doubts = await asyncio.to_thread(held_out_doubts, run, settings)
                run.add_held_out(result)
            run.tidy_step(held_out[0].split, step)
            progress.say(f"  reward {result.mean:.2f}")

    async with hire(settings, placement) as crew:
        starting = RemoteTrainer.start(crew, trainer_spec(settings, model), adapter)
        if replay:
            await learn(await starting, replay, None)
        else:
            with progress.phase("Starting the sampler, the trainer and the rollout workers"):
                trainer, sampler, workers = await asyncio.gather(
                    starting,
                    RemoteSampler.start(crew, settings, model),
                    RemoteWorkers.start(crew, settings, model, cluster.scratch, progress.say),
                )
                if adapter:
                    await sampler.load(adapter, done)
            collector = Collector(settings, run, workers, sampler, progress)
            if done == 0:
                await score(collector, 0)
            evaluations = Periodic(collector, sampler.freeze, purse, tasks, slots)
            async with evaluations.running():
                await learn(trainer, collector, sampler, evaluations.up_to)
            await score(collector, max(done, steps))
    plot_curves(run)
