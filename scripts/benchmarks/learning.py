"""Does the README's run learn, and what does it cost?

Runs it for each seed, and again with each group's rewards shuffled among its rollouts. The first run starts
with an empty warm-start cache. Runs that are already in --out aren't repeated.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from huggingface_hub.constants import HF_HOME

from faraday.algorithm import JudgedGroup, leave_one_out
from faraday.store.ownership import discard
from faraday.store.run_folder import RunFolder

README = ["train", "recipe=stage_iv", "profile=laptop"]
MIN_GAIN, MAX_MINUTES, MAX_GB = 0.20, 20, 8


def shuffled_advantage(group: JudgedGroup) -> list[float | None]:
    """The control. Everything is as in a real run, but no reward says anything about its rollout."""
    return leave_one_out(random.Random(str(group.rewards)).sample(group.rewards, len(group.rewards)))


def measure(out: Path, seed: int, shuffled: bool) -> dict[str, Any]:
    run = RunFolder(out / f"{'shuffled' if shuffled else 'real'}-{seed}")
    report = run.path.with_suffix(".json")
    if report.exists():
        return dict(json.loads(report.read_text()))
    discard(run.path)  # a resumed run would be timed wrongly
    cold = not any((out / "cache").glob("faraday/warm-start/*/model"))
    control = [f"advantage={__file__}:shuffled_advantage"] if shuffled else []
    started, peak = time.monotonic(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "faraday", *README, *control, f"seed={seed}", f"run.dir={run.path}"],
        env=os.environ | {"XDG_CACHE_HOME": str(out / "cache"), "HF_HOME": HF_HOME},
    )
    while process.poll() is None:
        peak = max(peak, resident_bytes(process))
        time.sleep(1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    before, after = run.held_out().values()
    result = {
        "commit": json.loads(run.provenance.read_text())["commit"],
        "seed": seed,
        "shuffled": shuffled,
        "before": before.mean,
        "after": after.mean,
        "gain": after.mean - before.mean,
        "with_warm_start": cold,
        "minutes": (time.monotonic() - started) / 60,
        "peak_gb": peak / 1e9,
    }
    report.write_text(json.dumps(result))
    return result


def resident_bytes(root: psutil.Process) -> int:
    """Of the whole tree. Shared pages count once for each process, so this is an upper bound."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-learning"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--shuffled-seeds", type=int, nargs="*", default=[0])
    args = parser.parse_args()
    real = [measure(args.out.absolute(), seed, False) for seed in args.seeds]
    controls = [measure(args.out.absolute(), seed, True) for seed in args.shuffled_seeds]

    print("\n| Rewards | Seed | Before | After | Gain | Minutes | Peak GB |\n|---|---|---|---|---|---|---|")
    for r in real + controls:
        print(
            f"| {'shuffled' if r['shuffled'] else 'real'} | {r['seed']} "
            f"| {r['before']:.3f} | {r['after']:.3f} | {r['gain']:+.3f} "
            f"| {r['minutes']:.1f}{' with the warm start' * r['with_warm_start']} "
            f"| {r['peak_gb']:.1f} |"
        )
    print(f"\nMeasured at commit {', '.join(sorted({str(r['commit']) for r in real + controls}))}")
    checks = {
        "learns": all(r["gain"] >= MIN_GAIN for r in real),
        "control_does_not_rise": all(r["gain"] <= 0 for r in controls),
        "in_time": all(r["minutes"] <= MAX_MINUTES for r in real),
        "in_memory": all(r["peak_gb"] < MAX_GB for r in real),
    }
    print(json.dumps(checks))
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
