"""Ray nodes of our own: behind a token, with no telemetry, and leaving no process or file behind."""

import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import psutil

from faraday.cluster import process_reaper as process_reaper
from faraday.config.paths import cache_folder

T = TypeVar("T")

_OBJECT_STORE_BYTES = 256 << 20  # only token ids and verdicts pass through it; weights go by file


def client_environment(token: str) -> dict[str, str]:
    """The variables for a private cluster. Ray reads them on import, and its processes inherit them."""
    return {
        "RAY_AUTH_TOKEN": token,  # other users share even loopback
        "RAY_AUTH_MODE": "token",
        # With that off, Ray keeps to loopback or to the address that it's given, and looks for no other.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call after the run's end would start a cluster, with no token
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_worker_niceness": "0",  # at Ray's 15, other programs starve episodes whose clocks are running
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    }


def start_node(home: str, gpus: int, address: str | None = None, head: str | None = None) -> Any:
    """Start a node on free ports, with only the processes that actors need. Without `head`, it's the head.

    `ray start` can't keep a cluster of several nodes on loopback, and has fixed ports for its agents. Both it
    and `ray.init` add an autoscaler, a log monitor and, for usage reports, the dashboard's process.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.services import wait_for_node

    class NodeWithoutDashboard(Node):
        def start_api_server(self, **_: Any) -> None:
            pass

    ports = ["node_manager_port", "min_worker_port", "max_worker_port", "dashboard_agent_listen_port"]
    options: dict[str, Any] = dict.fromkeys(ports, 0) | {
        "num_cpus": 0,  # or Ray starts an idle worker for each; actors set their own threads
        "num_gpus": gpus,
        "object_store_memory": _OBJECT_STORE_BYTES * (8 if gpus else 1),
        "include_dashboard": False,
        "include_log_monitor": False,
        "no_monitor": True,
    }
    wanted = RayParams(node_ip_address=address, gcs_address=head, temp_dir=home, **options)
    node = NodeWithoutDashboard(wanted, head=head is None, shutdown_at_exit=False, spawn_reaper=True)
    wait_for_node(node.gcs_address, node.plasma_store_socket_name)
    return node


@contextmanager
def ray_processes(start: Callable[[str], T], stop: Callable[[], object]) -> Iterator[T]:
    """Run `start` with a folder for Ray. All that it starts ends with the block, or with this process."""
    others = _descendants()
    # A short path of its own, since Ray makes Unix sockets in it.
    with tempfile.TemporaryDirectory(prefix="faraday-ray-", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file in its home, Ray asks the cloud metadata address where it runs, even with
        # usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        inherited = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "XDG_CACHE_HOME": str(cache_folder().parent),
            "HF_HUB_OFFLINE": "1",
        }
        ours = set[psutil.Process]()
        try:
            with mock.patch.dict(os.environ, inherited):
                started = start(home)
            ours = _descendants() - others
            watch = [
                sys.executable,
                "-P",
                process_reaper.__file__,
                home,
                *(str(process.pid) for process in ours),
            ]
            with subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True) as watcher:
                try:
                    yield started
                finally:
                    watcher.kill()
        finally:
            # Ray leaves its workers, and so their sandboxes, to notice that it's gone.
            ours |= _descendants() - others
            stop()
            process_reaper.end(ours)


@dataclass(frozen=True)
class RayNode:
    address: str  # of the cluster
    is_alive: Callable[[], bool]


@contextmanager
def ray_node(address: str, head: str | None, token: str, gpus: int) -> Iterator[RayNode]:
    """Run one Ray node on this address of the machine. It's the head unless it is given one."""
    os.environ.update(client_environment(token))
    with ray_processes(lambda home: start_node(home, gpus, address, head), lambda: None) as node:
        vital = [p.process for kind in ("gcs_server", "raylet") for p in node.all_processes.get(kind, ())]
        yield RayNode(node.gcs_address, lambda: all(process.poll() is None for process in vital))


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))
