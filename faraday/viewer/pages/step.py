"""A step's groups, each beside its gold plot."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from faraday.config.settings import MIN_GROUP
from faraday.viewer.groups import is_trained_on
from faraday.viewer.site import Missing, Subject
from faraday.viewer.sources import Step
from faraday.viewer.summary import Summary

PAGE_GROUPS = 12


@dataclass(frozen=True)
class ShownGroup:
    task: str
    caption: str
    has_gold: bool
    rows: list[Summary]  # the best first
    mean: float | None
    remark: str


def step_page(subject: Subject, step: Step, page: int, task: str | None) -> dict[str, Any]:
    """With `task`, the page is the one that has it."""
    source = subject.source
    if not (tasks := source.tasks(step)):
        raise Missing(f"There are no {step.split} rollouts of step {step.number}.")
    pages = math.ceil(len(tasks) / PAGE_GROUPS)
    page = tasks.index(task) // PAGE_GROUPS + 1 if task in tasks else min(page, pages)
    is_training, history = is_trained_on(source, step), source.history()
    metrics = history[step.number - 1] if is_training and 0 < step.number <= len(history) else None
    steps = source.steps()
    alike = sorted(other for other in steps if other.split == step.split)
    return {
        "step": step,
        "steps": steps,
        "earlier": next((other for other in reversed(alike) if other < step), None),
        "later": next((other for other in alike if other > step), None),
        "metrics": metrics,
        "is_training": is_training,
        "groups": [
            _group(subject, step, task, is_trained=metrics is not None)
            for task in tasks[(page - 1) * PAGE_GROUPS : page * PAGE_GROUPS]
        ],
        "page": page,
        "pages": pages,
    }


def _group(subject: Subject, step: Step, task: str, *, is_trained: bool) -> ShownGroup:
    rows = subject.index.group(step, task, subject.source.settings)
    rewards, remark = [row.reward for row in rows if row.reward is not None], ""
    if is_trained and len(rewards) < MIN_GROUP:
        remark = "too few verdicts to train on"
    elif is_trained and not any(row.advantage for row in rows):
        remark = "tied, so it teaches nothing"
    return ShownGroup(
        task,
        subject.figures.caption(task),
        subject.figures.has_gold(task),
        sorted(rows, key=lambda row: math.inf if row.reward is None else -row.reward),
        fmean(rewards) if rewards else None,
        remark,
    )
