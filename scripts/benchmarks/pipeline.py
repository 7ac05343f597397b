"""How near the real session, Ray, sandboxes and run folder come to the best schedule, and their stalls.

The model, the judge and the trainer are stand-ins that take a set time. It needs `scripts/setup --dev`.
Settings after the options go to the run. docs/status.md explains the figures.
"""

import argparse
import asyncio
import ctypes
import gc
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import psutil
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from faraday import Session, cli
from faraday.config.resolve import resolve
from faraday.gateway.sandboxes import node_sandboxes
from faraday.sampler.protocol import Completion
from faraday.sandbox import scratch_folder
from faraday.session import launch, loop
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import Metrics, RunFolder
from tests.support.chat_models import save_chat_model

STALENESS = 3
TRAINING_SHARE, JUDGING_SHARE = 0.15, 0.1  # of a median episode's time, and of the episode's own
JUDGE = f"""
import asyncio, random, time
from faraday.parts import Judge, Scores, Verdict

class Timed(Judge):
    uses_model = False

    async def judge(self, submission, sitting):
        turns, began = submission.episode.turns, time.monotonic()
        luck = random.Random(f"{{turns[-1].reply.content}} {{sitting.number}}")
        seconds = float(turns[-1].reply.content) * {JUDGING_SHARE} * luck.uniform(0.5, 1.5)
        if len(submission.workspace) > 1e6:
            async with sitting.workspace(submission):  # as for a rerun
                pass
        await asyncio.sleep(began + seconds - time.monotonic())
        scores = Scores(**dict.fromkeys(Scores.model_fields, luck.random()))
        weights, reasons = [luck.random() for _ in turns], {{"": str(seconds)}}
        return Verdict(judge="timed", scores=scores, turn_weights=weights, reasons=reasons)
"""
CONTEXT_TOKENS = 140_000


@dataclass(frozen=True)
class Workload:
    seconds: float  # of a median episode
    steps: int
    tasks: int = 8
    group: int = 10
    turns: int = 6
    reply_chars: int = 0  # The tokenizer makes about one token of each character.
    output_chars: int = 0
    workspace_mb: int = 0  # of random bytes, which don't compress


WORKLOADS = {
    # Packing one such workspace takes seconds of a core, so two cores can't serve 80 rollouts a step.
    "real": Workload(240, steps=3, tasks=1, turns=120, reply_chars=190, output_chars=878, workspace_mb=60),
    "small": Workload(110, steps=8),
}


class TimedSampler:
    """An episode's time is log-normal, and its last reply says what it was."""

    def __init__(self, workload: Workload, _settings: Any, model: Path) -> None:
        self._words, self._workload = Tokenizer.from_file(str(model / "tokenizer.json")), workload
        self._plans: dict[str, tuple[float, Iterator[str]]] = {}
        self._version = 0

    def _replies(self, seconds: float) -> Iterator[str]:
        load = self._workload
        for turn in range(1, load.turns):
            command = f"date >> writeup.md; base64 -w0 /dev/urandom | head -c {load.output_chars}"
            if load.workspace_mb and turn == load.turns // 2:
                command = f"head -c {load.workspace_mb}MB /dev/urandom > data.bin"
            call = json.dumps({"name": "shell", "arguments": {"command": command}})
            yield f"{random.randbytes(load.reply_chars // 2).hex()}<tool_call>\n{call}\n</tool_call>"
        yield f"{seconds:.4f}"

    async def sample(self, episode: str, _prompt: Any, *, seed: int, **_: Any) -> Completion:
        if episode not in self._plans:
            whole = self._workload.seconds * min(random.Random(seed).lognormvariate(0, 0.4), 2.5)
            self._plans[episode] = whole / self._workload.turns, self._replies(whole)
        (seconds, replies), first = self._plans[episode], self._version
        await asyncio.sleep(seconds)
        ids = self._words.encode(f"{next(replies)}<|im_end|>").ids
        return Completion(ids, [-random.random() for _ in ids], True, first, self._version)

    async def turn_seconds(self, _episode: str, **_: Any) -> None:
        return None

    async def release(self, episode: str) -> None:
        self._plans.pop(episode, None)

    async def load(self, _adapter: Path, version: int) -> None:
        self._version = version


