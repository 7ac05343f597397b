"""What a build says when it ends."""

import shlex
from collections import Counter
from pathlib import Path
from typing import get_args

from faraday.envs.replication.task import FigureTask
from faraday.records.task import Split, content_hash
from faraday.tasks.build.builder import Report
from faraday.tasks.build.splits import SplitRule

_CAUSES = {"model": "turned down by the model", "redaction": "not cleanly removable"}


def summary(report: Report, tasks: list[FigureTask], root: Path, rule: SplitRule) -> str:
    """The splits and the hash are the whole set's. The rest is about the papers that this build named."""
    readings, ids = report.built | report.unchanged, {task.id for task in tasks}
    left_out = Counter(
        _CAUSES.get(finding.cause, finding.reason) if finding.cause else "rejected or replaced by a person"
        for reading in readings.values()
        for finding in reading.findings
        if finding.id not in ids
    )
    reasons = ", ".join(f"{reason} ({count})" for reason, count in left_out.most_common())
    with_tasks = {task.paper_id for task in tasks}
    scanned = [name for name, reading in readings.items() if reading.scanned_pages and not reading.model]
    rows = [
        (
            "Papers",
            f"{len(report.built)} read, {len(report.unchanged)} unchanged, {len(report.failed)} failed",
        ),
        *((split.title(), _split([t for t in tasks if t.split == split])) for split in get_args(Split)),
        ("Left out", reasons and f"{_count(left_out.total(), 'figure')}: {reasons}"),
        ("No task from", ", ".join(name for name in readings if name not in with_tasks)),
        ("Scanned", scanned and f"{', '.join(scanned)} (--model reads scanned pages)"),
        ("Content hash", tasks and content_hash(tasks)[:12]),
        *(("Failed", f"{name}: {reason}") for name, reason in report.failed.items()),
    ]
    lines = [f"{name:14}{text}" for name, text in rows if text]
    return "\n".join([*lines, "", *_warnings(tasks, rule), next_steps(root)] if tasks else lines)


def next_steps(root: Path) -> str:
    setting = shlex.quote(f"tasks.path={root}")
    return (
        f"Review the tasks:              faraday tasks review {shlex.quote(str(root))}\n"
        f"Rehearse, with no GPU or key:  faraday train recipe=stage_iv profile=laptop {setting}\n"
        f"Train:                         faraday train recipe=stage_iv {setting}"
    )


def _split(tasks: list[FigureTask]) -> str:
    """With its domains, so that a misspelt one shows before it has kept its papers out of training."""
    if not tasks:
        return ""
    papers, domains = (
        {task.paper_id for task in tasks},
        sorted({task.domain or "no domain" for task in tasks}),
    )
    return f"{_count(len(tasks), 'task')} from {_count(len(papers), 'paper')} ({', '.join(domains)})"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _warnings(tasks: list[FigureTask], rule: SplitRule) -> list[str]:
    splits = {task.split for task in tasks}
    if rule.by == "seeded":
        cure = "Add papers, or change --seed, --validation or --test."
    else:
        cure = "Give domains in papers.csv (ml trains, any other is tested), or add --split seeded."
    if "train" not in splits:
        return [f"Nothing is left to train on. {cure}"]
    if splits == {"train"}:
        return [f"Nothing is held out. {cure}"]
    if "validation" not in splits:
        cure = "Add papers, or give --validation 0.2."
        return [f"There is no validation task, so no checkpoint can be chosen fairly. {cure}"]
    return [] if "test" in splits else [f"There is no test task. {cure}"]
