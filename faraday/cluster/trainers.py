"""The trainer's ranks, each an actor, behind one handle."""

import asyncio
import os
import pickle
import socket
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import ray
from ray import cloudpickle

from faraday.algorithm import Loss
from faraday.cluster.actors import Actor, ActorGroup
from faraday.errors import FaradayError
from faraday.store.run_folder import Metrics
from faraday.trainer.spec import Rank, ScoredSequence, TokenSequence, TrainerSpec

_PING_SECONDS = 5


class RemoteTrainer:
    def __init__(self, actors: ActorGroup, spec: TrainerSpec) -> None:
        self._actors, self._spec = actors, spec
        self._ranks: Sequence[Actor] = ()

    @classmethod
    async def start(cls, actors: ActorGroup, spec: TrainerSpec, adapter: Path | None = None) -> Self:
        trainer = cls(actors, spec)
        await trainer.restart(adapter)
        return trainer

    async def restart(self, adapter: Path | None) -> None:
        """Start all ranks anew, since those that outlived one are stuck waiting for it."""
        for rank in self._ranks:
            rank.kill()
        actors, spec, places = self._actors, self._spec, self._actors.placement.trainer
        # A rank sees the cards of its machine's other ranks too, or NCCL couldn't reach them directly.
        neighbours = [[other for other in places if other.machine == place.machine] for place in places]
        ranks = self._ranks = await asyncio.gather(
            *(
                actors.actor(
                    "trainer", place.machine, threads=place.threads, gpus=[g for p in near for g in p.gpus]
                )
                for place, near in zip(places, neighbours, strict=True)
            )
        )
        loopback = len({place.machine.address for place in places}) == 1
        rendezvous = await ranks[0].run(partial(_rendezvous, None if loopback else places[0].machine.address))
        identities = [
            Rank(i, sum(earlier.machine == place.machine for earlier in places[:i]), rendezvous, loopback)
            for i, place in enumerate(places)
        ]
        await asyncio.gather(
            *(rank.build(partial(_trainer, spec, own)) for rank, own in zip(ranks, identities, strict=True))
        )
        if adapter:
            await self._on_all_ranks("load", adapter)

    async def step(self, sequences: Sequence[ScoredSequence], loss: Loss) -> Metrics:
        batch = await asyncio.to_thread(ray.put, sequences)  # millions of tokens would stall the loop
        return cast(Metrics, await self._on_all_ranks("step", batch, loss))

    async def sft_step(self, sequences: Sequence[TokenSequence], lr: float) -> Metrics:
        return cast(Metrics, await self._on_all_ranks("sft_step", sequences, lr))

    async def probe_logprobs(self, sequences: Sequence[TokenSequence], adapter: bool) -> list[list[float]]:
        return cast(list[list[float]], await self._on_all_ranks("probe_logprobs", sequences, adapter))

    async def save_probe(self, folder: Path) -> None:
        await self._on_all_ranks("save_probe", folder)

    async def save(self, folder: Path) -> None:
        await self._on_all_ranks("save", folder)

    async def export_merged(self, folder: Path) -> None:
        await self._on_all_ranks("export_merged", folder)

    async def _on_all_ranks(self, method: str, *args: Any) -> Any:
        """Call a method on every rank. The first failure is raised at once, since the rest may hang."""
        try:
            return (await asyncio.gather(*(rank.call(method, *args) for rank in self._ranks)))[0]
        except RuntimeError:  # A rank that loses another may say so before Ray does.
            with suppress(TimeoutError):
                async with asyncio.timeout(_PING_SECONDS):
                    await asyncio.gather(*(rank.run(int) for rank in self._ranks))
            raise


def snapshot(loss: Loss) -> Loss:
    """The loss as the ranks would get it now, with the present values of the variables that it captures."""
    try:
        return cast(Loss, cloudpickle.loads(cloudpickle.dumps(loss)))
    except (pickle.PicklingError, TypeError) as error:
        raise FaradayError(f"The loss {loss} can't be sent to the trainer's processes: {error}") from None


def _rendezvous(address: str | None) -> str:
    """Where the ranks meet. On one machine that is a file, so that no port is opened."""
    if address is None:
        return f"file://{tempfile.gettempdir()}/faraday-trainer-{uuid.uuid4().hex}"
    with socket.create_server((address, 0)) as free:
        return f"tcp://{address}:{free.getsockname()[1]}"


def _trainer(spec: TrainerSpec, rank: Rank) -> Any:
    # Micro-batches of many sizes would fragment fixed segments. It must be set before torch is imported.
    if spec.device == "cuda" and "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    from faraday.trainer.trainer import Trainer

    return Trainer(spec, rank)
