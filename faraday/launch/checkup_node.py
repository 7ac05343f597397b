"""What `faraday doctor --submit` tries on each node, and what to ask the administrator if it fails."""

import asyncio
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.doctor.checks import Finding, examine_machine
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.launch import slurm
from faraday.launch.checkup import LOCK, SETTINGS, report
from faraday.launch.node import LOOPBACK, own_address
from faraday.sandbox.scratch import scratch_disk
from faraday.session.models import fetch_model
from faraday.session.preflight import TRAINING_ROLES, scratch_problems

_ALL_REDUCE_SECONDS = 240
_SHARED_DISKS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs")
_QUESTIONS = {
    "sandbox": "whether jobs may make unprivileged user and network namespaces (user.max_user_namespaces "
    "and user.max_net_namespaces above 0), or whether a setuid Apptainer allows `--net --network none`",
    "scratch": "for a short path to a node-local disk, and give it as run.scratch",
    "CPUs": "how a job's one task on a node gets all of its CPUs, and put that in launcher.directives",
    "locks": "for a shared file system that is mounted with flock across nodes, and put run.dir there",
    "NCCL": "which interface joins the nodes, and export NCCL_SOCKET_IFNAME in launcher.setup",
    "gloo": "which interface joins the nodes, and export GLOO_SOCKET_IFNAME in launcher.setup",
    "API": "for the proxy through which compute nodes reach it, and export HTTPS_PROXY in launcher.setup",
}


def examine_node(folder: Path, name: str) -> list[Finding]:
    settings = read_settings(folder / SETTINGS)
    findings = [
        _all_reduce(settings, folder, name),
        _locks(folder),
        _scratch(settings),
        _model(settings),
        _cpus(),
    ]
    if findings[2].ok:
        findings += asyncio.run(_sandbox_and_agents(settings))
    return [replace(_with_question(finding), subject=f"{name} {finding.subject}") for finding in findings]


async def _sandbox_and_agents(settings: Settings) -> list[Finding]:
    return [finding async for finding in examine_machine(settings, TRAINING_ROLES, sandbox=True, gpus=False)]


def _with_question(finding: Finding) -> Finding:
    question = _QUESTIONS.get("API" if "HTTPS_PROXY" in finding.text else finding.subject)
    if finding.ok or not question:
        return finding
    return replace(finding, text=f"{finding.text} Ask the administrator {question}.")


def _locks(folder: Path) -> Finding:
    """Check that a lock which the login node holds can't be taken here."""
    try:
        with FileLock(folder / LOCK, blocking=False):
            cause = "A lock that the login node holds can be taken here too."
    except Timeout:
        return Finding("locks", f"hold across nodes in {folder.parent}")
    except (OSError, NotImplementedError) as error:
        cause = f"{error}."
    return Finding("locks", f"{cause} Two jobs could then write one run.", ok=False)


def _scratch(settings: Settings) -> Finding:
    disk = scratch_disk(settings.run.scratch)
    for problem in scratch_problems(settings):
        return Finding("scratch", problem, ok=False)
    kind = subprocess.run(["stat", "-f", "-c", "%T", disk], capture_output=True, text=True).stdout.strip()
    if kind.startswith(_SHARED_DISKS):
        return Finding("scratch", f"{disk} is on {kind}, where live workspaces are slow.", ok=False)
    free = shutil.disk_usage(disk).free / 1e9
    return Finding("scratch", f"{disk} has {free:,.0f} GB free, and is short enough for sockets")


def _cpus() -> Finding:
    usable, given = len(os.sched_getaffinity(0)), int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    if usable < min(given, os.cpu_count() or 0):
        return Finding("CPUs", f"The job has {given} here, and its task is bound to {usable}.", ok=False)
    return Finding("CPUs", f"its task may use {usable}")


def _model(settings: Settings) -> Finding:
    try:
        for path in (*load_env(settings).shared_files(), *settings.sandbox.mounts):
            path.stat()
        if any(fetch_model(settings).glob("*.safetensors")):
            return Finding("files", "the model and the tasks are in view")
        cause = f"{settings.model.name} has no weights here."
    except (FaradayError, OSError) as error:
        cause = str(error)
    fix = "Run `faraday prefetch` with HF_HOME and XDG_CACHE_HOME on a disk that compute nodes see."
    return Finding("files", f"{cause} {fix}", ok=False)


def _all_reduce(settings: Settings, folder: Path, name: str) -> Finding:
    """Try an all-reduce across the nodes, in a process of its own, since it may hang or crash."""
    backend = "NCCL" if settings.model.device == "cuda" else "gloo"
    nodes = slurm.node_addresses(os.environ["SLURM_JOB_NODELIST"])
    is_alone = own_address(name, nodes) == LOOPBACK
    env = os.environ | dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"] * is_alone, "lo")
    place = [backend.lower(), os.environ["SLURM_PROCID"], str(len(nodes)), str(folder / "meeting")]
    argv = [sys.executable, "-P", "-m", "faraday.trainer.handshake", *place]
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=_ALL_REDUCE_SECONDS)
    except subprocess.TimeoutExpired:
        return Finding(backend, f"An all-reduce did not end in {_ALL_REDUCE_SECONDS} s.", ok=False)
    if done.returncode:
        return Finding(backend, f"An all-reduce fails: {''.join(done.stderr.splitlines()[-1:])}", ok=False)
    return Finding(backend, f"an all-reduce over {len(nodes)} node{'s' * (len(nodes) > 1)} is right")


if __name__ == "__main__":
    home, node = Path(sys.argv[1]), os.environ["SLURMD_NODENAME"]
    report(home / f"node-{node}.json", examine_node(home, node))
