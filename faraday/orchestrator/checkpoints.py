"""Checkpoints, each stamped with the base model that it belongs to."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faraday.errors import FaradayError
from faraday.orchestrator.lineage import RECORD
from faraday.orchestrator.stored import read_stored
from faraday.records.atomic import atomic_folder
from faraday.records.digest import file_digest
from faraday.records.run_folder import OPTIMIZER as OPTIMIZER
from faraday.records.run_folder import STAMP, RunFolder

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
            (draft / STAMP).write_text(
                json.dumps({"format": 1, "step": step, "model_hash": self.model_hash, "prunable": True})
            )
        return self.run.checkpoint(step)

    def check(self, checkpoint: Path) -> None:
        """An adapter loads onto any base of its shape without complaint, and is then meaningless."""
        if not checkpoint.is_dir():
            raise FaradayError(f"The run's last checkpoint, {checkpoint}, is missing. Restore it.")
        if (stamp := read_stamp(checkpoint)) and stamp["model_hash"] != self.model_hash:
            base = json.loads((checkpoint / "adapter_config.json").read_bytes())["base_model_name_or_path"]
            raise FaradayError(
                f"{checkpoint} was trained on another base model. "
                f"To use its own, add model.name={base} warm_start.steps=0."
            )


def read_stamp(checkpoint: Path) -> dict[str, Any]:
    """Its `step` and `model_hash`. A PEFT adapter from elsewhere has neither."""
    if not (checkpoint / STAMP).exists():
        return {}
    return read_stored(checkpoint / STAMP, "step", "model_hash")


def adapter_hash(checkpoint: Path) -> str:
    try:
        return file_digest(checkpoint / "adapter_model.safetensors")
    except FileNotFoundError:
        return "missing"
