"""Adds to a set the variants that it lacks."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from faraday.envs.replication.task import FigureTask
from faraday.envs.replication.task_set import lines_with, listed_tasks, store_task, update_lines
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer
from faraday.gateway.failures import ProviderDown
from faraday.store.files import write_atomically
from faraday.taskgen.review.entries import REJECTED, read_listed, read_record
from faraday.taskgen.variants.rewrite import Declined, VariantKind, rewrite
from faraday.taskgen.vision.builder import ClientFactory, map_concurrently

DECLINED = ".declined"
_OF_THE_PAPER = {"split", "year", "domain", "topic"}

Outcome = Literal["made", "declined", "failed"]


class VariantTask(FigureTask):
    """The line of a variant. Whatever loads a set reads it as a plain task."""

    variant_of: str
    variant: VariantKind
    variant_source: str  # a hash of the files that it was made from
    variant_change: str = ""


@dataclass(frozen=True)
class VariantJob:
    """A variant that is to be made, and the task that it's made from."""

    source: FigureTask
    task: VariantTask
    replaces: bool

    @property
    def refusal(self) -> Path:
        return self.task.folder.parent / DECLINED / f"{self.task.id}.json"


def follow_papers(tasks: Sequence[FigureTask], out: Path) -> list[FigureTask]:
    """Give variants their paper's present split and description. Returns those that changed split."""
    _variant_lines(out)
    papers = {task.paper_id: task.model_dump(include=_OF_THE_PAPER) for task in tasks}
    behind = [
        variant
        for variant in listed_tasks(out)
        if variant.paper_id in papers
        and variant.model_dump(include=_OF_THE_PAPER) != papers[variant.paper_id]
    ]
    for paper_id in {variant.paper_id for variant in behind}:
        update_lines(out, papers[paper_id], paper_id=paper_id)
    return [variant for variant in behind if variant.split != papers[variant.paper_id]["split"]]


def plan(tasks: Sequence[FigureTask], out: Path, kinds: Sequence[VariantKind]) -> list[VariantJob]:
    """The variants that are missing or out of date. A clash is refused here, before anything is spent."""
    made, jobs = _variant_lines(out), []
    for task in tasks:
        revision = _revision(task)
        for kind in kinds:
            name = _variant_id(task.id, kind)
            fields = {"id": name, "folder": out.absolute() / name, "variant_source": revision}
            variant = VariantTask(**task.model_dump() | fields, variant_of=task.id, variant=kind)
            job = VariantJob(task, variant, replaces=name in made)
            refusal = read_record(job.refusal) if job.refusal.exists() else {}
            is_settled = any(
                record.get("variant_source") == revision for record in (made.get(name, {}), refusal)
            )
            if not (is_settled or (out / REJECTED / name).exists()):
                lines_with(variant, replace=job.replaces)
                jobs.append(job)
    return jobs


async def make_variants(
    jobs: Sequence[VariantJob], client_factory: ClientFactory, report: Callable[[str, Outcome, str], None]
) -> list[Outcome]:
    """Make these variants. An error that all of them would meet, such as a wrong key, stops them all."""

    async def make(job: VariantJob) -> Outcome:
        outcome, remark = await _make(job, client_factory)
        report(job.task.id, outcome, remark)
        return outcome

    return await map_concurrently(make, jobs)


async def _make(job: VariantJob, client_factory: ClientFactory) -> tuple[Outcome, str]:
    try:
        async with client_factory() as client:
            variant = await rewrite(client, job.source, job.task.variant)
    except (BadAnswer, ProviderDown) as error:
        return "failed", str(error)
    except Declined as reason:
        record = {"format": 1, "variant_source": job.task.variant_source, "reason": str(reason)}
        job.refusal.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(job.refusal, json.dumps(record, indent=2) + "\n")
        return "declined", f"{reason}{' (the older variant stays)' * job.replaces}"
    task = job.task.model_copy(update={"variant_change": variant.change})
    own = job.source.requirements
    store_task(
        task, variant.files | ({own.name: own.read_bytes()} if own.is_file() else {}), replace=job.replaces
    )
    job.refusal.unlink(missing_ok=True)
    return "made", variant.change


def _variant_id(task_id: str, kind: VariantKind) -> str:
    if len(task_id) > 110:  # an id has at most 120 characters
        task_id = f"{task_id[:100]}-{hashlib.sha256(task_id.encode()).hexdigest()[:8]}"
    return f"{task_id}-{kind}"


def _revision(task: FigureTask) -> str:
    files = task.paper.read_bytes(), task.gold_plot.read_bytes(), task.caption.encode()
    return hashlib.sha256(b"".join(hashlib.sha256(file).digest() for file in files)).hexdigest()


def _variant_lines(out: Path) -> dict[str, dict[str, object]]:
    """The set's lines by id, with the fields that a Task leaves out."""
    entries = read_listed(out) if listed_tasks(out) else []
    lines = {entry.task.id: json.loads(entry.line) for entry in entries}
    # Beside real tasks, made-up plots would be trained on and averaged in without a sign.
    if real := [name for name, line in lines.items() if not line.get("variant_of")]:
        raise FaradayError(f"{out} holds {real[0]}, which is not a variant. Give --out a folder of its own.")
    return lines
