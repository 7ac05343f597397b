"""One real run's held-out scores, through an outage of its judge and then an edit to it."""

import json
import shutil

import pytest

from tests.support.command import Command
from tests.support.flaky_judge import write_judge
from tests.support.tiny_run import TINY, tiny_home

pytestmark = pytest.mark.training

TRAIN = ["train", "recipe=stage_iv", *TINY, "run.dir=run", "judge=mine.py:Flaky", "judge.samples=1"]
TRAIN += ["warm_start.steps=0", "rollout.turn_tokens=4", "eval.rollouts=1"]
TRAIN += ["train.steps=1", "train.tasks_per_step=1"]
EASY, HARD = ["langevin-splitting", "milstein-growth"], ["parallel-tempering", "verlet-energy"]


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def episodes(run):
    return {file.relative_to(run): file.read_bytes() for file in run.glob("rollouts/*/*/*/*/episode.jsonl")}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """After each of three commands: what it printed, and a copy of the run."""
    home = tiny_home(tmp_path_factory)

    def train(name):
        output = Command(home, *TRAIN).output()
        return output, shutil.copytree(home / "run", home / name, ignore=shutil.ignore_patterns("*.safet*"))

    write_judge(home, 0.8, dict.fromkeys(HARD, 0.1))
    (home / "faults.json").write_text(json.dumps(dict.fromkeys(HARD, "outage")))
    outage = train("outage")
    (home / "faults.json").unlink()
    resumed = train("resumed")
    write_judge(home, 0.9)
    return outage, resumed, train("edited")


def test_a_score_that_lacks_verdicts_gives_their_count_and_the_worst_and_best_case(training):
    output, run = training[0]
    for label in ("before: ", "after:  "):
        (line,) = [line for line in output.splitlines() if line.startswith(f"Held-out score {label}")]
        assert line.endswith("but no verdict for 2 of 4 rollouts: worst case 0.400, best case 0.900")
    assert [sorted(score["by_task"]) for score in lines(run / "held_out.jsonl")] == [EASY, EASY]


def test_the_same_command_completes_both_scores_and_plays_nothing_again(training):
    output, run = training[1]
    assert "before: 0.450" in output and "after:  0.450" in output and "no verdict" not in output
    scores = lines(run / "held_out.jsonl")
    assert [(s["step"], s["failed"], sorted(s["by_task"])) for s in scores] == [
        (step, 0, EASY + HARD) for step in (0, 1)
    ]
    assert episodes(run) == episodes(training[0][1])


def test_after_an_edit_to_the_judge_both_scores_are_the_new_ones(training):
    output, run = training[2]
    assert "before: 0.900" in output and "after:  0.900" in output
    assert "The judge changed after step 1 (mine.py or marks.py)" in output
    assert [version["step"] for version in lines(run / "judges.jsonl")] == [0, 1]
    assert [score["mean"] for score in lines(run / "held_out.judge-1.jsonl")] == pytest.approx([0.45] * 2)
    assert episodes(run) == episodes(training[0][1])
    assert lines(run / "metrics.jsonl") == lines(training[0][1] / "metrics.jsonl")
