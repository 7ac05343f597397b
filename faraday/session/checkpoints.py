"""Checkpoints: saving them with their base model's hash, checking them, and pruning the old ones."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.session.alarm import last_healthy_step
from faraday.session.lineage import RECORD
from faraday.store.files import atomic_folder, draft_of, file_digest, write_atomically
from faraday.store.ownership import discard
from faraday.store.run_folder import (
    ADAPTER,
    ADAPTER_CONFIG,
    STAMP,
    Metrics,
    RunFolder,
    input_hashes,
    is_checkpoint_file,
)
from faraday.store.run_folder import OPTIMIZER as OPTIMIZER
from faraday.store.versioned import is_json, read_fields

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its environment
    from faraday.cluster.trainers import RemoteTrainer

_PIN = "KEEP"


@dataclass(frozen=True)
class Checkpoints:
    """Saves and checks a run's checkpoints, each stamped with the hash of its base model."""

    run: RunFolder
    model_hash: str

    async def save(self, trainer: "RemoteTrainer", step: int) -> Path:
        with atomic_folder(self.run.checkpoint(step)) as draft:
            await trainer.save(draft)
            if (self.run.path / RECORD).exists():  # so that it goes wherever the checkpoint is copied
                shutil.copyfile(self.run.path / RECORD, draft / RECORD)
            stamp = {"format": 1, "step": step, "model_hash": self.model_hash, "prunable": True}
            if self.run.provenance.exists():  # in case that file is lost
                stamp["hashes"] = input_hashes(self.run)
            (draft / STAMP).write_text(json.dumps(stamp))
        return self.run.checkpoint(step)

    def resumable(self, step: int) -> Path:
        """The step's checkpoint, for a trainer that must resume exactly where another was."""
        if fault := checkpoint_fault(self.run.checkpoint(step)):
            raise FaradayError(f"{fault}. The same command goes back to the last whole checkpoint.")
        return self.run.checkpoint(step)

    def check(self, checkpoint: Path) -> None:
        """Refuse a checkpoint of another base model, onto which it would load without an error."""
        if not checkpoint.is_dir():
            raise FaradayError(f"The run's last checkpoint, {checkpoint}, is missing. Restore it.")
        if (stamp := read_stamp(checkpoint)) and stamp["model_hash"] != self.model_hash:
            own = RunFolder(checkpoint.parent.parent).base_model  # its run may have moved
            if own == self.run.base_model and own.is_dir():
                raise FaradayError(f"{own} is not the model that the run was trained on. Restore it.")
            named = json.loads((checkpoint / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
            base = own if own.is_dir() else named
            raise FaradayError(
                f"{checkpoint} was trained on another base model. "
                f"To use its own, add model.name={base} warm_start.steps=0."
            )


def name_base_model(run: RunFolder, base: Path) -> None:
    """Point the run's adapters at their base. peft goes by an absolute path, which a move leaves behind."""
    for step in run.checkpoint_steps():
        file = run.checkpoint(step) / ADAPTER_CONFIG
        if file.exists() and is_json(text := file.read_bytes()):
            moved = (config := json.loads(text)) | {"base_model_name_or_path": str(base.absolute())}
            if moved != config:
                write_atomically(file, json.dumps(moved, indent=2) + "\n")


def checkpoint_fault(checkpoint: Path, *, with_optimizer: bool = True) -> str | None:
    """A message that names the checkpoint's first missing or truncated file, or None."""
    for name in (ADAPTER_CONFIG, ADAPTER, STAMP, *[OPTIMIZER] * with_optimizer):
        if not (file := checkpoint / name).exists():
            return f"{file if checkpoint.exists() else checkpoint} is missing"
        if not (is_json(file.read_bytes()) if file.suffix == ".json" else _has_all_tensors(file)):
            return f"{file} is damaged"
    return None


def _has_all_tensors(file: Path) -> bool:
    """Whether a safetensors file is complete. Opening it checks its size, and reads no tensor."""
    try:
        with file.open("rb"), safe_open(file, framework="numpy"):  # a lack of permission is no damage
            return True
    except SafetensorError:
        return False


def read_stamp(checkpoint: Path) -> dict[str, Any]:
    """A checkpoint's stamp, with its `step` and `model_hash`. Empty for a PEFT adapter from elsewhere."""
    if not (checkpoint / STAMP).exists():
        return {}
    return read_fields(checkpoint / STAMP, "step", "model_hash")


def adapter_hash(checkpoint: Path) -> str:
    try:
        return file_digest(checkpoint / ADAPTER)
    except FileNotFoundError:
        return "missing"


def prune(settings: Settings, run: RunFolder, history: list[Metrics]) -> None:
    """Delete old checkpoints, or all but their adapters. Call it once the sampler has the last step's."""
    rule, every = settings.run, settings.eval.every
    scored = {last_healthy_step(history, settings.alarm, settings.train.staleness), *run.held_out()}
    for step in run.checkpoint_steps():
        if step <= len(history) - rule.keep_checkpoints:
            is_evaluated = (every and step % every == 0) or run.evaluation("validation", step).path.exists()
            _prune_checkpoint(
                run.checkpoint(step),
                keep_adapter=step % rule.keep_every == 0 or step in scored or is_evaluated,
            )


def _prune_checkpoint(checkpoint: Path, *, keep_adapter: bool) -> None:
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
            removed = checkpoint.rename(draft_of(checkpoint)) if is_plain else checkpoint
        discard(removed, is_checkpoint_file, checkpoint.name)


def pin(checkpoint: Path) -> Path | None:
    """Protect a checkpoint from pruning for good. Returns the marker file, if one had to be made."""
    with suppress(OSError):  # it's another user's, or from elsewhere
        if (checkpoint / STAMP).exists() and read_stamp(checkpoint).get("prunable"):
            (checkpoint / _PIN).touch(exist_ok=False)
            return checkpoint / _PIN
    return None


@contextmanager
def in_use(checkpoint: Path | None) -> Iterator[None]:
    """Protect a checkpoint from pruning until the block ends."""
    with ExitStack() as stack:
        if checkpoint:
            with suppress(OSError):  # it's from elsewhere, or gone, which the caller reports
                fcntl.flock(stack.enter_context((checkpoint / STAMP).open("rb")), fcntl.LOCK_SH)
        yield
