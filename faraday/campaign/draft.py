"""Stage 1. A brief becomes a reviewed design, and then a task that has passed its gates."""

import itertools
import shutil
from functools import partial
from pathlib import Path

from faraday.campaign.bench import Bench, Lab
from faraday.campaign.errand import Errand, left_by
from faraday.campaign.gates import pass_gates
from faraday.campaign.prompts import prompt
from faraday.campaign.sitting import sit
from faraday.campaign.task import INITIAL_PROGRAM, PARTS, ResearchTask
from faraday.config.prompts import read_prompt
from faraday.errors import FaradayError
from faraday.judge.quoting import one_line, quote
from faraday.records.atomic import atomic_folder, write_atomically
from faraday.records.campaign import (
    INITIAL,
    Appraisal,
    Critique,
    Design,
    Gating,
    Proposal,
    Seal,
    Stamp,
)
from faraday.records.campaign_folder import CampaignFolder, once, require_record, store
from faraday.records.ownership import discard, is_copy
from faraday.records.workspace import write_files

_TRIES = 3  # in one command


async def draft(lab: Lab, given: ResearchTask | None) -> None:
    """`given` is a ready task. Without one, the campaign's brief is drafted."""
    campaign = lab.campaign
    if campaign.seal.exists():
        return
    stamp = require_record(campaign.stamp, Stamp)
    folder = campaign.draft(stamp.origin_hash)
    if stamp.origin == "brief":
        task, gating = await _build(lab, folder, await _design(lab, folder))
    else:
        if given is None:
            raise FaradayError(f"{campaign.path} has no accepted task yet. Give the task's folder again.")
        lab.say("Checking the task")
        task = given
        gating = store(folder / "gates.json", await lab.do(pass_gates, task, folder))
        if gating.faults:
            raise FaradayError("\n".join([f"The task in {task.path} fails its gates.", *gating.faults]))
    _accept(campaign, task, gating)
    lab.say(f"  {one_line(task.contract.title)}: the initial program scores {campaign.score(INITIAL):.6g}")


async def _design(lab: Lab, folder: Path) -> Design:
    lab.say("Designing the study")
    brief, feedback, tries = f"## The brief\n\n{quote(read_prompt(lab.campaign.brief))}", list[str](), 0
    for number in itertools.count(1):
        review = folder / f"design_{number}" / "review.json"
        if (tries := tries + (not review.exists())) > _TRIES:
            break
        design, changes = await lab.do(_propose, review.parent, brief, feedback)
        if not changes:
            return design
        lab.say(f"  Design {number} is sent back: {one_line(changes[0], 120)}")
        feedback = [f"## Your last design\n\n{_text(design)}", "## Required changes\n\n" + "\n".join(changes)]
    raise FaradayError(
        f"The reviewer sent {_TRIES} designs back. Read why in {folder}, and make the brief clearer. "
        "The same command tries again."
    )


async def _propose(bench: Bench, folder: Path, brief: str, feedback: list[str]) -> tuple[Design, list[str]]:
    rules = _rules(bench)

    async def propose() -> Proposal:
        return Proposal(
            design=await bench.ask(folder, prompt("design", rules=rules), [brief, *feedback], Design)
        )

    async def review() -> Appraisal:
        parts = [brief, f"## The design\n\n{quote(_text(design))}"]
        return Appraisal(
            critique=await bench.ask(folder, prompt("review_design", rules=rules), parts, Critique)
        )

    design = (await once(folder / "design.json", Proposal, propose)).design
    return design, (await once(folder / "review.json", Appraisal, review)).critique.required_changes


async def _build(lab: Lab, folder: Path, design: Design) -> tuple[ResearchTask, Gating]:
    lab.say("Building the task")
    faults, tries = list[str](), 0
    for number in itertools.count(1):
        record = folder / f"build_{number}" / "gates.json"
        if (tries := tries + (not record.exists())) > _TRIES:
            break
        gating = await once(record, Gating, partial(lab.do, _build_once, folder, number, design, faults))
        if not (faults := gating.faults):
            return ResearchTask.read(record.parent / "task"), gating
        lab.say(f"  Build {number} fails its gates: {one_line(faults[0], 160)}")
    raise FaradayError(
        f"{_TRIES} builds failed their gates. The same command tries again. Or mend "
        f"{folder / f'build_{number - 1}' / 'task'} yourself, and give that in place of the brief."
    )


async def _build_once(bench: Bench, folder: Path, number: int, design: Design, faults: list[str]) -> Gating:
    brief, here = read_prompt(bench.campaign.brief), folder / f"build_{number}"
    rules = _rules(bench)
    shown = {"brief.md": brief.encode(), "design.md": _text(design).encode()}
    errand = Errand(
        folder / f"build_{max(1, number - 1)}", prompt("build", rules=rules), shown, has_data=False
    )
    if faults:
        errand = errand.again(here, "\n\n".join(["The task failed its gates. Mend it.", *faults]))
    if lost := [name for name in (await sit(bench, errand)).omitted if name.split("/")[0] in PARTS]:
        limit = f"Only {bench.settings.sandbox.archive_mb} MB of the workspace is kept"
        return Gating(faults=[f"{limit}, and these are lost: {one_line(', '.join(lost), 1000)}"])
    # A bibliography that an agent wrote would be from memory.
    built = {name: content for name, content in left_by(here).items() if name.split("/")[0] in PARTS}
    shutil.rmtree(here / "task", ignore_errors=True)
    write_files(here / "task", built)
    try:
        task = ResearchTask.read(here / "task")
    except FaradayError as error:
        return Gating(faults=[str(error).replace(str(here / "task"), "/workspace")])
    return await pass_gates(bench, task, here, brief)


def _accept(campaign: CampaignFolder, task: ResearchTask, gating: Gating) -> None:
    """The seal comes last."""
    assert gating.initial
    with atomic_folder(campaign.task) as copy:
        task.copy("", copy)  # first, since the task may lie where its copy will
        discard(campaign.task, lambda file: is_copy(file, copy / file.relative_to(campaign.task)))
    write_atomically(campaign.program(INITIAL), task.file(INITIAL_PROGRAM))
    store(campaign.search_result(INITIAL), gating.initial)
    store(campaign.seal, Seal(title=task.contract.title, hashes=task.hashes))


def _rules(bench: Bench) -> str:
    sandbox, software = bench.settings.sandbox, bench.node.sandboxes.runtime.software()
    seeds = bench.settings.campaign.seeds
    return prompt("task_format", software=software, cores=sandbox.cpus, memory=sandbox.memory_mb, seeds=seeds)


def _text(design: Design) -> str:
    return "\n\n".join(f"### {name.replace('_', ' ').capitalize()}\n\n{text}" for name, text in design)
