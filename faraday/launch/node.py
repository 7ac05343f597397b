"""What each of a job's nodes runs: its part of the Ray cluster, and then a last snapshot of its episodes."""

import asyncio
import ipaddress
import json
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from faraday.cluster.placement import Machine, uses_gpus
from faraday.cluster.private_ray import ray_node
from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.gateway.sandboxes import node_sandboxes
from faraday.launch.job_cluster import MARK, Stopping
from faraday.rollout.episode_dir import save_waiting, vacate
from faraday.sandbox.scratch import process_scratch

LOOPBACK = "127.0.0.1"


class _Over(BaseException):
    """The job has no more use for this node. Ray's retries must not catch it."""


class _Line:
    """To the job's first process, through srun."""

    def __init__(self) -> None:
        self._stopping = Stopping()
        self._orders: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def say(self, **message: object) -> None:
        with suppress(BrokenPipeError):
            print(MARK + json.dumps(message), flush=True)

    def hear(self) -> dict[str, Any]:
        """Empty if nothing comes soon."""
        try:
            order = self._orders.get(timeout=0.1)
        except queue.Empty:
            order = {}
        if self._stopping.is_final:
            self.say(stopping=True)
        if order is None or self._stopping.is_final:
            raise _Over
        return order

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For Ray's start, which would go on waiting for processes that SIGTERM has ended."""

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGTERM, before)
            self.say(stopping=True)
            raise _Over

        before = signal.signal(signal.SIGTERM, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)

    def wait(self) -> dict[str, Any]:
        while not (order := self.hear()):
            pass
        return order

    def _listen(self) -> None:
        with open(0, "rb", buffering=0, closefd=False) as orders:  # a buffer's lock would hold up the exit
            for line in orders:
                self._orders.put(json.loads(line))
        self._orders.put(None)


def main(path: Path, work: Path) -> None:
    line, name, settings = _Line(), os.environ["SLURMD_NODENAME"], read_settings(path)
    try:
        _serve(settings, name, line)
    except _Over:
        pass
    except Exception as error:
        line.say(fault=f"Ray failed on {name}: {error}")
    with suppress(FaradayError, OSError), process_scratch(settings.run.scratch) as scratch:
        sandboxes = node_sandboxes(settings, scratch)
        for cause in asyncio.run(save_waiting(sandboxes, work, settings.run.snapshot_mb)):
            print(f"No last snapshot of {cause}", file=sys.stderr)
        vacate(sandboxes.disk, work)


def _serve(settings: Settings, name: str, line: _Line) -> None:
    order = line.wait()
    head = None if os.environ["SLURM_PROCID"] == "0" else line.wait()["head"]
    gpus = sum(card.is_whole for card in Machine.this_one(gpus=uses_gpus(settings)).cards)
    with ExitStack() as stack:
        with line.interruptible():
            node = stack.enter_context(
                ray_node(own_address(name, order["nodes"]), head, order["token"], gpus)
            )
        line.say(up=node.address)
        while True:
            is_alive = node.is_alive()
            order = line.hear()  # after that, since SIGTERM ends Ray too
            if not is_alive:
                raise FaradayError("one of its processes has ended, as happens when memory runs out.")
            if "roll_call" in order:
                line.say(here=name)


def own_address(name: str, nodes: dict[str, str]) -> str:
    """The one from which this node reaches another. Its own name may resolve to loopback."""
    if not (others := [address for other, address in nodes.items() if other != name]):
        return LOOPBACK
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((others[0], 9))  # which only picks a route, and sends nothing
        address: str = probe.getsockname()[0]
    return LOOPBACK if ipaddress.ip_address(address).is_loopback else address


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
