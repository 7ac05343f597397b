"""One optimiser step on the same tokens: Faraday, TRL's GRPOTrainer, and a plain transformers + peft loop.

Each first finds its fastest size of micro-batch that fits the memory cap.
Then they take turns. It needs `scripts/setup --dev`. docs/status.md explains the figures.
"""

import argparse
import itertools
import json
import math
import os
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import torch
from contest.runner import Runner, Timing
from contest.work import BATCHES, LORA_RANK, QWEN3_0_6B, TINY, Batch, Setup, batch, write_model
from gpu import step_flops
from safetensors.torch import load_file

from faraday.bf16 import has_native_bf16
from faraday.trainer.architecture import Architecture, read_architecture

NAMES = ("ours", "plain", "trl")
GRADIENT_BOUNDS = {"fp32": 1e-3, "bf16": 0.1}


def step_alone(name: str, way: Setup, work: Batch, cap_gb: float) -> Timing | None:
    """In a new process, which ends with the step. So only one contender holds memory at a time."""
    with closing(Runner(name, way, len(work.episodes), cap_gb)) as runner:
        timing = runner.step(work)
    print(f"  {name}, {described(way)}: {told(timing)}", flush=True)
    return timing


def fitting_step(name: str, way: Setup, work: Batch, cap_gb: float) -> Timing:
    return step_alone(name, way, work, cap_gb) or sys.exit(f"A step passed {cap_gb} GB. Raise --cap-gb.")


def fastest(name: str, setup: Setup, work: Batch, cap_gb: float) -> Setup:
    """Micro-batches grow while that helps. Recompute is only for what can't fit without it."""
    count, longest = len(work.episodes), max(len(episode.ids) for episode in work.episodes)
    best, least = None, math.inf
    for size in (size for size in range(1, count + 1) if count % size == 0):
        for recompute in (False, True):
            way = replace(setup, episodes=size, tokens=size * longest, recompute=recompute)
            if timing := step_alone(name, way, work, cap_gb):
                break
        if not timing or timing.seconds > least:
            break
        best, least = way, timing.seconds
    return best or sys.exit(f"{name} doesn't fit in {cap_gb} GB. Raise --cap-gb.")


def described(setup: Setup) -> str:
    return f"{setup.episodes} at a time" + " with recompute" * setup.recompute


def told(timing: Timing | None) -> str:
    return f"{timing.seconds:.3g} s, {timing.peak_gb:.2f} GB" if timing else "over the cap"


def gradient_error(setup: Setup, name: str) -> float:
    a, b = load_file(setup.gradients("ours")), load_file(setup.gradients(name))
    assert a.keys() == b.keys()
    first, second = (torch.cat([each[key].flatten() for key in a]).double() for each in (a, b))
    return float((first - second).norm() / second.norm())


def flops(shape: Architecture, work: Batch) -> int:
    """With the shared prompt counted once."""
    whole = sum(step_flops(shape, LORA_RANK, len(e.ids), len(e.policy_positions)) for e in work.episodes)
    return whole - (len(work.episodes) - 1) * step_flops(shape, LORA_RANK, work.prompt, 0)


def compare(setup: Setup, work: Batch, rounds: int, cap_gb: float) -> dict[str, Any]:
    ways = {name: fastest(name, setup, work, cap_gb) for name in NAMES}
    times: dict[str, list[float]] = {name: [] for name in NAMES}
    for _, name in itertools.product(range(rounds), NAMES):
        times[name].append(fitting_step(name, ways[name], work, cap_gb).seconds)
    errors = {name: gradient_error(setup, name) for name in NAMES[1:]}
    if not all(error < GRADIENT_BOUNDS[setup.dtype] for error in errors.values()):
        sys.exit(f"The gradients disagree: {errors}")
    memory = {name: fitting_step(name, replace(setup, recompute=True), work, cap_gb) for name in NAMES}
    return {
        "way": {name: described(way) for name, way in ways.items()},
        "seconds": {name: median(each) for name, each in times.items()},
        "peak_gb": {name: timing.peak_gb for name, timing in memory.items()},
        "idle_gb": {name: timing.idle_gb for name, timing in memory.items()},
        "gradient_error": errors,
    }


