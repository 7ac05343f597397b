"""Checkpoints, each stamped with the base model that it belongs to."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from faraday.errors import FaradayError
from faraday.orchestrator.lineage import RECORD
from faraday.orchestrator.stored import input_hashes, is_json, read_stored
from faraday.records.atomic import atomic_folder, write_atomically
from faraday.records.digest import file_digest
from faraday.records.run_folder import ADAPTER, ADAPTER_CONFIG, STAMP, RunFolder
from faraday.records.run_folder import OPTIMIZER as OPTIMIZER

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its environment
    from faraday.cluster.trainers import RemoteTrainer


@dataclass(frozen=True)
class Checkpoints:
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
        """The step's checkpoint, for a trainer that must go on exactly where another was."""
        if fault := checkpoint_fault(self.run.checkpoint(step)):
            raise FaradayError(f"{fault}. The same command goes back to the last whole checkpoint.")
        return self.run.checkpoint(step)

    def check(self, checkpoint: Path) -> None:
        """An adapter loads onto any base of its shape without complaint, and is then meaningless."""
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
    """Which of its files is missing or cut short, if any is."""
    for name in (ADAPTER_CONFIG, ADAPTER, STAMP, *[OPTIMIZER] * with_optimizer):
        if not (file := checkpoint / name).exists():
            return f"{file if checkpoint.exists() else checkpoint} is missing"
        if not (is_json(file.read_bytes()) if file.suffix == ".json" else _has_all_tensors(file)):
            return f"{file} is damaged"
    return None


def _has_all_tensors(file: Path) -> bool:
    """Opening it checks the header against the file's size, and reads no tensor."""
    try:
        with file.open("rb"), safe_open(file, framework="numpy"):  # a lack of permission is no damage
            return True
    except SafetensorError:
        return False


def read_stamp(checkpoint: Path) -> dict[str, Any]:
    """Its `step` and `model_hash`. A PEFT adapter from elsewhere has neither."""
    if not (checkpoint / STAMP).exists():
        return {}
    return read_stored(checkpoint / STAMP, "step", "model_hash")


def adapter_hash(checkpoint: Path) -> str:
    try:
        return file_digest(checkpoint / ADAPTER)
    except FileNotFoundError:
        return "missing"
