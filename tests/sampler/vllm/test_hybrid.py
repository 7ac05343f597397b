"""What can be shown without a GPU of Qwen3.6's architecture, tensor parallelism and fp8."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from faraday.trainer.spec import TrainerSpec
from faraday.trainer.trainer import Trainer
from tests.support.tiny_models import save_tiny_model

pytestmark = pytest.mark.vllm

HERE = Path(__file__).parent
WEIGHTS = "adapter_model.safetensors"
CHANGES = {
    "trained": lambda tensors: {key: torch.randn_like(x) for key, x in tensors.items()},
    "text_only_keys": lambda tensors: {key.replace(".language_model", ""): x for key, x in tensors.items()},
    "without_in_proj_b": lambda tensors: {key: x for key, x in tensors.items() if "in_proj_b" not in key},
    # vLLM raises halfway through filling its buffers with this one.
    "without_in_proj_qkv": lambda tensors: {key: x for key, x in tensors.items() if "in_proj_qkv" not in key},
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    rope = {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
    }
    # One KV head, so that the two ranks hold the same shard of it.
    model = save_tiny_model(
        folder / "model", "qwen3_5", head_dim=32, num_key_value_heads=1, rope_parameters=rope
    )
    trainer = Trainer(TrainerSpec(model, lora_rank=4, lora_alpha=6, lr=1e-2, dtype="fp32"))
    (exported := folder / "exported").mkdir()
    trainer.save(exported)
    trainer.close()
    torch.manual_seed(0)
    for name, change in CHANGES.items():
        save_file(change(load_file(exported / WEIGHTS)), shutil.copytree(exported, folder / name) / WEIGHTS)

    names, report = ["exported", *CHANGES], folder / "report.json"
    with subprocess.Popen(
        [sys.executable, "-P", HERE / "hybrid_probe.py", model, report, *(folder / name for name in names)],
        env=os.environ | {"PYTHONPATH": str(HERE / "without_torchvision"), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as probe:
        probe.wait(600)
    found = json.loads(report.read_text())
    refusals = dict(zip(names, found["refusals"], strict=True))
    return found | {"refusals": refusals, "keys": list(load_file(exported / WEIGHTS))}


def test_the_trainers_adapter_reaches_every_packed_layer_on_both_ranks(found):
    assert found["architecture"] == "Qwen3_5ForConditionalGeneration"
    assert {key.split(".")[-3] for key in found["keys"]} == {
        *(f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down", "out")),
        *(f"in_proj_{name}" for name in ("qkv", "z", "a", "b")),
    }
    assert [found["refusals"][name] for name in ("exported", "trained", "without_in_proj_b")] == [None] * 3


def test_keys_without_the_multimodal_prefix_are_caught(found):
    assert f"{len(found['keys'])} of its keys had no effect" in found["refusals"]["text_only_keys"]


def test_an_error_in_the_ranks_is_a_refusal_and_not_a_crash(found):
    assert "how to split" in found["refusals"]["without_in_proj_qkv"]


def test_prefix_caching_is_on_for_the_hybrid(found):
    assert found["caching"] == [True, "align"]


def test_logits_are_in_fp32_and_fp8_spares_only_the_delta_nets_gates(found):
    assert (found["head"], found["unquantised"]) == (["torch.float32"], ["in_proj_ba"])


def test_vllm_takes_narrow_lora_blocks_on_hopper(found):
    assert found["lora_blocks"] == [[64, 128], [32]]


def test_vllm_parses_the_arguments_for_gpus(found):
    expected = {
        "dtype": "bfloat16",
        "quantization": "fp8_per_tensor",
        "tensor_parallel_size": 2,
        "max_model_len": 131_072,
        "max_lora_rank": 128,
        "language_model_only": True,
        "generation_config": "vllm",
        "logprobs_mode": "processed_logprobs",
        "enforce_eager": False,
        "gpu_memory_utilization": 0.8,
        "max_num_seqs": 64,
        "max_num_batched_tokens": 8192,
    }
    assert {name: found["on_gpus"][name] for name in expected} == expected
