"""Stage 1. A brief becomes a reviewed design, and then a task that has passed its gates."""

import itertools
import logging
import shutil
from functools import partial
from pathlib import Path

from faraday.campaign.agent_job import AgentJob, files_left_by, run_agent_job
from faraday.campaign.context import CampaignContext, JobContext
from faraday.campaign.evaluator import evaluate
from faraday.campaign.prompts import prompt
from faraday.campaign.task import INITIAL_PROGRAM, PARTS, ResearchTask
from faraday.config.prompts import read_prompt
from faraday.errors import FaradayError
from faraday.judge.quoting import one_line, quote, shorten
from faraday.store.campaign import (
    INITIAL,
    Alignment,
    Critique,
    Design,
    DesignReview,
    Evaluator,
    GateResult,
    Proposal,
    Stamp,
    TaskLock,
)
from faraday.store.campaign_folder import CampaignFolder, once, store
from faraday.store.files import atomic_folder, write_atomically
from faraday.store.ownership import discard, is_copy
from faraday.store.rollout import write_files
from faraday.store.versioned import require_record

_log = logging.getLogger(__name__)

_EVALUATORS: tuple[Evaluator, ...] = ("search", "final")
_FILE_CHARS, _DATA_CHARS, _MAX_FILES = 30_000, 600, 40

_TRIES = 3  # in one command


async def draft(context: CampaignContext, given: ResearchTask | None) -> None:
    """Give the campaign its accepted task: the `given` one, or else one that is built from the brief."""
    campaign = context.campaign
    if campaign.task_lock.exists():
        return
    stamp = require_record(campaign.stamp, Stamp)
    folder = campaign.draft(stamp.origin_hash)
    if stamp.origin == "brief":
        task, gates = await _build(context, folder, await _design(context, folder))
    else:
        if given is None:
            raise FaradayError(f"{campaign.path} has no accepted task yet. Give the task's folder again.")
        _log.info("Checking the task")
        task = given
        gates = store(folder / "gates.json", await context.run_job(pass_gates, task, folder))
        if gates.faults:
            raise FaradayError("\n".join([f"The task in {task.path} fails its gates.", *gates.faults]))
    _accept(campaign, task, gates)
    _log.info(f"  {one_line(task.contract.title)}: the initial program scores {campaign.score(INITIAL):.6g}")


async def _design(context: CampaignContext, folder: Path) -> Design:
    _log.info("Designing the study")
    brief, feedback, tries = f"## The brief\n\n{quote(read_prompt(context.campaign.brief))}", list[str](), 0
    for number in itertools.count(1):
        review = folder / f"design_{number}" / "review.json"
        if (tries := tries + (not review.exists())) > _TRIES:
            break
        design, changes = await context.run_job(_propose, review.parent, brief, feedback)
        if not changes:
            return design
        _log.info(f"  Design {number} is sent back: {one_line(changes[0], 120)}")
        feedback = [f"## Your last design\n\n{_text(design)}", "## Required changes\n\n" + "\n".join(changes)]
    raise FaradayError(
        f"The reviewer sent {_TRIES} designs back. Read why in {folder}, and make the brief clearer. "
        "The same command tries again."
    )


async def _propose(
    context: JobContext, folder: Path, brief: str, feedback: list[str]
) -> tuple[Design, list[str]]:
    rules = _rules(context)

    async def propose() -> Proposal:
        return Proposal(
            design=await context.ask(folder, prompt("design", rules=rules), [brief, *feedback], Design)
        )

    async def review() -> DesignReview:
        parts = [brief, f"## The design\n\n{quote(_text(design))}"]
        return DesignReview(
            critique=await context.ask(folder, prompt("review_design", rules=rules), parts, Critique)
        )

    design = (await once(folder / "design.json", Proposal, propose)).design
    return design, (await once(folder / "review.json", DesignReview, review)).critique.required_changes


async def _build(context: CampaignContext, folder: Path, design: Design) -> tuple[ResearchTask, GateResult]:
    _log.info("Building the task")
    faults, tries = list[str](), 0
    for number in itertools.count(1):
        record = folder / f"build_{number}" / "gates.json"
        if (tries := tries + (not record.exists())) > _TRIES:
            break
        gates = await once(
            record, GateResult, partial(context.run_job, _build_once, folder, number, design, faults)
        )
        if not (faults := gates.faults):
            return ResearchTask.read(record.parent / "task"), gates
        _log.info(f"  Build {number} fails its gates: {one_line(faults[0], 160)}")
    raise FaradayError(
        f"{_TRIES} builds failed their gates. The same command tries again. Or fix "
        f"{folder / f'build_{number - 1}' / 'task'} yourself, and give that in place of the brief."
    )


