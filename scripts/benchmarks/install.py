"""Does Faraday work when installed from its wheel, and from a git URL?

Each goes into a new environment, and trains briefly from an empty folder. The installed package holds the
practice tasks with their gold plots and experiments, so a sandbox then searches all its files for them.
The wheel also runs copies of the three examples of your own environment, algorithm and loop.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BRIEF = [
    *("train", "recipe=stage_iv", "profile=laptop", "run.dir=run", "train.steps=1", "eval.rollouts=1"),
    *("warm_start.steps=1", "warm_start.demonstrations=4", "rollout.turn_tokens=12"),
]
OWN_ENV = ["env=own_env.py:Sums", "profile=laptop", "train.steps=1", "eval.rollouts=0"]
OWN_ALGORITHM = [
    *("reward=own_algorithm.py:length_penalised", "advantage=own_algorithm.py:dr_grpo"),
    "loss=own_algorithm.py:gspo",
]
SEARCH = """
import asyncio
from faraday import shipped
from faraday.config.resolve import resolve
from faraday.gateway.sandboxes import node_sandboxes
from faraday.sandbox import scratch_folder

async def search():
    assert "site-packages" in shipped.ROOT.parts and any(shipped.PRACTICE_TASKS.glob("*/gold.png"))
    assert all((shipped.ROOT / name).is_dir() for name in ("recipes", "replica_tasks", "judges", "slurm"))
    with scratch_folder() as scratch:
        async with node_sandboxes(resolve(["recipe=run/config.yaml"]), scratch).fresh() as sandbox:
            secret = "-name gold.png -o -name episode.jsonl -o -name replica_tasks -o -name momentum-descent"
            command = f"find / -path /proc -prune -o '(' {secret} ')' -print 2>/dev/null"
            found = await sandbox.run(command, timeout=300)
    assert not found.timed_out and not found.output, found

asyncio.run(search())
"""


def check(source: str, folder: Path) -> None:
    """Install as a user would: by the package's own requirements, and not by the clone's pins."""
    (work := folder / "elsewhere").mkdir(parents=True)
    programs = folder / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "--quiet", source], check=True)
    subprocess.run([programs / "faraday", *BRIEF], cwd=work, check=True)
    subprocess.run(
        [programs / "python", "-m", "faraday.train", *BRIEF[1:], "--dry-run"], cwd=work, check=True
    )
    subprocess.run([programs / "python", "-c", SEARCH], cwd=work, check=True)


def check_examples(folder: Path) -> None:
    work, programs = folder / "elsewhere", folder / "venv" / "bin"
    for example in ROOT.glob("examples/own_*.py"):
        shutil.copy(example, work)
    for program, *words in (
        ["faraday", "train", *OWN_ENV, *OWN_ALGORITHM, "run.dir=algorithm"],
        ["python", "own_loop.py", *OWN_ENV, "run.dir=loop"],
        ["faraday", "evaluate", "checkpoint=loop", "eval.rollouts=1", "out=evaluation"],
        ["faraday", "export", "loop", "--out", "dataset"],
    ):
        subprocess.run([programs / program, *words], cwd=work, check=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True
        )
        (wheel,) = folder.glob("*.whl")
        check(str(wheel), folder / "wheel")
        check_examples(folder / "wheel")
        check(f"git+{ROOT.as_uri()}", folder / "git")
        print(
            json.dumps(
                {
                    "wheel": "works",
                    "examples": "work",
                    "git": "works",
                    "wheel_mb": round(wheel.stat().st_size / 1e6, 2),
                }
            )
        )


if __name__ == "__main__":
    main()
