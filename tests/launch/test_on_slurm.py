"""Real sweeps on Debian's SLURM: two jobs that share both nodes, and are both requeued in mid-episode."""

import json
import re
import shutil

import pytest

from faraday import shipped
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import RunFolder
from faraday.store.sweep_folder import SweepFolder
from tests.support.command import Command
from tests.support.model_server import ModelServer, Say
from tests.support.scripted_provider import KEY
from tests.support.slurm import ADDRESSES, two_node_cluster, until
from tests.support.tiny_run import TINY, tiny_home

pytestmark = [pytest.mark.slurm, pytest.mark.training]

FOLDER = 'my "sweep\'s" 100% $HOME'
# Each episode's second command waits for as long as gate/hold exists.
CODER = """
from pathlib import Path

from faraday.envs.replication.practice.coder import PracticeCoder
from faraday.parts import Door

class Held(PracticeCoder):
    def door(self):
        return Door({"/gate": Path(__file__).parent / "gate"}, {"BASH_ENV": "/gate/wait.sh"})
"""
WAIT = """[[ -e run.py && $BASH_EXECUTION_STRING != command* ]] &&
while [ -e /gate/hold ]; do touch held; sleep 0.2; done"""
WORDS = """recipe=stage_iv seed=0,1 launcher=slurm launcher.nodes=2 coder=coder.py:Held train.steps=1
train.tasks_per_step=1 judge.samples=1 eval.rollouts=0 warm_start.episodes=episodes warm_start.steps=80
train.loop=own_loop.py:train"""


def lesson(task, methods):
    """Two silent commands, for the tiny model to learn by heart. A run that gave one would miss the gate."""
    messages = [
        {"role": "system", "content": "You are a researcher with tools."},
        {"role": "user", "content": f"Reproduce this figure. {task.caption}"},
    ]
    for command in (f"python coding_agent.py 'Run {methods}, tiny scale' &> log", "echo Ran > writeup.md"):
        call = {"function": {"name": "shell", "arguments": json.dumps({"command": command})}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "[ok]"}]
    messages.append({"role": "assistant", "content": "Done."})
    return json.dumps({"task_id": task.id, "messages": messages}) + "\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory, practice):
    folder = tiny_home(tmp_path_factory)
    (folder / "coder.py").write_text(CODER)
    shutil.copy(shipped.ROOT / "examples/own_loop.py", folder)
    (folder / "gate").mkdir()
    (folder / "gate/wait.sh").write_text(WAIT)
    (folder / "episodes").mkdir()
    tasks = [task for task in practice.values() if task.split == "train"]
    training_data = [lesson(task, methods) for task in tasks for methods in ("one method", "all methods")]
    (folder / "episodes/train.jsonl").write_text("".join(training_data))
    return folder


@pytest.fixture(scope="module")
def cluster():
    with two_node_cluster() as opened:
        yield opened


class RequeuedSweep:
    def __init__(self, home, cluster):
        self.sweep = SweepFolder(home / FOLDER)
        self.runs = [RunFolder(self.sweep.path / "runs" / f"seed_{seed}") for seed in (0, 1)]
        (home / "gate/hold").touch()
        words = [*TINY, *WORDS.split(), f"run.dir={FOLDER}", f"run.scratch={cluster.scratch}"]
        command = Command(home, "sweep", *words, f"launcher.directives=--comment={FOLDER}")
        try:
            self.tell(home, cluster, command)
        except Exception as error:
            error.add_note("\n".join(log.read_text() for log in [command.log, *self.sweep.logs.glob("*")]))
            error.add_note(cluster.clear())
            command.process.kill()
            raise

    def tell(self, home, cluster, command):
        def waits(run):
            assert command.process.poll() is None
            assert not run.metrics(), "no episode gave a second command"
            rollouts = find_rollouts(run.path)
            live_dirs = {
                folder.read_live_dir()
                for folder in rollouts
                if not (folder.read_verdicts() or folder.has_failed)
            }
            held = {cluster.scratch / mark.parts[-3] for mark in cluster.home.glob("disk-*/*/workspace/held")}
            return len(rollouts) == 4 and live_dirs and live_dirs <= held

        until(lambda: all(map(waits, self.runs)), 900)
        job = self.sweep.read().jobs[0].id
        self.comment = cluster.ask("squeue", "--noheader", f"--jobs={job}_0", "--format=%k")
        self.disks = {state_file.parts[-3] for state_file in cluster.home.glob("disk-*/*/bookmark.json")}
        self.rays = {
            (env["RAY_AUTH_TOKEN"], env["HOME"])
            for env in (process.environ() for process in cluster.processes("raylet"))
        }
        self.again = Command(home, "sweep", "resume", FOLDER, "--no-wait").output()

        cluster.ask("scontrol", "update", "PartitionName=usual", "State=DOWN")
        cluster.ask("scancel", "--batch", "--signal=USR1", f"{job}_0")
        cluster.ask("scontrol", "requeue", f"{job}_1")
        until(lambda: cluster.ask("squeue", "-h", "-r", "-o", "%T").split() == ["PENDING"] * 2)
        self.left = cluster.processes()
        self.unfinished = {
            folder: (folder.episode.read_bytes(), folder.snapshot.exists())
            for run in self.runs
            for folder in find_rollouts(run.path)
            if folder.snapshot.exists() or folder.read_live_dir()
        }
        self.left += cluster.home.glob("disk-*/*")
        (home / "gate/hold").unlink()
        cluster.ask("scontrol", "update", "PartitionName=usual", "State=UP")
        self.output = command.output()


