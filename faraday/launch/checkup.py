"""`faraday doctor --submit`: a short job that tries, on each of its nodes, what a run will need there."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from faraday.cluster.connection import connect
from faraday.cluster.placement import place
from faraday.config.resolve import read_settings, to_yaml
from faraday.config.settings import Settings
from faraday.doctor.checks import Finding
from faraday.errors import FaradayError
from faraday.launch import slurm
from faraday.launch.job_cluster import StopSignals, srun, start_cluster
from faraday.launch.script import batch_script, output_option
from faraday.store.files import write_atomically

_log = logging.getLogger(__name__)

SETTINGS, LOCK = "settings.yaml", "lock"

_MINUTES = 20
_PAUSE_SECONDS = 2


def examine_job(settings: Settings) -> list[Finding]:
    """Submit the checking job and wait for its findings.

    It asks for what a run's job would, but for less time. Its files lie where the run's will.
    """
    slurm.require_slurm()
    settings.run.folder.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="doctor-", dir=settings.run.folder.parent))
    write_atomically(folder / SETTINGS, to_yaml(settings))
    name, log = f"faraday-{folder.name}", folder / "job.log"
    clusters: list[str | None] = [*slurm.named_clusters(settings.launcher.directives)]
    try:
        with FileLock(folder / LOCK):  # each node must find it taken
            job, cluster = slurm.submit(script(settings, folder))
            clusters.append(cluster)
            _log.info(f"Job {job} is submitted. Ctrl-C cancels it.")
            state = None
            while jobs := slurm.queue(name, clusters):
                if state != (state := f"  {jobs[0].state} ({jobs[0].location})"):
                    _log.info(state)
                time.sleep(_PAUSE_SECONDS)
    except BaseException:
        slurm.cancel(slurm.queue(name, clusters))
        shutil.rmtree(folder, ignore_errors=True)
        raise
    reports = [*sorted(folder.glob("node-*.json")), *folder.glob("job.json")]
    findings = [Finding(**fields) for report in reports for fields in json.loads(report.read_bytes())]
    if not log.exists():
        fix = f"Ask the administrator whether compute nodes can write in {folder.parent}, or move run.dir."
        return [Finding("job", f"It left no output. {fix}", ok=False)]
    if not (folder / "job.json").exists():
        last = " ".join(log.read_text(errors="replace").splitlines()[-3:])
        findings.append(Finding("job", f"It ended early, with: {last} See {log}", ok=False))
    if all(finding.ok for finding in findings):
        shutil.rmtree(folder, ignore_errors=True)
    return findings


def script(settings: Settings, folder: Path) -> str:
    own = {
        "--job-name": f"faraday-{folder.name}",
        "--output": output_option(folder, "job.log"),
        "--time": str(_MINUTES),
        "--no-requeue": "",
    }
    return batch_script(settings.launcher, own, "faraday.launch.checkup", [str(folder)], [])


def report(path: Path, findings: list[Finding]) -> None:
    write_atomically(path, json.dumps(list(map(asdict, findings))))


def _in_the_job(folder: Path) -> Iterator[Finding]:
    os.environ["HF_HUB_OFFLINE"] = "1"
    if subprocess.run(srun("faraday.launch.checkup_node", str(folder)), stdin=subprocess.DEVNULL).returncode:
        yield Finding("job", f"The checks broke off on a node. See {folder / 'job.log'}", ok=False)
    settings = read_settings(folder / SETTINGS)
    try:
        with start_cluster(folder / SETTINGS, folder, StopSignals()) as own:
            os.environ.update(own.env)
            with connect(settings, [folder]) as cluster:
                addresses = ", ".join(machine.address for machine in cluster.machines)
                yield Finding("Ray", f"{len(cluster.machines)} nodes, at {addresses}")
                placement = place(settings, cluster.machines)
    except FaradayError as error:
        yield Finding("cluster", str(error), ok=False)
    else:
        models = len({card for model in placement.models for card in model.cards})
        slots = sum(worker.slots for worker in placement.workers)
        yield Finding("GPUs", f"{models or 'none'} for the models; {slots} sandboxes at once")


if __name__ == "__main__":
    report(Path(sys.argv[1], "job.json"), list(_in_the_job(Path(sys.argv[1]))))
