"""SLURM's commands. None needs its accounting database, which many clusters lack."""

import getpass
import shutil
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from faraday.errors import FaradayError

_ANSWER_SECONDS = 120
_PAUSES = (2, 10)  # seconds, before the second try and the third


@dataclass(frozen=True)
class Queued:
    """A job that has not ended."""

    job: int  # of its array, if it's in one
    index: int | None
    state: str
    where: str  # its nodes, or why it has none


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise FaradayError(
            "There is no sbatch on this machine. Run this on a login node, or give launcher=local to run "
            "a sweep's points here, one after another."
        )


def submit(script: str) -> int:
    return int(_ask("sbatch", "--parsable", script=script).splitlines()[-1].partition(";")[0])


def queue(name: str) -> list[Queued]:
    """This user's jobs of that name. SLURM reuses ids, so an id alone could be another job's."""
    listing = _ask(
        "squeue",
        "--noheader",
        "--all",
        "--array",
        f"--user={getpass.getuser()}",
        f"--name={name}",
        "--format=%F|%K|%T|%R",
    )
    rows = (line.split("|", 3) for line in listing.splitlines())
    return [
        Queued(int(job), int(index) if index.isdecimal() else None, state.lower(), where.strip("()"))
        for job, index, state, where in rows
    ]


def cancel(jobs: Iterable[Queued]) -> None:
    if ids := [f"{job.job}" if job.index is None else f"{job.job}_{job.index}" for job in jobs]:
        _ask("scancel", "--quiet", *ids)


def is_running(job: str) -> bool:
    """False once SLURM has begun to end it, for whatever cause."""
    return "JobState=RUNNING" in _insist("scontrol", "show", "job", job).split()


def requeue(job: str) -> None:
    _insist("scontrol", "requeue", job)


def node_addresses(nodes: str) -> dict[str, str]:
    """By name, for a list such as gpu[01-04]."""
    listing = _insist("sinfo", "--noheader", "--all", "--Node", f"--nodes={nodes}", "--format=%N %o")
    return dict(line.split() for line in listing.splitlines())


def _insist(*argv: str) -> str:
    """For a job's own requests. A busy controller drops some, and nobody is there to ask again."""
    for pause in _PAUSES:
        with suppress(FaradayError):
            return _ask(*argv)
        time.sleep(pause)
    return _ask(*argv)


def _ask(*argv: str, script: str = "") -> str:
    try:
        answer = subprocess.run(argv, input=script, capture_output=True, text=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FaradayError(f"SLURM's {argv[0]} can't be run here, or doesn't answer: {error}") from None
    if answer.returncode:
        raise FaradayError(f"SLURM refuses: {answer.stderr.strip()}")
    return answer.stdout