@pytest.fixture(scope="module")
def requeued(home, cluster):
    return RequeuedSweep(home, cluster)


def test_it_ends_in_one_table_with_each_step_logged_once(requeued):
    header, *rows = requeued.output.splitlines()[-3:]
    assert header.split() == ["run", "state", "steps", "reward", "spent"]
    for seed, (row, run) in enumerate(zip(rows, requeued.runs, strict=True)):
        (step,) = run.metrics()
        assert row.split() == [f"seed_{seed}", "finished", "1/1", f"{step['reward/mean']:.3f}", "$0.00"]
        assert step["rollouts/judged"] == 4 and step["sampler/logprob_gap"] < 1e-3


def test_jobs_that_share_nodes_have_their_own_tokens_and_folders_and_use_both(requeued):
    assert len({token for token, _ in requeued.rays}) == 2 and len({home for _, home in requeued.rays}) == 4
    assert requeued.disks == {f"disk-{name}" for name in ADDRESSES}
    stored = b"".join(file.read_bytes() for file in requeued.sweep.path.rglob("*") if file.is_file())
    assert not any(token.encode() in stored for token, _ in requeued.rays)


def test_episodes_resume_from_their_snapshots_after_the_warning_and_after_a_forced_requeue(requeued):
    assert {folder.path.parents[4].name for folder in requeued.unfinished} == {"seed_0", "seed_1"}
    for folder, (before, has_snapshot) in requeued.unfinished.items():
        assert has_snapshot and before.count(b"\n") == 2 and folder.episode.read_bytes().startswith(before)
        rollout = folder.read()
        assert rollout.verdicts and rollout.episode.resumed == 1 and len(list(folder.path.iterdir())) < 10
    assert "Saved. Requeueing" in requeued.sweep.log("train", 0).read_text()
    assert all("start 2" in requeued.sweep.log("train", index).read_text() for index in (0, 1))


def test_nothing_is_left_on_the_nodes_by_a_requeue_or_by_the_sweep(requeued, cluster):
    assert requeued.left == [] and until(lambda: cluster.processes() == [], 30)
    assert list(cluster.home.glob("disk-*/*")) == []


def test_quotes_and_spaces_stay_text(requeued):
    assert requeued.comment == FOLDER


def test_resuming_submits_nothing_that_is_queued(requeued):
    assert "Job " not in requeued.again and len(requeued.sweep.read().jobs) == 1


def test_an_evaluation_follows_its_own_run_and_is_dropped_if_that_fails(requeued, home, cluster):
    stamp = requeued.runs[1].checkpoint(1) / "faraday.json"
    stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"model_hash": "another"}))
    words = ["train.steps=2", "sweep.evaluate=validation", "launcher.nodes=1"]
    output = Command(home, "sweep", "resume", FOLDER, *words).output(code=1)
    assert re.search(r"seed_1: .* is not the model that the run was trained on", output)
    done, failed = json.loads(Command(home, "sweep", "status", FOLDER, "--json").output())["runs"]
    assert (done["state"], done["step"], failed["state"], failed["evaluation"]) == (
        "finished",
        2,
        "failed",
        None,
    )
    assert f"{done['evaluation'][0]:.3f}" in output and not requeued.sweep.log("evaluate", 1).exists()


def test_a_cancelled_job_does_not_requeue_itself(home, cluster):
    words = ["recipe=stage_iv", *TINY, "launcher=slurm", "seed=0,1", "sweep.parallel=1", "run.dir=brief"]
    Command(home, "sweep", *words, "--no-wait").output()
    log = SweepFolder(home / "brief").log("train", 0)
    until(lambda: log.exists() and "start 1" in log.read_text())
    assert "JobArrayTaskLimit" in Command(home, "sweep", "status", "brief").output()
    Command(home, "sweep", "cancel", "brief").output()
    until(lambda: not cluster.ask("squeue", "--noheader"))
    assert "Requeueing" not in log.read_text() and until(lambda: cluster.processes() == [], 30)


def test_a_job_that_loses_a_nodes_ray_requeues_itself_once_for_each_step(home, cluster):
    words = ["recipe=stage_iv", *TINY, "launcher=slurm", "run.dir=unlucky"]
    Command(home, "sweep", *words, "--no-wait").output()
    log = SweepFolder(home / "unlucky").log("train", 0)
    for start in (1, 2):
        until(lambda: log.exists() and log.read_text().count("Model: ") == start)  # noqa: B023
        cluster.processes("raylet")[0].kill()
    until(lambda: not cluster.ask("squeue", "--noheader"))
    assert "second lost node since step 0" in Command(home, "sweep", "status", "unlucky").output()
    assert log.read_text().count("Requeueing") == 1 and until(lambda: cluster.processes() == [], 30)


def test_the_doctor_says_from_each_node_what_to_ask_the_administrator(home, cluster, monkeypatch):
    """The provider listens on the first node's loopback, so the second can't reach it."""
    with ModelServer(lambda request: Say("OK."), key=KEY) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        words = ["recipe=stage_iv", *TINY, "judge=single", "judge.overflow=cut", "launcher.nodes=2"]
        output = Command(home, "doctor", *words, "--submit").output(code=1)
    failed = re.findall(r"^FAIL +(n\d \w+) .* Ask the administrator for the proxy", output, re.MULTILINE)
    assert failed == ["n2 judge", "n2 rubric"] and "2 things to fix" in output
    assert output.count("an all-reduce over 2 nodes is right") == 2 and "10.77.0.1, 10.77.0.2" in output
