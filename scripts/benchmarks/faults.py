"""Kill a real run's processes at random moments with SIGKILL, and check that it lost and repeated nothing.

The victims are the driver, the rollout worker, the sampler, a rank of the trainer and a sandbox, in equal
shares. Whenever the driver ends, the same command is run again. Settings after the options go to the run.
"""

import argparse
import json
import random
import subprocess
import sys
import tarfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from safetensors import safe_open

from faraday.config.resolve import read_settings
from faraday.envs.replication.task_set import load_tasks
from faraday.session.schedule import Schedule
from faraday.store.ownership import unused_path
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import RunFolder

VICTIMS = ["driver", "rollout worker", "sampler", "trainer", "sandbox"]
SETTINGS = ["recipe=stage_iv", "profile=laptop", "train.steps=8", "eval.rollouts=0"]


class Witness:
    """It reads the run again and again. Whatever was once finished must never change."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.seen: dict[tuple[str, Path, object], object] = {}
        self.remade: set[tuple[str, Path, object]] = set()
        self._stamps: dict[Path, tuple[int, int]] = {}

    def look(self) -> None:
        for step in self.run.metrics():
            self._note("step", self.run.path, step["step"], step)
        for path in self.run.path.glob("rollouts/*/*/*/*/*.json*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                if self._stamps.get(path) != (stamp := (status.st_mtime_ns, status.st_size)):
                    self._stamps[path] = stamp
                    self._read(path, stamp)

    def _read(self, path: Path, stamp: object) -> None:
        if path.name == "episode.jsonl":
            # A turn holds its time to the microsecond, so one that is made again differs.
            for number, line in enumerate(path.read_bytes().splitlines(keepends=True)):
                if line.startswith(b'{"kind":"turn"') and line.endswith(b"\n"):
                    self._note("turn", path, number, line)
        elif path.name == "verdicts.json":  # the evidence judge would give the same again
            self._note("verdict", path, 0, stamp)

    def _note(self, kind: str, path: Path, number: object, content: object) -> None:
        if self.seen.setdefault((kind, path, number), content) != content:
            self.remade.add((kind, path, number))


class Trial:
    """A training command, which is given again whenever it ends early."""

    def __init__(self, out: Path, words: list[str]) -> None:
        self.run, self.scratch, self.log = RunFolder(out / "run"), out / "disk", out / "log.txt"
        self._argv = [sys.executable, "-m", "faraday.train", *words]
        self._argv += [f"run.dir={self.run.path}", f"run.scratch={self.scratch}"]
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.witness, self.starts, self.stops = Witness(self.run), 0, 0
        self.everyone: set[psutil.Process] = set()
        self._start()

    def _start(self) -> None:
        self.starts += 1
        with self.log.open("a") as log:
            self.driver = subprocess.Popen(self._argv, stdout=log, stderr=log, start_new_session=True)

    def tick(self) -> bool:
        """Whether the run goes on."""
        self.witness.look()
        self.everyone |= set(self.family())
        if (code := self.driver.poll()) == 0:
            return False
        if code is not None:
            self.stops += code > 0
            if self.stops > 20:
                sys.exit(f"The run keeps stopping. See {self.log}")
            self._start()
        time.sleep(0.2)
        return True

    def find(self, victim: str) -> list[psutil.Process]:
        if victim == "driver":
            return [psutil.Process(self.driver.pid)]
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                if process.name() == "bwrap" if victim == "sandbox" else is_actor(process, victim):
                    found.append(process)
        return found

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.driver.pid).children(recursive=True)
        return []


def is_actor(process: psutil.Process, role: str) -> bool:
    return "".join(process.cmdline()).startswith(f"ray::{role.title().replace(' ', '')}")


def torment(trial: Trial, kills: int, most_seconds: float, chance: random.Random) -> Counter[str]:
    """Each kill waits for some new turn, verdict or step, and then for a random time."""
    victims: list[str] = []
    for _ in range(0, kills, len(VICTIMS)):
        victims += chance.sample(VICTIMS, len(VICTIMS))
    done: Counter[str] = Counter()
    for victim in victims[:kills]:
        known, due = len(trial.witness.seen), None
        while trial.tick():
            if due is None and len(trial.witness.seen) > known:
                due = time.monotonic() + chance.uniform(0, most_seconds)
            if due and time.monotonic() > due and (found := trial.find(victim)):
                with suppress(psutil.NoSuchProcess):
                    chance.choice(found).kill()
                    done[victim] += 1
                    print(f"Killed: {victim}, after step {len(trial.run.metrics())}", flush=True)
                    break
    while trial.tick():
        pass
    return done


def unreadable(folder: Path) -> list[str]:
    faults = []
    for path in filter(Path.is_file, folder.rglob("*")):
        try:
            if path.name.endswith(".draft") or path.parent.name.endswith(".draft"):
                raise ValueError("it was left unfinished")
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.suffix == ".jsonl":
                list(map(json.loads, path.read_bytes().splitlines()))
            elif path.suffix == ".safetensors":
                safe_open(path, framework="np").keys()
            elif path.suffix == ".gz":
                with tarfile.open(path) as archive:
                    archive.getmembers()
        except Exception as error:
            faults.append(f"{path}: {error}")
    return faults


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def damage(trial: Trial) -> dict[str, object]:
    """Each is true or empty if all is well."""
    settings, steps = read_settings(trial.run.config), trial.run.metrics()
    tasks = [task for task in load_tasks(settings.tasks.folder) if task.split == "train"]
    schedule = Schedule(tasks, settings.train.tasks_per_step, settings.seed)
    trained = [{key.partition("/")[2] for key in step if key.startswith("task_reward/")} for step in steps]
    folders = find_rollouts(trial.run.path)
    episodes = [folder.read().episode for folder in folders]
    remade = Counter(kind for kind, _, _ in trial.witness.remade)
    return {
        "steps_logged_once": [step["step"] for step in steps] == list(range(1, settings.train.steps + 1))
        and not remade["step"],
        "tasks_trained_once": trained == [{task.id for task in schedule.batch(n)} for n in range(len(steps))],
        "rollouts_without_verdict": sum(step["rollouts/failed"] for step in steps),
        "episodes_lost_to_a_sandbox": sum(not e or e.ending == "sandbox_lost" for e in episodes),
        "turns_made_again": remade["turn"],
        "verdicts_made_again": remade["verdict"],
        "unreadable_files": unreadable(trial.run.path),
        "surviving_processes": [process.pid for process in trial.everyone if is_alive(process)],
        "left_on_scratch": [path.name for path in trial.scratch.iterdir()],
    }


def all_well(found: dict[str, object]) -> bool:
    return all(value if isinstance(value, bool) else not value for value in found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-faults"), help="numbered if it exists")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=8, help="the longest wait before a kill")
    parser.add_argument("--seed", type=int, default=0, help="of the victims' order and the waits")
    args = parser.parse_intermixed_args()
    began, trial = time.monotonic(), Trial(unused_path(args.out.absolute()), SETTINGS + args.settings)
    try:
        kills = torment(trial, args.kills, args.seconds, random.Random(args.seed))
    finally:
        trial.driver.kill()
    found, folders = damage(trial), find_rollouts(trial.run.path)
    passed = kills.total() == args.kills and all_well(found)
    counts = {
        "kills": kills,
        "starts": trial.starts,
        "stops_by_itself": trial.stops,
        "rollouts": len(folders),
        "episodes_resumed": sum(bool(e and e.resumed) for e in (folder.read().episode for folder in folders)),
        "most_files_in_a_rollout": max(len(list(folder.path.iterdir())) for folder in folders),
        "minutes": round((time.monotonic() - began) / 60, 1),
    }
    print(json.dumps(counts | found | {"passed": passed}))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
