"""One cycle: an idea, a supervised run that tests it, and the two gates."""

import asyncio
from functools import partial

from faraday.campaign.attempt import MAX_RUBRICS, judge_attempt
from faraday.campaign.bench import Bench
from faraday.campaign.errand import TOOL, Errand, NotDelivered, delivered
from faraday.campaign.memory import idea_text, memory_text
from faraday.campaign.monitor import supervise
from faraday.campaign.prompts import prompt
from faraday.campaign.sitting import obtain
from faraday.campaign.standings import best_of
from faraday.campaign.submissions import Submissions, numbers_text, scored_program
from faraday.records.campaign import INITIAL, Attempt, Check, Cycle, Idea, Lease, Round
from faraday.records.campaign_folder import once, require_record

_IDEA_BYTES = 30_000


async def run_cycle(bench: Bench, lease: Lease) -> Cycle:
    return await once(bench.campaign.cycle(lease.cycle).outcome, Cycle, partial(_run, bench, lease))


async def _run(bench: Bench, lease: Lease) -> Cycle:
    campaign, folder, shown = bench.campaign, bench.campaign.cycle(lease.cycle), _shown(bench, lease)
    budget = {
        "evaluations": bench.settings.campaign.evaluations,
        "seconds": f"{bench.task.contract.seconds:g}",
    }
    idea, aim = None, lease.instruction
    if aim is None:
        try:
            crew = {"worker": lease.worker, "workers": max(lease.worker, bench.settings.campaign.workers)}
            ideation = Errand(folder.ideation, prompt("ideate", rubrics=MAX_RUBRICS, **crew, **budget), shown)
            idea = await obtain(bench, ideation, _read_idea)
        except NotDelivered as error:
            return _without_idea(bench, lease, str(error))
        aim = idea_text(idea)

    submissions = Submissions(bench, lease)
    before = lease.workspace_of and require_record(campaign.cycle(lease.workspace_of).outcome, Cycle)
    errand = Errand(
        folder.round(1),
        prompt("execute", aim=aim, cycle=lease.cycle, **budget),
        shown | {"submit.py": TOOL},
        takes_over=campaign.cycle(before.lease.cycle).round(before.rounds) if before else None,
        service=submissions.submit,
    )
    rounds = await supervise(bench, lease, errand, aim, submissions)
    last = rounds[-1]
    best = best_of(last.standings, lease.parent)
    return Cycle(
        lease=lease,
        idea=idea,
        attempt=await asyncio.to_thread(_attempt, bench, idea, last) if idea else None,
        best=best,
        best_score=campaign.score(best),
        standings=last.standings,
        rounds=len(rounds),
        certified=last.decisions[-1].action == "certify",
        conclusion=last.claim.conclusion if last.claim else "",
    )


def _shown(bench: Bench, lease: Lease) -> dict[str, bytes]:
    """Built from the lease alone, so neither a running cycle nor an archived one can be found in it."""
    campaign = bench.campaign
    remembered = [require_record(campaign.cycle(number).outcome, Cycle) for number in lease.memory]
    scores = (f"{name}\n{numbers_text(campaign.result(who))}\n" for name, who in _programs(lease).items())
    return {
        "task.md": bench.task.statement.encode(),
        **{name: scored_program(campaign, who) for name, who in _programs(lease).items()},
        "scores.md": "\n".join(scores).encode(),
        "memory.md": memory_text(remembered).encode(),
    }


def _programs(lease: Lease) -> dict[str, str]:
    return {"best.py": lease.parent, "initial.py": INITIAL}


def _read_idea(files: dict[str, bytes]) -> Idea:
    if len(content := delivered(files, "idea.json")) > _IDEA_BYTES:
        raise ValueError(f"idea.json may have {_IDEA_BYTES:,} bytes at most.")
    idea = Idea.model_validate_json(content)
    if not (idea.title.strip() and idea.hypothesis.strip() and idea.plan):
        raise ValueError("An idea needs a title, a hypothesis and a plan.")
    if len(idea.rubrics) > MAX_RUBRICS:
        raise ValueError(f"An idea may have {MAX_RUBRICS} rubrics at most.")
    return idea


def _attempt(bench: Bench, idea: Idea, last: Round) -> Attempt:
    if not (name := last.claim and last.claim.candidate):
        return judge_attempt(idea, last.ending, None)
    source = scored_program(bench.campaign, name).decode()
    return judge_attempt(idea, last.ending, name, source, bench.campaign.result(name))


def _without_idea(bench: Bench, lease: Lease, fault: str) -> Cycle:
    return Cycle(
        lease=lease,
        idea=None,
        attempt=Attempt(candidate=None, checks=[Check(what="There is an idea", passed=False, found=fault)]),
        best=lease.parent,
        best_score=bench.campaign.score(lease.parent),
        standings=[],
        rounds=0,
        certified=False,
        conclusion="",
    )
