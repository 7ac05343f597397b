"""A checkpoint is a PEFT adapter folder with one more file, which holds Adam's state.

Its tensors are whole, so it is the same under every layout. Rank 0 writes it, and each rank reads its slices.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam

from faraday.errors import FaradayError
from faraday.peft_options import read_adapter_config
from faraday.trainer.files import open_tensors, save_tensors, writing_in
from faraday.trainer.lora import Adapter, Matrix
from faraday.trainer.parallel import ParallelContext

FORMAT_VERSION = 1

_CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_OPTIMIZER = "optimizer.safetensors"  # Holds NAME.exp_avg, NAME.exp_avg_sq and NAME.step for each PEFT name.
_MOMENTS = ("exp_avg", "exp_avg_sq")


def save(
    folder: Path, adapter: Adapter, optimizer: Adam | None, base_model: Path, parallel: ParallelContext
) -> None:
    """Write the adapter, and Adam's state if it's given, into `folder`. Every rank must call it."""
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": str(base_model.absolute()),
        "r": adapter.rank,
        "lora_alpha": adapter.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": sorted({name.rpartition(".")[2] for name in adapter.projections}),
    }
    weights: dict[str, Any] = {}
    state: dict[str, Any] = {}
    for name, matrix in adapter.matrices().items():
        weights[name] = parallel.assemble(matrix.own, matrix.partition)
        if optimizer is None:
            continue
        adam = optimizer.state.get(matrix.own) or _fresh_state(matrix.own)
        state |= {f"{name}.{key}": parallel.assemble(adam[key], matrix.partition) for key in _MOMENTS}
        state[f"{name}.step"] = adam["step"].cpu()
    with parallel.failing_together():
        if parallel.index == 0:
            with writing_in(folder):
                (folder / _CONFIG).write_text(json.dumps(config, indent=2) + "\n")
                save_tensors(weights, folder / _WEIGHTS, metadata={"format": "pt"})
                if state:
                    save_tensors(state, folder / _OPTIMIZER, {"format_version": str(FORMAT_VERSION)})


def load(folder: Path, adapter: Adapter, optimizer: Adam, parallel: ParallelContext) -> None:
    """Replace the adapter and Adam's state, or raise on all ranks and change neither. The rate stays."""
    matrices = adapter.matrices()
    with parallel.failing_together():
        _check_config(folder, adapter)
        weights = _read_tensors(folder / _WEIGHTS, matrices, parallel)
        state = _read_adam(folder / _OPTIMIZER, matrices, parallel) if (folder / _OPTIMIZER).exists() else {}
    with torch.no_grad():
        for name, matrix in matrices.items():
            matrix.own.copy_(weights[name])
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _fresh_state(parameter: Tensor) -> dict[str, Tensor]:
    return {key: torch.zeros_like(parameter) for key in _MOMENTS} | {"step": torch.zeros(())}


def _check_config(folder: Path, adapter: Adapter) -> None:
    config = read_adapter_config(folder)
    if config.get("use_rslora"):
        raise FaradayError(f"The adapter in {folder} sets use_rslora. Use a plain LoRA adapter.")
    for setting, key, ours in (("rank", "r", adapter.rank), ("alpha", "lora_alpha", adapter.alpha)):
        if config.get(key) != ours:
            raise FaradayError(
                f"The adapter in {folder} has LoRA {setting} {config.get(key)}, but this run has {ours}. "
                f"Set the run's {setting} to match."
            )


def _read_adam(
    path: Path, matrices: dict[str, Matrix], parallel: ParallelContext
) -> dict[int, dict[str, Tensor]]:
    """Adam's state as torch keys it: by each parameter's place in the optimiser."""
    with open_tensors(path) as file:
        version = (file.metadata() or {}).get("format_version")
    if version != str(FORMAT_VERSION):
        raise FaradayError(
            f"{path} has format version {version}, and this Faraday reads version {FORMAT_VERSION}. "
            "Upgrade Faraday."
        )
    moments = {f"{name}.{key}": matrix for name, matrix in matrices.items() for key in _MOMENTS}
    tensors = _read_tensors(path, moments | {f"{name}.step": None for name in matrices}, parallel)
    keys = (*_MOMENTS, "step")
    return {i: {key: tensors[f"{name}.{key}"] for key in keys} for i, name in enumerate(matrices)}


def _read_tensors(
    path: Path, wanted: Mapping[str, Matrix | None], parallel: ParallelContext
) -> dict[str, Tensor]:
    """This rank's slice of each tensor, which is divided as its matrix is. None stands for a scalar."""

    def mismatch(cause: str) -> FaradayError:
        return FaradayError(
            f"{path} does not fit this model: {cause}. "
            "Use an adapter that was trained on the same base model, on all its linear projections."
        )

    tensors: dict[str, Tensor] = {}
    with open_tensors(path) as file:
        names = file.offset_keys()
        if missing := sorted(wanted.keys() - set(names)):
            raise mismatch(f"it lacks {missing[0]}")
        if extra := sorted(set(names) - wanted.keys()):
            raise mismatch(f"the model has no place for {extra[0]}")
        for name in names:
            stored, matrix = file.get_slice(name), wanted[name]
            if (found := tuple(stored.get_shape())) != (shape := matrix.shape if matrix else ()):
                raise mismatch(f"{name} has shape {found}, not {shape}")
            # Copied out of the memory map, because Adam keeps these tensors and the file may be deleted.
            tensors[name] = (
                parallel.own_slice(stored, matrix.partition) if matrix else file.get_tensor(name).clone()
            )
            if not tensors[name].isfinite().all():
                raise FaradayError(f"{name} in {path} is not finite. Use an earlier checkpoint.")
    return tensors
