"""Are the intervals and the audit right? Runs them on simulated scores whose truth is known.

Each line is the share of seeded trials in which something happened, and the range that it must lie in.
"""

import argparse
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from faraday.analysis.audit import audit, effects
from faraday.analysis.candidates import Candidate, Slice, TaskOrigin, TaskScores
from faraday.analysis.intervals import Estimate, Floats, difference, mean
from faraday.analysis.score_table import Score, tabulate
from faraday.store.verdict import DIMENSIONS

# A rollout's score is the logistic function of a level plus normal effects, so it is bounded and skewed.
# These are the effects' standard deviations. A task's difficulty is common to the candidates; fit is not.
LEVEL, LEAD = -1.2, 0.3
PAPER_DIFFICULTY, TASK_DIFFICULTY, PAPER_FIT, LUCK = 0.5, 0.5, 0.25, 0.5


class Check(NamedTuple):
    name: str
    trial: Callable[[Generator], float]
    low: float = 0
    high: float = 1

    def share(self, trials: int) -> float:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return sum(self.trial(rng) for _ in range(trials)) / trials


class Tasks:
    """Papers with 1 to 13 tasks each."""

    def __init__(self, rng: Generator, papers: int) -> None:
        self.rng, self.papers = rng, papers
        self.paper = np.repeat(np.arange(papers), rng.integers(1, 14, papers))
        self.origins = {str(task): TaskOrigin(str(paper)) for task, paper in enumerate(self.paper)}
        self.difficulty = self.by_paper(PAPER_DIFFICULTY) + self.by_task(TASK_DIFFICULTY)

    def by_paper(self, spread: float) -> Floats:
        return self.rng.normal(0, spread, self.papers)[self.paper]

    def by_task(self, spread: float) -> Floats:
        return self.rng.normal(0, spread, len(self.paper))

    def played(self, level: float, seeds: int = 1, seed_spread: float = 0) -> TaskScores:
        expected = level + self.difficulty + self.by_paper(PAPER_FIT)
        shifts = self.rng.normal(0, seed_spread, seeds)
        return self.scores([expit(expected + shift + self.by_task(LUCK)) for shift in shifts])

    def scores(self, seeds: list[Floats]) -> TaskScores:
        return TaskScores(
            [{str(t): [s] for t, s in enumerate(seed.tolist())} for seed in seeds], self.origins
        )


@cache
def true_mean(level: float, seed_spread: float = 0) -> float:
    spread = np.linalg.norm([PAPER_DIFFICULTY, TASK_DIFFICULTY, PAPER_FIT, LUCK, seed_spread])
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    return float(np.average(expit(level + spread * points), weights=weights))


def covers(estimate: Estimate | None, truth: float) -> bool:
    assert estimate
    assert estimate.interval
    return estimate.interval[0] <= truth <= estimate.interval[1]


def mean_covered(rng: Generator, papers: int) -> bool:
    return covers(mean(Tasks(rng, papers).played(LEVEL)), true_mean(LEVEL))


def difference_covered(rng: Generator, papers: int, seeds: int = 1, spread: float = 0) -> bool:
    tasks = Tasks(rng, papers)
    found = difference(tasks.played(LEVEL + LEAD, seeds, spread), tasks.played(LEVEL, seeds, spread))
    return covers(found, true_mean(LEVEL + LEAD, spread) - true_mean(LEVEL, spread))


def detectable_is_detected(rng: Generator) -> bool:
    """One experiment names the smallest detectable difference. Does the next find one of that size?"""
    first, second = (difference(t.played(LEVEL), t.played(LEVEL)) for t in (Tasks(rng, 30), Tasks(rng, 30)))
    assert first and first.detectable and second and second.noise
    return second.value + first.detectable > second.noise.half_width()


