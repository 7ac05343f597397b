"""Which of PEFT's options an adapter may have, so that Faraday computes with it what PEFT would."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faraday.errors import FaradayError

# Any other option must be unset, so one that a later PEFT adds is refused and never ignored.
_UNDERSTOOD = {
    *("peft_type", "peft_version", "task_type", "base_model_name_or_path", "revision", "auto_mapping"),
    *("r", "lora_alpha", "use_rslora", "init_lora_weights", "bias"),
    # The tensors' names say the same as these.
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    # These have no effect on a trained linear layer.
    *("inference_mode", "lora_dropout", "fan_in_fan_out", "runtime_config", "ensure_weight_tying"),
    *("megatron_config", "megatron_core", "qalora_group_size"),
    *("astra_config", "corda_config", "eva_config", "loftq_config", "lora_ga_config"),
}
# The others, such as PiSSA, OLoRA and LoftQ, change the base weights whenever PEFT loads the adapter.
_BASE_KEEPING_INITS = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")


def read_adapter_config(folder: Path) -> dict[str, Any]:
    """The `adapter_config.json` of a plain LoRA adapter. Any other adapter is refused."""
    file = folder / "adapter_config.json"
    try:
        config = dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise FaradayError(f"Can't read {file}: {error}") from None
    if fault := adapter_fault(config):
        raise FaradayError(f"The adapter in {folder} can't be used: {fault}")
    return config


def adapter_fault(config: Mapping[str, Any]) -> str | None:
    """What keeps this `adapter_config.json` from meaning one scale times BA on the base weights."""
    if (kind := config.get("peft_type", "LORA")) != "LORA":
        return f"it is not a LoRA adapter, but of type {kind}. Use a LORA one."
    if (init := config.get("init_lora_weights", True)) not in _BASE_KEEPING_INITS:
        return (
            f"it has init_lora_weights={init}, so it belongs to base weights that PEFT has changed. "
            "Convert it to plain LoRA with PEFT's `save_pretrained(path_initial_model_for_weight_conversion"
            "=...)`, or merge it with `merge_and_unload` and give the result as model.name."
        )
    options = [key for key, value in config.items() if value and key not in _UNDERSTOOD]
    if options := options + ["bias"] * (config.get("bias", "none") != "none"):
        return (
            f"only plain LoRA is supported, and it sets {', '.join(options)}. Use a plain LoRA adapter, or "
            "merge this one with PEFT's `merge_and_unload` and give the result as model.name."
        )
    return None
