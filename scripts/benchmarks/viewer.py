"""How long the viewer's pages take in Chromium, on an invented run of 50,000 rollouts.

The rollouts are hard links to a few hundred different ones, so the run takes little disk. A page's time is
from asking for it until its curves are drawn and the plots in view are loaded.
It needs `scripts/setup --dev`.
"""

import argparse
import asyncio
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from faraday.store.episode import Activity, AgentStep
from tests.support.browser import open_tab
from tests.support.invented_run import InventedRun, archive, turn

GROUPS, SIBLINGS, TURNS, DIFFERENT_STEPS = 10, 8, 30, 4
IS_DRAWN = """() => (!document.querySelector("#curves") || document.querySelector(".chart"))
    && [...document.images].every((each) => each.complete || each.y > innerHeight)"""


def invent(folder: Path, steps: int) -> InventedRun:
    sizes = [f"train.tasks_per_step={GROUPS}", f"train.group_size={SIBLINGS}", f"train.steps={steps}"]
    run, luck = InventedRun(folder, *sizes), random.Random(0)
    vocabulary = [f"word{n}" for n in range(20_000)]
    run.tasks = [run.tasks[0].model_copy(update={"id": f"task-{n}"}) for n in range(GROUPS)]
    plot = next(run.settings.tasks.folder.glob("*/gold.png")).read_bytes()

    def text(words: int) -> str:
        return " ".join(luck.choices(vocabulary[: luck.choice([100, 1000, 20_000])], k=words))

    for step in range(1, DIFFERENT_STEPS + 1):
        for task, number in ((task, number) for task in run.tasks for number in range(SIBLINGS)):
            run.rollout(
                step,
                task.id,
                number,
                [luck.random() for _ in range(3)],
                turns=[turn(text(10), text(100), tokens=200, said=text(60), seconds=n) for n in range(TURNS)],
                weights=[luck.random() for _ in range(TURNS)],
                workspace=archive({"writeup.md": text(500)} | {f"{n}.py": text(1000) for n in range(20)}),
                plot=plot,
                activity=Activity(
                    steps=[AgentStep(seconds=n, kind="call", text=text(50)) for n in range(30)]
                ),
            )
        run.finish()
    history = run.folder.metrics()
    for step in range(DIFFERENT_STEPS + 1, steps + 1):
        like = step % DIFFERENT_STEPS + 1
        source, copy = (folder / run.folder.step_purpose("train", number) for number in (like, step))
        shutil.copytree(source, copy, copy_function=os.link)
        history.append(history[like - 1] | {"step": step})
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in history))
    return run


def pages(step: int) -> dict[str, str]:
    return {
        "overview": "",
        "groups": f"train/{step}",
        "rollout": f"train/{step - 1}/task-3/2",
        "files": f"train/{step - 2}/task-4/1/files",
        "list": "rollouts",
        "last page of the best": "rollouts?order=best&page=1000",
        "filter": "rollouts?task=task-7&min_score=0.6&flag=judges+disagree",
        "search for common words": "rollouts?text=word1+word2&order=worst",
        "credit": "credit",
    }


async def slowest(tab: Any, base: str, steps: list[int]) -> dict[str, float]:
    times: dict[str, float] = {}
    for name, address in (page for step in steps for page in pages(step).items()):
        began = time.monotonic()
        assert (await tab.goto(base + address)).ok, f"{base}{address} did not load"
        await tab.wait_for_function(IS_DRAWN)
        times[name] = max(times.get(name, 0), round(time.monotonic() - began, 2))
    return times


async def measure(run: Path, steps: int) -> dict[str, Any]:
    env = os.environ | {"XDG_CACHE_HOME": str(cache := run.with_name("cache"))}
    command = [sys.executable, "-m", "faraday", "view", str(run)]
    async with open_tab() as tab:
        began = time.monotonic()
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as viewer:
            try:
                root = next(
                    match[0] for line in viewer.stdout or [] if (match := re.search(r"http\S+", line))
                )
                figures: dict[str, Any] = {"start_seconds": round(time.monotonic() - began, 1)}
                await tab.goto(f"{root}viewer.css")  # the browser's own start is not the page's
                base = urljoin(root, (await tab.request.get(root, max_redirects=0)).headers["location"])
                figures["while_indexing"] = await slowest(tab, base, [steps // k for k in (2, 3, 4)])
                while 'id="indexing"' in await (await tab.request.get(f"{base}rollouts")).text():
                    await asyncio.sleep(2)
                figures["index_seconds"] = round(time.monotonic() - began)
                figures["indexed"] = await slowest(tab, base, [steps // k for k in (5, 6, 7)])
                figures["memory_mb"] = psutil.Process(viewer.pid).memory_info().rss >> 20
            finally:
                viewer.terminate()
    return figures | {"index_mb": sum(file.stat().st_size for file in cache.rglob("*.db")) >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=625, help="of 80 rollouts each, and at least 21")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = invent(Path(folder, "run"), args.steps)
        figures = asyncio.run(measure(run.path, args.steps))
    print(json.dumps({"rollouts": args.steps * GROUPS * SIBLINGS} | figures, indent=1))


if __name__ == "__main__":
    main()
