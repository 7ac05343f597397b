"""Make the report in the docs: the laptop's base model, warm start and trained adapters, and two ablations.

Trains each arm on each seed, evaluates every agent on the held-out practice tasks, and compares them.
Every step resumes, so the same command goes on after an interruption. A run can be deleted once evaluated.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ARMS = {
    "trained": [],  # turn credit and loo_std
    "uniform credit": ["advantage.credit=uniform"],
    "group_std": ["advantage.scale=group_std"],
}
UNTRAINED = {"base": "base", "warm start": "warm_start"}


def faraday(out: Path, *words: str) -> None:
    print("\n$ faraday", *words, flush=True)
    subprocess.run([sys.executable, "-m", "faraday", *words], cwd=out, check=True)


def evaluation(out: Path, steps: int, arm: str, seed: int, untrained: str | None = None) -> str:
    """The folder that holds it, with training and evaluating done unless it's finished."""
    run = f"runs/{arm.replace(' ', '-')}-{seed}"
    agent = UNTRAINED[untrained] if untrained else "checkpoint"
    folder = f"evaluations/{agent if untrained else Path(run).name}"
    if not (out / folder / "results.json").exists():
        settings = [f"seed={seed}", f"train.steps={steps}", "eval.rollouts=0", *ARMS[arm]]
        faraday(out, "train", "recipe=stage_iv", "profile=laptop", f"run.dir={run}", *settings)
        naming = [f"agent={agent}", f"name={untrained or arm}", f"out={folder}"]
        faraday(out, "evaluate", f"checkpoint={run}", *naming)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench-report"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--page", type=Path, help="copy the report's page to this file")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    # All runs start from the same settings' warm start, so the first stands for them all.
    folders = [evaluation(args.out, args.steps, "trained", args.seeds[0], name) for name in UNTRAINED]
    folders += [evaluation(args.out, args.steps, arm, seed) for seed in args.seeds for arm in ARMS]
    faraday(args.out, "compare", *folders, "--out", "comparison")
    faraday(args.out, "compare", *folders[len(UNTRAINED) :], "--out", "ablations")
    if args.page:
        shutil.copyfile(args.out / "comparison/report.html", args.page)


if __name__ == "__main__":
    main()
