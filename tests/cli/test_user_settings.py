"""Every command that takes settings also takes those of a user's environment and functions."""

import pytest
import yaml

from faraday.cli import main

SOURCE = """
from dataclasses import dataclass

from faraday.parts import Env, Task


@dataclass
class Echo(Env[Task]):
    limit: int = 100

    def tasks(self):
        return [Task(id=f"t{n}", split="train" if n else "test") for n in range(self.limit)]

    def prompt(self, task):
        return f"Repeat {task.id}."

    async def score(self, submission, sitting):
        return {"correct": submission.answer == submission.task.id}


def scaled(rollout, x: float = 1.0):
    return x
"""
OWN = ["env=mine.py:Echo", "profile=laptop", "reward=mine.py:scaled"]
COMMANDS = [["train"], ["doctor"], ["evaluate", "agent=base"]]


@pytest.fixture(autouse=True)
def own_file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_environment_needs_no_recipe_and_brings_its_settings(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*command, *OWN, "env.limit=50", "--dry-run", "reward.x=2"]) == 0
    settings = yaml.safe_load(capsys.readouterr().out)
    assert (settings["env"]["limit"], settings["reward"]["x"]) == (50, 2)


@pytest.mark.parametrize("command", [*COMMANDS, ["sweep"]])
def test_a_setting_that_the_function_lacks_is_refused(faraday, command):
    assert "takes reward.x" in faraday(*command, *OWN, "reward.y=2", "--dry-run", code=1)


def test_a_sweep_varies_them(faraday):
    _, *runs = faraday("sweep", *OWN, "env.limit=50,60", "reward.x=1,2", "--dry-run").splitlines()
    values = [f"env.limit={limit} reward.x={x}" for limit in (50, 60) for x in (1, 2)]
    assert [run.split("  ")[1] for run in runs] == values


def test_doctor_checks_training_on_the_environment(faraday):
    assert "\nReady to train.\n" in faraday("doctor", *OWN, "env.limit=50")
