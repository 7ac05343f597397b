import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/benchmarks/gpu.py"
TINY = ["--device", "cpu", "--tiny", "--tokens", "100", "--steps", "1", "--lora-rank", "4"]


@pytest.mark.parallel
def test_it_checks_parity_and_times_a_step_on_a_bare_machine(tmp_path):
    absent = ["ray", "vllm", "pydantic", "omegaconf", "peft"]
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    run = subprocess.run(
        [sys.executable, SCRIPT, *TINY, "--tp", "2", "--layers", "5"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    report = {name: value for line in run.stdout.splitlines() for name, value in json.loads(line).items()}
    assert 0 < report["errors"]["mean log-probability gap"] < 0.1
    assert report["shape"].startswith("5 layers, 1 × 100 tokens")
    assert report["tokens_a_second"] > 0 and report["profile_ms"]


def gpu_check(tmp_path, *words):
    absent = ["ray", "vllm", "pydantic", "omegaconf", "triton"]
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    command = [sys.executable, SCRIPT.parents[1] / "gpu-check", "--rehearse", "--out", "out", *words]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, timeout=600)
    return run.returncode, json.loads((tmp_path / "out/results.json").read_text())


def test_a_stage_of_gpu_check_that_fails_lets_the_next_go_on(tmp_path):
    status, results = gpu_check(tmp_path, "lora_expand", "attention")
    assert (status, [stage["status"] for stage in results.values()]) == (1, ["failed", "passed"])
    assert "Give --vllm" in results["lora_expand"]["last_lines"][-1]
    assert 0 < results["attention"]["FLASH_ATTENTION"]["error"] < 0.02


def test_a_stage_of_gpu_check_is_ended_at_its_time_limit(tmp_path):
    status, results = gpu_check(tmp_path, "dense", "hybrid", "--slack", "0.0001")
    assert (status, [stage["status"] for stage in results.values()]) == (1, ["timed out"] * 2)


def test_a_rank_that_fails_alone_says_why_and_does_not_wait_to_close_its_groups():
    program = f"""
import atexit, sys
sys.path.insert(0, {str(SCRIPT.parent)!r})
import gpu

def fail(spec, rank):
    atexit.register(print, "closing the groups")  # As a trainer does.
    raise gpu.torch.OutOfMemoryError("the card is full")

gpu.measure_parity = fail
gpu.run_rank(0, gpu.TrainerSpec(gpu.Path(), 4, 4, 0.0), gpu.parse_arguments(), dict())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert run.returncode == 1
    assert "OutOfMemoryError: the card is full" in run.stderr
    assert "closing the groups" not in run.stdout
