"""A mean over tasks, or a paired difference, with its noise.

Tasks of one cluster, such as a paper, aren't independent, and neither are the tasks of one training seed. So
the noise is measured between whole clusters (the CR2 variance, with Bell and McCaffrey's degrees of freedom),
the seeds add theirs, and the interval is Student's. A plain jackknife is too narrow when a few clusters
differ in size.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faraday.analysis.candidates import TaskScores

ALPHA = 0.05
POWER = 0.8
TIE = 1e-9  # scores closer than this differ by rounding alone

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Noise(NamedTuple):
    """An estimate's variance, and how well that is known."""

    variance: float
    degrees: float

    def half_width(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval that misses with probability `alpha`."""
        return _quantile(self.degrees, 1 - alpha / 2) * math.sqrt(self.variance)

    def detectable(self, alpha: float = ALPHA) -> float:
        """The true difference whose interval excludes zero in about `POWER` of experiments like this."""
        return self.half_width(alpha) + _quantile(self.degrees, POWER) * math.sqrt(self.variance)


@dataclass(frozen=True)
class Estimate:
    """A mean or a difference of means, with its uncertainty."""

    value: float
    standard_error: float | None  # over tasks, as the method reports it. None with one task
    noise: Noise | None  # over clusters and seeds. None with one cluster
    tasks: int
    clusters: int
    bounded: bool = False  # a mean of scores from 0 to 1

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. None if the noise can't be measured."""
        from scipy.special import expit, logit

        if self.noise is None:
            return None
        value, half_width = self.value, self.noise.half_width()
        if self.bounded and 0 < value < 1 and half_width > TIE:
            # Scores are skewed near a bound, and on the logit scale the interval leans with them.
            half_width /= value * (1 - value)
            return float(expit(logit(value) - half_width)), float(expit(logit(value) + half_width))
        return value - half_width, value + half_width

    @property
    def detectable(self) -> float | None:
        return self.noise.detectable() if self.noise else None

    @property
    def beyond_noise(self) -> bool:
        return self.noise is not None and abs(self.value) > self.noise.half_width() + TIE


class Wins(NamedTuple):
    won: int
    tied: int
    lost: int

    @property
    def share(self) -> float | None:
        """The share of the shared tasks that were won. A tie is not a win."""
        return self.won / sum(self) if sum(self) else None


def mean(scores: TaskScores) -> Estimate | None:
    """The mean over tasks. None if no task has a score."""
    return _estimate(scores.means, [scores], bounded=all(0 <= s <= 1 for s in scores.means.values()))


def difference(scores: TaskScores, baseline: TaskScores) -> Estimate | None:
    """`scores` minus `baseline`, on the identical tasks that both scored. None if there are none."""
    return _estimate(gaps(scores, baseline), [scores, baseline])


def wins(scores: TaskScores, baseline: TaskScores) -> Wins:
    each = gaps(scores, baseline).values()
    won, lost = sum(gap > TIE for gap in each), sum(gap < -TIE for gap in each)
    return Wins(won, len(each) - won - lost, lost)


def gaps(scores: TaskScores, baseline: TaskScores) -> dict[str, float]:
    """Each shared task's score minus the baseline's."""
    return {task: scores.means[task] - baseline.means[task] for task in scores.shared_with(baseline)}


def with_seeds(noise: Noise, sides: list[TaskScores], tasks: Collection[str]) -> Noise:
    """Add to the noise between clusters what other training seeds would add on these tasks."""
    if not (seeded := [found for side in sides if (found := _between_seeds(side, tasks))]):
        return noise
    total = sum(between.variance for between, _ in seeded)
    added = total - sum(counted for _, counted in seeded)
    if added <= TIE**2:
        return noise
    parts = [noise, *(Noise(between.variance * added / total, between.degrees) for between, _ in seeded)]
    variance = noise.variance + added
    return Noise(variance, 1 / sum((p.variance / variance) ** 2 / p.degrees for p in parts))  # Satterthwaite


def _estimate(
    by_task: dict[str, float], sides: list[TaskScores], *, bounded: bool = False
) -> Estimate | None:
    if not by_task:
        return None
    values, clusters = np.array(list(by_task.values())), _clusters(sides[0], by_task)
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    noise = with_seeds(_between_clusters(values, clusters), sides, by_task) if clusters.any() else None
    return Estimate(
        math.fsum(values) / len(values), error, noise, len(values), int(clusters.max()) + 1, bounded
    )


def _clusters(scores: TaskScores, tasks: Collection[str]) -> Indices:
    return np.unique([scores.origins[task].cluster for task in tasks], return_inverse=True)[1]


def _between_clusters(values: Floats, clusters: Indices) -> Noise:
    sizes = np.bincount(clusters)
    shares = sizes / len(values)
    residuals = np.bincount(clusters, values - values.mean()) / sizes
    # A large cluster draws the mean to itself, and so shrinks its residual.
    weights = shares**2 / (1 - shares)
    degrees = 1 / (shares @ shares + weights.sum() ** 2 - weights @ weights)
    return Noise(float(weights @ residuals**2), float(degrees))


def _between_seeds(scores: TaskScores, tasks: Collection[str]) -> tuple[Noise, float] | None:
    """The variance of the mean over seeds, and the part of it that the variance between clusters holds too.

    That part is the rollouts' own luck, which moves a seed's mean and a cluster's alike.
    """
    seeds = [seed for seed in scores.seeds if any(task in seed for task in tasks)]
    if len(seeds) < 2:
        return None
    shifts, counted = [], 0.0
    for seed in seeds:
        scored = [task for task in tasks if task in seed]
        residuals = np.array([fmean(seed[task]) - scores.means[task] for task in scored])
        shifts.append(float(residuals.mean()))
        if (clusters := _clusters(scores, scored)).any():
            counted += _between_clusters(residuals, clusters).variance
    degrees = len(seeds) - 1
    return Noise(float(np.var(shifts)) / degrees, degrees), counted / len(seeds) / degrees


def _quantile(degrees: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, probability))
