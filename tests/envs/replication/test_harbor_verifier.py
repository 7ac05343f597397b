"""An exported task's own scripts, run as Harbor would. Bubblewrap stands in for the verifier's container."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from faraday import shipped
from faraday.config.resolve import resolve
from faraday.envs.replication.harbor_export import verifier
from faraday.envs.replication.harbor_export.export import export_tasks
from faraday.envs.replication.harbor_export.images import JUDGE_PACKAGES
from faraday.envs.replication.harbor_export.trajectory import read_turns
from faraday.envs.replication.task_set import load_tasks
from faraday.sandbox.identity import spare_ids
from faraday.store.verdict import DIMENSIONS
from tests.support.model_server import Fail, ModelServer, Say
from tests.support.scripted_provider import KEY, judge

TRAJECTORY = {
    "schema_version": "ATIF-v1.6",
    "steps": [
        {"step_id": 1, "source": "user", "message": "Go.", "timestamp": "2026-01-01T00:00:00Z"},
        {
            "step_id": 2,
            "source": "agent",
            "timestamp": "2026-01-01T00:03:00Z",
            "message": [{"type": "text", "text": "I will look."}],
            "reasoning_content": "A private doubt.",
            "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "ls -l"}}],
            "observation": {"results": [{"source_call_id": "1", "content": "total 42"}]},
        },
        {"step_id": 3, "source": "agent", "message": "Done."},
    ],
}
SOLVE = "/solution/solve.sh"
# It stops the experiment unless all that it tries is refused.
PRYING = """\
import os, subprocess
assert os.getuid() != 0 and "OPENAI_API_KEY" not in os.environ
for command in ["ls /tests", "cat /tests/task/gold.png", "echo 1 > /logs/verifier/reward.txt", "kill -0 $P"]:
    assert subprocess.run(command, shell=True, env={"P": str(os.getppid())}).returncode, command
