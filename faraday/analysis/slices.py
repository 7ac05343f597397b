"""Each slice's difference from the baseline, and the feature that best separates helped from harmed tasks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from faraday.analysis.candidates import Candidate, Slice, TaskScores
from faraday.analysis.intervals import ALPHA, TIE, Estimate, Floats, Noise, difference, gaps, with_seeds

ENOUGH_CLUSTERS = 5

# Between what the noise was measured, from best to worst. With "none" the scores are taken as exact.
Basis = Literal["clusters", "tasks", "rollouts", "none"]

SHUFFLES = 999
_BATCH = 111  # shuffles in memory at once. It divides them


class _Paired(NamedTuple):
    scores: TaskScores
    base: TaskScores
    clusters: list[list[float]]  # each cluster's tasks' differences

    def groups(self, basis: Basis) -> Sequence[Sequence[float]]:
        """Groups of values, within each of which they differ by noise alone."""
        if basis == "clusters":
            return [[fmean(cluster) for cluster in self.clusters]]
        if basis == "tasks":
            return self.clusters
        tasks = self.scores.shared_with(self.base)
        return [_repeats(side, task) for side in (self.scores, self.base) for task in tasks]


def slice_differences(candidate: Candidate, baseline: Candidate) -> dict[Slice, tuple[Estimate, Basis]]:
    """The difference in each slice in which both scored a task, and where its noise was measured."""
    paired = {
        part: _Paired(candidate.slices[part], baseline.slices[part], clusters)
        for part, clusters in cluster_gaps(candidate, baseline).items()
    }

    @cache
    def pooled(kind: str, feature: str, basis: Basis) -> Noise | None:
        alike = (pair for part, pair in paired.items() if (part.kind, part.feature) == (kind, feature))
        return _spread(group for pair in alike for group in pair.groups(basis))

    def measure(part: Slice) -> tuple[Estimate, Basis]:
        pair = paired[part]
        own = difference(pair.scores, pair.base)
        assert own
        # Named scores are all on the same tasks, so pooling them adds nothing.
        if own.noise and (own.clusters >= ENOUGH_CLUSTERS or part.is_score):
            return own, "clusters"
        for basis in ("clusters", "tasks", "rollouts"):
            if pooled_noise := pooled(part.kind, part.feature, basis):
                return replace(own, noise=_small_slice_noise(pair, basis, pooled_noise)), basis
        return own, "none"

    return {part: measure(part) for part in paired}


def cluster_gaps(candidate: Candidate, baseline: Candidate) -> dict[Slice, list[list[float]]]:
    """For each slice in which both scored a task, each cluster's tasks' differences."""
    found = {}
    for part, base in baseline.slices.items():
        if part not in candidate.slices:
            continue
        by_cluster = defaultdict[str, list[float]](list)
        for task, gap in gaps(candidate.slices[part], base).items():
            by_cluster[base.origins[task].cluster].append(gap)
        if by_cluster:
            found[part] = list(by_cluster.values())
    return found


def _small_slice_noise(pair: _Paired, basis: Basis, pooled: Noise) -> Noise:
    """A small slice's noise: that of its feature's slices together, unless it looks noisier."""
    groups = pair.groups(basis)
    own = _spread(groups)
    variance = max(pooled.variance, own.variance if own else 0) * sum(1 / len(group) for group in groups)
    noise = Noise(variance, pooled.degrees)
    if basis == "rollouts":  # which are the seeds, where there are several
        return noise
    return with_seeds(noise, [pair.scores, pair.base], pair.scores.shared_with(pair.base))


def _repeats(scores: TaskScores, task: str) -> Sequence[float]:
    """A task's independent scores: those of its seeds or, with one seed, of its rollouts."""
    seeds = [seed[task] for seed in scores.seeds if task in seed]
    return seeds[0] if len(seeds) == 1 else [fmean(rollouts) for rollouts in seeds]


def _spread(groups: Iterable[Sequence[float]]) -> Noise | None:
    """The pooled variance within groups. None if no group has two values."""
    squares, degrees = 0.0, 0
    for group in groups:
        centre = fmean(group)
        squares += sum((value - centre) ** 2 for value in group)
        degrees += len(group) - 1
    return Noise(squares / degrees, degrees) if degrees else None


@dataclass(frozen=True)
class Separator:
    """The feature that best tells the tasks that gained from those that lost."""

    feature: str
    best: str  # the feature's value where the candidate did best against the baseline
    worst: str
    explained: float  # its share of the variance of the clusters' differences, less what chance explains
    p_value: float  # of a permutation test, corrected for the number of features tried

    @property
    def confirmed(self) -> bool:
        return self.p_value <= ALPHA

    def __str__(self) -> str:
        return (
            f"Helped and hurt are best separated by {self.feature} (best {self.best}, worst {self.worst}), "
            f"which explains {self.explained:.0%} of the variance. {SHUFFLES} shuffles "
            f"{'confirm' if self.confirmed else 'do not confirm'} it (p = {self.p_value:.3f})."
        )


def best_separator(candidate: Candidate, baseline: Candidate) -> Separator | None:
    """The best separator. None unless some clusters gained, some lost, and a feature groups them."""
    features = defaultdict[str, dict[str, Floats]](dict)
    for part, clusters in cluster_gaps(candidate, baseline).items():
        if not part.is_score:  # which is part of the score, not of the input
            features[part.feature][part.value] = np.array([np.mean(cluster) for cluster in clusters])
    tried = [found for name, groups in features.items() if (found := _check(name, groups))]
    if not tried:
        return None
    best = max(tried, key=lambda separator: separator.explained)
    return replace(best, p_value=min(1, best.p_value * len(tried)))


def _check(feature: str, groups: dict[str, Floats]) -> Separator | None:
    """Test one feature as a separator, by shuffling the differences among its groups."""
    values = np.concatenate(list(groups.values()))
    if not 1 < len(groups) < len(values) or values.min() > -TIE or values.max() < TIE:
        return None
    values -= values.mean()
    sizes = np.array([len(group) for group in groups.values()])
    starts = sizes.cumsum() - sizes

    def between(arranged: Floats) -> Floats:
        """The sum of squares between the groups, for each row."""
        return np.asarray(np.add.reduceat(arranged, starts, axis=-1) ** 2 @ (1 / sizes))

    observed, total, shuffler = float(between(values)), float(values @ values), np.random.default_rng(0)
    batches = (shuffler.permuted(np.tile(values, (_BATCH, 1)), axis=1) for _ in range(SHUFFLES // _BATCH))
    as_large = sum(int((between(batch) >= observed - TIE * total).sum()) for batch in batches)
    explained = 1 - (1 - observed / total) * (len(values) - 1) / (len(values) - len(groups))
    worst, *_, best = sorted(groups, key=lambda value: float(groups[value].mean()))
    return Separator(feature, best, worst, max(0, explained), (as_large + 1) / (SHUFFLES + 1))
