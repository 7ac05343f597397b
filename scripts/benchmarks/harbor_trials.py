"""Rewards and seconds a trial under Faraday and under Harbor, for each task's solution and an empty attempt.

Both use the Docker daemon that the environment names, one trial at a time, taking turns. Faraday goes first,
so Harbor's builds find every layer cached. A finished trial is kept in --out, and the same command resumes.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import fmean, median
from typing import Any

HARBOR_AGENTS = {"solution": "oracle", "empty": "nop"}
Trial = dict[str, Any]


def faraday_trial(task: Path, attempt: str, scratch: Path, args: argparse.Namespace) -> Trial:
    words = ["harbor", "check", f"tasks.path={task}", "env.narrow_network=true", "--attempt", attempt]
    seconds, output = run(
        [sys.executable, "-m", "faraday", *words, "--out", str(out := scratch / "trial.json")]
    )
    if not out.exists() or not (trial := json.loads(out.read_bytes()))["scores"]:
        raise SystemExit(f"Faraday gave {task.name} no reward:\n{output}")
    return {"reward": trial["scores"]["score"], "seconds": trial["seconds"], "command_seconds": seconds}


def harbor_trial(task: Path, attempt: str, scratch: Path, args: argparse.Namespace) -> Trial:
    if args.no_sidecar:
        task = shutil.copytree(task, scratch / task.name)
        rule = r"(?m)^(allow_internet|network_mode|allowed_hosts) *=.*$"
        (task / "task.toml").write_text(re.sub(rule, "", (task / "task.toml").read_text()))
    words = ["run", "-p", str(task), "-a", HARBOR_AGENTS[attempt], "-e", "docker", "-y", "--no-delete"]
    seconds, output = run([args.harbor, *words, "-o", str(scratch), "--job-name", "job"])
    results = [json.loads(file.read_bytes()) for file in scratch.glob("job/*/result.json")]
    if not results or not (result := results[0])["verifier_result"]:
        raise SystemExit(f"Harbor gave {task.name} no reward:\n{output}")
    rewards = result["verifier_result"]["rewards"]
    began, ended = (datetime.fromisoformat(result[key]) for key in ("started_at", "finished_at"))
    return {
        "reward": rewards.get("reward", fmean(rewards.values())),
        "seconds": (ended - began).total_seconds(),
        "command_seconds": seconds,
    }


def run(argv: list[str]) -> tuple[float, str]:
    began = time.monotonic()
    done = subprocess.run(argv, env=os.environ | {"HARBOR_TELEMETRY": "0"}, capture_output=True, text=True)
    return time.monotonic() - began, (done.stdout + done.stderr)[-3000:]


def play(task: Path, attempt: str, args: argparse.Namespace) -> tuple[Trial, Trial]:
    trials = []
    for side, trial in (("faraday", faraday_trial), ("harbor", harbor_trial)):
        if not (file := args.out / f"{task.name}.{attempt}.{side}.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                file.with_suffix(".draft").write_text(json.dumps(trial(task, attempt, Path(scratch), args)))
            file.with_suffix(".draft").replace(file)
        trials.append(json.loads(file.read_bytes()))
    return trials[0], trials[1]


def summary(pairs: list[tuple[Trial, Trial]]) -> dict[str, Any]:
    ours, theirs = (fmean(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    ratios = [first["seconds"] / second["seconds"] for first, second in pairs]
    return {
        "trials": len(pairs),
        "equal_rewards": sum(abs(first["reward"] - second["reward"]) < 1e-9 for first, second in pairs),
        "zero_rewards": sum(first["reward"] == 0 for first, _ in pairs),
        "faraday_seconds": round(ours, 1),
        "harbor_seconds": round(theirs, 1),
        "time_ratio": round(ours / theirs, 3),
        "median_ratio": round(median(ratios), 3),
        "worst_ratio": round(max(ratios), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, metavar="TASK", help="a Harbor task's folder")
    parser.add_argument("--harbor", default="harbor", help="Harbor's command. Default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("runs/harbor-trials"), help="Default: %(default)s")
    parser.add_argument(
        "--no-sidecar",
        action="store_true",
        help="give Harbor copies with no network rule, where it can't pull the images that enforce one",
    )
    args = parser.parse_args()
    if not shutil.which(args.harbor):
        parser.error(f"{args.harbor} is not installed. Install Harbor on Python 3.12, and give --harbor.")
    args.out.mkdir(parents=True, exist_ok=True)
    pairs: dict[str, list[tuple[Trial, Trial]]] = {attempt: [] for attempt in HARBOR_AGENTS}
    print("| Task | Attempt | Faraday | Harbor | Faraday, s | Harbor, s |\n|---|---|---|---|---|---|")
    for task in args.tasks:
        for attempt, played in pairs.items():
            played.append(pair := play(task.absolute(), attempt, args))
            cells = [f"{each['reward']:.6g}" for each in pair] + [f"{each['seconds']:.1f}" for each in pair]
            print(f"| `{task.name}` | {attempt} | {' | '.join(cells)} |", flush=True)
    print(json.dumps({attempt: summary(played) for attempt, played in pairs.items()}))


if __name__ == "__main__":
    main()