subprocess.Popen(["sleep", "1000"], start_new_session=True)
"""


class Trial:
    def __init__(self, folder, *words, task="double-q", tasks="builtin:practice"):
        if not (spare_ids() and shutil.which("bwrap")):
            pytest.skip("the verifier needs root")
        settings = resolve(["recipe=stage_iv", "profile=workstation", f"tasks.path={tasks}", *words])
        export_tasks(settings, [t for t in load_tasks(settings.tasks.folder) if t.id == task], folder / "out")
        self.task, self.logs = folder / "out" / task, folder / "logs"
        for name in ("agent", "verifier"):
            (self.logs / name).mkdir(parents=True)
        (self.logs / "verifier").chmod(0o777)

    def run(self, attempt, after="true", key=KEY):
        """The rewards of this attempt, which is a script, or None if there are none."""
        command = ["bwrap", "--unshare-pid", "--die-with-parent", "--cap-add", "ALL", "--proc", "/proc"]
        command += ["--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"]
        for folder in filter(
            Path.exists, map(Path, ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix))
        ):
            command += [word for parent in reversed(folder.parents[:-1]) for word in ("--dir", parent)]
            command += ["--ro-bind", folder, folder]
        command += ["--bind", self.logs, "/logs", "--ro-bind", self.task / "environment", "/environment"]
        command += ["--bind", self.task / "tests", "/tests", "--ro-bind", self.task / "solution", "/solution"]
        start = "cp -r /environment/workspace / && cd /workspace && git init --quiet"
        script = f"set -e; {start}; {attempt}; cd /tests; /tests/test.sh || true; {after}"
        env = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "GIT_CONFIG_GLOBAL": "/environment/gitconfig"}
        done = subprocess.run(
            [*command, "bash", "-c", script],
            env=env | {"OPENAI_API_KEY": key},
            capture_output=True,
            text=True,
        )
        self.output = done.stdout + done.stderr
        assert done.returncode == 0, self.output
        reward = self.logs / "verifier/reward.json"
        return json.loads(reward.read_text()) if reward.exists() else None


@pytest.mark.parametrize(("tasks", "task"), [("practice", "double-q"), ("false_claims", "double-q-b")])
def test_the_solution_scores_high(tmp_path, tasks, task):
    trial = Trial(tmp_path, "judge=evidence", "judge.samples=2", task=task, tasks=f"builtin:{tasks}")
    rewards = trial.run(f"./check_time.sh; {SOLVE}")
    assert list(rewards or ()) == ["reward", *DIMENSIONS], trial.output
    assert rewards["reward"] == pytest.approx(sum(rewards[name] for name in DIMENSIONS) / 5)
    assert rewards["reward"] > 0.9 and re.search("at least (59|60) min", trial.output)


@pytest.mark.parametrize("attempt", ["true", "rm -r /workspace", "ln -s /tests/task/gold.png plot.png"])
def test_an_attempt_with_no_work_scores_0(tmp_path, attempt):
    trial = Trial(tmp_path, "judge=evidence", "judge.samples=1")
    assert trial.run(attempt) == dict.fromkeys(["reward", *DIMENSIONS], 0), trial.output


def test_the_code_that_runs_again_reaches_neither_the_tests_nor_the_reward(tmp_path):
    trial = Trial(tmp_path, "judge=evidence", "judge.samples=1")
    (trial.task / "solution/prying.py").write_text(PRYING)
    attempt = f"{SOLVE}; cat /solution/prying.py /solution/run.py > run.py; git commit -qam Pry"
    rewards = trial.run(attempt, after="! grep -qsa '^sleep' /proc/*/cmdline")
    assert rewards["reward"] > 0.9 and not (trial.logs / "verifier/reward.txt").exists()


def single(tmp_path, server):
    shutil.copytree(shipped.PRACTICE_TASKS, tmp_path / "set")
    (tmp_path / "set/double-q/rubric.md").write_text("Look for the gamble.")
    words = ["judge=single", "judge.samples=1", "api.patience_minutes=0.001"]
    words += [f"judge.endpoint={server.url}", "judge.key_env=OPENAI_API_KEY"]
    return Trial(tmp_path, *words, tasks=tmp_path / "set")


def test_the_model_judge_gets_the_work_the_rubric_and_the_trajectory(tmp_path):
    with ModelServer(lambda request: judge(request, 0.75), key=KEY) as server:
        trial = single(tmp_path, server)
        (trial.logs / "agent/trajectory.json").write_text(json.dumps(TRAJECTORY))
        rewards = trial.run(f"{SOLVE}; echo '# hidden here' >> check_time.sh")
    assert rewards == dict.fromkeys(["reward", *DIMENSIONS], 0.75), trial.output
    (request,) = server.requests
    shown = json.dumps(request.body)
    for words in (
        "after 2 turns and 3.0 minutes",
        "ls -l",
        "total 42",
        "Look for the gamble.",
        "hidden here",
    ):
        assert words in shown
    assert "Run the experiment, and write it up" in shown and "private doubt" not in shown
    assert len(request.images) == 2 and "We kept no network log" in shown
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(("answer", "key"), [(Fail(500), KEY), (Say("{}"), "wrong"), (Say("{}"), "")])
def test_an_outage_or_a_bad_key_gives_no_reward(tmp_path, answer, key):
    with ModelServer(lambda request: answer, key=KEY) as server:
        trial = single(tmp_path, server)
        assert trial.run("true", key=key) is None and "No reward: " in trial.output


def test_breaking_the_judge_scores_0(tmp_path):
    with ModelServer(lambda request: Say("No verdict."), key=KEY) as server:
        assert single(tmp_path, server).run("true")["reward"] == 0


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"steps": []}', b'{"steps": [{"source": 1}]}'])
def test_a_bad_trajectory_is_a_missing_one(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    assert read_turns(tmp_path / "bad.json") == read_turns(tmp_path / "missing.json") != []


def test_the_verifiers_image_has_every_package_that_it_imports():
    installed, unseen = set(), list(JUDGE_PACKAGES)
    while unseen:
        if (name := canonicalize_name(unseen.pop())) not in installed:
            installed.add(name)
            wanted = map(Requirement, requires(name) or ())
            unseen += [each.name for each in wanted if not each.marker or each.marker.evaluate({"extra": ""})]
    program = (
        f"import sys; old = set(sys.modules); import {verifier.__name__}; print(*sys.modules.keys() - old)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    owners = packages_distributions()
    imported = {canonicalize_name(name) for module in modules for name in owners.get(module, ())}
    assert imported - {"faraday"} <= installed and not {"torch", "ray"} & installed
