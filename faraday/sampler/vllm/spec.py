"""What a server is started with, and which settings are refused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Device = Literal["cpu", "cuda"]
Precision = Literal["auto", "fp8", "bf16", "fp32"]

LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The sizes of slot that vLLM has. An adapter of a lower rank is padded with zeros."""

# By the start of a name, which also covers an option's relatives and its --no- form.
_REFUSED = {
    "Faraday sets it from the run's other settings": (
        "api-key device dtype enable-lora host language-model-only max-model-len port quantization "
        "skip-tokenizer-init tensor-parallel-size tp= q= worker-cls worker-extension-cls"
    ),
    "it would change what is sampled, or its log-probabilities": (
        "generation-config hf-config-path hf-overrides load-format logits-processors logprobs-mode "
        "max-logprobs model= model-class-overrides model-impl model-weights override-generation-config "
        "runner convert sc= spec- speculative-config watermark"
    ),
    "Faraday could no longer verify an adapter's load": (
        "default-mm-loras fully-sharded-loras lora- max-cpu-loras max-lora"
    ),
    "a replica is one engine on one node, so use sampler.replicas and sampler.tensor_parallel": (
        "data-parallel distributed-executor-backend dp n= nnodes pipeline-parallel-size pp="
    ),
    "a file of options could hide any of the others": "config=",
}


@dataclass(frozen=True, kw_only=True)
class ServerSpec:
    model: Path
    device: Device
    context_tokens: int
    lora_rank: int
    log: Path
    gpus: tuple[str, ...] = ()
    """The UUIDs of its cards, over which the model is divided by tensor parallelism."""
    precision: Precision = "auto"
    frozen_slot: bool = False
    cache_tokens: int = 32_768
    """The size of the KV cache on a CPU. On GPUs it takes the memory that the weights leave."""
    threads: int = 1
    host: str = "127.0.0.1"
    extra_args: tuple[str, ...] = ()


def spec_problems(device: str, precision: str, lora_rank: int, extra_args: Sequence[str]) -> list[str]:
    """What is wrong with these settings on any machine."""
    problems = list(_refused(extra_args))
    if (device, precision) == ("cpu", "fp8"):
        problems.append("fp8 sampling needs a GPU. Set sampler.precision=auto.")
    if (device, precision) == ("cuda", "fp32"):
        problems.append("vLLM's LoRA kernels for GPUs don't run in fp32. Set sampler.precision=bf16.")
    if lora_rank > LORA_RANKS[-1]:
        problems.append(f"The LoRA rank is {lora_rank}, and vLLM takes at most {LORA_RANKS[-1]}. Lower it.")
    return problems


def _refused(extra_args: Sequence[str]) -> Iterator[str]:
    for word in extra_args:
        if not word.startswith("-"):
            continue
        option = word.partition("=")[0].partition(".")[0]
        name = option.lstrip("-").replace("_", "-").removeprefix("no-")
        for reason, starts in _REFUSED.items():
            if f"{name}=".startswith(tuple(starts.split())):
                yield f"Remove {option} from sampler.vllm_args: {reason}."
