"""How long a user waits for each command, at the usual size and at ten times it.

Each command is a new process. Results are kept in --out until the end, so the same command resumes.
It needs `scripts/setup --dev`. docs/status.md describes the inputs.
"""

import argparse
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from huggingface_hub.constants import HF_HOME
from viewer import GROUPS, SIBLINGS, invent

from faraday import shipped
from faraday.store.files import write_atomically
from tests.support.chat_models import save_chat_model
from tests.support.invented_evaluations import noisy

LAPTOP = "recipe=stage_iv profile=laptop"
TASKS, HELD_OUT_TASKS, STEPS, PAPERS = 310, 68, 16, 3  # the published set, and the laptop's run
Seconds = dict[str, float]


class Home:
    """An empty folder, with an empty cache, to run commands in."""

    def __init__(self, path: Path) -> None:
        self.path, self._log = path, path / "log.txt"

    def time(self, command: str, until: Callable[[], object] | None = None) -> float:
        """The seconds until the command ends or, if `until` is given, until that holds."""
        began = time.monotonic()
        with self._running(command) as process:
            while process.poll() is None and not (until and until()):
                time.sleep(0.02)
            if process.returncode:
                sys.exit(f"faraday {command} failed:\n{self.output()}")
            return round(time.monotonic() - began, 1)

    def output(self) -> str:
        return self._log.read_text()

    def has(self, pattern: str) -> Callable[[], object]:
        return lambda: any(self.path.glob(pattern))

    @contextmanager
    def _running(self, command: str) -> Iterator[subprocess.Popen[bytes]]:
        env = os.environ | {"XDG_CACHE_HOME": str(self.path / "cache"), "HF_HOME": HF_HOME}
        words = [sys.executable, "-m", "faraday", *command.split()]
        with (
            self._log.open("w") as log,
            subprocess.Popen(words, cwd=self.path, env=env, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.send_signal(signal.SIGTERM)


def starting(home: Home, scale: int, _: list[Path]) -> Seconds:
    """With the laptop's model, on copies of the practice tasks."""
    practice, folder = shipped.ROOT / "replica_tasks/practice", home.path / "tasks"
    originals, lines = list(map(json.loads, (practice / "tasks.jsonl").read_text().splitlines())), []
    for number in range(TASKS * scale):
        task = originals[number % len(originals)]
        shutil.copytree(practice / task["id"], folder / f"task-{number}")
        lines.append(json.dumps(task | {"id": f"task-{number}", "paper_id": f"paper-{number}"}))
    (folder / "tasks.jsonl").write_text("\n".join(lines))
    run = f"{LAPTOP} tasks.path=tasks warm_start.steps=0 run.dir=run"
    seconds = {
        "--help": home.time("train --help"),
        "--dry-run": home.time(f"train {run} --dry-run"),
        "doctor": home.time(f"doctor {run}"),
    }
    shutil.rmtree(home.path / "cache")  # or start-up would use what `doctor` has checked
    return seconds | {"start-up": home.time(f"train {run}", home.has("run/rollouts/*/*/*/*/episode.jsonl"))}


def resuming(home: Home, scale: int, _: list[Path]) -> Seconds:
    """With a tiny model, so that nearly all the time is Faraday's own."""
    save_chat_model(home.path / "tiny")
    run = f"env={shipped.ROOT}/examples/own_env.py:Sums profile=laptop model.name=tiny run.dir=run"
    run += " rollout.turn_tokens=4 eval.rollouts=0"
    home.time(f"train {run} train.steps={(steps := STEPS * scale)}")
    resumed = home.has(f"run/rollouts/train/step_{steps + 1:06d}/*/*/episode.jsonl")
    return {
        "resume": home.time(f"train {run} train.steps={steps + 1}", resumed),
        "evaluate": home.time(f"evaluate checkpoint=run split=test eval.rollouts={8 * scale} out=scores"),
    }


def comparing(home: Home, scale: int, _: list[Path]) -> Seconds:
    names = {"base": 0.4, "first": 0.5, "second": 0.55}
    for name, level in names.items():
        evaluation = noisy(name, level, tasks=HELD_OUT_TASKS * scale)
        (home.path / name).mkdir()
        write_atomically(home.path / name / "results.json", evaluation.model_dump_json())
    return {"compare": home.time(f"compare {' '.join(names)} --out report")}


def reading(home: Home, scale: int, _: list[Path]) -> Seconds:
    """On the viewer benchmark's invented run."""
    invent(home.path / "run", STEPS * scale)
    rollouts = STEPS * scale * GROUPS * SIBLINGS

    def is_indexed() -> bool:
        time.sleep(0.5)  # It asks the file, since the viewer pauses its indexing for each request.
        for file in home.path.glob("cache/faraday/view/*.db"):
            with closing(sqlite3.connect(file)) as index, suppress(sqlite3.OperationalError):
                return index.execute("SELECT max(id) FROM rollouts").fetchone() == (rollouts,)
        return False

    return {"export": home.time("export run --out dataset"), "index": home.time("view run", is_indexed)}


def building(home: Home, scale: int, papers: list[Path]) -> Seconds:
    if len(papers) < PAPERS * scale:
        print(f"`tasks build` is left out, since --papers has fewer than {PAPERS * scale} PDFs.")
        return {}
    (home.path / "papers").mkdir()
    for paper in papers[: PAPERS * scale]:
        shutil.copy(paper, home.path / "papers")
    return {"tasks build": home.time("tasks build papers --out tasks")}


def readme(home: Home, scale: int, _: list[Path]) -> Seconds:
    return {"README run": home.time(f"train {LAPTOP}")} if scale == 1 else {}


def main() -> None:
    parts = {part.__name__: part for part in (starting, resuming, comparing, reading, building, readme)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--papers", nargs="+", type=Path, default=[], metavar="FOLDER", help="of PDFs")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-waits.json"))
    args = parser.parse_args()
    papers = [paper for folder in args.papers for paper in sorted(folder.glob("*.pdf"))]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done: dict[str, Seconds] = json.loads(args.out.read_text()) if args.out.exists() else {}
    figures: dict[str, Seconds] = {}
    for name, scale in ((name, scale) for name in args.only for scale in (1, 10)):
        if not done.get(key := f"{name} {scale}×"):
            with tempfile.TemporaryDirectory(prefix="faraday-bench-") as folder:
                done[key] = parts[name](Home(Path(folder)), scale, papers)
            write_atomically(args.out, json.dumps(done))
        for command, seconds in done[key].items():
            print(f"{command:12} {scale:2}× {seconds:7.1f} s", flush=True)
            figures.setdefault(command, {})[f"seconds_at_{scale}x"] = seconds
    args.out.unlink()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
