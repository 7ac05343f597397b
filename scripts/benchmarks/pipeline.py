"""How near the real orchestrator, Ray, sandboxes and run folder come to the best schedule, at 320 rollouts.

The model, the judge and the trainer are stand-ins that take a set time. It needs `scripts/setup --dev`.
docs/benchmarks.md explains the figures.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import psutil
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from faraday import cli
from faraday.config.resolve import resolve
from faraday.orchestrator import launch
from faraday.records.rollout import find_rollouts
from faraday.records.run_folder import Metrics, RunFolder
from faraday.rollout.sandboxes import node_sandboxes
from faraday.sampler.protocol import Completion
from faraday.sandbox import scratch_folder
from tests.support.chat_models import save_chat_model

TURNS, STALENESS = 6, 3
TRAINING_SHARE, JUDGING_SHARE = 0.15, 0.1  # of a median episode's time, and of the episode's own
JUDGE = f"""
import asyncio, random
from faraday.parts import Judge, Scores, Verdict

class Timed(Judge):
    uses_model = False

    async def judge(self, submission, sitting):
        turns = submission.episode.turns
        luck = random.Random(f"{{turns[-1].reply.content}} {{sitting.number}}")
        seconds = float(turns[-1].reply.content) * {JUDGING_SHARE} * luck.uniform(0.5, 1.5)
        await asyncio.sleep(seconds)
        scores = Scores(**dict.fromkeys(Scores.model_fields, luck.random()))
        weights, reasons = [1] * len(turns), {{"": str(seconds)}}
        return Verdict(judge="timed", scores=scores, turn_weights=weights, reasons=reasons)
"""


class TimedSampler:
    """An episode's time is log-normal, and its last reply says what it was."""

    def __init__(self, seconds: float, _settings: Any, model: Path) -> None:
        self._words, self._seconds = Tokenizer.from_file(str(model / "tokenizer.json")), seconds
        self._plans: dict[str, list[tuple[float, str]]] = {}
        self._version = 0

    async def sample(self, episode: str, _prompt: Any, *, seed: int, **_: Any) -> Completion:
        if episode not in self._plans:
            whole = self._seconds * min(random.Random(seed).lognormvariate(0, 0.4), 2.5)
            call = json.dumps({"name": "shell", "arguments": {"command": "date >> writeup.md"}})
            texts = [f"<tool_call>\n{call}\n</tool_call>"] * (TURNS - 1) + [f"{whole:.4f}"]
            self._plans[episode] = [(whole / TURNS, text) for text in texts]
        (seconds, text), first = self._plans[episode].pop(0), self._version
        await asyncio.sleep(seconds)
        ids = self._words.encode(f"{text}<|im_end|>").ids
        return Completion(ids, [-1.0] * len(ids), True, first, self._version)

    async def release(self, episode: str) -> None:
        self._plans.pop(episode, None)

    async def load(self, _adapter: Path, version: int) -> None:
        self._version = version


class TimedTrainer:
    def __init__(self, seconds: float, *_: Any) -> None:
        self._seconds = seconds

    def step(self, _sequences: Any) -> Metrics:
        time.sleep(self._seconds)
        return {"optim/skipped": 0, "policy/entropy": 0, "policy/kl": 0}

    def save(self, folder: Path) -> None:
        (folder / "adapter_model.safetensors").touch()


