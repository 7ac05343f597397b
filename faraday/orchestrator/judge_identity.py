"""Stored verdicts are reused only by the very judge that gave them."""

import hashlib
import json
from collections.abc import Sequence

from faraday import shipped
from faraday.cluster.node import Node
from faraday.config.parts import with_imports
from faraday.config.resolve import to_yaml
from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.judge.rubrics import read_rubric
from faraday.orchestrator.preparing import find_rubrics, prepare
from faraday.orchestrator.progress import Progress
from faraday.orchestrator.provenance import users_files
from faraday.records.atomic import write_atomically
from faraday.records.task import Task

_NO_BEARING = {"key_env", "price"}


def judge_name(settings: Settings, material: str = "") -> str:
    """It changes with the judge's settings, code and prompts, and with the `material` that it's to judge."""
    roles = [role.model_dump(mode="json", exclude=_NO_BEARING) for role in (settings.judge, settings.rubric)]
    digest = hashlib.sha256(json.dumps([roles, material]).encode())
    own = with_imports(users_files(settings, ("env", "judge", "rubric")))
    for file in [*own, *sorted(shipped.JUDGE_PROMPTS.glob("*.md"))]:
        digest.update(file.read_bytes() if file.is_file() else b"")
    name = settings.judge.name if settings.is_replication else settings.env.name
    digest.update(b"" if settings.is_replication else settings.env.model_dump_json().encode())
    return f"{name.rpartition(':')[2].lower()}-{digest.hexdigest()[:6]}"


async def seat_judge(node: Node, tasks: Sequence[Task], progress: Progress, material: str = "") -> None:
    """Make the judge ready, unless `run.dir` holds verdicts that it would not have given."""
    run, name = node.run, judge_name(node.settings, material)
    stamp = run.path / "judge.txt"
    refusal = "{} holds verdicts from {}. Give these a new --name or --out."
    if stamp.exists() and stamp.read_text().strip() != name:
        raise FaradayError(refusal.format(run.path, "another judge, or from other prompts or probes"))
    write_atomically(run.config, to_yaml(node.settings))
    write_atomically(stamp, f"{name}\n")
    if node.env.judge.uses_rubric:
        for task, rubric in zip(tasks, await find_rubrics(node, tasks, progress), strict=True):
            if (used := run.rubric(task.id)).exists() and read_rubric(used) != read_rubric(rubric):
                raise FaradayError(refusal.format(run.path, f"before {rubric} was changed"))
    await prepare(node, tasks, ["judge"], progress)
