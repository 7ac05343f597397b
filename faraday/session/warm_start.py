"""Supervised training on recorded episodes. The merged result is a run's base model and KL reference."""

import asyncio
import hashlib
import json
import logging
import random
from dataclasses import replace
from pathlib import Path

from filelock import AsyncFileLock

from faraday import console
from faraday.cluster.actors import ActorGroup, start_actors
from faraday.cluster.connection import Cluster
from faraday.cluster.node import RolloutRequest
from faraday.cluster.placement import place
from faraday.cluster.trainers import RemoteTrainer
from faraday.cluster.workers import RemoteWorkers
from faraday.config.paths import cache_folder
from faraday.config.settings import Settings, WarmStartSettings
from faraday.envs.base import load_env
from faraday.rollout.renderer import Renderer
from faraday.rollout.tools import tool_schemas
from faraday.session.lineage import Lineage, warm_start_training_data
from faraday.session.models import hash_model, trainer_spec
from faraday.session.sft_data import examples, usual_tools, warm_start_episodes
from faraday.store.episode import Episode
from faraday.store.files import atomic_folder, remove_drafts
from faraday.store.rollout import RolloutFolder
from faraday.trainer.spec import TokenSequence

_log = logging.getLogger(__name__)

_METHOD = 1  # part of the cache key: raise it when a change here or in the harness alters the result


async def warm_start(settings: Settings, model: Path, cluster: Cluster) -> Path:
    """The warm-started model's folder in the cache. It doesn't depend on the run's seed."""
    plan = settings.warm_start
    recorded = warm_start_episodes(settings, _log.info) if plan.episodes else None
    entry = cache_folder() / "warm-start" / _cache_key(settings, model, recorded)
    entry.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(entry / ".lock"):  # runs that start together share one warm start
        if (entry / "model").exists():
            _log.info(f"Using the cached warm start in {entry}")
            return entry / "model"
        remove_drafts(entry)
        training_data = warm_start_training_data(settings)
        spec = replace(trainer_spec(settings, model), temperature=1.0, seed=0)
        async with start_actors(settings, place(settings, cluster.machines, sampling=False)) as actors:
            trainer, episodes = await asyncio.gather(
                RemoteTrainer.start(actors, spec),
                _demonstrate(actors, settings, model, cluster.scratch, entry / "demonstrations")
                if recorded is None
                else asyncio.sleep(0, recorded),
            )
            sequences = examples(
                episodes, Renderer(model, usual_tools(settings)), settings.rollout.context_tokens
            )
            if unused := len(episodes) - len(sequences):
                _log.info(
                    f"Left out {unused:,} of {len(episodes):,} episodes, with no turn to imitate within "
                    f"rollout.context_tokens={settings.rollout.context_tokens}"
                )
            with console.phase(
                f"Warm start: {plan.steps} supervised steps on {len(sequences)} episodes", plan.steps
            ):
                await _train_sft(trainer, sequences, plan)
                with atomic_folder(entry / "model") as draft:
                    await trainer.export_merged(draft)
                    Lineage(model=training_data).save(draft)
    return entry / "model"


async def _demonstrate(
    actors: ActorGroup,
    settings: Settings,
    model: Path,
    scratch: Path | None,
    folder: Path,
) -> list[Episode]:
    """Play the environment's scripted episodes, with the real episode runner and sandbox."""
    tasks = load_env(settings).demonstrations().tasks()
    count = settings.warm_start.demonstrations

    async def record(n: int) -> Episode:
        job = RolloutRequest(
            tasks[n % len(tasks)], RolloutFolder(folder / f"{n:04d}"), seed=f"demonstration/{n}"
        )
        episode = await worker.demonstrate(job)
        console.advance()
        return episode

    with console.phase(f"Warm start: recording {count} demonstrations", count):
        worker = await RemoteWorkers.start(actors, settings, model, scratch)
        return await asyncio.gather(*map(record, range(count)))


async def _train_sft(trainer: RemoteTrainer, sequences: list[TokenSequence], plan: WarmStartSettings) -> None:
    shuffler = random.Random(0)
    queue: list[TokenSequence] = []
    for step in range(plan.steps):
        while len(queue) < plan.batch_size:
            queue += shuffler.sample(sequences, len(sequences))
        batch, queue = queue[: plan.batch_size], queue[plan.batch_size :]
        # The rate falls to zero, or the last few batches would set the odds of every choice.
        metrics = await trainer.sft_step(batch, plan.lr * min(1, 2 * (1 - step / plan.steps)))
        console.advance()
        if (step + 1) % max(1, plan.steps // 8) == 0:
            _log.info(f"  step {step + 1}/{plan.steps}  loss {metrics['loss/total']:.3f}")


def _cache_key(settings: Settings, model: Path, recorded: list[Episode] | None) -> str:
    if recorded is None:
        data = load_env(settings).demonstrations().cache_key()
    else:
        data = [hashlib.sha256(episode.model_dump_json().encode()).hexdigest() for episode in recorded]
    method = [
        _METHOD,
        settings.warm_start.model_dump(exclude={"episodes"}),
        settings.lora.model_dump(),
        settings.optim.max_grad_norm,
        settings.rollout.context_tokens,
        settings.trainer.precision,
    ]
    method += [tool for tool in usual_tools(settings) if tool not in tool_schemas()]
    return hashlib.sha256(json.dumps([hash_model(model), method, data]).encode()).hexdigest()[:16]
