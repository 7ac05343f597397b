"""Time to a held-out reward on examples/own_env.py, for `faraday train` and for TRL's GRPOTrainer.

Both get the same tasks in the same order, and the same batch, adapter, rate, advantage and loss. Each run is
a new process, timed from its start. It saves an adapter after every step, and those are scored afterwards,
by one sampler for both. The two take turns. It needs `scripts/setup --test`, and the same command resumes.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from faraday import shipped
from faraday.config.resolve import resolve
from faraday.config.settings import Settings
from faraday.envs.base import load_env
from faraday.rollout.renderer import Renderer
from faraday.sampler.in_process import InProcessSampler
from faraday.session.models import fetch_model
from faraday.session.schedule import Schedule
from faraday.store.episode import Ending, Episode, Message, Turn
from faraday.store.rollout import Submission
from faraday.store.run_folder import ADAPTER, RunFolder

# TRL can't leave a rollout out of its own baseline's spread, so neither side divides by one.
SETTINGS = [f"env={shipped.ROOT}/examples/own_env.py:Sums", "profile=laptop", "eval.rollouts=0"]
SETTINGS += ["advantage.scale=none", "run.keep_every=1"]
TRL = Path(__file__).with_name("contest") / "trl_end_to_end.py"


def command(side: str, settings: Settings, words: list[str], trl_words: list[str]) -> list[str]:
    if side == "faraday":
        return [sys.executable, "-m", "faraday.train", *words]
    env, train = load_env(settings), settings.train
    tasks = [task for task in env.checked_tasks if task.split == "train"]
    schedule = Schedule(tasks, train.tasks_per_step, settings.seed)
    job = settings.model_dump(mode="json") | {
        "model": str(fetch_model(settings)),
        "tasks": [task.model_dump() for step in range(train.steps) for task in schedule.batch(step)],
    }
    (file := settings.run.folder.with_suffix(".job.json")).write_text(json.dumps(job))
    return [sys.executable, "-P", str(TRL), str(file), *trl_words]


class Scorer:
    """The held-out reward of any adapter, with the same seeds for each."""

    def __init__(self, settings: Settings, rollouts: int) -> None:
        model, self._env, self._settings = fetch_model(settings), load_env(settings), settings
        self._sampler, self._renderer = InProcessSampler(model), Renderer(model, tools=[])
        self._tasks = [task for task in self._env.checked_tasks if task.split == "test"] * rollouts

    async def score(self, adapter: Path | None, version: int) -> float:
        if adapter:
            await self._sampler.load(adapter, version)
        return fmean(await asyncio.gather(*(self._play(n, task) for n, task in enumerate(self._tasks))))

    async def _play(self, number: int, task: Any) -> float:
        prompt = [Message(role="user", content=str(self._env.prompt(task)))]
        limits = {"max_tokens": self._settings.rollout.turn_tokens, "stop_ids": self._renderer.stop_ids}
        sampled = await self._sampler.sample(
            str(number), self._renderer.opening(prompt), seed=number, **limits
        )
        turn = Turn(reply=self._renderer.decode_reply(sampled.ids))
        episode = Episode(task_id=task.id, prompt=prompt, turns=[turn], ending=Ending.FINISHED, seconds=0)
        return float(await self._env.score(Submission(task, episode), None))


def run(side: str, seed: int, args: argparse.Namespace, scorer: Scorer) -> dict[str, list[float]]:
    """The seconds at which each step's adapter was on disk, and its held-out reward."""
    folder = args.out.absolute() / f"{side}-{seed}"
    if not (result := folder.with_suffix(".json")).exists():
        shutil.rmtree(folder, ignore_errors=True)  # an interrupted run has no time worth keeping
        words = [*SETTINGS, f"seed={seed}", f"train.steps={args.steps}", f"run.dir={folder}", *args.settings]
        argv = command(side, resolve(words), words, ["--precision", args.trl_precision])
        began = time.time()
        subprocess.run(
            argv, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        )
        adapters = [RunFolder(folder).checkpoint(step) for step in range(1, args.steps + 1)]
        seconds = [(adapter / ADAPTER).stat().st_mtime - began for adapter in adapters]
        rewards = [asyncio.run(scorer.score(adapter, step)) for step, adapter in enumerate(adapters, 1)]
        result.write_text(json.dumps({"seconds": seconds, "rewards": rewards}))
    curve = json.loads(result.read_bytes())
    print(side, seed, *(f"{s:.0f}s:{r:.2f}" for s, r in zip(curve["seconds"], curve["rewards"], strict=True)))
    return curve


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="key=value", help="for both sides")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-end-to-end"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--target", type=float, default=0.6, help="the held-out reward to reach")
    parser.add_argument("--rollouts", type=int, default=2, help="of each held-out task, for each adapter")
    parser.add_argument("--trl-precision", choices=["bf16", "fp32"], default="bf16")
    args = parser.parse_intermixed_args()
    stamp, given = (
        args.out / "arguments.txt",
        repr((args.settings, args.steps, args.rollouts, args.trl_precision)),
    )
    if any(args.out.glob("*")) and not (stamp.exists() and stamp.read_text() == given):
        parser.error(f"{args.out} holds other files, or runs with other arguments. Give --out a new folder.")
    args.out.mkdir(parents=True, exist_ok=True)
    stamp.write_text(given)

    scorer = Scorer(resolve([*SETTINGS, *args.settings]), args.rollouts)
    figures: dict[str, Any] = {"target": args.target, "reward_before": asyncio.run(scorer.score(None, 0))}
    curves: dict[str, list[dict[str, list[float]]]] = {"faraday": [], "trl": []}
    for number, seed in enumerate(args.seeds):
        for side in list(curves)[:: -1 if number % 2 else 1]:
            curves[side].append(run(side, seed, args, scorer))
    for side, own in curves.items():
        # On the mean curve over seeds, since one seed's first crossing is mostly luck.
        seconds, rewards = (
            [*map(fmean, zip(*(c[key] for c in own), strict=True))] for key in ("seconds", "rewards")
        )
        reached = next((step for step, reward in enumerate(rewards) if reward >= args.target), None)
        figures |= {
            f"{side}_steps": None if reached is None else reached + 1,
            f"{side}_seconds": None if reached is None else seconds[reached],
            f"{side}_first_step_seconds": seconds[0],
            f"{side}_last_reward": rewards[-1],
        }
    ours, theirs = figures["faraday_seconds"], figures["trl_seconds"]
    figures["speedup_vs_trl"] = theirs / ours if ours and theirs else None
    print(json.dumps({key: value and round(value, 3) for key, value in figures.items()}))
    return figures["speedup_vs_trl"] is None


if __name__ == "__main__":
    sys.exit(main())
