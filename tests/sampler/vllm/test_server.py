"""A server's life as a process, with a stand-in for vLLM, and the settings that are refused."""

import asyncio
import dataclasses
import pickle
import signal
import subprocess
import sys

import pytest

from faraday.errors import FaradayError
from faraday.sampler.vllm import (
    ServerSpec,
    VllmServer,
    client,
    installation,
    server,
    spec_problems,
    vllm_problems,
)
from faraday.sampler.vllm.inside.options import parse_options
from faraday.sampler.vllm.inside.process import listen
from tests.sampler.vllm import stand_in
from tests.sampler.vllm.watching import eventually, is_alive, server_processes
from tests.support.tiny_models import save_tiny_model

OWNER = """
import asyncio, pickle, sys
from faraday.sampler.vllm import VllmServer, server
spec, program = pickle.load(sys.stdin.buffer)
real = server.command
server.command = lambda *given: [sys.executable, "-P", program, *real(*given)[4:]]
owned = VllmServer(spec)
asyncio.run(owned.address())
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def spec(model, tmp_path):
    return ServerSpec(
        model=model, device="cpu", context_tokens=64, lora_rank=4, log=tmp_path / "logs/vllm.log"
    )


@pytest.fixture
async def owned(spec, monkeypatch):
    real, program = server.command, [sys.executable, "-P", stand_in.__file__]
    monkeypatch.setattr(server, "command", lambda *given: [*program, *real(*given)[4:]])
    owned = VllmServer(spec)
    yield owned
    await owned.close()


async def test_calls_share_a_start_and_a_hung_server_is_replaced(owned, model, monkeypatch):
    impatient = asyncio.create_task(owned.address())
    await asyncio.sleep(0)
    impatient.cancel()
    first, second = await asyncio.gather(owned.address(), owned.address())
    assert first == second == await owned.address() == pickle.loads(pickle.dumps(first))
    assert first.key not in repr(first)

    monkeypatch.setattr(client, "HANG_SECONDS", 0.3)
    monkeypatch.setattr(server, "_STOP_SECONDS", 0.1)
    before = server_processes(model)
    for process in before:
        process.send_signal(signal.SIGSTOP)
    assert (await owned.address()).key != first.key
    assert not any(map(is_alive, before))


async def test_closing_during_a_start_leaves_nothing(owned, model):
    starting = asyncio.create_task(owned.address())
    await eventually(lambda: server_processes(model))
    await owned.close()
    assert not server_processes(model)
    for request in (starting, owned.address()):
        with pytest.raises(FaradayError):
            await request


async def test_nothing_outlives_a_killed_owner(spec):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        owner.stdin.write(pickle.dumps((spec, stand_in.__file__)))
        owner.stdin.flush()
        assert owner.stdout.readline() == b"ready\n"
        processes = server_processes(spec.model, owner.pid)
        assert len(processes) == 3
        processes[0].send_signal(signal.SIGSTOP)
        owner.kill()
    await eventually(lambda: not any(map(is_alive, processes)))


async def test_a_server_that_cannot_start_says_why_and_where_its_log_is(spec, tmp_path):
    hybrid = save_tiny_model(tmp_path / "hybrid", "qwen3_5")
    for model, complaint in [(tmp_path, "has no config.json"), (hybrid, "no kernels for gated delta-net")]:
        with pytest.raises(FaradayError, match=complaint) as caught:
            await VllmServer(dataclasses.replace(spec, model=model)).address()
        assert str(spec.log) in str(caught.value)
    assert "config.json" not in str(caught.value)


def test_a_server_on_any_other_address_than_localhost_needs_a_key(model, monkeypatch):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    words = [f"--model={model}", "--context-tokens=64", "--lora-rank=4", "--host=127.0.0.2"]
    with pytest.raises(FaradayError, match="Set VLLM_API_KEY"):
        listen(parse_options(words))


@pytest.mark.parametrize(
    "word",
    [
        "--logprobs-mode=raw_logprobs",
        "--generation_config",
        "--override-generation-config.top_k=1",
        "--no-enable-lora",
        "--speculative-config",
        "--max-lora-rank",
        "--quantization",
        "--model",
        "--config",
        "-tp",
        "-dp=2",
    ],
)
def test_arguments_that_would_break_training_are_refused(word):
    [problem] = spec_problems("cuda", "auto", 16, [word, "2"])
    assert "sampler.vllm_args" in problem


def test_tuning_is_allowed_and_impossible_settings_are_not():
    tuning = [
        "--gpu-memory-utilization",
        "0.8",
        "--enforce-eager",
        "--max-num-seqs=8",
        "--no-async-scheduling",
    ]
    assert spec_problems("cuda", "fp8", 512, tuning) == []
    for settings in [("cpu", "fp8", 8), ("cuda", "fp32", 8), ("cuda", "bf16", 513)]:
        assert len(spec_problems(*settings, [])) == 1


@pytest.mark.parametrize(
    ("version", "complaint"), [(None, "not installed"), ("0.35.0", "0.35.0"), ("0.32.0+cu129", None)]
)
def test_a_missing_or_untested_vllm_is_named_with_its_fix(tmp_path, monkeypatch, version, complaint):
    if version:
        (tmp_path / "vllm-0.dist-info").mkdir()
        (tmp_path / "vllm-0.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
    monkeypatch.setattr(installation, "CPU_PACKAGES", tmp_path)
    problems = vllm_problems("cpu")
    assert [complaint in each and "scripts/setup" in each for each in problems] == [True] * bool(complaint)
