"""The process that uploads a live run to W&B. It reads settings on stdin, and exits when stdin closes."""

import logging
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import partial

from faraday.config.settings import Settings
from faraday.export.wandb_run import open_wandb_run
from faraday.viewer.sources import Source

_POLL_SECONDS, _RETRY_SECONDS = 10, 120
_EXIT_SECONDS = 120  # after the run has ended, however it did


_log = logging.getLogger("faraday")


class _PipeHandler(logging.Handler):
    """Writes each message to the run's process, unbuffered."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(BrokenPipeError):  # the run was killed, and what it finished is still worth sending
            os.write(sys.stdout.fileno(), f"{self.format(record)}\n".encode(errors="replace"))


def _follow(settings: Settings, ended: threading.Event) -> None:
    folder = settings.run.folder.resolve()
    with open_wandb_run(Source(folder.name, folder), settings) as uploader:
        while not ended.wait(_POLL_SECONDS):
            uploader.upload_new()
        uploader.upload_new()


def _await_end(ended: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    ended.set()
    time.sleep(_EXIT_SECONDS)
    os._exit(1)


def main() -> int:
    _log.addHandler(_PipeHandler())
    _log.setLevel(logging.INFO)
    _log.propagate = False
    settings, ended = Settings.model_validate_json(sys.stdin.readline()), threading.Event()
    threading.Thread(target=partial(_await_end, ended), daemon=True).start()
    has_failed = False
    while True:
        is_last = ended.is_set()
        try:
            _follow(settings, ended)
        except Exception as error:
            traceback.print_exc()
            if not has_failed:
                cause = " ".join(str(error).split())[:300] or type(error).__name__
                _log.warning(f"W&B failed, and will be tried again. Training goes on. {cause}")
            has_failed = True
            if is_last:
                return 1
            ended.wait(_RETRY_SECONDS)
        else:
            return 0


if __name__ == "__main__":
    sys.exit(main())
