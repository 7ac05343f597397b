"""Evaluations with invented scores."""

import random

from faraday.store.episode import Ending
from faraday.store.evaluation import Agent, Evaluation, Moment, Outcome, TaskFacts
from faraday.store.verdict import DIMENSIONS, Scores

TOPICS = ("optimisation", "vision", "language", "reinforcement learning")


def scored(
    task: str, score: float | None, timeline: list[tuple[float, float | None]] | None = None
) -> Outcome:
    return Outcome(
        task=task,
        index=0,
        samples=[] if score is None else [Scores(**dict.fromkeys(DIMENSIONS, score))],
        failure="the judge timed out" if score is None else None,
        ending=Ending.FINISHED,
        seconds=100,
        timeline=timeline and [Moment(seconds=at, commit="c0ffee", score=value) for at, value in timeline],
    )


def evaluation_of(name: str, rollouts: list[Outcome], **fields) -> Evaluation:
    """Two tasks a paper."""
    tasks = [
        TaskFacts(
            id=task,
            paper_id=f"paper{i // 2}",
            year=2026 - i // 2 * 3 % 37,
            domain="ml",
            topic=TOPICS[i // 2 % len(TOPICS)],
            content_hash=f"hash{i}",
        )
        for i, task in enumerate(dict.fromkeys(rollout.task for rollout in rollouts))
    ]
    usual = {"agent": Agent(kind="base", model="tiny"), "split": "validation", "held_out": True, "usd": 1.5}
    usual |= {"protocol": {"judge.name": "rubric"}, "tasks": tasks}
    return Evaluation(name=name, rollouts=rollouts, **usual | fields)


def noisy(name: str, level: float, *, tasks: int = 12, seed: int = 0, **fields) -> Evaluation:
    """Three rollouts a task, with commits scored. About one in twenty has no verdict."""
    luck, rollouts = random.Random(f"{name} {seed}"), []
    level += luck.gauss(0, 0.02)
    for i in range(tasks * 3):
        centre = level + random.Random(i // 3).gauss(0, 0.15)
        scores = {
            d: min(1.0, max(0.0, luck.gauss(centre + (k - 2) / 25, 0.1))) for k, d in enumerate(DIMENSIONS)
        }
        commits = [(luck.uniform(5, 40), max(0, centre) / 2), (luck.uniform(40, 100), scores[DIMENSIONS[2]])]
        rollout = scored(f"task{i // 3}", None if luck.random() < 0.05 else 0.0, commits)
        samples = [Scores(**scores) for _ in rollout.samples]
        rollouts.append(rollout.model_copy(update={"index": i % 3, "samples": samples}))
    agent = Agent(kind="checkpoint", model="tiny", step=12, seed=seed)
    return evaluation_of(name, rollouts, **{"agent": agent} | fields)


def in_own_env(
    name: str, level: float, *, cluster_size: int = 1, facets=("level", "score"), **fields
) -> Evaluation:
    """Twelve tasks of a user's environment, with two named scores. `level` is the mean of `correct`."""
    luck = random.Random(name)
    tasks = [
        TaskFacts(
            id=f"sum-{i}",
            paper_id=f"sum-{i // cluster_size * cluster_size}",
            content_hash=f"hash{i}",
            facets={facet: ("easy", "hard")[i >> k & 1] for k, facet in enumerate(facets)},
        )
        for i in range(12)
    ]
    rollouts = [
        Outcome(
            task=task.id,
            index=index,
            samples=[{"correct": level + luck.uniform(-0.05, 0.05), "is_brief": 0.5}],
            ending=Ending.TURN_LIMIT,
            seconds=1,
        )
        for task in tasks
        for index in range(2)
    ]
    protocol = {"env.name": "sums.py@0123456789ab:Sums", "judge.name": "rubric", "coder.name": "codex"}
    return evaluation_of(name, rollouts, **{"tasks": tasks, "protocol": protocol} | fields)
