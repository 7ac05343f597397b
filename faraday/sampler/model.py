"""A transformers model that runs ragged batches and changes its adapter in place."""

import json
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.utils.hooks import RemovableHandle

from faraday.errors import FaradayError
from faraday.sampler.adapter import LowRank, read_adapter
from faraday.sampler.attention import RAGGED_ATTENTION, KVCache, Segment


class PolicyModel:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._folder, self._device, self._dtype = folder, device, dtype
        self._model = _load_base(folder, dtype).to(device)
        self.vocab_size: int = self._model.config.vocab_size
        self.context: int = self._model.config.max_position_embeddings
        self._projections = {
            name: module
            for name, module in self._model.model.named_modules(prefix="model")
            if isinstance(module, nn.Linear)
        }
        self._merged: set[str] = set()
        self._hooks: list[RemovableHandle] = []

    def new_cache(self, capacity: int) -> KVCache:
        config = self._model.config
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, capacity, config.head_dim)
        return KVCache(torch.empty(shape, device=self._device, dtype=self._dtype))

    def forward(self, segments: list[Segment]) -> Tensor:
        """Append each segment to its cache, and return the logits that follow it: [segment, vocabulary]."""
        row = partial(torch.tensor, device=self._device)
        logits: Tensor = self._model(
            input_ids=row([[token for segment in segments for token in segment.ids]]),
            position_ids=row([[position for segment in segments for position in segment.positions]]),
            logits_to_keep=row(list(accumulate(len(segment.ids) for segment in segments))) - 1,
            use_cache=False,
            segments=segments,
        ).logits
        for segment in segments:
            segment.cache.ids += segment.ids
        return logits[0].float()

    def load_adapter(self, folder: Path) -> None:
        """Replace the adapter. A SamplerError means that it was refused, and that nothing has changed."""
        changes = read_adapter(folder, self._projections)
        # Merged weights are the faster, but bf16 rounds away a change below 1/512 of a weight: most of RL's.
        if self._dtype == torch.float32:
            self._merge(changes)
        else:
            self._attach(changes)

    def _merge(self, changes: dict[str, LowRank]) -> None:
        for name in self._merged:
            self._projections[name].weight.copy_(self._read_base(f"{name}.weight"))
        for name, change in changes.items():
            self._projections[name].weight.addmm_(change.b, change.a, alpha=change.scale)
        self._merged = set(changes)

    def _read_base(self, key: str) -> Tensor:
        """From disk, because subtracting the last change leaves rounding behind and a copy doubles memory."""
        file = self._folder / "model.safetensors"
        if not file.exists():
            index = json.loads((self._folder / "model.safetensors.index.json").read_bytes())
            file = self._folder / index["weight_map"][key]
        with safe_open(file, framework="pt") as tensors:
            weight: Tensor = tensors.get_tensor(key)
        return weight

    def _attach(self, changes: dict[str, LowRank]) -> None:
        for hook in self._hooks:
            hook.remove()
        self._hooks = [
            self._projections[name].register_forward_hook(partial(_add_change, change))
            for name, change in changes.items()
        ]


def _add_change(change: LowRank, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return (output + linear(linear(inputs[0].float(), change.a), change.b) * change.scale).to(output.dtype)


def _load_base(folder: Path, dtype: torch.dtype) -> Any:
    if not (folder / "config.json").is_file():
        raise FaradayError(f"{folder} has no config.json. Give the folder of a Hugging Face model.")
    config = transformers.AutoConfig.from_pretrained(folder)
    if config.model_type not in ("llama", "qwen3"):
        raise FaradayError(f"{folder} is a {config.model_type}. The in-process sampler runs llama and qwen3.")
    # Our attention has no window, and longrope would let a batch's longest sequence move the others.
    if getattr(config, "sliding_window", None) or config.rope_parameters["rope_type"] == "longrope":
        raise FaradayError(f"{folder} uses a sliding window or longrope. The in-process sampler has neither.")

    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            attn_implementation=RAGGED_ATTENTION,
            generation_config=transformers.GenerationConfig(),  # So that the folder's is not even read.
            use_safetensors=True,
            output_loading_info=True,
        )
    except (OSError, SafetensorError) as error:
        raise FaradayError(
            f"Cannot read the weights in {folder}; save or fetch them again: {error}"
        ) from error
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers.
        raise FaradayError(f"{folder} lacks weights such as {min(missing)}; save or fetch them again.")
    return model.requires_grad_(False)
