"""The hashes and draws that stored folders depend on. Each function gives some of them, by what was asked."""

import io
import re
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from faraday import shipped
from faraday.cli import main
from faraday.config.resolve import resolve
from faraday.envs.replication.task_set import load_tasks
from faraday.evaluation.rescoring import judge_name
from faraday.session.schedule import Schedule
from faraday.store.task import content_hash

_RECIPES = ["stage_i", "stage_ii", "stage_iii", "stage_iv", "stage_v"]
_RECIPES += ["ablation_no_coder", "ablation_uniform_credit"]
_PROFILES = ["laptop", "node", "paper", "two_gpus", "workstation"]
_CHANGES = ["seed=1 optim.lr=2e-4", "coder=codex judge=rubric run.max_usd=50", "coder=claude judge=single"]
_CHANGES += ["sandbox.internet=true", "sandbox.internet=false", "sandbox.blocked_hosts=[example.org]"]
_CHANGES += ["train.batch_minutes=600 tasks.path=tasks/mine", "coder=codex coder.max_usd=2 judge.samples=1"]


def _folder(command):
    """The name of the first default folder that a dry run mentions."""
    with redirect_stdout(printed := io.StringIO()):
        assert main([*command.split(), "--dry-run"]) == 0
    return re.search(r"/((?:runs|evaluations)/[^/\s]+)", printed.getvalue().replace(str(Path.cwd()), ""))[1]


def run_folders():
    commands = [f"train recipe={recipe} profile={profile}" for recipe in _RECIPES for profile in _PROFILES]
    commands += ["train recipe=stage_iv", "sweep recipe=stage_iii,stage_iv seed=0,1 profile=laptop"]
    commands += [f"train recipe=stage_iv profile={p} {c}" for p in ("laptop", "node") for c in _CHANGES]
    return {command: _folder(command) for command in commands}


def evaluation_folders():
    """A folder's name ends with the hash of the evaluation's identity."""
    start = "evaluate recipe=stage_iv tasks.path=builtin:practice"
    commands = [f"{start} agent=api profile={profile}" for profile in _PROFILES]
    commands += [f"{start} agent={agent} profile=workstation" for agent in ("codex", "claude")]
    commands += [f"{start} agent=api profile=workstation split=validation {c}" for c in _CHANGES[:6]]
    return {command: _folder(command) for command in commands}


def judge_names():
    """With a fixed prompt, since a judge whose shipped prompts have changed is rightly another judge."""
    Path("prompts").mkdir()
    Path("prompts/judge.md").write_text("Score it.\n")
    commands = [f"judge={judge}" for judge in ("rubric", "baseline", "single", "evidence")]
    commands += ["judge.samples=1 rubric.model=other", "judge.key_env=MY_KEY judge.price=[1,1,1]"]
    with patch.object(shipped, "JUDGE_PROMPTS", Path("prompts")):
        return {c: judge_name(resolve(["recipe=stage_iv", *c.split()])) for c in commands}


def content_hashes():
    tasks = load_tasks(shipped.PRACTICE_TASKS)
    return {"the practice set": content_hash(tasks)} | {task.id: content_hash([task]) for task in tasks[:2]}


def schedules():
    tasks, draws = [task for task in load_tasks(shipped.PRACTICE_TASKS) if task.split == "train"], {}
    for size, seed in [(2, 0), (3, 1), (5, 7)]:
        batches = map(Schedule(tasks, size, seed).batch, range(9))
        draws[f"{size} a batch, seed {seed}"] = [" ".join(task.id for task in batch) for batch in batches]
    return draws


KINDS = [run_folders, evaluation_folders, judge_names, content_hashes, schedules]


def pins():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return {kind.__name__: kind() for kind in KINDS}
