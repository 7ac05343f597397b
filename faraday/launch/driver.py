"""One point's training or evaluation, as the ordinary command in a process of its own."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from faraday.launch.standing import Standing
from faraday.records.atomic import write_atomically
from faraday.records.sweep_folder import Stage

INTERRUPTED = 130

_FARADAY = ["-P", "-m", "faraday"]
_PR_SET_PDEATHSIG = 1
_NAME_CHARS = 100


@contextmanager
def driving(standing: Standing, stage: Stage, env: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """It gets signals only from the caller, and ends with the block. If it fails, its cause is stored."""
    failure = standing.folder.failure(stage, standing.index)
    failure.unlink(missing_ok=True)
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, *_FARADAY, stage, *_words(standing, stage)],
            cwd=standing.folder.read().cwd,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
            stdin=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
            preexec_fn=_as_a_child,
        )
        try:
            yield process
        finally:
            code = process.poll()
            process.kill()
            process.wait()
            errors.seek(0)
            said = errors.read().decode(errors="replace")
            print(said, end="", file=sys.stderr, flush=True)
            if code not in (None, 0, INTERRUPTED):
                write_atomically(failure, _cause(said, process.returncode) + "\n")


def recipe_word(standing: Standing) -> str:
    return f"recipe={standing.folder.settings(standing.point)}"


def _words(standing: Standing, stage: Stage) -> list[str]:
    words = [recipe_word(standing)]
    if stage == "train":
        return [*words, f"run.dir={standing.run.path}"]
    assert standing.evaluation
    # Evaluations that share a name are pooled as seeds.
    name = (
        standing.point.arm if len(standing.point.arm) <= _NAME_CHARS else standing.point.name[-_NAME_CHARS:]
    )
    words += [f"checkpoint={standing.run.path}", f"split={standing.settings.sweep.evaluate}"]
    return [*words, f"out={standing.evaluation.path}", f"name={name}"]


def _as_a_child() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in background jobs
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _cause(said: str, code: int) -> str:
    if code < 0:
        hint = ", as happens when memory runs out" * (code == -signal.SIGKILL)
        return f"It was ended by {signal.Signals(-code).name}{hint}."
    _, marker, cause = f"\n{said}".rpartition("\nfaraday: ")
    return (
        cause.strip()
        if marker
        else "".join(said.strip().splitlines()[-1:]) or f"It ended with status {code}."
    )
