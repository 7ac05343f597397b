"""The training loop. Version v is the adapter after v steps, and batch n trains version n into n + 1."""

import asyncio
import gc
import time
from collections.abc import Callable

from faraday.cluster.actor import ActorDied
from faraday.cluster.trainers import RemoteTrainer
from faraday.config.settings import Settings
from faraday.orchestrator.checkpoints import Checkpoints
from faraday.orchestrator.collector import Collector
from faraday.orchestrator.credit import LearningRule, assign_credit
from faraday.orchestrator.metrics import rollout_metrics
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.purse import Purse
from faraday.orchestrator.replay import Replay
from faraday.orchestrator.retention import prune
from faraday.orchestrator.user_code import store_code
from faraday.orchestrator.watch import watch
from faraday.records.credit import StepCredit
from faraday.records.rollout import Group
from faraday.records.run_folder import Metrics, RunFolder
from faraday.sampler.protocol import Sampler
from faraday.tasks.schedule import Schedule
from faraday.trainer.spec import ScoredSequence


async def train_loop(
    settings: Settings,
    run: RunFolder,
    schedule: Schedule,
    collector: Collector | Replay,
    sampler: Sampler | None,
    trainer: RemoteTrainer,
    checkpoints: Checkpoints,
    purse: Purse,
    progress: Progress,
    evaluate_up_to: Callable[[int], None] | None = None,
) -> None:
    history, steps = run.metrics(), settings.train.steps
    resumed_at, rule, code = len(history), LearningRule.of(settings), store_code(run, settings)
    watch(settings, history, resumed_at, progress)
    batches: dict[int, asyncio.Task[list[Group]]] = {}

    async def update(n: int, sequences: list[ScoredSequence]) -> tuple[Metrics, float]:
        metrics, trained = await trainer.step(sequences, rule.loss), time.monotonic()
        await checkpoints.save(trainer, n + 1)
        return metrics, trained

    gc.freeze()  # or each full collection would stop the loop to walk all that was imported
    try:
        for n in range(resumed_at, steps):
            # The sampler has version n, which admits every batch up to n + staleness. Nothing admitted is
            # ever dropped for being slow, so there's no bias against long rollouts.
            for ahead in range(n, min(n + settings.train.staleness + 1, steps)):
                if ahead not in batches:
                    is_doomed = any(batch.done() and batch.exception() for batch in batches.values())
                    if is_doomed or not await purse.affords(range(n + 1, ahead + 2), history):
                        break
                    tasks, size = schedule.batch(ahead), settings.train.group_size
                    batches[ahead] = asyncio.create_task(collector.collect(tasks, ahead + 1, size))

            if n not in batches:
                raise purse.empty(n)

            started = time.monotonic()
            groups = await batches[n]
            collected = time.monotonic()
            sequences, credit_metrics, credit = await asyncio.to_thread(assign_credit, groups, rule)
            try:
                trainer_metrics, trained = await update(n, sequences)
            except ActorDied as death:  # the rollouts in flight needn't notice
                progress.say(f"  {death} It starts again from step {n}.")
                await trainer.restart(checkpoints.resumable(n) if n else settings.init_from)
                trainer_metrics, trained = await update(n, sequences)

            metrics = {"step": n + 1} | rollout_metrics(groups, n, history) | credit_metrics | trainer_metrics
            metrics |= await purse.metrics(n + 1)
            metrics |= {
                "time/wait": collected - started,
                "time/train": trained - collected,
                "time/step": time.monotonic() - started,
            }
            await asyncio.to_thread(run.save_credit, n + 1, StepCredit(code=code, tasks=credit))
            await asyncio.to_thread(run.finish_step, metrics)
            history.append(metrics)
            del batches[n]
            progress.step(metrics, steps)
            watch(settings, history, resumed_at, progress)

            # Only a finished step's weights are sampled from, so every stored rollout stays valid on resume.
            if sampler:
                await sampler.load(run.checkpoint(n + 1), n + 1)
            if evaluate_up_to:
                evaluate_up_to(n + 1)  # in the background
            await asyncio.to_thread(run.tidy_step, "train", n + 1)
            await asyncio.to_thread(prune, settings, run, history)
    finally:
        for unfinished in batches.values():
            unfinished.cancel()
        await asyncio.gather(*batches.values(), return_exceptions=True)
