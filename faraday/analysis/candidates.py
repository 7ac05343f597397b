"""What is compared: a candidate's scores, whether they came from evaluations or from a table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from faraday.errors import FaradayError
from faraday.store.evaluation import (
    Evaluation,
    Missing,
    Outcome,
    Rewards,
    TaskFacts,
    find_missing,
    rewards_by_task,
)
from faraday.store.verdict import DIMENSIONS, HEADLINE

ERA_YEARS = 5


class TaskOrigin(NamedTuple):
    """Where a task comes from. Two scores are paired only if their tasks have the same id and origin."""

    cluster: str  # in a replication, its paper
    content_hash: str = ""


class Slice(NamedTuple):
    """A subset of the tasks, or one named score on all of them."""

    # A replication's "topic", "era" or "dimension"; another environment's "score" or the name of a facet;
    # or a table's "slice".
    feature: str
    value: str
    is_facet: bool = False  # a facet may have any name, also one of those above

    @property
    def kind(self) -> str:
        """The section of a report that shows it."""
        return "facet" if self.is_facet else self.feature

    @property
    def is_score(self) -> bool:
        return self.kind in ("dimension", "score")

    def __str__(self) -> str:
        return self.value if self.kind == "slice" else f"{self.feature} {self.value}"


@dataclass(frozen=True)
class TaskScores:
    """Scores on some tasks. A rollout or a task without a score is absent, never zero."""

    seeds: Sequence[Mapping[str, Sequence[float]]]  # for each training seed, each task's rollouts
    origins: Mapping[str, TaskOrigin]  # of these tasks at least

    @cached_property
    def means(self) -> dict[str, float]:
        """Each task's score: the mean of its rollouts, then of the seeds."""
        by_task = defaultdict[str, list[float]](list)
        for seed in self.seeds:
            for task, rollouts in seed.items():
                by_task[task].append(fmean(rollouts))
        return {task: fmean(scores) for task, scores in by_task.items()}

    def only(self, tasks: Iterable[str]) -> "TaskScores":
        kept = set(tasks)
        return TaskScores([{t: s for t, s in seed.items() if t in kept} for seed in self.seeds], self.origins)

    def shared_with(self, other: "TaskScores") -> list[str]:
        """The identical tasks that both scored."""
        return [t for t in self.means if t in other.means and self.origins[t] == other.origins[t]]


@dataclass(frozen=True)
class Candidate:
    """One agent's scores, over all its training seeds."""

    name: str
    scores: TaskScores  # its origins hold every task that it was given, scored or not
    slices: Mapping[Slice, TaskScores]  # a dimension is a slice too: every task, and one part of the score
    rollouts: int  # with a verdict
    rollouts_without_verdict: int = 0
    evaluations: Sequence[Evaluation] = field(default=(), repr=False)  # one a seed; none for a table's
    rewards: Rewards = field(default=(), repr=False)  # like `scores.seeds`, with the missing rollouts too
    scale: tuple[float, float] = (0, 1)  # the least and the most that a missing rollout could score
    splits: frozenset[str] = frozenset()  # a table may not say
    # What its intervals count as independent: "paper" or, in a user's environment, "cluster" or "task".
    cluster_name: str = "paper"

    @property
    def has_own_env(self) -> bool:
        """Whether the scores are from a user's environment."""
        return self.cluster_name != "paper"

    @cached_property
    def missing(self) -> Missing | None:
        broke_judge = sum(outcome.broke_judge for each in self.evaluations for outcome in each.rollouts)
        return find_missing(self.rewards, self.scale, broke_judge)

    @property
    def seeds(self) -> int:
        return len(self.scores.seeds)

    @property
    def tasks_without_verdict(self) -> int:
        return len(self.scores.origins) - len(self.scores.means)


def pool(evaluations: Iterable[Evaluation]) -> list[Candidate]:
    """One candidate for each name, in order of appearance. Evaluations that share one are its seeds."""
    by_name = defaultdict[str, list[Evaluation]](list)
    for evaluation in evaluations:
        by_name[evaluation.name].append(evaluation)
    return [_candidate(name, seeds) for name, seeds in by_name.items()]


def own_cluster_name(clusters: Mapping[str, str]) -> str:
    """`Candidate.cluster_name` in a user's environment, given each task's cluster."""
    return "task" if len(set(clusters.values())) == len(clusters) else "cluster"


def score_names(evaluations: Iterable[Evaluation]) -> list[str]:
    """The names of the scores in these evaluations, in order of appearance."""
    samples = (sample for each in evaluations for rollout in each.rollouts for sample in rollout.samples)
    return list(dict.fromkeys(name for sample in samples for name in dict(sample)))


def score_slices(names: Sequence[str]) -> list[Slice]:
    """A slice for each of an environment's scores that isn't the headline itself."""
    return [Slice("score", name) for name in names if name != HEADLINE and len(names) > 1]


def era(year: int) -> str:
    first = year - year % ERA_YEARS
    return f"{first}-{first + ERA_YEARS - 1}"


def _candidate(name: str, seeds: list[Evaluation]) -> Candidate:
    origins, members = dict[str, TaskOrigin](), defaultdict[Slice, set[str]](set)
    for task in (task for seed in seeds for task in seed.tasks):
        origin = TaskOrigin(task.paper_id, task.content_hash)
        if origins.setdefault(task.id, origin) != origin:
            raise FaradayError(
                f"The evaluations named {name!r} hold different versions of the task {task.id}, so they "
                "can't be pooled as seeds. Evaluate them on one task set, or name them apart."
            )
        for part in _slices_of(task):
            members[part].add(task.id)

    def gather(score: Callable[[Outcome], float | None]) -> TaskScores:
        gathered = [dict[str, list[float]]() for _ in seeds]
        for seed, by_task in zip(seeds, gathered, strict=True):
            for rollout in seed.rollouts:
                if rollout.task not in origins:
                    raise FaradayError(f"{name!r} is damaged: it scores {rollout.task}, but doesn't list it.")
                if (value := score(rollout)) is not None:
                    by_task.setdefault(rollout.task, []).append(value)
        return TaskScores(gathered, origins)

    def dimension(which: str) -> TaskScores:
        return gather(lambda rollout: rollout.dimension(which))

    scores = gather(lambda rollout: rollout.score)
    slices = {part: scores.only(members[part]) for part in sorted(members)}
    names, cluster_name = score_names(seeds), "paper"
    if any(task.facets is not None for seed in seeds for task in seed.tasks):
        named = score_slices(names)
        cluster_name = own_cluster_name({task: origin.cluster for task, origin in origins.items()})
    else:
        named = [Slice("dimension", which) for which in names or DIMENSIONS]
    slices |= {part: dimension(part.value) for part in named}
    judged = [bool(rollout.samples) for seed in seeds for rollout in seed.rollouts]
    return Candidate(
        name,
        scores,
        slices,
        judged.count(True),
        judged.count(False),
        seeds,
        rewards=[rewards_by_task(seed.rollouts) for seed in seeds],
        splits=frozenset(seed.split for seed in seeds),
        cluster_name=cluster_name,
    )


def _slices_of(task: TaskFacts) -> list[Slice]:
    if task.facets is not None:
        return [Slice(name, value, is_facet=True) for name, value in task.facets.items()]
    return [
        Slice("topic", task.topic or "unknown"),
        Slice("era", "unknown" if task.year is None else era(task.year)),
    ]
