"""The trainer's CUDA branch, on fake tensors."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/benchmarks/trace.py"
TOKENS, HEADS, HEAD_SIZE = 32_768, 24 // 8, 256


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("words", "forward_passes"), [([], 2), (["--flash-attention=2", "--no-keep-attention"], 3)]
)
def test_a_step_runs_and_attention_is_recomputed_only_if_not_kept(words, forward_passes):
    command = [sys.executable, SCRIPT, "--layers=4", "--keep-layers=0", f"--tokens={TOKENS}", *words]
    run = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr
    figures = json.loads(run.stdout.splitlines()[-1])

    flops = (2 * forward_passes + 5) * HEADS * HEAD_SIZE * TOKENS**2
    assert figures["attention_tflop"] == pytest.approx(flops / 1e12, abs=0.05)
    least, likely = figures["planned_gb"]
    assert least <= figures["peak_gb"] <= 1.1 * likely
    assert 0.2 < figures["share_of_peak"] < 0.5 and figures["eager_gb"] > 0
