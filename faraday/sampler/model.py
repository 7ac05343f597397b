"""A transformers model for sampling: ragged batches with a KV cache each, and an adapter to swap."""

import json
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig

from faraday.errors import FaradayError
from faraday.sampler.adapter import LowRank, read_adapter
from faraday.sampler.attention import RAGGED_ATTENTION, KVCache, Segment, attention_over

# Tells oneDNN which layout to choose. Any number of rows works with it.
_TYPICAL_ROWS = 16


class Projection(nn.Module):
    """For x of shape [1, tokens, inputs]: x @ weight.T + bias, plus the `unmerged` change if there is one."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = _packed(weight)
        self.bias = bias
        self.unmerged: LowRank | None = None

    def set_weight(self, weight: Tensor) -> None:
        # In place: malloc keeps what one thread allocated and another replaced, which doubles memory.
        self._weight.copy_(_packed(weight))

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor
        if self._weight.is_mkldnn:
            output = torch.ops.mkldnn._linear_pointwise(x, self._weight, self.bias, "none", [], "")
        else:
            output = linear(x, self._weight, self.bias)
        if (change := self.unmerged) is None:
            return output
        output[0].addmm_(linear(x[0], change.a), change.b.T, alpha=change.scale)
        return output


def _packed(weight: Tensor) -> Tensor:
    """The weight in oneDNN's layout, where that helps.

    On x86 the usual matmul lays the weight out again in every call, which is most of the work when a
    decode step has only a few rows.
    """
    x86 = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    has_kernels = weight.dtype == torch.float32 or torch.cpu._is_avx512_bf16_supported()
    if x86 and weight.is_cpu and has_kernels:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    return weight


class PolicyModel:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._folder, self._device, self._dtype = folder, device, dtype
        self._config = config = _read_config(folder)
        self.vocab_size: int = config.vocab_size
        self.context: int = config.max_position_embeddings

        # Built empty and filled a tensor at a time, so that no weight is ever held in two layouts.
        with torch.device("meta"):
            self._model = AutoModelForCausalLM.from_config(config, attn_implementation=RAGGED_ATTENTION)
        decoder = self._model.model
        self._shapes = {
            name: (module.out_features, module.in_features)
            for name, module in decoder.named_modules(prefix="model")
            if isinstance(module, nn.Linear)
        }
        for name, shape in self._shapes.items():
            weight = self._read_base(f"{name}.weight", shape)
            self._model.set_submodule(name, Projection(weight, self._model.get_submodule(name).bias))
        for name, norm in list(decoder.named_modules()):
            if name.endswith("norm"):  # One kernel on a GPU, where transformers' takes eight.
                decoder.set_submodule(name, nn.RMSNorm(norm.weight.shape, config.rms_norm_eps, device="meta"))
        rest = {
            key: self._read_base(f"model.{key}", empty.shape) for key, empty in decoder.named_parameters()
        }
        decoder.load_state_dict(rest, assign=True)
        decoder.rotary_emb = type(decoder.rotary_emb)(config).to(device)
        head = rest["embed_tokens.weight"]
        if not config.tie_word_embeddings:
            head = self._read_base("lm_head.weight", head.shape)
        # In fp32 whatever the rest is in: rounded logits would blur the policy's ratio.
        self._model.lm_head = Projection(head.float(), None)
        self._model.lm_head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        self._model.eval()

    def new_cache(self, capacity: int) -> KVCache:
        return KVCache.empty(self._config, capacity, self._device, self._dtype)

    def forward(self, segments: list[Segment]) -> Tensor:
        """Append each segment to its cache, and return the logits that follow it: [segment, vocabulary]."""
        row = partial(torch.tensor, device=self._device)
        logits: Tensor = self._model(
            input_ids=row([[token for segment in segments for token in segment.ids]]),
            position_ids=row(
                [[position for segment in segments for position in range(segment.start, segment.end)]]
            ),
            logits_to_keep=row(list(accumulate(len(segment.ids) for segment in segments))) - 1,
            use_cache=False,
            attention=attention_over(segments),
        ).logits
        for segment in segments:
            segment.cache.ids += segment.ids
        return logits[0]

    def load_adapter(self, folder: Path | None) -> None:
        """Replace the adapter. A SamplerError means that it was refused, and that nothing has changed."""
        changes = read_adapter(folder, self._shapes, self._device) if folder else {}
        for name, shape in self._shapes.items():
            projection, change = self._model.get_submodule(name), changes.get(name)
            # Merged is faster, but bf16 would round away any change below 1/512 of its weight.
            if self._dtype == torch.bfloat16:
                projection.unmerged = change and replace(change, a=change.a.bfloat16(), b=change.b.bfloat16())
                continue
            # From disk, because subtracting the last change leaves rounding behind and a copy doubles memory.
            weight = self._read_base(f"{name}.weight", shape)
            if change is not None:
                weight.addmm_(change.b, change.a, alpha=change.scale)
            projection.set_weight(weight)

    def _read_base(self, key: str, shape: tuple[int, ...]) -> Tensor:
        file, index = self._folder / "model.safetensors", self._folder / "model.safetensors.index.json"
        try:
            if not file.exists() and index.exists():
                file = self._folder / json.loads(index.read_bytes())["weight_map"][key]
            with safe_open(file, framework="pt") as tensors:
                weight: Tensor = tensors.get_tensor(key)
            if weight.shape != shape:
                raise ValueError(
                    f"its shape is {tuple(weight.shape)}, and config.json implies {tuple(shape)}"
                )
        except (OSError, KeyError, ValueError, SafetensorError) as error:
            raise FaradayError(
                f"Cannot read {key} from {self._folder} ({error}). Save or fetch the model again."
            ) from error
        # Copied, since a tensor that is left in place keeps a mapping of the whole file.
        return weight.to(self._device, self._dtype, copy=True)


def _read_config(folder: Path) -> PreTrainedConfig:
    if not (folder / "config.json").is_file():
        raise FaradayError(f"{folder} has no config.json. Give the folder of a Hugging Face model.")
    config: PreTrainedConfig = AutoConfig.from_pretrained(folder)
    if config.model_type not in ("llama", "qwen3"):
        raise FaradayError(f"{folder} is a {config.model_type}. The in-process sampler runs llama and qwen3.")
    if getattr(config, "quantization_config", None):
        raise FaradayError(f"{folder} is quantised. Give the in-process sampler bf16 or fp32 weights.")
    # Our attention has no window, and longrope would let a batch's longest sequence move the others.
    if getattr(config, "sliding_window", None) or config.rope_parameters["rope_type"] == "longrope":
        raise FaradayError(f"{folder} uses a sliding window or longrope. The in-process sampler has neither.")
    return config
