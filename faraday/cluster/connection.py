"""The Ray cluster that a run uses: a private one on this machine, or one that is given by its address."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Any

from faraday.cluster.placement import Machine, uses_gpus
from faraday.cluster.private_ray import client_environment, ray_processes, start_node
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sandbox.scratch import process_scratch

# Ray is imported only once its environment is set.


@contextmanager
def embedded_ray(gpus: Sequence[str]) -> Iterator[None]:
    """Run a private Ray on this machine. Its actors see only the GPUs with these UUIDs."""
    os.environ.update(client_environment(os.environ.get("RAY_AUTH_TOKEN", secrets.token_hex(32))))
    import ray

    def start(home: str) -> None:
        # An actor that is killed can't clear up after itself, so its temporary files go with Ray's.
        os.environ.update(TMPDIR=home, CUDA_VISIBLE_DEVICES=",".join(gpus))
        node = start_node(home, len(gpus))
        ray.init(address=node.gcs_address, _temp_dir=home, logging_level=logging.ERROR, log_to_driver=False)

    with ray_processes(start, ray.shutdown):
        yield


@dataclass(frozen=True)
class Cluster:
    machines: Sequence[Machine]
    scratch: Path | None  # on this machine, if that is the only one


@contextmanager
def connect(settings: Settings, shared: Sequence[Path]) -> Iterator[Cluster]:
    """Start or join the run's Ray cluster. `shared` are the paths that every machine must see."""
    if (address := settings.cluster.joined) is None:
        machine = Machine.this_one(gpus=uses_gpus(settings))
        whole_cards = [card.uuid for card in machine.cards if card.is_whole]
        with (
            process_scratch(settings.run.scratch) as scratch,
            embedded_ray(whole_cards),
            _signals_as_interrupts(),
        ):
            yield Cluster([machine], scratch)
        return
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")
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
        with _signals_as_interrupts():
            yield Cluster(_inspect_machines(uses_gpus(settings), shared), None)
    finally:
        ray.shutdown()


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Treat a scheduler's warning as Ctrl-C. Enter this after `ray.init`, which takes SIGTERM."""

    def stop(_: int, frame: FrameType | None) -> None:
        interrupt = signal.getsignal(signal.SIGINT)  # asyncio's, which cancels and lets all clear up
        (interrupt if callable(interrupt) else signal.default_int_handler)(signal.SIGINT, frame)

    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGUSR1)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _inspect_machines(gpus: bool, shared: Sequence[Path]) -> list[Machine]:
    import ray

    inspect: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_inspect_machine)
    nodes = sorted((n["NodeManagerAddress"], n["NodeID"]) for n in ray.nodes() if n["Alive"])
    pending = [
        inspect.options(label_selector={"ray.io/node-id": node}).remote(gpus, shared) for _, node in nodes
    ]
    machines = []
    for (address, node), result in zip(nodes, pending, strict=True):
        try:
            machine, unseen = ray.get(result)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise FaradayError(f"Ray can't run on {address}: {str(error).strip().splitlines()[0]}") from None
        if unseen:
            raise FaradayError(f"{address} can't see {unseen[0]}. Put it on a disk that all machines share.")
        machines.append(replace(machine, address=address, node=node))
    return machines


def _inspect_machine(gpus: bool, shared: Sequence[Path]) -> tuple[Machine, list[Path]]:
    return Machine.this_one(gpus=gpus), [path for path in shared if not path.exists()]
