"""Each fault is planted in a run that is otherwise healthy."""

import random

import pytest

from faraday.store.episode import Ending
from faraday.viewer.diagnosis import diagnose, reward_trend
from faraday.viewer.sources import one_run
from tests.support.invented_run import InventedRun


def told(run):
    diagnosis = diagnose(one_run(run.path), run.folder.metrics())
    return diagnosis.direction, {cause.title: f"{cause.evidence} {cause.fix}" for cause in diagnosis.causes}


@pytest.mark.parametrize(
    ("fault", "title", "words"),
    [
        ({"spread": 0, "noise": 0}, "Tied groups", "In 100% of groups"),
        ({"level": lambda step: -1}, "Tied groups", "warm start"),
        ({"level": lambda step: 2}, "Tied groups", "harder"),
        ({"spread": 0.02, "noise": 0.2}, "Noise above signal", "judge.samples from 3"),
        ({"ending": Ending.CONTEXT_FULL}, "Truncation", "rollout.context_tokens"),
        ({"ending": Ending.OUT_OF_TIME}, "Truncation", "rollout.minutes"),
        ({"metrics": {"policy/kl": 1e-7}}, "An adapter that doesn't move", "1e-07"),
        ({"metrics": {"optim/grad_norm": 0}}, "An adapter that doesn't move", "Every gradient is zero"),
        ({"metrics": {"optim/skipped": 1}}, "An adapter that doesn't move", "changed nothing"),
        ({"metrics": {"icepop/masked_fraction": 0.5}}, "Tokens that give no gradient", "51%"),
        ({"metrics": {"rollouts/failed": 8}}, "Failed rollouts", "50%"),
    ],
)
def test_a_planted_fault_is_named_and_nothing_else(run, fault, title, words):
    direction, causes = told(run.train(10, **fault))
    assert direction == "flat" and list(causes) == [title] and words in causes[title]


def test_a_tiny_rate_is_named_though_the_run_began_far_from_its_base(tmp_path):
    _, causes = told(InventedRun(tmp_path / "run", "optim.lr=1e-9").train(10))
    assert list(causes) == ["An adapter that doesn't move"]


def test_a_collapse_is_named(run):
    run.train(14).train(3, metrics={"sampler/js_divergence": 0.1})
    assert list(told(run)[1]) == ["The collapse alarm"]


@pytest.mark.parametrize(
    ("steps", "level", "direction"),
    [
        (3, lambda step: 0.5, "early"),
        (10, lambda step: 0.5, "flat"),
        (10, lambda step: 0.2 + step / 20, "rising"),
        (20, lambda step: 0.2 + min(step, 8) / 16, "level"),
        (20, lambda step: 0.8 - abs(step - 11) / 18, "falling"),
    ],
)
def test_a_healthy_run_gets_its_direction_and_no_cause(run, steps, level, direction):
    assert told(run.train(steps, level)) == (direction, {})


def test_a_steady_rise_is_not_called_level_for_its_noise(run):
    assert told(run.train(16, lambda step: 0.3 + step / 50, spread=0.25))[0] == "rising"


def test_a_fault_that_is_over_is_not_named(run):
    assert told(run.train(10, spread=0, noise=0).train(10))[1] == {}


def test_easy_tasks_that_come_late_are_not_taken_for_learning():
    tasks = [0, 0, 1, 0, 1, 1, 2, 1, 2, 2, 3, 2, 3, 3]
    history = [{"step": n, f"task_reward/{task}": task / 4} for n, task in enumerate(tasks, 1)]
    assert reward_trend(history).direction == "flat"


def test_luck_is_seldom_taken_for_a_trend():
    luck = random.Random(0)

    def history():
        steps = [(step, luck.sample(range(8), 2)) for step in range(1, 17)]
        return [{"step": n} | {f"task_reward/{t}": luck.gauss(t / 10, 0.1) for t in ts} for n, ts in steps]

    assert 8 <= sum(reward_trend(history()).direction != "flat" for _ in range(400)) <= 32
