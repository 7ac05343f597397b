"""A server's command line, and the arguments for vLLM's engine that follow from it."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from faraday.errors import FaradayError
from faraday.sampler.vllm.spec import LORA_RANKS, Device, Precision, spec_problems

_CPU_BLOCK_TOKENS = 128
# The delta-net's gates stay in bf16, as in Qwen's own FP8 checkpoints.
_FP8 = ["--quantization=fp8_per_tensor", '--quantization-config={"ignore":["*.in_proj_a","*.in_proj_b"]}']


@dataclass(frozen=True)
class Options:
    model: Path
    device: Device
    precision: Precision
    context_tokens: int
    lora_rank: int
    frozen_slot: bool
    tensor_parallel: int
    cache_tokens: int
    host: str
    port: int
    owned_socket: int | None
    vllm_args: list[str]


def parse_options(words: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m faraday.sampler.vllm",
        description="Serve a model for sampler.urls. VLLM_API_KEY is the key that it asks for.",
    )
    parser.add_argument("--model", type=Path, required=True, help="the folder of the run's base model")
    parser.add_argument("--context-tokens", type=int, required=True, help="at least the run's")
    parser.add_argument("--lora-rank", type=int, required=True, help="at least the run's")
    parser.add_argument(
        "--frozen-slot", action="store_true", help="room for a second adapter, for eval.every"
    )
    parser.add_argument("--device", choices=get_args(Device), default="cuda")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    parser.add_argument("--tensor-parallel", type=int, default=1)
    parser.add_argument("--cache-tokens", type=int, default=32_768, help="the KV cache's size on a CPU")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--owned-socket", type=int, help=argparse.SUPPRESS)
    parser.add_argument("vllm_args", nargs="*", help="after --, more arguments for vLLM's engine")
    options = Options(**vars(parser.parse_args(words)))
    if problems := spec_problems(options.device, options.precision, options.lora_rank, options.vllm_args):
        raise FaradayError(" ".join(problems))
    if not (options.model / "config.json").is_file():
        raise FaradayError(f"{options.model} has no config.json. Give the folder of a checkpoint.")
    if options.device == "cpu" and "linear_attention" in (_config(options.model).get("layer_types") or ()):
        raise FaradayError("On a CPU, vLLM has no kernels for gated delta-net layers. Set model.device=cuda.")
    return options


def engine_arguments(options: Options) -> list[str]:
    """vLLM's arguments: defaults, then the user's, and then those that the user may not change."""
    on_cpu = options.device == "cpu"
    fp32 = options.precision == "fp32" or (on_cpu and options.precision == "auto")
    defaults = [
        # For a hybrid model vLLM then keeps the recurrent state at block boundaries, which takes chunks.
        "--enable-prefix-caching",
        "--enable-chunked-prefill",
        # Each sequence of a hybrid model needs a block of state, and vLLM won't start with too few.
        "--max-num-seqs=128",
    ]
    if on_cpu:
        defaults += [
            f"--kv-cache-memory-bytes={_cache_bytes(options, 4 if fp32 else 2)}",
            "--enforce-eager",
            '--compilation-config={"custom_ops":["none"]}',
            "--worker-cls=faraday.sampler.vllm.inside.cpu.TorchWorker",
        ]
    else:
        # What `vllm serve` takes on an H100. A bare engine takes 2048, and each load refills every cache.
        defaults.append("--max-num-batched-tokens=8192")
    fixed = [
        f"--model={options.model.absolute()}",
        f"--dtype={'float32' if fp32 else 'bfloat16'}",
        # Logits in bf16 have steps of 1/8 above 16, which is most of the way to the ratio's lower clip.
        '--hf-overrides={"head_dtype":"float32"}',
        *(_FP8 if options.precision == "fp8" else []),
        f"--max-model-len={options.context_tokens}",
        f"--tensor-parallel-size={options.tensor_parallel}",
        f"--distributed-executor-backend={'mp' if options.tensor_parallel > 1 else 'uni'}",
        "--language-model-only",
        "--skip-tokenizer-init",
        "--generation-config=vllm",
        "--logprobs-mode=processed_logprobs",
        "--enable-lora",
        f"--max-loras={1 + options.frozen_slot}",
        f"--max-lora-rank={min(rank for rank in LORA_RANKS if rank >= options.lora_rank)}",
        "--worker-extension-cls=faraday.sampler.vllm.inside.adapter.AdapterLoading",
    ]
    return [*defaults, *options.vllm_args, *fixed]


def _config(model: Path) -> Any:
    config = json.loads((model / "config.json").read_bytes())
    return config.get("text_config", config)


def _cache_bytes(options: Options, bytes_each: int) -> int:
    config = _config(options.model)
    heads = config["num_attention_heads"]
    width = config.get("num_key_value_heads", heads) * (
        config.get("head_dim") or config["hidden_size"] // heads
    )
    # vLLM keeps one block back, and rounds down to whole ones.
    tokens = max(options.cache_tokens, options.context_tokens) + 2 * _CPU_BLOCK_TOKENS
    return int(2 * config["num_hidden_layers"] * width * bytes_each * tokens)
