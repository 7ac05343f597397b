"""Simulated judges whose share of noise is known, for simulations.py."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from faraday.analysis.study.statistics import Grouping, JudgeSamples, Noise, estimate_noise, find_disputes

SAMPLES, SPREAD = 3, 0.1


@cache
def layout(groups: int, size: int) -> Grouping:
    return Grouping([f"{task}/{index}" for task in range(groups) for index in range(size)])


def judged(rng: Generator, share: float, size: int, groups: int, rough: bool) -> Noise:
    """`share` is one sample's. A rough judge is noisier on some tasks, skewed, and loses a tenth of them."""
    shape = (groups, size, SAMPLES)
    merit, noise = rng.normal(size=(groups, size, 1)), rng.normal(size=shape)
    if rough:
        merit *= np.sqrt(rng.uniform(0.2, 1.8, (groups, 1, 1)))
        noise = (4 - rng.gamma(4, size=shape)) / 2 * np.sqrt(rng.uniform(0.2, 1.8, (groups, 1, 1)))
        noise[rng.random(shape) < 0.1] = np.nan
    difficulty = rng.uniform(0.3, 0.7, (groups, 1, 1))
    scores = difficulty + SPREAD * (np.sqrt(1 - share) * merit + np.sqrt(share) * noise)
    found = estimate_noise(layout(groups, size), JudgeSamples(scores.reshape(-1, SAMPLES)))
    assert found
    return found


def true_share(share: float, samples: int) -> float:
    return share / samples / (1 - share + share / samples)


def estimate(rng: Generator, share: float, size: int, samples: int = 1, rough: bool = False) -> float:
    return judged(rng, share, size, 40, rough).share(samples)


def covered(rng: Generator, share: float, size: int, groups: int = 40, rough: bool = False) -> bool:
    """The intervals at all numbers of samples cover together, or miss together."""
    interval = judged(rng, share, size, groups, rough).interval(1)
    assert interval
    return interval[0] <= share <= interval[1]


def falsely_disputed(rng: Generator) -> float:
    """The share of pairs, at its worst: one judge is sure of an order, where the other sees only noise."""
    merit = rng.normal(size=(80, 1))
    first, second = (JudgeSamples(m + rng.normal(0, 1e-4, (80, SAMPLES))) for m in (merit, 0))
    found = find_disputes(layout(10, 8), first, second)
    assert found.disputed is not None
    return len(found.disputed) / found.pairs


def checks() -> Iterator[tuple[str, Callable[[Generator], float], float, float]]:
    """A name, a trial, and the range that the trials' mean must lie in."""
    for size in (4, 8):
        for share in (0.1, 0.3, 0.6):
            case, known = f"{share:.0%}, groups of {size}", {"share": share, "size": size}
            for how, samples, rough in (("", 1, False), (", rough", 1, True), (", 8 samples", 8, False)):
                truth, trial = (
                    true_share(share, samples),
                    partial(estimate, **known, samples=samples, rough=rough),
                )
                yield f"noise share: {case}{how}", trial, truth - 0.01, truth + 0.01
            for how, groups, rough in (("", 40, False), (", rough", 40, True), (", 5 groups", 5, False)):
                trial = partial(covered, **known, groups=groups, rough=rough)
                yield f"noise coverage: {case}{how}", trial, 0.93, 0.97
    yield "noise taken for a dispute", falsely_disputed, 0, 0.025
