"""The Ray cluster that a run uses: one of our own on this machine, or one that is given by its address."""

import asyncio
import logging
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType

from faraday.cluster.embedded import embedded_ray
from faraday.cluster.placement import Machine, uses_gpus
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sandbox.scratch import process_scratch

# Ray is imported only once its environment is set.


@dataclass(frozen=True)
class Cluster:
    machines: Sequence[Machine]
    scratch: Path | None  # on this machine, if that is the only one


@contextmanager
def connect(settings: Settings, shared: Sequence[Path]) -> Iterator[Cluster]:
    """`shared` are the files and folders that every machine must see."""
    if (address := settings.cluster.joined) is None:
        machine = Machine.this_one(gpus=uses_gpus(settings))
        whole_cards = [card.uuid for card in machine.cards if card.is_whole]
        with process_scratch(settings.run.scratch) as scratch, embedded_ray(whole_cards), _stopping_gently():
            yield Cluster([machine], scratch)
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        # Left to itself, Ray may hide from an actor the GPUs that we are about to look for.
        runtime_env = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, runtime_env=runtime_env)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise FaradayError(
            f"No Ray cluster can be joined at cluster.address={address}: {str(error).splitlines()[0]} "
            "Run this on one of its machines, with the same Ray and its RAY_AUTH_TOKEN."
        ) from None
    try:
        with _stopping_gently():
            yield Cluster(asyncio.run(_survey(uses_gpus(settings), shared)), None)
    finally:
        ray.shutdown()


@contextmanager
def _stopping_gently() -> Iterator[None]:
    """A scheduler's warning acts as Ctrl-C does. This comes after `ray.init`, which takes SIGTERM."""

    def stop(_: int, frame: FrameType | None) -> None:
        interrupt = signal.getsignal(signal.SIGINT)  # asyncio's, which cancels and lets all clear up
        (interrupt if callable(interrupt) else signal.default_int_handler)(signal.SIGINT, frame)

    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGUSR1)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


async def _survey(gpus: bool, shared: Sequence[Path]) -> list[Machine]:
    import ray

    from faraday.cluster.actor import Actor

    async def visit(node: str, address: str) -> Machine:
        scout = Actor(f"scout on {address}", label_selector={"ray.io/node-id": node})
        try:
            machine, unseen = await scout.run(partial(_look_around, gpus, shared))
        finally:
            scout.kill()
        if unseen:
            raise FaradayError(f"{address} can't see {unseen[0]}. Put it on a disk that all machines share.")
        return replace(machine, address=address, node=node)

    nodes = sorted((n["NodeManagerAddress"], n["NodeID"]) for n in ray.nodes() if n["Alive"])
    return await asyncio.gather(*(visit(node, address) for address, node in nodes))


def _look_around(gpus: bool, shared: Sequence[Path]) -> tuple[Machine, list[Path]]:
    return Machine.this_one(gpus=gpus), [path for path in shared if not path.exists()]
