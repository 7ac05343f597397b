"""Syncing a run to W&B, from a process that only reads the run folder, and so can't stop training."""

import logging
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.store.run_folder import RunFolder
from faraday.store.versioned import read_fields

_log = logging.getLogger(__name__)

WANDB_STATE = "wandb/run.json"  # the id of the run on W&B, and the rows that it was sent
_FOLLOWER = [sys.executable, "-P", "-m", "faraday.export.wandb_follower"]
_UPLOAD_SECONDS, _STOPPED_UPLOAD_SECONDS = (
    120,
    15,
)  # seconds for its last upload, when the run has ended and when it was stopped


@contextmanager
def synced_to_wandb(settings: Settings, run: RunFolder) -> Iterator[None]:
    if settings.wandb.project is None or os.environ.get("WANDB_MODE") == "disabled":
        yield
        return
    run.logs.mkdir(exist_ok=True)
    with (run.logs / "wandb.log").open("ab") as log:
        # In a session of its own, Ctrl-C doesn't cut its last upload short.
        pipe = subprocess.PIPE
        follower = subprocess.Popen(_FOLLOWER, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True)
    assert follower.stdin and follower.stdout
    relay = threading.Thread(target=_relay, args=(follower.stdout,), daemon=True)
    relay.start()
    seconds = _STOPPED_UPLOAD_SECONDS
    try:
        with suppress(BrokenPipeError):
            follower.stdin.write(settings.model_dump_json().encode() + b"\n")
            follower.stdin.flush()
        yield
        seconds = _UPLOAD_SECONDS
    finally:
        try:
            with suppress(BrokenPipeError):
                follower.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                follower.wait(seconds)
        finally:
            follower.kill()
        relay.join(1)
        if follower.wait():
            _log.info(
                f"W&B may lack some of this run: see {run.logs / 'wandb.log'}. "
                f"`faraday export {shlex.quote(str(run.path))} --wandb` sends the rest."
            )


def separate_copy(run: RunFolder) -> None:
    """Make a copy of a run forget the original's W&B id. One that was moved leaves no original behind.

    Call it before the run's settings are stored again, since they say where it was.
    """
    own = run.path / WANDB_STATE
    with suppress(FaradayError, OSError):  # it has no id, or the original is out of reach
        name = read_fields(own, "id")["id"]
        origin = read_settings(run.config).run.folder
        if not origin.samefile(run.path) and read_fields(origin / WANDB_STATE, "id")["id"] == name:
            own.unlink()


def _relay(lines: IO[bytes]) -> None:
    with lines:
        for line in lines:
            _log.info(line.decode(errors="replace").rstrip())