class TimedTrainer:
    def __init__(self, seconds: float, *_: Any) -> None:
        self._seconds = seconds

    def step(self, _sequences: Any, _loss: Any) -> Metrics:
        time.sleep(self._seconds)
        return {"optim/skipped": 0, "policy/entropy": 0, "policy/kl": 0}

    def save(self, folder: Path) -> None:
        (folder / "adapter_model.safetensors").touch()


def log_stalls(log: Path) -> None:
    """From now on, log each callback of this thread's loop, and each garbage collection, that takes 10 ms.

    Time spent waiting for a core is left out, since the sandboxes share the cores. Waiting for the disk or
    for the GIL counts.
    """
    pread, buffer = ctypes.PyDLL(None).pread, ctypes.create_string_buffer(100)  # it keeps the GIL
    counters = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    run, collecting = asyncio.Handle._run, [0.0]

    def now() -> float:
        pread(counters, buffer, len(buffer), 0)
        return time.monotonic() - int(buffer.value.split()[1]) / 1e9

    def note(seconds: float, cause: object) -> None:
        if seconds > 0.01:
            with log.open("a") as file:
                print(json.dumps([1000 * seconds, str(cause)]), file=file)

    def timed(handle: Any) -> None:
        began, place = now(), resumes_at(handle)
        run(handle)
        note(now() - began, place)

    def collection(phase: str, _: object) -> None:
        if phase == "stop":
            note(time.thread_time() - collecting[0], "garbage collection")
        collecting[0] = time.thread_time()

    asyncio.Handle._run = timed
    gc.callbacks.append(collection)


def resumes_at(handle: Any) -> str:
    task, place = getattr(handle._callback, "__self__", None), getattr(handle._callback, "__qualname__", "")
    coroutine = task.get_coro() if isinstance(task, asyncio.Task) else None
    while frame := getattr(coroutine, "cr_frame", None):
        if "asyncio" not in frame.f_code.co_filename:
            place = f"{frame.f_code.co_qualname}:{frame.f_lineno}"
        coroutine = coroutine.cr_await
    return place


def watched_worker(log: Path, *arguments: Any) -> Any:
    from faraday.cluster.workers import _worker

    worker = _worker(*arguments)
    log_stalls(log)
    return worker


def drive(home: Path, name: str, load: Workload, *words: str) -> tuple[RunFolder, list[tuple[float, float]]]:
    """Returns the run, and at each step's end the time and this process's resident MB."""
    connect, finish_step, marks = launch.connect, RunFolder.finish_step, []

    @contextmanager
    def with_stand_ins(*arguments: Any) -> Iterator[Any]:
        with connect(*arguments) as cluster:
            # These modules import Ray, which must wait until the cluster has set its environment.
            from faraday.cluster import samplers, trainers, workers

            with (
                mock.patch.object(samplers, "_in_process", partial(TimedSampler, load)),
                mock.patch.object(trainers, "_trainer", partial(TimedTrainer, load.seconds * TRAINING_SHARE)),
                mock.patch.object(workers, "_worker", partial(watched_worker, home / f"{name}.worker")),
            ):
                yield cluster

    async def watched_loop(session: Session, train: Any = loop.train) -> None:
        with mock.patch.object(asyncio.Handle, "_run", asyncio.Handle._run):  # until it returns
            log_stalls(home / f"{name}.driver")
            await train(session)
            gc.callbacks.pop()

    def marking(run: RunFolder, metrics: Metrics) -> None:
        finish_step(run, metrics)
        marks.append((time.monotonic(), psutil.Process().memory_info().rss / 1e6))

    settings = f"""
        recipe=stage_iv profile=laptop model.name={home}/model judge={home}/judge.py:Timed coder=none
        warm_start.steps=0 eval.rollouts=0 run.dir={home / name} train.steps={load.steps}
        train.staleness={STALENESS} train.tasks_per_step={load.tasks} train.group_size={load.group}
        rollout.slots=320 rollout.minutes=20 rollout.output_chars=20000 rollout.turn_tokens=1024
        rollout.context_tokens={CONTEXT_TOKENS} sampler.cache_tokens={CONTEXT_TOKENS} sandbox.archive_mb=64
    """
    with (
        mock.patch.object(launch, "connect", with_stand_ins),
        mock.patch.object(loop, "train", watched_loop),
        mock.patch.object(RunFolder, "finish_step", marking),
    ):
        if status := cli.main(["train", *settings.split(), *words]):
            sys.exit(status)
    return RunFolder(home / name), marks


