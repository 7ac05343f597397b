"""A sweep's points on this machine, one after another."""

import json
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from faraday.errors import FaradayError
from faraday.launch.driver import driving
from faraday.launch.standing import standings
from faraday.orchestrator.progress import Progress
from faraday.records.atomic import write_atomically
from faraday.records.sweep_folder import SweepFolder

_RUNNER = ".runner.json"


def run_in_turn(folder: SweepFolder, progress: Progress) -> None:
    """Within `folder.claimed()`. A point that fails doesn't stop the next."""
    with _as_the_runner(folder):
        for standing in standings(folder):
            for stage in standing.left if not standing.queued else ():
                progress.say(f"\n{standing.point.name}: {stage}")
                with driving(standing, stage, {}) as process:
                    try:
                        process.wait()
                    except KeyboardInterrupt:
                        process.send_signal(signal.SIGINT)
                        process.wait()
                        raise
                if process.returncode:
                    break


def interrupt_runner(folder: SweepFolder) -> bool:
    """Whether a process was running the points in turn."""
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        runner = json.loads((folder.path / _RUNNER).read_bytes())
        if runner["host"] != socket.gethostname():
            raise FaradayError(f"The sweep was last run on {runner['host']}. Cancel it there.")
        if abs((process := psutil.Process(runner["pid"])).create_time() - runner["since"]) < 1:
            process.terminate()
            return True
    return False


@contextmanager
def _as_the_runner(folder: SweepFolder) -> Iterator[None]:
    process = psutil.Process()
    runner = {"host": socket.gethostname(), "pid": process.pid, "since": process.create_time()}
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    write_atomically(folder.path / _RUNNER, json.dumps(runner))
    try:
        yield
    finally:
        (folder.path / _RUNNER).unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, before)
