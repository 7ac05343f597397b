"""`hybrid_probe MODEL REPORT ADAPTER…` loads adapters into vLLM's own Qwen3.5 on two ranks.

It can't sample, for want of kernels. It also has vLLM parse the arguments of a server on GPUs.
"""

import asyncio
import dataclasses
import itertools
import json
import os
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

from faraday.sampler.vllm import ServerSpec
from faraday.sampler.vllm.inside.lora_kernel import narrow_lora_blocks
from faraday.sampler.vllm.inside.options import engine_arguments, parse_options
from faraday.sampler.vllm.inside.process import end_with_owner, prepare_environment
from faraday.sampler.vllm.messages import Load, RefusedError
from faraday.sampler.vllm.server import command


def lora_blocks(folder):
    """The widths of block that vLLM's `lora_expand` would take on an H100, before and after narrowing."""
    import torch
    from vllm.lora.ops.triton_ops import utils

    def widths():
        utils.load_lora_op_config.cache_clear(), utils.get_lora_op_configs.cache_clear()
        cases = itertools.product([1, 2, 3, 4], [False, True])
        return sorted(
            {utils.get_lora_op_configs("expand", 2, 900, 5120, 128, *case)["block_n"] for case in cases}
        )

    h100 = {"is_available": True, "get_device_capability": (9, 0), "get_device_name": "NVIDIA H100 80GB HBM3"}
    with (
        patch.dict(os.environ),
        patch.multiple(torch.cuda, **{k: Mock(return_value=v) for k, v in h100.items()}),
    ):
        before = widths()
        narrow_lora_blocks(folder)
        return before, widths()


def inspect_model(model, ignored):
    from vllm.model_executor.layers.linear import LinearBase
    from vllm.model_executor.layers.quantization.online.base import should_ignore_layer

    names = [layer.prefix for layer in model.modules() if isinstance(layer, LinearBase)]
    kept = [name for name in names if should_ignore_layer(name, ignored, model.packed_modules_mapping, True)]
    heads = {str(layer.head_dtype) for layer in model.modules() if type(layer).__name__ == "LogitsProcessor"}
    return sorted(heads), sorted({name.rpartition(".")[2] for name in kept})


async def probe(model, report, *adapters):
    from faraday.sampler.vllm.inside.engine import parse_engine_arguments, start_engine

    spec = ServerSpec(
        model=model,
        device="cuda",
        gpus=("GPU-a", "GPU-b"),
        precision="fp8",
        context_tokens=131_072,
        lora_rank=100,
        log=report,
        extra_args=("--gpu-memory-utilization", "0.8", "--max_num_seqs=64"),
    )
    words = command(spec, listener=3)
    options = parse_options(words[words.index("faraday.sampler.vllm") + 1 :])
    found = {"on_gpus": vars(parse_engine_arguments(engine_arguments(options))), "refusals": []}

    ignored = parse_engine_arguments(engine_arguments(options)).quantization_config.ignore
    found["lora_blocks"] = lora_blocks(report.parent / "blocks")

    on_cpu = dataclasses.replace(options, device="cpu", precision="bf16", context_tokens=1024, lora_rank=4)
    with start_engine(on_cpu) as engine:
        config = engine._llm.vllm_config
        found["architecture"] = config.model_config.architecture
        found["caching"] = [config.cache_config.enable_prefix_caching, config.cache_config.mamba_cache_mode]
        found["head"], found["unquantised"] = (
            await engine._llm.collective_rpc("apply_model", args=(partial(inspect_model, ignored=ignored),))
        )[0]
        for adapter in adapters:
            try:
                await engine.load(Load(owner="probe", adapter=adapter, version=1))
                found["refusals"].append(None)
            except RefusedError as error:
                found["refusals"].append(str(error))
        report.write_text(json.dumps(found, default=str))


if __name__ == "__main__":
    end_with_owner()
    prepare_environment("cpu")
    os.environ["VLLM_ALLOW_INSECURE_SERIALIZATION"] = "1"  # to send `inspect_model` to the ranks
    asyncio.run(probe(*map(Path, sys.argv[1:])))