def eight_slices(rng: Generator, noise: float, **shifts: tuple[float, float]) -> list[Candidate]:
    """Ten tasks a slice. Each candidate moves the first slice by one amount, and the others by another."""
    base = rng.uniform(0.5, 0.8, (8, 10))
    grids = {"baseline": base + 0.66 - base.mean()}
    for name, (first, others) in shifts.items():
        grids[name] = (
            grids["baseline"] + np.array([[first]] + [[others]] * 7) + rng.normal(0, noise, base.shape)
        )
    return tabulate(
        Score(name, f"{part}.{task}", str(part), float(score))
        for name, grid in grids.items()
        for (part, task), score in np.ndenumerate(grid)
    )


def lower_scorer_selected(rng: Generator, noise: float) -> bool:
    """The published means are 0.6774 and 0.6767, and one slice loses 0.086 and 0.004. The rest is ours."""
    higher, lower = ((-loss, (8 * (m - 0.66) + loss) / 7) for m, loss in ((0.6774, 0.086), (0.6767, 0.004)))
    return audit(eight_slices(rng, noise, higher=higher, lower=lower)).selected == "lower"


def harmed(baseline: Candidate, candidate: Candidate) -> list[str]:
    return [effect.slice.value for effect in effects(candidate, baseline) if effect.change == "hurts"]


def drop_caught(rng: Generator) -> bool:
    return "0" in harmed(*eight_slices(rng, 0.05, candidate=(-0.086, 0)))


def false_alarm(rng: Generator) -> bool:
    return bool(harmed(*eight_slices(rng, 0.05, candidate=(0, 0))))


def false_alarm_on_papers(rng: Generator, papers: int) -> bool:
    """Two equal candidates, audited by six topics, four eras and the five dimensions at once."""
    tasks, members = Tasks(rng, papers), dict[Slice, list[str]]()
    for feature, values in (("topic", 6), ("era", 4)):
        for task, value in enumerate(rng.integers(values, size=papers)[tasks.paper]):
            members.setdefault(Slice(feature, str(value)), []).append(str(task))

    def candidate() -> Candidate:
        common = LEVEL + tasks.difficulty + tasks.by_paper(PAPER_FIT) + tasks.by_task(LUCK)
        parts = {name: expit(common + tasks.by_task(LUCK)) for name in DIMENSIONS}
        scores = tasks.scores([np.mean(list(parts.values()), axis=0)])
        slices = {part: scores.only(own) for part, own in members.items()}
        slices |= {Slice("dimension", name): tasks.scores([part]) for name, part in parts.items()}
        return Candidate("", scores, slices, len(common))

    return bool(harmed(candidate(), candidate()))


def checks() -> Iterator[Check]:
    for papers in (4, 5, 8, 30):
        for what, trial in (
            ("mean", partial(mean_covered, papers=papers)),
            ("difference", partial(difference_covered, papers=papers)),
            ("difference, 3 like seeds", partial(difference_covered, papers=papers, seeds=3)),
            ("difference, 3 unlike seeds", partial(difference_covered, papers=papers, seeds=3, spread=0.3)),
        ):
            yield Check(f"coverage: {what}, {papers} papers", trial, 0.93, 0.97)
    yield Check("the smallest detectable difference is detected", detectable_is_detected, 0.75, 0.85)
    for noise, least in ((0, 1), (0.02, 0.95), (0.05, 0.8)):
        yield Check(
            f"inversion: lower selected, noise {noise}", partial(lower_scorer_selected, noise=noise), least
        )
    yield Check("power: a drop of 0.086 in one slice of eight", drop_caught, low=0.8)
    yield Check("false alarms: eight slices", false_alarm, high=0.05)
    for papers in (4, 8, 30):
        trial = partial(false_alarm_on_papers, papers=papers)
        yield Check(f"false alarms: topic, era and dimension, {papers} papers", trial, high=0.05)


def main() -> int:
    import judge_noise  # beside this file, so it's found only when this is run as a script

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the checks with this in their name")
    args = parser.parse_args()
    missed = 0
    for check in [*checks(), *map(Check._make, judge_noise.checks())]:
        if args.only in check.name:
            share = check.share(args.trials)
            missed += not (met := check.low <= share <= check.high)
            target = f"{check.low:.0%} to {check.high:.0%}"
            print(f"{check.name:56}{share:7.1%}  {target:13}{'' if met else 'MISSED'}".rstrip(), flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
