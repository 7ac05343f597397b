import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from faraday.analysis.candidates import TaskOrigin, TaskScores
from faraday.analysis.intervals import difference, mean, wins

SIMULATIONS = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/simulations.py"))
CHECKS = {check.name: check for check in SIMULATIONS["checks"]()}


def scores(*seeds, papers=None):
    """Each seed is a list of its tasks' scores."""
    origins = {str(task): TaskOrigin(str(paper)) for task, paper in enumerate(papers or range(len(seeds[0])))}
    return TaskScores([{str(t): [s] for t, s in enumerate(seed) if s is not None} for seed in seeds], origins)


def test_with_one_task_a_paper_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 9))
    found = difference(scores(a), scores(b))
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    assert found.standard_error == pytest.approx(stats.sem(a - b))


def test_copies_of_a_task_in_its_paper_narrow_nothing():
    once = [0.1, 0.5, 0.3, 0.8]
    copied = mean(scores(once * 6, papers=[0, 1, 2, 3] * 6))
    assert copied.interval == pytest.approx(mean(scores(once)).interval)
    assert (copied.tasks, copied.clusters) == (24, 4)


def test_seeds_that_shift_every_task_alike_give_welchs_interval():
    a, b = [0.5, 0.6, 0.8], [0.4, 0.42, 0.47]
    found = difference(scores(*([s] * 6 for s in a)), scores(*([s] * 6 for s in b)))
    assert found.interval == pytest.approx(
        tuple(stats.ttest_ind(a, b, equal_var=False).confidence_interval())
    )


def test_a_task_counts_once_however_many_rollouts_it_has():
    uneven = TaskScores([{"a": [1, 1, 1], "b": [0]}], {"a": TaskOrigin("p"), "b": TaskOrigin("q")})
    assert mean(uneven).value == 0.5


def test_a_mean_of_bounded_scores_has_a_bounded_interval():
    low, high = mean(scores([0.01, 0.02, 0.4])).interval
    assert 0 < low < 0.143 < high < 1
    assert mean(scores([1, 2, 40])).interval[0] < 0


def test_what_cannot_be_measured_is_none():
    assert mean(scores([None])) is None
    assert mean(scores([0.5])).standard_error is None
    one_paper = mean(scores([0.2, 0.4], papers=[0, 0]))
    assert (one_paper.interval, one_paper.detectable, one_paper.beyond_noise) == (None, None, False)


def test_wins_leave_out_unscored_tasks_and_ignore_rounding():
    found = wins(scores([0.1 + 0.2, 0.9, 0.1, None]), scores([0.3, 0.5, 0.5, 0.5]))
    assert (*found, found.share) == (1, 1, 1, 1 / 3)


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("coverage: mean, 4 papers", 500),
        ("coverage: difference, 5 papers", 500),
        ("coverage: difference, 3 unlike seeds, 8 papers", 250),
        ("inversion: lower selected, noise 0", 2),
        ("inversion: lower selected, noise 0.02", 10),
        ("power: a drop of 0.086 in one slice of eight", 100),
        ("false alarms: eight slices", 150),
        ("false alarms: topic, era and dimension, 8 papers", 100),
    ],
)
def test_simulated_truth(name, trials):
    """The benchmark's checks on fewer trials, so with two standard errors of room."""
    check = CHECKS[name]
    low, high = (2 * (bound * (1 - bound) / trials) ** 0.5 for bound in (check.low, check.high))
    assert check.low - low <= check.share(trials) <= check.high + high
