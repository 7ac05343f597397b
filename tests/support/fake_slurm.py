"""sbatch, squeue and scancel for tests that need no cluster. Jobs only wait, in a JSON file.

As in SLURM, the command line beats SBATCH_* variables, which beat the script, and each cluster has a queue
of its own.
"""

import json
import os
import shlex
import sys
from pathlib import Path

_VARIABLES = {"PARTITION": "partition", "ACCOUNT": "account", "TIMELIMIT": "time", "JOB_NAME": "job-name"}
_VARIABLES |= {"CLUSTERS": "clusters", "ARRAY_INX": "array", "WAIT": "wait"}


class FakeSlurm:
    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        self._state = folder / "jobs.json"
        self._state.write_text("[]")
        for name in ("sbatch", "squeue", "scancel"):
            command = shlex.join([sys.executable, "-IS", __file__, str(self._state), name])
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    @property
    def jobs(self):
        """The options of each job that was submitted, with the `tasks` of its array that still wait."""
        return json.loads(self._state.read_text())


def _options(words):
    return dict(word.removeprefix("--").partition("=")[::2] for word in words if word.startswith("--"))


def _sbatch(jobs, words):
    lines = [line for line in sys.stdin.read().splitlines() if line.startswith("#SBATCH")]
    job = _options(word for line in lines for word in shlex.split(line))
    job |= {name: os.environ[f"SBATCH_{v}"] for v, name in _VARIABLES.items() if f"SBATCH_{v}" in os.environ}
    job |= _options(words)
    ranges = [part.split("-") for part in job.get("array", "0").partition("%")[0].split(",")]
    job["tasks"] = [task for ends in ranges for task in range(int(ends[0]), int(ends[-1]) + 1)]
    jobs.append(job | {"id": 100 + len(jobs), "cluster": job.get("clusters", "main").split(",")[-1]})
    print(jobs[-1]["id"], *[jobs[-1]["cluster"]] * ("clusters" in job), sep=";")


def _squeue(jobs, words):
    asked = _options(words)
    for cluster in asked.get("clusters", "main").split(","):
        if "clusters" in asked:
            print(f"CLUSTER: {cluster}")
        for job in jobs:
            is_shown = os.environ.get("SQUEUE_PARTITION", job.get("partition")) == job.get("partition")
            if is_shown and (job["cluster"], job["job-name"]) == (cluster, asked["name"]):
                for task in job["tasks"]:
                    print(f"{job['id']}|{task}|PENDING|(Priority)")


def _scancel(jobs, words):
    for job in jobs:
        if job["cluster"] == _options(words).get("clusters", "main"):
            job["tasks"] = [task for task in job["tasks"] if f"{job['id']}_{task}" not in words]


if __name__ == "__main__":
    state, command, *arguments = sys.argv[1:]
    stored = json.loads(Path(state).read_text())
    {"sbatch": _sbatch, "squeue": _squeue, "scancel": _scancel}[command](stored, arguments)
    Path(state).write_text(json.dumps(stored))