def drive(home: Path, name: str, seconds: float, *words: str) -> tuple[RunFolder, list[tuple[float, float]]]:
    """Returns the run, and at each step's end the time and this process's resident MB."""
    connect, finish_step, marks = launch.connect, RunFolder.finish_step, []

    @contextmanager
    def with_stand_ins(*arguments: Any) -> Iterator[Any]:
        with (  # These modules import Ray, which must wait until the cluster has set its environment.
            connect(*arguments) as cluster,
            mock.patch("faraday.cluster.samplers._in_process", partial(TimedSampler, seconds)),
            mock.patch("faraday.cluster.trainers._trainer", partial(TimedTrainer, seconds * TRAINING_SHARE)),
        ):
            yield cluster

    def marking(run: RunFolder, metrics: Metrics) -> None:
        finish_step(run, metrics)
        marks.append((time.monotonic(), psutil.Process().memory_info().rss / 1e6))

    settings = [
        *("recipe=stage_iv", "profile=laptop", f"model.name={home}/model", f"judge={home}/judge.py:Timed"),
        *("warm_start.steps=0", "eval.rollouts=0", "rollout.context_tokens=1024", "rollout.slots=320"),
        *(f"train.staleness={STALENESS}", "sampler.cache_tokens=400000", f"run.dir={home / name}", *words),
    ]
    with (
        mock.patch.object(launch, "connect", with_stand_ins),
        mock.patch.object(RunFolder, "finish_step", marking),
    ):
        if status := cli.main(["train", *settings]):
            sys.exit(status)
    return RunFolder(home / name), marks


def best_schedule(batches: list[float], training: float, staleness: int) -> float:
    """With no limit on slots and no overhead. A batch begins once the weights that may sample it exist."""
    ready = [0.0]  # when each version is
    for n, seconds in enumerate(batches):
        ready.append(max(ready[max(0, n - staleness)] + seconds, ready[n]) + training)
    return ready[-1]


def schedule(home: Path, seconds: float, steps: int) -> dict[str, float]:
    sizes = ["train.tasks_per_step=8", "train.group_size=10", f"train.steps={steps}"]
    run, marks = drive(home, "schedule", seconds, *sizes)
    if any(
        step["rollouts/failed"] or step["ending/finished"] < 1 or step["episode/invalid_calls"]
        for step in run.metrics()
    ):
        sys.exit("Some rollouts failed, so the times mean nothing.")
    slowest = [
        max(
            float(rollout.episode.turns[-1].reply.content)
            + max(float(v.reasons[""]) for v in rollout.verdicts)
            for rollout in (each.read() for each in find_rollouts(run.path / run.step_purpose("train", step)))
        )
        for step in range(1, steps + 1)
    ]
    took = marks[-1][0] - marks[0][0] + run.metrics()[0]["time/step"]
    best, in_turn = (best_schedule(slowest, seconds * TRAINING_SHARE, bound) for bound in (STALENESS, 0))
    return {
        "share_of_ideal": best / took,
        "gain_over_ideal_staleness_0": in_turn / took,
        "seconds": took,
        "ideal_seconds": best,
    }


def memory(home: Path, steps: int) -> dict[str, float]:
    _, marks = drive(
        home, "memory", 0, "train.tasks_per_step=2", "train.group_size=4", f"train.steps={10 * steps}"
    )
    return {"driver_mb_early": marks[steps - 1][1], "driver_mb_after_ten_times_the_steps": marks[-1][1]}


async def sandboxes() -> dict[str, float]:
    """Medians of 30, one at a time. A call's time includes starting bash, and looking for changed files."""
    starts, calls = [], []
    with scratch_folder() as scratch:
        node = node_sandboxes(resolve(["recipe=stage_iv", "profile=laptop"]), scratch)
        for _ in range(30):
            began = time.perf_counter()
            async with node.fresh() as sandbox:
                starts.append((ready := time.perf_counter()) - began)
                assert (await sandbox.run("true", timeout=60)).exit_code == 0
                await sandbox.changed_files()
                calls.append(time.perf_counter() - ready)
    return {"sandbox_ready_ms": 1000 * median(starts), "tool_call_ms": 1000 * median(calls)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=110, help="of a median episode")
    parser.add_argument("--steps", type=int, default=8, help="of 80 rollouts")
    parser.add_argument(
        "--memory-steps", type=int, default=10, help="of 8 rollouts, and then ten times as many"
    )
    args = parser.parse_args()
    figures = asyncio.run(sandboxes())
    with tempfile.TemporaryDirectory(prefix="faraday-bench-") as name:
        save_chat_model((home := Path(name)) / "model")
        (home / "judge.py").write_text(JUDGE)
        figures |= memory(home, args.memory_steps)
        figures = schedule(home, args.seconds, args.steps) | figures
    print(json.dumps({key: round(value, 3) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
