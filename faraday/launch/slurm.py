"""SLURM's commands. None needs its accounting database, which many clusters lack."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from faraday.errors import FaradayError

_ANSWER_SECONDS = 120
_PAUSES = (2, 10)  # seconds, before the second try and the third
# Defaults that a user keeps for their own commands would hide our jobs, or make sbatch wait for them.
_IGNORED_VARIABLES = (
    "SQUEUE_",
    "SCANCEL_",
    "SINFO_",
    "SBATCH_ARRAY_INX",
    "SBATCH_WAIT=",
    "SBATCH_NO_REQUEUE",
)


@dataclass(frozen=True)
class Queued:
    """A job that has not ended."""

    job: int  # of its array, if it's in one
    index: int | None
    state: str
    location: str  # its nodes, or why it has none
    cluster: str | None = None  # if it isn't the default one


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise FaradayError(
            "There is no sbatch on this machine. Run this on a login node, or give launcher=local to run "
            "a sweep's trials here, one after another."
        )


def script_options(script: str) -> list[str]:
    """The words of its `#SBATCH` lines. sbatch stops reading those at the first command."""
    words: list[str] = []
    for line in map(str.strip, script.splitlines()):
        if line and not line.startswith("#"):
            break
        if re.match(r"#SBATCH\s", line):
            reader = shlex.shlex(line.removeprefix("#SBATCH"), posix=True)
            reader.whitespace_split, reader.escapedquotes = True, "'\""
            try:
                words += reader
            except ValueError as error:
                raise FaradayError(f"sbatch can't read the line `{line}`: {error}.") from None
    return words


def submit(script: str, cluster: str | None = None) -> tuple[int, str | None]:
    """Submit a script, to `cluster` if given. Returns the job's id, and its cluster if one was asked for."""
    # The shell's SBATCH_* variables beat a script's options, and only the command line beats those.
    answer = _ask("sbatch", "--parsable", *script_options(script), *_on(cluster), script=script)
    job, _, chosen = answer.splitlines()[-1].partition(";")
    return int(job), chosen.strip() or None


def named_clusters(options: Iterable[str]) -> list[str]:
    """The clusters that a job with these long options of sbatch names."""
    listed = os.environ.get("SBATCH_CLUSTERS", "")
    for name, _, value in (option.partition("=") for option in options):
        listed = value if name in ("--cluster", "--clusters") else listed
    # Cancelling an id on "all" would end other jobs that have it.
    return [cluster for cluster in listed.split(",") if cluster not in ("", "all")]


def queue(name: str, clusters: Iterable[str | None] = ()) -> list[Queued]:
    """This user's jobs of that name, on these clusters and the default one.

    SLURM reuses ids, so an id alone could be another job's.
    """
    found = {
        (job.job, job.index): job
        for cluster in dict.fromkeys([None, *clusters])
        for job in _queue(name, cluster)
    }
    return list(found.values())


def _queue(name: str, cluster: str | None) -> Iterator[Queued]:
    listing = _ask(
        "squeue",
        *_on(cluster),
        "--noheader",
        "--all",
        "--array",
        f"--user={getpass.getuser()}",
        f"--name={name}",
        "--format=%F|%K|%T|%R",
    )
    for line in filter(None, listing.splitlines()):
        if line.startswith("CLUSTER: "):
            cluster = line.removeprefix("CLUSTER: ").strip()
        else:
            job, index, state, location = line.split("|", 3)
            yield Queued(
                int(job),
                int(index) if index.isdecimal() else None,
                state.lower(),
                location.strip("()"),
                cluster,
            )


def cancel(jobs: Iterable[Queued]) -> None:
    ids: defaultdict[str | None, list[str]] = defaultdict(list)
    for job in jobs:
        ids[job.cluster].append(f"{job.job}" if job.index is None else f"{job.job}_{job.index}")
    for cluster, own in ids.items():
        _ask("scancel", *_on(cluster), "--quiet", *own)


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def is_running(job: str) -> bool:
    """Whether a job is running. False once SLURM has begun to end it, for whatever cause."""
    return "JobState=RUNNING" in _ask_with_retries("scontrol", "show", "job", job).split()


def requeue(job: str) -> None:
    _ask_with_retries("scontrol", "requeue", job)


def node_addresses(nodes: str) -> dict[str, str]:
    """Each node's address by its name, for a list such as gpu[01-04]."""
    listing = _ask_with_retries(
        "sinfo", "--noheader", "--all", "--Node", f"--nodes={nodes}", "--format=%N %o"
    )
    return dict(line.split() for line in listing.splitlines())


def _ask_with_retries(*argv: str) -> str:
    """Run a SLURM command from within a job, and retry it, since a busy controller drops some."""
    for pause in _PAUSES:
        with suppress(FaradayError):
            return _ask(*argv)
        time.sleep(pause)
    return _ask(*argv)


def _ask(*argv: str, script: str = "") -> str:
    env = {name: value for name, value in os.environ.items() if not f"{name}=".startswith(_IGNORED_VARIABLES)}
    try:
        answer = subprocess.run(
            argv, input=script, env=env, capture_output=True, text=True, timeout=_ANSWER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FaradayError(f"SLURM's {argv[0]} can't be run here, or doesn't answer: {error}") from None
    if answer.returncode:
        raise FaradayError(f"SLURM refuses: {answer.stderr.strip()}")
    return answer.stdout
