"""Runs a container engine's client, and removes the container however the sandbox or Faraday ends.

A container belongs to a daemon or a monitor, so it would outlive a client that was killed. This is a program
of its own, run by path with the standard library alone. Its one argument names a JSON file.
"""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Any

_GRACE_SECONDS = 1
_REMOVAL_SECONDS = 20
_REMOVALS = 10


def _watch(commands: dict[str, Any]) -> int:
    def remove() -> None:
        quiet = subprocess.DEVNULL
        for argv in commands["remove"]:
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    argv,
                    env=commands["env"],
                    stdin=quiet,
                    stdout=quiet,
                    stderr=quiet,
                    timeout=_REMOVAL_SECONDS,
                )

    client = subprocess.Popen(commands["run"], env=commands["env"], cwd="/")
    hangup = select.poll()
    hangup.register(0, 0)  # Asking for no event still reports that the host has closed the pipe.
    while client.poll() is None and not hangup.poll(200):
        pass

    # A guest ends when its input closes. If it doesn't, the container may be stuck, or still being made, in
    # which case there is nothing to remove yet.
    for _ in range(_REMOVALS if commands["remove"] else 1):
        with suppress(subprocess.TimeoutExpired):
            client.wait(_GRACE_SECONDS)
            break
        remove()
    client.kill()
    if client.wait() != 0:
        remove()
    return client.returncode


def main() -> None:
    with open(sys.argv[1], "rb") as file:  # noqa: PTH123 (every sandbox would wait for pathlib's import)
        commands = json.load(file)
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    # Whoever kills Faraday's children, or gives up on this one, must not interrupt the removal.
    os.setsid()
    sys.exit(_watch(commands))


if __name__ == "__main__":
    main()
