"""Which checkpoints a run keeps. At the published scale each is 11 GB, and a stage makes hundreds."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.orchestrator.alarm import last_healthy_step
from faraday.orchestrator.checkpoints import read_stamp
from faraday.records.atomic import draft_of
from faraday.records.ownership import discard
from faraday.records.run_folder import OPTIMIZER, STAMP, Metrics, RunFolder, is_checkpoint_file

_PIN = "KEEP"


def prune(settings: Settings, run: RunFolder, history: list[Metrics]) -> None:
    """Once the sampler has the last step's adapter, and so needs no earlier one."""
    rule, every = settings.run, settings.eval.every
    scored = {last_healthy_step(history, settings.alarm, settings.train.staleness), *run.held_out()}
    for step in run.checkpoint_steps():
        if step <= len(history) - rule.keep_checkpoints:
            is_evaluated = (every and step % every == 0) or run.evaluation("validation", step).path.exists()
            _thin(
                run.checkpoint(step),
                keep_adapter=step % rule.keep_every == 0 or step in scored or is_evaluated,
            )


def _thin(checkpoint: Path, *, keep_adapter: bool) -> None:
    # It's being read, or this disk has no locks by which to tell, or its stamp is damaged.
    with suppress(OSError, FaradayError):
        # One from a release that kept them all is the user's to delete.
        if (checkpoint / _PIN).exists() or not read_stamp(checkpoint).get("prunable"):
            return
        with (checkpoint / STAMP).open("r+b") as stamp:
            fcntl.flock(stamp, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if keep_adapter:
                (checkpoint / OPTIMIZER).unlink(missing_ok=True)
                return
            # So that no reader meets half of it. A draft is cleared after a kill, with whatever it holds.
            is_plain = all(map(is_checkpoint_file, checkpoint.iterdir()))
            doomed = checkpoint.rename(draft_of(checkpoint)) if is_plain else checkpoint
        discard(doomed, is_checkpoint_file, checkpoint.name)


def pin(checkpoint: Path) -> Path | None:
    """Make its run keep it for good. Returns the file that says so, if one had to be made."""
    with suppress(OSError):  # it's another user's, or from elsewhere
        if (checkpoint / STAMP).exists() and read_stamp(checkpoint).get("prunable"):
            (checkpoint / _PIN).touch(exist_ok=False)
            return checkpoint / _PIN
    return None


@contextmanager
def in_use(checkpoint: Path | None) -> Iterator[None]:
    """Its run spares it until the block ends."""
    with ExitStack() as stack:
        if checkpoint:
            with suppress(OSError):  # it's from elsewhere, or gone, which the caller reports
                fcntl.flock(stack.enter_context((checkpoint / STAMP).open("rb")), fcntl.LOCK_SH)
        yield
