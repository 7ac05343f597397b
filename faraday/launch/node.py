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
from faraday.launch.job_cluster import MARK, StopSignals
from faraday.rollout.episode_dir import remove_snapshotted, save_waiting
from faraday.sandbox.scratch import process_scratch

LOOPBACK = "127.0.0.1"


class _Released(BaseException):
    """The job has no more use for this node. Ray's retries must not catch it."""


class _JobPipe:
    """Messages to and from the job's first process, through srun."""

    def __init__(self) -> None:
        self._stopping = StopSignals()
        self._messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: object) -> None:
        with suppress(BrokenPipeError):
            print(MARK + json.dumps(message), flush=True)

    def receive(self) -> dict[str, Any]:
        """The next message, or an empty one if nothing comes soon."""
        try:
            message = self._messages.get(timeout=0.1)
        except queue.Empty:
            message = {}
        if self._stopping.is_final:
            self.send(stopping=True)
        if message is None or self._stopping.is_final:
            raise _Released
        return message

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let SIGTERM interrupt Ray's start, which would keep waiting for processes that it has ended."""

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGTERM, before)
            self.send(stopping=True)
            raise _Released

        before = signal.signal(signal.SIGTERM, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)

    def wait(self) -> dict[str, Any]:
        while not (message := self.receive()):
            pass
        return message

    def _listen(self) -> None:
        with open(0, "rb", buffering=0, closefd=False) as stream:  # a buffer's lock would hold up the exit
            for text in stream:
                self._messages.put(json.loads(text))
        self._messages.put(None)


def main(path: Path, work: Path) -> None:
    pipe, name, settings = _JobPipe(), os.environ["SLURMD_NODENAME"], read_settings(path)
    try:
        _serve(settings, name, pipe)
    except _Released:
        pass
    except Exception as error:
        pipe.send(fault=f"Ray failed on {name}: {error}")
    with suppress(FaradayError, OSError), process_scratch(settings.run.scratch) as scratch:
        sandboxes = node_sandboxes(settings, scratch)
        for cause in asyncio.run(save_waiting(sandboxes, work, settings.run.snapshot_mb)):
            print(f"No last snapshot of {cause}", file=sys.stderr)
        remove_snapshotted(sandboxes.disk, work)


def _serve(settings: Settings, name: str, pipe: _JobPipe) -> None:
    message = pipe.wait()
    head = None if os.environ["SLURM_PROCID"] == "0" else pipe.wait()["head"]
    gpus = sum(card.is_whole for card in Machine.this_one(gpus=uses_gpus(settings)).cards)
    with ExitStack() as stack:
        with pipe.interruptible():
            node = stack.enter_context(
                ray_node(own_address(name, message["nodes"]), head, message["token"], gpus)
            )
        pipe.send(up=node.address)
        while True:
            is_alive = node.is_alive()
            message = pipe.receive()  # after that, since SIGTERM ends Ray too
            if not is_alive:
                raise FaradayError("one of its processes has ended, as happens when memory runs out.")
            if "ping" in message:
                pipe.send(here=name)


def own_address(name: str, nodes: dict[str, str]) -> str:
    """The address from which this node reaches another. Its own name may resolve to loopback."""
    if not (others := [address for other, address in nodes.items() if other != name]):
        return LOOPBACK
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((others[0], 9))  # which only picks a route, and sends nothing
        address: str = probe.getsockname()[0]
    return LOOPBACK if ipaddress.ip_address(address).is_loopback else address


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
