"""A checkpoint is a PEFT adapter folder with one more file, which holds Adam's state."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Adam

from faraday.errors import FaradayError
from faraday.trainer.files import open_tensors, read_json
from faraday.trainer.lora import Adapter

FORMAT_VERSION = 1

_CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_OPTIMIZER = "optimizer.safetensors"  # Holds NAME.exp_avg, NAME.exp_avg_sq and NAME.step for each PEFT name.
_ADAM_KEYS = ("exp_avg", "exp_avg_sq", "step")
# PEFT options that give tensors of the same shapes another meaning.
_VARIANTS = ("use_rslora", "use_dora", "rank_pattern", "alpha_pattern", "alora_invocation_tokens")


def save(folder: Path, adapter: Adapter, optimizer: Adam, base_model: Path) -> None:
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
    weights: dict[str, Tensor] = {}
    state: dict[str, Tensor] = {}
    for name, parameter in adapter.parameters().items():
        weights[name] = parameter.detach().cpu()
        adam = optimizer.state.get(parameter) or _fresh_state(parameter)
        state |= {f"{name}.{key}": adam[key].cpu() for key in _ADAM_KEYS}
    (folder / _CONFIG).write_text(json.dumps(config, indent=2) + "\n")
    save_file(weights, folder / _WEIGHTS, metadata={"format": "pt"})
    save_file(state, folder / _OPTIMIZER, metadata={"format_version": str(FORMAT_VERSION)})


def load(folder: Path, adapter: Adapter, optimizer: Adam) -> None:
    """Replace the adapter and Adam's state, or raise and change neither. Adam's settings stay."""
    parameters = adapter.parameters()
    _check_config(folder, adapter)
    weights = _read_tensors(folder / _WEIGHTS, {name: p.shape for name, p in parameters.items()})
    state = _read_adam(folder / _OPTIMIZER, parameters) if (folder / _OPTIMIZER).exists() else {}
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _fresh_state(parameter: Tensor) -> dict[str, Tensor]:
    return {key: torch.zeros(_state_shape(key, parameter)) for key in _ADAM_KEYS}


def _state_shape(key: str, parameter: Tensor) -> torch.Size:
    return torch.Size() if key == "step" else parameter.shape


def _check_config(folder: Path, adapter: Adapter) -> None:
    config = read_json(folder / _CONFIG)
    if config.get("peft_type") != "LORA":
        raise FaradayError(f"The adapter in {folder} is of type {config.get('peft_type')}. Use a LORA one.")
    if variants := [option for option in _VARIANTS if config.get(option)]:
        raise FaradayError(f"The adapter in {folder} sets {', '.join(variants)}. Use a plain LoRA adapter.")
    for setting, key, ours in (("rank", "r", adapter.rank), ("alpha", "lora_alpha", adapter.alpha)):
        if config.get(key) != ours:
            raise FaradayError(
                f"The adapter in {folder} has LoRA {setting} {config.get(key)}, but this run has {ours}. "
                f"Set the run's {setting} to match."
            )


def _read_adam(path: Path, parameters: dict[str, torch.nn.Parameter]) -> dict[int, dict[str, Tensor]]:
    """Adam's state as torch keys it: by each parameter's place in the optimiser."""
    with open_tensors(path) as file:
        version = (file.metadata() or {}).get("format_version")
    if version != str(FORMAT_VERSION):
        raise FaradayError(
            f"{path} has format version {version}, and this Faraday reads version {FORMAT_VERSION}. "
            "Upgrade Faraday, or move that file away to start Adam afresh."
        )
    shapes = {f"{name}.{key}": _state_shape(key, p) for name, p in parameters.items() for key in _ADAM_KEYS}
    tensors = _read_tensors(path, shapes)
    return {i: {key: tensors[f"{name}.{key}"] for key in _ADAM_KEYS} for i, name in enumerate(parameters)}


def _read_tensors(path: Path, shapes: dict[str, torch.Size]) -> dict[str, Tensor]:
    def mismatch(cause: str) -> FaradayError:
        return FaradayError(
            f"{path} does not fit this model: {cause}. "
            "Use an adapter that was trained on the same base model, on all its linear projections."
        )

    with open_tensors(path) as file:
        # Copied out of the memory map, because Adam keeps these tensors and the file may be deleted.
        tensors: dict[str, Tensor] = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    if missing := sorted(shapes.keys() - tensors.keys()):
        raise mismatch(f"it lacks {missing[0]}")
    if extra := sorted(tensors.keys() - shapes.keys()):
        raise mismatch(f"the model has no place for {extra[0]}")
    for name, tensor in tensors.items():
        if tensor.shape != shapes[name]:
            raise mismatch(f"{name} has shape {tuple(tensor.shape)}, not {tuple(shapes[name])}")
        if not tensor.isfinite().all():
            raise FaradayError(f"{name} in {path} is not finite. Use an earlier checkpoint.")
    return tensors
