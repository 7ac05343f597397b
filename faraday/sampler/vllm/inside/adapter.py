"""Replaces the adapter in one of vLLM's workers, and proves that the kernels will see it."""

import json
import math
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from vllm.lora.lora_model import LoRAModel
from vllm.lora.model_manager import LoRAModelManager
from vllm.lora.peft_helper import PEFTHelper
from vllm.lora.utils import parse_fine_tuned_lora_name

from faraday.sampler.vllm.inside.slots import slots


class AdapterLoading:
    """Methods that vLLM mixes into its worker class, and that the engine calls on every rank."""

    model_runner: Any
    _faraday_replaced: LoRAModel | None

    def faraday_ping(self) -> None:
        """Do nothing. An answer shows that this rank is alive."""

    def faraday_load(self, folder: str, adapter_id: int) -> str | None:
        """Load an adapter. What went wrong is returned, since an exception in one rank may end the engine."""
        manager = self.model_runner.lora_manager._adapter_manager
        self._faraday_replaced = manager.get_adapter(adapter_id)
        try:
            _load(manager, adapter_id, Path(folder))
        except Exception as error:
            return str(error) if type(error) is ValueError else repr(error)
        return None

    def faraday_undo_load(self, adapter_id: int) -> None:
        _install(self.model_runner.lora_manager._adapter_manager, adapter_id, self._faraday_replaced)


def _load(manager: LoRAModelManager, adapter_id: int, folder: Path) -> None:
    config = json.loads((folder / "adapter_config.json").read_bytes())
    settings = PEFTHelper.from_dict(config)
    settings.validate_legal(manager.lora_config)
    tensors = safetensors.torch.load((folder / "adapter_model.safetensors").read_bytes())
    if not tensors:
        raise ValueError("it has no weights.")
    renames = getattr(manager.model, "hf_to_vllm_mapper", None)
    renames = renames and renames.get_rename_mapper()
    dtype = manager.lora_config.lora_dtype
    # Copies, because vLLM scales B in place, and the file's values are still needed.
    copies = {key: tensor.to(dtype, copy=True) for key, tensor in tensors.items()}
    lora = LoRAModel.from_lora_tensors(adapter_id, copies, settings, device="cpu", weights_mapper=renames)
    _install(manager, adapter_id, lora)

    rank = config["r"]
    scale = config["lora_alpha"] / (math.sqrt(rank) if config.get("use_rslora") else rank)
    keys = {parse_fine_tuned_lora_name(key, renames): key for key in tensors}
    unseen = set(tensors)
    for slot in slots(manager, adapter_id):
        expected = torch.zeros_like(slot.held)
        if (key := keys.get((slot.projection, slot.is_a))) is not None:
            unseen.discard(key)
            if tensors[key].shape != slot.file_shape(rank):
                shapes = f"{tuple(tensors[key].shape)}, and the model needs {slot.file_shape(rank)}"
                raise ValueError(f"the shape of {key} is {shapes}.")
            shard = slot.shard(tensors[key]).to(expected.device).to(dtype)
            expected[: shard.shape[0], : shard.shape[1]] = shard if slot.is_a else shard * scale
            if not expected.isfinite().all():
                raise ValueError(f"{key} is not finite.")
        if not torch.equal(slot.held, expected):
            raise ValueError(f"after the load, vLLM's weights for {slot.projection} are not the file's.")
    if unseen:
        raise ValueError(f"{len(unseen)} of its keys had no effect on the model, such as {min(unseen)}.")


def _install(manager: LoRAModelManager, adapter_id: int, lora: LoRAModel | None) -> None:
    manager.remove_adapter(adapter_id)
    if lora is not None:
        manager.add_adapter(lora)
        manager.activate_adapter(adapter_id)
