"""The sampler as an actor: with the model in it, or in front of vLLM servers that have an actor each."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

from faraday.cluster.actors import Actor, ActorGroup
from faraday.config.settings import Settings
from faraday.sampler.protocol import Completion
from faraday.sampler.vllm import Address, GivenReplica, Replica, ServerSpec, VllmSampler, VllmServer
from faraday.store.run_folder import RunFolder


@dataclass(frozen=True)
class RemoteSampler:
    actor: Actor
    frozen: int | None = None

    @classmethod
    async def start(cls, actors: ActorGroup, settings: Settings, model: Path) -> Self:
        places = actors.placement.samplers
        if settings.sampler.name == "in_process":
            actor = await actors.actor(
                "sampler", places[0].machine, threads=places[0].threads, gpus=places[0].gpus
            )
            await actor.build(partial(_in_process, settings, model))
            return cls(actor)
        actor, *servers = await asyncio.gather(
            actors.actor("sampler", (places or actors.placement.workers)[0].machine),
            *(_start_server(actors, settings, model, number) for number in range(len(places))),
        )
        await actor.build(partial(_over_vllm, settings, model, servers))
        await actor.call("start")
        return cls(actor)

    async def sample(
        self, episode: str, prompt: Sequence[int], *, max_tokens: int, stop_ids: Collection[int], seed: int
    ) -> Completion:
        sampled = self.actor.call(
            "sample", episode, prompt, max_tokens=max_tokens, stop_ids=stop_ids, seed=seed, frozen=self.frozen
        )
        return cast(Completion, await sampled)

    async def turn_seconds(self, episode: str, *, check: bool) -> float | None:
        return cast(float | None, await self.actor.call("turn_seconds", episode, check=check))

    async def release(self, episode: str) -> None:
        await self.actor.call("release", episode)

    async def load(self, adapter: Path | None, version: int) -> None:
        await self.actor.call("load", adapter, version)

    async def freeze(self, adapter: Path | None, version: int) -> Self:
        """A sampler that keeps to these weights while this one loads others. It lasts until the next call."""
        await self.actor.call("freeze", adapter, version)
        return replace(self, frozen=version)


@dataclass(frozen=True)
class _RemoteServer:
    actor: Actor

    async def address(self) -> Address:
        return cast(Address, await self.actor.call("address"))


async def _start_server(actors: ActorGroup, settings: Settings, model: Path, number: int) -> Actor:
    places = actors.placement.samplers
    placement = places[number]
    spec = ServerSpec(
        model=model,
        device=settings.model.device,
        context_tokens=settings.rollout.context_tokens,
        lora_rank=settings.lora.rank,
        log=RunFolder(settings.run.folder).logs / f"vllm_{number}.log",
        frozen_slot=bool(settings.eval.every),
        gpus=placement.gpus,
        precision=settings.sampler.precision,
        cache_tokens=settings.sampler.cache_tokens,
        threads=placement.threads,
        # Only the sampler calls it, from the first replica's machine.
        host="127.0.0.1"
        if placement.machine.address == places[0].machine.address
        else placement.machine.address,
        extra_args=settings.sampler.vllm_args,
    )
    actor = await actors.actor(
        "vLLM server", placement.machine, threads=placement.threads, gpus=placement.gpus
    )
    await actor.build(partial(VllmServer, spec))
    return actor


def _over_vllm(settings: Settings, model: Path, servers: Sequence[Actor]) -> VllmSampler:
    replicas: list[Replica] = [*map(_RemoteServer, servers), *map(GivenReplica, settings.sampler.urls)]
    return VllmSampler(
        replicas,
        temperature=settings.sampler.temperature,
        model=model,
        context_tokens=settings.rollout.context_tokens,
        lora_rank=settings.lora.rank,
        frozen_slot=bool(settings.eval.every),
    )


def _in_process(settings: Settings, model: Path) -> Any:
    from faraday.sampler.in_process import InProcessSampler

    wanted = settings.sampler
    assert wanted.precision != "fp8", "the checks before a run refuse it"
    return InProcessSampler(
        model,
        temperature=wanted.temperature,
        device=settings.model.device,
        dtype=wanted.precision,
        cache_tokens=wanted.cache_tokens,
    )
