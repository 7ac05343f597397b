"""The signals with which SLURM asks a job to end."""

import signal


class Stopping:
    def __init__(self) -> None:
        self.asked = False
        self.is_final = False  # SIGTERM goes to all of a job's or a step's processes, so Ray is ending too
        signal.signal(signal.SIGUSR1, self._warn)
        signal.signal(signal.SIGTERM, self.end)

    def _warn(self, *_: object) -> None:
        self.asked = True

    def end(self, *_: object) -> None:
        self.asked = self.is_final = True