def scaling(setup: Setup, shape: Architecture, cap_gb: float) -> dict[str, float]:
    """Of Faraday alone, from one episode to one that is ten times as long."""
    tokens = 256 if setup.device == "cpu" else 4096
    short, long = (batch(8, [length], 0.25, shape.vocab_size) for length in (tokens, 10 * tokens))
    before, after = (fitting_step("ours", setup, work, cap_gb).seconds for work in (short, long))
    return {"time": after / before, "flops": flops(shape, long) / flops(shape, short)}


def matmul_peak(setup: Setup) -> float:
    """The best FLOP/s of a few tries at a few sizes."""
    best, dtype = 0.0, {"bf16": torch.bfloat16, "fp32": torch.float32}[setup.dtype]
    for size in (1024, 2048) * 8 if setup.device == "cpu" else (8192, 16384) * 8:
        x = torch.randn(size, size, dtype=dtype, device=setup.device)
        float(x[0, 0])  # which waits for a GPU
        began = time.perf_counter()
        float((x @ x.T)[0, 0])
        best = max(best, 2 * size**3 / (time.perf_counter() - began))
    return best


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    return float(f"{value:.3g}") if isinstance(value, float) else value


def main() -> None:
    is_native = torch.cuda.is_available() or has_native_bf16("cpu")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16" if is_native else "fp32")
    parser.add_argument("--batches", nargs="+", choices=BATCHES, default=["short", "mixed", "long"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cap-gb", type=float, help="default: 8 in bf16, 12 in fp32, and 70 on a GPU")
    parser.add_argument("--tiny", action="store_true", help="use a tiny model, to try the script")
    args = parser.parse_args()
    cap_gb = args.cap_gb or (70 if args.device == "cuda" else 8 if args.precision == "bf16" else 12)
    os.environ |= {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "TRANSFORMERS_VERBOSITY": "error",
    }

    config = QWEN3_0_6B | (TINY if args.tiny else {})
    with tempfile.TemporaryDirectory(prefix="faraday-bench-") as name:
        os.environ["TMPDIR"] = name  # so that a killed contender leaves nothing
        write_model(folder := Path(name), config)
        shape = read_architecture(json.loads((folder / "model/config.json").read_bytes()))
        setup, shapes = Setup(folder, args.device, args.precision), {}
        peak = matmul_peak(setup)
        for title in args.batches:
            work = batch(*BATCHES[title], 0.25, shape.vocab_size)
            print(
                f"{title}: {sum(len(e.ids) for e in work.episodes)} tokens, {work.policy_tokens} the policy's"
            )
            shapes[title] = result = compare(setup, work, args.rounds, cap_gb)
            result["share_of_matmul_peak"] = flops(shape, work) / result["seconds"]["ours"] / peak
        ten_times = scaling(replace(setup, recompute=True), shape, cap_gb)

    def ratios(measure: str, other: str) -> list[float]:
        return [each[measure]["ours"] / each[measure][other] for each in shapes.values()]

    summary = {
        "speedup_vs_trl": 1 / max(ratios("seconds", "trl")),
        "speedup_vs_plain": 1 / max(ratios("seconds", "plain")),
        "memory_vs_trl": max(ratios("peak_gb", "trl")),
        "device": args.device,
        "precision": args.precision,
        "cap_gb": cap_gb,
        "matmul_peak_gflops": peak / 1e9,
        "ten_times_the_tokens": ten_times,
    }
    if args.device == "cpu":
        print("On a CPU, TRL's head scores every position, and the others only the policy's.")
    print(json.dumps(rounded(summary | shapes)))


if __name__ == "__main__":
    main()
