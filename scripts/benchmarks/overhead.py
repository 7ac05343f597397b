"""Faraday's own cost for each one-turn rollout, and whether a late step costs more than an early one.

It runs `faraday train` on examples/own_env.py, with the real Ray, worker and run folder. The sampler and the
trainer are stand-ins that answer at once. It needs `scripts/setup --test`.
"""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from faraday import cli, shipped
from faraday.sampler.protocol import Completion
from faraday.session import launch
from faraday.store.run_folder import Metrics, RunFolder
from tests.support.chat_models import save_chat_model

GROUP = 8


class InstantSampler:
    """It's right half the time, so that groups have advantages to train on."""

    def __init__(self, _settings: Any, model: Path) -> None:
        self._words = Tokenizer.from_file(str(model / "tokenizer.json"))
        self._replies = [self._words.encode(f"The answer is {n}.<|im_end|>").ids for n in range(200)]
        self._version = 0

    async def sample(self, _episode: str, prompt: list[int], **_: Any) -> Completion:
        [terms] = re.findall(r"(\d+) \+ (\d+)", self._words.decode(prompt))
        ids = self._replies[sum(map(int, terms)) + random.randrange(2)]
        return Completion(ids, [-1.0] * len(ids), True, self._version, self._version, 0)

    async def release(self, _episode: str) -> None:
        pass

    async def load(self, _adapter: Path, version: int) -> None:
        self._version = version


class InstantTrainer:
    def __init__(self, *_: Any) -> None:
        pass

    def step(self, _sequences: Any, _loss: Any) -> Metrics:
        return {"optim/skipped": 0, "policy/entropy": 0, "policy/kl": 0}

    def save(self, folder: Path) -> None:
        (folder / "adapter_model.safetensors").touch()


def step_seconds(home: Path, rollouts: int, steps: int) -> list[float]:
    """From each step's line of metrics to the next, so that the work after a commit counts too."""
    connect, finish_step, ends = launch.connect, RunFolder.finish_step, []

    @contextmanager
    def with_stand_ins(*arguments: Any) -> Iterator[Any]:
        with connect(*arguments) as cluster:
            from faraday.cluster import samplers, trainers  # they import Ray, whose environment is set by now

            with (
                mock.patch.object(samplers, "_in_process", InstantSampler),
                mock.patch.object(trainers, "_trainer", InstantTrainer),
            ):
                yield cluster

    def timed(run: RunFolder, metrics: Metrics) -> None:
        finish_step(run, metrics)
        ends.append(time.monotonic())

    # With no staleness, no step's rollouts are played during another's.
    settings = f"""
        env={shipped.ROOT}/examples/own_env.py:Sums profile=laptop model.name={home}/model
        run.dir={home}/run train.steps={steps} train.staleness=0 rollout.slots=256 eval.rollouts=0
        env.limit=100
        train.tasks_per_step={rollouts // GROUP} train.group_size={GROUP}
    """
    with (
        mock.patch.object(launch, "connect", with_stand_ins),
        mock.patch.object(RunFolder, "finish_step", timed),
    ):
        if status := cli.main(["train", *settings.split()]):
            sys.exit(status)
    return [RunFolder(home / "run").metrics()[0]["time/step"], *(b - a for a, b in pairwise(ends))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=2000, help="in a step")
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="faraday-bench-") as name:
        save_chat_model((home := Path(name)) / "model")
        seconds = step_seconds(home, args.rollouts, args.steps)
    figures = {"ms_per_rollout": 1000 * median(seconds) / args.rollouts}
    if args.steps >= 20:
        figures |= {
            "seconds_steps_6_to_15": median(seconds[5:15]),
            "seconds_last_10_steps": median(seconds[-10:]),
        }
    print(json.dumps(vars(args) | {key: round(value, 3) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
