"""Ends a run's processes, which Ray alone does slowly: its agents outlive a killed driver by a minute.

Run with the arguments `FOLDER PID…`, it waits for its standard input to close, as when the driver dies.
"""

import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 10


def end(processes: Iterable[psutil.Process]) -> None:
    """Kill these and wait for them. psutil spares a newer process that has taken one's id."""
    killed = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            killed.append(process)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for process in killed:
        with suppress(psutil.NoSuchProcess):
            # A zombie has ended, and in a container there may be no init to reap it.
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


if __name__ == "__main__":
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[2:]]
    sys.stdin.read()
    end(watched)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