async def _build_once(
    context: JobContext, folder: Path, number: int, design: Design, faults: list[str]
) -> GateResult:
    brief, here = read_prompt(context.campaign.brief), folder / f"build_{number}"
    rules = _rules(context)
    shown = {"brief.md": brief.encode(), "design.md": _text(design).encode()}
    agent_job = AgentJob(
        folder / f"build_{max(1, number - 1)}", prompt("build", rules=rules), shown, has_data=False
    )
    if faults:
        agent_job = agent_job.again(here, "\n\n".join(["The task failed its gates. Fix it.", *faults]))
    if lost := [
        name for name in (await run_agent_job(context, agent_job)).omitted if name.split("/")[0] in PARTS
    ]:
        limit = f"Only {context.settings.sandbox.archive_mb} MB of the workspace is kept"
        return GateResult(faults=[f"{limit}, and these are lost: {one_line(', '.join(lost), 1000)}"])
    # A bibliography that an agent wrote would be from memory.
    built = {name: content for name, content in files_left_by(here).items() if name.split("/")[0] in PARTS}
    shutil.rmtree(here / "task", ignore_errors=True)
    write_files(here / "task", built)
    try:
        task = ResearchTask.read(here / "task")
    except FaradayError as error:
        return GateResult(faults=[str(error).replace(str(here / "task"), "/workspace")])
    return await pass_gates(context, task, here, brief)


async def pass_gates(
    context: JobContext, task: ResearchTask, record: Path, brief: str | None = None
) -> GateResult:
    """Check what a task must pass before a search is paid for. With a `brief`, that includes alignment."""
    seed, faults, runs = context.settings.seed, [], {}
    no_op = "".join(f"def {name}(*args, **kwargs):\n    pass\n" for name in task.contract.functions).encode()
    for evaluator in _EVALUATORS:
        run = runs[evaluator] = await evaluate(context, task, evaluator, task.file(INITIAL_PROGRAM), seed)
        if run.fault:
            said = "\n".join(dict.fromkeys([run.log.strip(), run.output.strip()]))
            faults.append(
                f"{evaluator}/evaluate.py fails {INITIAL_PROGRAM}. {run.fault}\n{quote(said.strip())}".strip()
            )
        elif not (await evaluate(context, task, evaluator, no_op, seed)).fault:
            faults.append(f"{evaluator}/evaluate.py counts as correct a program that does nothing.")
    if faults or brief is None:
        return GateResult(faults=faults, initial=runs["search"])
    parts = [f"## The brief\n\n{quote(brief)}", _listing(task)]
    verdict = await context.ask(record, prompt("alignment"), parts, Alignment)
    if not (verdict.faithful_to_brief and verdict.evaluators_independent and verdict.data_disjoint):
        faults = [
            f"The alignment judge: {change}" for change in verdict.required_changes or [verdict.findings]
        ]
    return GateResult(faults=faults, initial=runs["search"], alignment=verdict)


def _listing(task: ResearchTask) -> str:
    def is_text(name: str) -> bool:
        return name.endswith((".py", ".md", ".yaml"))

    names = sorted(task.hashes, key=lambda name: (not is_text(name), name))
    parts = []
    for name in names[:_MAX_FILES]:
        content = task.file(name)
        start = content if is_text(name) else content[:_DATA_CHARS]
        shown = shorten(quote(start.decode(errors="replace")), _FILE_CHARS)
        parts.append(f"## {one_line(name)} ({len(content):,} bytes)\n\n{shown}")
    return "\n\n".join([*parts, f"The task has {len(names)} files in all."])


def _accept(campaign: CampaignFolder, task: ResearchTask, gates: GateResult) -> None:
    """Copy the task into the campaign. The lock is written last, since it marks the stage as done."""
    assert gates.initial
    with atomic_folder(campaign.task) as copy:
        task.copy("", copy)  # first, since the task may lie where its copy will
        discard(campaign.task, lambda file: is_copy(file, copy / file.relative_to(campaign.task)))
    write_atomically(campaign.program(INITIAL), task.file(INITIAL_PROGRAM))
    store(campaign.search_result(INITIAL), gates.initial)
    store(campaign.task_lock, TaskLock(title=task.contract.title, hashes=task.hashes))


def _rules(context: JobContext) -> str:
    sandbox, software = context.settings.sandbox, context.node.sandboxes.software()
    seeds = context.settings.campaign.seeds
    return prompt("task_format", software=software, cores=sandbox.cpus, memory=sandbox.memory_mb, seeds=seeds)


def _text(design: Design) -> str:
    return "\n\n".join(f"### {name.replace('_', ' ').capitalize()}\n\n{text}" for name, text in design)
