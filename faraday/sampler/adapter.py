"""Reads a PEFT LoRA folder, and refuses one that would not mean here what it means to the trainer."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from faraday.peft_options import adapter_fault
from faraday.sampler.protocol import SamplerError


@dataclass(frozen=True)
class LowRank:
    """One projection's change, scale · b @ a."""

    a: Tensor
    b: Tensor
    scale: float


def read_adapter(
    folder: Path, shapes: Mapping[str, tuple[int, int]], device: torch.device
) -> dict[str, LowRank]:
    """The change to each projection that the adapter targets, given the model's weight shapes by name."""
    try:
        return _read(folder, shapes, device)
    except KeyError as error:
        raise SamplerError(f"Cannot load the adapter {folder}: its settings lack {error}.") from error
    except (OSError, ValueError, TypeError, re.error, safetensors.SafetensorError) as error:
        raise SamplerError(f"Cannot load the adapter {folder}: {error}") from error


def _read(folder: Path, shapes: Mapping[str, tuple[int, int]], device: torch.device) -> dict[str, LowRank]:
    settings = json.loads((folder / "adapter_config.json").read_bytes())
    rank = settings["r"]
    if settings["peft_type"] != "LORA" or rank < 1:
        raise ValueError("it is not a LoRA adapter.")
    if fault := adapter_fault(settings):
        raise ValueError(fault)
    if partial := [key for key in ("exclude_modules", "layers_to_transform") if settings.get(key)]:
        raise ValueError(f"only plain LoRA is supported, and it sets {', '.join(partial)}.")
    scale = settings["lora_alpha"] / (math.sqrt(rank) if settings.get("use_rslora") else rank)

    # Not mapped, so that the folder may be deleted or replaced once it is loaded.
    tensors = safetensors.torch.load((folder / "adapter_model.safetensors").read_bytes())
    targets = _targets(settings["target_modules"], shapes)
    if not targets:
        raise ValueError("it targets none of the model's projections.")
    keys = {name: [f"base_model.model.{name}.lora_{half}.weight" for half in "AB"] for name in targets}
    expected = {key for pair in keys.values() for key in pair}
    if unknown := tensors.keys() - expected:
        raise ValueError(f"{len(unknown)} of its keys match no targeted projection, such as {min(unknown)}.")
    if missing := expected - tensors.keys():
        raise ValueError(f"it lacks {len(missing)} keys, such as {min(missing)}.")

    changes = {}
    for name, pair in keys.items():
        outputs, inputs = shapes[name]
        a, b = (tensors[key].to(device, torch.float32) for key in pair)
        found = tuple(a.shape), tuple(b.shape)
        fitting = (rank, inputs), (outputs, rank)
        if found != fitting:
            raise ValueError(f"its shapes for {name} are {found}, and the model needs {fitting}.")
        # A bound on the product, since finite halves can overflow when merged.
        if not (a.abs().max() * b.abs().max() * rank * scale).isfinite():
            raise ValueError(f"its change to {name} is not finite.")
        changes[name] = LowRank(a, b, scale)
    return changes


def _targets(target_modules: str | list[str], names: Iterable[str]) -> list[str]:
    """PEFT's three ways to name targets: a keyword, a regular expression, or a list of name endings."""
    if target_modules == "all-linear":
        return list(names)
    if isinstance(target_modules, str):
        return [name for name in names if re.fullmatch(target_modules, name)]
    return [name for name in names if any(f".{name}".endswith(f".{end}") for end in target_modules)]
