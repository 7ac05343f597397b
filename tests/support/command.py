"""The `faraday` command in a process of its own."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil
from huggingface_hub.constants import HF_HOME


class Command:
    """`faraday …` as a terminal would run it, with a watch on every process that descends from it."""

    def __init__(self, folder, *argv, beside=None, program=("-m", "faraday")):
        """`beside` is the id of a Ray cluster's first process, whose descendants are watched too."""
        self.log = folder / f"{uuid.uuid4().hex}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *argv],
                cwd=folder,
                env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "HF_HOME": HF_HOME},
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=heed_ctrl_c,
            )
        self.descendants, self.addresses = set(), set()
        self._roots = [self.process.pid, *([beside] if beside else [])]

    def watch(self, until=lambda: False):
        deadline = time.monotonic() + 900
        while self.process.poll() is None and not until():
            if time.monotonic() > deadline:
                self.process.kill()
            for root in self._roots:
                with suppress(psutil.Error):
                    self.descendants |= set(psutil.Process(root).children(recursive=True))
            time.sleep(0.25)
        return self

    def note_addresses(self):
        ours = {self.process.pid, *(process.pid for process in self.descendants)}
        for socket in psutil.net_connections():
            self.addresses |= {end.ip for end in (socket.laddr, socket.raddr) if end and socket.pid in ours}

    def survivors(self, patience=0, named=""):
        deadline = time.monotonic() + patience
        while (alive := [p for p in self.descendants if is_alive(p, named)]) and time.monotonic() < deadline:
            time.sleep(0.2)
        return alive

    def output(self, code=0):
        self.watch()
        assert self.process.returncode == code, self.log.read_text()
        return self.log.read_text()


def heed_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and pytest may be one."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def is_alive(process, named):
    with suppress(psutil.NoSuchProcess):
        is_running = process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return is_running and named in " ".join(process.cmdline()).lower()
    return False
