"""A Ray cluster across one SLURM job's nodes, and the signals with which SLURM asks the job to end."""

import json
import os
import queue
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from faraday.cluster.private_ray import client_environment
from faraday.config.settings import JOB_CLUSTER
from faraday.errors import FaradayError
from faraday.launch import slurm

MARK = "faraday-node:"  # begins the lines that a node sends to its job

_STARTING_SECONDS = 600  # importing from a busy shared disk can take minutes
_ENDING_SECONDS = 300
_PING_SECONDS = 30


class StopSignals:
    """Records whether SLURM has asked the job to stop."""

    def __init__(self) -> None:
        self.asked = False
        self.is_final = False  # SIGTERM goes to all of a job's or a step's processes, so Ray is ending too
        signal.signal(signal.SIGUSR1, self._warn)
        signal.signal(signal.SIGTERM, self.end)

    def _warn(self, *_: object) -> None:
        self.asked = True

    def end(self, *_: object) -> None:
        self.asked = self.is_final = True


class NodeLost(FaradayError):
    """A node failed through no fault of the run's, so another allocation may well do."""


def srun(module: str, *words: str) -> list[str]:
    """Runs `python -m MODULE` once on each of the job's nodes."""
    nodes = os.environ["SLURM_JOB_NUM_NODES"]
    options = [
        f"--nodes={nodes}",
        f"--ntasks={nodes}",
        "--ntasks-per-node=1",
        "--mpi=none",
        "--cpu-bind=none",
    ]
    options += ["--export=ALL", "--input=all", "--kill-on-bad-exit=0", "--wait=0"]
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):  # from SLURM 22.05, srun doesn't inherit it
        options.append(f"--cpus-per-task={cpus}")
    return ["srun", *options, sys.executable, "-P", "-m", module, *words]


class JobCluster:
    """The job's Ray cluster, driven through an srun of `faraday.launch.node` on each node."""

    def __init__(self, settings: Path, work: Path, stopping: StopSignals) -> None:
        self.env: dict[str, str] = {}  # with which a driver joins it
        self._stopping = stopping
        self._nodes: list[str] = []
        self._silent: set[str] = set()
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        pipe = subprocess.PIPE
        argv = srun("faraday.launch.node", str(settings), str(work))
        self._srun = subprocess.Popen(argv, stdin=pipe, stdout=pipe)
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self) -> None:
        nodes, token = slurm.node_addresses(os.environ["SLURM_JOB_NODELIST"]), secrets.token_hex(32)
        self._nodes = list(nodes)
        self._send(token=token, nodes=nodes)
        deadline, addresses = time.monotonic() + _STARTING_SECONDS, list[str]()
        while len(addresses) < len(nodes) and not self._stopping.asked:
            if time.monotonic() > deadline:
                raise FaradayError(
                    f"Ray came up on {len(addresses)} of {len(nodes)} nodes in {_STARTING_SECONDS} s. "
                    "A job's nodes must reach each other on any TCP port."
                )
            if address := self.check(seconds=0.1):
                addresses.append(address)
                if len(addresses) == 1:
                    self._send(head=address)
                    self.env = {JOB_CLUSTER: address, **client_environment(token)}

    def check(self, seconds: float = 0) -> str | None:
        """Read one message from the nodes. Raises if one failed, and returns Ray's address if one came up."""
        with suppress(queue.Empty):
            match self._messages.get(timeout=seconds):
                case {"up": str(address)}:
                    return address
                case {"stopping": True}:  # In a grace period, SLURM signals only the steps.
                    self._stopping.end()
                case {"here": str(name)}:
                    self._silent.discard(name)
                case {"fault": fault} if not self._stopping.asked:
                    raise NodeLost(fault)
        return None

    def ping_nodes(self) -> None:
        """Raises unless every node answers. SLURM takes minutes to miss one, and by then we have ended."""
        self._silent, deadline = set(self._nodes), time.monotonic() + _PING_SECONDS
        self._send(ping=True)
        while self._silent and not self._stopping.asked:
            if time.monotonic() > deadline:
                raise NodeLost(f"There is no answer from {', '.join(sorted(self._silent))}.")
            self.check(seconds=0.1)

    def end(self) -> None:
        """Close the nodes' input, on which each ends its Ray and saves its episodes, and wait for them."""
        assert self._srun.stdin
        with suppress(BrokenPipeError):
            self._srun.stdin.close()
        try:
            self._srun.wait(_ENDING_SECONDS)
        except subprocess.TimeoutExpired:
            self._srun.terminate()

    def _send(self, **message: object) -> None:
        assert self._srun.stdin
        with suppress(BrokenPipeError):
            self._srun.stdin.write(json.dumps(message).encode() + b"\n")
            self._srun.stdin.flush()

    def _listen(self) -> None:
        assert self._srun.stdout
        for raw in self._srun.stdout:
            if (line := raw.decode(errors="replace")).startswith(MARK):
                self._messages.put(json.loads(line.removeprefix(MARK)))
            else:
                print(line, end="", flush=True)
        self._messages.put(
            {"fault": f"The job's Ray cluster has ended: srun's status is {self._srun.wait()}."}
        )


@contextmanager
def start_cluster(settings: Path, work: Path, stopping: StopSignals) -> Iterator[JobCluster]:
    """Run Ray on the job's nodes during the block. `work` is the run's or the evaluation's folder."""
    cluster = JobCluster(settings, work, stopping)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.end()
