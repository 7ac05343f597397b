"""A step's groups, each beside its task's gold plot or prompt."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from faraday.config.settings import MIN_GROUP
from faraday.viewer.rollouts import Summary, is_trained_on, read_stored_rollout, split_groups
from faraday.viewer.site import NotFound, ViewedRun
from faraday.viewer.sources import Step

PAGE_GROUPS = 12


@dataclass(frozen=True)
class ShownGroup:
    task: str
    key: str | None  # of the `batch.collect` call that played it
    caption: str  # of the gold plot, or else the task's prompt
    has_gold: bool
    rows: list[Summary]  # the best first
    mean: float | None
    remark: str


def step_page(viewed: ViewedRun, step: Step, page: int, task: str | None) -> dict[str, Any]:
    """One page of a step's groups. With `task`, it's the page that has that task."""
    source = viewed.source
    if not (tasks := source.tasks(step)):
        raise NotFound(f"There are no {step.split} rollouts of step {step.number}.")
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
            _group(viewed, task, key, rows, is_trained=metrics is not None)
            for task in tasks[(page - 1) * PAGE_GROUPS : page * PAGE_GROUPS]
            for key, rows in split_groups(source, viewed.index.group(step, task, source.settings)).items()
        ],
        "page": page,
        "pages": pages,
    }


def _group(
    viewed: ViewedRun, task: str, key: str | None, rows: list[Summary], *, is_trained: bool
) -> ShownGroup:
    source, caption = viewed.source, viewed.gold_plots.caption(task)
    if rows and not source.is_replication:
        caption = read_stored_rollout(source, rows[0].place).question
    rewards, remark = [row.reward for row in rows if row.reward is not None], ""
    stored = source.credit(rows[0].place.step, task) if rows else None
    is_left_out = stored is not None and not any(row.place.number in stored for row in rows)
    if is_trained and len(rewards) < MIN_GROUP:
        remark = "too few verdicts to train on"
    elif is_trained and is_left_out:
        remark = "not trained on"
    elif is_trained and not any(row.advantage for row in rows):
        remark = "tied, so it teaches nothing"
    return ShownGroup(
        task,
        key,
        caption,
        viewed.gold_plots.has_gold(task),
        sorted(rows, key=lambda row: math.inf if row.reward is None else -row.reward),
        fmean(rewards) if rewards else None,
        remark,
    )