def stalls(home: Path, process: str) -> dict[str, float]:
    """It also prints where the longest were."""
    (log := home / f"schedule.{process}").touch()
    found = sorted(map(json.loads, log.read_text().splitlines()))
    longest = {cause: ms for ms, cause in found}
    for cause in sorted(longest, key=longest.__getitem__, reverse=True)[:5]:
        print(f"The {process} was held for up to {longest[cause]:.0f} ms by {cause}")
    return {
        f"{process}_longest_stall_ms": max(longest.values(), default=0),
        f"{process}_stalls_over_50_ms": sum(ms > 50 for ms, _ in found),
    }


def best_schedule(batches: list[float], training: float, staleness: int) -> float:
    """With no limit on slots and no overhead. A batch begins once the weights that may sample it exist."""
    ready = [0.0]  # when each version is
    for n, seconds in enumerate(batches):
        ready.append(max(ready[max(0, n - staleness)] + seconds, ready[n]) + training)
    return ready[-1]


def schedule(home: Path, load: Workload, words: list[str]) -> dict[str, float]:
    run, marks = drive(home, "schedule", load, *words)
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
        for step in range(1, load.steps + 1)
    ]
    took = marks[-1][0] - marks[0][0] + run.metrics()[0]["time/step"]
    best, in_turn = (best_schedule(slowest, load.seconds * TRAINING_SHARE, bound) for bound in (STALENESS, 0))
    sample = find_rollouts(run.path)[0]
    return {
        "episode_tokens": sum(len(turn.prompt_ids) + len(turn.ids) for turn in sample.read().turn_tokens),
        "stored_workspace_mb": (sample.path / "workspace.tar.gz").stat().st_size / 1e6,
        **stalls(home, "worker"),
        **stalls(home, "driver"),
        "share_of_ideal": best / took,
        "gain_over_ideal_staleness_0": in_turn / took,
        "seconds": took,
        "ideal_seconds": best,
    }


def memory(home: Path, steps: int) -> dict[str, float]:
    _, marks = drive(home, "memory", Workload(0, steps=10 * steps, tasks=2, group=4))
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
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--size", choices=WORKLOADS, default="real", help="of an episode")
    parser.add_argument("--seconds", type=float, help="of a median episode")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--tasks", type=int, help="in a step, with 10 rollouts each")
    parser.add_argument(
        "--memory-steps", type=int, default=10, help="of 8 small rollouts, and then ten times as many; or 0"
    )
    args = parser.parse_intermixed_args()
    chosen = {name: value for name in ("seconds", "steps", "tasks") if (value := getattr(args, name))}
    figures = asyncio.run(sandboxes())
    with tempfile.TemporaryDirectory(prefix="faraday-bench-") as name:
        save_chat_model((home := Path(name)) / "model")
        config = json.loads((home / "model/config.json").read_bytes())
        (home / "model/config.json").write_text(
            json.dumps(config | {"max_position_embeddings": CONTEXT_TOKENS})
        )
        (home / "judge.py").write_text(JUDGE)
        figures |= memory(home, args.memory_steps) if args.memory_steps else {}
        figures = schedule(home, replace(WORKLOADS[args.size], **chosen), args.settings) | figures
    print(json.dumps({key: round(value, 3) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
